"""Random numbers without state: each is a hash of a seed, a purpose and an index.

A choice therefore comes out the same in any process and in any order, and arms of a study share their numbers.
"""

import numpy as np

from tempocat.compiled import kernel

SESSION_SEED, ELIGIBILITY, RANDOMESQUE, FORM, PLACEMENT, ROUTING, ANSWER, TIME = range(8)
"""The purposes."""


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def derive(seed: int, purpose: int, index: int) -> int:
    """Another seed, below 2⁶³."""
    stream = _mix(np.uint64(seed) + np.uint64(purpose + 1) * np.uint64(0xD1B54A32D192ED03))
    return np.int64(_mix(stream + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def uniform(seed: int, purpose: int, index: int) -> float:
    """A number strictly between 0 and 1."""
    return ((derive(seed, purpose, index) >> 11) + 0.5) * 2.0**-52
