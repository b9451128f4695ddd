import io
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import exams
import msgpack
import numpy as np
import polars as pl
import pytest
from exams import bank

import tempocat
from tempocat import ConfigError, DataError, Item, MismatchError, Operations, SessionManager, StoreError
from tempocat.engine.formats.trails import parse_trail
from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.operations.export import export_results
from tempocat.engine.operations.log import Log
from tempocat.engine.session.events import session_id
from tempocat.engine.session.speeds import speed_table
from tempocat.stores.protocol import CHANGE_LOGS

KINDS = ["backup", "export"]


def assert_same_scores(replayed, live, kind):
    """An export has no row, and so no name, for someone who never answered."""
    expected = [
        (result.person, result.ability, result.standard_error, result.score, result.validity.value)
        for result in live.results.values()
        if result.responses or kind == "backup"
    ]
    assert replayed.scores.drop("items").rows() == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_log_of_several_workers_gives_the_same_scores_routing_and_promotions(live, kind):
    replayed = tempocat.replay(live.config, getattr(live, kind))
    assert_same_scores(replayed, live, kind)
    assert {result.stop_reason for result in live.results.values()} == {"max_items", "expired", "ended", None}
    assert sum(item.id.startswith("new") and item.status == "production" for item in live.items) >= 3
    bank_now = [(item.id, item.status, item.discrimination, item.difficulty) for item in live.items]
    assert replayed.items.select("item", "status", "discrimination", "difficulty").rows() == bank_now
    assert replayed.summary["pretest_choices"] > 100


@pytest.mark.parametrize("kind", KINDS)
def test_the_command_prints_the_scores_and_can_keep_the_test(cli, live, kind, tmp_path):
    run = cli("replay", live.config, getattr(live, kind), "--store", tmp_path / "copy.sqlite")
    assert run.returncode == 0 and "replays exactly" in run.stderr
    assert pl.read_csv(io.StringIO(run.stdout))["ability"][0] == live.results["p0", 1].ability
    with SessionManager.open(live.config, tmp_path / "copy.sqlite", publish=False, background=False) as copy:
        assert copy.items() == live.items
    with pytest.raises(StoreError, match="live test"):
        tempocat.replay(live.config, getattr(live, kind), live.config.with_suffix(".sqlite"))


def test_changes_by_hand_corrections_and_archiving_replay_too(another, tmp_path):
    def change(worker):
        worker.add([Item("added", time_limit=30.0, attributes={"prompt": "a secret"})])
        worker.withdraw(*[item.id for item in worker.items() if item.exposure_rate > 0.35][:3])
        worker.retire("i0")

    def mend(operations):
        assert operations.reverse(operations.result(session_id("p0", 1)).responses[0].item)
        assert operations.archive(tmp_path / "archive.sqlite", older_than=100)

    live = another(50, midway=change, afterwards=mend)
    for kind in KINDS:
        assert_same_scores(tempocat.replay(live.config, getattr(live, kind)), live, kind)
    assert "Rescored" in str(tempocat.audit(live.config, "p0"))


@pytest.mark.parametrize("rule", ["", 'passage = "text"', 'enemies = { where = { Text = "the fox" } }'])
def test_a_trail_holds_no_content_of_an_item_but_a_text_that_the_rules_read(tmp_path, rule):
    (tmp_path / "items.csv").write_text("item,discrimination,difficulty,text\na,1,0,the fox\nb,1,1,\nc,1,2,\n")
    (config := tmp_path / "exam.toml").write_text(f'bank = "items.csv"\n[stop]\nmax_items = 2\n[content]\n{rule}')
    shown = dict.fromkeys(["prompt", "options", "key", "picture", "picture_text", "option_pictures"], "hidden")
    with SessionManager.open(config, background=False) as exam:
        exam.add([Item("added", 2.0, 0.0, attributes=shown | {"text": "the fox"})])
        step = exam.start("ada")
        while step.item:
            step = exam.respond(step.session, step.item.id, False)
        Operations(exam).export_responses(tmp_path / "log.csv")
    [(_, version)] = parse_trail(pl.read_csv(tmp_path / "log.csv")["trail"].to_list()).amendments
    assert b"hidden" not in version and (b"the fox" in version) == bool(rule)
    assert tempocat.replay(config, tmp_path / "log.csv").scores["items"].to_list() == [2]


