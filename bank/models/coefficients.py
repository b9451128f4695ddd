"""The response models in slope-intercept form, which is how a batch calibrator sees them.

Ability is a standard normal z. Whatever its model, an item has five *coefficients*, in which the likelihood is well
behaved even at a slope of 0:

    x = SLOPE·z + INTERCEPT,    y = TIME_SLOPE·z + TIME_INTERCEPT,    guessing = logistic(GUESSING)

In a bank with partial-credit items, further coefficients follow from THRESHOLDS on, one for each step of the longest
item. The logit of a step is x less its threshold. An item's thresholds sum to 0, and those that it lacks are 0.

A response's log density is a curve over z that depends only on its *cell* (item, category, timed or not), plus its
*time statistic* times y. The time statistic is the sufficient statistic of the response's time.
"""

from collections.abc import Sequence
from math import exp
from typing import NamedTuple

import numpy as np

from tempocat.bank.items import Item
from tempocat.bank.models.accuracy import log_probability, probability
from tempocat.bank.models.rows import GPCM, GRM, has_ordered_steps, is_partial_credit, parameters, scored_on_time
from tempocat.bank.models.special import logistic, tilted_log_normaliser, tilted_mean, tilted_variance
from tempocat.bank.models.times import time_factor
from tempocat.compiled import Floats, Ints, Record, Records, inline_kernel, kernel

SLOPE, INTERCEPT, TIME_SLOPE, TIME_INTERCEPT, GUESSING, THRESHOLDS = range(6)
ACCURACY = slice(SLOPE, INTERCEPT + 1)
TIME = slice(TIME_SLOPE, TIME_INTERCEPT + 1)
BY_X, BY_Y, BY_GUESSING, BY_THRESHOLDS = range(4)
_NARROWING = 0.8  # the share of the gap between two ordered thresholds that one step of a search may close


class Curves(NamedTuple):
    """The models at one set of coefficients, on a grid of z. A cell is a flat index into (items, categories, timed)."""

    nodes: Floats
    log_prior: Floats
    log_density: Floats
    """(cells, nodes), without the time statistic's term."""
    time_slope: Floats
    """(cells,)"""
    derivative: Floats
    """(3 + thresholds, items, categories, nodes): of `log_density`, BY_X, BY_Y, BY_GUESSING and by each threshold."""
    time_information: Floats
    """(items, categories, nodes): Fisher information on y from the time."""


def standardised(items: Sequence[Item]) -> Records:
    """`PARAMETERS` rows with a = 1, b = 0 and steps in logits, so that the kernels take x in place of ability."""
    rows = parameters(items)
    rows["levels"] *= np.where(is_partial_credit(rows), rows["discrimination"], 1.0)[:, None]
    rows["discrimination"] = 1.0
    rows["difficulty"] = 0.0
    return rows


def step_counts(rows: Records) -> Ints:
    """How many thresholds each item has: none unless it is a partial-credit item."""
    return np.asarray(is_partial_credit(rows) * (rows["categories"] - 1), np.int64)


def thresholds_of(rows: Records) -> Floats:
    """The rows' thresholds, as (items, most steps)."""
    slopes = rows["discrimination"] * is_partial_credit(rows)
    return np.asarray(slopes[:, None] * rows["levels"][:, 1 : 1 + step_counts(rows).max()])


def set_thresholds(rows: Records, thresholds: Floats) -> None:
    """The inverse of `thresholds_of`, for rows that have their discriminations."""
    partial = is_partial_credit(rows)
    rows["levels"][partial, 1 : 1 + thresholds.shape[1]] = thresholds[partial] / rows["discrimination"][partial, None]


def marginal_step_logits(item: Item, counts: Floats) -> Floats:
    """The logit of each step of a partial-credit item, if its categories had these counts whatever the ability."""
    if item.has_ordered_steps:
        below = np.cumsum(counts)[:-1]
        return np.asarray(np.log((counts.sum() - below) / below))
    return np.diff(np.log(counts))


def ordered_share(rows: Records, coefficients: Floats, change: Floats) -> float:
    """The share of a change in the coefficients, at most 1, that keeps every graded item's thresholds in order."""
    gaps = np.diff(coefficients[:, THRESHOLDS:])
    closing = -np.diff(change[:, THRESHOLDS:])
    ordered = np.arange(1, gaps.shape[1] + 1) < (step_counts(rows) * has_ordered_steps(rows))[:, None]
    return float(1 / (closing[ordered] / (_NARROWING * gaps[ordered])).max(initial=1.0))


