"""A model as a linear map from its parameters to the items' coefficients.

A model is a list of terms. Each has one parameter that all items share and, if it has a `spread`, one deviation from
it for each item. The parameter vector is the shared ones, then the deviations item by item.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit

from tempocat.bank.models.coefficients import (
    GUESSING,
    INTERCEPT,
    SLOPE,
    THRESHOLDS,
    TIME_INTERCEPT,
    TIME_SLOPE,
    thresholds_of,
)
from tempocat.compiled import Flags, Floats, Ints, Records


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    """One parameter that all items share, and optionally each item's deviation from it."""

    loading: Floats
    """(items, coefficients): what a unit of the term adds to each. Columns for thresholds may be left off."""
    mean: float
    sd: float
    """The shared parameter's prior. The search starts at its mean."""
    spread: float | None = None
    """A first guess at the SD of the items' deviations. None: they have none."""


def loading(values: Floats | Flags, *coefficients: int) -> Floats:
    """A term's loading that puts each item's entry of `values` on each of these coefficients."""
    loadings = np.zeros((len(values), THRESHOLDS))
    loadings[:, coefficients] = values[:, None]
    return loadings


def widened(values: Floats, coefficients: int) -> Floats:
    """A row for each item, with zeros added so that it has this many coefficients."""
    return np.hstack([values, np.zeros((len(values), coefficients - values.shape[1]))])


def stacked(blocks: Floats) -> Floats:
    """The items' matrices, one below the other. A product of two such sums over the items."""
    return blocks.reshape(-1, blocks.shape[2])


@dataclass(frozen=True, slots=True, eq=False)
class Design:
    """coefficients = offset + shared · (shared parameters) + own · (the item's deviations)"""

    terms: Sequence[Term]
    offset: Floats
    """(items, coefficients)"""
    shared: Floats
    own: Floats
    """(items, coefficients, terms): the loadings of all terms, and of those with a spread."""

    @classmethod
    def of(cls, terms: Sequence[Term], offset: Floats) -> Self:
        shared = np.stack([widened(term.loading, offset.shape[1]) for term in terms], axis=2)
        return cls(terms, offset, shared, shared[:, :, [term.spread is not None for term in terms]])

    def take(self, items: Ints) -> Self:
        """The design of the items at these positions."""
        return type(self)(self.terms, self.offset[items], self.shared[items], self.own[items])

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        """The shared parameters, and the deviations with a row for each item."""
        return vector[: len(self.terms)], vector[len(self.terms) :].reshape(len(self.own), -1)

    def change(self, vector: Floats) -> Floats:
        """What a parameter vector adds to the coefficients."""
        shared, own = self.split(vector)
        return np.asarray(self.shared @ shared + np.einsum("ick,ik->ic", self.own, own))

    def coefficients(self, vector: Floats) -> Floats:
        return self.offset + self.change(vector)

    def gradient(self, by_coefficient: Floats) -> Floats:
        """A gradient in the coefficients as a gradient in the parameter vector."""
        shared = by_coefficient.ravel() @ stacked(self.shared)
        return np.concatenate([shared, (by_coefficient[:, None] @ self.own).ravel()])

    def blocks(self, information: Floats) -> tuple[Floats, Floats, Floats]:
        """Information on the coefficients as information on the parameters: shared, own by shared, and own."""
        on_shared = information @ self.shared
        own = self.own.swapaxes(1, 2)
        return stacked(self.shared).T @ stacked(on_shared), own @ on_shared, own @ information @ self.own


def coefficients_of(rows: Records, mean: float, sd: float) -> Floats:
    """The coefficients of `PARAMETERS` rows, in a population with this mean and SD."""
    (on_sd, on_mean), offset = anchoring(rows, np.ones(len(rows), bool), np.ones(len(rows)))
    return offset + widened(sd * on_sd.loading + mean * on_mean.loading, offset.shape[1])


def anchoring(rows: Records, accuracy: Flags, time: Floats) -> tuple[list[Term], Floats]:
    """Fix the flagged rows' accuracy parameters, and a share of each's time parameters. Returns terms and an offset.

    With ability = sd·z + mean, a fixed line a·ability + d is (a·sd)·z + (a·mean + d). So the population's SD and mean
    enter as two more terms, in that order, and z stays standard normal.
    """
    slope, time_slope = rows["discrimination"] * accuracy, rows["time_slope"] * time
    offset = loading(-slope * rows["difficulty"], INTERCEPT) + loading(rows["time_intercept"] * time, TIME_INTERCEPT)
    offset[:, GUESSING] = logit(rows["guessing"] * accuracy)
    offset = np.hstack([offset, thresholds_of(rows) * accuracy[:, None]])
    if not accuracy.any():
        return [], offset
    unit = 1 / np.median(abs(slope[accuracy]))
    origin = np.median(rows["difficulty"][accuracy])
    sd = Term(loading(slope, SLOPE) + loading(time_slope, TIME_SLOPE), unit, 10 * unit)
    mean = Term(loading(slope, INTERCEPT) + loading(time_slope, TIME_INTERCEPT), origin, 10 * unit)
    return [sd, mean], offset
