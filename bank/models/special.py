"""The two scalar families that every model is built from, stable at 0 and without overflow.

The logistic gives accuracy. The *tilted uniform*, with density exp(u·z)/g(z) on [0, 1] and g(z) = (eᶻ − 1)/z, gives
time: it is the law of the pseudo-time, and of the residual time within a category (Maris and van der Maas, eq. 23).
"""

from math import exp, expm1, log, log1p
from typing import TypeVar

from tempocat.compiled import inline_kernel, kernel
from tempocat.compiled.lanes import Lanes

SERIES_BELOW = 0.1  # the closed forms cancel near 0; inside this bound the series are exact to 1e-14
_Number = TypeVar("_Number", float, Lanes)


@kernel
def logistic(x: float) -> float:
    return 1.0 / (1.0 + exp(-x))


@kernel
def log_logistic(x: float) -> float:
    return min(x, 0.0) - log1p(exp(-abs(x)))


@kernel
def tilted_log_normaliser(z: float) -> float:
    """log g(z)."""
    if z == 0.0:
        return 0.0
    return max(z, 0.0) + log(-expm1(-abs(z)) / abs(z))


@kernel
def tilted_density(z: float, u: float) -> float:
    if abs(z) < SERIES_BELOW:
        return exp(u * z) * z / expm1(z) if z else 1.0
    return exp(u * z - max(z, 0.0)) * abs(z) / (1.0 - exp(-abs(z)))


@kernel
def tilted_cdf(z: float, u: float) -> float:
    if u <= 0.0 or u >= 1.0:
        return 1.0 if u >= 1.0 else 0.0
    if z == 0.0:
        return u
    return exp(max(z, 0.0) * (u - 1.0)) * expm1(-abs(z) * u) / expm1(-abs(z))


@kernel
def tilted_mean(z: float) -> float:
    if abs(z) < SERIES_BELOW:
        return tilted_mean_near_zero(z)
    tail = exp(-abs(z))
    return (1.0 if z > 0.0 else -tail) / (1.0 - tail) - 1.0 / z


@kernel
def tilted_variance(z: float) -> float:
    return tilted_variance_given(z, exp(-abs(z)))


@kernel
def tilted_variance_given(z: float, tail: float) -> float:
    """`tilted_variance` for a caller who has `tail`, exp(−|z|), already."""
    if abs(z) < SERIES_BELOW:
        return tilted_variance_near_zero(z)
    return 1.0 / (z * z) - tail / ((1.0 - tail) * (1.0 - tail))


@inline_kernel
def tilted_mean_near_zero(z: _Number) -> _Number:
    square = z * z
    return 0.5 + z * (1 / 12 - square * (1 / 720 - square * (1 / 30240 - square * (1 / 1209600))))


@inline_kernel
def tilted_variance_near_zero(z: _Number) -> _Number:
    square = z * z
    return 1 / 12 - square * (1 / 240 - square * (1 / 6048 - square * (1 / 172800)))


@kernel
def tilted_quantile(z: float, level: float) -> float:
    if abs(z) < 1e-3:
        return log1p(level * expm1(z)) / z if z else level
    tail = exp(-abs(z))
    rising = z > 0.0
    share = level if rising else 1.0 - level
    return rising + log(share + (1.0 - share) * tail) / z
