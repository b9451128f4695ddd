"""Batch calibration leaves out those who tick one option throughout, and keeps honest people at a floor."""

import numpy as np
import polars as pl
import pytest

from tempocat import Item, calibrate
from tempocat.bank.calibration.straight_lining import same_option
from tempocat.bank.models import parameters

PERSONS, SOUND = 1200, 10


def calibrated(share, option, reversed_items, model="auto", shift=1.0, at_floor=0.0):
    """The calibration, the sound items' slopes over the true ones, and the number who ticked. The last item is flat."""
    generator = np.random.default_rng(1)
    slopes = generator.uniform(1.8, 3.2, SOUND + 1)
    steps = np.array([-1.2, -0.4, 0.4, 1.2]) + generator.normal(shift, 0.3, (SOUND + 1, 1))
    abilities = np.where(generator.random(PERSONS) < at_floor, -5.0, generator.normal(size=PERSONS))
    abilities = np.column_stack([abilities] * SOUND + [generator.normal(size=PERSONS)])
    answers = (generator.logistic(size=(*abilities.shape, 1)) < slopes[:, None] * (abilities[..., None] - steps)).sum(2)
    answers[:, :reversed_items] = 4 - answers[:, :reversed_items]
    ticks = generator.random(PERSONS) < share
    answers[ticks] = option
    bank = [Item(f"q{n}", model="grm", categories=5, reversed=n < reversed_items) for n in range(SOUND + 1)]
    table = pl.DataFrame(answers, [item.id for item in bank]).with_row_index("person")
    found = calibrate(table, model, bank=bank)
    return found, np.array([item.discrimination for item in found.items[:SOUND]]) / slopes[:SOUND], ticks.sum()


@pytest.mark.parametrize(
    ("share", "option", "reversed_items"), [(0.03, 4, 0), (0.03, 4, 1), (0.05, 0, 1), (0.05, 0, 4)]
)
def test_they_are_left_out(share, option, reversed_items):
    found, ratios, ticked = calibrated(share, option, reversed_items)
    assert f"{ticked} of 1,200 persons are left out" in found.reason
    assert ratios == pytest.approx(1.0, abs=0.18)  # three standard errors
    assert found.items[-1].status != "production"


@pytest.mark.parametrize(("shift", "at_floor"), [(1.0, 0.0), (2.0, 0.0), (1.0, 0.3), (-2.0, 0.0)])
def test_honest_people_at_a_floor_or_a_ceiling_stay(shift, at_floor):
    found, _, _ = calibrated(0.0, 0, 0, shift=shift, at_floor=at_floor)
    assert "left out" not in found.reason


def test_a_named_model_keeps_them_and_warns(caplog):
    found, ratios, ticked = calibrated(0.05, 0, 1, "grm")
    assert ratios[0] < 0.7
    assert f"{ticked} persons ticked one option throughout" in found.reason
    assert "ticked one option throughout" in caplog.text


@pytest.mark.parametrize(
    ("categories", "answers", "yes_no", "expected"),
    [
        ([5, 5, 5], [1, 1, 1], False, 0.25),
        ([5, 5, 5], [1, 1, 2], False, np.nan),
        ([5, 7, 3], [4, 6, 2], False, 1.0),
        ([5, 5, 5, 5], [4, None, 4, 4], False, 1.0),
        ([5, 5, 5], [4, None, 4], False, np.nan),
        ([2] * 5, [1] * 5, True, 1.0),
        ([2] * 4, [1] * 4, True, np.nan),
        ([2] * 9, [1] * 9, False, np.nan),
        ([5] * 3 + [2] * 4, [0] * 3 + [1] * 4, False, np.nan),
    ],
)
def test_what_counts_as_one_option_throughout(categories, answers, yes_no, expected):
    items = [
        Item("q", 1.0, model="grm", steps=tuple(range(n - 1))) if n > 2 else Item("q", 1.0, 0.0) for n in categories
    ]
    given, skipped = np.array([answer or 0 for answer in answers]), np.array([answer is None for answer in answers])
    found = same_option(parameters(items), np.arange(len(items)), given, skipped, yes_no)
    assert found == pytest.approx(expected, nan_ok=True)


def test_those_left_out_of_the_scales_are_left_out_of_their_correlation():
    generator = np.random.default_rng(0)
    abilities = generator.multivariate_normal([0, 0], [[1, -0.6], [-0.6, 1]], 1000).repeat(8, axis=1)
    ratings = ((1.8 * abilities + generator.logistic(size=(1000, 16)))[..., None] > [-2.2, -0.6, 0.8, 2.4]).sum(axis=2)
    ratings[:, :2] = 4 - ratings[:, :2]
    ratings[::20] = 4
    bank = [Item(f"q{n}", reversed=n < 2, attributes={"scale": "ab"[n // 8]}) for n in range(16)]
    assert calibrate(ratings.astype(float), bank=bank).correlations["b"][0] == pytest.approx(-0.6, abs=0.07)
