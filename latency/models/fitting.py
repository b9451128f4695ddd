"""Solving a model's estimating equations, and an interval and a test for each term, also where no solution exists."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from tempocat.compiled import Flags, Floats
from tempocat.errors import DataError
from tempocat.latency.models.pairs import Pairs, Sums

_MOST_STEPS = 300
_SETTLED = 1e-14
"""Newton's decrement for each pair, below which nothing is left to gain."""
_DRIFT = 0.01
"""A step this long that gains nothing is a coefficient on its way to infinity. Terms have a spread of about 1."""
_REACH = 7
"""How many times the search for a limit doubles its distance before the limit counts as infinite."""


@dataclass(frozen=True)
class IndexEstimate:
    """One term, on the scale of the link."""

    coefficient: float
    standard_error: float
    low: float
    high: float
    p_value: float
    small_sample: bool


def fit(pairs: Pairs, is_level: Flags, small_sample: Flags, z: float) -> list[IndexEstimate]:
    """Wald intervals of ±z sandwich errors; score intervals for `small_sample` terms and where the sandwich fails."""
    everything = np.ones(pairs.terms, bool)
    coefficients, last_step = _solve(pairs, np.zeros(pairs.terms), everything)
    unbounded = np.abs(last_step) > _DRIFT
    sums = pairs.sums(coefficients)
    bread = _inverse(sums.curvature)
    variance = np.diag(bread @ sums.meat @ bread)
    sound = (variance > 1e-6 * np.diag(bread)) & ~unbounded.any() & ~small_sample
    if not sound.all():
        variance = np.where(sound, variance, np.diag(bread @ pairs.sums(coefficients, modelled=True).meat @ bread))
    estimates = []
    for term, value in enumerate(coefficients.tolist()):
        error = math.sqrt(max(variance[term], 0.0))
        if sound[term]:
            estimates.append(wald(value, error, z))
            continue
        limits = _score_interval(pairs, term, bool(is_level[term]), z)
        if unbounded[term]:
            # Where other terms alone order the rows, this one may drift either way and means nothing.
            identified = math.isfinite(limits[0]) or math.isfinite(limits[1])
            value = math.copysign(math.inf, last_step[term]) if identified else math.nan
            error = math.nan
        estimates.append(IndexEstimate(value, error, *limits, small_sample=True))
    return estimates


def wald(coefficient: float, error: float, z: float) -> IndexEstimate:
    """The estimate with an interval of ±z standard errors, and the two-sided test that it is 0."""
    p_value = _two_sided(coefficient / error)
    return IndexEstimate(
        coefficient, error, coefficient - z * error, coefficient + z * error, p_value, small_sample=False
    )


def _solve(pairs: Pairs, start: Floats, free: Flags) -> tuple[Floats, Floats]:
    """Newton's method on the free coefficients, which maximise a concave function. Also returns the last step."""
    coefficients = start
    sums = pairs.sums(start)
    for _ in range(_MOST_STEPS):
        step = np.zeros(pairs.terms)
        # A ridge that fades with the score keeps the step within reach where the function is nearly straight.
        ridge = np.linalg.norm(sums.score[free]) / (10 + np.abs(coefficients).max()) * np.eye(free.sum())
        step[free] = _inverse(sums.curvature[np.ix_(free, free)] + ridge) @ sums.score[free]
        if step @ sums.score < _SETTLED * pairs.count:
            return coefficients + step * (np.abs(step).max() < _DRIFT), step
        while step @ (after := pairs.sums(coefficients + step)).score < -0.5 * step @ sums.score:
            step /= 2
        coefficients = coefficients + step
        sums = after
    raise DataError("the model does not converge. Look for covariates that nearly repeat each other, or wild values")


def _score_interval(pairs: Pairs, term: int, is_level: bool, z: float) -> tuple[float, float, float]:
    """The least and greatest values of a term that a score test accepts, and the p-value of zero."""
    from scipy.optimize import brentq

    others = np.arange(pairs.terms) != term

    @cache
    def statistic(value: float) -> float:
        start = np.where(others, 0.0, value)
        sums = pairs.sums(_solve(pairs, start, others)[0] if others.any() else start, modelled=True)
        # Half a pair's worth of continuity correction; a pair weighs about 1.6 under the probit.
        return _standardised(sums, others, is_level * (0.8 if pairs.probit else 0.5), _SETTLED * pairs.count)

    def limit(side: int) -> float:
        # Walking from zero, and not from the solution, also serves a solution at infinity.
        excess = side * -statistic(0.0) - z
        direction = -side if excess > 0 else side
        near = 0.0
        for doubling in range(_REACH):
            far = direction * 2.0**doubling
            if (side * -statistic(far) - z > 0) != (excess > 0):
                return float(brentq(lambda value: side * -statistic(value) - z, near, far, xtol=1e-12, rtol=1e-6))
            near = far
        return side * math.inf if direction == side else near

    return limit(-1), limit(1), _two_sided(statistic(0.0))


def _standardised(sums: Sums, others: Flags, correction: float, noise: float) -> float:
    """One term's score, less what the other terms explain of it, in standard deviations."""
    contrast = np.ones(len(others))
    contrast[others] = -_inverse(sums.curvature[np.ix_(others, others)]) @ sums.curvature[others, ~others]
    score = float(contrast @ sums.score)
    variance = float(contrast @ sums.meat @ contrast)
    return math.copysign(max(abs(score) - correction, 0.0), score) / math.sqrt(max(variance, 1e4 * noise))


def _inverse(matrix: Floats) -> Floats:
    """Invert a matrix after scaling its diagonal to 1, so that a small curvature is not lost to rounding."""
    scale = np.sqrt(np.maximum(np.diag(matrix), 1e-100))
    scales = np.outer(scale, scale)
    inverse: Floats = np.linalg.inv(matrix / scales + 1e-14 * np.eye(len(matrix))) / scales
    return inverse


def _two_sided(statistic: float) -> float:
    return math.erfc(abs(statistic) / math.sqrt(2))
