"""Reliability, decisions and subscores' value, against the truth and the retest of a simulated fixed form."""

import numpy as np
import pytest
from scipy.special import expit

from tempocat.bank.ability.precision import ScoreSample, added_values, decisions

GRID, PERSONS = np.linspace(-6, 6, 97), 8000
PRIORS = np.tile([0.0, 1.0], (PERSONS, 1))


def log_likelihoods(abilities, length, generator):
    slopes, difficulties = np.linspace(0.8, 1.6, length), np.resize([-1.5, 0.5, -0.5, 1.5, 0.0], length)
    right = generator.random((PERSONS, length)) < expit(slopes * (abilities[:, None] - difficulties))
    chances = expit(slopes[:, None] * (GRID - difficulties[:, None]))
    return right @ np.log(chances) + ~right @ np.log1p(-chances)


def posterior_means(log_likelihood):
    weights = np.exp(log_likelihood - GRID**2 / 2)
    weights /= weights.sum(axis=1, keepdims=True)
    means = weights @ GRID
    return ScoreSample.of(means, np.sqrt(weights @ GRID**2 - means**2), PRIORS)


@pytest.mark.parametrize(("mean", "sd", "cuts"), [(0, 1, [-0.5]), (0.6, 0.7, [0.0]), (0, 1, [-0.8, 0.8])])
def test_reliability_and_decisions_hold_whether_or_not_the_prior_fits_the_group(mean, sd, cuts):
    generator = np.random.default_rng(0)
    abilities = generator.normal(mean, sd, PERSONS)
    test, retest = (posterior_means(log_likelihoods(abilities, 25, generator)) for _ in range(2))
    true, first, second = (np.searchsorted(cuts, each) for each in (abilities, test.estimates, retest.estimates))
    found = decisions(test, cuts)
    assert test.reliability == pytest.approx(np.corrcoef(test.estimates, retest.estimates)[0, 1], abs=0.02)
    assert (found.too_high, found.too_low) == pytest.approx((np.mean(first > true), np.mean(first < true)), abs=0.012)
    assert found.consistency == pytest.approx(np.mean(first == second), abs=0.015)
    by_chance = np.bincount(first) @ np.bincount(second) / PERSONS**2
    assert found.kappa == pytest.approx((np.mean(first == second) - by_chance) / (1 - by_chance), abs=0.03)


@pytest.mark.parametrize(("correlation", "adds_value"), [(1.0, False), (0.9, False), (0.4, True)])
def test_habermans_criterion_is_the_true_share_of_variance_explained(correlation, adds_value):
    generator = np.random.default_rng(0)
    common = np.sqrt(correlation) * generator.normal(size=PERSONS)
    abilities = [common + np.sqrt(1 - correlation) * generator.normal(size=PERSONS) for _ in range(3)]
    parts = [log_likelihoods(each, length, generator) for each, length in zip(abilities, (10, 15, 20), strict=True)]
    total, subscores = posterior_means(sum(parts)).estimates, list(map(posterior_means, parts))
    for found, true, subscore in zip(added_values(total, subscores), abilities, subscores, strict=True):
        explained = [np.corrcoef(true, each)[0, 1] ** 2 for each in (subscore.estimates, total)]
        assert found == pytest.approx(explained, abs=0.03)
        assert found.adds_value == adds_value
