"""PI-IRAP and D-IRAP of every person at once (De Schryver, Hussey, De Neve, Cartwright and Barnes-Holmes)."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tempocat.compiled import Flags, Floats, Ints
from tempocat.latency.index import Method, compare_sorted
from tempocat.latency.irap.trials import OVERALL, Trials

SLOW_SECONDS = 10.0
"""D leaves out longer latencies. The index keeps them."""


@dataclass(frozen=True)
class Scoring:
    """How latencies become scores."""

    pool_pairs: bool = False
    method: Method = "small-sample"
    level: float = 0.95


def effects(trials: Trials, scoring: Scoring) -> pl.DataFrame:
    """`person, trial_type, pi, ci_low, ci_high, p_value, d, point_biserial, pairs, trials`.

    `person` is a position. There is a row for each trial type that a person met, and then one overall.
    A score without data is null.
    """
    parts = [_effects(trials, scoring, by_type=False)]
    if trials.trial_types:
        parts.insert(0, _effects(trials, scoring, by_type=True))
    return pl.concat(parts).sort("person", maintain_order=True).fill_nan(None)


def _effects(trials: Trials, scoring: Scoring, by_type: bool) -> pl.DataFrame:
    seconds, inconsistent, person, pair, trial_type = (
        trials.frame[name].to_numpy(writable=True)
        for name in ("seconds", "inconsistent", "person", "pair_number", "trial_type")
    )
    names = trials.trial_types if by_type else [OVERALL]
    count = len(trials.persons) * len(names)
    score = person * len(names) + trial_type * by_type
    block = score if scoring.pool_pairs else pair * len(names) + trial_type * by_type
    owner = np.zeros(block.max(initial=0) + 1, np.int64)
    owner[block] = score
    index = compare_sorted(seconds, inconsistent, block, owner, count, scoring.method, scoring.level)
    not_slow = seconds <= SLOW_SECONDS
    d, point_biserial = _standardised_differences(
        seconds[not_slow], inconsistent[not_slow], block[not_slow], len(owner)
    )
    sides = np.bincount(2 * block + inconsistent, minlength=2 * len(owner))
    compared = (sides[2 * block] > 0) & (sides[2 * block + 1] > 0)
    pair_count = int(pair.max(initial=0)) + 1
    pairs = np.unique(score[compared] * pair_count + pair[compared]) // pair_count
    met = np.flatnonzero(np.bincount(score, minlength=count))
    return pl.DataFrame(
        {
            "person": met // len(names),
            "trial_type": pl.Series(names).gather(met % len(names)),
            **{name: index[name][met] for name in ("pi", "ci_low", "ci_high", "p_value")},
            "d": _means(d, owner, count)[met],
            "point_biserial": _means(point_biserial, owner, count)[met],
            "pairs": np.bincount(pairs, minlength=count)[met],
            "trials": np.bincount(score[compared], minlength=count)[met],
        }
    )


def _standardised_differences(seconds: Floats, inconsistent: Flags, block: Ints, count: int) -> tuple[Floats, Floats]:
    """Each block's D, and its point-biserial correlation. NaN if a side is empty or all latencies are equal."""
    side = 2 * block + inconsistent
    sizes = np.bincount(side, minlength=2 * count).reshape(-1, 2)
    sums = np.bincount(side, seconds, 2 * count).reshape(-1, 2)
    total = sizes.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        deviations = seconds - (sums.sum(axis=1) / total)[block]
        spread = np.sqrt(np.bincount(block, deviations**2, count) / (total - 1))
        d = np.where(spread > 1e-12, np.diff(sums / sizes)[:, 0] / spread, np.nan)
        return d, d * np.sqrt(sizes.prod(axis=1) / (total**2 - total))


def _means(values: Floats, owner: Ints, count: int) -> Floats:
    """The mean of the blocks' `values` for each of `count` scores. `owner` gives each block's score."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(owner[known], values[known], count) / np.bincount(owner[known], minlength=count)
