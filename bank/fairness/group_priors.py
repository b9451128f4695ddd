"""Abilities as they would be under a prior that knew the examinee's group, learnt as sessions come in.

A prior that ignores groups overstates a weaker group's abilities, and sound items then seem hard for it. A session's
prior may be its own: a learner's forecast, a host's, or what the other scales say. It chose the items, so it stays in
the estimate, and only its errors for the group are put right. In SDs of the test's prior, from its mean,

    ability ~ Normal(m + c₀·v + c₁·(1 − v) + c₂·m, k·v)

where m and v are the mean and variance of the session's prior. Under the test's own prior k is 1, c₀ is the group's
mean, and the result is Kelley's formula. c₁ is the error that stays however narrow the prior, c₂ says how far the
priors' means are spread too little, and k how far they are too sure.
"""

import numpy as np

from tempocat.compiled import Floats, Record, Records, kernel

_TERMS = 3
GROUP_PRIOR = np.dtype(
    [
        ("coefficients", np.float64, (_TERMS,)),
        ("covariance", np.float64, (_TERMS, _TERMS)),
        ("squares", np.float64),  # over `weight`, the estimate of k
        ("weight", np.float64),
    ]
)
_VARIANCES = (1 / 3, 1 / 3, 0.1)  # of the coefficients at first; under the test's prior, as good as three examinees
_FIRST_WEIGHT = 20.0  # of k = 1, in sessions whose answers would leave no doubt
_LEAST_K = 0.25
_LEAST_SHARE = 0.02  # answers that explain less say nothing of k


def unknown_groups(count: int) -> Records:
    """`GROUP_PRIOR` rows, before any session."""
    groups = np.zeros(count, GROUP_PRIOR)
    groups["covariance"] = np.diag(_VARIANCES)
    groups["squares"] = groups["weight"] = _FIRST_WEIGHT
    return groups


def with_known_means(means: Floats, variances: Floats) -> Records:
    """`GROUP_PRIOR` rows, from estimates of the groups' means alone."""
    groups = unknown_groups(len(means))
    groups["coefficients"][:, 0] = means
    groups["covariance"][:, 0, 0] = variances
    return groups


@kernel
def ability_in_group(group: Record, session: Record, test_mean: float, test_sd: float) -> float:
    """Update a `GROUP_PRIOR` row by a session, and return that one's ability in SDs of the test's prior, from its mean.

    Ability is from accuracy alone, so that a slower group is not taken for a weaker one.
    """
    m = (session.prior_mean - test_mean) / test_sd
    v = (session.prior_sd / test_sd) ** 2
    terms = (v, 1.0 - v, m)
    # The answers move the estimate by this share of the prior's error. The move's variance is the same share of v.
    share = max(1.0 - (session.accuracy_error / session.prior_sd) ** 2, 0.0)
    move = (session.accuracy_ability - session.prior_mean) / test_sd
    _update_coefficients(group, terms, share, move)
    offset = _dot(group.coefficients, terms)
    surprise = move - share * offset
    if m == 0.0 and v == 1.0:
        return float(offset + surprise)
    if share > _LEAST_SHARE:
        group.squares += surprise**2 / (share * v) - (1.0 - share)
        group.weight += share
    k = max(group.squares / group.weight, _LEAST_K)
    return float(m + offset + surprise * k / (1.0 + (k - 1.0) * share))


@kernel
def _update_coefficients(group: Record, terms: tuple[float, float, float], share: float, move: float) -> None:
    """One step of recursive least squares. The first term is v."""
    covariance = group.covariance
    with_offset = (_dot(covariance[0], terms), _dot(covariance[1], terms), _dot(covariance[2], terms))
    gain = 1.0 / (terms[0] + share * _dot(with_offset, terms))
    surprise = move - share * _dot(group.coefficients, terms)
    for row in range(_TERMS):
        group.coefficients[row] += gain * with_offset[row] * surprise
        for column in range(_TERMS):
            covariance[row, column] -= gain * share * (with_offset[row] * with_offset[column])


@kernel
def _dot(row: Floats | tuple[float, float, float], terms: tuple[float, float, float]) -> float:
    return float(row[0] * terms[0] + row[1] * terms[1] + row[2] * terms[2])
