"""What time is worth: how much better it forecasts whether a person's next answer is right.

A time model can fit times well and still measure haste, or count each answer twice. Forecasts of accuracy reward only
what times say about the ability that accuracy measures. Each forecast uses the person's earlier responses alone, so
it is a proper score however the items were chosen.
"""

from dataclasses import dataclass
from math import isnan, sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.models import probability, time_density
from tempocat.compiled import Floats, Ints, Records, kernel

_ENOUGH_RESPONSES = 200_000
_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_WEIGHTS /= _WEIGHTS.sum()


@dataclass(frozen=True, slots=True)
class Gain:
    """How much higher one forecast's log score is than another's, for the average person."""

    mean: float
    standard_error: float

    @classmethod
    def between(cls, scores: Floats, rival: Floats) -> Self:
        gains = scores - rival
        return cls(float(gains.mean()), float(gains.std(ddof=1) / sqrt(len(gains))) if len(gains) > 1 else np.inf)

    def exceeds(self, standard_errors: float) -> bool:
        return self.mean > standard_errors * self.standard_error

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.standard_error:.3f} in log score a person"


def forecast_scores(sample: ResponseSample, items: Records, mean: float, sd: float, timed: bool = True) -> Floats:
    """For each of the latest persons, the summed log probability that was forecast for their answers."""
    sample = sample.latest(_ENOUGH_RESPONSES)
    scores = np.zeros(sample.persons)
    residual = sample.residual if timed else np.full(len(sample), np.nan)
    _forecast(items, sample.starts, sample.item, sample.category, residual, float(mean), float(sd), scores)
    return scores


@kernel
def _forecast(
    items: Records,
    starts: Ints,
    item: NDArray[np.int32],
    category: NDArray[np.int8],
    residual: Floats,
    prior_mean: float,
    prior_sd: float,
    scores: Floats,
) -> None:
    """Assumed-density filtering: after each response, the posterior becomes the normal with its mean and variance."""
    for person in range(len(scores)):
        mean, sd = prior_mean, prior_sd
        for response in range(starts[person], starts[person + 1]):
            row = items[item[response]]
            answer: int = np.int64(category[response])  # type: ignore[assignment]
            timed = not isnan(residual[response]) and row.time_slope != 0.0
            chance = 1e-300
            total = 1e-300
            first = 0.0
            second = 0.0
            for point, weight in zip(_POINTS, _WEIGHTS):  # noqa: B905 (numba's zip has no strict)
                ability = mean + sd * point
                mass = weight * probability(row, answer, ability)
                chance += mass
                if timed:
                    mass *= time_density(row, answer, residual[response], ability)
                total = total + mass
                first = first + mass * point
                second = second + mass * point * point
            scores[person] += np.log(chance)
            mean += sd * first / total
            sd *= sqrt(max(second / total - (first / total) ** 2, 0.1))
