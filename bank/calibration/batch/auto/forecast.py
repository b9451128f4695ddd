"""What time is worth: how much better it forecasts whether a person's next answer is right.

A time model can fit times well and still measure haste, or count each answer twice. Forecasts of accuracy reward only
what times say about the ability that accuracy measures. Each forecast uses the person's earlier responses alone, so
it is a proper score however the items were chosen.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np

from tempocat.bank.calibration.batch.filtering import Quadrature, answer_forecasts
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.compiled import Floats, Records

_ENOUGH_RESPONSES = 200_000
_QUADRATURE = Quadrature.of(points=7, least_chance=1e-300)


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
    forecasts = answer_forecasts(sample, items, mean, sd, _QUADRATURE, timed)
    return np.add.reduceat(np.log(forecasts), sample.starts[:-1])
