"""The records of online calibration, and the error criterion that follows from an estimate.

An item's parameter vector is (log a, b, κ), then its offsets if it has partial credit (see `models.design`). Here
x = a(θ − b), and the pseudo-time follows y = time_weight·x + κ.
"""

from functools import cache
from math import exp

import numpy as np

from tempocat.bank.ability.posterior import HERMITE_POINTS
from tempocat.bank.models.design import MAX_OFFSETS, offset_count
from tempocat.compiled import Record, inline_kernel, kernel

LOG_SLOPE, DIFFICULTY, TIME_SHIFT, OFFSETS = range(4)
"""Positions in the parameter vector. The offsets run from the last on."""
MAX_PARAMETERS = OFFSETS + MAX_OFFSETS
FIXED = 1e12
"""The prior precision of a parameter that is not estimated."""
GAIN_NODES = 16
"""The abilities at which routing is told the worth of a response to a partial-credit item."""

OBSERVATION = np.dtype(
    [
        ("mean", np.float64),
        ("sd", np.float64),
        ("weights", np.float64, (len(HERMITE_POINTS),)),
        ("category", np.int64),
        ("residual", np.float64),
        ("doubt", np.float64),  # a cautious chance that it was a click at random, by its session's other answers
    ]
)
"""One response to a pretest item, with its examinee's posterior as a five-point quadrature."""
ESTIMATE = np.dtype(
    [
        ("count", np.int64),  # observations held
        ("read", np.int64),  # of them, how many the estimate reflects
        ("refitted", np.int64),  # the count at the last full fit
        ("time_weight", np.float64),
        ("prior_mean", np.float64, (MAX_PARAMETERS,)),
        ("prior_precision", np.float64, (MAX_PARAMETERS,)),
        ("point", np.float64, (MAX_PARAMETERS,)),
        ("covariance", np.float64, (MAX_PARAMETERS, MAX_PARAMETERS)),
        # Of the likelihood, with a slope and an intercept in place of log a and b.
        ("information", np.float64, (MAX_PARAMETERS, MAX_PARAMETERS)),
        ("free_slope", np.float64),  # the slope with no prior, which may be negative
        ("free_slope_se", np.float64),
        ("side_imbalance", np.float64),  # examinees above the difficulty less those below it
        # Precisions of log a and b. The first is what the item's features give, or 0 where they add nothing to the
        # second, which is the bank's. `prior_precision` lies between them, by how well the item fits its features.
        ("feature_precision", np.float64, (2,)),
        ("bank_precision", np.float64, (2,)),
    ]
)
"""An item's posterior, as a normal distribution about its mode."""


@cache
def spread(nu: float) -> float:
    """The criterion's constant c = 1/(2ψ′(ν + 1)), where ν says how closely the item's users will match it."""
    terms = nu + 1 + np.arange(1000)
    return float(0.5 / ((terms**-2.0).sum() + 1 / (terms[-1] + 0.5)))  # ψ′'s series, and the integral of its tail


@inline_kernel
def parameter_count(item: Record) -> int:
    return OFFSETS + offset_count(item)


@kernel
def criterion(estimate: Record, item: Record, spread: float) -> float:
    """Buyske's eq. 4: Var(a)/a² + c·a²·Var(b), where `spread` is c. Partial credit has its steps' mean Var for b's."""
    covariance = estimate.covariance
    slope_variance = covariance[LOG_SLOPE, LOG_SLOPE]
    logit_variance = exp(2 * estimate.point[LOG_SLOPE]) * covariance[DIFFICULTY, DIFFICULTY]
    for row in range(OFFSETS, parameter_count(item)):
        offset = estimate.point[row]  # over a, it is on the ability scale
        variance = covariance[row, row] - 2 * offset * covariance[row, LOG_SLOPE] + offset * offset * slope_variance
        logit_variance += variance / (item.categories - 1)
    return float(slope_variance + spread * logit_variance)


@kernel
def slope_knowledge(estimate: Record, cutoff: float) -> float:
    """How far the item's features tell its slope: from 0, to 1 when Var(log a) is a quarter of the cutoff."""
    if not estimate.feature_precision[LOG_SLOPE]:
        return 0.0
    gained = estimate.prior_precision[LOG_SLOPE] - estimate.bank_precision[LOG_SLOPE]
    return float(min(max(gained * cutoff / 4, 0.0), 1.0))
