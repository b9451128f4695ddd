from decimal import Decimal, localcontext
from math import isnan, nan

import exact
import numpy as np
import polars as pl
import pytest

from tempocat.bank import models
from tempocat.bank.items import Item
from tempocat.bank.models import special
from tempocat.bank.models.at_abilities import chances_at, factors_at
from tempocat.compiled import kernel
from tempocat.compiled.lanes import WIDTH, padded, store

POINTS, WEIGHTS = np.polynomial.legendre.leggauss(50)
RESIDUALS, WEIGHTS = (POINTS + 1) / 2, WEIGHTS / 2
ABILITIES = (-3.0, -0.5, 0.3, 0.31, 2.5)
STEP = 1e-5


@pytest.fixture(params=exact.EVERY_MODEL, ids=lambda item: item.id)
def item(request):
    return request.param


def row(item):
    return models.parameters([item])[0]


def densities(item, ability, residuals=RESIDUALS):
    """(category, residual)."""
    return np.exp([[exact.log_density(item, k, r, ability) for r in residuals] for k in range(item.categories)])


@pytest.mark.parametrize("size", [1e-12, 1e-5, 0.03, 0.0999, 0.1001, 1.0, 30.0, 800.0])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_special_functions_against_90_digits(sign, size):
    z = sign * size
    with localcontext(prec=90):
        t, u = Decimal(z), Decimal("0.3")
        e = t.exp()
        expected = [
            (special.logistic(z), e / (1 + e)),
            (special.log_logistic(z), -(1 + 1 / e).ln()),
            (special.tilted_density(z, 0.3), (u * t).exp() * t / (e - 1)),
            (special.tilted_mean(z), e / (e - 1) - 1 / t),
            (special.tilted_variance(z), 1 / t**2 - e / (e - 1) ** 2),
            (special.tilted_quantile(z, 0.3), (1 + u * (e - 1)).ln() / t),
        ]
        log_normaliser = float(((e - 1) / t).ln())
    for found, value in expected:
        assert found == pytest.approx(float(value), rel=1e-11, abs=1e-300)
    assert special.tilted_log_normaliser(z) == pytest.approx(log_normaliser, rel=1e-13, abs=1e-15)


def test_no_tilt_is_the_uniform():
    assert (special.tilted_log_normaliser(0.0), special.tilted_density(0.0, 0.3)) == (0, 1)
    assert (special.tilted_mean(0.0), special.tilted_variance(0.0)) == (1 / 2, 1 / 12)
    assert special.tilted_quantile(0.0, 0.3) == 0.3


def test_probabilities_and_their_slopes(item):
    for ability in ABILITIES:
        chances = exact.chances(item, ability)
        slopes = np.log(exact.chances(item, ability + STEP) / exact.chances(item, ability - STEP)) / (2 * STEP)
        for category in range(item.categories):
            log_chance, by_x = models.log_probability(row(item), category, ability)
            assert models.probability(row(item), category, ability) == pytest.approx(chances[category], rel=1e-10)
            assert log_chance == pytest.approx(np.log(chances[category]))
            assert by_x * item.discrimination == pytest.approx(slopes[category], abs=1e-7)
            assert models.log_likelihood(row(item), category, nan, ability) == log_chance


def test_information_from_the_category(item):
    for ability in ABILITIES:
        slopes = (exact.chances(item, ability + STEP) - exact.chances(item, ability - STEP)) / (2 * STEP)
        expected = np.sum(slopes**2 / exact.chances(item, ability))
        assert models.information(row(item), ability, False) == pytest.approx(expected)
        if not item.scored_on_time:
            assert models.information(row(item), ability, True) == pytest.approx(expected)
            assert isnan(models.expected_seconds(row(item), ability))


@pytest.mark.parametrize("item", [item for item in exact.EVERY_MODEL if item.scored_on_time], ids=lambda item: item.id)
def test_density_information_and_mean_time(item):
    seconds = item.time_limit - RESIDUALS * (item.time_limit - item.non_decision_time)
    for ability in ABILITIES:
        density = densities(item, ability)
        found = [[models.log_likelihood(row(item), k, r, ability) for r in RESIDUALS] for k in range(item.categories)]
        assert np.exp(found) == pytest.approx(density)
        assert density @ WEIGHTS == pytest.approx(exact.chances(item, ability))
        slope = np.log(densities(item, ability + STEP) / densities(item, ability - STEP)) / (2 * STEP)
        assert models.information(row(item), ability, True) == pytest.approx(np.sum(density * slope**2 @ WEIGHTS))
        assert models.expected_seconds(row(item), ability) == pytest.approx(np.sum(density * seconds @ WEIGHTS))


