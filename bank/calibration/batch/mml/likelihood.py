"""The marginal likelihood of a sample and its derivatives, by quadrature over a standard normal ability z.

The items' coefficients, cells and time statistics are defined in `bank/models/coefficients.py`. Each cell's curve is
tabulated once for all responses, so a response costs one row of additions.

If nobody chose a category of a partial-credit item, the likelihood has no maximum. Such a category gets half a
response, from a person of whom nothing else is known, which keeps the item's steps finite and in order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import factorial, isnan, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.items import Item
from tempocat.bank.models import scored_on_time
from tempocat.bank.models.coefficients import (
    ACCURACY,
    BY_GUESSING,
    BY_THRESHOLDS,
    BY_X,
    BY_Y,
    GUESSING,
    THRESHOLDS,
    TIME,
    TIME_INTERCEPT,
    TIME_SLOPE,
    Curves,
    ordered_share,
    peak_information,
    standardised,
    step_counts,
    tabulate_curves,
    time_statistic,
)
from tempocat.compiled import Floats, Ints, Records, aligned_zeros, kernel, vector_kernel

_GRID_LIMIT = 6.0  # the grid runs this many SDs either side of 0
_FEWEST_NODES, _MOST_NODES = 48, 400
_WIDEST_SPACING = 1.5  # in posterior SDs; an even grid then integrates a normal curve to 3e-4
_NEGLIGIBLE = -25.0  # a log posterior this far below its peak counts as 0
_EXP_SERIES = np.array([1 / factorial(power) for power in reversed(range(13))])
PSEUDO_COUNT = 0.5


class ResponseIndex(NamedTuple):
    """A sample as the kernels read it. Person p gave the responses `starts[p]:starts[p + 1]`."""

    starts: Ints
    cell: NDArray[np.uint32]
    time_statistic: Floats
    """Empty if no response has a time."""


class ExpectedCounts(NamedTuple):
    """What the persons' posteriors add up to: the E step."""

    counts: Floats
    """(cells, nodes): the expected number of responses."""
    time_statistic: Floats
    """(cells, 2): the totals of the time statistic times E(z), and of the time statistic."""
    mean: Floats
    variance: Floats
    """The posterior mean and variance of each person's z."""


class Posteriors(NamedTuple):
    """The mean and variance of each person's posterior for z, and one draw from it."""

    mean: Floats
    variance: Floats
    draw: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Evaluation:
    """The marginal log-likelihood at one set of coefficients, with its derivatives."""

    log_likelihood: float
    pseudo_log_likelihood: float
    """What the half responses of unused categories add. The derivatives and the counts include them."""
    gradient: Floats
    """(items, coefficients)"""
    information: Floats
    """(items, coefficients, coefficients): what the responses would say if abilities were known."""
    curves: Curves
    expected: ExpectedCounts


