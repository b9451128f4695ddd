"""The marginal likelihood of a sample and its derivatives, by quadrature over a standard normal ability z.

The items' coefficients, cells and time statistics are defined in `bank/models/coefficients.py`. Each cell's curve is
tabulated once for all responses, so a response costs at most one row of additions.

If nobody chose a category of a partial-credit item, the likelihood has no maximum. Such a category gets half a
response, from a person of whom nothing else is known, which keeps the item's steps finite and in order.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from math import isnan
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.calibration.batch.mml.bundles import Bundles
from tempocat.bank.calibration.batch.mml.posteriors import (
    Evidence,
    Posteriors,
    add_expected_counts,
    fill_posteriors,
    summarise_posteriors,
)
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
    SLOPE,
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
from tempocat.compiled.lanes import WIDTH

_GRID_LIMIT = 6.0  # the grid runs this many SDs either side of 0
_FEWEST_NODES, _MOST_NODES = 48, 400
_WIDEST_SPACING = 1.5  # in posterior SDs; an even grid then integrates a normal curve to 3e-4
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
    """(cells,): the total of the time statistic times E(z)."""
    mean: Floats
    variance: Floats
    """The posterior mean and variance of each person's z."""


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
        self._bundles = Bundles.of(sample.starts, self.index.cell, 2 * self._categories * len(rows))
        priors = sample.priors
        self._prior_tilt = priors.mean / priors.variance if priors else np.zeros(sample.persons)
        self._prior_bend = (1 - 1 / priors.variance) / 2 if priors else np.zeros(sample.persons)
        """Each person's log prior less the standard normal's is tilt·z + bend·z², and a constant."""
        self._time_totals = sample.by_item(statistics) if len(statistics) else np.zeros(len(rows))
        """Of each item's time statistics."""
        estimated = np.array([item.is_partial_credit and item.discrimination is None for item in items])
        self._unused_cells = np.empty(0, np.int64)
        if estimated.any():
            possible = np.arange(self._categories) < (rows["categories"] * estimated)[:, None]
            self._unused_cells = 2 * np.flatnonzero(possible & (sample.category_counts[:, : self._categories] == 0))
        self._abilities: Floats | None = None
        """The ability at each node, if it is not z itself."""

    def with_abilities(self, abilities: Floats) -> Self:
        """The likelihood in a population that is not normal: a person at each node of z has this ability instead.

        It holds only on a grid of as many nodes, and for coefficients without time slopes.
        """
        changed = copy(self)
        changed._abilities = abilities
        return changed

    def feasible_share(self, coefficients: Floats, change: Floats) -> float:
        """The share of a change in the coefficients, at most 1, after which the models are still valid."""
        return ordered_share(self._rows, coefficients, change) if self.step_counts.any() else 1.0

    def nodes_needed(self, coefficients: Floats) -> int:
        """The size of a grid that is fine enough for the narrowest posteriors of 99% of the persons."""
        peak = peak_information(self._rows, coefficients)
        information = self._bundles.by_person(np.repeat(peak, 2 * self._categories))
        precision = 1 + np.quantile(information - 2 * self._prior_bend, 0.99)
        vectors = np.ceil(2 * _GRID_LIMIT * np.sqrt(precision) / _WIDEST_SPACING / WIDTH)
        return int(np.clip(WIDTH * vectors, _FEWEST_NODES, _MOST_NODES))

    def evaluate(self, coefficients: Floats, nodes: int, precision: float = 1.0) -> Evaluation:
        """Integrate over z, whose prior has mean 0 and this precision."""
        curves = self.curves(coefficients, nodes, precision)
        evidence = self.evidence(curves)
        counts = aligned_zeros(evidence.table.shape, float)
        means, variances = np.empty((2, self.sample.persons))
        total = add_expected_counts(evidence, aligned_zeros((nodes,), float), counts, means, variances)
        counts = self._bundles.by_cell(counts)
        expected = ExpectedCounts(counts, np.zeros(len(counts)), means, variances)
        if len(self.index.time_statistic):
            _add_time_statistics(self.index, means, expected.time_statistic)
        total += float(self._time_totals @ coefficients[:, TIME_INTERCEPT])
        if self.sample.priors:  # the constants that make each person's prior sum to 1
            own = precision - 2 * self._prior_bend
            total += float((np.log(own / precision) - self._prior_tilt**2 / own).sum() / 2)
        joint = np.exp(curves.log_density[self._unused_cells] + curves.log_prior) + 1e-300
        counts[self._unused_cells] = PSEUDO_COUNT * joint / joint.sum(axis=1, keepdims=True)
        return Evaluation(
            log_likelihood=total,
            pseudo_log_likelihood=PSEUDO_COUNT * float(np.log(joint.sum(axis=1)).sum()),
            gradient=self.gradient(curves, expected),
            information=self.information(curves, counts),
            curves=curves,
            expected=expected,
        )

    def posteriors(self, curves: Curves, quantiles: Floats | float = 0.5) -> Posteriors:
        """Each person's posterior. The draw is the node at the person's entry in `quantiles`."""
        found = Posteriors(*np.zeros((3, self.sample.persons)))
        found.draw[:] = quantiles
        summarise_posteriors(self.evidence(curves), aligned_zeros(curves.nodes.shape, float), found)
        return found

    def posterior_table(self, curves: Curves) -> Floats:
        """(persons, nodes): each person's whole posterior."""
        table = aligned_zeros((self.sample.persons, len(curves.nodes)), float)
        fill_posteriors(self.evidence(curves), table)
        return table

    def evidence(self, curves: Curves) -> Evidence:
        """What `posterior` needs to know of this sample under these curves."""
        tilt = self._prior_tilt.copy()
        if len(self.index.time_statistic) and curves.time_slope.any():
            _add_tilts(self.index, curves.time_slope, tilt)
        bundles = self._bundles
        table = bundles.table(curves.log_density)
        z = curves.nodes if self._abilities is None else grid(len(curves.nodes))
        return Evidence(z, curves.log_prior, tilt, self._prior_bend, bundles.starts, bundles.row, table)

    def curves(self, coefficients: Floats, nodes: int, precision: float = 1.0) -> Curves:
        """Tabulate the models on a grid of this many nodes, under a prior for z with this precision.

        Raises `ValueError` for a grid that does not fill whole lanes, or is smaller than `nodes_needed` ever gives.
        """
        if nodes < _FEWEST_NODES or nodes % WIDTH:
            raise ValueError(f"a grid has a multiple of {WIDTH} nodes, from {_FEWEST_NODES} up, and not {nodes}")
        z = grid(nodes)
        log_prior = -precision * z * z / 2
        log_prior -= np.log(np.exp(log_prior).sum())
        shape = (len(self._rows), self._categories, nodes)
        time_slope = np.repeat(coefficients[:, TIME_SLOPE], 2 * self._categories)
        densities = aligned_zeros((len(time_slope), nodes), float)
        derivatives = aligned_zeros((BY_THRESHOLDS + coefficients.shape[1] - THRESHOLDS, *shape), float)
        abilities = z if self._abilities is None else self._abilities
        curves = Curves(abilities, log_prior, densities, time_slope, derivatives, np.zeros(shape))
        tabulate_curves(self._rows, coefficients, np.empty(self._categories), curves)
        return curves

    def gradient(self, curves: Curves, expected: ExpectedCounts) -> Floats:
        """The gradient of the expected log-likelihood in the coefficients.

        If the counts come from the same curves, it is also that of the marginal log-likelihood (Fisher's identity).
        """
        untimed, timed = self._counts(expected.counts)
        counts = untimed + timed
        line = np.vander(curves.nodes, 2)
        by_threshold = curves.derivative[BY_THRESHOLDS:]
        gradient = np.empty((len(self._rows), THRESHOLDS + len(by_threshold)))
        gradient[:, ACCURACY] = _over_categories(counts, curves.derivative[BY_X]) @ line
        gradient[:, TIME] = _over_categories(timed, curves.derivative[BY_Y]) @ line
        gradient[:, TIME_SLOPE] += expected.time_statistic.reshape(len(gradient), -1).sum(axis=1)
        gradient[:, TIME_INTERCEPT] += self._time_totals
        gradient[:, GUESSING] = _over_categories(counts, curves.derivative[BY_GUESSING]).sum(axis=1)
        gradient[:, THRESHOLDS:] = np.einsum("icq,kicq->ik", counts, by_threshold)
        return gradient

    def by_abilities(self, coefficients: Floats, evaluation: Evaluation) -> tuple[Floats, Floats]:
        """The gradient in the ability at each node, and the information on it if each person's node were known."""
        counts = np.add(*self._counts(evaluation.expected.counts))
        by_ability = evaluation.curves.derivative[BY_X] * coefficients[:, SLOPE, None, None]
        return (counts * by_ability).sum(axis=(0, 1)), (counts * by_ability**2).sum(axis=(0, 1))

    def information(self, curves: Curves, counts: Floats) -> Floats:
        """Each item's Fisher information on its coefficients, if abilities were known to be as in the `counts`."""
        untimed, timed = self._counts(counts)
        modelled = (untimed + timed).sum(axis=1, keepdims=True) * np.exp(curves.log_density[::2]).reshape(timed.shape)
        by_x, by_guessing = curves.derivative[BY_X], curves.derivative[BY_GUESSING]
        line = np.vander(curves.nodes, 2)
        square = (line[:, :, None] * line[:, None, :]).reshape(-1, 4)
        by_threshold = curves.derivative[BY_THRESHOLDS:]
        size = THRESHOLDS + len(by_threshold)
        information = np.zeros((len(self._rows), size, size))
        information[:, ACCURACY, ACCURACY] = (_over_categories(modelled * by_x, by_x) @ square).reshape(-1, 2, 2)
        if len(self.index.time_statistic):
            information[:, TIME, TIME] = (_over_categories(timed, curves.time_information) @ square).reshape(-1, 2, 2)
        if by_guessing[:, 0, 0].any():
            guessed = modelled * by_guessing
            information[:, ACCURACY, GUESSING] = _over_categories(guessed, by_x) @ line
            information[:, GUESSING, ACCURACY] = information[:, ACCURACY, GUESSING]
            information[:, GUESSING, GUESSING] = _over_categories(guessed, by_guessing).sum(axis=1)
        if len(by_threshold):
            weighted = modelled * by_threshold
            information[:, THRESHOLDS:, THRESHOLDS:] = np.einsum("kicq,licq->ikl", weighted, by_threshold)
            information[:, THRESHOLDS:, ACCURACY] = np.einsum("kicq,icq->ikq", weighted, by_x) @ line
            information[:, ACCURACY, THRESHOLDS:] = information[:, THRESHOLDS:, ACCURACY].swapaxes(1, 2)
        return information

    def _counts(self, counts: Floats) -> tuple[Floats, Floats]:
        """The counts of untimed and of timed responses, each as (items, categories, nodes)."""
        counts = counts.reshape(len(self._rows), self._categories, 2, -1)
        return counts[:, :, 0], counts[:, :, 1]


def grid(nodes: int) -> Floats:
    """The values of z at which a likelihood is tabulated."""
    return np.linspace(-_GRID_LIMIT, _GRID_LIMIT, nodes)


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
def _add_tilts(index: ResponseIndex, time_slope: Floats, out: Floats) -> None:
    """Add to each person's entry the sum of their time statistics times their cells' time slopes."""
    for person in range(len(out)):
        tilt = 0.0
        for response in range(np.uint64(index.starts[person]), np.uint64(index.starts[person + 1])):
            tilt += index.time_statistic[response] * time_slope[index.cell[response]]
        out[person] += tilt


@vector_kernel
def _add_time_statistics(index: ResponseIndex, means: Floats, out: Floats) -> None:
    """Add to each cell of `out` its responses' time statistics, each times its person's entry in `means`."""
    for person, mean in enumerate(means):
        for response in range(np.uint64(index.starts[person]), np.uint64(index.starts[person + 1])):
            out[index.cell[response]] += index.time_statistic[response] * mean
