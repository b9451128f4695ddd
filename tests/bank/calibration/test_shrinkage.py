import numpy as np
import pytest
from exams import bank

from tempocat.bank.calibration.online.shrinkage import change, slope_ratios
from tempocat.bank.models import parameters


@pytest.mark.parametrize("shape", ["uniform", "lognormal"])
def test_the_slopes_that_came_out_highest_are_brought_back_to_the_truth(shape):
    generator = np.random.default_rng(0)
    true = generator.uniform(0.5, 2.5, 4000) if shape == "uniform" else generator.lognormal(0.2, 0.35, 4000)
    found = generator.normal(true, errors := 0.15 * np.sqrt(true))
    highest = found > np.quantile(found, 0.85)
    assert found[highest].mean() / true[highest].mean() > 1.04
    assert (found * slope_ratios(found, errors))[highest].mean() == pytest.approx(true[highest].mean(), rel=0.015)


def test_slopes_without_an_error_are_taken_as_they_are():
    assert slope_ratios(np.array([1.0, 2.0, 3.0]), np.array([0.0, 0.2, 0.0])).tolist() == pytest.approx([1, 1, 1])


def test_the_change_is_that_of_the_2pl_with_another_slope():
    [item] = bank(1, limit=None)
    slopes = item.discrimination * np.array([1.0, 0.9])
    chances = 1 / (1 + np.exp(-slopes * (0.7 - item.difficulty)))
    expected = np.diff([slopes * (1 - chances), slopes**2 * chances * (1 - chances)]).ravel()
    assert change(parameters([item])[0], 1, np.nan, 0.7, 0.9, item.difficulty) == pytest.approx(expected)
