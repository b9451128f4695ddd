from math import nan

import exact
import numpy as np
import pytest

from tempocat.bank import models
from tempocat.bank.ability import posterior
from tempocat.bank.items import Item


def walk(items, responses, mean=0.0, sd=1.0, lattice=None):
    """Update as a live session does, and yield the grid after each response."""
    table, grid = models.parameters(items), np.zeros(1, posterior.GRID)[0]
    centre, unit = lattice or (mean, sd)
    spacing = posterior.LATTICE_SPACING * unit
    start = centre - spacing * (posterior.NODES - 1) / 2
    posterior.begin(grid, mean, sd, start, spacing)
    for count, response in enumerate(responses, 1):
        item = table[response["item"]]
        curves = np.empty((models.curve_count(item), posterior.NODES))
        models.tabulate(item, start, spacing, curves, 0)
        posterior.absorb(grid, item, curves, 0, response["category"], response["residual"])
        posterior.update_moments(grid, table, responses, count, True)
        yield grid


def check(items, responses, mean=0.0, sd=1.0, lattice=None):
    for count, grid in enumerate(walk(items, responses, mean, sd, lattice), 1):
        if count in (1, 5, 30, len(responses)):
            expected = pytest.approx(exact.posterior(items, responses[:count], mean, sd), abs=1e-4)
            assert (grid["mean"], grid["sd"]) == expected, f"after {count} responses"
    assert posterior.moments(models.parameters(items), responses, mean, sd) == expected


def drawn(items, ability, rng):
    table = models.parameters(items)
    found = [models.evidence(item, *models.draw(item, ability, *rng.random(2)), False) for item in table]
    return exact.rows(*zip(*found, strict=True))


def bank(discrimination, difficulties, limit):
    return [Item(str(n), discrimination, difficulty, limit) for n, difficulty in enumerate(difficulties)]


@pytest.mark.parametrize("item", exact.EVERY_MODEL, ids=lambda item: item.id)
def test_each_model(item):
    check([item] * 12, drawn([item] * 12, 0.7, np.random.default_rng(0)))


@pytest.mark.parametrize("ability", [-5.0, 0.0, 2.0])
def test_a_bank_of_mixed_models_with_some_times_missing(ability):
    items, rng = exact.EVERY_MODEL * 4, np.random.default_rng(1)
    responses = drawn(items, ability, rng)
    responses["residual"][::3] = nan
    check(items, responses)


@pytest.mark.parametrize("limit", [None, 30.0])
def test_200_steep_items(limit):
    rng = np.random.default_rng(2)
    items = bank(3.0, rng.normal(1.1, 0.2, 200), limit)
    check(items, drawn(items, 1.13, rng))


@pytest.mark.parametrize("category", [0, 1])
@pytest.mark.parametrize("residual", [nan, 0.01, 0.99])
@pytest.mark.parametrize("length", [30, 200])
def test_all_wrong_and_all_right(category, residual, length):
    check(bank(3.0, np.linspace(-4, 4, length), 30.0), exact.rows([category] * length, residual))


def test_an_examinee_who_turns_from_all_wrong_to_all_right():
    check(bank(2.5, np.zeros(200), 30.0), exact.rows([0] * 80 + [1] * 120, 0.98))


@pytest.mark.parametrize(("mean", "sd"), [(500.0, 100.0), (-40.0, 0.5), (3.0, 0.05)])
def test_a_shifted_scale_with_its_own_prior(mean, sd):
    rng = np.random.default_rng(3)
    items = bank(2.0 / sd, rng.normal(mean, sd, 40), 30.0)
    check(items, drawn(items, mean + sd, rng), mean, sd)


@pytest.mark.parametrize(("mean", "sd"), [(1.0, 0.5), (5.5, 1.0), (-15.0, 1.0), (0.0, 4.0), (0.3, 0.02), (6.0, 0.1)])
def test_an_examinee_whose_prior_is_not_the_population(mean, sd):
    rng = np.random.default_rng(4)
    items = bank(1.5, rng.normal(size=10), 30.0)
    check(items, drawn(items, 0.5, rng), mean, sd, lattice=(0.0, 1.0))


@pytest.mark.parametrize("discrimination", [6.0, 10.0, 20.0, 50.0])
@pytest.mark.parametrize("limit", [None, 30.0])
def test_items_that_are_nearly_steps(discrimination, limit):
    check(bank(discrimination, [0.13, 0.9, 0.4], limit), exact.rows([1, 0, 1], 0.5 if limit else nan))


def test_a_guessers_posterior_with_two_peaks():
    items = [Item(str(n), 3.0, 2.5, guessing=0.3) for n in range(5)]
    check(items, exact.rows([1] * 5, nan))


def test_no_responses_leave_the_prior():
    table = models.parameters(exact.EVERY_MODEL)
    assert posterior.moments(table, exact.rows([], []), 2.0, 3.0) == pytest.approx((2, 3))


def test_five_points_integrate_over_a_skewed_posterior():
    items, responses, weights = bank(1.5, [0.0, 0.5, 1.0], 30.0), exact.rows([1, 1, 1], 0.6), np.empty(5)
    *_, grid = walk(items, responses)
    posterior.quadrature(grid, weights)
    pretest, abilities = Item("new", 1.5, 1.0), np.linspace(-8, 8, 1601)
    density = np.exp(exact.log_likelihood(items, responses, abilities) - abilities**2 / 2)
    found = weights @ exact.chances(pretest, grid["mean"] + grid["sd"] * posterior.HERMITE_POINTS)[1]
    assert found == pytest.approx(np.average(exact.chances(pretest, abilities)[1], weights=density), abs=2e-3)


@pytest.mark.parametrize(
    "messages", [[(2, 1)], [(5, -4), (0, 0)], [(0, 1.5), (-0.5, 0)], [(30, 9), (900, 6300), (1, 1)]]
)
@pytest.mark.parametrize("length", [1, 40])
def test_a_message_replaces_the_last_one_and_acts_as_another_normal_prior(messages, length):
    items = bank(1.5, np.linspace(-1, 1, length), 30.0)
    responses = drawn(items, 0.4, np.random.default_rng(0))
    *_, grid = walk(items, responses, 0.5, 1.0)
    for precision, shift in messages:
        posterior.set_message(grid, float(precision), float(shift))
        posterior.update_moments(grid, models.parameters(items), responses, length, True)
        prior = (0.5 + shift) / (1 + precision), (1 + precision) ** -0.5
        assert (grid["mean"], grid["sd"]) == pytest.approx(exact.posterior(items, responses, *prior), abs=1e-4)


def test_the_compiled_moments_have_the_bits_of_the_same_sums_in_numpy():
    """numpy fuses no product with a sum, so this holds on every processor or on none."""
    items = bank(1.5, np.linspace(-1, 1, 20), 30.0)
    offsets = np.arange(posterior.NODES) - posterior.NODES // 2

    def summed(terms):
        lanes = sum(terms.reshape(-1, 8))
        while len(lanes) > 1:
            lanes = sum(lanes.reshape(2, -1))
        return lanes[0]

    for grid in walk(items, drawn(items, 0.4, np.random.default_rng(0))):
        weights = grid["weights"]
        centre = summed(weights * offsets) / summed(weights)
        variance = summed(weights * offsets * offsets) / summed(weights) - centre * centre
        assert grid["mean"] == grid["start"] + grid["spacing"] * (centre + posterior.NODES // 2)
        assert grid["sd"] == grid["spacing"] * np.sqrt(variance)
