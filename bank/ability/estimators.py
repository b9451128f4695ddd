"""Point estimates of one examinee's ability, with the standard errors that catR reports.

MAP, ML and WLE are roots of one estimating equation: the likelihood's slope, plus the prior's slope (MAP) or Warm's
correction (WLE). Where it can have several roots, all are found and the highest maximum wins.
"""

from enum import StrEnum
from math import ceil, inf, isnan, log, nan, sqrt

import numpy as np

from tempocat.bank.ability.posterior import moments
from tempocat.bank.models import (
    information,
    is_log_concave,
    log_likelihood,
    log_probability,
    steepness,
    time_score,
    warm_term,
)
from tempocat.compiled import Records, compiled, kernel


class Estimator(StrEnum):
    EAP = "eap"
    MAP = "map"
    ML = "ml"
    WLE = "wle"

    @property
    def code(self) -> int:
        """The number that kernels know it by."""
        return list(Estimator).index(self)


EAP, MAP, ML, WLE = range(len(Estimator))
DEFAULT_REACH = 8.0
"""Prior SDs from the prior mean to each bound."""

_Prior = tuple[float, float]  # mean and precision; ML and WLE have a precision of 0
_TOLERANCE = 1e-9
_SCAN_STEP = 0.5  # logits of the steepest item
_MOST_CELLS = 4000
_LEGENDRE_POINTS, _LEGENDRE_WEIGHTS = np.polynomial.legendre.leggauss(200)


@compiled
def estimate(
    items: Records, responses: Records, method: int, prior_mean: float, prior_sd: float, lower: float, upper: float
) -> tuple[float, float]:
    """The ability and its standard error, from `RESPONSE` rows. `method` is an `Estimator.code`.

    The estimate lies from `lower` to `upper`; NaN stands for the default bound, and EAP needs none. A likelihood
    without an interior maximum gives the bound. Without responses ML and WLE are NaN.
    """
    if method == EAP and isnan(lower) and isnan(upper):
        return moments(items, responses, prior_mean, prior_sd)
    lower = prior_mean - DEFAULT_REACH * prior_sd if isnan(lower) else lower
    upper = prior_mean + DEFAULT_REACH * prior_sd if isnan(upper) else upper
    prior = (prior_mean, 1.0 / prior_sd**2 if method <= MAP else 0.0)
    if method == EAP:
        return _truncated_moments(items, responses, prior, lower, upper)
    if method != MAP and not len(responses):
        return nan, nan
    ability = _maximise(items, responses, prior, method == WLE, lower, upper)
    return ability, 1.0 / sqrt(_information(items, responses, ability) + prior[1])


@compiled
def _truncated_moments(
    items: Records, responses: Records, prior: _Prior, lower: float, upper: float
) -> tuple[float, float]:
    """The posterior's mean and SD between two bounds. It need not vanish at them, so an even grid would not do."""
    count = len(_LEGENDRE_POINTS)
    nodes, heights = np.empty(count), np.empty(count)
    for _ in range(20):
        peak = -inf
        first = count
        last = 0
        for node in range(count):
            nodes[node] = lower + (upper - lower) * (_LEGENDRE_POINTS[node] + 1.0) / 2
            heights[node] = _height(items, responses, prior, False, nodes[node])
            peak = max(peak, heights[node])
        for node in range(count):
            if heights[node] > peak - 25.0:
                first = min(first, node)
                last = node
        if last - first > count / 2:
            break
        lower = nodes[first - 1] if first else lower
        upper = nodes[last + 1] if last + 1 < count else upper
    total = offset = square = 0.0
    for node in range(count):
        weight = _LEGENDRE_WEIGHTS[node] * np.exp(heights[node] - peak)
        gap = nodes[node] - nodes[first]
        total += weight
        offset += weight * gap
        square += weight * gap * gap
    return nodes[first] + offset / total, sqrt(square / total - (offset / total) ** 2)


