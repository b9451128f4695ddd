"""The watch in a live test, and `tempocat monitor`."""

import io
from dataclasses import replace
from itertools import count

import numpy as np
import polars as pl
import pytest
from exams import bank, by_id, exam, opened, reply, take
from streams import Stage

from tempocat import ConfigError, Operations, SessionManager, UnknownItemError
from tempocat.bank.files import bank_table
from tempocat.engine.versions.history import Version
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

ITEMS = [replace(item, difficulty=item.difficulty / 3) for item in bank(6)]
TRUTH = by_id(ITEMS)
SETTINGS = {"stop": {"max_items": 6}, "time": {"weight": "fixed"}}


def run(manager, people, leaked=()):
    """Those who take a leaked item all know it."""
    for person in people:
        generator = np.random.default_rng(1000 + person)
        step, ability = manager.start(f"p{person}"), generator.normal()
        while step.item:
            correct, seconds = reply(TRUTH[step.item.id], ability, generator)
            known = step.item.id in leaked
            step = manager.respond(step.session, step.item.id, correct or known, seconds / 3 if known else seconds)
        if person % 8 == 0:
            manager.tend()


def alarmed(store="memory", leaked=("i1",), **settings):
    manager = opened(ITEMS, store, clock=count(1.7e9).__next__, **SETTINGS | settings)
    run(manager, range(100))
    run(manager, range(100, 190), leaked)
    return manager


def test_by_default_an_alarm_is_logged_once_and_changes_nothing(caplog):
    with alarmed() as manager:
        [alarm] = manager.alarms()
        assert (alarm.item, alarm.status, len(manager.version_history.versions)) == ("i1", "production", 1)
        assert abs(alarm.began_session - 101) < 15 < alarm.raised_session - 100
        assert alarm.began_at == manager.result(manager.start(f"p{alarm.began_session - 1}").session).finished_at
    assert caplog.text.count("Item 'i1' has been easier") == 1


def test_a_restart_or_another_worker_has_the_same_alarm(tmp_path):
    with alarmed() as manager:
        [expected] = manager.alarms()
    store = tmp_path / "exam.sqlite"
    with opened(ITEMS, store, **SETTINGS) as first:
        run(first, range(100))
        run(first, range(100, 110), ["i1"])
    with opened(ITEMS, store, **SETTINGS) as second:
        run(second, range(110, 190), ["i1"])
        with opened(ITEMS, store, **SETTINGS) as third:
            [alarm] = third.alarms()
        assert second.alarms() == [alarm]
    assert replace(alarm, began_at=0, raised_at=0, message="") == replace(expected, began_at=0, raised_at=0, message="")


def test_withdrawal_stops_at_its_cap_and_an_approval_undoes_it():
    with alarmed(leaked=("i1", "i2"), monitor={"withdraw": True}) as manager:
        run(manager, range(190, 260), ("i1", "i2"))
        first, second, *_ = manager.alarms()
        assert {first.item, second.item} == {"i1", "i2"}
        assert (first.status, second.status) == ("retired", "production")
        assert f"Item {first.item!r} has been" in manager.item(first.item).note
        result = take(manager, "next", 0.0, TRUTH, np.random.default_rng(1))
        assert first.item not in [response.item for response in result.responses]
        manager.approve(first.item)
        assert first.item not in [alarm.item for alarm in manager.alarms()]
        assert manager.item(first.item).status == "production"


def test_an_item_that_the_rules_need_is_not_withdrawn():
    with alarmed(monitor={"withdraw": True}, content={"include": ["i1"]}) as manager:
        assert [(alarm.item, alarm.status) for alarm in manager.alarms()] == [("i1", "production")]


def test_an_alarm_lasts_until_it_is_dismissed_or_the_item_is_recalibrated():
    def revise(manager, **fields):
        manager.amend(lambda version_history: Version("Edited.", [replace(version_history.pool["i1"], **fields)]))

    with alarmed() as manager:
        revise(manager, attributes={"topic": "sums"}, time_slope=1.0, time_intercept=0.0)
        assert len(manager.alarms()) == 1
        with pytest.raises(UnknownItemError):
            manager.dismiss("i1", "nothing")
        manager.dismiss("i1")
        assert manager.alarms() == []
        run(manager, range(190, 330), ["i1"])
        assert [alarm.item for alarm in manager.alarms()] == ["i1"]
        revise(manager, difficulty=-3.0)
        assert manager.alarms() == []