def test_a_cold_start_and_the_rescoring_that_follows_it_replay(tmp_path):
    truth, generator = bank(10), np.random.default_rng(1)
    test = exams.exam(exams.blanked(truth), pretest={"cold_start_responses": 20})
    with SessionManager.open(test, "memory", background=False) as manager:
        for person in range(60):
            exams.take(manager, str(person), generator.normal(), exams.by_id(truth), generator)
            manager.tend()
        operations = Operations(manager)
        assert operations.rescore()
        expected = {result.person: result.score for result in operations.log.results()}
        operations.backup(tmp_path / "log.sqlite")
        operations.export_responses(tmp_path / "log.csv")
    for log in ("log.sqlite", "log.csv"):
        assert dict(tempocat.replay(test, tmp_path / log).scores.select("person", "score").rows()) == expected


def test_after_an_erasure_a_backup_still_gives_every_score_and_says_what_it_took_on_trust(another):
    live = another(30, afterwards=lambda operations: operations.erase("p4"))
    replayed = tempocat.replay(live.config, live.backup)
    assert_same_scores(replayed, live, "backup")
    assert "taken as logged" in replayed.findings[-1]
    with pytest.raises(MismatchError, match=r"erased.*replay a backup"):
        tempocat.replay(live.config, live.export)


def test_a_solver_that_ran_out_of_time_is_replayed_as_it_ran(another):
    generator = np.random.default_rng(0)
    items = [replace(item, attributes={name: str(generator.integers(1, 30)) for name in "abc"}) for item in bank(40)]
    rules = 'bank = "items.csv"\nstop.max_items = 6\npretest.per_session = 0\n' + "".join(
        f'[[content.count]]\nsum = "{name}"\nmin = 86\nmax = 92\n' for name in "abc"
    )
    live = another(6, rules, items, solver_seconds=0.0)
    for kind in KINDS:
        replayed = tempocat.replay(live.config, getattr(live, kind))
        assert_same_scores(replayed, live, kind)
        assert replayed.summary["solver_fallbacks"] > 0


def edited_backup(live, folder, edit):
    """`edit` changes the list of one session's events, each a list that begins with its kind."""
    path, session = shutil.copy(live.backup, folder / "edited.sqlite"), session_id("p0", 1)
    with closing(sqlite3.connect(path)) as database, database:
        [(stored,)] = database.execute("SELECT events FROM sessions WHERE id = ?", [session])
        edit(events := list(msgpack.Unpacker(io.BytesIO(stored))))
        database.execute("UPDATE sessions SET events = ? WHERE id = ?", [b"".join(map(msgpack.packb, events)), session])
        database.execute("DELETE FROM sessions WHERE events = x''")
    return path


def setting(place, field, value):
    return lambda events: events[place].__setitem__(field, value(events[place][field]))


def flip_a_pretest_answer(events):
    place = next(place for place, event in enumerate(events) if event[0] == 1 and event[2])
    events[place + 1][2] = 1 - events[place + 1][2]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (setting(2, 2, lambda answer: 1 - answer), "'p0': after 1 answers the log has an ability"),
        (setting(2, 3, lambda seconds: seconds / 2), "'p0': after 1 answers the log has an ability"),
        (setting(1, 1, lambda revision: (revision + 1) % 40), "'p0': after 0 answers the log has item"),
        (setting(-1, 9, lambda estimate: estimate + 1), "'p0': .* an estimate to report"),
        (setting(1, 1, lambda _: 10**6), "'p0': it names an item"),
        (setting(1, 3, lambda _: 10**6), "'p0': .* snapshot 1000000"),
        (setting(2, 2, lambda _: "yes"), "cannot be read"),
        (setting(0, 2, lambda _: "someone else"), "someone else"),
        (setting(0, 5, lambda at: at + 1), "digest"),
        (flip_a_pretest_answer, "estimates of pretest item"),
        (list.clear, "missing from the log"),
    ],
)
def test_an_edited_backup_fails(small, tmp_path, edit, message):
    with pytest.raises(MismatchError, match=message):
        tempocat.replay(small.config, edited_backup(small, tmp_path, edit))


def changed(column, value, where):
    return lambda rows: rows.with_columns(pl.when(where).then(value).otherwise(column).alias(column))


