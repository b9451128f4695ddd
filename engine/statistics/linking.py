"""Holding the unit of each scale while its bank is renewed (see `bank.calibration.online.linking`).

A finished item is rescaled to undo the stretch that the bank's links have gathered. What was undone in each item is
kept, so the filters always see the scale as the links alone would have left it. If the population turns out to have
changed, the next items therefore go back to that scale.
"""

from math import exp, log

import numpy as np

from tempocat.bank.calibration.online.linking import (
    LEAST_NOISE,
    SESSIONS,
    initial_filters,
    link_variance,
    measure,
    stretch,
)
from tempocat.bank.items import MAX_DISCRIMINATION, Item
from tempocat.bank.pool import Pool
from tempocat.compiled import Ints, Records

LINK = np.dtype(
    [
        ("undone", np.float64),  # the stretch that was taken out of it when its pretest ended
        ("answers", np.int64),  # its scored answers up to the last measurement
        ("peak_share", np.float64),  # the largest share of its scale's information that it has given
    ]
)
"""What one item has to do with its scale's unit."""
_NEGLIGIBLE = 0.002  # an excess that is not worth the rescaling
_STEEPEST = MAX_DISCRIMINATION - 1e-9  # rounding must not take a rescaled slope past the limit


class Linking:
    """`items` has a `LINK` row for each item. The other arrays are by scale."""

    def __init__(self, pool: Pool, scales: int) -> None:
        self._pool = pool
        self.filters = initial_filters(scales)
        self.items = np.zeros(0, LINK)
        self.undone = np.zeros(scales)
        """The mean of that field over the items in use."""
        self.excess = np.zeros(scales)
        """The stretch that is left in the items in use, and so must be taken out of new ones."""
        self.next_at = SESSIONS
        """How many sessions will have calibrated at the next measurement."""

    def align(self, item_count: int, finished: Ints) -> None:
        """Follow a bank version with so many items, in which these revisions have left their pretests."""
        if item_count > len(self.items):
            self.items = np.append(self.items, np.zeros(item_count - len(self.items), LINK))
        entries = self._pool.tables.entries
        self.items["undone"][entries["item"][finished]] = (self.undone + self.excess)[entries["scale"][finished]]

    def update(self, population: Records, scored: Ints, tallies: Records, holding: bool, noise: float = 0.0) -> None:
        """Take a measurement from the estimate of the `population`. The `scored` revisions are in use.

        Unless `holding`, the filters only follow, and new items stay on the scale of those in use. `noise` is the
        variance of the measured log SD, where that is more than the least.
        """
        self.align(len(tallies), scored[:0])
        self.next_at = int(population["sessions"][0]) + SESSIONS
        entries = self._pool.tables.entries[scored]
        answers = tallies["responses"] - tallies["pretest_responses"]
        recent = (answers - self.items["answers"])[entries["item"]]
        self.items["answers"] = answers
        for scale, filters in enumerate(self.filters):
            used = (entries["scale"] == scale) & (recent > 0)
            if not used.any():
                continue
            revisions, numbers = scored[used], entries["item"][used]
            slopes = self._pool.tables.items["discrimination"][revisions]
            errors = np.array([self._pool.revisions[revision].discrimination_se or 0.0 for revision in revisions])
            shares = recent[used] * slopes**2
            shares /= shares.sum()
            peaks = self.items["peak_share"][numbers]
            self.items["peak_share"][numbers] = np.maximum(shares, peaks)
            self.undone[scale] = (shares * self.items["undone"][numbers]).sum()
            log_sd = log(population["variance"][scale]) / 2 + self.undone[scale]
            measure(filters, log_sd, max(noise, LEAST_NOISE), link_variance(shares, peaks, (errors / slopes) ** 2))
            excess = stretch(filters) - self.undone[scale]
            self.excess[scale] = excess if holding and abs(excess) > _NEGLIGIBLE else 0.0

    def linked(self, item: Item, abilities: Records, mean: float, sd: float) -> Item:
        """An item that was calibrated on the bank in use, without its excess. `mean` and `sd` are the test's prior."""
        scale = self._pool.scales.index(item.scale) if item.scale in self._pool.scales else 0
        if not self.excess[scale] or item.discrimination_se is None:  # a fixed slope is a unit in itself
            return item
        factor = max(exp(-self.excess[scale]), (item.discrimination or 0.0) / _STEEPEST)
        centre = mean + sd * float(abilities["mean"][scale])
        return item.rescaled(centre * (1 - factor), factor)
