"""Enemy groups as arrays, so that the kernels can rule out the enemies of each item that a session is shown."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tempocat.compiled import Ints, kernel


class Enemies(NamedTuple):
    """Item i has the rows `spans[starts[i] : starts[i + 1]]`, one for each group that it is in."""

    starts: Ints
    """Empty if there are no groups."""
    spans: Ints
    """Four places in `members`: where the group starts, where the item's own side starts and ends, and the end."""
    members: Ints
    """The items of one group after another's."""

    @classmethod
    def of(cls, groups: Ints, sides: Ints, members: Ints) -> Self:
        """From rising group numbers, and an item for each. Items of a group are enemies if they differ in side.

        A side is an item alone, or the items of one passage. Its rows must be next to each other.
        """
        new_group = np.diff(groups, prepend=-1) != 0
        new_side = new_group | (np.diff(sides, prepend=-1) != 0)
        (group_start, group_end), (side_start, side_end) = _stretches(new_group), _stretches(new_side)
        by_item = np.argsort(members, kind="stable")
        starts = np.searchsorted(members[by_item], np.arange(members.max() + 2 if len(members) else 0))
        return cls(starts, np.column_stack([group_start, side_start, side_end, group_end])[by_item], members)


def _stretches(is_first: NDArray[np.bool_]) -> Sequence[Ints]:
    """For each row, the start and the end of the stretch that it is in."""
    edges = np.append(np.flatnonzero(is_first), len(is_first))
    numbers = np.cumsum(is_first)
    return edges[numbers - 1], edges[numbers]


NO_ENEMIES = Enemies.of(*np.zeros((3, 0), np.int64))


@kernel
def mark_enemies(enemies: Enemies, item: int, marks: NDArray[np.int8], mark: int) -> None:
    """Set the mark of each of an item's enemies."""
    if item + 1 >= len(enemies.starts):
        return
    for row in range(enemies.starts[item], enemies.starts[item + 1]):
        for place in range(enemies.spans[row, 0], enemies.spans[row, 1]):
            marks[enemies.members[place]] = mark
        for place in range(enemies.spans[row, 2], enemies.spans[row, 3]):
            marks[enemies.members[place]] = mark


@kernel
def mark_all_enemies(enemies: Enemies, items: Ints, marks: NDArray[np.int8], mark: int) -> None:
    for item in items:
        mark_enemies(enemies, item, marks, mark)
