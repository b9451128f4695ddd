"""Runs of responses that many persons have in common, so that a pass over the sample adds each run's curves up once.

Five right-or-wrong items in a row can be answered in 32 ways. Where people take the same forms, a table with a row for
each cell and then one for each such *bundle* lets a person be a sum of a fifth as many rows. Where they do not, few
runs recur and the rest stay as single cells.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tempocat.compiled import Floats, Ints, aligned_zeros, inline_kernel, kernel

_RUN = 5  # responses
_MOST_BUNDLES = 1024  # so that their rows stay in the processor's cache
_RESPONSES_A_BUNDLE = 32  # the fewest in a sample for each bundle, or adding them up would cost what they save
_SLOTS = 8 * _MOST_BUNDLES  # of the hash table
_EMPTY = -1


class Bundles(NamedTuple):
    """Person p's responses add up to the rows `row[starts[p]:starts[p + 1]]` of a table of cells and then bundles."""

    starts: Ints
    row: NDArray[np.uint32]
    members: NDArray[np.uint32]
    """(bundles, responses): the cells of each."""

    @classmethod
    def of(cls, starts: Ints, cell: NDArray[np.uint32], cells: int) -> Self:
        """From each response's cell, among so many `cells`. The first distinct runs to be met become the bundles."""
        room = min(len(cell) // _RESPONSES_A_BUNDLE, _MOST_BUNDLES)
        found = Bundles(np.zeros_like(starts), np.empty_like(cell), np.empty((room, _RUN), np.uint32))
        count = _find(starts, _in_order(starts, cell, cells), cells, np.full(_SLOTS, _EMPTY), found)
        return cls(found.starts, found.row[: found.starts[-1]].copy(), found.members[:count])

    def table(self, by_cell: Floats) -> Floats:
        """The rows of `by_cell`, and then the sum of them for each bundle."""
        table = aligned_zeros((len(by_cell) + len(self.members), by_cell.shape[1]), float)
        table[: len(by_cell)] = by_cell
        _add_members(self.members, by_cell, table[len(by_cell) :])
        return table

    def by_cell(self, table: Floats) -> Floats:
        """The cells' rows of a table of counts, to which each bundle's row is added in place."""
        cells = len(table) - len(self.members)
        _add_to_members(self.members, table[cells:], table[:cells])
        return table[:cells]

    def by_person(self, by_cell: Floats) -> Floats:
        """For each person, the sum of a number for each cell over their responses."""
        by_row = np.append(by_cell, by_cell[self.members].sum(axis=1))
        return np.add.reduceat(by_row.take(self.row), self.starts[:-1])


def _in_order(starts: Ints, cell: NDArray[np.uint32], cells: int) -> NDArray[np.uint32]:
    """Each person's cells in rising order, so that runs recur even if a form's items were shuffled."""
    if np.count_nonzero(cell[1:] < cell[:-1]) < len(starts):
        return cell  # they fall no more often than from one person to the next
    persons = np.arange(len(starts) - 1, dtype=np.min_scalar_type(len(starts) * cells))
    offsets = np.repeat(persons * cells, np.diff(starts))
    keys = offsets + cell
    keys.sort()
    keys -= offsets
    return np.asarray(keys, np.uint32)


@kernel
def _find(starts: Ints, cell: NDArray[np.uint32], cells: int, slots: Ints, out: Bundles) -> int:
    """Fill `out`, and return the number of bundles."""
    count = rows = 0
    for person in range(len(starts) - 1):
        for first in range(starts[person], starts[person + 1], _RUN):
            run = cell[first : min(first + _RUN, starts[person + 1])]
            bundle = _EMPTY
            if len(run) == _RUN:
                slot = _slot(run, slots, out.members)
                if slots[slot] == _EMPTY and count < len(out.members):
                    slots[slot] = count
                    for place in range(_RUN):
                        out.members[count, place] = run[place]
                    count += 1
                bundle = slots[slot]
            if bundle == _EMPTY:
                for single in run:
                    out.row[rows] = single
                    rows += 1
            else:
                out.row[rows] = cells + bundle
                rows += 1
        out.starts[person + 1] = rows
    return count


@inline_kernel
def _slot(run: NDArray[np.uint32], slots: Ints, members: NDArray[np.uint32]) -> int:
    """Where the hash table has this run's bundle, or else the empty slot that would take it."""
    digest = 0
    for place in range(_RUN):
        digest = (digest + int(run[place])) * 1_000_003 % 2**31
    slot = digest * _SLOTS // 2**31
    while slots[slot] != _EMPTY:
        same = True
        for place in range(_RUN):
            same &= members[slots[slot], place] == run[place]
        if same:
            break
        slot = (slot + 1) % _SLOTS
    return slot


@kernel
def _add_members(members: NDArray[np.uint32], by_cell: Floats, by_bundle: Floats) -> None:
    for bundle in range(len(members)):
        for cell in members[bundle]:
            for node in range(by_cell.shape[1]):
                by_bundle[bundle, node] += by_cell[cell, node]


@kernel
def _add_to_members(members: NDArray[np.uint32], by_bundle: Floats, by_cell: Floats) -> None:
    for bundle in range(len(members)):
        for cell in members[bundle]:
            for node in range(by_cell.shape[1]):
                by_cell[cell, node] += by_bundle[bundle, node]
