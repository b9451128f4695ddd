"""The marginal likelihood of a sample and its derivatives, by quadrature over a standard normal ability z.

Whatever its model, an item has five *coefficients*, in which the likelihood is well behaved even at a slope of 0:

    x = SLOPE·z + INTERCEPT,    y = TIME_SLOPE·z + TIME_INTERCEPT,    guessing = logistic(GUESSING)

A response's log density is a curve over z that depends only on its *cell* (item, category, timed or not), plus its
*pull* times y. The curves are tabulated once for all responses, so a response costs one row of additions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, isnan, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.items import Item
from tempocat.bank.models import GPCM, log_probability, parameters, probability, scored_on_time, time_factor
from tempocat.bank.models.special import logistic, tilted_log_normaliser, tilted_mean, tilted_variance
from tempocat.compiled import Floats, Ints, Records, aligned_zeros, kernel, vector_kernel

SLOPE, INTERCEPT, TIME_SLOPE, TIME_INTERCEPT, GUESSING = range(5)
COEFFICIENTS = 5
ACCURACY, TIME = slice(SLOPE, INTERCEPT + 1), slice(TIME_SLOPE, TIME_INTERCEPT + 1)
BY_X, BY_Y, BY_GUESSING = range(3)

_REACH = 6.0
_FEWEST_NODES, _MOST_NODES = 48, 400
_WIDEST_SPACING = 1.5  # in posterior SDs; an even grid then integrates a normal curve to 3e-4
_NEGLIGIBLE = -25.0  # a log posterior this far below its peak counts as 0


class Cells(NamedTuple):
    """A sample as the kernels read it. A cell is a flat index into (items, categories, timed)."""

    starts: Ints
    cell: NDArray[np.uint32]
    pull: Floats
    """Empty if no response has a time."""


class Curves(NamedTuple):
    """The model at one set of coefficients. The last axis of each table runs over the nodes."""

    nodes: Floats
    log_prior: Floats
    log_density: Floats
    """(cells, nodes), without the pull."""
    time_slope: Floats
    """(cells,)"""
    derivative: Floats
    """(3, items, categories, nodes): of the log density, BY_X, BY_Y (without the pull) and BY_GUESSING."""
    time_information: Floats
    """(items, categories, nodes)"""


class ExpectedCounts(NamedTuple):
    """What the persons' posteriors add up to: the E step."""

    counts: Floats
    """(cells, nodes): the expected number of responses."""
    pull: Floats
    """(cells, 2): the total of pull·E(z), and of pull."""
    mean: Floats
    variance: Floats
    """Of each person's z."""


class Posteriors(NamedTuple):
    """Of each person's z."""

    mean: Floats
    variance: Floats
    draw: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Evaluation:
    log_likelihood: float
    gradient: Floats
    """(items, 5)"""
    information: Floats
    """(items, 5, 5): what the responses would say about the coefficients if abilities were known."""
    curves: Curves
    tally: ExpectedCounts


