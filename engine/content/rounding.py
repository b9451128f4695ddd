"""From a fractional test to an integer one, by a tabu search of fixed effort that swaps one item for another.

Where counts cross, a solver spends hundreds of milliseconds on the first integer solution near the relaxation. The
search starts from the relaxation rounded, prefers items of low reduced cost, and weighs each broken row more heavily
for as long as it stays broken. It may fail, but what it returns meets every row.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from tempocat.compiled import Floats, Ints, kernel
from tempocat.engine.content.blueprint import TOLERANCE
from tempocat.engine.content.solver import Programme

NEIGHBOURS = 90
"""How many items outside the rounded test take part; as many as are inside, if that is more."""
TURNS_PER_ITEM, MOST_TURNS = 30, 1000
_LEAVERS_TRIED = 3
_LEAST_WEIGHT, _GROWTH, _DECAY = 0.01, 0.3, 0.05


class _Rows(NamedTuple):
    starts: Ints
    """Item i has the entries from `starts[i]` to `starts[i + 1]` of `numbers` and `values`."""
    numbers: Ints
    values: Floats
    lower: Floats
    upper: Floats
    units: Floats
    """A row's largest entry."""
    totals: Floats
    weights: Floats


def rounded(programme: Programme, x: Floats, reduced_costs: Floats, items: int) -> Floats | None:
    """An integer solution near `x`, or None. The first `items` columns are swapped; the others must be integers."""
    size = round(x[:items].sum())
    matrix = programme.matrix
    ranking = np.lexsort((-reduced_costs[:items], -x[:items].round(6)))
    ranking = ranking[programme.most[ranking] > 0][: size + max(size, NEIGHBOURS)]

    def whole() -> Floats:
        return np.append(np.bincount(ranking[:size], minlength=items), x[items:].round())

    units = np.full(len(programme.lower), TOLERANCE)
    np.maximum.at(units, matrix.indices, np.abs(matrix.data))
    entries = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
    rows = _Rows(*entries, programme.lower, programme.upper, units, matrix @ whole(), _LEAST_WEIGHT / units)
    return whole() if _search(rows, reduced_costs, ranking, np.zeros(size), np.zeros_like(ranking)) else None


@kernel
def _search(rows: _Rows, gains: Floats, items: Ints, losses: Floats, resting: Ints) -> bool:
    """Reorder `items` until the first `len(losses)` break no row. A place that has changed rests for a few turns."""
    size = len(losses)
    for turn in range(min(TURNS_PER_ITEM * size, MOST_TURNS)):
        if not _reweigh(rows):
            return True
        for place in range(size):
            losses[place] = inf if resting[place] > turn else gains[items[place]] + _harm(rows, items[place], -1.0)
        best, leaving, joining = -inf, -1, -1
        for _ in range(_LEAVERS_TRIED):
            inside = 0
            for place in range(size):
                inside = place if losses[place] < losses[inside] else inside
            _add(rows, items[inside], -1.0)
            for outside in range(size, len(items)):
                gain = gains[items[outside]] - _harm(rows, items[outside], 1.0) - losses[inside]
                if gain > best and resting[outside] <= turn:
                    best, leaving, joining = gain, inside, outside
            _add(rows, items[inside], 1.0)
            losses[inside] = inf
        if leaving >= 0:
            _add(rows, items[leaving], -1.0)
            _add(rows, items[joining], 1.0)
            items[leaving], items[joining] = items[joining], items[leaving]
            resting[leaving], resting[joining] = turn + 2 + turn % 2, turn + 3 + turn % 5
    return False


@kernel
def _reweigh(rows: _Rows) -> bool:
    """Raise the weights of the broken rows and lower the others. True if any is broken."""
    broken = False
    for row in range(len(rows.totals)):
        distance = _distance(rows, row, rows.totals[row])
        if distance > TOLERANCE:
            rows.weights[row] *= 1.0 + _GROWTH * min(1.0, distance / rows.units[row])
            broken = True
        else:
            rows.weights[row] = max(rows.weights[row] * (1.0 - _DECAY), _LEAST_WEIGHT / rows.units[row])
    return broken


@kernel
def _distance(rows: _Rows, row: int, total: float) -> float:
    return float(max(rows.lower[row] - total, total - rows.upper[row], 0.0))


@kernel
def _harm(rows: _Rows, item: int, sign: float) -> float:
    """How much further the rows would be from their limits with the item added (sign 1) or taken away (−1)."""
    harm = 0.0
    for entry in range(rows.starts[item], rows.starts[item + 1]):
        row = rows.numbers[entry]
        now = rows.totals[row]
        then = rows.totals[row] + sign * rows.values[entry]
        harm += rows.weights[row] * (_distance(rows, row, then) - _distance(rows, row, now))
    return harm


@kernel
def _add(rows: _Rows, item: int, sign: float) -> None:
    for entry in range(rows.starts[item], rows.starts[item + 1]):
        rows.totals[rows.numbers[entry]] += sign * rows.values[entry]
