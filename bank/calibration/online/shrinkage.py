"""Abilities for calibrating new items, corrected for the estimation error in the scored items' slopes.

Each published slope is unbiased, but selection favours the items whose slopes came out highest. Abilities measured on
them lie too close together, by about 2%. New items would inherit that and pass it on, and a bank that renews itself
would shrink without end. So calibration uses each slope's posterior mean, given the bank's own distribution of slopes
(Tweedie's formula; Efron, 2011). Scores never do.
"""

from math import isnan, sqrt

import numpy as np

from tempocat.bank.models import ability_score, information
from tempocat.compiled import Floats, Record, inline_kernel

_GRID = np.linspace(-2.4, 1.8, 71)  # log slopes, less their mean
_STEP = _GRID[1] - _GRID[0]
_SQUARED_GAPS = (_GRID - _GRID[0]) ** 2  # by how many nodes apart two are
_NODES_APART = np.abs(np.subtract.outer(np.arange(len(_GRID)), np.arange(len(_GRID))))
_FURTHEST = 200.0  # the largest exponent of the noise's density, which keeps products out of the slow subnormal range
_EM_STEPS = 8  # stopping early keeps the distribution smooth
_LARGEST = 0.3  # of a correction, in log slope


def slope_ratios(slopes: Floats, errors: Floats) -> Floats:
    """Each slope's posterior mean over its estimate. It is 1 where the standard error is 0."""
    ratios, estimated = np.ones(len(slopes)), errors > 0
    if not estimated.any():
        return ratios
    logs, variances = np.log(slopes[estimated]), (errors[estimated] / slopes[estimated]) ** 2
    logs = (logs - logs.mean()).clip(_GRID[0], _GRID[-1])
    counts = np.bincount(np.rint((logs - _GRID[0]) / _STEP).astype(np.int64), minlength=len(_GRID))
    # The steeper items are the ones that are served, so theirs is the noise to take out of the distribution.
    variance = max(variances[logs >= min(0.0, logs.max())].mean(), _STEP**2)
    noise = np.exp(-np.minimum(_SQUARED_GAPS / (2 * variance), _FURTHEST))[_NODES_APART]
    totals = noise.sum(axis=0)
    true = np.ones(len(_GRID))
    for _ in range(_EM_STEPS):
        true *= noise @ (counts / (noise @ true + 1e-300)) / totals
    rises = np.interp(logs, _GRID, np.gradient(np.log(noise @ true + 1e-300), _STEP))
    rises -= np.average(rises, weights=slopes[estimated] * variances)  # the mean slope is unbiased, and is kept
    ratios[estimated] = np.exp((variances * rises).clip(-_LARGEST, _LARGEST))
    return ratios


@inline_kernel
def change(
    item: Record, category: int, residual: float, ability: float, ratio: float, pivot: float
) -> tuple[float, float]:
    """How much a response's score and information at this ability grow if its item is `ratio` times as steep.

    The item's curve turns about the ability `pivot`.
    """
    moved, timed = pivot + ratio * (ability - pivot), not isnan(residual)
    return (
        ratio * ability_score(item, category, residual, moved) - ability_score(item, category, residual, ability),
        ratio * ratio * information(item, moved, timed) - information(item, ability, timed),
    )


@inline_kernel
def move(session: Record, score: float, information: float) -> None:
    """Take one Newton step from a session's posterior, given the sums of its responses' `change`s."""
    precision = session.standard_error**-2
    precision = max(precision + information, precision / 2)
    session.ability += score / precision
    session.standard_error = 1 / sqrt(precision)
