"""Pretest items in live sessions, and their calibration against the truth."""

from dataclasses import replace

import numpy as np
import pytest
from exams import bank, blanked, by_id, exam, opened, reply, take

from tempocat import Item
from tempocat.engine.cat.state import PRETEST
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

KNOWN = bank(150)
SHORT = {"max_items": 12}


def sit(manager, truth, count, generator, first=0):
    for person in range(first, first + count):
        take(manager, str(person), generator.normal(), by_id(truth), generator)
        if person % 4 == 0:
            manager.tend()
    return by_id(manager.items())


def stream(new, count, seed=0, **pretest):
    generator = np.random.default_rng(seed)
    known = bank(400, 1)
    simulator = Simulator(exam(known + blanked(new), pretest={"promote": "manual"} | pretest), known + new)
    finished = list(simulator.run(examinees(generator.normal(size=count), generator)))
    return simulator, finished


@pytest.mark.parametrize("placement", ["seeded", "end"])
def test_pretest_items_come_on_top_and_never_move_the_score(placement):
    new, generator = bank(6, 1, prefix="new"), np.random.default_rng(0)
    manager = opened(KNOWN + blanked(new), stop=SHORT, pretest={"per_session": 4, "placement": placement})
    step, places = manager.start("p"), []
    while step.item:
        answer = reply(by_id(KNOWN + new)[step.item.id], 0.0, generator)
        before, step = step, manager.respond(step.session, step.item.id, *answer)
        if before.item.id.startswith("new"):
            places.append(before.answered)
            assert (step.ability, step.standard_error) == (before.ability, before.standard_error)
    assert (step.answered, len(places)) == (16, 4)
    assert (places == [12, 13, 14, 15]) == (placement == "end")


def test_items_are_promoted_or_rejected_while_sessions_run():
    good, generator = Item("good", 1.5, 0.2, 30.0), np.random.default_rng(1)
    miskeyed, flat = (Item(name, a, 0.0, 30.0, status="rejected") for name, a in [("miskeyed", -1.5), ("flat", 1e-4)])
    manager = opened(KNOWN + blanked([good, miskeyed, flat]), stop={"max_items": 8})
    items = sit(manager, [*KNOWN, good, miskeyed, flat], 840, generator)
    assert [items[name].status for name in ("good", "miskeyed", "flat")] == ["production", "rejected", "rejected"]
    assert "miskeyed" in items["miskeyed"].note
    assert items["good"].criterion < 0.065
    assert items["good"].discrimination == pytest.approx(1.5, abs=3 * items["good"].discrimination_se)
    assert items["good"].difficulty == pytest.approx(0.2, abs=3 * items["good"].difficulty_se)
    result = take(manager, "later", 0.0, {"good": good}, generator, only=["good"])
    assert [response.scored for response in result.responses] == [True]


def test_an_item_added_live_waits_for_approval_and_its_learning_survives_a_restart(sqlite_path):
    new, generator = Item("new", 1.5, 0.0, 30.0), np.random.default_rng(2)
    settings = {"stop": {"max_items": 4}, "pretest": {"promote": "manual", "cutoff": 0.3}}
    with opened(KNOWN, sqlite_path, **settings) as manager:
        manager.add(blanked([new]))
        before = sit(manager, [*KNOWN, new], 20, generator)["new"]
    with opened([*KNOWN, Item("edit", 1.0, 9.0, 30.0)], sqlite_path, **settings) as manager:
        assert by_id(manager.items())["new"].calibration_responses == before.calibration_responses > 15
        assert sit(manager, [*KNOWN, new], 120, generator, first=20)["new"].status == "calibrated"
        manager.approve("new")
        assert manager.item("new").status == "production"


def test_only_finished_valid_sessions_calibrate():
    manager = opened([*KNOWN, Item("new", time_limit=30.0)], stop=SHORT)
    for person, answer in {"guesser": lambda n: (n % 2 == 0, 0.3), "absent": lambda n: (True, 30.0)}.items():
        step = manager.start(person)
        while step.item:
            step = manager.respond(step.session, step.item.id, *answer(step.answered))
    step = manager.start("leaver")
    while not any(response.pretest for response in manager.result(step.session).responses):
        step = manager.respond(step.session, step.item.id, step.answered % 2 == 0, 15.0)
    manager.end(step.session)
    item = manager.items()[-1]
    assert (item.responses, item.calibration_responses) == (3, 0)
    with manager.statistics() as statistics:
        assert not statistics.pretests.trials["in_flight"].any()


@pytest.mark.parametrize(("routing", "most"), [("nearest", 260), ("gain", 250), ("random", 400)])
def test_a_stream_calibrates_without_bias(routing, most):
    new = bank(900, 2, prefix="new")  # so that a coverage has a standard error under 1%
    simulator, _ = stream(new, 78_000, routing=routing)
    items = simulator.version_history.items()[-len(new) :]
    assert not any(item.status == "pretest" for item in items), "an item starved"
    assert simulator.statistics.tallies["pretest_responses"][-len(new) :].mean() < most
    pairs = [(item, true) for item, true in zip(items, new, strict=True) if item.status == "calibrated"]
    slopes = np.array([(i.discrimination, t.discrimination, i.discrimination_se) for i, t in pairs]).T
    places = np.array([(i.difficulty, t.difficulty, i.difficulty_se) for i, t in pairs]).T
    assert np.mean(slopes[0] / slopes[1]) == pytest.approx(1, abs=0.03)
    for estimate, true, error in (slopes, places):
        assert 0.91 < np.mean(abs(estimate - true) < 1.96 * error) < 0.99


def test_nearest_routing_feeds_both_design_points_and_ages_items_through_the_test():
    new = [replace(item, difficulty=item.difficulty / 2) for item in bank(300, 3, prefix="new")]
    simulator, finished = stream(new, 5000)
    rows = []
    for batch in finished:
        for place in np.flatnonzero(batch.steps["role"] == PRETEST):
            session, name = batch.sessions[batch.owners[place]], batch.steps["revision"][place]
            rows.append((name, session["ability"], place - session["first"]))
    revisions, abilities, places = np.array(rows).T
    above, distances, ageing = [], [], []
    for revision in np.unique(revisions)[20:70]:
        true, own = by_id(new)[simulator.version_history.pool.revisions[int(revision)].id], revisions == revision
        chances = 1 / (1 + np.exp(-true.discrimination * (abilities[own] - true.difficulty)))
        above.append(np.mean(chances > 0.5))
        distances.append(np.median(abs(abs(chances - 0.5) - 0.25)))
        ageing.append(places[own][-50:].mean() - places[own][:50].mean())
    assert 0.35 < min(above) <= max(above) < 0.65
    assert np.mean(distances) < 0.08
    assert np.mean(ageing) > 3
