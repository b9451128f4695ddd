"""One pretest item's estimate, kept up to date as its responses arrive.

The estimate is the posterior mode. New responses move it by one Newton step. All of them are read again whenever their
number has grown by half, and before any verdict.
"""

from math import exp, log, sqrt

import numpy as np

from tempocat.bank.calibration.features import tempered_precisions
from tempocat.bank.calibration.online.likelihood import add_partial_credit, add_responses
from tempocat.bank.calibration.online.state import DIFFICULTY, LOG_SLOPE, OFFSETS, TIME_SHIFT, parameter_count
from tempocat.bank.models.design import set_offsets
from tempocat.compiled import Floats, Record, Records, compiled, kernel

_LONGEST_STEP = 0.7  # in logits
_CONVERGED = 0.1  # the length of a step, in posterior SDs
_CLOSE_ENOUGH = 0.5  # for a fit on the way: what is left after such a step is of the order of its square
_ODDS_OF_DEFYING = np.array([0.03, 0.02])  # that an item's log slope, and its difficulty, are unlike its features'
# Standard errors by which an item's own slope falls short of its features': between these two, their prior is let go.
# When a pretest could first end, an item with two thirds of its family's slope is only about 1.5 short.
_HELD, _LET_GO = -0.3, 0.9
_MORE_IF_STEEPER = 1.5  # an item with twice its family's slope stands out further, and does less harm


@compiled
def update(estimate: Record, item: Record, observations: Records, refit: bool) -> None:
    """Bring an `ESTIMATE`, and the item's `PARAMETERS` row with it, up to its `count` of `OBSERVATION` rows."""
    tolerance = _CONVERGED if refit else _CLOSE_ENOUGH
    refit = refit or estimate.count >= 1.5 * estimate.refitted
    size = parameter_count(item)
    gradient = np.zeros(size)
    scratch = np.zeros((3, size, size))
    for _ in range(30 if refit else 1):
        _set_parameters(item, estimate)
        gradient[:] = 0.0
        if refit:
            estimate.information[:size, :size] = 0.0
            estimate.read = 0
            estimate.refitted = estimate.count
            estimate.side_imbalance = 0.0
        unread = observations[estimate.read : estimate.count]
        if size == OFFSETS:
            add_responses(estimate, item, unread, gradient)
        for seen in unread:
            if size > OFFSETS:
                add_partial_credit(estimate, item, seen, gradient, scratch)
            estimate.side_imbalance += np.sign(seen.mean - item.difficulty)
        estimate.read = estimate.count
        converged = _newton_step(estimate, gradient, refit, scratch) < tolerance
        prior_moved = refit and _temper_prior(estimate, scratch[0])
        if converged and not prior_moved:
            break
    _set_parameters(item, estimate)


@kernel
def likelihood_of(estimate: Record, parameter: int) -> tuple[float, float]:
    """What the responses alone say of one parameter, as a mean and a precision: its posterior divided by its prior."""
    prior = estimate.prior_precision[parameter]
    precision = max(1.0 / estimate.covariance[parameter, parameter] - prior, 1e-6)
    point = estimate.point[parameter]
    return point + (point - estimate.prior_mean[parameter]) * prior / precision, precision


@kernel
def _set_parameters(item: Record, estimate: Record) -> None:
    """Give a `PARAMETERS` row the estimated values."""
    item.discrimination = exp(estimate.point[LOG_SLOPE])
    item.difficulty = estimate.point[DIFFICULTY]
    item.time_slope = estimate.time_weight * item.discrimination
    item.time_intercept = estimate.point[TIME_SHIFT] - item.time_slope * item.difficulty
    if parameter_count(item) > OFFSETS:
        # A category that nobody has chosen keeps about the width that half a response would give it.
        set_offsets(item, estimate.point[OFFSETS:], 2.0 / (estimate.count + 10))


@kernel
def _temper_prior(estimate: Record, scratch: Floats) -> bool:
    """Loosen the features' prior as far as the responses contradict it, and say whether it changed much."""
    gaps, own, tempered = scratch[0, :TIME_SHIFT], scratch[1, :TIME_SHIFT], scratch[2, :TIME_SHIFT]
    for parameter in (LOG_SLOPE, DIFFICULTY):
        mean, own[parameter] = likelihood_of(estimate, parameter)
        gaps[parameter] = mean - estimate.prior_mean[parameter]
        tempered[parameter] = estimate.prior_precision[parameter]
    tempered_precisions(estimate.feature_precision, estimate.bank_precision, gaps, own, _ODDS_OF_DEFYING, tempered)
    if estimate.feature_precision[LOG_SLOPE] and estimate.free_slope_se:
        loosest = estimate.bank_precision[LOG_SLOPE] / 2
        tempered[LOG_SLOPE] -= _suspicion(estimate) * (tempered[LOG_SLOPE] - loosest)
    moved = False
    for parameter in (LOG_SLOPE, DIFFICULTY):
        if abs(log(tempered[parameter] / estimate.prior_precision[parameter])) > 0.05:
            estimate.prior_precision[parameter] = tempered[parameter]
            moved = True
    return moved


