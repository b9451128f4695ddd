"""One pretest item's estimate, kept up to date as its responses arrive.

The estimate is the posterior mode of (log a, b, κ), with x = a(θ − b) and y = weight·x + κ. Each response's
likelihood is integrated over its examinee's posterior. New responses move the estimate by one Newton step; all of
them are read again whenever their number has grown by half, and before any verdict.
"""

from functools import cache
from math import exp, isnan, log, sqrt

import numpy as np

from tempocat.bank.ability.posterior import HERMITE_POINTS
from tempocat.bank.models import information_parts, probability_and_slope, time_density, time_score
from tempocat.compiled import Floats, Record, Records, compiled, kernel

OBSERVATION = np.dtype(
    [
        ("mean", np.float64),
        ("sd", np.float64),
        ("weights", np.float64, (len(HERMITE_POINTS),)),
        ("category", np.int64),
        ("residual", np.float64),
    ]
)
ESTIMATE = np.dtype(
    [
        ("count", np.int64),  # observations held
        ("read", np.int64),  # of them, how many the estimate reflects
        ("refitted", np.int64),  # the count at the last full fit
        ("time_weight", np.float64),
        ("prior_mean", np.float64, (3,)),
        ("prior_precision", np.float64, (3,)),
        ("point", np.float64, (3,)),
        ("covariance", np.float64, (3, 3)),
        ("information", np.float64, (3, 3)),  # of the likelihood, in slope, intercept and κ
        ("free_slope", np.float64),  # the slope with no prior, which may be negative
        ("free_slope_se", np.float64),
        ("lean", np.float64),  # examinees above the difficulty less those below it
    ]
)
_LONGEST_STEP = 0.7  # in logits


@cache
def spread(nu: float) -> float:
    """The criterion's constant c = 1/(2ψ′(ν + 1)), where ν says how closely the item's users will match it."""
    terms = nu + 1 + np.arange(1000)
    return float(0.5 / ((terms**-2.0).sum() + 1 / (terms[-1] + 0.5)))  # ψ′'s series, and the integral of its tail


@kernel
def criterion(estimate: Record, spread: float) -> float:
    """Buyske's eq. 4: Var(a)/a² + c·a²·Var(b), where `spread` is c."""
    return float(estimate.covariance[0, 0] + spread * exp(2 * estimate.point[0]) * estimate.covariance[1, 1])


@kernel
def place(item: Record, estimate: Record) -> None:
    """Give a `PARAMETERS` row the estimated values."""
    item.discrimination, item.difficulty = exp(estimate.point[0]), estimate.point[1]
    item.time_slope = estimate.time_weight * item.discrimination
    item.time_intercept = estimate.point[2] - item.time_slope * item.difficulty


@compiled
def update(estimate: Record, item: Record, observations: Records, refit: bool) -> None:
    """Bring `estimate`, and the `item` row with it, up to its `count` of observations."""
    refit = refit or estimate.count >= 1.5 * estimate.refitted
    gradient, scratch = np.zeros(3), np.zeros((3, 3))
    for _ in range(30 if refit else 1):
        place(item, estimate)
        gradient[:] = 0.0
        if refit:
            estimate.information[:] = 0.0
            estimate.read, estimate.refitted, estimate.lean = 0, estimate.count, 0.0
        for position in range(estimate.read, estimate.count):
            _observe(estimate, item, observations[position], gradient)
        estimate.read = estimate.count
        if _step(estimate, gradient, refit, scratch) < 0.1:
            break
    place(item, estimate)


