"""A normal approximation of the posterior, updated answer by answer (assumed density filtering).

It serves where every answer of many people must be forecast from the earlier ones, and a grid would be too slow.
"""

from math import sqrt

from tempocat.bank.ability.posterior import HERMITE_POINTS, HERMITE_WEIGHTS
from tempocat.bank.models import probability
from tempocat.compiled import Record, kernel

_WEIGHTS = HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()
LEAST_VARIANCE = 0.1  # of that before the answer, since a few points cannot resolve a sharper fall


@kernel
def forecast_and_update(item: Record, category: int, mean: float, sd: float) -> tuple[float, float, float]:
    """The chance of this answer at a normal ability, and the ability's mean and SD once it is given."""
    total = first = second = 0.0
    for point in range(len(HERMITE_POINTS)):
        z = HERMITE_POINTS[point]
        share = _WEIGHTS[point] * max(probability(item, category, mean + sd * z), 1e-9)
        total += share
        first += share * z
        second += share * z * z
    shift = first / total
    return total, mean + sd * shift, sd * sqrt(max(second / total - shift * shift, LEAST_VARIANCE))
