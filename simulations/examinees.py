"""Generated examinees, and how they answer."""

from math import isnan

import numpy as np

from tempocat.bank.models import draw
from tempocat.compiled import Floats, Record, Records, kernel
from tempocat.engine.draws import ANSWER, TIME, uniform

EXAMINEE = np.dtype(
    [
        ("key", np.int64),  # stands for the person's id: the engine's draws for the session derive from it
        ("seed", np.int64),  # the examinee's own draws
        ("ability", np.float64),
    ]
)


def examinees(abilities: Floats, generator: np.random.Generator, first: int = 0) -> Records:
    """`EXAMINEE` rows, numbered from `first`."""
    rows = np.zeros(len(abilities), EXAMINEE)
    rows["key"], rows["ability"] = first + np.arange(len(rows)), abilities
    rows["seed"] = generator.integers(2**63, size=len(rows))
    return rows


@kernel
def answer(examinee: Record, item: Record, number: int) -> tuple[int, float, float]:
    """The answer, its seconds (NaN for none) and the seconds spent, on the item with these true parameters.

    They depend on the item's `number` and not on when it comes, so arms of a study share them.
    """
    first, second = uniform(examinee.seed, ANSWER, number), uniform(examinee.seed, TIME, number)
    category, seconds = draw(item, examinee.ability, first, second)
    return category, seconds, 0.0 if isnan(seconds) else seconds