@kernel
def _observe(estimate: Record, item: Record, seen: Record, gradient: Floats) -> None:
    """Add one response's score and information, less what not knowing the ability loses (Louis, 1982)."""
    weight, timed = estimate.time_weight, not isnan(seen.residual)
    total = slope = level = shift = aa = ac = cc = ak = ck = kk = 0.0
    for point in range(len(HERMITE_POINTS)):
        ability = seen.mean + seen.sd * HERMITE_POINTS[point]
        density, by_x = probability_and_slope(item, seen.category, ability)
        on_x, on_y = information_parts(item, ability)
        by_y = 0.0
        if timed:
            density *= time_density(item, seen.category, seen.residual, ability)
            by_y = time_score(item, seen.category, seen.residual, ability)
        on_y *= timed
        by_x += weight * by_y
        share = seen.weights[point] * max(density, 1e-200)
        centred = ability - estimate.prior_mean[1]
        both, cross = on_x + weight * weight * on_y - by_x * by_x, weight * on_y - by_x * by_y
        total += share
        slope, level, shift = slope + share * by_x * centred, level + share * by_x, shift + share * by_y
        aa, ac, cc = aa + share * both * centred * centred, ac + share * both * centred, cc + share * both
        ak, ck, kk = ak + share * cross * centred, ck + share * cross, kk + share * (on_y - by_y * by_y)
    score, second = (slope / total, level / total, shift / total), ((aa, ac, ak), (ac, cc, ck), (ak, ck, kk))
    for row in range(3):
        gradient[row] += score[row]
        for column in range(3):
            estimate.information[row, column] += second[row][column] / total + score[row] * score[column]
    estimate.lean += np.sign(seen.mean - item.difficulty)


@kernel
def _step(estimate: Record, gradient: Floats, with_prior: bool, precision: Floats) -> float:
    """Take one Newton step, and return its length in posterior SDs."""
    a, information, covariance = exp(estimate.point[0]), estimate.information, estimate.covariance
    for row in range(3):
        for column in range(3):
            precision[row, column] = information[row, column] + (row == column) * 1e-9
    precision[2, 2] += estimate.prior_precision[2]
    if with_prior and _invert(precision, covariance):
        estimate.free_slope = a + covariance[0, 0] * gradient[0] + covariance[0, 1] * gradient[1]
        estimate.free_slope_se = sqrt(covariance[0, 0])

    # The derivatives of (slope, intercept, κ) in (log a, b, κ).
    jacobian = ((a, 0.0, 0.0), (-a * (estimate.point[1] - estimate.prior_mean[1]), -a, 0.0), (0.0, 0.0, 1.0))
    gradient[0], gradient[1] = jacobian[0][0] * gradient[0] + jacobian[1][0] * gradient[1], -a * gradient[1]
    for row in range(3):
        gradient[row] -= with_prior * estimate.prior_precision[row] * (estimate.point[row] - estimate.prior_mean[row])
    for trust in (1.0, 0.0):  # a few odd responses can make the information indefinite; the prior's never is
        for row in range(3):
            for column in range(3):
                precision[row, column] = (row == column) * estimate.prior_precision[row]
                for i in range(3):
                    for j in range(3):
                        precision[row, column] += trust * jacobian[i][row] * information[i, j] * jacobian[j][column]
        if _invert(precision, covariance):
            break

    step = (
        _row_product(covariance, 0, gradient),
        _row_product(covariance, 1, gradient),
        _row_product(covariance, 2, gradient),
    )
    damping = _LONGEST_STEP / max(abs(step[0]), a * abs(step[1]), abs(step[2]), _LONGEST_STEP)
    for row in range(3):
        estimate.point[row] += damping * step[row]
    estimate.point[0] = min(estimate.point[0], estimate.prior_mean[0] + log(10.0))
    return sqrt(abs(step[0] * gradient[0] + step[1] * gradient[1] + step[2] * gradient[2]))


@kernel
def _row_product(matrix: Floats, row: int, vector: Floats) -> float:
    return float(matrix[row, 0] * vector[0] + matrix[row, 1] * vector[1] + matrix[row, 2] * vector[2])


@kernel
def _invert(matrix: Floats, inverse: Floats) -> bool:
    """Invert a symmetric 3 × 3 matrix by its cofactors, and say whether it was positive definite."""
    for row in range(3):
        for column in range(3):
            i, j, k, m = (row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3
            inverse[row, column] = matrix[i, k] * matrix[j, m] - matrix[i, m] * matrix[j, k]
    determinant = _row_product(matrix, 0, inverse[0])
    definite = matrix[0, 0] > 0.0 and inverse[2, 2] > 0.0 and determinant > 0.0
    for row in range(3):
        for column in range(3):
            inverse[row, column] /= determinant
    return bool(definite)
