"""The response models, as kernels on one row of a `PARAMETERS` array.

A response is a `category` from 0 and a `residual`, the share of the time limit left, which is NaN when the time says
nothing. Every model factors the same way (Maris and van der Maas, eq. 27 and section 4):

    density = P(category | x) · tilted(u | z),    x = a(θ − b),    y = time_slope·θ + time_intercept

Under SRT, z = y, and u is the residual of a right answer and one minus the residual of a wrong one. Under weighted
SRT, z = credit·y and u is the residual. Plain and weighted SRT have y = x. The other models have no second factor.
"""

from collections.abc import Sequence
from math import exp, expm1, inf, isnan, log, nan

import numpy as np

from tempocat.bank.items import MAX_CATEGORIES, Item, Model
from tempocat.bank.models.special import (
    log_logistic,
    logistic,
    tilted_log_normaliser,
    tilted_mean,
    tilted_quantile,
    tilted_variance,
    tilted_variance_given,
)
from tempocat.compiled import Record, Records, inline_kernel, kernel

LOGISTIC, SRT, WEIGHTED, GPCM, GRM = range(5)
SKIP = -1
"""The answer of someone who gave none."""

PARAMETERS = np.dtype(
    [
        ("model", np.int32),
        ("categories", np.int32),
        ("discrimination", np.float64),
        ("difficulty", np.float64),
        ("time_slope", np.float64),
        ("time_intercept", np.float64),
        ("guessing", np.float64),
        ("upper", np.float64),
        ("time_limit", np.float64),  # infinite without one
        ("non_decision_time", np.float64),
        # For each category: its credit (weighted SRT), or the step into it less the difficulty (GPCM, GRM).
        ("levels", np.float64, (MAX_CATEGORIES,)),
    ],
    align=True,
)
_CODES = {Model.LOGISTIC: LOGISTIC, Model.SRT: SRT, Model.WEIGHTED: WEIGHTED, Model.GPCM: GPCM, Model.GRM: GRM}


def parameters(items: Sequence[Item]) -> Records:
    """One `PARAMETERS` row an item. An item without parameters gets a = 1 and b = 0."""
    rows = []
    for item in items:
        a, b = item.discrimination or 1.0, item.difficulty or 0.0
        time = (a, -a * b) if item.time_slope is None else (item.time_slope, item.time_intercept)
        levels = item.credits or (0.0, *(step - b for step in item.steps))
        levels += (0.0,) * (MAX_CATEGORIES - len(levels))
        limits = (item.guessing, item.upper, item.time_limit or inf, item.non_decision_time)
        rows.append((_CODES[item.model], item.categories, a, b, *time, *limits, levels))
    return np.array(rows, dtype=PARAMETERS)


@kernel
def scored_on_time(item: Record) -> bool:
    return bool(item.model == SRT or item.model == WEIGHTED)


@kernel
def _is_plain(item: Record) -> bool:
    """Whether y = x."""
    return bool((item.time_slope == item.discrimination) & (item.time_intercept == -item.time_slope * item.difficulty))


@kernel
def evidence(item: Record, answer: int, seconds: float, timeouts_zero: bool) -> tuple[int, float]:
    """The category and residual that an answer counts as. `seconds` is NaN or 0 where there is no time.

    A skip or timeout is the worst category without time evidence, or under the paper's rule a score of zero.
    """
    if answer == SKIP or seconds >= item.time_limit:
        worst = 0
        if item.model == WEIGHTED:
            for category in range(item.categories):
                if item.levels[category] < item.levels[worst]:
                    worst = category
        return worst, 0.0 if timeouts_zero and scored_on_time(item) else nan
    if scored_on_time(item) and seconds > item.non_decision_time:
        return answer, (item.time_limit - seconds) / (item.time_limit - item.non_decision_time)
    return answer, nan


@kernel
def _log_weight(item: Record, category: int, x: float) -> tuple[float, float]:
    """A category's unnormalised log probability under GPCM or weighted SRT (eq. 53), and its derivative in x."""
    if item.model == WEIGHTED:
        credit = item.levels[category]
        return tilted_log_normaliser(credit * x), credit * tilted_mean(credit * x)
    total = category * x
    for step in range(1, category + 1):
        total -= item.discrimination * item.levels[step]
    return total, float(category)


@kernel
def _weight_moments(item: Record, x: float) -> tuple[float, float, float]:
    """The log of the sum of the categories' weights, and the mean and variance of their derivatives."""
    top, total, mean, spread = -inf, 0.0, 0.0, 0.0
    for category in range(item.categories):
        log_weight, derivative = _log_weight(item, category, x)
        shrink, weight = exp(top - max(top, log_weight)), exp(log_weight - max(top, log_weight))
        top, earlier, gap = max(top, log_weight), total * shrink, derivative - mean
        total = earlier + weight
        mean += gap * weight / total
        spread = spread * shrink + gap * gap * weight * earlier / total
    return top + log(total), mean, spread / total


@inline_kernel
def _right_or_wrong(item: Record, category: int, x: float) -> tuple[float, float]:
    """P(category) between the asymptotes, and the derivative of its log in x."""
    sign, floor = (1.0, item.guessing) if category else (-1.0, 1.0 - item.upper)
    span, tail = item.upper - item.guessing, exp(-abs(x))
    rise, fall = (1.0, tail) if sign * x >= 0.0 else (tail, 1.0)
    rise, fall = rise / (1.0 + tail), fall / (1.0 + tail)
    chance = floor + span * rise
    return chance, sign * fall * (span * rise / chance if floor else 1.0)


