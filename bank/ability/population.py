"""Running estimates of the examinees' distribution of ability, by online EM.

`reweigh` serves the drift monitor, which must not blame an abler cohort on the items. Its distribution is normal in
z = (ability − prior mean)/prior SD, so it holds when sessions have priors of their own. `screen` keeps outliers from
calibration, whose own, closer estimate is in `bank.calibration.online.examinees`.
"""

from math import exp, hypot, sqrt

import numpy as np

from tempocat.bank.ability.posterior import HERMITE_POINTS
from tempocat.compiled import Flags, Floats, Record, Records, kernel

_POPULATION = np.dtype([("sessions", np.int64), ("mean", np.float64), ("variance", np.float64)])
_PRIOR_WORTH = 20  # sessions that the prior counts for
_MEMORY = 500  # sessions: short enough to follow a cohort
_LEAST_VARIANCE = 0.1
_OUTLYING = 4.5  # SDs: one in 150,000 of a normal population
_FURTHEST = 4.0  # SDs: one wild session must not widen the population for all the others


def as_the_prior(scales: int = 1) -> Records:
    """A population estimate that has seen no session, and so equals the prior. It is updated in place.

    It has a row for each scale. The functions here then take a row for each scale of each session, in that order.
    """
    return np.array([(0, 0.0, 1.0)] * scales, _POPULATION)


def reweigh(population: Records, sessions: Records, usable: Flags, memory: int = _MEMORY) -> Floats:
    """Each session's quadrature weights with the `population` as its prior. The `usable` sessions update it, in order.

    A session has the fields `prior_mean`, `prior_sd`, `ability`, `standard_error` and `weights`. About the last
    `memory` sessions count.
    """
    weights = sessions["weights"].copy()
    _reweigh(population, sessions, usable, memory, weights)
    return weights


@kernel
def _reweigh(populations: Records, sessions: Records, usable: Flags, memory: int, weights: Floats) -> None:
    for number in range(len(sessions)):
        if not usable[number]:
            continue
        session = sessions[number]
        population = populations[number % len(populations)]
        centre = (session.ability - session.prior_mean) / session.prior_sd
        scale = session.standard_error / session.prior_sd
        at_centre = centre**2 - (centre - population.mean) ** 2 / population.variance
        total = first = second = 0.0
        for point in range(len(HERMITE_POINTS)):
            z = centre + scale * HERMITE_POINTS[point]
            gap = z - population.mean
            weights[number, point] *= exp(min((z * z - gap * gap / population.variance - at_centre) / 2, 200.0))
            share = weights[number, point]
            gap = min(max(gap, -_FURTHEST), _FURTHEST)
            total += share
            first += share * gap
            second += share * gap * gap
        for point in range(len(HERMITE_POINTS)):
            weights[number, point] /= total
        _learn(population, first / total, second / total, memory)


@kernel
def screen(distributions: Records, sessions: Records, usable: Flags, mean: float, sd: float) -> None:
    """Mark as not `usable` the sessions that lie far outside the rest, and update the estimate of the rest.

    One response from such an ability, which comes of a mistaken prior, would outweigh hundreds. The choice rests on
    abilities alone, so it biases no item. `distributions` is in SDs of the test's own prior of this `mean`
    and `sd`. Outliers move it a little, so that a whole group of them is soon taken in.
    """
    for number in range(len(sessions)):
        if not usable[number]:
            continue
        distribution = distributions[number % len(distributions)]
        gap = (sessions[number].ability - mean) / sd - distribution.mean
        distance = hypot(gap, sessions[number].standard_error / sd)
        furthest = _OUTLYING * sqrt(max(distribution.variance, 1.0))
        usable[number] = distance <= furthest
        shrink = min(furthest / distance, 1.0)
        _learn(distribution, shrink * gap, (shrink * distance) ** 2, _MEMORY)


@kernel
def _learn(population: Record, gap: float, square: float, memory: int) -> None:
    """One step of online EM, from a session's expected distance from the mean and the expectation of its square."""
    population.sessions += 1
    rate = 1 / min(population.sessions + _PRIOR_WORTH, memory)
    shift = rate * gap
    population.mean += shift
    population.variance += rate * (square - population.variance) - shift * shift
    population.variance = max(population.variance, _LEAST_VARIANCE)
