"""Fitting a model again in a population whose shape is estimated too, and need not be normal.

Ability is a rising function of the standard normal z, with z's mean and SD. The log of that function's steepness is
estimated at a few knots. Steepness that grows with z gives a long right tail, and a steep stretch gives two groups.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tempocat.bank.calibration.batch.mml.fitting import PosteriorMode
from tempocat.bank.calibration.batch.mml.lbfgs import LBFGS
from tempocat.bank.calibration.batch.mml.likelihood import grid
from tempocat.compiled import Floats

_KNOTS = np.linspace(-2.0, 2.0, 5)  # of z; beyond them the steepness is constant
_PRIOR_PRECISION = 1.0  # of the log steepness at each knot, about 0
_LONGEST_STEP = 1.0  # in a log steepness
_TOLERANCE = 0.01  # of the log posterior


class ShapedFit(NamedTuple):
    mode: PosteriorMode
    """The items' parameters, and the likelihood in the estimated population."""
    skewness: float


def fit_with_free_shape(normal: PosteriorMode) -> ShapedFit:
    """Start from a fit in a normal population, and keep its priors. The model must have no time slopes."""
    start = np.append(normal.vector, np.zeros(len(_KNOTS)))
    best, _ = LBFGS().maximise(partial(_Point, normal), start, _TOLERANCE)
    return ShapedFit(best.mode, best.skewness)


class _Point:
    """The log posterior and its gradient at one vector: the items' parameters, then each knot's log steepness."""

    def __init__(self, normal: PosteriorMode, vector: Floats) -> None:
        self.vector = vector
        items, shape = _split(vector)
        z = grid(normal.nodes)
        weights = softmax(-normal.prior.ability_precision * z * z / 2)
        abilities, by_shape = _abilities(z, weights, shape)
        self.skewness = float(weights @ abilities**3)
        sd = np.sqrt(weights @ z**2)  # the shape must not change the unit, which the slopes' priors would reward
        by_shape *= sd
        likelihood = normal.likelihood.with_abilities(sd * abilities)
        # The step from mode to mean holds only near the normal fit. Kept, it would reward ever steeper slopes.
        prior = replace(normal.prior, skew=0.0)
        self.mode = PosteriorMode(likelihood, normal.design, prior, normal.nodes, items)
        gradient, information = likelihood.by_abilities(self.mode.coefficients, self.mode.evaluation)
        self.value = self.mode.value - _PRIOR_PRECISION * float(shape @ shape) / 2
        self.gradient: Floats = np.append(self.mode.gradient, gradient @ by_shape - _PRIOR_PRECISION * shape)
        self._shape_information = (by_shape.T * information) @ by_shape + _PRIOR_PRECISION * np.eye(len(shape))

    def solve(self, gradient: Floats) -> Floats:
        items, shape = _split(gradient)
        return np.append(self.mode.solve(items), np.linalg.solve(self._shape_information, shape))

    def safe_share(self, step: Floats) -> float:
        items, shape = _split(step)
        return min(self.mode.safe_share(items), float(_LONGEST_STEP / max(abs(shape).max(), _LONGEST_STEP)))


def _split(vector: Floats) -> tuple[Floats, Floats]:
    return vector[: -len(_KNOTS)], vector[-len(_KNOTS) :]


def _abilities(z: Floats, weights: Floats, shape: Floats) -> tuple[Floats, Floats]:
    """The standardised ability at each z, and its derivatives in the `shape` as (nodes, knots)."""
    shares = np.column_stack([np.interp(z, _KNOTS, knot) for knot in np.eye(len(_KNOTS))])
    rises = shares * np.exp(shares @ shape)[:, None]
    parts = rises.cumsum(axis=0) - rises / 2  # the trapezoid rule
    parts -= weights @ parts
    parts /= np.sqrt(weights @ parts.sum(axis=1) ** 2)
    abilities = parts.sum(axis=1)
    return abilities, parts - np.outer(abilities, (weights * abilities) @ parts)
