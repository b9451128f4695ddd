from math import isnan, nan

import exact
import numpy as np
import pytest

from tempocat.bank import models
from tempocat.bank.ability.estimators import EAP, MAP, ML, WLE, estimate
from tempocat.bank.items import Item

GRID = np.linspace(-8, 8, 16001)


def drawn(items, seed):
    rng, table = np.random.default_rng(seed), models.parameters(items)
    found = [models.evidence(item, *models.draw(item, 0.6, *rng.random(2)), False) for item in table]
    return table, exact.rows(*zip(*found, strict=True))


@pytest.mark.parametrize("item", exact.EVERY_MODEL, ids=lambda item: item.id)
def test_modes_against_a_search_of_the_grid(item):
    items = [item] * 8
    table, responses = drawn(items, 0)
    height = exact.log_likelihood(items, responses, GRID)
    for method, precision in ((ML, 0.0), (MAP, 0.25)):
        ability, error = estimate(table, responses, method, 1.0, 2.0, -8.0, 8.0)
        assert ability == pytest.approx(GRID[np.argmax(height - precision * (GRID - 1) ** 2 / 2)], abs=1e-3)
        assert error**-2 == pytest.approx(8 * models.information(table[0], ability, True) + precision)


@pytest.mark.parametrize("item", exact.EVERY_MODEL, ids=lambda item: item.id)
def test_warms_equation_holds_by_numerical_differentiation(item):
    items, step = [item] * 8, 1e-3
    table, responses = drawn(items, 1)
    near = estimate(table, responses, WLE, 0.0, 1.0, nan, nan)[0] + np.array([-step, 0, step])
    points, weights = np.polynomial.legendre.leggauss(30)
    times = list(zip((points + 1) / 2, weights / 2, strict=True)) if item.scored_on_time else [(nan, 1.0)]
    information = skew = 0.0
    for category in range(item.categories):
        for residual, weight in times:
            below, at, above = np.exp(exact.log_density(item, category, residual, near))
            first, second = (above - below) / (2 * step), (above - 2 * at + below) / step**2
            information, skew = information + weight * first**2 / at, skew + weight * first * second / at
    below, _, above = exact.log_likelihood(items, responses, near)
    assert (above - below) / (2 * step) == pytest.approx(-skew / (2 * information), abs=1e-4)


def test_the_higher_of_two_maxima_wins():
    items = [Item(str(n), 3.0, b, guessing=0.2) for n, b in enumerate([-2, -1, 2, 2, 2, 2, 2, 2, 3])]
    responses = exact.rows([1, 0, 1, 1, 1, 1, 1, 1, 0], nan)
    responses = np.append(responses, responses[2:6])
    for kept in (responses[:4], responses):
        best = GRID[exact.log_likelihood(items, kept, GRID).argmax()]
        assert estimate(models.parameters(items), kept, ML, 0.0, 1.0, nan, nan)[0] == pytest.approx(best, abs=1e-3)


def test_bounds_are_respected():
    items = [Item(str(n), 1.0, 2.0 + n / 10, 30.0) for n in range(20)]
    table, responses = models.parameters(items), exact.rows([1] * 20, 0.8)
    for method in (MAP, ML, WLE):
        assert estimate(table, responses, method, 0.0, 1.0, -1.0, 1.5)[0] == 1.5
    expected = exact.posterior(items, responses, bounds=(-1, 1.5))
    assert estimate(table, responses, EAP, 0.0, 1.0, -1.0, 1.5) == pytest.approx(expected, abs=1e-5)


def test_without_responses_only_the_prior_speaks():
    table, nothing = models.parameters(exact.EVERY_MODEL), exact.rows([], [])
    for method in (EAP, MAP):
        assert estimate(table, nothing, method, 0.5, 2.0, nan, nan) == pytest.approx((0.5, 2))
    for method in (ML, WLE):
        assert isnan(estimate(table, nothing, method, 0.5, 2.0, nan, nan)[0])
