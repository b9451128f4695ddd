"""How long an item takes, under the log-normal model. `bank/models/lognormal.py` has the equations."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import isfinite
from typing import Any, Self

_LARGEST = 30.0  # of any term on the log scale, so that no time overflows


@dataclass(frozen=True, slots=True)
class ItemTimes:
    """An item's log-normal times. The names are the bank's columns. Raises `ValueError` if they are impossible."""

    time_intensity: float
    """The mean of log seconds on a right answer, at an ability of 0 and the usual speed."""
    time_spread: float
    """The SD of log seconds, for one person."""
    speed_sd: float = 0.0
    """The SD of speed between people, in log seconds."""
    rapid_seconds: float = 0.0
    """Only an answer that is quicker than this can be a rapid guess."""
    time_loading: float = 0.0
    """How log seconds on a right answer rise with a unit of ability. Only a low-stakes score uses it."""
    wrong_intensity: float = 0.0
    wrong_loading: float = 0.0
    """What any other answer adds to the intensity and to the loading."""
    time_disturbance: float = 0.0
    """The SD of the gap between a person's ability and the ability that their times would show on an endless test."""

    def __post_init__(self) -> None:
        for name in TIME_COLUMNS:
            value = getattr(self, name) + 0.0
            if not isfinite(value) or (abs(value) > _LARGEST and name not in ("rapid_seconds", "time_disturbance")):
                raise ValueError(f"{name} is {value}; it must be a number, and on the scale of log seconds")
            if value < 0 and name in ("speed_sd", "rapid_seconds", "time_disturbance"):
                raise ValueError(f"{name} is {value}; it cannot be negative")
            object.__setattr__(self, name, float(value))
        if self.time_spread < 0.01:
            raise ValueError(f"time_spread is {self.time_spread}; it must be at least 0.01")

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From a mapping of column names to numbers."""
        if unknown := values.keys() - set(TIME_COLUMNS):
            raise ValueError(f"its times have no {min(unknown)!r}; they have {', '.join(TIME_COLUMNS)}")
        if not {"time_intensity", "time_spread"} <= values.keys():
            raise ValueError("its times need both a time_intensity and a time_spread")
        return cls(**values)

    def columns(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in TIME_COLUMNS}


TIME_COLUMNS = tuple(field.name for field in fields(ItemTimes))
