"""Calibration against the truth that generated the responses."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cohorts import LIMIT, answers, cohort, estimated, rmse
from scipy.special import expit

from tempocat import Item, calibrate, score
from tempocat.bank.calibration.batch.mml import fitting, standard_errors

ERRORS = "discrimination_se", "difficulty_se"


def true_bank(made, weight=None):
    pairs = enumerate(zip(made.discrimination.tolist(), made.difficulty.tolist(), strict=True))
    items = [Item(str(number), a, b, LIMIT) for number, (a, b) in pairs]
    if weight is None:
        return items
    slopes = weight * made.discrimination
    return [replace(i, time_slope=s, time_intercept=-s * i.difficulty) for i, s in zip(items, slopes, strict=True)]


def standardised(made, items):
    return (estimated(items) - made.truth(items)) / estimated(items, *ERRORS)


@pytest.mark.parametrize(
    ("model", "weight", "length"), [("2pl", 1, None), ("srt", 1, None), ("srt", 1, 6), ("srt-time", 0.4, None)]
)
def test_standard_errors_match_the_spread_over_samples(model, weight, length):
    bank = np.linspace(0.7, 2.0, 12), np.tile([-1.0, 0.2, 1.0], 4)
    samples = [cohort(1000, 12, length, seed=seed, weight=weight, bank=bank) for seed in range(25)]
    errors = np.hstack([standardised(made, calibrate(made.frame(), model).items) for made in samples])
    assert errors.std(axis=1) == pytest.approx([1, 1], abs=0.15)
    assert np.mean(abs(errors) < 1.96) == pytest.approx(0.95, abs=0.03)


def test_standard_errors_are_those_of_the_numerical_hessian():
    made = cohort(800, 4)
    items = calibrate(made.matrix(made.correct), "2pl", priors=False).items
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)

    def log_likelihood(point):
        chance = expit(point[:4] * (nodes[:, None] - point[4:]))
        return np.log(np.where(made.correct[:, None], chance, 1 - chance).prod(axis=2) @ weights).sum()

    best, steps = estimated(items).ravel(), 1e-3 * np.eye(8)
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(s * t * log_likelihood(best + s * one + t * other) for s, t in corners) / 4e-6 for one in steps]
        for other in steps
    ]
    exact = np.sqrt(np.linalg.inv(-np.array(hessian)).diagonal())
    np.testing.assert_allclose(estimated(items, *ERRORS).ravel(), exact, rtol=0.03)


def test_a_large_banks_errors_are_close_to_those_of_the_full_matrix(monkeypatch):
    frame = cohort(1500, 100, 15).frame()
    full = estimated(calibrate(frame, "srt").items, *ERRORS)
    monkeypatch.setattr(standard_errors, "_MOST_FOR_FULL_MATRIX", 0)
    np.testing.assert_allclose(estimated(calibrate(frame, "srt").items, *ERRORS), full, rtol=0.05)


@pytest.mark.parametrize("model", ["1pl", "srt-common"])
def test_a_common_discrimination(model):
    made = cohort(1500, 12, bank=(np.full(12, 1.4), np.linspace(-2, 2, 12)))
    items = calibrate(made.frame(), model).items
    assert len({item.discrimination for item in items}) == 1
    assert abs(standardised(made, items)).max() < 3.5


def test_guessing():
    made = cohort(4000, 25, guessing=0.25)
    found = calibrate(made.frame(), "3pl")
    assert found.table()["guessing"].mean() == pytest.approx(0.25, abs=0.03)
    assert abs(standardised(made, found.items)).max() < 4


def test_without_guessing_the_3pl_comes_to_one_answer_whatever_the_order_of_the_persons():
    made = cohort(2000, 30, seed=120)
    found, shuffled = (
        calibrate(each, "3pl") for each in (made.correct, np.random.default_rng(0).permutation(made.correct))
    )
    assert found.converged and shuffled.converged
    names = "discrimination", "difficulty", "guessing", *ERRORS
    np.testing.assert_allclose(estimated(shuffled.items, *names), estimated(found.items, *names), rtol=1e-3)
    guessing = estimated(found.items, "guessing")
    assert guessing.min() > 1e-4 and guessing.mean() < 0.03


def test_a_fit_whose_priors_do_not_settle_says_so(monkeypatch, caplog):
    monkeypatch.setattr(fitting, "_MOST_ROUNDS", 1)
    assert not calibrate(cohort(2000, 30, seed=120).correct, "3pl").converged
    assert "did not fully converge" in caplog.text


@pytest.mark.parametrize(("weight", "model"), [(1, "srt"), (0.5, "srt-time"), (0, "2pl")])
def test_auto_finds_the_weight_and_scores_new_people_within_two_percent_of_the_truth(weight, model):
    made = cohort(3000, 30, weight=weight)
    found = calibrate(made.frame())
    assert (found.model, found.time_weight) == (model, pytest.approx(weight, abs=0.05))
    new = cohort(3000, 30, seed=1, weight=weight, bank=(made.discrimination, made.difficulty))
    ours, best = (
        rmse(score(bank, new.frame())["ability"], new.ability) for bank in (found.items, true_bank(made, weight))
    )
    assert ours < 1.02 * best


def test_auto_gives_no_weight_to_a_pace_that_has_nothing_to_do_with_ability():
    made, generator = cohort(1000, 20), np.random.default_rng(1)
    made.seconds = np.exp(generator.normal(2, 0.3, (1000, 1)) + generator.normal(0, 0.3, (1000, 20)))
    found, plain = calibrate(made.frame()), calibrate(made.frame(), "2pl")
    assert found.time_weight == 0
    np.testing.assert_allclose(*(score(each.items, made.frame())["ability"] for each in (found, plain)), atol=0.01)


@pytest.mark.parametrize("model", ["auto", "2pl"])
def test_adaptive_data(model):
    made, generator = cohort(2500, 40, 12), np.random.default_rng(1)
    guess, given, everyone = generator.normal(0, 0.7, 2500), np.zeros((2500, 40), bool), np.arange(2500)
    for turn in range(12):
        made.item[:, turn] = item = np.where(given, np.inf, abs(made.difficulty - guess[:, None])).argmin(axis=1)
        x, given[everyone, item] = made.discrimination[item] * (made.ability - made.difficulty[item]), True
        made.correct[:, turn], made.seconds[:, turn] = answers(x, generator)
        guess += (made.correct[:, turn] - 0.5) * 3 / (turn + 2)
    found = calibrate(made.frame(), model)
    assert found.model == ("srt" if model == "auto" else model)
    assert rmse(standardised(made, found.items), 0).max() < 1.5


@pytest.mark.parametrize("model", ["auto", "srt", "2pl"])
def test_anchors_put_another_population_on_the_old_scale(model):
    made = cohort(2000, 24, mean=0.8, sd=0.7)
    anchors = true_bank(made)[:8]
    found = calibrate(made.frame(), model, anchors=[*anchors, Item("unused", 1.0, 0.0)])
    assert found.items[:9] == [*anchors, Item("unused", 1.0, 0.0)]
    assert found.population == pytest.approx((0.8, 0.7), abs=0.06)
    assert rmse(standardised(made, found.items[9:]), 0).max() < 1.6


def test_new_items_take_the_weight_that_their_anchors_have():
    made = cohort(200, 20, weight=0.3)
    found = calibrate(made.frame(), anchors=true_bank(made, 0.3)[:19])
    assert found.items[:19] == true_bank(made, 0.3)[:19]
    assert found.items[19].time_slope < 0.7 * found.items[19].discrimination


def test_anchors_join_groups_that_share_nobody():
    made = cohort(1500, 20)
    frame = made.frame().filter(pl.col("person") % 2 == pl.col("item") % 2)
    items = calibrate(frame, "srt", anchors=true_bank(made)[:8]).items
    assert rmse(standardised(made, items[8:]), 0).max() < 1.6


def test_a_non_decision_time_is_estimated():
    made = cohort(1000, 8)
    made.seconds = 3 + made.seconds * 0.9
    items = calibrate(made.frame(), "srt", non_decision_time="estimate").items
    np.testing.assert_allclose(estimated(items, "non_decision_time"), 3, atol=0.1)
