"""A batch of responses, as the parallel arrays that calibration, scoring and replay work on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Responses:
    """One entry a response in each array, in the order the responses were given.

    `persons` and `items` hold the ids in order of first appearance, or of a wide table's columns. `person` and `item`
    index into them.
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

    def __len__(self) -> int:
        return len(self.answer)
