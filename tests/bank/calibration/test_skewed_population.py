"""`auto` tells guessing from a population that has few weak persons."""

import numpy as np
import pytest
from cohorts import estimated
from scipy.special import expit

from tempocat import calibrate

PERSONS, LENGTH = 3000, 30
SLOPES = np.resize([0.8, 1.2, 1.6, 2.0], LENGTH)
DIFFICULTIES = np.linspace(-2.0, 2.0, LENGTH)


def answers(population, guessing):
    generator = np.random.default_rng(0)
    if population == "gamma":
        ability = generator.gamma(3.0, size=PERSONS)
    else:
        ability = generator.normal(size=PERSONS) + 3 * (generator.random(PERSONS) < 0.15)
    ability = (ability - ability.mean()) / ability.std()
    chance = guessing + (1 - guessing) * expit(SLOPES * (ability[:, None] - DIFFICULTIES))
    return generator.random(chance.shape) < chance


@pytest.mark.parametrize("population", ["gamma", "able minority"])
def test_skew_is_not_taken_for_guessing(population):
    found = calibrate(answers(population, guessing=0.0))
    assert found.model == "2pl"
    assert "abilities that are not normal (skewness +" in found.reason
    assert np.mean(estimated(found.items, "discrimination") / SLOPES) == pytest.approx(1.0, abs=0.1)


@pytest.mark.parametrize("population", ["gamma", "able minority"])
def test_guessing_is_still_found_in_a_skewed_population(population):
    assert calibrate(answers(population, guessing=0.2)).model == "3pl"
