"""The distribution of ability among those who really take the test, and the posteriors that it would have given.

A posterior is shrunk towards its prior. Where the examinees are abler than the prior says, or more or less varied,
items that are calibrated on those posteriors inherit the bias, and pass it on to the next items. So calibration uses
the posteriors under the estimated distribution. Scores never do.

In z = (ability − prior mean)/prior SD, the distribution is normal about a line in the prior mean. The line's slope is
for priors that differ by examinee, such as a learner's forecast: those that lie too far apart would flatten every item.
Sessions with the test's own prior misfit in another way, so they have an estimate to themselves.

The estimates follow the sessions by Fisher scoring. Online EM would take thousands of sessions where a short test
hardly tells the examinees apart.
"""

from math import exp, log, sqrt

import numpy as np

from tempocat.bank.ability.posterior import HERMITE_POINTS, HERMITE_WEIGHTS
from tempocat.compiled import Flags, Floats, Record, Records, compiled, inline_kernel

POPULATION = np.dtype(
    [
        ("sessions", np.int64),
        ("mean", np.float64),  # of z, where the prior mean is at the `centre`
        ("variance", np.float64),  # of z about its line
        ("slope", np.float64),  # what ability gains on the prior mean, for each unit of that above the `centre`
        ("centre", np.float64),  # the recent average of the prior means
        ("information", np.float64, (3,)),  # recent sessions', on the mean, the variance (doubled) and the slope
    ]
)
"""The examinees of one scale."""
POSTERIOR = np.dtype([("mean", np.float64), ("sd", np.float64), ("weights", np.float64, (len(HERMITE_POINTS),))])
"""A quadrature whose nodes are at mean + sd·`HERMITE_POINTS`."""

_PRIOR_WORTH = 10.0  # exactly measured examinees that the prior counts for
_MEMORY = 250  # sessions: the lag behind a changing cohort is a bias, while the noise averages out over a pretest
_LEAST_VARIANCE = 0.01
_FURTHEST = 4.0  # SDs: one wild session must not widen the population for all the others
_LEAST_WEIGHT = 1e-3  # of a node, as a share of a normal posterior's: a cliff would make the polynomial swing
_NODES = len(HERMITE_POINTS)
_NORMAL_WEIGHTS = HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()
_TO_POLYNOMIAL = np.linalg.inv(np.vander(HERMITE_POINTS)).round(12)  # rounded, to be the same on every processor


def unseen_population(scales: int = 1) -> Records:
    """A `POPULATION` row for each scale that has seen no session, and so agrees with every prior."""
    populations = np.zeros(scales, POPULATION)
    populations["variance"] = 1.0
    return populations


def log_sd_variances(populations: Records) -> Floats:
    """The sampling variance of the log of each `POPULATION` row's SD. It is large on a short test."""
    return np.asarray(1 / (4 * populations["variance"] ** 2 * (populations["information"][:, 1] + _PRIOR_WORTH)))


@inline_kernel
def has_own_prior(session: Record, mean: float, sd: float) -> bool:
    """Whether a session's prior is other than the test's, which has this `mean` and `sd`."""
    return bool(session.prior_mean != mean or session.prior_sd != sd)


@inline_kernel
def expected_z(population: Record, session: Record) -> float:
    """The mean ability of those with this session's prior, in SDs of that prior from its mean."""
    return float(population.mean + population.slope * (session.prior_mean - population.centre) / session.prior_sd)


@compiled
def posteriors_under(usual: Records, own: Records, sessions: Records, usable: Flags, mean: float, sd: float) -> Records:
    """A `POSTERIOR` row for each `usable` session, with its population as the prior. They update that, in order.

    `usual` has the `POPULATION` rows for the test's prior of this `mean` and `sd`, and `own` those for other priors.
    `sessions` has a row for each scale of each session, with `prior_mean`, `prior_sd`, and the posterior's `ability`,
    `standard_error` and `weights`.
    """
    posteriors = np.zeros(len(sessions), POSTERIOR)
    shape = np.empty(_NODES)
    for number in range(len(sessions)):
        if not usable[number]:
            continue
        session = sessions[number]
        population = (own if has_own_prior(session, mean, sd) else usual)[number % len(usual)]
        population.sessions += 1
        population.centre += (session.prior_mean - population.centre) / min(population.sessions, _MEMORY)
        precision = max((session.prior_sd / session.standard_error) ** 2 - 1, 0.0)  # of the answers, in z
        _fit_shape(session.weights, shape)
        gap, square = _change_prior(population, session, precision, shape, posteriors[number])
        _learn(population, (session.prior_mean - population.centre) / session.prior_sd, precision, gap, square)
    return posteriors


