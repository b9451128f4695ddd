"""What a new item is expected to be like, going by the bank: its response model, and a prior for its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np

from tempocat.bank.calibration.mixed_model import Normals
from tempocat.bank.calibration.online.feature_priors import FeaturePriors
from tempocat.bank.calibration.online.state import DIFFICULTY, FIXED, LOG_SLOPE, OFFSETS, TIME_SHIFT
from tempocat.bank.items import Item
from tempocat.bank.models import drop_time, has_time_slope, is_partial_credit, is_right_or_wrong, scored_on_time
from tempocat.bank.models.design import offsets_of
from tempocat.bank.options import option_count
from tempocat.bank.pool import Pool
from tempocat.compiled import Floats, Ints, Record, Records

_LEAST_SLOPE_SD = 0.4  # of log a: a bank with one common slope says little about a new item's own
_TIME_SHIFT_SD = 2.0  # logits, as is the next
_OFFSET_SD = 2.5
_FEWEST_PEERS = 3
_MOST_PEERS = 500


@dataclass(frozen=True, slots=True)
class ItemPrior:
    """Log slope and difficulty are normal. With `features`, each item has means and SDs of its own."""

    log_slope: float
    log_slope_sd: float
    difficulty: float
    difficulty_sd: float
    time_weight: float | None
    """The pseudo-time's slope over the accuracy's. None is plain SRT."""
    peers: Ints
    """The bank's revisions that are scored right or wrong."""
    trusts_time: bool
    """Whether a time limit makes a new item an SRT item."""
    has_asymptotes: bool
    common_slope: float
    """The slope of a PCM item: the one shared by most partial-credit items, or by most items, or else 1."""
    features: FeaturePriors | None = None

    @classmethod
    def of(
        cls, items: Records, known: Ints, prior_mean: float, prior_sd: float, trusts_time: bool = False
    ) -> "ItemPrior":
        """From the `known` rows of a `PARAMETERS` array. A small bank is padded with ten items typical of the scale.

        Time is trusted too if any known item is an SRT item, or none is known.
        """
        a, b = (items[name][known] if len(known) else np.ones(1) for name in ("discrimination", "difficulty"))
        share, slopes = len(known) / (len(known) + 10), np.log(a)
        timed = known[has_time_slope(items)[known]]
        peers = known[is_right_or_wrong(items)[known]]
        return cls(
            share * slopes.mean() - (1 - share) * log(prior_sd),
            max(slopes.std(), _LEAST_SLOPE_SD),
            share * b.mean() + (1 - share) * prior_mean,
            max(b.std(), prior_sd),
            _time_weight(items, timed),
            peers,
            trusts_time or len(timed) > 0 or len(peers) == 0,
            bool(items["guessing"][peers].any() or (items["upper"][peers] < 1).any()),
            _common_slope(a[is_partial_credit(items)[known]] if len(known) else a) or _common_slope(a) or 1.0,
        )

    @property
    def normals(self) -> Normals:
        """The prior of log slope and difficulty, without features."""
        return Normals(np.array([self.log_slope, self.difficulty]), np.square([self.log_slope_sd, self.difficulty_sd]))

    def assign(self, estimate: Record, pool: Pool, revision: int, measurements: Records) -> None:
        """Give an `ESTIMATE` the prior of a pretest revision. One without responses starts from its mean."""
        item = pool.revisions[revision]
        bank = self.normals
        own = self.features.of(revision, measurements) if self.features else bank
        mean, precision = estimate["prior_mean"], estimate["prior_precision"]
        mean[[LOG_SLOPE, DIFFICULTY]] = own.mean
        precision[[LOG_SLOPE, DIFFICULTY]] = 1 / own.variance
        estimate["bank_precision"] = 1 / bank.variance
        estimate["feature_precision"] = (own.variance < bank.variance) / own.variance
        if item.has_fixed_slope:
            mean[LOG_SLOPE] = estimate["point"][LOG_SLOPE] = log(item.discrimination or self.common_slope)
            precision[LOG_SLOPE] = FIXED
            estimate["feature_precision"][LOG_SLOPE] = 0.0
        if item.is_partial_credit:
            row = pool.tables.items[revision : revision + 1].copy()[0]
            row["discrimination"] = item.discrimination or 1.0  # a blank row's steps are one logit apart
            offsets = offsets_of(row)
            mean[OFFSETS : OFFSETS + len(offsets)] = offsets
            precision[OFFSETS:] = _OFFSET_SD**-2
        if not estimate["count"]:
            estimate["point"] = mean

    def model_for(self, estimate: Record, pool: Pool, revision: int) -> Record:
        """The `PARAMETERS` row that a pretest revision is calibrated as. Its `ESTIMATE` is told how time counts."""
        row = pool.tables.items[revision : revision + 1].copy()[0]
        self.adapt(row, pool.revisions[revision], pool.tables.items, pool.revisions)
        estimate["time_weight"] = 1.0 if self.time_weight is None else self.time_weight
        if not scored_on_time(row):
            estimate["time_weight"] = estimate["point"][TIME_SHIFT] = 0.0
        own_time = has_time_slope(row) and self.time_weight is not None
        estimate["prior_precision"][TIME_SHIFT] = _TIME_SHIFT_SD**-2 if own_time else FIXED
        return row

    def adapt(self, row: Record, item: Item, rows: Records, revisions: Sequence[Item]) -> None:
        """Give a pretest item's `PARAMETERS` row what the item leaves open: its asymptotes, and whether time counts.

        `rows` and `revisions` are the bank's, which `peers` index.
        """
        if not is_right_or_wrong(row):
            return
        if self.has_asymptotes:
            guessing, upper = self._asymptotes(option_count(item), rows, revisions)
            if not item.guessing and guessing < item.upper:
                row["guessing"] = guessing
            if item.upper == 1 and upper > row["guessing"]:
                row["upper"] = upper
        if row["guessing"] or row["upper"] < 1 or not self.trusts_time:
            drop_time(row)

    def _asymptotes(self, options: int, rows: Records, revisions: Sequence[Item]) -> tuple[float, float]:
        """Those of the bank's items with as many options. Without such items, guessing is one over the options."""
        peers = self.peers[:: 1 + len(self.peers) // _MOST_PEERS]
        alike = peers[[option_count(revisions[peer]) == options for peer in peers]]
        enough = len(alike) >= _FEWEST_PEERS
        rows = rows[alike if enough else peers]
        guessing, upper = _usual(rows["guessing"]), 1 - _usual(1 - rows["upper"])
        return 1 / options if guessing and options and not enough else guessing, upper


def _common_slope(slopes: Floats) -> float | None:
    """The slope that most of these items have, if there is one."""
    middle = float(np.sort(slopes)[len(slopes) // 2]) if len(slopes) else None
    return middle if 2 * np.count_nonzero(slopes == middle) > max(len(slopes), 2) else None


def _usual(values: Floats) -> float:
    """The mean of those that are not 0, if they are the majority."""
    given = values[values > 0]
    return round(float(given.mean()), 4) if 2 * len(given) > len(values) else 0.0


def _time_weight(items: Records, timed: Ints) -> float | None:
    """The `timed` rows' time slopes as a share of their slopes, or None if they are all plain SRT."""
    a, b, slope, intercept = (
        items[name][timed] for name in ("discrimination", "difficulty", "time_slope", "time_intercept")
    )
    return None if np.array_equal(a, slope) and np.array_equal(-a * b, intercept) else float(slope @ a / (a @ a))
