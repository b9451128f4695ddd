import io
from dataclasses import replace

import exact
import numpy as np
import polars as pl
import pytest

from tempocat import score
from tempocat.bank.items import Item
from tempocat.errors import DataError

BANK = [Item("007", 1.2, -0.5, 20.0), Item("b", 0.8, 0.4, 30.0), Item("c", 1.5, 1.0, guessing=0.2)]
LONG = pl.DataFrame(
    {
        "person": ["zoe", "al", "zoe", "al", "zoe"],
        "item": ["007", "c", "b", "007", "c"],
        "correct": [1, 1, 0, 1, 1],
        "seconds": [5.0, 9.0, 24.0, 21.0, 4.0],
    }
)


def estimates(table):
    return table.select("ability", "standard_error").to_numpy()


@pytest.mark.parametrize(("estimator", "column"), [("eap", "eap"), ("map", "bm"), ("ml", "ml"), ("wle", "wl")])
def test_catr(shared, estimator, column):
    bank = [
        Item(str(n), a, b, None, c, d) for n, _, a, b, c, d in pl.read_csv(shared / "reference/catr_bank.csv").rows()
    ]
    patterns = pl.read_csv(shared / "reference/catr_patterns.csv")
    long = patterns.select(
        person="pattern", item=pl.col("items").str.split(" "), correct=pl.col("responses").str.split(" ")
    ).explode("item", "correct")
    scores, tolerance = score(bank, long, estimator), 1e-4 if estimator == "eap" else 2e-4
    np.testing.assert_allclose(scores["ability"], patterns[column], rtol=0, atol=tolerance)
    np.testing.assert_allclose(scores["standard_error"], patterns[f"{column}_se"], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("timeouts", "suffix"), [("wrong", ""), ("zero", "_timeouts_zero")])
def test_chess_from_the_command_line(shared, cli, timeouts, suffix):
    result = cli(
        "score", shared / "reference/chess_bank.csv", shared / "data/chess/responses.csv", "--timeouts", timeouts
    )
    scores, reference = pl.read_csv(io.StringIO(result.stdout)), pl.read_csv(shared / "reference/chess_scores.csv")
    assert scores.columns == ["person", "ability", "standard_error", "score", "score_error", "validity", "effort"]
    assert scores["person"].equals(reference["person"])
    expected = reference.select(f"ability{suffix}", f"standard_error{suffix}").to_numpy()
    np.testing.assert_allclose(estimates(scores), expected, rtol=0, atol=1e-4)


def test_interleaved_rows_against_exact_integration():
    scores = score(BANK, LONG, prior_mean=0.5, prior_sd=2)
    zoe, al = exact.rows([1, 0, 1], [0.75, 0.2, np.nan]), exact.rows([0, 0, 1], np.nan)[[0, 2]]
    assert scores["person"].to_list() == ["zoe", "al"]
    assert estimates(scores) == pytest.approx(np.array([exact.posterior(BANK, rows, 0.5, 2) for rows in (zoe, al)]))


def test_matrices_score_as_their_table_does():
    correct, seconds = np.array([[1, 0, 1], [1, np.nan, 1]]), np.array([[5, 24, 4], [21, np.nan, 9]])
    assert estimates(score(BANK, correct, seconds=seconds)) == pytest.approx(estimates(score(BANK, LONG)))


def test_extra_time_is_scored_on_the_share_of_the_longer_limit():
    limits = pl.col("item").replace_strict({"007": 30.0, "b": 45.0, "c": None})
    extended = LONG.with_columns(seconds=pl.col("seconds") * 1.5, time_limit=limits)
    assert estimates(score(BANK, extended)) == pytest.approx(estimates(score(BANK, LONG)))


def test_accuracy_alone_still_counts_a_timeout_as_wrong():
    untimed = LONG.drop("seconds").with_columns(correct=pl.Series([1, 1, 0, 0, 1]))
    assert estimates(score(BANK, LONG, accuracy_only=True)) == pytest.approx(estimates(score(BANK, untimed)))


def test_pretest_items_move_no_score(caplog):
    bank = [*BANK[:2], replace(BANK[2], status="calibrated"), Item("new")]
    extra = pl.DataFrame({"person": ["al", "kim"], "item": "new", "correct": [1, 1], "seconds": 3.0})
    scores = score(bank, pl.concat([LONG, extra]), "wle")
    assert scores[:2].equals(score(BANK, LONG.filter(pl.col("item") != "c"), "wle"))
    assert scores.row(2) == ("kim", None, None, None, None, "no_answers", None)
    assert "'kim'" in caplog.text


def test_every_model_in_a_file_of_many_blocks():
    rng, items = np.random.default_rng(0), exact.EVERY_MODEL
    answers = rng.integers(0, [item.categories for item in items], (11_000, len(items)))
    seconds, seen = rng.uniform(4.5, 9.5, answers.shape), []
    scores = estimates(score(items, answers, seconds=seconds, progress=lambda *done: seen.append(done)))
    assert seen[-1] == (11_000, 11_000)
    limits = np.array([item.time_limit if item.scored_on_time else np.nan for item in items])
    residuals = (limits - seconds) / (limits - [item.non_decision_time for item in items])
    for person in (0, 4999, 5000, 10_999):
        expected = exact.posterior(items, exact.rows(answers[person], residuals[person]))
        assert scores[person] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("length", [200, 2000])
def test_long_steep_tests_with_extreme_patterns(length):
    items = [Item(str(n), 3.0, b) for n, b in enumerate(np.linspace(-3, 3, length))]
    answers = (np.arange(length) < length * np.array([[0], [0.3], [1]])).astype(int)
    answers = np.vstack([answers, 1 - answers[1]])
    expected = [exact.posterior(items, exact.rows(pattern, np.nan), bounds=(-8, 8)) for pattern in answers]
    assert estimates(score(items, answers)) == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("responses", "options", "message"),
    [
        (LONG.with_columns(pl.col("item").replace("007", "7")), {}, "item '7', which the bank does not have"),
        (LONG.with_columns(correct=6), {}, "6 is not a score"),
        (np.ones((2, 4)), {}, "4 columns, and the bank has 3"),
        (LONG, {"estimator": "mle"}, "one of eap, map, ml, wle"),
        (LONG, {"prior_sd": 0}, "SD"),
        (LONG, {"lower": 2, "upper": 1}, "lower below the upper"),
        (LONG, {"timeouts": "skip"}, "wrong or zero"),
    ],
)
def test_refusals(responses, options, message):
    with pytest.raises(DataError, match=message):
        score(BANK, responses, **options)