P0, FIRST = (pl.col("person") == "p0") & (pl.col("attempt") == 1), pl.col("position") == 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (changed("correct", 1 - pl.col("correct"), P0 & FIRST), "column 'correct'.*person 'p0'"),
        (changed("correct", 1 - pl.col("correct"), P0 & (pl.col("pretest") == 1)), "column 'correct'"),
        (changed("seconds", pl.col("seconds") + 0.001, P0 & FIRST), "column 'seconds'"),
        (changed("item", pl.lit("new7"), P0 & FIRST), "column 'item'"),
        (changed("person", pl.lit("p1"), P0), "renamed"),
        (lambda rows: rows.filter(~(P0 & FIRST)), "person 'p0' were added, removed"),
        (lambda rows: pl.concat([rows, rows.filter(P0 & FIRST)]), "person 'p0' were added, removed"),
        (lambda rows: rows.filter(~P0), "whole sessions have been removed"),
    ],
)
def test_an_edited_export_fails(cli, small, tmp_path, edit, message):
    edit(pl.read_csv(small.export)).write_csv(tmp_path / "edited.csv")
    with pytest.raises(MismatchError, match=message):
        tempocat.replay(small.config, tmp_path / "edited.csv")
    run = cli("replay", small.config, tmp_path / "edited.csv")
    assert (run.returncode, run.stdout) == (1, "")


def test_an_export_survives_sorting_and_a_spreadsheets_digits(live):
    rows = pl.read_csv(live.export).sort("item").with_columns(pl.col("seconds").round_sig_figs(15))
    assert_same_scores(tempocat.replay(live.config, rows.drop("choice").rename(str.upper)), live, "export")


def test_an_export_without_its_trail_says_that_it_is_not_checked(small, caplog):
    tempocat.replay(small.config, pl.read_csv(small.export).drop("trail"))
    assert "not checked" in caplog.text


def test_an_export_under_another_config_must_be_asked_for(live):
    other = {"name": "other", "bank": str(live.config.with_name("items.csv")), "stop": {"max_items": 3}}
    with pytest.raises(ConfigError, match="--ignore trail"):
        tempocat.replay(other, live.export)
    with pytest.raises(DataError, match="--order is for an outside log"):
        tempocat.replay(live.config, live.export, order="answered_at")
    replayed = tempocat.replay(other, live.export, ignore=["trail"], order="answered_at", repeats="first")
    assert replayed.scores["items"].max() == 3


WORKER = """
import sys
import numpy as np
from exams import bank, by_id, take
from tempocat import SessionManager

config, store, name = sys.argv[1:]
truth, generator = by_id([*bank(40), *bank(8, seed=1, prefix="new")]), np.random.default_rng(int(name))
with SessionManager.open(config, store) as exam:
    for number in range(90):
        take(exam, f"{name}-{number}", generator.normal(), truth, generator)
        if number % 3 == 0:
            exam.tend()
"""


def test_racing_processes_on_redis_replay_exactly_even_from_logs_taken_while_they_ran(small, redis_url, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(exams.__file__).parent)}
    with SessionManager.open(small.config, redis_url, background=False) as exam:
        command = [sys.executable, "-c", WORKER, str(small.config), redis_url]
        workers, operations = [subprocess.Popen([*command, name], env=environment) for name in "12"], Operations(exam)
        while sum(map(exam._store.count, CHANGE_LOGS)) < 300 and all(worker.poll() is None for worker in workers):
            time.sleep(0.01)
        operations.export_responses(tmp_path / "early.csv")
        operations.backup(tmp_path / "early.sqlite")
        assert [worker.wait() for worker in workers] == [0, 0]
        operations.export_responses(tmp_path / "late.parquet")
        expected = {result.person: result.ability for result in operations.log.results()}
    for early in ("early.csv", "early.sqlite"):
        assert len(tempocat.replay(small.config, tmp_path / early).scores) >= 10
    replayed = tempocat.replay(small.config, tmp_path / "late.parquet")
    assert dict(replayed.scores.select("person", "ability").rows()) == expected
    assert (replayed.items["status"] == "production").sum() > 40


@pytest.mark.parametrize("kind", KINDS)
def test_a_filled_store_has_the_speeds_of_the_original(live, kind, tmp_path):
    tempocat.replay(live.config, getattr(live, kind), tmp_path / "filled.sqlite")
    with Log.open(live.config, tmp_path / "filled.sqlite") as filled:
        export_results(filled, tmp_path / "results.csv")
    with Log.open(live.config, live.backup) as original:
        # A worker stores the norms only now and then, so the original's are brought up to date.
        maintenance = Maintenance(original.store, Publisher(original.store, time.time))
        with maintenance.current() as statistics:
            expected = speed_table(original.histories(), original.version_history, statistics.drift_monitor.norms)
    both = expected.drop_nulls("speed").join(pl.read_csv(tmp_path / "results.csv"), "session")
    assert len(both) > 300
    assert both["speed_right"].to_list() == pytest.approx(both["speed"].to_list())
