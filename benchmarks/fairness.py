"""DIF between groups that are 0.7 SD apart: how often sound items reach category C, and shifted ones are found."""

import logging
from collections.abc import Callable

import numpy as np

from benchmarks.measure import FULL, print_table
from tempocat import Item, dif
from tempocat.compiled import Floats
from tests.support.two_groups import adaptive, dense, persons, slopes_and_difficulties

SHIFT = 0.8
STUDIES = 100 if FULL else 20
Design = Callable[[Floats, Floats, Floats, int, np.random.Generator], Floats]


def main() -> None:
    logging.disable(logging.WARNING)
    graded: Design = lambda *given: dense(*given, steps=(-0.8, 0, 0.8))  # noqa: E731
    rows = [
        _study("10 items", dense, 10, 2000),
        _study("10 items", dense, 10, 10_000),
        _study("40 items", dense, 40, 400),
        _study("40 items", dense, 40, 2000),
        _study("10 graded items", graded, 10, 2000),
        _study("20 graded items", graded, 20, 400),
        _study("Adaptive, 10 of 60 items", _adaptive(10), 60, 4000, with_bank=True),
        _study("Adaptive, 25 of 100 items", _adaptive(25), 100, 4000, with_bank=True),
    ]
    header = ["Test", "People", "Sound items in C", "Shifted items in B or C", "In C"]
    print_table(f"A tenth of the items are {SHIFT} harder for the focal group ({STUDIES} studies each)", header, rows)


def _adaptive(length: int) -> Design:
    return lambda a, b, shifts, people, generator: adaptive(a, b, shifts, people, length, generator)


def _study(name: str, design: Design, items: int, people: int, with_bank: bool = False) -> list[str]:
    """Shifted items count if each group gave them 100 responses, and sound ones if they could be tested at all."""
    shifted = np.arange(items) < items // 10
    sound, found = [], []
    for seed in range(STUDIES):
        generator = np.random.default_rng(seed)
        a, b = slopes_and_difficulties(items, generator)
        bank = [Item(str(number + 1), a[number], b[number]) for number in range(items)] if with_bank else None
        scores = design(a, b, SHIFT * shifted, people, generator)
        table = dif(scores, persons(people), group="group", focal="b", bank=bank).table().drop_nulls("category")
        for row in table.iter_rows(named=True):
            if not shifted[int(row["item"]) - 1]:
                sound.append(row["category"])
            elif min(row["focal_responses"], row["reference_responses"]) >= 100:
                found.append(row["category"])
    shares = sound.count("C") / len(sound), 1 - found.count("A") / len(found), found.count("C") / len(found)
    return [name, f"{people:,}", *(f"{share:.1%}" for share in shares)]


if __name__ == "__main__":
    main()
