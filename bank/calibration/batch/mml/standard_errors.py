"""Standard errors from the observed information (Louis, 1982).

That is the information there would be if abilities were known, less the posterior variance of each person's score
vector. That variance is a sum over the score's parts along polynomials in z that are orthonormal under the posterior.
The first two carry all but a trace of it unless the posterior is wide beside the steepest item's curve.
"""

from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from tempocat.bank.calibration.batch.mml.design import widened
from tempocat.bank.calibration.batch.mml.fitting import Covariance, PosteriorMode, SchurComplement
from tempocat.bank.calibration.batch.mml.likelihood import ResponseIndex, posterior
from tempocat.bank.models.coefficients import (
    BY_GUESSING,
    BY_THRESHOLDS,
    BY_Y,
    SLOPE,
    THRESHOLDS,
    TIME_SLOPE,
    Curves,
)
from tempocat.compiled import Flags, Floats, Ints, aligned_zeros, vector_kernel

_MOST_FOR_FULL_MATRIX = 3000  # parameters; their information takes 72 MB
_DIFFERENCE_STEP = 1e-6
_MOST_PAIRS = 5


def observed_covariance(fit: PosteriorMode) -> Covariance:
    """The parameters' covariance, as the inverse of the observed information.

    A large bank drops the information between pairs of items, which matters less the more items there are.
    Away from a maximum the observed information may have no inverse. Then abilities are treated as known.
    """
    complete = fit.design.blocks(_complete_information(fit))
    if len(fit.vector) <= _MOST_FOR_FULL_MATRIX and (covariance := _from_full_matrix(fit, *complete)):
        return covariance
    terms = len(fit.design.terms)
    own = _own_places(fit)
    missing = _negated_missing_information(fit, between_items=False)
    blocks = _mirrored(missing[:terms, :terms]), missing[own, :terms], _mirrored(missing[own, terms:])
    covariance = SchurComplement(fit.design, fit.prior, *map(np.add, complete, blocks)).covariance()
    return covariance if covariance.is_positive() else fit.covariance_given_abilities()


def _from_full_matrix(
    fit: PosteriorMode, shared_block: Floats, cross_block: Floats, own_block: Floats
) -> Covariance | None:
    terms = len(fit.design.terms)
    own = _own_places(fit)
    rows = own[:, :, None]
    columns = own[:, None, :]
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
    """The symmetric matrices that have these lower triangles."""
    return np.tril(lower) + np.tril(lower, -1).swapaxes(-1, -2)


def standard_errors(fit: PosteriorMode, covariance: Covariance, by_coefficient: Floats, by_shared: Floats) -> Floats:
    """The standard error of one quantity for each item, by the delta method.

    `by_coefficient` (items, coefficients) has its derivatives in the item's coefficients, and `by_shared`
    (items, terms) any further derivatives in the shared parameters.
    """
    by_coefficient = widened(by_coefficient, fit.coefficients.shape[1])
    own = np.einsum("ic,ick->ik", by_coefficient, fit.design.own)
    shared = np.einsum("ic,ics->is", by_coefficient, fit.design.shared) + by_shared
    variance = np.einsum("ij,ijk,ik->i", own, covariance.own, own) + ((shared @ covariance.shared) * shared).sum(axis=1)
    return np.asarray(np.sqrt(abs(variance + 2 * np.einsum("ik,iks,is->i", own, covariance.cross, shared))))


def _complete_information(fit: PosteriorMode) -> Floats:
    """The observed information on the coefficients if abilities were known, by differencing the gradient.

    `Evaluation.information` is the expected one. The two differ under the 3PL and the weighted rules.
    """
    information = np.zeros_like(fit.evaluation.information)
    for coefficient in np.flatnonzero(fit.design.shared.any(axis=(0, 2))):
        curves = fit.likelihood.curves(
            fit.coefficients + _DIFFERENCE_STEP * np.eye(information.shape[1])[coefficient], fit.nodes
        )
        nudged = fit.likelihood.gradient(curves, fit.evaluation.expected)
        information[:, coefficient] = (fit.evaluation.gradient - nudged) / _DIFFERENCE_STEP
    return information


