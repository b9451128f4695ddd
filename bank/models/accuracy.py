"""The probability of each category, whatever the time, and its information. Derivatives are in x = a(θ − b)."""

from math import exp, expm1, inf, log

from tempocat.bank.models.rows import GPCM, GRM, WEIGHTED, is_right_or_wrong
from tempocat.bank.models.special import log_logistic, logistic, tilted_log_normaliser, tilted_mean
from tempocat.compiled import Record, inline_kernel, kernel


@kernel
def log_probability(item: Record, category: int, ability: float) -> tuple[float, float]:
    """log P(category), and its derivative in x. Raises `ValueError` for an unknown model code."""
    x = item.discrimination * (ability - item.difficulty)
    if is_right_or_wrong(item):
        chance, derivative = _right_or_wrong(item, category, x)
        return log(chance) if chance > 1e-300 else log(item.upper - item.guessing) - abs(x), derivative
    if item.model == GRM:
        # σ(p) − σ(q) = σ(p)·σ(−q)·(1 − exp(q − p)), which does not cancel in the tails.
        p = x - item.discrimination * item.levels[category] if category else inf
        q = x - item.discrimination * item.levels[category + 1] if category + 1 < item.categories else -inf
        return log_logistic(p) + log_logistic(-q) + log(-expm1(q - p)), logistic(-p) - logistic(q)
    if item.model in (GPCM, WEIGHTED):
        log_total, mean, _ = weight_moments(item, x)
        log_weight, derivative = _log_weight(item, category, x)
        return log_weight - log_total, derivative - mean
    raise ValueError("unknown response model code")


@inline_kernel
def probability_and_slope(item: Record, category: int, ability: float) -> tuple[float, float]:
    """P(category), and the derivative of its log in x."""
    if is_right_or_wrong(item):
        return _right_or_wrong(item, category, item.discrimination * (ability - item.difficulty))
    log_chance, derivative = log_probability(item, category, ability)
    return exp(log_chance), derivative


@inline_kernel
def probability(item: Record, category: int, ability: float) -> float:
    return probability_and_slope(item, category, ability)[0]


@kernel
def weight_moments(item: Record, x: float) -> tuple[float, float, float]:
    """Under GPCM or weighted SRT: the log of the sum of the categories' weights, and their derivatives' moments.

    The moments are the mean and the variance. Weights are kept relative to the largest so far, so none overflows.
    """
    top = -inf
    total = mean = squares = 0.0
    for category in range(item.categories):
        log_weight, derivative = _log_weight(item, category, x)
        shrink = exp(top - max(top, log_weight))
        top = max(top, log_weight)
        weight = exp(log_weight - top)
        earlier = total * shrink
        total = earlier + weight
        gap = derivative - mean
        mean += gap * weight / total
        squares = squares * shrink + gap * gap * weight * earlier / total
    return top + log(total), mean, squares / total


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


@inline_kernel
def _right_or_wrong(item: Record, category: int, x: float) -> tuple[float, float]:
    """P(category) between the asymptotes, and the derivative of its log in x."""
    sign, floor = (1.0, item.guessing) if category else (-1.0, 1.0 - item.upper)
    span = item.upper - item.guessing
    tail = exp(-abs(x))
    rise, fall = (1.0, tail) if sign * x >= 0.0 else (tail, 1.0)
    rise /= 1.0 + tail
    fall /= 1.0 + tail
    chance = floor + span * rise
    return chance, sign * fall * (span * rise / chance if floor else 1.0)