class Likelihood:
    """The likelihood of `sample` under the models of `items`. Their own slopes and difficulties play no part."""

    def __init__(self, sample: ResponseSample, items: Sequence[Item]) -> None:
        self.sample = sample
        self._rows = rows = standardised(items)
        self.step_counts = step_counts(rows)
        """Each item's number of thresholds."""
        self._categories = int(rows["categories"].max())
        statistics = np.zeros(0 if np.isnan(sample.residual).all() else len(sample))
        self.index = ResponseIndex(sample.starts, np.empty(len(sample), np.uint32), statistics)
        _index_responses(rows, self._categories, sample.item, sample.category, sample.residual, self.index)
        estimated = np.array([item.is_partial_credit and item.discrimination is None for item in items])
        self._unused_cells = np.empty(0, np.int64)
        if estimated.any():
            possible = np.arange(self._categories) < (rows["categories"] * estimated)[:, None]
            self._unused_cells = 2 * np.flatnonzero(possible & (sample.category_counts[:, : self._categories] == 0))

    def feasible_share(self, coefficients: Floats, change: Floats) -> float:
        """The share of a change in the coefficients, at most 1, after which the models are still valid."""
        return ordered_share(self._rows, coefficients, change)

    def nodes_needed(self, coefficients: Floats) -> int:
        """The size of a grid that is fine enough for the narrowest posteriors of 99% of the persons."""
        peak = peak_information(self._rows, coefficients)
        precision = 1 + np.quantile(np.add.reduceat(peak[self.sample.item], self.sample.starts[:-1]), 0.99)
        vectors = np.ceil(2 * _GRID_LIMIT * np.sqrt(precision) / _WIDEST_SPACING / 8)
        return int(np.clip(8 * vectors, _FEWEST_NODES, _MOST_NODES))

    def evaluate(self, coefficients: Floats, nodes: int, precision: float = 1.0) -> Evaluation:
        """Integrate over z, whose prior has mean 0 and this precision."""
        curves = self.curves(coefficients, nodes, precision)
        persons = self.sample.persons
        counts = aligned_zeros(curves.log_density.shape, float)
        expected = ExpectedCounts(counts, np.zeros((len(counts), 2)), np.empty(persons), np.empty(persons))
        total = _add_expected_counts(self.index, curves, aligned_zeros((nodes,), float), expected)
        total += float(self._per_item(expected.time_statistic)[:, 1] @ coefficients[:, TIME_INTERCEPT])
        joint = np.exp(curves.log_density[self._unused_cells] + curves.log_prior) + 1e-300
        counts[self._unused_cells] = PSEUDO_COUNT * joint / joint.sum(axis=1, keepdims=True)
        return Evaluation(
            log_likelihood=total,
            pseudo_log_likelihood=PSEUDO_COUNT * float(np.log(joint.sum(axis=1)).sum()),
            gradient=self.gradient(curves, expected),
            information=self.information(curves, expected),
            curves=curves,
            expected=expected,
        )

    def posteriors(self, curves: Curves, quantiles: Floats | float = 0.5) -> Posteriors:
        """Each person's posterior. The draw is the node at the person's entry in `quantiles`."""
        found = Posteriors(*np.zeros((3, self.sample.persons)))
        found.draw[:] = quantiles
        _summarise_posteriors(self.index, curves, aligned_zeros(curves.nodes.shape, float), found)
        return found

    def posterior_table(self, curves: Curves) -> Floats:
        """(persons, nodes): each person's whole posterior."""
        table = aligned_zeros((self.sample.persons, len(curves.nodes)), float)
        _fill_posteriors(self.index, curves, table)
        return table

    def curves(self, coefficients: Floats, nodes: int, precision: float = 1.0) -> Curves:
        """Tabulate the models on a grid of this many nodes, under a prior for z with this precision."""
        z = np.linspace(-_GRID_LIMIT, _GRID_LIMIT, nodes)
        log_prior = -precision * z * z / 2
        log_prior -= np.log(np.exp(log_prior).sum())
        shape = (len(self._rows), self._categories, nodes)
        time_slope = np.repeat(coefficients[:, TIME_SLOPE], 2 * self._categories)
        densities = aligned_zeros((len(time_slope), nodes), float)
        derivatives = aligned_zeros((BY_THRESHOLDS + coefficients.shape[1] - THRESHOLDS, *shape), float)
        curves = Curves(z, log_prior, densities, time_slope, derivatives, np.zeros(shape))
        tabulate_curves(self._rows, coefficients, np.empty(self._categories), curves)
        return curves

    def gradient(self, curves: Curves, expected: ExpectedCounts) -> Floats:
        """The gradient of the expected log-likelihood in the coefficients.

        If the counts come from the same curves, it is also that of the marginal log-likelihood (Fisher's identity).
        """
        untimed, timed = self._counts(expected)
        counts = untimed + timed
        line = np.vander(curves.nodes, 2)
        by_threshold = curves.derivative[BY_THRESHOLDS:]
        gradient = np.empty((len(self._rows), THRESHOLDS + len(by_threshold)))
        gradient[:, ACCURACY] = _over_categories(counts, curves.derivative[BY_X]) @ line
        gradient[:, TIME] = _over_categories(timed, curves.derivative[BY_Y]) @ line
        gradient[:, TIME] += self._per_item(expected.time_statistic)
        gradient[:, GUESSING] = _over_categories(counts, curves.derivative[BY_GUESSING]).sum(axis=1)
        gradient[:, THRESHOLDS:] = np.einsum("icq,kicq->ik", counts, by_threshold)
        return gradient

    def information(self, curves: Curves, expected: ExpectedCounts) -> Floats:
        """Each item's Fisher information on its coefficients, if abilities were known to be as in `expected`."""
        untimed, timed = self._counts(expected)
        modelled = (untimed + timed).sum(axis=1, keepdims=True) * np.exp(curves.log_density[::2]).reshape(timed.shape)
        by_x, by_guessing = curves.derivative[BY_X], curves.derivative[BY_GUESSING]
        line = np.vander(curves.nodes, 2)
        square = line[:, :, None] * line[:, None, :]
        by_threshold = curves.derivative[BY_THRESHOLDS:]
        size = THRESHOLDS + len(by_threshold)
        information = np.zeros((len(self._rows), size, size))
        information[:, ACCURACY, ACCURACY] = np.tensordot(_over_categories(modelled * by_x, by_x), square, 1)
        information[:, TIME, TIME] = np.tensordot(_over_categories(timed, curves.time_information), square, 1)
        guessed = modelled * by_guessing
        information[:, ACCURACY, GUESSING] = information[:, GUESSING, ACCURACY] = _over_categories(guessed, by_x) @ line
        information[:, GUESSING, GUESSING] = _over_categories(guessed, by_guessing).sum(axis=1)
        weighted = modelled * by_threshold
        information[:, THRESHOLDS:, THRESHOLDS:] = np.einsum("kicq,licq->ikl", weighted, by_threshold)
        information[:, THRESHOLDS:, ACCURACY] = np.einsum("kicq,icq->ikq", weighted, by_x) @ line
        information[:, ACCURACY, THRESHOLDS:] = information[:, THRESHOLDS:, ACCURACY].swapaxes(1, 2)
        return information

    def _counts(self, expected: ExpectedCounts) -> tuple[Floats, Floats]:
        """The expected counts of untimed and of timed responses, each as (items, categories, nodes)."""
        counts = expected.counts.reshape(len(self._rows), self._categories, 2, -1)
        return counts[:, :, 0], counts[:, :, 1]

    def _per_item(self, cells: Floats) -> Floats:
        return np.asarray(cells.reshape(len(self._rows), 2 * self._categories, -1).sum(axis=1))


