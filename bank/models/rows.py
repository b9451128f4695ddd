"""An item as kernels read it: one row of a `PARAMETERS` array, and the questions that may be asked about its model.

Each predicate takes one row, in a kernel or in Python, or a whole array in Python. `Item` has properties of the same
names. Code outside this package asks these questions, and never compares model codes.
"""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from tempocat.bank.items import MAX_CATEGORIES, Item, Model
from tempocat.bank.models.lognormal import TIMES, times_row
from tempocat.compiled import Record, Records, predicate

LOGISTIC, SRT, WEIGHTED, GPCM, GRM = range(5)
"""The model codes. Checkpoints store them, so a new model takes the next number."""
_CODES = {
    Model.LOGISTIC: LOGISTIC,
    Model.SRT: SRT,
    Model.WEIGHTED: WEIGHTED,
    Model.GPCM: GPCM,
    Model.GRM: GRM,
    Model.PCM: GPCM,
}

PARAMETERS = np.dtype(
    [
        ("model", np.int32),
        ("categories", np.int32),
        ("discrimination", np.float64),
        ("difficulty", np.float64),
        ("time_slope", np.float64),
        ("time_intercept", np.float64),
        ("guessing", np.float64),
        ("upper", np.float64),
        ("time_limit", np.float64),  # infinite without one
        ("non_decision_time", np.float64),
        # For each category: its credit (weighted SRT), or the step into it less the difficulty (GPCM, GRM).
        ("levels", np.float64, (MAX_CATEGORIES,)),
        ("times", TIMES),
        ("reversed", np.bool_),
    ],
    align=True,
)


def parameters(items: Sequence[Item]) -> Records:
    """One `PARAMETERS` row for each item. An item without parameters gets a = 1, b = 0 and evenly spaced steps."""
    return np.fromiter(map(_row, items), PARAMETERS, len(items))


def _row(item: Item) -> tuple[Any, ...]:
    a = item.discrimination or 1.0
    b = item.difficulty or 0.0
    time = (a, -a * b) if item.time_slope is None else (item.time_slope, item.time_intercept)
    levels = item.credits or (0.0, *(step - b for step in item.steps))
    if item.is_partial_credit and not item.steps:
        levels = (0.0, *(step - item.categories / 2 for step in range(1, item.categories)))
    levels += (0.0,) * (MAX_CATEGORIES - len(levels))
    limits = (item.guessing, item.upper, item.time_limit or inf, item.non_decision_time)
    return _CODES[item.model], item.categories, a, b, *time, *limits, levels, times_row(item.times), item.reversed


def drop_time(row: Record) -> None:
    """Make the row of a right-or-wrong item one that is scored on accuracy alone."""
    row["model"] = LOGISTIC


@predicate
def is_right_or_wrong(item: Record) -> Any:
    """Whether the chance of a right answer is a logistic curve: the logistic and SRT models."""
    return (item["model"] == LOGISTIC) | (item["model"] == SRT)


@predicate
def is_partial_credit(item: Record) -> Any:
    """Whether the item has ordered categories with a step between each two: GPCM and GRM."""
    return (item["model"] == GPCM) | (item["model"] == GRM)


@predicate
def has_ordered_steps(item: Record) -> Any:
    """Whether each step must lie above the one before: GRM."""
    return item["model"] == GRM


@predicate
def scored_on_time(item: Record) -> Any:
    """Whether the response time has a likelihood: SRT and weighted SRT."""
    return (item["model"] == SRT) | (item["model"] == WEIGHTED)


@predicate
def has_time_slope(item: Record) -> Any:
    """Whether the time may have a slope and an intercept of its own: SRT."""
    return item["model"] == SRT


@predicate
def has_credits(item: Record) -> Any:
    """Whether `levels` holds what each category earns for a unit of residual time: weighted SRT."""
    return item["model"] == WEIGHTED


@predicate
def allows_guessing(item: Record) -> Any:
    """Whether the item may have a lower and an upper asymptote: the logistic model."""
    return item["model"] == LOGISTIC
