"""Standard errors from the observed information (Louis, 1982).

That is the information there would be if abilities were known, less the posterior variance of each person's score
vector.
"""

import numpy as np
from scipy.linalg import lapack

from tempocat.bank.calibration.batch.mml.design import widened
from tempocat.bank.calibration.batch.mml.fitting import Covariance, PosteriorMode, SchurComplement
from tempocat.bank.calibration.batch.mml.missing_information import negated_missing_information, own_places
from tempocat.bank.models.coefficients import INTERCEPT, SLOPE, TIME_INTERCEPT, TIME_SLOPE
from tempocat.compiled import Floats

_MOST_FOR_FULL_MATRIX = 3000  # parameters; their information takes 72 MB
_DIFFERENCE_STEP = 1e-6


def observed_covariance(fit: PosteriorMode) -> Covariance:
    """The parameters' covariance, as the inverse of the observed information.

    A large bank drops the information between pairs of items, which matters less the more items there are.
    Away from a maximum the observed information may have no inverse. Then abilities are treated as known.
    """
    complete = fit.design.blocks(_complete_information(fit))
    if len(fit.vector) <= _MOST_FOR_FULL_MATRIX and (covariance := _from_full_matrix(fit, *complete)):
        return covariance
    terms = len(fit.design.terms)
    own = own_places(fit)
    missing = negated_missing_information(fit, between_items=False)
    blocks = _mirrored(missing[:terms, :terms]), missing[own, :terms], _mirrored(missing[own, terms:])
    covariance = SchurComplement(fit.design, fit.prior, *map(np.add, complete, blocks)).covariance()
    return covariance if covariance.is_positive() else fit.covariance_given_abilities()


def _from_full_matrix(
    fit: PosteriorMode, shared_block: Floats, cross_block: Floats, own_block: Floats
) -> Covariance | None:
    terms = len(fit.design.terms)
    own = own_places(fit)
    rows = own[:, :, None]
    columns = own[:, None, :]
    information = negated_missing_information(fit, between_items=True)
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
    variance += 2 * np.einsum("ik,iks,is->i", own, covariance.cross, shared)
    return np.asarray(np.sqrt(abs(variance) + _link_variance(fit, by_coefficient)))


def _link_variance(fit: PosteriorMode, by_coefficient: Floats) -> Floats | float:
    """What is added if persons have priors of their own, whose errors move the origin and unit of the whole bank."""
    if not (priors := fit.likelihood.sample.priors):
        return 0.0
    mean, sd = priors.population
    slopes = fit.coefficients[:, [SLOPE, TIME_SLOPE]]
    by_origin = (by_coefficient[:, [INTERCEPT, TIME_INTERCEPT]] * slopes).sum(axis=1)
    by_unit = (by_coefficient[:, [SLOPE, TIME_SLOPE]] * slopes).sum(axis=1) + by_origin * mean / sd
    return np.asarray(priors.link_variances[0] * by_origin**2 + priors.link_variances[1] * by_unit**2)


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
