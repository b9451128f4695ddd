"""Holding each item's exposure at a maximum rate, by feedback on its eligibility (after van der Linden and Veldkamp).

An item is eligible for a session with some chance. The chance is the cap itself while the item's count is just on its
allowance, rises towards 1 as it falls behind, and drops towards 0 as it runs ahead. A session that may not use an item
cannot see it, so the rate exceeds the cap only when nothing else would do.

Open sessions go on choosing before the counts are next updated, and a cohort that began together chooses alike. So
a chance rises above the cap only as far as the allowance would bear if all of them who are eligible took the item.

With bands, each has its own allowance among the examinees who *finish* in it, and the strictest sets the chance.
"""

import numpy as np
from numpy.typing import NDArray

from tempocat.compiled import Ints, kernel
from tempocat.engine.config.schema import ExposureSettings

# The count may be this far from its allowance before the chance has moved by 1: so many sessions, or such a share of
# the allowance. The share keeps the feedback steady when counts arrive late.
_LEAST_SLACK, _SLACK_SHARE = 10.0, 0.2
_LEAST_LAG = 512  # choices that may be made on one snapshot: two of the background worker's rounds


class Exposures:
    """How often each item has been served.

    Row 0 counts all sessions as they go. A row for each ability band follows, and counts sessions once they finish.
    """

    def __init__(self) -> None:
        self.sessions = np.zeros(1, np.int64)
        self.served = np.zeros((1, 0), np.int64)
        """By row and item."""
        self.before = np.zeros((1, 0), np.int64)
        """How many sessions had been counted when the item could first be scored; −1 until then."""
        self.bands = np.zeros(0)
        self.open = 0
        """How many sessions are open."""
        self.crowd = 0
        """The most sessions that have chosen items on one snapshot."""

    def align(self, config: ExposureSettings, item_count: int, scored: Ints) -> None:
        """Follow a new bank version, which scores these items. Changed bands start their counts afresh."""
        more = ((0, 0), (0, item_count - self.served.shape[1]))
        if more[1][1]:
            self.served = np.pad(self.served, more)
            self.before = np.pad(self.before, more, constant_values=-1)
        if sorted(config.bands) != self.bands.tolist():
            self.bands = np.sort(np.array(config.bands, np.float64))
            rows = (0, len(self.bands) + 1 if config.bands else 0)
            self.sessions = np.pad(self.sessions[:1], rows)
            self.served = np.pad(self.served[:1], (rows, (0, 0)))
            self.before = np.pad(self.before[:1], (rows, (0, 0)), constant_values=-1)
        new = scored[self.before[-1, scored] < 0]
        self.before[:, new] = np.where(self.before[:, new] < 0, self.sessions[:, None], self.before[:, new])

    def count(self, started: int, closed: int, items: Ints) -> None:
        """Count sessions that started and closed, and the scored items that were served."""
        self.sessions[0] += started
        self.open += started - closed
        self.crowd = max(self.crowd, min(self.open, max(len(items), _LEAST_LAG)))
        np.add.at(self.served[0], items, 1)

    def count_in_bands(self, abilities: NDArray[np.float64], owners: Ints, items: Ints) -> None:
        """Count finished sessions: `items[i]` was served to the one whose ability is `abilities[owners[i]]`."""
        rows = 1 + np.searchsorted(self.bands, abilities, side="right")
        np.add.at(self.sessions, rows, 1)
        np.add.at(self.served, (rows[owners], items), 1)

    def rates(self) -> NDArray[np.float64]:
        """For each item, the share of sessions that it was scored in, since it could be."""
        return np.asarray(self.served[0] / np.maximum(self.sessions[0] - self.before[0], 1))

    def eligibility(self, config: ExposureSettings) -> NDArray[np.uint8]:
        """Each item's chance of being eligible, in 255ths. It is empty without a cap."""
        if config.max_rate == 1:
            return np.zeros(0, np.uint8)
        chances = np.full(self.served.shape[1], 255, np.uint8)
        _lower(chances, config.max_rate, self.sessions, self.served, self.before, self.open, self.crowd)
        return chances


@kernel
def _lower(
    chances: NDArray[np.uint8], cap: float, sessions: Ints, served: Ints, before: Ints, still_open: int, crowd: int
) -> None:
    """Bring each item's chance down to what its strictest row allows."""
    banded = sessions[1:].sum() + len(sessions) - 1
    for row in range(len(sessions)):
        # Row 0's allowance has a part for open sessions. A band's has none, and expects its usual share of them.
        uncounted = max(still_open, crowd) * (sessions[row] + 1) / banded if row else crowd
        claimed = 0.0 if row else cap * crowd
        for item in range(len(chances)):
            allowance = cap * (sessions[row] - before[row, item]) if before[row, item] >= 0 else 0.0
            spare = allowance - served[row, item]
            slack = max(_LEAST_SLACK, _SLACK_SHARE * allowance)
            change = spare / slack if spare < 0 else max(spare - claimed, 0.0) / (slack + uncounted)
            chances[item] = min(chances[item], max(int(255 * (cap + change)), 0))
