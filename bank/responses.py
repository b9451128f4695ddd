"""A batch of responses, as the parallel arrays that calibration, scoring and replay work on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.items import Item
from tempocat.errors import DataError

Timeouts = Literal["wrong", "zero"]
"""A timeout or skip is a wrong answer without a time, or a score of zero as in Maris and van der Maas."""
Stakes = Literal["high", "low"]
"""Under low stakes, rapid guesses are left out of a score, and log-normal times may enter it."""


@dataclass(frozen=True, slots=True, eq=False)
class Responses:
    """Each array has one entry for each response, in the order the responses were given.

    `persons` and `items` hold the ids in order of first appearance, or of a wide table's columns. `person` and `item`
    index into them. A person may have no response.
    """

    persons: list[str]
    items: list[str]
    person: NDArray[np.int32]
    item: NDArray[np.int32]
    answer: NDArray[np.int8]
    """The category from 0, or `models.SKIP` for a skip and for a response flagged as a timeout."""
    seconds: NDArray[np.float64]
    """NaN without a time."""
    time_limit: NDArray[np.float64]
    """Seconds; infinite without a limit."""
    scored: NDArray[np.bool_] | None = None
    """Whether the response counted in its live test. Only tempocat's own export has this and `attempt`."""
    attempt: NDArray[np.int32] | None = None

    def __len__(self) -> int:
        return len(self.answer)

    def only(self, kept: NDArray[np.bool_]) -> "Responses":
        """The same persons and items, with these of the responses."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        taken: dict[str, Any] = {name: rows[kept] for name, rows in arrays.items() if isinstance(rows, np.ndarray)}
        return replace(self, **taken)


def without_declined(responses: Responses, items: Sequence[Item]) -> Responses:
    """The responses less the skips and timeouts, for a test in which those are missing. `items` match their own."""
    usual = np.array([item.time_limit or np.inf for item in items])[responses.item]
    limits = np.where(np.isfinite(responses.time_limit), responses.time_limit, usual)
    return responses.only((responses.answer >= 0) & ~(responses.seconds >= limits))


def check_stakes(stakes: str) -> None:
    if stakes not in ("high", "low"):
        raise DataError(f"stakes is {stakes!r}; it must be high or low")


def check_timeouts(timeouts: str) -> None:
    if timeouts not in ("wrong", "zero"):
        raise DataError(f"timeouts is {timeouts!r}; it must be wrong or zero")
