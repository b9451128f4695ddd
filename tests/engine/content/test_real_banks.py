"""TestDesign's science and reading banks with all their constraints. benchmarks/content.py counts 1,000 tests each."""

import blueprints
import numpy as np
import pytest
import sittings

from tempocat import SessionManager
from tempocat.engine.live import sessions

EACH_BANK = pytest.mark.parametrize("name", ["science", "reading"])


@pytest.mark.parametrize(("name", "switched_on"), [("science", 36), ("reading", 17)])
@pytest.mark.parametrize("run", [sittings.simulated, sittings.live])
def test_no_test_breaks_a_constraint(shared, tmp_path, name, switched_on, run):
    rules, people = blueprints.Rules(shared, name), sittings.people(9)
    people["ability"] = np.linspace(-3, 3, 9)
    sitting = run(blueprints.config(shared, name, tmp_path), people)
    assert len(rules.rows) == switched_on
    assert not any(map(rules.broken, sitting.tests))
    assert len(set(sitting.tests[0]) & set(sitting.tests[-1])) < 15
    assert sitting.rmse < 0.6


@EACH_BANK
def test_the_count_notices_tests_that_ignore_the_constraints(shared, name):
    rules = blueprints.Rules(shared, name)
    [test] = sittings.simulated(
        {"name": name, "bank": str(shared / f"data/bank_{name}/items.csv")}, sittings.people(1)
    ).tests
    assert len(rules.broken(test)) > 5


@EACH_BANK
def test_workers_take_turns_at_a_session_and_a_solver_without_time_breaks_no_rule(
    shared, tmp_path, name, sqlite_path, monkeypatch
):
    monkeypatch.setattr(sessions, "SOLVER_SECONDS", 0.0)
    path = blueprints.config(shared, name, tmp_path, "include = ['SC00421']\n" * (name == "science") + CAP)
    with SessionManager.open(path, sqlite_path) as first, SessionManager.open(path, sqlite_path) as second:
        for person in "abc":
            step = first.start(person)
            while step.item:
                step = (first, second)[step.answered % 2].respond(step.session, step.item.id, int(step.ability < 0.5))
            test = [response.item for response in first.result(step.session).responses]
            assert not blueprints.Rules(shared, name).broken(test)


CAP = "[exposure]\nmax_rate = 0.3\n"


def test_check_names_the_item_that_the_science_rules_force_past_any_cap(shared, tmp_path, cli):
    run = cli("check", blueprints.config(shared, "science", tmp_path, CAP))
    assert run.returncode == 1
    assert all(word in run.stderr for word in ("C7:", "C18:", "C19:", "SC00421"))


@EACH_BANK
def test_a_retake_meets_the_constraints_on_mostly_new_items(shared, tmp_path, name):
    tests = []
    with SessionManager.open(blueprints.config(shared, name, tmp_path), "memory") as exam:
        for attempt in 1, 2:
            step = exam.start("kim", attempt)
            while step.item:
                step = exam.respond(step.session, step.item.id, step.answered % 2)
            tests.append([response.item for response in exam.result(step.session).responses])
    assert not blueprints.Rules(shared, name).broken(tests[1])
    assert set(tests[0]) & set(tests[1]) == ({"SC00003", "SC00004", "SC00421"} if name == "science" else set())
