"""The chance of each answer, forecast from the same person's earlier responses alone.

This is assumed-density filtering, as in `ability/normal_belief.py`: after each response, the posterior becomes the
normal with its mean and variance. A person's steps must follow one another, so here each lane takes a person.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.ability.normal_belief import LEAST_VARIANCE
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.models.side_by_side import empty_table, set_answer, set_time, take_chances, time_densities
from tempocat.compiled import Floats, Ints, Records, aligned_zeros, inline_kernel, kernel
from tempocat.compiled.lanes import WIDTH, filled, load, maximum, square_root, store

# The rows of a step, which has a column for each person: their belief, and the forecast of their next answer.
_MEAN, _SD, _FORECAST = range(3)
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
    priors = sample.priors
    means = mean + sd * (priors.mean if priors else np.zeros(sample.persons))
    sds = sd * (np.sqrt(priors.variance) if priors else np.ones(sample.persons))
    persons = np.argsort(-np.diff(sample.starts), kind="stable")  # so that those taken together end together
    residual = sample.residual if timed else np.empty(0)
    step = aligned_zeros((_FORECAST + 1, _PERSONS_AT_ONCE), float)
    table = empty_table(_PERSONS_AT_ONCE, len(quadrature.points))
    responses = sample.starts, sample.item, sample.category, residual
    _filter(items, *responses, persons, means, sds, quadrature, step, table, forecasts)
    return forecasts


@kernel
def _filter(
    items: Records,
    starts: Ints,
    item: NDArray[np.int32],
    category: NDArray[np.int8],
    residual: Floats,
    persons: Ints,
    means: Floats,
    sds: Floats,
    quadrature: Quadrature,
    step: Floats,
    table: Floats,
    forecasts: Floats,
) -> None:
    """Fill `forecasts`. `persons` has those with the most responses first, and `residual` is empty without times."""
    for first in range(0, len(persons), _PERSONS_AT_ONCE):
        group = persons[first : first + _PERSONS_AT_ONCE]
        for column, person in enumerate(group):
            step[_MEAN, column] = means[person]
            step[_SD, column] = sds[person]
        active = len(group)
        for position in range(starts[group[0] + 1] - starts[group[0]]):
            while starts[group[active - 1]] + position >= starts[group[active - 1] + 1]:
                active -= 1
            for column in range(active):
                response = np.uint64(starts[np.uint64(group[column])] + position)
                row = items[np.uint32(item[response])]
                answer: int = np.int64(category[response])  # type: ignore[assignment]
                set_answer(table, column, row, answer, step[_MEAN, column], step[_SD, column], quadrature.points)
                if len(residual):
                    set_time(table, column, row, answer, residual[response])
            for column in range(0, active, WIDTH):
                _forecast_and_update(quadrature, len(residual) > 0, step, table, column)
            for column in range(active):
                forecasts[np.uint64(starts[np.uint64(group[column])] + position)] = step[_FORECAST, column]


@inline_kernel
def _forecast_and_update(quadrature: Quadrature, timed: bool, step: Floats, table: Floats, column: int) -> None:
    """Take one step for the persons from `column` on who fill the lanes. `table` has their responses."""
    mean, sd = load(step[_MEAN], column), load(step[_SD], column)
    forecast, total, first, second = filled(0.0), filled(1e-300), filled(0.0), filled(0.0)
    for point, z in enumerate(quadrature.points):
        ability = mean + sd * z
        chance = take_chances(table, column, point, ability)
        mass = quadrature.weights[point] * maximum(quadrature.least_chance, chance)  # NaN stays NaN
        forecast += mass
        if timed:
            mass *= time_densities(table, column, ability)
        total += mass
        first += mass * z
        second += mass * (z * z)
    shift = first / total
    store(step[_FORECAST], column, forecast)
    store(step[_MEAN], column, mean + sd * shift)
    store(step[_SD], column, sd * square_root(maximum(second / total - shift * shift, LEAST_VARIANCE)))
