"""The SRT time term: the distribution of the residual time, given the category and the ability.

The *residual* is the share of the time limit that is left. The *pseudo-time* u is the residual, except that under
SRT a wrong answer's is reflected to one less the residual. It is a tilted uniform with the tilt z = credit·y, where
y = time_slope·θ + time_intercept, and the credit is 1 except under weighted SRT (Maris and van der Maas, eq. 23, 27).
Every kernel here is for an item that is scored on time.
"""

from math import exp, inf, log, tanh
from typing import NamedTuple

from tempocat.bank.models.rows import has_credits
from tempocat.bank.models.special import (
    log_logistic,
    tilted_cdf,
    tilted_density,
    tilted_log_normaliser,
    tilted_mean,
    tilted_quantile,
    tilted_variance,
)
from tempocat.compiled import Record, inline_kernel, kernel


class ResidualDistribution(NamedTuple):
    """The distribution of the residual given a category. The first two are at one residual."""

    log_density: float
    below: float
    mean: float
    variance: float


@kernel
def time_factor(item: Record, category: int, residual: float) -> tuple[float, float]:
    """The pseudo-time u, and the credit: the tilt for a unit of y."""
    if has_credits(item):
        return residual, item.levels[category]
    return residual if category else 1.0 - residual, 1.0


@inline_kernel
def pseudo_time(item: Record, category: int, residual: float) -> float:
    """The residual, reflected if need be. Reflecting twice undoes it, so this also turns a pseudo-time back."""
    return time_factor(item, category, residual)[0]


@inline_kernel
def tilt(item: Record, category: int, ability: float) -> float:
    """The tilt z of the pseudo-time."""
    return float(time_factor(item, category, 0.0)[1] * (item.time_slope * ability + item.time_intercept))


@inline_kernel
def time_density(item: Record, category: int, residual: float, ability: float) -> float:
    """The density of the residual, given the category."""
    return tilted_density(tilt(item, category, ability), pseudo_time(item, category, residual))


@inline_kernel
def time_log_density(item: Record, category: int, residual: float, ability: float) -> float:
    z = tilt(item, category, ability)
    return pseudo_time(item, category, residual) * z - tilted_log_normaliser(z)


@inline_kernel
def expected_pseudo_time(item: Record, category: int, ability: float) -> float:
    """The mean of u given the category. Under SRT it is the same for both categories."""
    return tilted_mean(tilt(item, category, ability))


@inline_kernel
def time_score(item: Record, category: int, residual: float, ability: float) -> float:
    """The derivative of `time_log_density` in y. Multiply by the time slope for the derivative in ability."""
    u, credit = time_factor(item, category, residual)
    return credit * (u - expected_pseudo_time(item, category, ability))


@inline_kernel
def time_density_ramp(item: Record, category: int, residual: float, start: float, step: float) -> tuple[float, float]:
    """The density less its normaliser, exp(u·z), at the ability `start`, and its ratio over each `step` in ability."""
    u, credit = time_factor(item, category, residual)
    return exp(u * credit * (item.time_slope * start + item.time_intercept)), exp(u * credit * item.time_slope * step)


@inline_kernel
def draw_residual(item: Record, category: int, ability: float, uniform: float) -> float:
    """A residual given the category, from a uniform number in (0, 1)."""
    return pseudo_time(item, category, tilted_quantile(tilt(item, category, ability), uniform))


@inline_kernel
def seconds_of(item: Record, residual: float) -> float:
    """The response time that leaves this residual."""
    return float(item.time_limit - residual * (item.time_limit - item.non_decision_time))


@kernel
def residual_distribution(item: Record, category: int, residual: float, ability: float) -> ResidualDistribution:
    """The distribution of the residual itself, unreflected. `residual` may lie outside [0, 1]."""
    z = tilt(item, category, ability)
    if not (category or has_credits(item)):
        z = -z
    log_density = -inf if residual < 0.0 or residual > 1.0 else residual * z - tilted_log_normaliser(z)
    return ResidualDistribution(log_density, tilted_cdf(z, residual), tilted_mean(z), tilted_variance(z))


@kernel
def signed_score_terms(x: float, timed: bool) -> tuple[float, float]:
    """Under plain SRT a signed score s has the log density s·x + f(x). Return f(x), and the mean score −f′(x).

    With a time s lies in [−1, 1], and f(x) = −log(2 sinh(x)/x). Without one s = ±½, and f(x) = −log(2 cosh(x/2)).
    """
    if timed:
        return x - tilted_log_normaliser(2 * x) - log(2.0), 2 * tilted_mean(2 * x) - 1
    return log_logistic(x) - x / 2, tanh(x / 2) / 2
