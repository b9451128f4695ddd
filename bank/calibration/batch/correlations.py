"""The correlations between the abilities of several scales, each of which has been calibrated on its own items.

Each is the maximum of the two scales' joint marginal likelihood, with their items held fixed. So it is the correlation
of the true abilities, and unlike that of the scores it is not lowered by measurement error.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import minimize_scalar

from tempocat.bank.calibration.batch.inputs import is_usable
from tempocat.bank.calibration.batch.mml.design import coefficients_of
from tempocat.bank.calibration.batch.mml.likelihood import Likelihood
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.models import parameters
from tempocat.bank.responses import Responses
from tempocat.compiled import Floats, Ints

log = logging.getLogger(__name__)

_ENOUGH_PERSONS = 50_000
_FEWEST_PERSONS = 30  # who answered both scales
_FEWEST_NODES = 64
_HIGHEST = 0.98
_LEAST_EIGENVALUE = 0.01


class ScalePosteriors(NamedTuple):
    """What one scale's items say of each person who answered any."""

    persons: Ints
    nodes: Floats
    table: Floats
    """(persons, nodes): posteriors under a standard normal prior."""


def estimate_correlations(responses: Responses, fits: Mapping[str, FittedBank], timeouts_zero: bool) -> pl.DataFrame:
    """The `correlation_table` of scales that were fitted apart."""
    scales = [_posteriors(responses, fit, timeouts_zero) for fit in fits.values()] if len(fits) > 1 else []
    persons = [scale.persons for scale in scales]
    return correlation_table(list(fits), persons, lambda first, second: _correlation(scales[first], scales[second]))


def correlation_table(
    names: Sequence[str], persons: Sequence[Ints], correlation: Callable[[int, int], float]
) -> pl.DataFrame:
    """A square, positive definite table whose first column is `scale`. `persons` has those who answered each scale.

    Two scales that too few people answered together get a correlation of 0, with a warning.
    """
    matrix = np.eye(len(names))
    for first, second in combinations(range(len(names)), 2):
        if np.isin(persons[first], persons[second]).sum() >= _FEWEST_PERSONS:
            matrix[first, second] = matrix[second, first] = correlation(first, second)
        else:
            message = "fewer than %d people answered scored items of both %s and %s, so they are taken as uncorrelated"
            log.warning(message, _FEWEST_PERSONS, names[first], names[second])
    # Estimated pair by pair, correlations can contradict one another. Shrinking them all a little mends that.
    if (least := np.linalg.eigvalsh(matrix)[0]) < _LEAST_EIGENVALUE:
        matrix *= (1 - _LEAST_EIGENVALUE) / (1 - least)
        np.fill_diagonal(matrix, 1.0)
    return pl.DataFrame({"scale": names} | dict(zip(names, matrix, strict=True)))


def _posteriors(responses: Responses, fit: FittedBank, timeouts_zero: bool) -> ScalePosteriors:
    """From the scale's scored items and its fit's persons, of whom a very large file gives only every so many."""
    items = [item for item in fit.items if is_usable(item)]
    scored = np.isin(responses.items, [item.id for item in items])[responses.item]
    if fit.left_out:
        on_scale = np.isin(responses.items, [item.id for item in fit.items])[responses.item]
        scored &= ~np.isin(responses.person, np.unique(responses.person[on_scale])[list(fit.left_out)])
    responses = responses.only(scored & (responses.person % (1 + len(responses.persons) // _ENOUGH_PERSONS) == 0))
    if not len(responses):
        return ScalePosteriors(np.empty(0, np.int64), np.empty(0), np.empty((0, 0)))
    likelihood = Likelihood(ResponseSample.of(responses, items, timeouts_zero), items)
    coefficients = coefficients_of(parameters(items), *fit.population)
    curves = likelihood.curves(coefficients, max(likelihood.nodes_needed(coefficients), _FEWEST_NODES))
    persons = np.unique(responses.person).astype(np.int64)
    return ScalePosteriors(persons, curves.nodes, likelihood.posterior_table(curves))


def _correlation(first: ScalePosteriors, second: ScalePosteriors) -> float:
    _, in_first, in_second = np.intersect1d(first.persons, second.persons, return_indices=True)
    x, y = first.nodes[:, None], second.nodes
    of_first, of_second = first.table[in_first], second.table[in_second]

    def deviance(r: float) -> float:
        # The bivariate normal density over the product of its margins, which the posteriors already hold.
        ratio = np.exp((2 * r * x * y - r * r * (x * x + y * y)) / (2 * (1 - r * r))) / np.sqrt(1 - r * r)
        return -2 * float(np.log(np.einsum("pq,pq->p", of_first @ ratio, of_second) + 1e-300).sum())

    return float(minimize_scalar(deviance, bounds=(-_HIGHEST, _HIGHEST), options={"xatol": 1e-4}).x)
