"""The chance of each answer, forecast from the same person's earlier responses alone.

This is assumed-density filtering, as in `ability/normal_belief.py`: after each response, the posterior becomes the
normal with its mean and variance. A person's steps must follow one another, so here each lane takes a person.
"""

from math import isnan
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.models import is_right_or_wrong, probability, time_factor
from tempocat.compiled import Floats, Ints, Record, Records, aligned_zeros, inline_kernel, kernel
from tempocat.compiled.lanes import WIDTH, Lanes, exponential, filled, load, maximum, square_root, store

_LEAST_VARIANCE = 0.1  # of that before the answer, since a few points cannot resolve a sharper fall
_LEAST_TILT = 1e-8  # the time density's closed form is 0/0 without a tilt
# The rows of a step, which has a column for each person: their belief, their next response, and its forecast.
_MEAN, _SD, _SLOPE, _DIFFICULTY, _FLOOR, _SPAN, _TILT_SLOPE, _TILT_INTERCEPT, _PSEUDO_TIME, _FORECAST = range(10)
_PERSONS_AT_ONCE = 8 * WIDTH


class Quadrature(NamedTuple):
    """How a forecast integrates over a normal belief."""

    points: Floats
    weights: Floats
    least_chance: float
    """Of any answer, at any point."""

    @classmethod
    def of(cls, points: int, least_chance: float) -> Self:
        """Gauss and Hermite's rule."""
        places, weights = np.polynomial.hermite_e.hermegauss(points)
        return cls(places, weights / weights.sum(), least_chance)


def answer_forecasts(
    sample: ResponseSample, items: Records, mean: float, sd: float, quadrature: Quadrature, timed: bool
) -> Floats:
    """For each response, the chance that was forecast for its answer. If `timed`, earlier times inform it too."""
    forecasts = np.empty(len(sample))
    persons = np.argsort(-np.diff(sample.starts), kind="stable")  # so that those taken together end together
    residual = sample.residual if timed else np.empty(0)
    step = aligned_zeros((_FORECAST + 1, _PERSONS_AT_ONCE), float)
    chances = aligned_zeros((len(quadrature.points), _PERSONS_AT_ONCE), float)
    responses = sample.starts, sample.item, sample.category, residual
    _filter(items, *responses, persons, float(mean), float(sd), quadrature, step, chances, forecasts)
    return forecasts


@kernel
def _filter(
    items: Records,
    starts: Ints,
    item: NDArray[np.int32],
    category: NDArray[np.int8],
    residual: Floats,
    persons: Ints,
    mean: float,
    sd: float,
    quadrature: Quadrature,
    step: Floats,
    chances: Floats,
    forecasts: Floats,
) -> None:
    """Fill `forecasts`. `persons` has those with the most responses first, and `residual` is empty without times."""
    for first in range(0, len(persons), _PERSONS_AT_ONCE):
        group = persons[first : first + _PERSONS_AT_ONCE]
        step[_MEAN] = mean
        step[_SD] = sd
        active = len(group)
        for position in range(starts[group[0] + 1] - starts[group[0]]):
            while starts[group[active - 1]] + position >= starts[group[active - 1] + 1]:
                active -= 1
            for column in range(active):
                response = np.uint64(starts[np.uint64(group[column])] + position)
                row = items[np.uint32(item[response])]
                answer: int = np.int64(category[response])  # type: ignore[assignment]
                _set_answer(row, answer, quadrature.points, step, chances, column)
                if len(residual):
                    _set_time(row, answer, residual[response], step, column)
            for column in range(0, active, WIDTH):
                _forecast_and_update(quadrature, len(residual) > 0, step, chances, column)
            for column in range(active):
                forecasts[np.uint64(starts[np.uint64(group[column])] + position)] = step[_FORECAST, column]


@inline_kernel
def _set_answer(item: Record, answer: int, points: Floats, step: Floats, chances: Floats, column: int) -> None:
    """An answer's chance at a point is floor + span·logistic(slope·(ability − difficulty)), plus that in `chances`.

    A right or wrong answer needs only the first, which lanes work out. Any other has only the second.
    """
    if is_right_or_wrong(item):
        step[_SLOPE, column] = item.discrimination * (2 * answer - 1)
        step[_DIFFICULTY, column] = item.difficulty
        step[_FLOOR, column] = item.guessing * answer + (1.0 - item.upper) * (1 - answer)
        step[_SPAN, column] = item.upper - item.guessing
        return
    step[_FLOOR, column] = step[_SPAN, column] = 0.0
    for point in range(len(points)):
        chances[point, column] = probability(item, answer, step[_MEAN, column] + step[_SD, column] * points[point])


@inline_kernel
def _set_time(item: Record, answer: int, residual: float, step: Floats, column: int) -> None:
    """A response without a time gets no tilt, so its density is the same at every ability."""
    pseudo_time, credit = (0.0, 0.0) if isnan(residual) else time_factor(item, answer, residual)
    step[_TILT_SLOPE, column] = credit * item.time_slope
    step[_TILT_INTERCEPT, column] = credit * item.time_intercept
    step[_PSEUDO_TIME, column] = pseudo_time


@inline_kernel
def _forecast_and_update(quadrature: Quadrature, timed: bool, step: Floats, chances: Floats, column: int) -> None:
    """Take one step for the persons from `column` on who fill the lanes, and clear their `chances`."""
    mean, sd = load(step[_MEAN], column), load(step[_SD], column)
    forecast, total, first, second = filled(0.0), filled(1e-300), filled(0.0), filled(0.0)
    for point, z in enumerate(quadrature.points):
        ability = mean + sd * z
        odds_against = exponential(load(step[_SLOPE], column) * (load(step[_DIFFICULTY], column) - ability))
        chance = load(step[_FLOOR], column) + load(step[_SPAN], column) / (1.0 + odds_against)
        mass = quadrature.weights[point] * maximum(chance + load(chances[point], column), quadrature.least_chance)
        store(chances[point], column, filled(0.0))
        forecast += mass
        if timed:
            tilt = load(step[_TILT_SLOPE], column) * ability + load(step[_TILT_INTERCEPT], column)
            mass *= _tilted_density(tilt, load(step[_PSEUDO_TIME], column))
        total += mass
        first += mass * z
        second += mass * (z * z)
    shift = first / total
    store(step[_FORECAST], column, forecast)
    store(step[_MEAN], column, mean + sd * shift)
    store(step[_SD], column, sd * square_root(maximum(second / total - shift * shift, _LEAST_VARIANCE)))


@inline_kernel
def _tilted_density(tilt: Lanes, pseudo_time: Lanes) -> Lanes:
    """`special.tilted_density`, to 7 digits where there is next to no tilt."""
    size = maximum(maximum(tilt, 0.0 - tilt), _LEAST_TILT)
    return exponential(pseudo_time * tilt - maximum(tilt, 0.0)) * size / (1.0 - exponential(0.0 - size))
