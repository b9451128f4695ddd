"""Abilities of many people at once, from their responses to a calibrated bank."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import isnan, nan
from typing import NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray

from tempocat.bank.ability import posterior
from tempocat.bank.ability.estimators import EAP, estimate
from tempocat.bank.items import Item, Status
from tempocat.bank.models import SKIP, curve_count, evidence, parameters, probability, tabulate, turned
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags, Floats, Ints, Record, Records, compiled, kernel

_PERSONS_AT_ONCE = 5000
_LEAST_CHANCE = 1e-100
_Pair = tuple[float, float]


class _Lattice(NamedTuple):
    """An even grid of abilities, with every item's likelihood tabulated on it."""

    start: float
    spacing: float
    curves: Floats
    first_curves: Ints
    """The row of `curves` at which each item's begin."""


class ResponsePatterns(NamedTuple):
    """The scored responses of several people, one person's after another's."""

    items: Records
    """`PARAMETERS` rows."""
    rows: Records
    """`RESPONSE` rows."""
    starts: Ints
    """Where each person's rows start, and then where the last one's end."""

    @classmethod
    def of(cls, batch: Responses, items: Sequence[Item], owners: Ints, timeouts_zero: Flags) -> Self:
        """`owners` numbers the person of each response, or is −1 to leave it out. `timeouts_zero` is by person."""
        table = parameters(items)
        kept = np.flatnonzero(owners >= 0)
        kept = kept[np.argsort(owners[kept], kind="stable")]
        rows = np.zeros(len(kept), posterior.RESPONSE)
        answers, seconds = on_standard_clock(batch, table["time_limit"])
        rows["item"], rows["answer"], rows["seconds"] = batch.item[kept], answers[kept], seconds[kept]
        _fill_evidence(table, rows, timeouts_zero[owners[kept]])
        counts = np.bincount(owners[kept], minlength=len(timeouts_zero))
        return cls(table, rows, np.concatenate([[0], np.cumsum(counts)]))

    @property
    def owners(self) -> Ints:
        """The person of each row."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def per_person(self, chosen: Flags) -> Ints:
        """For each person, how many of their rows are chosen."""
        return np.diff(np.concatenate([[0], np.cumsum(chosen)])[self.starts])

    def only(self, kept: Flags) -> Self:
        """The same people, with these of their rows."""
        return self._replace(rows=self.rows[kept], starts=np.concatenate([[0], np.cumsum(kept)])[self.starts])

    @property
    def has_times(self) -> bool:
        return not np.isnan(self.rows["residual"]).all()

    def without_times(self) -> Self:
        rows = self.rows.copy()
        rows["residual"] = nan
        return self._replace(rows=rows)

    def estimates(
        self, priors: Floats, method: int = EAP, bounds: _Pair = (nan, nan), progress: Progress | None = None
    ) -> Floats:
        """Each person's ability and standard error, as (persons, 2). `priors` holds their means and SDs, likewise.

        `method` and `bounds` are as `estimators.estimate` takes them.
        """
        results = np.empty_like(priors)
        lattice = None
        if method == EAP and all(map(isnan, bounds)):
            lattice = _lattice(*self, *np.median(priors, axis=0).tolist())

        def estimate_block(first: int) -> int:
            last = min(first + _PERSONS_AT_ONCE, len(results))
            block = self.items, self.rows, self.starts[first : last + 1], priors[first:last]
            if lattice:
                _average_each(*block, lattice, results[first:last])
            else:
                _estimate_each(*block, method, bounds, results[first:last])
            return last

        with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as threads:
            for done in threads.map(estimate_block, range(0, len(results), _PERSONS_AT_ONCE)):
                if progress:
                    progress(done, len(results))
        return results

    def means_without_each(self, priors: Floats) -> Floats:
        """For each row, its person's posterior mean from their other rows, on accuracy alone."""
        patterns, means = self.without_times(), np.empty(len(self.rows))
        _average_without_each(*patterns, priors, _lattice(*patterns, *np.median(priors, axis=0).tolist()), means)
        return means


def is_scored(item: Item) -> bool:
    """Whether responses to this item count in a score, when the file does not say which were scored."""
    return item.status in (Status.PRODUCTION, Status.RETIRED) and (item.discrimination or 0.0) > 0.0


