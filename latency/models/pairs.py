"""Sums over all pairs of a probabilistic index model, in memory proportional to the rows.

The model is P(Yᵢ < Yⱼ) + ½ P(Yᵢ = Yⱼ) = F(d), where d = (xⱼ − xᵢ)·β. Rows of one block with the same x form a cell.
A sweep in order of response meets each row with each cell, so a pass costs rows × cells: linear for factors, and
quadratic only where a covariate is continuous.
"""

import math
from dataclasses import dataclass

import numpy as np

from tempocat.compiled import Floats, Ints, compiled, kernel, vector_kernel
from tempocat.latency.tally import tie_end

_WIDEST_ODDS = 300.0  # exp of this, and ratios of two such, are finite
_FAR_TAIL = 35.0  # erfc underflows not far beyond


@dataclass(frozen=True)
class Sums:
    """The estimating function at some coefficients, minus its derivative, and its variance."""

    score: Floats
    curvature: Floats
    meat: Floats


class Pairs:
    """The pairs of rows that share a block. `design` is rows × terms, and `block` numbers the blocks from 0."""

    def __init__(self, response: Floats, design: Floats, block: Ints, probit: bool) -> None:
        keys = np.column_stack([block, design])
        by_cell = np.lexsort(keys.T[::-1])
        is_new = np.append(True, np.diff(keys[by_cell], axis=0).any(axis=1))
        cell = np.empty(len(response), np.int64)
        cell[by_cell] = is_new.cumsum() - 1
        order = np.lexsort((response, block))
        rows = np.bincount(block)
        cells = np.bincount(block[by_cell[is_new]])
        self.probit = probit
        self.count = float(rows @ (rows - 1.0)) / 2
        self.meetings = float(rows @ cells)
        self.terms: int = design.shape[1]
        self._response, self._cell = response[order], cell[order]
        self._design = np.ascontiguousarray(design[by_cell[is_new]].T)
        self._size = np.bincount(cell).astype(float)
        self._starts = np.column_stack([np.append(0, rows.cumsum()), np.append(0, cells.cumsum())])

    def sums(self, coefficients: Floats, modelled: bool = False) -> Sums:
        """The estimating function, its curvature and its variance at these coefficients.

        The variance is the middle of the sandwich estimator (its meat), or with `modelled` the model's expectation of
        that.
        """
        linear = coefficients @ self._design
        score, curvature, meat = _sweep(
            self._response, self._cell, self._starts, self._design, self._size, linear, self.probit, modelled
        )
        return Sums(score, (curvature + curvature.T) / 2, (meat + meat.T) / 2)


@compiled
def _sweep(
    response: Floats,
    cell: Ints,
    starts: Ints,
    design: Floats,
    size: Floats,
    linear: Floats,
    probit: bool,
    modelled: bool,
) -> tuple[Floats, Floats, Floats]:
    terms, cells = design.shape
    score = np.zeros(terms)
    curvature = np.zeros((terms, terms))
    meat = np.zeros((terms, terms))
    below = np.zeros(cells)
    tied = np.zeros(cells)
    odds = np.exp(linear)
    slopes, weights, row = np.empty((3, cells)), np.empty((4, cells)), np.empty((terms, 4))
    by_odds = not probit and max(linear.max(), -linear.min()) < _WIDEST_ODDS
    for block in range(len(starts) - 1):
        start = starts[block, 0]
        low = starts[block, 1]
        high = starts[block + 1, 1]
        while start < starts[block + 1, 0]:
            run = cell[start : tie_end(response, start, starts[block + 1, 0])]
            for own in run:
                tied[own] += 1
            for own in run:
                if by_odds:
                    _slopes_from_odds(odds[own], odds[low:high], slopes)
                else:
                    _slopes(linear[own], linear[low:high], probit, slopes)
                _pair_weights(below[low:high], tied[low:high], size[low:high], slopes, probit, modelled, weights)
                for k in range(terms):
                    _project(design[k, own], design[k, low:high], weights, row[k])
                # A pair is met from both ends, and Σ w (xⱼ − xᵢ)(xⱼ − xᵢ)′ splits into xⱼ Σᵢ w (xⱼ − xᵢ)′ at each.
                for k in range(terms):
                    score[k] += row[k, 0] / 2
                    for other in range(terms):
                        curvature[k, other] += design[k, own] * row[other, 1]
                        meat[k, other] += row[k, 2] * row[other, 2] + design[k, own] * row[other, 3]
            for own in run:
                below[own] += 1
                tied[own] = 0
            start += len(run)
    return score, curvature, meat


@vector_kernel
def _slopes_from_odds(own: float, odds: Floats, out: Floats) -> None:
    """As `_slopes` for the logit, without an exponential for each pair."""
    for a in range(len(odds)):
        share = 1 / (own + odds[a])
        out[0, a] = odds[a] * share
        out[1, a] = own * share


@kernel
def _slopes(own: float, linear: Floats, probit: bool, out: Floats) -> None:
    """For each cell: F′(d)/F(d), F′(d)/F(−d), and d."""
    for a in range(len(linear)):
        d = own - linear[a]
        size = abs(d)
        if probit:
            density = math.exp(-d * d / 2) / math.sqrt(2 * math.pi)
            tail = math.erfc(size / math.sqrt(2)) / 2
            likely = density / (1 - tail)
            unlikely = density / tail if size < _FAR_TAIL else size + 1 / size - 2 / size**3 + 10 / size**5
        else:
            likely = 1 / (1 + math.exp(size))
            unlikely = 1 - likely
        out[0, a] = likely if d > 0 else unlikely
        out[1, a] = unlikely if d > 0 else likely
        out[2, a] = d


@vector_kernel
def _pair_weights(
    below: Floats, tied: Floats, size: Floats, slopes: Floats, probit: bool, modelled: bool, out: Floats
) -> None:
    """What a row's pairs with each cell add to the score, to the curvature, and to the two parts of the meat."""
    for a in range(len(size)):
        up = slopes[0, a]
        down = slopes[1, a]
        wins = below[a] + tied[a] / 2
        out[0, a] = out[2, a] = wins * up - (size[a] - wins) * down
        out[1, a] = size[a] * up * down
        # The squares of the rows' sums count each pair's own square twice, so one is taken off.
        out[3, a] = tied[a] * ((up + down) / 2) ** 2 - wins * up * up - (size[a] - wins) * down * down
    if modelled:
        # Outcomes have variance F(d) F(−d), and two that share a row correlate ⅓, as they do when β = 0.
        for a in range(len(size)):
            out[2, a] = math.sqrt(size[a] * out[1, a] / 3)
            out[3, a] = out[1, a] / 3
    if probit:
        for a in range(len(size)):
            up = slopes[0, a]
            down = slopes[1, a]
            d = slopes[2, a]
            wins = below[a] + tied[a] / 2
            out[1, a] = wins * up * (up + d) + (size[a] - wins) * down * (down - d)


@vector_kernel
def _project(own: float, values: Floats, weights: Floats, out: Floats) -> None:
    """Each kind of weight, summed over the cells with one term's difference."""
    score = curvature = shared = single = 0.0
    for a in range(len(values)):
        difference = own - values[a]
        score += weights[0, a] * difference
        curvature += weights[1, a] * difference
        shared += weights[2, a] * difference
        single += weights[3, a] * difference
    out[0], out[1], out[2], out[3] = score, curvature, shared, single
