"""A normal approximation of the posterior, updated answer by answer (assumed density filtering).

It serves where every answer of many people must be forecast from the earlier ones, and a grid would be too slow.
"""

from math import sqrt

from tempocat.bank.ability.posterior import HERMITE_POINTS, HERMITE_WEIGHTS
from tempocat.bank.models.at_abilities import chances_at
from tempocat.compiled import Record, inline_kernel
from tempocat.compiled.lanes import maximum, padded, total

_WEIGHTS = HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()
LEAST_VARIANCE = 0.1  # of that before the answer, since a few points cannot resolve a sharper fall


@inline_kernel
def forecast_and_update(item: Record, category: int, mean: float, sd: float) -> tuple[float, float, float]:
    """The chance of this answer at a normal ability, and the ability's mean and SD once it is given."""
    z = padded(HERMITE_POINTS)
    shares = padded(_WEIGHTS) * maximum(chances_at(item, category, mean + sd * z, len(HERMITE_POINTS)), 1e-9)
    forecast = total(shares)
    shift = total(shares * z) / forecast
    variance = total(shares * z * z) / forecast - shift * shift
    return forecast, mean + sd * shift, sd * sqrt(max(variance, LEAST_VARIANCE))
