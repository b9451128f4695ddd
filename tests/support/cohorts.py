"""Generated batches of responses with their truth. The models are written out here, apart from the product's."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

LIMIT = 30.0


@dataclass
class Cohort:
    """Matrices are persons × responses; `item` has the item of each."""

    discrimination: np.ndarray
    difficulty: np.ndarray
    ability: np.ndarray
    item: np.ndarray
    correct: np.ndarray
    seconds: np.ndarray

    def frame(self):
        person = np.repeat(np.arange(len(self.item)), self.item.shape[1])
        columns = {"item": self.item, "correct": self.correct.astype(np.int8), "seconds": self.seconds}
        return pl.DataFrame(
            {"person": person} | {name: m.ravel() for name, m in columns.items()} | {"time_limit": LIMIT}
        )

    def matrix(self, values, blank=np.nan):
        wide = np.full((len(self.item), len(self.difficulty)), blank)
        np.put_along_axis(wide, self.item, values, axis=1)
        return wide

    def truth(self, items):
        """The true discriminations and difficulties of these calibrated items, whose ids are their numbers."""
        numbers = [int(item.id) for item in items]
        return self.discrimination[numbers], self.difficulty[numbers]


def cohort(persons, items, length=None, *, seed=0, weight=1.0, guessing=0.0, mean=0.0, sd=1.0, bank=None):
    """Each person answers `length` items at random. `bank` has their discriminations and difficulties."""
    generator = np.random.default_rng(seed)
    a, b = bank or (generator.uniform(0.5, 2.5, items), generator.normal(size=items))
    ability = generator.normal(mean, sd, persons)
    chosen = [generator.choice(items, length, replace=False) if length else np.arange(items) for _ in range(persons)]
    item = np.array(chosen, dtype=np.int32)
    x = a[item] * (ability[:, None] - b[item])
    return Cohort(a, b, ability, item, *answers(x, generator, weight, guessing))


def answers(x, generator, weight=1.0, guessing=0.0):
    """Accuracy by the logistic, and a pseudo-time with the density exp(weight·x·u) on [0, 1]."""
    correct = generator.random(np.shape(x)) < guessing + (1 - guessing) * expit(x)
    tilt = weight * x + 1e-9
    pseudo_time = np.log1p(generator.random(np.shape(x)) * np.expm1(tilt)) / tilt
    return correct, LIMIT * np.where(correct, 1 - pseudo_time, pseudo_time)


def estimated(items, *names):
    return np.array([[getattr(item, name) for item in items] for name in names or ("discrimination", "difficulty")])


def rmse(estimates, truth):
    return np.sqrt(np.mean((np.asarray(estimates) - truth) ** 2, axis=-1))
