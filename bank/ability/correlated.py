"""The posterior of several correlated abilities, by expectation propagation (Minka, 2001).

Each item measures one scale, and the abilities are jointly normal a priori. Each scale keeps an exact one-dimensional
grid of its own responses. A normal *site* stands in for that likelihood in the joint distribution. What the prior and
the other sites say of a scale is its *cavity*, which is sent to its grid as a message. The site is then set so that the
joint normal has the grid's mean and variance, and the scales take turns until nothing moves.

Normal sites miss the skew of a posterior that lucky guesses have shaped. Where an item allows for those, each marginal
is afterwards corrected for the other scales' skewness and kurtosis, by an Edgeworth series.

The result depends only on the grids, and not on the order in which they were filled.
"""

from math import sqrt

import numpy as np

from tempocat.bank.ability.posterior import NODES, set_message, update_moments
from tempocat.bank.models import is_log_concave
from tempocat.bank.scales import MAX_SCALES
from tempocat.compiled import Floats, Ints, Record, Records, kernel

JOINT_NORMAL = np.dtype(
    [
        ("mean", np.float64, (MAX_SCALES,)),
        ("covariance", np.float64, (MAX_SCALES, MAX_SCALES)),
        ("site_precision", np.float64, (MAX_SCALES,)),
        ("site_shift", np.float64, (MAX_SCALES,)),  # the precision times the mean
        ("cavity_mean", np.float64, (MAX_SCALES,)),
        ("cavity_sd", np.float64, (MAX_SCALES,)),
        ("skewness", np.float64, (MAX_SCALES,)),
        ("kurtosis", np.float64, (MAX_SCALES,)),  # in excess of the normal's
        ("uncorrected", np.bool_),  # set by the caller: leave the marginals as the normal sites give them
        ("column", np.float64, (MAX_SCALES,)),  # scratch space
    ],
    align=True,
)

_TOLERANCE = 2e-3  # SDs. A sweep that moves nothing further leaves errors ten or more times smaller
_MOST_SWEEPS = 12
_LEAST_FACTOR, _MOST_FACTOR = 0.1, 10.0  # far in the tails the series is no guide
_WEAKEST_CAVITY = 0.1  # of the prior's precision; lucky guesses can give other sites a negative precision


@kernel
def propagate(
    normal: Record,
    own: Records,
    joint: Records,
    correlations: Floats,
    apart: bool,
    items: Records,
    responses: Records,
    counts: Ints,
    timed: bool,
) -> None:
    """Fill a `JOINT_NORMAL` row, and put each scale's marginal posterior in its grid of `joint`.

    `own` has each scale's grid of its own prior and responses, with its moments set. Those responses are the first
    `counts[scale]` of `responses[scale]`, with their times if `timed`. With `apart` the correlations are 0.
    """
    count = len(own)
    for scale in range(count):
        normal.mean[scale] = own[scale].prior_mean
        normal.site_precision[scale] = normal.site_shift[scale] = 0.0
        for other in range(count):
            correlation = 0.0 if apart and other != scale else correlations[scale, other]
            normal.covariance[scale, other] = correlation * own[scale].prior_sd * own[other].prior_sd
    for scale in range(count):  # the first sites are those that would be right without correlations
        grid = own[scale]
        prior_precision = grid.prior_sd**-2
        precision = max(grid.sd**-2 - prior_precision, 0.0)
        shift = grid.mean * (precision + prior_precision) - grid.prior_mean * prior_precision
        add_to_site(normal, count, scale, precision, shift)
    for _ in range(_MOST_SWEEPS):
        moved = 0.0
        for scale in range(count):
            joint[scale] = own[scale]
            grid = joint[scale]
            _send_cavity(normal, scale, grid)
            update_moments(grid, items, responses[scale], counts[scale], timed)
            mean = normal.mean[scale]
            variance = normal.covariance[scale, scale]
            moved = max(moved, (abs(grid.mean - mean) + abs(grid.sd - sqrt(variance))) / grid.sd)
            add_to_site(normal, count, scale, grid.sd**-2 - 1.0 / variance, grid.mean / grid.sd**2 - mean / variance)
        if moved < _TOLERANCE:
            break
    if not (apart or normal.uncorrected) and _allows_for_luck(items, responses, counts):
        for scale in range(count):
            normal.skewness[scale], normal.kurtosis[scale] = _shape(joint[scale])
        for scale in range(count):
            _correct(normal, count, scale, joint[scale])
            update_moments(joint[scale], items, responses[scale], counts[scale], timed)
            _adopt_moments(normal, count, scale, joint[scale])


