"""Point estimates of one examinee's ability, with the standard errors that catR reports.

MAP, ML and WLE are roots of one estimating equation: the likelihood's slope, plus the prior's slope (MAP) or Warm's
correction (WLE). Where it can have several roots, all are found and the highest maximum wins.
"""

from enum import StrEnum
from math import ceil, inf, isnan, log, nan, sqrt

import numpy as np

from tempocat.bank.ability.posterior import moments, steepness
from tempocat.bank.models import LOGISTIC, WEIGHTED, information, log_likelihood, log_probability, time_factor
from tempocat.bank.models.special import logistic, tilted_mean
from tempocat.compiled import Record, Records, compiled, kernel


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
_STEP = 1e-4  # of a central difference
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
        peak, first, last = -inf, count, 0
        for node in range(count):
            nodes[node] = lower + (upper - lower) * (_LEGENDRE_POINTS[node] + 1.0) / 2
            heights[node] = _height(items, responses, prior, False, nodes[node])
            peak = max(peak, heights[node])
        for node in range(count):
            if heights[node] > peak - 25.0:
                first, last = min(first, node), node
        if last - first > count / 2:
            break
        lower, upper = nodes[first - 1] if first else lower, nodes[last + 1] if last + 1 < count else upper
    total = offset = square = 0.0
    for node in range(count):
        weight, gap = _LEGENDRE_WEIGHTS[node] * np.exp(heights[node] - peak), nodes[node] - nodes[first]
        total, offset, square = total + weight, offset + weight * gap, square + weight * gap * gap
    return nodes[first] + offset / total, sqrt(square / total - (offset / total) ** 2)


@kernel
def _maximise(items: Records, responses: Records, prior: _Prior, warm: bool, lower: float, upper: float) -> float:
    concave, steepest = True, 0.0
    for response in responses:
        item = items[response.item]
        steepest = max(steepest, steepness(item))
        concave &= item.guessing == 0.0 and item.upper == 1.0
        concave &= not (item.model == WEIGHTED and isnan(response.residual))
    if concave and not warm:
        return _root(items, responses, prior, False, 0.0, lower, upper)
    if concave:
        # Warm's correction is never steeper than an item, so every root lies where the likelihood is that flat.
        lower = _root(items, responses, prior, False, steepest, lower, upper)
        upper = _root(items, responses, prior, False, -steepest, lower, upper)
    cells = min(max(ceil((upper - lower) * steepest / _SCAN_STEP), 1), _MOST_CELLS)
    best, highest, rising, left = lower, -inf, True, lower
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
            left, above, below = middle, value, below / 2 if was_above else below
        else:
            right, below, above = middle, value, above if was_above else above / 2
        was_above = value > 0.0
    return middle


@kernel
def _height(items: Records, responses: Records, prior: _Prior, warm: bool, ability: float) -> float:
    """What is maximised. Warm's weight is Jeffreys' prior in an exponential family, and that ranks maxima elsewhere."""
    total = -prior[1] * (ability - prior[0]) ** 2 / 2
    for response in responses:
        total += log_likelihood(items[response.item], response.category, response.residual, ability)
    return total + log(_information(items, responses, ability)) / 2 if warm else total


@kernel
def _slope(items: Records, responses: Records, prior: _Prior, warm: bool, ability: float) -> float:
    total, skew = -prior[1] * (ability - prior[0]), 0.0
    for response in responses:
        item, timed = items[response.item], not isnan(response.residual)
        total += item.discrimination * log_probability(item, response.category, ability)[1]
        if timed:
            u, credit = time_factor(item, response.category, response.residual)
            z = credit * (item.time_slope * ability + item.time_intercept)
            total += credit * item.time_slope * (u - tilted_mean(z))
        if warm:
            skew += _skew(item, ability, timed)
    return total + skew / (2 * _information(items, responses, ability)) if warm else total


@kernel
def _information(items: Records, responses: Records, ability: float) -> float:
    total = 1e-300
    for response in responses:
        total += information(items[response.item], ability, not isnan(response.residual))
    return total


@kernel
def _skew(item: Record, ability: float, timed: bool) -> float:
    """Warm's J = Σ P′P″/P for one item. With time the model is an exponential family, where J = I′."""
    if timed:
        return (information(item, ability + _STEP, True) - information(item, ability - _STEP, True)) / (2 * _STEP)
    a = float(item.discrimination)
    if item.model == LOGISTIC:
        return information(item, ability, False) * a * (1.0 - 2.0 * logistic(a * (ability - item.difficulty)))
    total = 0.0
    for category in range(item.categories):
        log_chance, slope = log_probability(item, category, ability)
        bend = log_probability(item, category, ability + _STEP)[1] - log_probability(item, category, ability - _STEP)[1]
        total += np.exp(log_chance) * a * a * slope * (a * slope * slope + bend / (2 * _STEP))
    return total
