"""The models for one response at several abilities, one in each of the `Lanes`: the points of a quadrature.

A right or wrong answer is worked out in all the lanes at once, and any other in one lane after another. Each takes
the first `count` lanes, and leaves something finite in the rest. Last bits differ between processors.
"""

from math import isnan
from typing import NamedTuple

from tempocat.bank.models.accuracy import probability, probability_and_slope
from tempocat.bank.models.response import information_parts
from tempocat.bank.models.rows import is_right_or_wrong
from tempocat.bank.models.special import SERIES_BELOW, tilted_mean_near_zero, tilted_variance_near_zero
from tempocat.bank.models.times import pseudo_time, time_density, time_score
from tempocat.compiled import Record, inline_kernel, kernel
from tempocat.compiled.lanes import Lanes, exponential, filled, if_above, in_lane, maximum, with_lane

_LEAST_TILT = 1e-8  # the time density's closed form is 0/0 without a tilt


class Factor(NamedTuple):
    """A response has two: the category's chance, which follows x, and the time's density, which follows y."""

    density: Lanes
    score: Lanes
    """The derivative of the density's log in x or y."""
    information: Lanes


@inline_kernel
def chances_at(item: Record, category: int, abilities: Lanes, count: int) -> Lanes:
    """The category's `probability`."""
    if is_right_or_wrong(item):
        odds_against = exponential(item.discrimination * (2 * category - 1) * (item.difficulty - abilities))
        floor = item.guessing * category + (1.0 - item.upper) * (1 - category)
        return floor + (item.upper - item.guessing) / (1.0 + odds_against)  # type: ignore[no-any-return]
    chances = filled(0.0)
    for lane in range(count):
        chances = with_lane(chances, lane, probability(item, category, in_lane(abilities, lane)))
    return chances


@inline_kernel
def factors_at(item: Record, category: int, residual: float, abilities: Lanes, count: int) -> tuple[Factor, Factor]:
    """The factors of the category and of the time. With a NaN residual the second is 1, and says nothing."""
    if not is_right_or_wrong(item):
        return _factors_in_turn(item, category, residual, abilities, count)
    accuracy = _right_or_wrong(item, category, abilities)
    if isnan(residual):
        return accuracy, Factor(filled(1.0), filled(0.0), filled(0.0))
    return accuracy, _tilted(item.time_slope * abilities + item.time_intercept, pseudo_time(item, category, residual))


@inline_kernel
def _right_or_wrong(item: Record, category: int, abilities: Lanes) -> Factor:
    sign = 2.0 * category - 1.0
    odds_against = exponential(item.discrimination * sign * (item.difficulty - abilities))
    rise = 1.0 / (1.0 + odds_against)
    fall = odds_against * rise
    if item.guessing == 0.0 and item.upper == 1.0:
        return Factor(rise, sign * fall, rise * fall)
    span = item.upper - item.guessing
    floor, other_floor = (item.guessing, 1.0 - item.upper) if category else (1.0 - item.upper, item.guessing)
    chance = floor + span * rise
    slope = span * rise * fall
    return Factor(chance, sign * slope / chance, slope / chance * slope / (other_floor + span * fall))


@inline_kernel
def _tilted(z: Lanes, u: float) -> Factor:
    """The tilted uniform of `special`, at the pseudo-time u."""
    size = maximum(maximum(z, 0.0 - z), _LEAST_TILT)
    tail = exponential(0.0 - size)
    scale, reciprocal = 1.0 / (1.0 - tail), 1.0 / size
    density = exponential(u * z - maximum(z, 0.0)) * size * scale
    mean = if_above(z, 0.0, scale - reciprocal, reciprocal - tail * scale)
    variance = reciprocal * reciprocal - tail * scale * scale
    mean = if_above(SERIES_BELOW, size, tilted_mean_near_zero(z), mean)
    return Factor(density, u - mean, if_above(SERIES_BELOW, size, tilted_variance_near_zero(z), variance))


@kernel
def _factors_in_turn(
    item: Record, category: int, residual: float, abilities: Lanes, count: int
) -> tuple[Factor, Factor]:
    accuracy = time = Factor(filled(1.0), filled(0.0), filled(0.0))
    for lane in range(count):
        ability = in_lane(abilities, lane)
        chance, by_x = probability_and_slope(item, category, ability)
        on_x, on_y = information_parts(item, ability)
        accuracy = _with_lane(accuracy, lane, chance, by_x, on_x)
        if not isnan(residual):
            density = time_density(item, category, residual, ability)
            time = _with_lane(time, lane, density, time_score(item, category, residual, ability), on_y)
    return accuracy, time


@inline_kernel
def _with_lane(factor: Factor, lane: int, density: float, score: float, information: float) -> Factor:
    return Factor(
        with_lane(factor.density, lane, density),
        with_lane(factor.score, lane, score),
        with_lane(factor.information, lane, information),
    )