@kernel
def add_to_site(normal: Record, count: int, scale: int, precision: float, shift: float) -> None:
    """Multiply the joint normal of `count` scales by exp(shift·θ − precision·θ²/2) in one of them."""
    normal.site_precision[scale] += precision
    normal.site_shift[scale] += shift
    column = normal.column
    for other in range(count):
        column[other] = normal.covariance[scale, other]
    damping = 1.0 / (1.0 + precision * column[scale])
    step = (shift - precision * normal.mean[scale]) * damping
    for row in range(count):
        normal.mean[row] += step * column[row]
        for other in range(count):
            normal.covariance[row, other] -= precision * damping * (column[row] * column[other])


@kernel
def _send_cavity(normal: Record, scale: int, grid: Record) -> None:
    """Turn the grid's prior into the scale's cavity, by a message that is their ratio."""
    variance = normal.covariance[scale, scale]
    prior_precision = grid.prior_sd**-2
    precision = max(1.0 / variance - normal.site_precision[scale], _WEAKEST_CAVITY * prior_precision)
    shift = normal.mean[scale] / variance - normal.site_shift[scale]
    normal.cavity_mean[scale] = shift / precision
    normal.cavity_sd[scale] = 1.0 / sqrt(precision)
    set_message(
        grid,
        grid.message_precision + precision - prior_precision,
        grid.message_shift + shift - grid.prior_mean * prior_precision,
    )


@kernel
def _allows_for_luck(items: Records, responses: Records, counts: Ints) -> bool:
    for scale in range(len(counts)):
        for position in range(counts[scale]):
            if not is_log_concave(items[responses[scale, position].item], True):
                return True
    return False


@kernel
def _shape(grid: Record) -> tuple[float, float]:
    """The skewness and the excess kurtosis of a grid whose moments are set."""
    first, step = (grid.start - grid.mean) / grid.sd, grid.spacing / grid.sd
    total = third = fourth = 0.0
    for node in range(NODES):
        z = first + step * node
        cubed = grid.weights[node] * (z * z * z)
        total += grid.weights[node]
        third += cubed
        fourth += cubed * z
    return third / total, fourth / total - 3.0


@kernel
def _correct(normal: Record, count: int, scale: int, grid: Record) -> None:
    """Multiply the grid by the expected ratio of each other scale's marginal to its normal, given this ability.

    That ratio is 1 + skewness·He₃/6 + kurtosis·He₄/24, and at a correlation r the mean of Heₙ is rⁿ·Heₙ(z) (Mehler).
    """
    first, step = (grid.start - grid.mean) / grid.sd, grid.spacing / grid.sd
    covariance = normal.covariance
    for other in range(count):
        if other == scale:
            continue
        r = covariance[scale, other] / sqrt(covariance[scale, scale] * covariance[other, other])
        cubic, quartic = normal.skewness[other] * (r * r * r) / 6, normal.kurtosis[other] * (r * r * r * r) / 24
        for node in range(NODES):
            z = first + step * node
            factor = 1.0 + cubic * z * (z * z - 3.0) + quartic * (z * z * (z * z - 6.0) + 3.0)
            grid.weights[node] *= min(max(factor, _LEAST_FACTOR), _MOST_FACTOR)


@kernel
def _adopt_moments(normal: Record, count: int, scale: int, grid: Record) -> None:
    """Give the joint normal the grid's mean and SD on this scale, and keep its correlations."""
    stretch = grid.sd / sqrt(normal.covariance[scale, scale])
    normal.mean[scale] = grid.mean
    for other in range(count):
        normal.covariance[scale, other] *= stretch
        normal.covariance[other, scale] *= stretch