def _negated_missing_information(fit: PosteriorMode, between_items: bool) -> Floats:
    """Minus the information that is lost by not knowing abilities, as a lower triangle.

    Without `between_items`, a row has columns only for the shared terms and its own item's terms.
    """
    likelihood = fit.likelihood
    design = fit.design
    own = _own_places(fit)
    longest = len(design.terms) + int(np.diff(likelihood.sample.starts).max()) * own.shape[1]
    information = np.zeros((len(fit.vector), len(fit.vector) if between_items else len(design.terms) + own.shape[1]))
    loadings = np.ascontiguousarray(np.concatenate([design.shared, design.own], axis=2).swapaxes(1, 2))
    deviates = np.asarray(design.own.any(axis=(1, 2)))
    weights = aligned_zeros((7, fit.nodes), float)
    parts = np.empty((loadings.shape[2], 2))
    scratch = weights, parts, np.empty((2, longest)), np.empty(longest, np.uint32)
    model = likelihood.index, fit.evaluation.curves, likelihood.sample.item, own, loadings, deviates
    steepness = abs(fit.coefficients[:, SLOPE]) * np.sqrt(np.maximum(likelihood.step_counts, 1))
    width = np.sqrt(fit.evaluation.expected.variance.mean()) * steepness.max()  # in logits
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
    """The parts along p and q of a response's score for each coefficient, without its time statistic."""
    category = cell // 2 - item * derivatives.shape[2]
    for by in range(len(derivatives)):
        slope_p = p = slope_q = q = 0.0
        if (by != BY_Y or cell % 2) and (by != BY_GUESSING or derivatives[by, item, 0, 0] != 0.0):
            for node in range(weights.shape[1]):
                derivative = derivatives[by, item, category, node]
                slope_p += derivative * weights[1, node]
                p += derivative * weights[2, node]
                slope_q += derivative * weights[3, node]
                q += derivative * weights[4, node]
        if by < BY_GUESSING:  # x and y each have a slope and an intercept
            out[2 * by, 0], out[2 * by, 1] = slope_p, slope_q
            out[2 * by + 1, 0], out[2 * by + 1, 1] = p, q
        else:
            out[THRESHOLDS + by - BY_THRESHOLDS, 0], out[THRESHOLDS + by - BY_THRESHOLDS, 1] = p, q


@vector_kernel
def _subtract_score_variances(
    index: ResponseIndex,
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
    """Subtract from `out` the part of each person's score variance along the polynomials of `degree` and one less."""
    terms = loadings.shape[1] - own.shape[1]
    for person in range(len(index.starts) - 1):
        sd = sqrt(posterior(index, curves, person, weights[0])[1])
        length = terms
        _polynomial_weights(curves.nodes, degree, weights)
        for term in range(terms):
            place[term], score[0, term], score[1, term] = term, 0.0, 0.0
        for response in range(index.starts[person], index.starts[person + 1]):
            item = items[response]
            _project(curves.derivative, item, index.cell[response], weights, parts)
            if degree == 2 and len(index.time_statistic):
                parts[TIME_SLOPE, 0] += index.time_statistic[response] * sd
            for term in range(loadings.shape[1] if deviates[item] else terms):
                p = q = 0.0
                for coefficient in range(len(parts)):
                    p += loadings[item, term, coefficient] * parts[coefficient, 0]
                    q += loadings[item, term, coefficient] * parts[coefficient, 1]
                if term < terms:
                    score[0, term], score[1, term] = score[0, term] + p, score[1, term] + q
                else:
                    place[length] = own[item, term - terms]
                    score[0, length] = p
                    score[1, length] = q
                    length += 1
        _subtract_products(score, place, length, terms, out)


@vector_kernel
def _subtract_products(score: Floats, place: NDArray[np.uint32], length: int, terms: int, out: Floats) -> None:
    """Subtract the outer products of the two rows of `score`, whose entries belong at `place`, from `out`."""
    ascending = True
    own_terms = out.shape[1] - terms
    for first in range(1, length):
        ascending &= place[first] > place[first - 1]
    for first in range(length):
        row = place[first]
        p = score[0, first]
        q = score[1, first]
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
                high = max(row, place[second])
                low = min(row, place[second])
                out[high, low] -= (p * score[0, second] + q * score[1, second]) * (1 + (high == low))
            out[row, row] -= p * p + q * q
