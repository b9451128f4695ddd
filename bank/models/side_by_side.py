"""The models for several responses side by side, one in each of the `Lanes`, and each at its own ability.

The responses lie in the columns of a *table*, whose rows only this module reads. They are set one at a time, and then
evaluated a whole set of lanes at a time, at each *point* of a quadrature. Whatever the model, an answer's chance is

    floor + span·logistic(slope·(ability − difficulty)) + listed chance at the point

A right or wrong answer has no listed chances. Any other has only those, which are worked out as it is set.
"""

from math import isnan

from tempocat.bank.models.accuracy import probability
from tempocat.bank.models.rows import is_right_or_wrong
from tempocat.bank.models.times import time_factor
from tempocat.compiled import Floats, Record, aligned_zeros, inline_kernel
from tempocat.compiled.lanes import WIDTH, Lanes, exponential, filled, load, maximum, store

# A table's rows. From `_LISTED` on there is one for each point.
_SLOPE, _DIFFICULTY, _FLOOR, _SPAN, _TILT_SLOPE, _TILT_INTERCEPT, _PSEUDO_TIME, _LISTED = range(8)
_LEAST_TILT = 1e-8  # the time density's closed form is 0/0 without a tilt


def empty_table(responses: int, points: int) -> Floats:
    """A table with room for so many responses, in whole lanes."""
    return aligned_zeros((_LISTED + points, responses + -responses % WIDTH), float)


@inline_kernel
def set_answer(table: Floats, column: int, item: Record, category: int, mean: float, sd: float, points: Floats) -> None:
    """Put an answer in a column, to be evaluated at the abilities mean + sd·points."""
    if is_right_or_wrong(item):
        table[_SLOPE, column] = item.discrimination * (2 * category - 1)
        table[_DIFFICULTY, column] = item.difficulty
        table[_FLOOR, column] = item.guessing * category + (1.0 - item.upper) * (1 - category)
        table[_SPAN, column] = item.upper - item.guessing
        return
    table[_SLOPE, column] = table[_DIFFICULTY, column] = table[_FLOOR, column] = table[_SPAN, column] = 0.0
    for point in range(len(points)):
        table[_LISTED + point, column] = probability(item, category, mean + sd * points[point])


@inline_kernel
def set_time(table: Floats, column: int, item: Record, category: int, residual: float) -> None:
    """Put a residual time in a column. NaN gets no tilt, so its density is the same at every ability."""
    pseudo_time, credit = (0.0, 0.0) if isnan(residual) else time_factor(item, category, residual)
    table[_TILT_SLOPE, column] = credit * item.time_slope
    table[_TILT_INTERCEPT, column] = credit * item.time_intercept
    table[_PSEUDO_TIME, column] = pseudo_time


@inline_kernel
def take_chances(table: Floats, first: int, point: int, ability: Lanes) -> Lanes:
    """The chances of the answers from column `first` on, at a point where the abilities are these.

    It clears the point's listed chances, so each point must be taken exactly once before the next answers are set.
    """
    listed = load(table[_LISTED + point], first)
    store(table[_LISTED + point], first, filled(0.0))
    odds_against = exponential(load(table[_SLOPE], first) * (load(table[_DIFFICULTY], first) - ability))
    return load(table[_FLOOR], first) + load(table[_SPAN], first) / (1.0 + odds_against) + listed


@inline_kernel
def time_densities(table: Floats, first: int, ability: Lanes) -> Lanes:
    """`time_density` of the times from column `first` on, to 7 digits where there is next to no tilt."""
    tilt = load(table[_TILT_SLOPE], first) * ability + load(table[_TILT_INTERCEPT], first)
    size = maximum(maximum(tilt, 0.0 - tilt), _LEAST_TILT)
    scaled = exponential(load(table[_PSEUDO_TIME], first) * tilt - maximum(tilt, 0.0))
    return scaled * size / (1.0 - exponential(0.0 - size))