def peak_information(rows: Records, coefficients: Floats) -> Floats:
    """For each item, about the most information on z that one response can give."""
    right_or_wrong = coefficients[:, SLOPE] ** 2 / 4 + coefficients[:, TIME_SLOPE] ** 2 / 12
    factor = np.maximum(abs(rows["levels"]).max(axis=1), 1) ** 2  # the largest credit, squared
    factor[rows["model"] == GRM] = 4 / 3
    # The bound for GPCM is the square of the number of steps, which only an item without middle answers comes near.
    factor[rows["model"] == GPCM] = step_counts(rows)[rows["model"] == GPCM] ** 1.5
    return np.asarray(right_or_wrong * factor)


def two_pl_probability(coefficients: Floats, z: Floats) -> Floats:
    """The chance of a right answer without guessing. `z` broadcasts against the other axes of `coefficients`."""
    from scipy.special import expit  # a worker has no other use for scipy

    return np.asarray(expit(coefficients[..., SLOPE] * z + coefficients[..., INTERCEPT]))


@inline_kernel
def accuracy_residual(coefficients: Floats, item: np.uint32, right: int, z: float) -> float:
    """An answer's score, 0 or 1, less its mean at `z`. The item is a row of `coefficients`, and has no guessing."""
    return right - logistic(coefficients[item, SLOPE] * z + coefficients[item, INTERCEPT])


@kernel
def time_statistic(item: Record, category: int, residual: float) -> float:
    """What multiplies y in the log density of a timed response."""
    u, credit = time_factor(item, category, residual)
    return u * credit


@kernel
def threshold_score(item: Record, category: int, step: int, x: float, chances: Floats) -> float:
    """The derivative of log P(category) in the threshold of a step, counted from 1.

    `chances` has the probability of each category at this x.
    """
    if item.model == GPCM:
        return float(chances[step : item.categories].sum() - (category >= step))
    if category not in (step - 1, step):
        return 0.0
    tail = exp(-abs(x - item.discrimination * item.levels[step]))
    density = tail / ((1.0 + tail) * (1.0 + tail))
    return float((density if category < step else -density) / max(chances[category], 1e-300))


@kernel
def tabulate_curves(items: Records, coefficients: Floats, chances: Floats, out: Curves) -> None:
    """Fill the tables of `out`, which start as zeros.

    `items` are `standardised` rows. They and `chances`, which has room for each category, serve as scratch space.
    """
    for index, item in enumerate(items):
        item.guessing = logistic(coefficients[index, GUESSING])
        steps = item.categories - 1 if is_partial_credit(item) else 0
        for step in range(steps):
            item.levels[step + 1] = coefficients[index, THRESHOLDS + step]
        for category in range(item.categories):
            cell = 2 * (index * out.derivative.shape[2] + category)
            credit = time_factor(item, category, 0.0)[1]
            for node, z in enumerate(out.nodes):
                x = coefficients[index, SLOPE] * z + coefficients[index, INTERCEPT]
                if item.model == GPCM and category:  # from the category below, which spares summing over all again
                    log_chance = out.log_density[cell - 2, node] + x - item.levels[category]
                    by_x = out.derivative[BY_X, index, category - 1, node] + 1.0
                else:
                    log_chance, by_x = log_probability(item, category, x)
                out.derivative[BY_X, index, category, node] = by_x
                out.log_density[cell, node] = log_chance
                if item.guessing > 0.0:
                    odds = probability(item, 0, x) / probability(item, 1, x) if category else -1.0
                    out.derivative[BY_GUESSING, index, category, node] = item.guessing * odds
                if scored_on_time(item):
                    tilt = credit * (coefficients[index, TIME_SLOPE] * z + coefficients[index, TIME_INTERCEPT])
                    out.log_density[cell + 1, node] = log_chance - tilted_log_normaliser(tilt)
                    out.derivative[BY_Y, index, category, node] = -credit * tilted_mean(tilt)
                    out.time_information[index, category, node] = credit * credit * tilted_variance(tilt)
        if steps:
            _tabulate_threshold_scores(item, index, coefficients[index], chances, out)


@kernel
def _tabulate_threshold_scores(item: Record, index: int, coefficients: Floats, chances: Floats, out: Curves) -> None:
    for node, z in enumerate(out.nodes):
        x = coefficients[SLOPE] * z + coefficients[INTERCEPT]
        for category in range(item.categories):
            chances[category] = exp(out.log_density[2 * (index * out.derivative.shape[2] + category), node])
        for category in range(item.categories):
            for step in range(item.categories - 1):
                score = threshold_score(item, category, step + 1, x, chances)
                out.derivative[BY_THRESHOLDS + step, index, category, node] = score
