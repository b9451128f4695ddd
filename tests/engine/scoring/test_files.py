"""`score` on the engine's own export gives the official results, and on any file what a live test would."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, by_id, exam, opened, reply, take
from polars.testing import assert_frame_equal

import tempocat
from tempocat import DataError, Item, Operations

OLD = Path(__file__).parents[2] / "fixtures" / "format-1"
KNOWN, NEW = bank(40), [Item(f"new{n}", 2.5, 0.3 * n - 0.3, 30.0) for n in range(3)]
RULES = {
    "stop": {"max_items": 10, "min_items": 8, "cut_scores": [0.2]},
    "score": {"slope": 100, "intercept": 500, "decimals": 0},
    "pretest": {"per_session": 3, "cutoff": 0.15},
}
COLUMNS = ["person", "attempt", "ability", "standard_error", "score", "score_error", "validity", "level", "passed"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A test with promotions, a dropped item, a retake, special conditions and unfinished sessions."""
    folder, generator, truth = tmp_path_factory.mktemp("exported"), np.random.default_rng([0, 1]), by_id(KNOWN + NEW)
    with opened(KNOWN + blanked(NEW), **RULES) as manager:
        for number in range(330):
            last = take(manager, f"p{number}", generator.normal(), truth, generator)
            if number % 10 == 0:
                manager.tend()
        take(manager, "p0", 0.0, truth, generator, attempt=2)
        take(manager, "known", 1.0, truth, generator, prior=(1.0, 0.5), extra_time=1.5)
        take(manager, "untimed", 1.0, truth, generator, untimed=True)
        for person in ("open", "ended"):
            step = manager.start(person)
            manager.respond(step.session, step.item.id, True, 3.0)
        manager.end(step.session)
        operations = Operations(manager)
        operations.drop(last.responses[1].item)
        assert any(item.status == "production" and item.exposure_rate for item in manager.items(*by_id(NEW)))
        operations.export_responses(folder / "responses.csv")
        operations.export_results(folder / "results.csv")
        operations.export_bank(folder / "bank.csv")
    return folder


def assert_official(scores, results, columns=COLUMNS, but=()):
    """Every session that has a response is scored as in `results`, `but` for those of some people."""
    expected = pl.read_csv(results).select(columns).sort("person", "attempt")
    answered = pl.read_csv(results.with_name("responses.csv")).select("person", "attempt").unique()
    expected = expected.join(answered, ["person", "attempt"], maintain_order="left")
    expected, scores = (table.filter(~pl.col("person").is_in(but)) for table in (expected, scores))
    assert len(expected) == len(scores) > 100
    assert_frame_equal(scores.select(columns).sort("person", "attempt"), expected, abs_tol=1e-5, check_dtypes=False)


def test_the_command_gives_the_official_results(exported, cli):
    done = cli("score", exported / "bank.csv", exported / "responses.csv")
    assert_official(pl.read_csv(io.StringIO(done.stdout)), exported / "results.csv")


def test_so_do_the_first_files_though_they_lack_the_promoted_items(exported):
    scores = tempocat.score(exam(KNOWN + blanked(NEW), **RULES), exported / "responses.csv")
    assert_official(scores, exported / "results.csv")


def test_working_them_out_again_gives_them_too(exported):
    """An option that changes nothing keeps the official figures from being copied."""
    assert_official(tempocat.score(exported / "bank.csv", exported / "responses.csv", "eap"), exported / "results.csv")


def test_without_the_trail_unscored_answers_still_do_not_count(exported):
    scores = tempocat.score(exported / "bank.csv", exported / "responses.csv", ignore=["trail"])
    assert_official(scores, exported / "results.csv", COLUMNS[:4], but=["known"])
    with pytest.raises(DataError, match="tempocat bank export"):
        tempocat.score(KNOWN + blanked(NEW), exported / "responses.csv", ignore=["trail"])


def test_the_skips_in_an_export_are_real_and_draw_no_warning(tmp_path, caplog):
    with opened(KNOWN, stop={"max_items": 6}) as manager:
        step = manager.start("kim")
        while step.item:
            step = manager.respond(step.session, step.item.id, None if step.answered == 2 else True, 9.0)
        Operations(manager).export_responses(tmp_path / "responses.csv")
    assert len(tempocat.score(KNOWN, tmp_path / "responses.csv")) == 1
    assert not caplog.text


def test_another_bank_gives_other_scores_and_says_so(exported, caplog):
    harder = [replace(item, difficulty=item.difficulty + 0.5) for item in KNOWN + NEW]
    scores = tempocat.score(harder, exported / "responses.csv")
    assert scores["score"].mean() - pl.read_csv(exported / "results.csv")["score"].mean() > 30
    assert "not the official ones" in caplog.text


def test_an_export_of_format_1_gives_its_official_results():
    scores = tempocat.score(OLD / "exam.toml", OLD / "responses.csv")
    columns = ["person", "attempt", "ability", "score", "validity", "level"]
    assert_official(scores, OLD / "results.csv", columns)


@pytest.mark.parametrize("time", [{}, {"weight": "fixed"}])
@pytest.mark.parametrize("estimator", ["eap", "wle"])
def test_any_file_is_judged_and_reported_as_a_live_test_would(time, estimator):
    generator, items, rows, expected = np.random.default_rng(1), KNOWN[:20], [], []
    rules = {"stop": {"max_items": 20}, "score": {"slope": 10, "intercept": 50, "estimator": estimator}, "time": time}
    ways = {
        "honest": lambda correct, seconds: (correct, seconds),
        "staller": lambda correct, seconds: (correct, seconds if correct else 29.8),
        "clicker": lambda correct, seconds: (generator.uniform() < 0.25, 0.4),
        "absent": lambda correct, seconds: (False, 30.0),
    }
    with opened(items, **rules) as manager:
        for person, way in ways.items():
            answers = {item.id: way(*reply(item, 0.0, generator)) for item in items}
            rows += [(person, name, *answer) for name, answer in answers.items()]
            step = manager.start(person)
            while step.item:
                step = manager.respond(step.session, step.item.id, *answers[step.item.id])
            result = manager.result(step.session)
            expected.append((result.score, result.score_error, result.validity))
    table = pl.DataFrame(rows, ["person", "item", "correct", "seconds"], orient="row")
    scores = tempocat.score(exam(items, **rules), table).select("score", "score_error", "validity")
    assert scores["validity"].to_list() == ["valid", "stalling", "rapid_guessing", "no_answers"]
    assert scores.rows() == [pytest.approx(row, abs=1e-4) for row in expected]


def test_a_bank_far_outside_the_prior_is_refused():
    items, answers = [Item(f"i{n}", 1.0, 44.0 + n) for n in range(11)], np.array([[1] * 6 + [0] * 5])
    with pytest.raises(DataError, match="--prior-mean 49"):
        tempocat.score(items, answers)
    assert tempocat.score(items, answers, prior_mean=49, prior_sd=3.7)["ability"][0] == pytest.approx(49.5, abs=0.1)
    assert tempocat.score(items, answers, "ml", lower=40, upper=60)["ability"][0] == pytest.approx(49.5, abs=0.1)