class Likelihood:
    """The likelihood of `sample` under the models of `items`. Their own slopes and difficulties play no part."""

    def __init__(self, sample: ResponseSample, items: Sequence[Item]) -> None:
        self.sample = sample
        # With a = 1 and b = 0 the model kernels take x in place of ability, once steps are in units of x too.
        self._rows = rows = parameters(items)
        rows["levels"] *= np.where(rows["model"] >= GPCM, rows["discrimination"], 1.0)[:, None]
        rows["discrimination"], rows["difficulty"] = 1.0, 0.0
        self._categories = int(rows["categories"].max())
        pull = np.zeros(0 if np.isnan(sample.residual).all() else len(sample))
        self.cells = Cells(sample.starts, np.empty(len(sample), np.uint32), pull)
        _locate(rows, self._categories, sample.item, sample.category, sample.residual, self.cells)

    def nodes_needed(self, coefficients: Floats) -> int:
        """Enough for the narrowest posterior that nearly anyone's items could give."""
        levels = np.where(self._rows["model"] >= GPCM, self._rows["categories"] - 1, abs(self._rows["levels"]).max(1))
        peak = (coefficients[:, SLOPE] ** 2 / 4 + coefficients[:, TIME_SLOPE] ** 2 / 12) * np.maximum(levels, 1) ** 2
        precision = 1 + np.quantile(np.add.reduceat(peak[self.sample.item], self.sample.starts[:-1]), 0.99)
        vectors = np.ceil(2 * _REACH * np.sqrt(precision) / _WIDEST_SPACING / 8)
        return int(np.clip(8 * vectors, _FEWEST_NODES, _MOST_NODES))

    def evaluate(self, coefficients: Floats, nodes: int, precision: float = 1.0) -> Evaluation:
        """Integrate over z, whose prior has mean 0 and this precision."""
        curves, persons = self.curves(coefficients, nodes, precision), self.sample.persons
        counts = aligned_zeros(curves.log_density.shape, float)
        tally = ExpectedCounts(counts, np.zeros((len(counts), 2)), np.empty(persons), np.empty(persons))
        total = _tally(self.cells, curves, aligned_zeros((nodes,), float), tally)
        total += float(self._per_item(tally.pull)[:, 1] @ coefficients[:, TIME_INTERCEPT])
        return Evaluation(total, self.gradient(curves, tally), self.information(curves, tally), curves, tally)

    def posteriors(self, curves: Curves, quantiles: Floats | float = 0.5) -> Posteriors:
        """Each person's draw is the node at their quantile."""
        found = Posteriors(*np.zeros((3, self.sample.persons)))
        found.draw[:] = quantiles
        _describe(self.cells, curves, aligned_zeros(curves.nodes.shape, float), found)
        return found

    def curves(self, coefficients: Floats, nodes: int, precision: float = 1.0) -> Curves:
        z = np.linspace(-_REACH, _REACH, nodes)
        log_prior = -precision * z * z / 2
        log_prior -= np.log(np.exp(log_prior).sum())
        shape = (len(self._rows), self._categories, nodes)
        time_slope = np.repeat(coefficients[:, TIME_SLOPE], 2 * self._categories)
        densities, derivatives = aligned_zeros((len(time_slope), nodes), float), aligned_zeros((3, *shape), float)
        curves = Curves(z, log_prior, densities, time_slope, derivatives, np.zeros(shape))
        _tabulate(self._rows, coefficients, curves)
        return curves

    def gradient(self, curves: Curves, tally: ExpectedCounts) -> Floats:
        """Of the expected log-likelihood; with the tally of the same curves, also of the marginal one (Fisher)."""
        untimed, timed = self._counts(tally)
        counts, line = untimed + timed, np.vander(curves.nodes, 2)
        gradient = np.empty((len(self._rows), COEFFICIENTS))
        gradient[:, ACCURACY] = _over_categories(counts, curves.derivative[BY_X]) @ line
        gradient[:, TIME] = _over_categories(timed, curves.derivative[BY_Y]) @ line + self._per_item(tally.pull)
        gradient[:, GUESSING] = _over_categories(counts, curves.derivative[BY_GUESSING]).sum(axis=1)
        return gradient

    def information(self, curves: Curves, tally: ExpectedCounts) -> Floats:
        """Expected under these curves, for the abilities in the tally."""
        untimed, timed = self._counts(tally)
        expected = (untimed + timed).sum(axis=1, keepdims=True) * np.exp(curves.log_density[::2]).reshape(timed.shape)
        by_x, by_guessing = curves.derivative[BY_X], curves.derivative[BY_GUESSING]
        line = np.vander(curves.nodes, 2)
        square = line[:, :, None] * line[:, None, :]
        information = np.zeros((len(self._rows), COEFFICIENTS, COEFFICIENTS))
        information[:, ACCURACY, ACCURACY] = np.tensordot(_over_categories(expected * by_x, by_x), square, 1)
        information[:, TIME, TIME] = np.tensordot(_over_categories(timed, curves.time_information), square, 1)
        guessed = expected * by_guessing
        information[:, ACCURACY, GUESSING] = information[:, GUESSING, ACCURACY] = _over_categories(guessed, by_x) @ line
        information[:, GUESSING, GUESSING] = _over_categories(guessed, by_guessing).sum(axis=1)
        return information

    def _counts(self, tally: ExpectedCounts) -> tuple[Floats, Floats]:
        counts = tally.counts.reshape(len(self._rows), self._categories, 2, -1)
        return counts[:, :, 0], counts[:, :, 1]

    def _per_item(self, cells: Floats) -> Floats:
        return np.asarray(cells.reshape(len(self._rows), 2 * self._categories, -1).sum(axis=1))


def _over_categories(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("icq,icq->iq", first, second))


@kernel
def _locate(
    items: Records, categories: int, item: NDArray[np.int32], category: NDArray[np.int8], residual: Floats, out: Cells
) -> None:
    for response in range(len(item)):
        timed = scored_on_time(items[item[response]]) and not isnan(residual[response])
        out.cell[response] = 2 * (item[response] * categories + category[response]) + timed
        if timed:
            answer: int = np.int64(category[response])  # type: ignore[assignment]
            u, credit = time_factor(items[item[response]], answer, residual[response])
            out.pull[response] = u * credit