def _over_categories(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("icq,icq->iq", first, second))


@kernel
def _index_responses(
    items: Records,
    categories: int,
    item: NDArray[np.int32],
    category: NDArray[np.int8],
    residual: Floats,
    out: ResponseIndex,
) -> None:
    for response in range(len(item)):
        timed = scored_on_time(items[item[response]]) and not isnan(residual[response])
        out.cell[response] = 2 * (item[response] * categories + category[response]) + timed
        if timed:
            answer: int = np.int64(category[response])  # type: ignore[assignment]
            out.time_statistic[response] = time_statistic(items[item[response]], answer, residual[response])


@vector_kernel
def _relative_weight(x: float) -> float:
    """exp(x) for x ≤ 0, to 13 digits, or 0 if that is negligible. Unlike the library's, it vectorises."""
    power = 0.0
    for coefficient in _EXP_SERIES:
        power = power * (x / 64) + coefficient
    for _ in range(6):
        power *= power
    return power if x > _NEGLIGIBLE else 0.0


@vector_kernel
def posterior(index: ResponseIndex, curves: Curves, person: int, out: Floats) -> tuple[float, float, float]:
    """Fill `out` with a person's posterior. Returns its mean and variance, and the log of its normaliser."""
    first = index.starts[person]
    last = index.starts[person + 1]
    cell = index.cell[first:last]
    statistics = index.time_statistic[first:last]
    table = curves.log_density
    nodes = curves.nodes
    tilt = 0.0
    for response in range(len(statistics)):
        tilt += statistics[response] * curves.time_slope[cell[response]]
    for node in range(len(out)):
        out[node] = curves.log_prior[node] + tilt * nodes[node]
    for response in range(len(cell) % 4):
        for node in range(len(out)):
            out[node] += table[cell[response], node]
    for response in range(len(cell) % 4, len(cell), 4):  # four curves for each load and store of `out`
        a = cell[response]
        b = cell[response + 1]
        c = cell[response + 2]
        d = cell[response + 3]
        for node in range(len(out)):
            out[node] += (table[a, node] + table[b, node]) + (table[c, node] + table[d, node])
    peak = -np.inf
    total = 0.0
    mean = 0.0
    square = 0.0
    for node in range(len(out)):
        peak = max(peak, out[node])
    for node in range(len(out)):
        out[node] = _relative_weight(out[node] - peak)
    for node in range(len(out)):
        total += out[node]
        mean += out[node] * nodes[node]
        square += out[node] * nodes[node] * nodes[node]
    scale = 1 / total
    for node in range(len(out)):
        out[node] *= scale
    return mean * scale, max(square * scale - (mean * scale) ** 2, 0.0), peak + log(total)


@kernel
def _fill_posteriors(index: ResponseIndex, curves: Curves, out: Floats) -> None:
    for person in range(len(out)):
        posterior(index, curves, person, out[person])


@kernel
def _summarise_posteriors(index: ResponseIndex, curves: Curves, weights: Floats, out: Posteriors) -> None:
    """Fill `out`, whose `draw` holds each person's quantile on entry."""
    for person in range(len(out.draw)):
        out.mean[person], out.variance[person], _ = posterior(index, curves, person, weights)
        node = 0
        left = out.draw[person]
        while left >= weights[node] and node + 1 < len(weights):
            node, left = node + 1, left - weights[node]
        out.draw[person] = curves.nodes[node]


@vector_kernel
def _add_expected_counts(index: ResponseIndex, curves: Curves, weights: Floats, out: ExpectedCounts) -> float:
    """The E step. Returns the marginal log-likelihood, without the time intercepts' term."""
    total, counts = 0.0, out.counts
    for person in range(len(out.mean)):
        mean, out.variance[person], log_normaliser = posterior(index, curves, person, weights)
        out.mean[person] = mean
        total += log_normaliser
        first = index.starts[person]
        last = index.starts[person + 1]
        own, statistics = index.cell[first:last], index.time_statistic[first:last]
        for response in range(len(statistics)):
            out.time_statistic[own[response], 0] += statistics[response] * mean
            out.time_statistic[own[response], 1] += statistics[response]
        low = len(weights)
        high = 0
        for node in range(len(weights)):
            low, high = (min(low, node), max(high, node)) if weights[node] else (low, high)
        low, high = low // 8 * 8, high // 8 * 8 + 8  # whole vectors, without the negligible tails
        mass = weights[low:high]
        for cell in own:
            row = counts[cell, low:high]
            for node in range(len(mass)):
                row[node] += mass[node]
    return total
