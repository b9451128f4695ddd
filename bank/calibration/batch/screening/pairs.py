"""Locally dependent pairs: items whose answers agree more than ability explains, as when a question is entered twice.

The measure is Yen's Q3, the correlation of two items' residuals. A fit can hide a pair from it by making both slopes so
steep that the pair defines the ability, so copies are first looked for without a model, and then pairs under a cap on
the slopes.
"""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from tempocat.bank.calibration.batch.estimates import without_estimates
from tempocat.bank.calibration.batch.families import Solution, Solver
from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.calibration.batch.screening.copies import COPIED, alike_pairs, chance_of_agreeing
from tempocat.bank.items import Item, Status
from tempocat.bank.models.coefficients import GUESSING, SLOPE, Curves
from tempocat.compiled import Floats, Ints, compiled
from tempocat.compiled.lanes import WIDTH, add_to, load

_DEPENDENT, _REPEATED = 0.2, 0.6  # Q3
_INFLATED = 4 / 3  # a slope with the other item in the bank, over the slope without it
_FALSE_ALARMS = 0.01  # the chance that any pair of independent items is beyond chance
_ENOUGH_RESPONSES = 1000  # of one item
_FEWEST_SHARED = 15  # persons, for two items to show as copies


@dataclass(frozen=True, slots=True)
class DependentPair:
    """Two items by their positions in the inputs. If one must be rejected, it is the second."""

    first: int
    second: int
    correlation: float


def dependent_pairs(solution: Solution) -> tuple[list[DependentPair], list[DependentPair]]:
    """The pairs that can stay in one bank, and the *repeats*, which cannot.

    A repeat's items are nearly one question, or its second item inflates the slope of the first.
    """
    inputs, coefficients = solution.inputs, solution.fit.coefficients
    slopes = abs(coefficients[:, SLOPE])
    alike = [pair for pair in _ordered(inputs, alike_pairs(inputs.sample, slopes)) if not inputs.anchored[pair.second]]
    if copies := [pair for pair in alike if pair.correlation > COPIED]:
        seconds = {pair.second for pair in copies}
        return [], [pair for pair in copies if pair.first not in seconds]  # each is named with the item that stays
    cap = np.clip(1.5 * np.median(slopes), 1.5, 3.0)
    steep = (slopes > cap) & ~inputs.anchored
    capped = coefficients.copy()
    capped[steep] *= (cap / slopes[steep])[:, None]
    capped[:, GUESSING] = coefficients[:, GUESSING]
    if not (suspects := _correlated(solution, capped)) and not alike:
        return [], []
    suspects = [pair for pair in suspects if not inputs.anchored[pair.second]]
    repeats = [pair for pair in suspects if pair.correlation > _REPEATED]
    doubtful = [pair for pair in suspects if steep[pair.first] or steep[pair.second]] or alike
    if not repeats and doubtful:
        apart = Solver(without_repeats(inputs, doubtful)).solve(solution.family).fit.coefficients[:, SLOPE]
        repeats = [pair for pair in doubtful if slopes[pair.first] > max(cap, _INFLATED * abs(apart[pair.first]))]
    return _correlated(solution, coefficients), repeats


def without_repeats(inputs: CalibrationInputs, repeats: list[DependentPair]) -> CalibrationInputs:
    """The same items, less each answer to a pair's second item by someone who also answered its first."""
    if not repeats:
        return inputs
    sample = inputs.sample
    person = sample.by_response(np.arange(sample.persons))
    kept = np.ones(len(sample), bool)
    for pair in repeats:
        second = np.flatnonzero(sample.item == pair.second)
        kept[second] &= ~np.isin(person[second], person[sample.item == pair.first])
    return CalibrationInputs(inputs.items, sample.where(kept))


def with_pairs_noted(
    inputs: CalibrationInputs, items: list[Item], pairs: list[DependentPair], repeats: list[DependentPair]
) -> list[Item]:
    """Each repeat's second item is rejected. In the other pairs, each estimated item's note names its partner."""
    items = list(items)
    for pair in repeats:
        note = f"locally dependent on {items[pair.first].id}: nearly the same question, which would count twice"
        items[pair.second] = without_estimates(replace(items[pair.second], status=Status.REJECTED, note=note))
    for pair in pairs:
        for one, other in ((pair.first, pair.second), (pair.second, pair.first)):
            if not inputs.anchored[one] and not items[one].note:
                items[one] = replace(items[one], note=f"locally dependent on {items[other].id}: make them enemies")
    return items


def _correlated(solution: Solution, coefficients: Floats) -> list[DependentPair]:
    """Each item's most correlated partner, if Q3 is both large and beyond chance.

    In a small sample not even a Q3 of 1 is many errors above 0, so likely copies are tested on their answers too.
    """
    inputs, sample, likelihood = solution.inputs, solution.inputs.sample, solution.fit.likelihood
    curves = likelihood.curves(coefficients, solution.fit.nodes)
    abilities = likelihood.posteriors(curves).mean
    places = np.interp(abilities, curves.nodes, np.arange(len(curves.nodes)) * (1 - 1e-9))
    tests = len(inputs.items) * min(len(inputs.items), len(sample) ** 2 / sample.persons / len(inputs.items)) / 2
    critical_z = -ndtri(_FALSE_ALARMS / tests)
    moments = _score_moments(curves, np.array([item.categories for item in inputs.items]))
    partners, correlations, twins, likeness = _partners(
        sample.starts, sample.item, sample.category, places, *moments, critical_z
    )
    for item in np.flatnonzero(likeness > correlations).tolist():
        chances = _chances(curves, len(inputs.items), twins[item])
        # The twin's curve was fitted to these very answers, and few others are near it. So an item is one test.
        if chance_of_agreeing(sample, item, twins[item], chances, places) < _FALSE_ALARMS / len(inputs.items):
            partners[item], correlations[item] = twins[item], likeness[item]
    # An error in a person's ability pushes the residuals of a rising and a falling item the same way.
    same_sign = coefficients[:, SLOPE] * coefficients[partners, SLOPE] > 0
    found = np.flatnonzero((correlations > _DEPENDENT) & same_sign).tolist()
    return _ordered(inputs, {(item, int(partners[item])): float(correlations[item]) for item in found})


