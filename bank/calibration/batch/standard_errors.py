"""Standard errors from the observed information (Louis, 1982).

That is the information there would be if abilities were known, less the posterior variance of each person's score
vector. That variance is a sum over the score's parts along polynomials in z that are orthonormal under the posterior.
The first two carry all but a trace of it unless the posterior is wide beside the steepest item's curve.
"""

from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from tempocat.bank.calibration.batch.fitting import Covariance, PosteriorMode, SchurComplement
from tempocat.bank.calibration.batch.likelihood import (
    BY_GUESSING,
    BY_Y,
    COEFFICIENTS,
    SLOPE,
    TIME_SLOPE,
    Cells,
    Curves,
    posterior,
)
from tempocat.compiled import Flags, Floats, Ints, aligned_zeros, vector_kernel

_MOST_FOR_FULL_MATRIX = 3000  # parameters; their information takes 72 MB
_NUDGE = 1e-6
_MOST_PAIRS = 5


def observed_covariance(fit: PosteriorMode) -> Covariance:
    """A large bank drops the information between pairs of items, which matters less the more items there are.

    Away from a maximum the observed information may have no inverse. Then abilities are treated as known.
    """
    complete = fit.design.blocks(_complete_information(fit))
    if len(fit.vector) <= _MOST_FOR_FULL_MATRIX and (covariance := _from_full_matrix(fit, *complete)):
        return covariance
    terms, own = len(fit.design.terms), _own_places(fit)
    missing = _negated_missing_information(fit, between_items=False)
    blocks = _mirrored(missing[:terms, :terms]), missing[own, :terms], _mirrored(missing[own, terms:])
    covariance = SchurComplement(fit.design, fit.prior, *map(np.add, complete, blocks)).covariance()
    return covariance if covariance.is_positive() else fit.covariance_given_abilities()


def _from_full_matrix(
    fit: PosteriorMode, shared_block: Floats, cross_block: Floats, own_block: Floats
) -> Covariance | None:
    terms, own = len(fit.design.terms), _own_places(fit)
    rows, columns = own[:, :, None], own[:, None, :]
    information = _negated_missing_information(fit, between_items=True)
    information[:terms, :terms] += shared_block
    information[own, :terms] += cross_block
    information[rows, columns] += own_block
    information[np.diag_indices_from(information)] += fit.prior.precision
    # LAPACK reads and overwrites one triangle in place: the upper of the transpose, which is our lower.
    factor, failed = lapack.dpotrf(information.T, overwrite_a=True)
    if failed:
        return None
    lower = lapack.dpotri(factor, overwrite_c=True)[0].T
    return Covariance(_mirrored(lower[:terms, :terms]), lower[own, :terms], _mirrored(lower[rows, columns]))


def _own_places(fit: PosteriorMode) -> Ints:
    """Where each item's deviations lie in the parameter vector."""
    return fit.design.split(np.arange(len(fit.vector), dtype=float))[1].astype(np.int64)


def _mirrored(lower: Floats) -> Floats:
    return np.tril(lower) + np.tril(lower, -1).swapaxes(-1, -2)


def standard_errors(fit: PosteriorMode, covariance: Covariance, by_coefficient: Floats, by_shared: Floats) -> Floats:
    """The delta method for one quantity an item, from its derivatives: (items, 5), and (items, terms) beyond those."""
    own = np.einsum("ic,ick->ik", by_coefficient, fit.design.own)
    shared = np.einsum("ic,ics->is", by_coefficient, fit.design.shared) + by_shared
    variance = np.einsum("ij,ijk,ik->i", own, covariance.own, own) + ((shared @ covariance.shared) * shared).sum(axis=1)
    return np.asarray(np.sqrt(abs(variance + 2 * np.einsum("ik,iks,is->i", own, covariance.cross, shared))))


def _complete_information(fit: PosteriorMode) -> Floats:
    """Observed, where `Evaluation.information` is expected: they differ under the 3PL and the weighted rules."""
    information = np.zeros_like(fit.evaluation.information)
    for coefficient in np.flatnonzero(fit.design.shared.any(axis=(0, 2))):
        curves = fit.likelihood.curves(fit.coefficients + _NUDGE * np.eye(COEFFICIENTS)[coefficient], fit.nodes)
        nudged = fit.likelihood.gradient(curves, fit.evaluation.tally)
        information[:, coefficient] = (fit.evaluation.gradient - nudged) / _NUDGE
    return information


def _negated_missing_information(fit: PosteriorMode, between_items: bool) -> Floats:
    """The lower triangle only. Without `between_items`, a row has columns for the shared and its own item's terms."""
    likelihood, design, own = fit.likelihood, fit.design, _own_places(fit)
    longest = len(design.terms) + int(np.diff(likelihood.sample.starts).max()) * own.shape[1]
    information = np.zeros((len(fit.vector), len(fit.vector) if between_items else len(design.terms) + own.shape[1]))
    loadings = np.ascontiguousarray(np.concatenate([design.shared, design.own], axis=2).swapaxes(1, 2))
    deviates = np.asarray(design.own.any(axis=(1, 2)))
    weights, parts = aligned_zeros((7, fit.nodes), float), np.empty((COEFFICIENTS, 2))
    scratch = weights, parts, np.empty((2, longest)), np.empty(longest, np.uint32)
    model = likelihood.cells, fit.evaluation.curves, likelihood.sample.item, own, loadings, deviates
    width = np.sqrt(fit.evaluation.tally.variance.mean()) * abs(fit.coefficients[:, SLOPE]).max()  # in logits
    for pair in range(min(int(1 + width**3), _MOST_PAIRS)):  # found to keep the errors within about 1%
        _subtract_score_variances(*model, 2 * pair + 2, *scratch, information)
    return information