@inline_kernel
def _fit_shape(weights: Floats, shape: Floats) -> None:
    """Fill `shape` with the polynomial, highest power first, for the log of a posterior over the normal one."""
    shape[:] = 0.0
    for point in range(_NODES):
        excess = log(max(weights[point] / _NORMAL_WEIGHTS[point], _LEAST_WEIGHT))
        for power in range(_NODES):
            shape[power] += _TO_POLYNOMIAL[power, point] * excess


@inline_kernel
def _log_likelihood(shape: Floats, centre: float, scale: float, z: float) -> float:
    """The log at `z` of a posterior over its standard normal prior. Past its nodes that is straight, as logits are."""
    node = min(max((z - centre) / scale, HERMITE_POINTS[0]), HERMITE_POINTS[-1])
    within = centre + scale * node
    excess = rise = 0.0
    for coefficient in shape:
        rise = rise * node + excess
        excess = excess * node + coefficient
    return float(excess + (within * within - node * node) / 2 + (z - within) * (within + (rise - node) / scale))


@inline_kernel
def _change_prior(
    population: Record, session: Record, precision: float, shape: Floats, posterior: Record
) -> tuple[float, float]:
    """Fill the `posterior`, and return the expected gap in z from the population's line, and its expected square.

    The nodes move to where a normal likelihood would put them. The old ones are too coarse for a narrower posterior.
    """
    expected, variance = expected_z(population, session), population.variance
    old_centre = (session.ability - session.prior_mean) / session.prior_sd
    old_scale = session.standard_error / session.prior_sd
    narrowing = 1 / (1 + precision * variance)
    centre = expected + narrowing * variance * ((precision + 1) * old_centre - precision * expected)
    scale = old_scale * sqrt((precision + 1) * narrowing * variance)
    posterior.mean, posterior.sd = session.prior_mean + session.prior_sd * centre, session.prior_sd * scale
    top = -np.inf
    for point in range(_NODES):
        z = centre + scale * HERMITE_POINTS[point]
        squares = HERMITE_POINTS[point] ** 2 - (z - expected) ** 2 / variance
        posterior.weights[point] = _log_likelihood(shape, old_centre, old_scale, z) + squares / 2
        top = max(top, posterior.weights[point])
    furthest = _FURTHEST * sqrt(variance)
    total = first = second = 0.0
    for point in range(_NODES):
        share = posterior.weights[point] = _NORMAL_WEIGHTS[point] * exp(posterior.weights[point] - top)
        gap = min(max(centre + scale * HERMITE_POINTS[point] - expected, -furthest), furthest)
        total += share
        first += share * gap
        second += share * gap * gap
    for point in range(_NODES):
        posterior.weights[point] /= total
    return first / total, second / total


@inline_kernel
def _learn(population: Record, lever: float, precision: float, gap: float, square: float) -> None:
    """One step of Fisher scoring. `lever` is how far the session's prior mean is from the centre, in z."""
    variance, information = population.variance, population.information
    on_mean = precision / (1 + precision * variance)
    for parameter, gained in enumerate((on_mean, on_mean * on_mean, on_mean * lever * lever)):
        information[parameter] += gained - information[parameter] / _MEMORY
    population.mean += gap / variance / (information[0] + _PRIOR_WORTH)
    population.slope += lever * gap / variance / (information[2] + _PRIOR_WORTH)
    step = (square - variance) / variance**2 / (information[1] + _PRIOR_WORTH)
    population.variance = max(variance + min(max(step, -variance / 2), variance), _LEAST_VARIANCE)