def _ordered(inputs: CalibrationInputs, correlations: dict[tuple[int, int], float]) -> list[DependentPair]:
    """Each pair once, with an anchor first, or else the item that has more responses."""
    rank = np.argsort(np.lexsort((-inputs.sample.counts, ~inputs.anchored)))
    pairs = {}
    for items, correlation in correlations.items():
        first, second = sorted(items, key=rank.__getitem__)
        pairs[first, second] = DependentPair(first, second, correlation)
    return list(pairs.values())


def _chances(curves: Curves, item_count: int, items: int | slice) -> Floats:
    """For each of the `items`, the chance of each category at each node."""
    return np.asarray(np.exp(curves.log_density[::2].reshape(item_count, -1, len(curves.nodes))[items]))


def _score_moments(curves: Curves, categories: Ints) -> tuple[Floats, Floats]:
    """The mean and variance of each item's score at each node."""
    chances = _chances(curves, len(categories), slice(None))
    scores = np.arange(chances.shape[1])
    scores = scores * (scores < categories[:, None])
    mean = np.einsum("icq,ic->iq", chances, scores)
    return mean, np.einsum("icq,ic->iq", chances, scores**2) - mean**2


@compiled
def _partners(
    starts: Ints,
    item: NDArray[np.int32],
    category: NDArray[np.int8],
    places: Floats,
    means: Floats,
    variances: Floats,
    critical_z: float,
) -> tuple[Ints, Floats, Ints, Floats]:
    """For each item, the other with the highest Q3 among those `critical_z` errors above 0, and that Q3; then the
    same among the rest whose Q3 is that of a copy. A Q3 of 0 says that there is none.

    `places` has each person's ability in units of nodes. One item is taken at a time, so no table of pairs is needed.
    """
    items = len(means)
    residual, variance = np.empty(len(item), np.float32), np.empty(len(item), np.float32)
    taken = np.zeros(items, np.int64)
    totals = np.zeros(items)
    # Each item's first responses, as a list that runs backwards from `latest` through `earlier`.
    latest = np.full(items, -1)
    earlier = np.empty(len(item), np.int32)
    owner = np.empty(len(item), np.int32)
    for person in range(len(places)):
        node = int(places[person])
        share = places[person] - node
        for response in range(starts[person], starts[person + 1]):
            one = item[response]
            residual[response] = category[response] - (1 - share) * means[one, node] - share * means[one, node + 1]
            variance[response] = variances[one, node]
            totals[one] += residual[response]
            if taken[one] < _ENOUGH_RESPONSES:
                earlier[response] = latest[one]
                owner[response] = person
                latest[one] = response
            taken[one] += 1
    for response, one in enumerate(item):  # under a model that misfits, an item's residuals do not average 0
        residual[response] -= totals[one] / taken[one]

    partners = np.zeros(items, np.int64)
    correlations = np.zeros(items)
    twins, likeness = np.zeros(items, np.int64), np.zeros(items)
    # For each other item: the count, and the sums of xy, x², y², (xy)² and the modelled variance of xy.
    sums = np.zeros((items, WIDTH))
    factors = np.zeros((4, WIDTH))  # what a 1, the other's y, its y² and its variance add to each sum
    factors[0, 0] = factors[2, 3] = 1.0
    met = np.empty(items, np.int64)
    for one in range(items):
        response = latest[one]
        others = 0
        while response >= 0:
            own = np.float64(residual[response])
            factors[1, 1] = own
            factors[0, 2] = factors[2, 4] = own * own
            factors[3, 5] = variance[response]
            by_one, by_y, by_square, by_variance = (
                load(factors[0], 0),
                load(factors[1], 0),
                load(factors[2], 0),
                load(factors[3], 0),
            )
            for beside in range(np.uint64(starts[owner[response]]), np.uint64(starts[owner[response] + 1])):
                other = np.uint32(item[beside])
                if sums[other, 0] == 0:
                    met[others] = other
                    others += 1
                y = np.float64(residual[beside])
                add_to(sums[other], 0, by_one + y * (by_y + y * by_square) + np.float64(variance[beside]) * by_variance)
            response = earlier[response]
        for other in met[:others]:
            # The larger of the observed and the modelled variance keeps one shared surprise from passing for a pair.
            if other != one and sums[other, 1] > critical_z * sqrt(max(sums[other, 4], sums[other, 5])):
                correlation = sums[other, 1] / sqrt(sums[other, 2] * sums[other, 3])
                if correlation > correlations[one]:
                    partners[one], correlations[one] = other, correlation
            elif other != one and sums[other, 0] >= _FEWEST_SHARED and sums[other, 1] > 0.0:
                correlation = sums[other, 1] / sqrt(sums[other, 2] * sums[other, 3])
                if correlation > max(COPIED, likeness[one]):
                    twins[one], likeness[one] = other, correlation
            sums[other] = 0.0
    return partners, correlations, twins, likeness
