"""The random numbers of one replication."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np

from tempocat.compiled import Floats


@dataclass(frozen=True)
class Streams:
    """A random generator for each purpose, so that drawing more from one leaves the others as they were."""

    seed: int
    replication: int

    def generator(self, purpose: str) -> np.random.Generator:
        key = self.replication, crc32(purpose.encode())
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def shares(self, purpose: str, count: int) -> Floats:
        return shares(self.generator(purpose), count)


def shares(generator: np.random.Generator, count: int) -> Floats:
    """Uniform numbers strictly between 0 and 1."""
    return np.maximum(generator.random(count), 2.0**-54)