@kernel
def _tabulate(items: Records, coefficients: Floats, out: Curves) -> None:
    for index, item in enumerate(items):
        item.guessing = logistic(coefficients[index, GUESSING])
        for category in range(item.categories):
            cell = 2 * (index * out.derivative.shape[2] + category)
            credit = time_factor(item, category, 0.0)[1]
            for node, z in enumerate(out.nodes):
                x = coefficients[index, SLOPE] * z + coefficients[index, INTERCEPT]
                log_chance, out.derivative[BY_X, index, category, node] = log_probability(item, category, x)
                out.log_density[cell, node] = log_chance
                if item.guessing > 0.0:
                    odds = probability(item, 0, x) / probability(item, 1, x) if category else -1.0
                    out.derivative[BY_GUESSING, index, category, node] = item.guessing * odds
                if scored_on_time(item):
                    tilt = credit * (coefficients[index, TIME_SLOPE] * z + coefficients[index, TIME_INTERCEPT])
                    out.log_density[cell + 1, node] = log_chance - tilted_log_normaliser(tilt)
                    out.derivative[BY_Y, index, category, node] = -credit * tilted_mean(tilt)
                    out.time_information[index, category, node] = credit * credit * tilted_variance(tilt)


@vector_kernel
def posterior(cells: Cells, curves: Curves, person: int, out: Floats) -> tuple[float, float, float]:
    """Fill `out` with a person's posterior. Returns its mean and variance, and the log of its normaliser."""
    first, last = cells.starts[person], cells.starts[person + 1]
    cell, pull, table, nodes = cells.cell[first:last], cells.pull[first:last], curves.log_density, curves.nodes
    tilt = 0.0
    for response in range(len(pull)):
        tilt += pull[response] * curves.time_slope[cell[response]]
    for node in range(len(out)):
        out[node] = curves.log_prior[node] + tilt * nodes[node]
    for response in range(len(cell) % 4):
        for node in range(len(out)):
            out[node] += table[cell[response], node]
    for response in range(len(cell) % 4, len(cell), 4):  # four curves for each load and store of `out`
        a, b, c, d = cell[response], cell[response + 1], cell[response + 2], cell[response + 3]
        for node in range(len(out)):
            out[node] += (table[a, node] + table[b, node]) + (table[c, node] + table[d, node])
    peak, total, mean, square = -np.inf, 0.0, 0.0, 0.0
    for node in range(len(out)):
        peak = max(peak, out[node])
    for node in range(len(out)):
        out[node] = exp(out[node] - peak) if out[node] - peak > _NEGLIGIBLE else 0.0
    for node in range(len(out)):
        total += out[node]
        mean += out[node] * nodes[node]
        square += out[node] * nodes[node] * nodes[node]
    scale = 1 / total
    for node in range(len(out)):
        out[node] *= scale
    return mean * scale, max(square * scale - (mean * scale) ** 2, 0.0), peak + log(total)


@kernel
def _describe(cells: Cells, curves: Curves, weights: Floats, out: Posteriors) -> None:
    """The draws come in as quantiles."""
    for person in range(len(out.draw)):
        out.mean[person], out.variance[person], _ = posterior(cells, curves, person, weights)
        node, left = 0, out.draw[person]
        while left >= weights[node] and node + 1 < len(weights):
            node, left = node + 1, left - weights[node]
        out.draw[person] = curves.nodes[node]


@vector_kernel
def _tally(cells: Cells, curves: Curves, weights: Floats, out: ExpectedCounts) -> float:
    total, counts = 0.0, out.counts
    for person in range(len(out.mean)):
        mean, out.variance[person], log_normaliser = posterior(cells, curves, person, weights)
        out.mean[person] = mean
        total += log_normaliser
        first, last = cells.starts[person], cells.starts[person + 1]
        own, pull = cells.cell[first:last], cells.pull[first:last]
        for response in range(len(pull)):
            out.pull[own[response], 0] += pull[response] * mean
            out.pull[own[response], 1] += pull[response]
        low, high = len(weights), 0
        for node in range(len(weights)):
            low, high = (min(low, node), max(high, node)) if weights[node] else (low, high)
        low, high = low // 8 * 8, high // 8 * 8 + 8  # whole vectors, without the negligible tails
        mass = weights[low:high]
        for cell in own:
            row = counts[cell, low:high]
            for node in range(len(mass)):
                row[node] += mass[node]
    return total
