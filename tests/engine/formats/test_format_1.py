"""What 0.1.0 stored still opens, gives the results that it gave, replays, and takes more answers."""

import shutil
from pathlib import Path

import msgpack
import numpy as np
import polars as pl
import pytest
import redis
from exams import reply
from released import assert_has_the_columns_of, assert_scores, forge

import tempocat
from tempocat import Item, Operations, SessionManager

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"
ARCHIVE = "archive.sqlite"


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path / "old")
    monkeypatch.chdir(tmp_path / "old")


@pytest.fixture(params=["sqlite", "backup", "redis"])
def store(request):
    """The address of the old test, whose archive is at `ARCHIVE`."""
    if request.param == "sqlite":
        return "exam.sqlite"
    if request.param == "backup":
        Path(ARCHIVE).unlink()
        Operations.restore("exam.toml", "backup.sqlite", "restored.sqlite", ARCHIVE)
        return "restored.sqlite"
    url = request.getfixturevalue("redis_url")
    with redis.Redis.from_url(url) as client:
        for command in msgpack.unpackb(Path("redis-commands.msgpack").read_bytes()):
            client.execute_command(*command)
    with Path("exam.toml").open("a") as config:
        config.write("\n[store]\ndisposable = true\n")
    return url


def finish(exam, person, generator):
    step = exam.start(person)
    while step.item:
        step = exam.respond(
            step.session, step.item.id, *reply(Item("any", 1.4, 0.0, 30), generator.normal(), generator)
        )
    return exam.result(step.session)


def test_results_responses_and_bank_are_as_they_were(store):
    with SessionManager.open("exam.toml", store, background=False) as exam:
        operations = Operations(exam, ARCHIVE)
        operations.export_results("new-results.csv")
        operations.export_responses("new-responses.csv")
        operations.export_bank("new-bank.csv")
    assert_has_the_columns_of("new-results.csv", "results.csv")
    assert_has_the_columns_of("new-responses.csv", "responses.csv")
    assert_has_the_columns_of("new-bank.csv", "bank.csv", pl.col("status") != "pretest")
    new, old = (pl.read_csv(name).filter(status="pretest") for name in ("new-bank.csv", "bank.csv"))
    assert new["responses"].to_list() == old["responses"].to_list()
    assert new["difficulty"].to_list() == pytest.approx(old["difficulty"].to_list(), abs=0.1)


def test_open_sessions_and_pretests_go_on(store):
    generator = np.random.default_rng(0)
    with SessionManager.open("exam.toml", store, background=False) as exam:
        before = exam.items("q29")[0].calibration_responses
        for answers in range(4):
            assert exam.start(f"open{answers}").answered == answers
            assert finish(exam, f"open{answers}", generator).score is not None
        for number in range(10):
            finish(exam, f"new{number}", generator)
        assert exam.items("q29")[0].calibration_responses > before > 0
        operations = Operations(exam, ARCHIVE)
        operations.export_results("new-results.csv")
        operations.export_responses("new-responses.csv")
        operations.backup("new-backup.sqlite")
    assert_has_the_columns_of("new-results.csv", "results.csv", ~pl.col("person").str.contains("^(open|new)"))
    for log in ("new-responses.csv", "new-backup.sqlite"):
        assert_scores(tempocat.replay("exam.toml", log), "new-results.csv")


@pytest.mark.parametrize("log", ["exam.sqlite", "backup.sqlite", "responses.csv"])
def test_old_logs_replay(log):
    assert_scores(tempocat.replay("exam.toml", log, archive=ARCHIVE if log == "exam.sqlite" else None), "results.csv")


def test_a_cold_start_goes_on():
    generator = np.random.default_rng(0)
    with SessionManager.open("cold.toml", background=False) as exam:
        Operations(exam).export_results("new-results.csv")
        assert finish(exam, "open", generator).validity == "provisional"
        exam.tend()
        assert sum(item.responses for item in exam.items()) == 61 * 5
    assert_has_the_columns_of("new-results.csv", "cold-results.csv")


def test_an_old_store_becomes_private():
    Path("exam.sqlite").chmod(0o644)
    with SessionManager.open("exam.toml", background=False):
        assert [path.stat().st_mode & 0o777 for path in Path().glob("exam.sqlite*")] == [0o600] * 3


@pytest.mark.parametrize("log", ["backup.sqlite", "responses.csv"])
def test_a_replay_says_what_it_took_as_logged(log):
    findings = " ".join(tempocat.replay("exam.toml", log).findings)
    assert "earlier release" in findings and "taken as logged" in findings and "replays exactly" not in findings
    assert ("Replay a backup to check them" in findings) == (log == "responses.csv")


@pytest.mark.parametrize("figure", ["ability", "accuracy_ability", "estimate"])
def test_a_changed_score_in_an_old_log_is_found(figure):
    session = pl.read_csv("results.csv").filter(person="p100")["session"].item()
    forge("exam", session, lambda closing: {figure: getattr(closing, figure) + 0.01})
    with pytest.raises(tempocat.MismatchError, match="'p100'"):
        tempocat.replay("exam.toml", "exam.sqlite", archive=ARCHIVE)


def test_a_changed_answer_in_an_old_export_is_found():
    rows = pl.read_csv("responses.csv", infer_schema=False)
    rows[3, "correct"] = str(1 - int(rows[3, "correct"]))
    rows.write_csv("edited.csv")
    with pytest.raises(tempocat.MismatchError, match="line 5"):
        tempocat.replay("exam.toml", "edited.csv")


def test_an_old_session_can_be_audited():
    explained = tempocat.audit("exam.toml", "rekeyed", archive=ARCHIVE)
    assert explained.result.score == pl.read_csv("results.csv").filter(person="rekeyed")["score"].item()
    assert "An earlier release began this session" in str(explained)
