"""A whole response, its category and its time together: the likelihood, the information, and a random draw."""

from math import exp, isnan, nan

from tempocat.bank.models.accuracy import log_probability, probability, probability_and_slope, weight_moments
from tempocat.bank.models.rows import GPCM, SRT, allows_guessing, has_credits, is_right_or_wrong, scored_on_time
from tempocat.bank.models.special import logistic, tilted_variance, tilted_variance_given
from tempocat.bank.models.times import (
    draw_residual,
    expected_pseudo_time,
    pseudo_time,
    seconds_of,
    time_log_density,
    time_score,
)
from tempocat.compiled import Record, inline_kernel, kernel

_STEP = 1e-4  # of a central difference in ability


@kernel
def log_likelihood(item: Record, category: int, residual: float, ability: float) -> float:
    """The log density of the category and the residual; with a NaN residual, the log probability of the category."""
    total = log_probability(item, category, ability)[0]
    if not isnan(residual):
        total += time_log_density(item, category, residual, ability)
    return total


@inline_kernel
def ability_score(item: Record, category: int, residual: float, ability: float) -> float:
    """The derivative of `log_likelihood` in ability."""
    score = item.discrimination * probability_and_slope(item, category, ability)[1]
    if not isnan(residual):
        score += item.time_slope * time_score(item, category, residual, ability)
    return float(score)


@kernel
def is_log_concave(item: Record, timed: bool) -> bool:
    """Whether the log likelihood of any response is concave in ability, with its time if `timed`."""
    return bool(item.guessing == 0.0 and item.upper == 1.0 and (timed or not has_credits(item)))


@inline_kernel
def information_parts(item: Record, ability: float) -> tuple[float, float]:
    """Fisher information on x from the category, and on y from the time."""
    x = item.discrimination * (ability - item.difficulty)
    y = item.time_slope * ability + item.time_intercept
    if is_right_or_wrong(item):
        tail = exp(-abs(x))
        accuracy = tail / ((1.0 + tail) * (1.0 + tail))
        if item.model == SRT:
            return accuracy, tilted_variance_given(x, tail) if _is_plain(item) else tilted_variance(y)
        if item.guessing > 0.0 or item.upper < 1.0:
            slope = (item.upper - item.guessing) * accuracy
            accuracy = slope * slope / max(probability(item, 1, ability) * probability(item, 0, ability), 1e-300)
        return accuracy, 0.0
    if item.model == GPCM:
        return weight_moments(item, x)[2], 0.0
    accuracy = time = 0.0
    for category in range(item.categories):
        log_chance, derivative = log_probability(item, category, ability)
        accuracy += exp(log_chance) * derivative * derivative
        if has_credits(item):
            time += exp(log_chance) * item.levels[category] ** 2 * tilted_variance(item.levels[category] * y)
    return accuracy, time


@inline_kernel
def information(item: Record, ability: float, timed: bool) -> float:
    """Fisher information on ability, from the category and, if `timed`, from the time too."""
    accuracy, time = information_parts(item, ability)
    return float(item.discrimination**2 * accuracy + (item.time_slope**2 * time if timed else 0.0))


@kernel
def warm_term(item: Record, ability: float, timed: bool) -> float:
    """J = Σ P′P″/P, of Warm's weighted likelihood. With time the model is an exponential family, where J = I′."""
    if timed:
        return (information(item, ability + _STEP, True) - information(item, ability - _STEP, True)) / (2 * _STEP)
    a = float(item.discrimination)
    if allows_guessing(item):
        return information(item, ability, False) * a * (1.0 - 2.0 * logistic(a * (ability - item.difficulty)))
    total = 0.0
    for category in range(item.categories):
        log_chance, slope = log_probability(item, category, ability)
        bend = log_probability(item, category, ability + _STEP)[1] - log_probability(item, category, ability - _STEP)[1]
        total += exp(log_chance) * a * a * slope * (a * slope * slope + bend / (2 * _STEP))
    return total


@kernel
def expected_seconds(item: Record, ability: float) -> float:
    """The mean response time of an item scored on time (eq. 15); NaN for any other."""
    if not scored_on_time(item):
        return nan
    residual = 0.0
    for category in range(item.categories):
        mean_residual = pseudo_time(item, category, expected_pseudo_time(item, category, ability))
        residual += probability(item, category, ability) * mean_residual
    return seconds_of(item, residual)


@inline_kernel
def draw(item: Record, ability: float, first: float, second: float) -> tuple[int, float]:
    """A category and its seconds from two uniform numbers in (0, 1). The time is NaN unless it is scored."""
    if is_right_or_wrong(item):  # without the loop, whose end the processor could only guess
        category = int(first < probability(item, 1, ability))
    else:
        category = item.categories - 1
        while category > 0:
            first -= probability(item, category, ability)
            if first < 0.0:
                break
            category -= 1
    if not scored_on_time(item):
        return category, nan
    return category, seconds_of(item, draw_residual(item, category, ability, second))


@kernel
def _is_plain(item: Record) -> bool:
    """Whether y = x."""
    return bool((item.time_slope == item.discrimination) & (item.time_intercept == -item.time_slope * item.difficulty))