@kernel
def _maximise(items: Records, responses: Records, prior: _Prior, warm: bool, lower: float, upper: float) -> float:
    """The ability at the highest maximum of `_height` between the bounds. `warm` adds Warm's correction."""
    concave, steepest = True, 0.0
    for response in responses:
        item = items[response.item]
        steepest = max(steepest, steepness(item))
        concave &= is_log_concave(item, not isnan(response.residual))
    if concave and not warm:
        return _root(items, responses, prior, False, 0.0, lower, upper)
    if concave:
        # Warm's correction is never steeper than an item, so every root lies where the likelihood is that flat.
        lower = _root(items, responses, prior, False, steepest, lower, upper)
        upper = _root(items, responses, prior, False, -steepest, lower, upper)
    cells = min(max(ceil((upper - lower) * steepest / _SCAN_STEP), 1), _MOST_CELLS)
    best = lower
    highest = -inf
    rising = True
    left = lower
    for cell in range(cells + 2):  # the first and last cells have no width: they stand for the bounds
        right = lower + (upper - lower) * cell / cells if cell < cells else upper
        still_rising = cell <= cells and _slope(items, responses, prior, warm, right) > 0.0
        if rising and not still_rising:
            peak = _root(items, responses, prior, warm, 0.0, left, right)
            height = _height(items, responses, prior, warm, peak)
            if height > highest:
                best, highest = peak, height
        rising, left = still_rising, right
    return best


@kernel
def _root(
    items: Records, responses: Records, prior: _Prior, warm: bool, level: float, left: float, right: float
) -> float:
    """Where a falling slope passes `level`, or the end nearest to that, by false position with the Illinois rule."""
    above = _slope(items, responses, prior, warm, left) - level
    below = _slope(items, responses, prior, warm, right) - level
    if above <= 0.0 or below >= 0.0:
        return left if above <= 0.0 else right
    middle, was_above = left, False
    for step in range(200):
        # Every fourth step bisects, which gets across the flat tails that false position would crawl along.
        middle = left + (right - left) * (above / (above - below) if step % 4 else 0.5)
        value = _slope(items, responses, prior, warm, middle) - level
        if value == 0.0 or right - left < _TOLERANCE:
            break
        if value > 0.0:
            left = middle
            above = value
            below = below / 2 if was_above else below
        else:
            right = middle
            below = value
            above = above if was_above else above / 2
        was_above = value > 0.0
    return middle


@kernel
def _height(items: Records, responses: Records, prior: _Prior, warm: bool, ability: float) -> float:
    """The log likelihood plus the log prior, or with `warm` plus the log of Jeffreys' prior.

    Jeffreys' prior is Warm's weight in an exponential family. Under other models it serves only to compare maxima.
    """
    total = -prior[1] * (ability - prior[0]) ** 2 / 2
    for response in responses:
        total += log_likelihood(items[response.item], response.category, response.residual, ability)
    return total + log(_information(items, responses, ability)) / 2 if warm else total


@kernel
def _slope(items: Records, responses: Records, prior: _Prior, warm: bool, ability: float) -> float:
    """The estimating equation: the derivative of the log likelihood and log prior, with Warm's correction if `warm`."""
    total = -prior[1] * (ability - prior[0])
    skew = 0.0
    for response in responses:
        item = items[response.item]
        timed = not isnan(response.residual)
        total += item.discrimination * log_probability(item, response.category, ability)[1]
        if timed:
            total += item.time_slope * time_score(item, response.category, response.residual, ability)
        if warm:
            skew += warm_term(item, ability, timed)
    return total + skew / (2 * _information(items, responses, ability)) if warm else total


@kernel
def _information(items: Records, responses: Records, ability: float) -> float:
    """The responses' Fisher information, kept above 0."""
    total = 1e-300
    for response in responses:
        total += information(items[response.item], ability, not isnan(response.residual))
    return total