@kernel
def _suspicion(estimate: Record) -> float:
    """From 0 to 1, how far an item's own responses suggest that its slope is not what its features say.

    The mixture alone would end a weak item's pretest whenever luck brought it halfway to its family. So the prior goes
    on mere suspicion, which costs a sound item only more responses. The slope itself is compared, as the error of its
    log grows when it falls.
    """
    expected = exp(estimate.prior_mean[LOG_SLOPE])
    error = sqrt(estimate.free_slope_se**2 + expected**2 / estimate.feature_precision[LOG_SLOPE])
    shortfall = (expected - estimate.free_slope) / error
    distance = max(shortfall, -shortfall - _MORE_IF_STEEPER)
    return float(min(max((distance - _HELD) / (_LET_GO - _HELD), 0.0), 1.0))


@kernel
def _newton_step(estimate: Record, gradient: Floats, with_prior: bool, scratch: Floats) -> float:
    """Take one Newton step, and return its length in posterior SDs.

    Without `with_prior` the gradient is of new responses only: the prior's and the earlier ones' cancel at the mode.
    """
    size = len(gradient)
    point = estimate.point
    matrix = scratch[0]
    step = scratch[1, 0]
    a = exp(point[LOG_SLOPE])
    if with_prior:
        _fit_free_slope(estimate, gradient, matrix)
    lever = point[DIFFICULTY] - estimate.prior_mean[DIFFICULTY]
    _to_log_slope_and_difficulty(gradient, a, lever)
    for row in range(size):
        gradient[row] -= with_prior * estimate.prior_precision[row] * (point[row] - estimate.prior_mean[row])
    for trust in (1.0, 0.0):  # a few odd responses can make the information indefinite; the prior's never is
        for row in range(size):
            for column in range(size):
                matrix[row, column] = estimate.information[row, column] if trust else 0.0
            _to_log_slope_and_difficulty(matrix[row], a, lever)
        for column in range(size):
            _to_log_slope_and_difficulty(matrix[:, column], a, lever)
            matrix[column, column] += estimate.prior_precision[column]
        if _invert(matrix):
            break
    longest = _LONGEST_STEP
    square = 0.0
    for row in range(size):
        step[row] = 0.0
        for column in range(size):
            estimate.covariance[row, column] = matrix[row, column]
            step[row] += matrix[row, column] * gradient[column]
        longest = max(longest, abs(step[row]) * (a if row == DIFFICULTY else 1.0))
        square += step[row] * gradient[row]
    for row in range(size):
        point[row] += _LONGEST_STEP / longest * step[row]
    point[LOG_SLOPE] = min(point[LOG_SLOPE], estimate.prior_mean[LOG_SLOPE] + log(10.0))
    return sqrt(abs(square))


@kernel
def _fit_free_slope(estimate: Record, gradient: Floats, matrix: Floats) -> None:
    """Estimate the slope itself by one Newton step, with no prior on it or on the intercept."""
    size = len(gradient)
    for row in range(size):
        for column in range(size):
            matrix[row, column] = estimate.information[row, column]
        matrix[row, row] += estimate.prior_precision[row] if row == TIME_SHIFT else 1e-9
    if _invert(matrix):
        estimate.free_slope = exp(estimate.point[LOG_SLOPE])
        for column in range(size):
            estimate.free_slope += matrix[LOG_SLOPE, column] * gradient[column]
        estimate.free_slope_se = sqrt(matrix[LOG_SLOPE, LOG_SLOPE])


@kernel
def _to_log_slope_and_difficulty(derivatives: Floats, a: float, lever: float) -> None:
    """Turn derivatives in the slope and intercept into those in log a and b, where the intercept is −a·`lever`."""
    derivatives[LOG_SLOPE] = a * (derivatives[LOG_SLOPE] - lever * derivatives[DIFFICULTY])
    derivatives[DIFFICULTY] *= -a


@kernel
def _invert(matrix: Floats) -> bool:
    """Invert a symmetric matrix in place by Gauss-Jordan elimination. False, and spoilt, unless positive definite."""
    size = len(matrix)
    for pivot in range(size):
        if not matrix[pivot, pivot] > 0.0:
            return False
        scale = 1.0 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for column in range(size):
            matrix[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return True
