"""How long people take on each item, and an examinee's speed against them."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tempocat.compiled import Floats, Ints

FEWEST_OTHERS = 5
"""An item counts towards a speed once it has so many other times."""
_BINS, _PER_DOUBLING, _SHORTEST = 128, 8, 1 / 16  # so the bins are 9% wide, and reach past an hour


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
        """Take in times, which are all above 0."""
        self._grow(int(items.max(initial=-1)) + 1)
        np.add.at(self.counts.reshape(-1), items * _BINS + _bins(seconds), np.uint32(1))

    def speed(self, items: Ints, seconds: Floats, included: bool) -> Speed | None:
        """One examinee's, or None if none of the items has other times enough. `included` says they were added."""
        known = items < len(self.counts)
        places = _places(self.counts[items[known]], np.arange(known.sum()), seconds[known], included)
        index, low, high, count = _summary(places, np.zeros(len(places), np.int64), 1)
        return Speed(index.item(), low.item(), high.item(), count.item()) if count[0] else None

    def speeds(self, persons: Ints, items: Ints, seconds: Floats, count: int) -> dict[str, NDArray[Any]]:
        """The same for `count` people whose times were all added, as columns with NaN for None."""
        columns = _summary(_places(self.counts, items, seconds, True), persons, count)
        return dict(zip(("speed", "ci_low", "ci_high", "items"), columns, strict=True))

    def state(self) -> dict[str, Any]:
        numbers = np.flatnonzero(self.counts.any(axis=1))
        return {"numbers": numbers, "counts": self.counts[numbers], "sessions": self.sessions, "until": self.until}

    def restore(self, state: dict[str, Any]) -> None:
        self._grow(int(state["numbers"].max(initial=-1)) + 1)
        self.counts[state["numbers"]], self.sessions, self.until = state["counts"], state["sessions"], state["until"]

    def _grow(self, count: int) -> None:
        if count > len(self.counts):
            self.counts = np.pad(self.counts, ((0, count + count // 2 - len(self.counts)), (0, 0)))


def _bins(seconds: Floats) -> Ints:
    places: Floats = (np.log2(seconds) - np.log2(_SHORTEST)) * _PER_DOUBLING + 0.5
    return places.clip(0, _BINS - 1).astype(np.int64)


def _places(counts: NDArray[np.uint32], rows: Ints, seconds: Floats, included: bool) -> Floats:
    """For each time, the share of the others in its row that are longer, with ties as half. NaN if they are few."""
    bins, running = _bins(seconds), counts.cumsum(axis=1, dtype=np.int64)
    ties, totals = counts[rows, bins].astype(np.int64), running[rows, -1]
    own = (ties > 0) & included
    others = np.where(totals - own >= FEWEST_OTHERS, totals - own, np.nan)
    places: Floats = (totals - running[rows, bins] + (ties - own) / 2) / others
    return places


def _summary(places: Floats, persons: Ints, count: int) -> tuple[Floats, Floats, Floats, Ints]:
    """Each person's mean place, with Wilson's interval for the spread of their places from item to item."""
    known = ~np.isnan(places)
    places, persons = places[known], persons[known]
    items = np.bincount(persons, minlength=count)
    n = np.where(items > 0, items, np.nan)
    index = np.bincount(persons, places, count) / n
    # The variance as a share of a coin's, p(1 − p), drawn towards that of uniform places as if by two more items.
    squares = np.bincount(persons, (places - index[persons]) ** 2, count)
    share = (squares / np.maximum(index * (1 - index), 1e-9) + 2 / 3) / (n + 1)
    width = (1.96 + 2.4 / (n + 1)) ** 2 * share / n  # Student's quantile, squared, over the effective sample
    centre, half = index + width / 2, np.sqrt(width * (index * (1 - index) + width / 4))
    return index, np.maximum((centre - half) / (1 + width), 0), np.minimum((centre + half) / (1 + width), 1), items
