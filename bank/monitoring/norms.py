"""How long people take on each item, and an examinee's speed against them."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tempocat.compiled import Floats, Ints
from tempocat.compiled.lazy_tables import untouched_zeros

FEWEST_OTHERS = 5
"""An item counts towards a speed once it has so many other times."""
_BINS = 128  # enough to reach past an hour
_PER_DOUBLING = 8  # so a bin is 9% wide
_SHORTEST = 1 / 16  # seconds


@dataclass(frozen=True, slots=True)
class Speed:
    """The chance that an examinee answers one of their items faster than someone else did, with a 95% interval."""

    index: float
    ci_low: float
    ci_high: float
    items: int


class Norms:
    """A histogram of log times for each item, by its number."""

    def __init__(self) -> None:
        self.counts = np.zeros((0, _BINS), np.uint32)
        self.sessions, self.until = 0, -inf
        """How many sessions they hold, and when the last one closed, in Unix seconds."""

    def add(self, items: Ints, seconds: Floats) -> None:
        """Count these times, which are all above 0."""
        self._grow(int(items.max(initial=-1)) + 1)
        np.add.at(self.counts.reshape(-1), items * _BINS + _bins(seconds), np.uint32(1))

    def speed(self, items: Ints, seconds: Floats, included: bool) -> Speed | None:
        """One examinee's speed, or None if none of their items has enough other times.

        `included` says that the examinee's own times have been added, and must be left out of the comparison.
        """
        known = items < len(self.counts)
        ranks = _ranks(self.counts[items[known]], np.arange(known.sum()), seconds[known], included)
        index, low, high, count = _summary(ranks, np.zeros(len(ranks), np.int64), 1)
        return Speed(index.item(), low.item(), high.item(), count.item()) if count[0] else None

    def speeds(self, persons: Ints, items: Ints, seconds: Floats, count: int) -> dict[str, NDArray[Any]]:
        """The speeds of `count` people whose times were all added, as columns with NaN for None."""
        columns = _summary(_ranks(self.counts, items, seconds, True), persons, count)
        return dict(zip(("speed", "ci_low", "ci_high", "items"), columns, strict=True))

    def state(self) -> dict[str, Any]:
        numbers = np.flatnonzero(self.counts.any(axis=1))
        return {"numbers": numbers, "counts": self.counts[numbers], "sessions": self.sessions, "until": self.until}

    def restore(self, state: dict[str, Any]) -> None:
        self._grow(int(state["numbers"].max(initial=-1)) + 1)
        self.counts[state["numbers"]], self.sessions, self.until = state["counts"], state["sessions"], state["until"]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Norms":
        """It leaves the rows of unused items untouched, as a plain copy would not."""
        copied = Norms()
        copied.restore(self.state())
        return copied

    def _grow(self, count: int) -> None:
        """Most of a large bank is never served, and those rows take no memory."""
        if count > len(self.counts):
            used = np.flatnonzero(self.counts.any(axis=1))
            grown = untouched_zeros((count + count // 2, _BINS), np.uint32)
            grown[used] = self.counts[used]
            self.counts = grown


def _bins(seconds: Floats) -> Ints:
    positions: Floats = (np.log2(seconds) - np.log2(_SHORTEST)) * _PER_DOUBLING + 0.5
    return positions.clip(0, _BINS - 1).astype(np.int64)


def _ranks(counts: NDArray[np.uint32], rows: Ints, seconds: Floats, included: bool) -> Floats:
    """For each time, the share of the others in its row that are longer, with ties as half. NaN if they are few."""
    bins = _bins(seconds)
    running = counts.cumsum(axis=1, dtype=np.int64)
    ties = counts[rows, bins].astype(np.int64)
    totals = running[rows, -1]
    own = (ties > 0) & included
    others = np.where(totals - own >= FEWEST_OTHERS, totals - own, np.nan)
    ranks: Floats = (totals - running[rows, bins] + (ties - own) / 2) / others
    return ranks


def _summary(ranks: Floats, persons: Ints, count: int) -> tuple[Floats, Floats, Floats, Ints]:
    """Each person's mean rank, with Wilson's interval for the spread of their ranks from item to item."""
    known = ~np.isnan(ranks)
    ranks, persons = ranks[known], persons[known]
    items = np.bincount(persons, minlength=count)
    n = np.where(items > 0, items, np.nan)
    index = np.bincount(persons, ranks, count) / n
    # The variance as a share of a coin's, p(1 − p), drawn towards that of uniform ranks as if by two more items.
    squares = np.bincount(persons, (ranks - index[persons]) ** 2, count)
    share = (squares / np.maximum(index * (1 - index), 1e-9) + 2 / 3) / (n + 1)
    width = (1.96 + 2.4 / (n + 1)) ** 2 * share / n  # Student's quantile, squared, over the effective sample
    centre = index + width / 2
    half = np.sqrt(width * (index * (1 - index) + width / 4))
    return index, np.maximum((centre - half) / (1 + width), 0), np.minimum((centre + half) / (1 + width), 1), items
