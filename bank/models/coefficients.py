"""The response models in slope-intercept form, which is how a batch calibrator sees them.

Ability is a standard normal z. Whatever its model, an item has five *coefficients*, in which the likelihood is well
behaved even at a slope of 0:

    x = SLOPE·z + INTERCEPT,    y = TIME_SLOPE·z + TIME_INTERCEPT,    guessing = logistic(GUESSING)

A response's log density is a curve over z that depends only on its *cell* (item, category, timed or not), plus its
*time statistic* times y. The time statistic is the sufficient statistic of the response's time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from tempocat.bank.items import Item
from tempocat.bank.models import GPCM, SRT, log_probability, parameters, probability, scored_on_time, time_factor
from tempocat.bank.models.special import logistic, tilted_density, tilted_log_normaliser, tilted_mean, tilted_variance
from tempocat.compiled import Flags, Floats, Record, Records, kernel

SLOPE, INTERCEPT, TIME_SLOPE, TIME_INTERCEPT, GUESSING = range(5)
COEFFICIENTS = 5
ACCURACY = slice(SLOPE, INTERCEPT + 1)
TIME = slice(TIME_SLOPE, TIME_INTERCEPT + 1)
BY_X, BY_Y, BY_GUESSING = range(3)


class Curves(NamedTuple):
    """The models at one set of coefficients, on a grid of z. A cell is a flat index into (items, categories, timed)."""

    nodes: Floats
    log_prior: Floats
    log_density: Floats
    """(cells, nodes), without the time statistic's term."""
    time_slope: Floats
    """(cells,)"""
    derivative: Floats
    """(3, items, categories, nodes): of `log_density`, BY_X, BY_Y and BY_GUESSING."""
    time_information: Floats
    """(items, categories, nodes): Fisher information on y from the time."""


def has_time_slope(rows: Records) -> Flags:
    """Which rows may have a time slope and intercept of their own."""
    return np.asarray(rows["model"] == SRT)


def standardised(items: Sequence[Item]) -> Records:
    """`PARAMETERS` rows with a = 1, b = 0 and steps in logits, so that the kernels take x in place of ability."""
    rows = parameters(items)
    rows["levels"] *= np.where(rows["model"] >= GPCM, rows["discrimination"], 1.0)[:, None]
    rows["discrimination"] = 1.0
    rows["difficulty"] = 0.0
    return rows


def peak_information(rows: Records, coefficients: Floats) -> Floats:
    """For each item, an upper bound on the information on z that one response can give."""
    span = np.where(rows["model"] >= GPCM, rows["categories"] - 1, abs(rows["levels"]).max(axis=1))
    right_or_wrong = coefficients[:, SLOPE] ** 2 / 4 + coefficients[:, TIME_SLOPE] ** 2 / 12
    return np.asarray(right_or_wrong * np.maximum(span, 1) ** 2)


def two_pl_probability(coefficients: Floats, z: Floats) -> Floats:
    """The chance of a right answer without guessing. `z` broadcasts against the other axes of `coefficients`."""
    return np.asarray(expit(coefficients[..., SLOPE] * z + coefficients[..., INTERCEPT]))


def pseudo_times(right: NDArray[np.int8], residual: Floats) -> Floats:
    """The time statistics of responses to SRT items: the residual time if right, and one minus it if wrong."""
    return np.where(right, residual, 1 - residual)


@kernel
def time_statistic(item: Record, category: int, residual: float) -> float:
    """What multiplies y in the log density of a timed response."""
    u, credit = time_factor(item, category, residual)
    return u * credit


@kernel
def time_density(item: Record, category: int, residual: float, ability: float) -> float:
    """The density of the residual time, given the category."""
    u, credit = time_factor(item, category, residual)
    return tilted_density(credit * (item.time_slope * ability + item.time_intercept), u)


@kernel
def tabulate_curves(items: Records, coefficients: Floats, out: Curves) -> None:
    """Fill the tables of `out`, which start as zeros. `items` are `standardised` rows, and serve as scratch space."""
    for index, item in enumerate(items):
        item.guessing = logistic(coefficients[index, GUESSING])
        for category in range(item.categories):
            cell = 2 * (index * out.derivative.shape[2] + category)
            credit = time_factor(item, category, 0.0)[1]
            for node, z in enumerate(out.nodes):
                x = coefficients[index, SLOPE] * z + coefficients[index, INTERCEPT]
                log_chance, out.derivative[BY_X, index, category, node] = log_probability(item, category, x)
                out.log_density[cell, node] = log_chance
                if item.guessing > 0.0:
                    odds = probability(item, 0, x) / probability(item, 1, x) if category else -1.0
                    out.derivative[BY_GUESSING, index, category, node] = item.guessing * odds
                if scored_on_time(item):
                    tilt = credit * (coefficients[index, TIME_SLOPE] * z + coefficients[index, TIME_INTERCEPT])
                    out.log_density[cell + 1, node] = log_chance - tilted_log_normaliser(tilt)
                    out.derivative[BY_Y, index, category, node] = -credit * tilted_mean(tilt)
                    out.time_information[index, category, node] = credit * credit * tilted_variance(tilt)
