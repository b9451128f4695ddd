"""How far a renewed bank's unit has wandered, as told by the spread of its examinees.

New items are calibrated on abilities from old ones, so the old ones' errors are handed on, and the unit takes a random
walk. Scored answers cannot show that, since they fit any unit. The examinees can, if their true spread is steady.

The log of the measured SD is the population's own plus the unit's *stretch*. The stretch moves only when other items
come into use, by a variance that follows from their standard errors. There is a Kalman filter on the two for each of
three hypotheses, which are weighed by their forecasts: the population has the prior's SD, it has another constant SD,
or its SD changes. Under the last the examinees say nothing about the unit.
"""

import numpy as np

from tempocat.compiled import Floats, Records

FILTER = np.dtype([("chance", np.float64), ("mean", np.float64, (2,)), ("covariance", np.float64, (2, 2))])
"""One hypothesis: its probability, and the normal posterior of the population's log SD and of the stretch."""
SESSIONS = 500
"""Between two measurements of the SD."""
LEAST_NOISE = 1 / (2 * SESSIONS)
"""The variance of such a measurement's log, if abilities were known exactly."""

_POPULATION, _STRETCH = range(2)
_CHANGING = 2  # the last hypothesis
_CHANCES = (0.4, 0.4, 0.2)
_DOUBTS = (0.003, 0.2, 0.2)  # the SD of the population's log SD, about the prior's
_LEAST_CHANCE = 0.01  # of a change, however long the population has been steady
_CHANGE_BY_SESSION = 0.02**2 / 10_000  # a variance
_CHANGE_WITH_ITEMS = 4.0  # times the stretch's variance: new items often arrive together with a new cohort
_FURTHEST = 1.6  # SDs of the stretch, where the examinees say little about it
_HANDED_ON = 0.2  # the share of the variance of the mean log slope that reaches the unit; from simulation


def initial_filters(scales: int) -> Records:
    """`FILTER` rows by scale and hypothesis, before any measurement."""
    filters = np.zeros((scales, len(_CHANCES)), FILTER)
    filters["chance"] = _CHANCES
    filters["covariance"][..., _POPULATION, _POPULATION] = np.square(_DOUBTS)
    return filters


def link_variance(shares: Floats, earlier: Floats, slope_variances: Floats) -> float:
    """What items add to the variance of the stretch when their shares of the information pass their `earlier` peaks.

    `slope_variances` are those of their log slopes.
    """
    return _HANDED_ON * float((np.maximum(shares**2 - earlier**2, 0.0) * slope_variances).sum())


def measure(filters: Records, log_sd: float, noise: float, variance: float) -> None:
    """Update one scale's filters with the log SD of `SESSIONS` more examinees, in units of the prior's SD.

    `noise` is the variance of that measurement. The stretch has gained this `variance` since the last measurement.
    """
    covariance = filters["covariance"]
    covariance[:, _STRETCH, _STRETCH] += variance
    covariance[_CHANGING, _POPULATION, _POPULATION] += _CHANGE_WITH_ITEMS * variance + _CHANGE_BY_SESSION * SESSIONS
    with_sum = covariance.sum(axis=2)
    expected = with_sum.sum(axis=1) + noise
    surprise = log_sd - filters["mean"].sum(axis=1)
    filters["mean"] += with_sum * (surprise / expected)[:, None]
    covariance -= with_sum[:, :, None] * with_sum[:, None, :] / expected[:, None, None]
    misfit = surprise**2 / expected + np.log(expected)
    chances = filters["chance"] * np.exp(np.maximum((misfit.min() - misfit) / 2, -100.0))
    chances[_CHANGING] = max(chances[_CHANGING], _LEAST_CHANCE * chances.sum())
    filters["chance"] = chances / chances.sum()


def stretch(filters: Records) -> float:
    """The log of the factor by which one scale's links have widened it.

    It is the posterior mean, but no more than the links are likely to do. A slow change in the population cannot be
    told from a stretch, and this bounds the harm of that.
    """
    most = _FURTHEST * filters["covariance"][_CHANGING, _STRETCH, _STRETCH] ** 0.5
    return float(np.clip((filters["chance"] * filters["mean"][:, _STRETCH])[:_CHANGING].sum(), -most, most))
