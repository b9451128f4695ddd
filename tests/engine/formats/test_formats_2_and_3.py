"""What 0.2.0 and 0.3.0 stored still opens, gives the results that it gave, replays, and takes more answers."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from released import assert_has_the_columns_of, assert_scores, forge

import tempocat
from tempocat import Operations, SessionManager
from tempocat.engine.cat.validity import RAPID_GUESSING, STALLING
from tempocat.engine.formats.records import FORMAT, RELEASES

ROOT = Path(__file__).parents[3]
TESTS = ["timed", "licence", "profile", "battery", "practice"]
every_test = pytest.mark.parametrize(
    ("written", "test"), [(2, test) for test in TESTS] + [(3, test) for test in [*TESTS, "drill"]]
)
every_format = pytest.mark.parametrize("written", [2, 3])


@pytest.fixture
def written():
    return 3


@pytest.fixture(autouse=True)
def copies(written, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests" / "fixtures" / f"format-{written}", tmp_path / "old")
    monkeypatch.chdir(tmp_path / "old")


def archive_of(test):
    return "timed-archive.sqlite" if test == "timed" else None


def finish(exam, person, generator, attempt=1):
    step = exam.start(person, attempt)
    while step.item:
        step = exam.respond(step.session, step.item.id, int(generator.random() < 0.6), generator.uniform(8, 22))
    return exam.result(step.session)


def test_every_release_has_a_format_and_every_earlier_one_its_files():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert version.split(".")[:2] == RELEASES[-1].split(".")[:2]
    assert all((ROOT / "tests" / "fixtures" / f"format-{number}").is_dir() for number in range(1, FORMAT))


@every_test
def test_results_responses_and_bank_are_as_they_were(test):
    with SessionManager.open(f"{test}.toml", background=False) as exam:
        assert sum(version.file_diff is not None for version in exam.version_history.versions) == 1
        operations = Operations(exam, archive_of(test))
        operations.export_results("results.csv")
        operations.export_responses("responses.csv")
        operations.export_bank("bank.csv")
    assert_has_the_columns_of("results.csv", f"{test}-results.csv")
    assert_has_the_columns_of("responses.csv", f"{test}-responses.csv")
    assert_has_the_columns_of("bank.csv", f"{test}-bank.csv", pl.col("status") != "pretest")
    new, old = (pl.read_csv(name).filter(status="pretest") for name in ("bank.csv", f"{test}-bank.csv"))
    assert new["responses"].to_list() == old["responses"].to_list()


@every_format
def test_a_backup_is_restored():
    Operations.restore("timed.toml", "timed-backup.sqlite", "restored.sqlite", "archive.sqlite")
    with SessionManager.open("timed.toml", "restored.sqlite", background=False) as exam:
        Operations(exam, "archive.sqlite").export_results("results.csv")
        assert finish(exam, "open2", np.random.default_rng(0)).score is not None
    assert_has_the_columns_of("results.csv", "timed-results.csv")


@every_test
def test_open_sessions_pretests_and_retakes_go_on(test):
    generator = np.random.default_rng(0)
    with SessionManager.open(f"{test}.toml", background=False) as exam:
        before = sum(item.calibration_responses or 0 for item in exam.items())
        for answers in range(3):
            assert exam.start(f"open{answers}").answered == answers
            assert finish(exam, f"open{answers}", generator).score is not None
        for number in range(10):
            finish(exam, f"new{number}", generator)
        assert finish(exam, "p1", generator, "next").attempt == (4 if test in ("practice", "drill") else 2)
        exam.tend()
        assert sum(item.calibration_responses or 0 for item in exam.items()) > before > 0
        operations = Operations(exam, archive_of(test))
        operations.export_results("results.csv")
        operations.export_responses("responses.csv")
        operations.backup("backup.sqlite")
    assert_has_the_columns_of("results.csv", f"{test}-results.csv", ~pl.col("person").str.contains("^(open|new|p1$)"))
    for log in ("responses.csv", "backup.sqlite"):
        assert_scores(tempocat.replay(f"{test}.toml", log), "results.csv")


@every_test
@pytest.mark.parametrize("log", [".sqlite", "-responses.csv"])
def test_logs_replay_with_their_choices_as_logged(test, log):
    replayed = tempocat.replay(f"{test}.toml", test + log, archive=archive_of(test) if log == ".sqlite" else None)
    assert_scores(replayed, f"{test}-results.csv")
    findings = " ".join(replayed.findings)
    assert "earlier release" in findings and "replays exactly" not in findings and "Replay a backup" not in findings


def valid_session(test):
    valid = pl.read_csv(f"{test}-results.csv").filter(pl.col("rescored_at").is_null(), validity="valid")
    return valid.sort("started_at")["session"][-1]


@every_test
@pytest.mark.parametrize("figure", ["ability", "accuracy_ability", "estimate", "estimate_error"])
def test_a_changed_score_is_found(test, figure):
    session = valid_session(test)
    forge(test, session, lambda closing: {figure: getattr(closing, figure) + 0.01})
    with pytest.raises(tempocat.MismatchError):
        tempocat.audit(f"{test}.toml", session, archive=archive_of(test))


@every_format
def test_another_verdict_is_taken_as_logged_with_the_score_that_it_gives():
    session = valid_session("timed")
    forge(
        "timed",
        session,
        lambda end: {"validity": STALLING, "estimate": end.accuracy_ability, "estimate_error": end.accuracy_error},
    )
    assert tempocat.audit("timed.toml", session, archive=archive_of("timed")).result.validity == "stalling"
    forge("timed", session, lambda end: {"estimate": end.accuracy_ability + 0.01})
    with pytest.raises(tempocat.MismatchError):
        tempocat.audit("timed.toml", session, archive=archive_of("timed"))


@pytest.mark.parametrize("stakes", ["high", "low"])
def test_a_changed_score_on_several_timed_scales_is_found(stakes):
    rows = (f"q{number},1,{number / 10 - 1.5},30,srt,{'ab'[number % 2]}\n" for number in range(30))
    Path("two.csv").write_text("item,discrimination,difficulty,time_limit,model,scale\n" + "".join(rows))
    Path("two.toml").write_text(f'bank = "two.csv"\nstop.max_items = 10\ntime.stakes = "{stakes}"\n')
    generator = np.random.default_rng(0)
    with SessionManager.open("two.toml", background=False) as exam:
        results = [finish(exam, f"p{number}", generator) for number in range(10)]
    for result in results:
        forge("two", result.session, lambda end: {}, format=2)
        assert tempocat.audit("two.toml", result.session).result.score == result.score
        forge("two", result.session, lambda end: {"estimate": end.estimate + 1})
        with pytest.raises(tempocat.MismatchError):
            tempocat.audit("two.toml", result.session)


def as_format_3(settings, changes, columns="", cells="", guesses=0):
    """One session's result, which is then stored as 0.3.0's with these `changes`. The last `guesses` take 0.5 s."""
    rows = (f"q{number},1.5,{number / 10 - 1.5},30,srt,{'ab'[number % 2]}{cells}\n" for number in range(30))
    header = f"item,discrimination,difficulty,time_limit,model,part{columns}\n"
    Path("one.csv").write_text(header + "".join(rows) + f"far,0.3,5,30,srt,a{cells}\n")
    Path("one.toml").write_text(f'bank = "one.csv"\nstop.max_items = 12\n{settings}\n')
    with SessionManager.open("one.toml", background=False) as exam:
        step = exam.start("ann")
        while step.item:
            seconds = 0.5 if step.answered >= 12 - guesses else (20, 6, 14, 9)[step.answered % 4]
            step = exam.respond(step.session, step.item.id, step.answered % 2 == 0, seconds)
        result = exam.result(step.session)
    forge("one", result.session, changes, format=3)
    return result


def test_other_last_bits_and_another_verdict_are_no_reason_to_rescore():
    as_format_3("", lambda end: {"ability": end.ability + 1e-15, "validity": STALLING})
    Path("one.csv").write_text(Path("one.csv").read_text().replace("far,0.3,5", "far,0.3,5.1"))
    with SessionManager.open("one.toml", background=False) as exam:
        assert not Operations(exam).rescore(everyone=True)


def test_subscores_keep_their_times_after_a_run_that_only_the_earlier_release_saw():
    result = as_format_3('score.subscores = "part"', lambda _: {"validity": RAPID_GUESSING})
    assert result.score == result.ability != result.accuracy_ability
    with SessionManager.open("one.toml", background=False) as exam:
        assert exam.result(result.session).subscores == result.subscores


def test_an_estimate_whose_bound_read_the_guesses_is_taken_as_logged():
    settings, times = 'score.estimator = "wle"\ntime.stakes = "low"', ",time_intensity,time_spread,rapid_seconds"
    result = as_format_3(settings, lambda end: {"estimate": end.estimate + 0.001}, times, ",2.5,0.5,2", guesses=4)
    assert tempocat.audit("one.toml", result.session).result.score == pytest.approx(result.score + 0.001)