def test_draws_invert_the_distribution_functions(item):
    levels, ability, parameters = (np.arange(2000) + 0.5) / 2000, 0.8, row(item)
    drawn = np.array([models.draw(parameters, ability, level, 0.5)[0] for level in levels])
    assert np.bincount(drawn) / len(levels) == pytest.approx(exact.chances(item, ability), abs=1e-3)
    for category in range(item.categories):
        answer, seconds = models.draw(parameters, ability, np.median(levels[drawn == category]), 0.3)
        assert answer == category
        assert isnan(seconds) != item.scored_on_time
        if item.scored_on_time:
            residual = models.evidence(parameters, answer, seconds, False)[1]
            below = residual * densities(item, ability, residual * RESIDUALS)[category] @ WEIGHTS
            reflected = item.model == "srt" and category == 0  # what is drawn is the pseudo-time
            assert below / exact.chances(item, ability)[category] == pytest.approx(0.7 if reflected else 0.3)


@pytest.mark.parametrize("ability", [-2000.0, -60.0, 60.0, 2000.0])
def test_nothing_overflows_far_from_the_item(item, ability):
    categories, residual = range(item.categories), 0.4 if item.scored_on_time else nan
    assert sum(models.probability(row(item), k, ability) for k in categories) == pytest.approx(1)
    assert np.isfinite([models.log_probability(row(item), k, ability) for k in categories]).all()
    assert np.isfinite([models.log_likelihood(row(item), k, residual, ability) for k in categories]).all()
    assert 0 <= models.information(row(item), ability, True) < 0.01
    if item.scored_on_time:
        assert item.non_decision_time < models.draw(row(item), ability, 0.5, 0.5)[1] < item.time_limit


def test_the_reference_moments(shared):
    unit = row(Item("unit", 1.0, 0.0, 1.0))
    for x, log_normaliser, correct, _, variance, seconds in pl.read_csv(shared / "reference/srt_moments.csv").rows():
        found = [-models.log_likelihood(unit, 1, 0.0, x), models.probability(unit, 1, x)]
        found += [models.information(unit, x, True), models.expected_seconds(unit, x)]
        assert found == pytest.approx([log_normaliser, correct, variance, seconds], rel=1e-9, abs=1e-300)


@pytest.mark.parametrize(
    ("name", "answer", "seconds", "timeouts_zero", "expected"),
    [
        ("srt", 1, 5.0, False, (1, 0.75)),
        ("srt", 1, 20.0, False, (0, nan)),
        ("srt", 1, 25.0, True, (0, 0.0)),
        ("srt", models.SKIP, 5.0, False, (0, nan)),
        ("srt", 1, 0.0, False, (1, nan)),
        ("srt", 1, nan, True, (1, nan)),
        ("non-decision time", 0, 8.0, False, (0, 0.75)),
        ("non-decision time", 1, 3.0, False, (1, nan)),
        ("option credits", 1, 30.0, False, (2, nan)),
        ("4pl", 1, 5.0, False, (1, nan)),
        ("4pl", 1, 30.0, True, (0, nan)),
        ("grm", 3, 500.0, False, (3, nan)),
    ],
)
def test_what_an_answer_counts_as(name, answer, seconds, timeouts_zero, expected):
    item = next(item for item in exact.EVERY_MODEL if item.id == name)
    assert models.evidence(row(item), answer, seconds, timeouts_zero) == pytest.approx(expected, nan_ok=True)


@kernel
def fill_factors(item, category, residual, abilities, out):
    accuracy, time = factors_at(item, category, residual, padded(abilities), len(abilities))
    for part in range(3):
        store(out[part], 0, accuracy[part])
        store(out[3 + part], 0, time[part])
    store(out[6], 0, chances_at(item, category, padded(abilities), len(abilities)))


@pytest.mark.parametrize("residual", [nan, 0.3])
def test_several_abilities_at_once_give_what_each_does_alone(item, residual):
    table, found = row(item), np.empty((7, WIDTH))
    abilities = np.array([*ABILITIES, item.difficulty, 30.0])
    timed = item.scored_on_time and not isnan(residual)
    for category in range(item.categories):
        fill_factors(table, category, residual if timed else nan, abilities, found)
        for lane, ability in enumerate(abilities):
            chance, by_x = models.probability_and_slope(table, category, ability)
            on_x, on_y = models.information_parts(table, ability)
            response = table, category, residual, ability
            time = (models.time_density(*response), models.time_score(*response), on_y) if timed else (1, 0, 0)
            assert found[:, lane] == pytest.approx((chance, by_x, on_x, *time, chance), rel=1e-7, abs=1e-12)