@kernel
def _fill_evidence(items: Records, rows: Records, timeouts_zero: Flags) -> None:
    for position in range(len(rows)):
        row = rows[position]
        row.category, row.residual = evidence(items[row.item], row.answer, row.seconds, timeouts_zero[position])
        row.answer = turned(items[row.item], row.answer)


def _lattice(items: Records, rows: Records, starts: Ints, mean: float, sd: float) -> _Lattice:
    """A lattice fine enough for most of these people, since anyone it does not suit takes a hundred times as long."""
    most_information = np.concatenate([[0.0], np.cumsum(items["discrimination"][rows["item"]] ** 2 / 3)])
    narrow = 1.0 / np.sqrt(np.quantile(np.diff(most_information[starts]), 0.9) + sd**-2)
    spacing = min(posterior.LATTICE_SPACING * sd, 0.7 * float(narrow))
    start = mean - spacing * (posterior.NODES - 1) / 2
    return _Lattice(start, spacing, *_tabulate(items, start, spacing))


@compiled
def _tabulate(items: Records, start: float, spacing: float) -> tuple[Floats, Ints]:
    firsts = np.zeros(len(items) + 1, np.int64)
    for index, item in enumerate(items):
        firsts[index + 1] = firsts[index] + curve_count(item)
    curves = np.empty((firsts[-1], posterior.NODES))
    for index, item in enumerate(items):
        tabulate(item, start, spacing, curves, firsts[index])
    return curves, firsts


@kernel
def _fill_posterior(grid: Record, items: Records, rows: Records, prior: Floats, lattice: _Lattice) -> None:
    start, spacing, curves, firsts = lattice
    posterior.begin(grid, prior[0], prior[1], start, spacing)
    for row in rows:
        posterior.absorb(grid, items[row.item], curves, firsts[row.item], row.category, row.residual)
    posterior.update_moments(grid, items, rows, len(rows), True)


@compiled
def _average_each(
    items: Records, rows: Records, starts: Ints, priors: Floats, lattice: _Lattice, results: Floats
) -> None:
    """Fill `results` with each person's posterior mean and SD."""
    grids = np.zeros(1, posterior.GRID)
    for person in range(len(results)):
        _fill_posterior(grids[0], items, rows[starts[person] : starts[person + 1]], priors[person], lattice)
        results[person, 0], results[person, 1] = grids[0].mean, grids[0].sd


@compiled
def _average_without_each(
    items: Records, rows: Records, starts: Ints, priors: Floats, lattice: _Lattice, means: Floats
) -> None:
    """Fill `means` by dividing each row's likelihood out of its person's posterior."""
    grids = np.zeros(1, posterior.GRID)
    grid = grids[0]
    for person in range(len(priors)):
        _fill_posterior(grid, items, rows[starts[person] : starts[person + 1]], priors[person], lattice)
        for position in range(starts[person], starts[person + 1]):
            item, category = rows[position].item, rows[position].category
            chances = lattice.curves[lattice.first_curves[item] + category]
            total = moment = 0.0
            for node in range(posterior.NODES):
                ability = grid.start + grid.spacing * node
                chance = chances[node] if grid.on_lattice else probability(items[item], category, ability)
                weight = grid.weights[node] / max(chance, _LEAST_CHANCE)
                total += weight
                moment += weight * ability
            means[position] = moment / total


@compiled
def _estimate_each(
    items: Records, rows: Records, starts: Ints, priors: Floats, method: int, bounds: _Pair, results: Floats
) -> None:
    """Fill `results` with each person's estimate by this `method`, and its standard error."""
    lower, upper = bounds
    for person in range(len(results)):
        own = rows[starts[person] : starts[person + 1]]
        mean, sd = priors[person, 0], priors[person, 1]
        results[person, 0], results[person, 1] = estimate(items, own, method, mean, sd, lower, upper)


def on_standard_clock(batch: Responses, limits: Floats) -> tuple[NDArray[np.int8], Floats]:
    """The answers and seconds as if every response had had its item's own time limit, which `limits` gives by item.

    A response that was given another limit, as with extra time, keeps the share of it that it used.
    """
    given = batch.time_limit
    standard = limits[batch.item]
    scale = np.divide(standard, given, out=np.ones(len(batch)), where=np.isfinite(given + standard))
    return np.where(batch.seconds >= given, np.int8(SKIP), batch.answer), batch.seconds * scale
