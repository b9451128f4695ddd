"""Examinees who are matched across groups are equally able, whatever their sessions' priors get wrong."""

import numpy as np
import pytest

from tempocat.bank.fairness.group_priors import ability_in_group, unknown_groups

PEOPLE, NOISE = 20_000, 0.6


@pytest.mark.parametrize(
    ("slope", "bias", "sd"),
    [(0.0, 0.0, 1.0), (0.74, 0.0, 0.51), (1.0, -0.4, 0.5), (0.4, 0.0, 0.35)],
    ids=["the test's", "right", "biased", "too sure"],
)
def test_matched_examinees_are_equally_able(slope, bias, sd):
    generator = np.random.default_rng(0)
    focal = np.arange(PEOPLE) % 2
    abilities = generator.normal(0.35 - 0.7 * focal)
    means = slope * generator.normal(abilities, 0.6) + bias * focal
    share = sd**2 / (sd**2 + NOISE**2)
    estimates = means + share * (generator.normal(abilities, NOISE) - means)
    sessions = np.rec.fromarrays(
        [50 + 10 * means, np.full(PEOPLE, 10 * sd), 50 + 10 * estimates, np.full(PEOPLE, 10 * NOISE * share**0.5)],
        names="prior_mean,prior_sd,accuracy_ability,accuracy_error",
    ).view(np.ndarray)
    groups = unknown_groups(2)
    matched = [ability_in_group(groups[group], row, 50.0, 10.0) for group, row in zip(focal, sessions, strict=True)]
    gap = np.linalg.lstsq(np.column_stack([focal, matched, np.ones(PEOPLE)]), abilities)[0][0]
    assert abs(gap) < 0.03