def test_a_leaked_item_that_is_put_back_is_not_said_to_misfit_from_the_start():
    with alarmed() as manager:
        manager.withdraw("i1")
        assert "put back" not in manager.alarms()[0].message
        manager.reinstate("i1")
        run(manager, range(190, 330), ["i1"])
        [alarm] = manager.alarms()
        assert "since it was put back" in alarm.message and alarm.message.endswith("It may have leaked.")


def test_speed_reaches_every_worker_and_never_changes_a_score(tmp_path):
    def hurried(manager):
        run(manager, range(40))
        step = manager.start("quick")
        while step.item:
            step = manager.respond(step.session, step.item.id, True, 1.0)
        return manager.result(step.session)

    with opened(ITEMS, monitor={"enabled": False}, **SETTINGS) as plain:
        without = hurried(plain)
    with opened(ITEMS, tmp_path / "s", **SETTINGS) as manager, opened(ITEMS, tmp_path / "s", **SETTINGS) as other:
        result = hurried(manager)
        assert other.result(result.session).speed == result.speed
        Operations(other).export_results(tmp_path / "results.csv")
    assert pl.read_csv(tmp_path / "results.csv").filter(person="quick")["speed"].item() == result.speed.index
    assert without.speed is None and (result.score, result.ability) == (without.score, without.ability)
    assert result.speed.ci_low > 0.6 and result.speed.items == 6


def test_the_simulator_watches_only_where_alarms_withdraw():
    truth, people = [replace(ITEMS[0], difficulty=3.0), *ITEMS[1:]], np.random.default_rng(0)
    for withdraw in (False, True):
        simulator = Simulator(exam(ITEMS, monitor={"withdraw": withdraw}, **SETTINGS), truth)
        list(simulator.run(examinees(people.normal(size=300), people)))
        assert bool(len(simulator.statistics.drift_monitor.detectors.tracks)) == withdraw
        assert simulator.version_history.pool["i0"].status == ("retired" if withdraw else "production")


def test_withdrawal_needs_the_watch():
    with pytest.raises(ConfigError, match="no alarm is ever raised"):
        SessionManager.open({"name": "x", "monitor": {"enabled": False, "withdraw": True}}, "memory")


def test_the_command_on_a_live_test(tmp_path, cli):
    alarmed(tmp_path / "exam.sqlite").close()
    (config := tmp_path / "exam.toml").write_text("")
    done = cli("monitor", config)
    [row] = pl.read_csv(io.StringIO(done.stdout)).to_dicts()
    assert row["item"] == "i1" and row["began_at"].startswith("2023-11-14T") and row["message"] in done.stderr
    speeds = pl.read_csv(io.StringIO(cli("monitor", config, "--speed").stdout))
    assert len(speeds) == 190 and speeds["speed"].mean() == pytest.approx(0.5, abs=1e-9)
    assert cli("monitor", config, "--dismiss", "i1").stdout.count("\n") == 1
    assert cli("monitor", config, "--store", tmp_path / "absent.sqlite").returncode == 1


def test_the_command_on_a_file(tmp_path, cli):
    stage = Stage(0, size=10, length=10, limit=None)
    central = min(range(10), key=lambda number: abs(stage.items[number].difficulty))
    early, late = stage.sessions(300), stage.shifted(300, central, 1.5)
    steps, persons = np.concatenate([early.steps, late.steps]), np.concatenate([early.owners, late.owners + 300])
    table = pl.DataFrame({"person": persons, "item": steps["revision"], "correct": steps["answer"]})
    table = table.with_columns(person=pl.format("p{}", "person"), item=pl.format("i{}", "item"), rt=steps["seconds"])
    table.write_csv(responses := tmp_path / "responses.csv")
    bank_table(stage.items).write_csv(items := tmp_path / "items.csv")
    [row] = pl.read_csv(io.StringIO(cli("monitor", items, responses).stdout)).to_dicts()
    assert (row["item"], row["change"]) == (f"i{central}", "harder") and abs(int(row["began_person"][1:]) - 300) < 30
    assert cli("monitor", items, responses, "--speed").stdout.startswith("person,speed,ci_low,ci_high,items\np0,")
    table.head(50).drop("rt").write_csv(responses)
    assert "Alarms: 0, among 10 items" in cli("monitor", items, responses).stderr
    assert "a bank and a file" in cli("monitor", items).stderr