@vector_kernel
def _polynomial_weights(nodes: Floats, degree: int, weights: Floats) -> None:
    """From a posterior in row 0, fill rows 1 to 4 with its products with p·z, p, q·z and q.

    p and q are the orthonormal polynomials of the degree below this one, and of this one. They are built in rows 5
    and 6, by the three-term recurrence.
    """
    mass, p, q = weights[0], weights[5], weights[6]
    for node in range(len(nodes)):
        p[node], q[node] = 0.0, 1.0
    norm = 0.0
    for _ in range(degree):
        centre = square = 0.0
        for node in range(len(nodes)):
            centre += mass[node] * nodes[node] * q[node] * q[node]
        for node in range(len(nodes)):
            p[node], q[node] = q[node], (nodes[node] - centre) * q[node] - norm * p[node]
            square += mass[node] * q[node] * q[node]
        norm = sqrt(square + 1e-12)
        for node in range(len(nodes)):
            q[node] /= norm
    for node in range(len(nodes)):
        weights[2, node], weights[4, node] = mass[node] * p[node], mass[node] * q[node]
        weights[1, node], weights[3, node] = weights[2, node] * nodes[node], weights[4, node] * nodes[node]


@vector_kernel
def _project(derivatives: Floats, item: int, cell: int, weights: Floats, out: Floats) -> None:
    """The parts along p and q of a response's score for each coefficient, without its pull."""
    category = cell // 2 - item * derivatives.shape[2]
    for by in range(3):
        slope_p = p = slope_q = q = 0.0
        if (by != BY_Y or cell % 2) and (by != BY_GUESSING or derivatives[by, item, 0, 0] != 0.0):
            for node in range(weights.shape[1]):
                derivative = derivatives[by, item, category, node]
                slope_p += derivative * weights[1, node]
                p += derivative * weights[2, node]
                slope_q += derivative * weights[3, node]
                q += derivative * weights[4, node]
        out[2 * by, 0], out[2 * by, 1] = slope_p, slope_q
        out[min(2 * by + 1, COEFFICIENTS - 1), 0], out[min(2 * by + 1, COEFFICIENTS - 1), 1] = p, q


@vector_kernel
def _subtract_score_variances(
    cells: Cells,
    curves: Curves,
    items: NDArray[np.int32],
    own: Ints,
    loadings: Floats,
    deviates: Flags,
    degree: int,
    weights: Floats,
    parts: Floats,
    score: Floats,
    place: NDArray[np.uint32],
    out: Floats,
) -> None:
    terms = loadings.shape[1] - own.shape[1]
    for person in range(len(cells.starts) - 1):
        sd, length = sqrt(posterior(cells, curves, person, weights[0])[1]), terms
        _polynomial_weights(curves.nodes, degree, weights)
        for term in range(terms):
            place[term], score[0, term], score[1, term] = term, 0.0, 0.0
        for response in range(cells.starts[person], cells.starts[person + 1]):
            item = items[response]
            _project(curves.derivative, item, cells.cell[response], weights, parts)
            if degree == 2 and len(cells.pull):
                parts[TIME_SLOPE, 0] += cells.pull[response] * sd
            for term in range(loadings.shape[1] if deviates[item] else terms):
                p = q = 0.0
                for coefficient in range(COEFFICIENTS):
                    p += loadings[item, term, coefficient] * parts[coefficient, 0]
                    q += loadings[item, term, coefficient] * parts[coefficient, 1]
                if term < terms:
                    score[0, term], score[1, term] = score[0, term] + p, score[1, term] + q
                else:
                    place[length], score[0, length], score[1, length] = own[item, term - terms], p, q
                    length += 1
        _subtract_products(score, place, length, terms, out)


@vector_kernel
def _subtract_products(score: Floats, place: NDArray[np.uint32], length: int, terms: int, out: Floats) -> None:
    ascending, own_terms = True, out.shape[1] - terms
    for first in range(1, length):
        ascending &= place[first] > place[first - 1]
    for first in range(length):
        row, p, q = place[first], score[0, first], score[1, first]
        if out.shape[0] != out.shape[1]:
            for column in range(terms + (first - terms) % own_terms + 1 if first >= terms else first + 1):
                second = column if column < terms else first - (first - terms) % own_terms + column - terms
                out[row, column] -= p * score[0, second] + q * score[1, second]
        elif ascending and row == first:  # every item so far was answered, so the places are contiguous
            for second in range(first + 1):
                out[row, second] -= p * score[0, second] + q * score[1, second]
        elif ascending:
            for second in range(first + 1):
                out[row, place[second]] -= p * score[0, second] + q * score[1, second]
        else:
            for second in range(first):
                high, low = max(row, place[second]), min(row, place[second])
                out[high, low] -= (p * score[0, second] + q * score[1, second]) * (1 + (high == low))
            out[row, row] -= p * p + q * q