@kernel
def log_probability(item: Record, category: int, ability: float) -> tuple[float, float]:
    """log P(category), whatever the time, and its derivative in x."""
    x = item.discrimination * (ability - item.difficulty)
    if item.model <= SRT:
        chance, derivative = _right_or_wrong(item, category, x)
        return log(chance) if chance > 1e-300 else log(item.upper - item.guessing) - abs(x), derivative
    if item.model == GRM:
        # σ(p) − σ(q) = σ(p)·σ(−q)·(1 − exp(q − p)), which does not cancel in the tails.
        p = x - item.discrimination * item.levels[category] if category else inf
        q = x - item.discrimination * item.levels[category + 1] if category + 1 < item.categories else -inf
        return log_logistic(p) + log_logistic(-q) + log(-expm1(q - p)), logistic(-p) - logistic(q)
    log_total, mean, _ = _weight_moments(item, x)
    log_weight, derivative = _log_weight(item, category, x)
    return log_weight - log_total, derivative - mean


@inline_kernel
def probability_and_slope(item: Record, category: int, ability: float) -> tuple[float, float]:
    """P(category), and the derivative of its log in x."""
    if item.model <= SRT:
        return _right_or_wrong(item, category, item.discrimination * (ability - item.difficulty))
    log_chance, derivative = log_probability(item, category, ability)
    return exp(log_chance), derivative


@inline_kernel
def probability(item: Record, category: int, ability: float) -> float:
    return probability_and_slope(item, category, ability)[0]


@kernel
def time_factor(item: Record, category: int, residual: float) -> tuple[float, float]:
    """The time factor's observation u, and its tilt for a unit of y."""
    if item.model == WEIGHTED:
        return residual, item.levels[category]
    return residual if category else 1.0 - residual, 1.0


@kernel
def log_likelihood(item: Record, category: int, residual: float, ability: float) -> float:
    """The log density of the category and the residual; with a NaN residual, the log probability of the category."""
    total = log_probability(item, category, ability)[0]
    if not isnan(residual):
        u, credit = time_factor(item, category, residual)
        z = credit * (item.time_slope * ability + item.time_intercept)
        total += u * z - tilted_log_normaliser(z)
    return total


@inline_kernel
def information_parts(item: Record, ability: float) -> tuple[float, float]:
    """Fisher information on x from the category, and on y from the time."""
    x = item.discrimination * (ability - item.difficulty)
    y = item.time_slope * ability + item.time_intercept
    if item.model <= SRT:
        tail = exp(-abs(x))
        accuracy = tail / ((1.0 + tail) * (1.0 + tail))
        if item.model == SRT:
            return accuracy, tilted_variance_given(x, tail) if _is_plain(item) else tilted_variance(y)
        if item.guessing > 0.0 or item.upper < 1.0:
            slope = (item.upper - item.guessing) * accuracy
            accuracy = slope * slope / max(probability(item, 1, ability) * probability(item, 0, ability), 1e-300)
        return accuracy, 0.0
    if item.model == GPCM:
        return _weight_moments(item, x)[2], 0.0
    accuracy = time = 0.0
    for category in range(item.categories):
        log_chance, derivative = log_probability(item, category, ability)
        accuracy += exp(log_chance) * derivative * derivative
        if item.model == WEIGHTED:
            time += exp(log_chance) * item.levels[category] ** 2 * tilted_variance(item.levels[category] * y)
    return accuracy, time


@inline_kernel
def information(item: Record, ability: float, timed: bool) -> float:
    """Fisher information on ability, from the category and, if `timed`, from the time too."""
    accuracy, time = information_parts(item, ability)
    return float(item.discrimination**2 * accuracy + (item.time_slope**2 * time if timed else 0.0))


@kernel
def expected_seconds(item: Record, ability: float) -> float:
    """The mean response time of an item scored on time (eq. 15); NaN for any other."""
    if not scored_on_time(item):
        return nan
    y, residual = item.time_slope * ability + item.time_intercept, 0.0
    for category in range(item.categories):
        credit = time_factor(item, category, 0.0)[1]
        # Reflecting the mean of u gives the mean residual, as reflecting a residual gives u.
        residual += probability(item, category, ability) * time_factor(item, category, tilted_mean(credit * y))[0]
    return float(item.time_limit - residual * (item.time_limit - item.non_decision_time))


@inline_kernel
def draw(item: Record, ability: float, first: float, second: float) -> tuple[int, float]:
    """An answer and its seconds from two uniform numbers in (0, 1). The time is NaN unless the item is scored on it."""
    category = item.categories - 1
    while category > 0:
        first -= probability(item, category, ability)
        if first < 0.0:
            break
        category -= 1
    if not scored_on_time(item):
        return category, nan
    credit = time_factor(item, category, 0.0)[1]
    u = tilted_quantile(credit * (item.time_slope * ability + item.time_intercept), second)
    residual = time_factor(item, category, u)[0]
    return category, item.time_limit - residual * (item.time_limit - item.non_decision_time)
