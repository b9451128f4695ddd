"""DIF between groups that are 0.7 SD apart: how often sound items reach category C, and shifted ones are found."""

import logging
from collections.abc import Callable

import numpy as np

from benchmarks.measure import FULL, print_table
from tempocat import Item, dif, simulate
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
    rows = [_pretests(shift, limit) for limit in (None, 30) for shift in (SHIFT, 1.2)]
    print_table("Pretest items that are held for review", ["Items", "Shift", "Sound ones", "Shifted ones"], rows)


def _pretests(shift: float, time_limit: float | None) -> list[str]:
    """A 20-item test, in which half of the examinees are weaker, and find a fifth of all items harder."""
    group = {"share": 0.5, "shift": -0.7, "dif": shift, "dif_items": 0.2}
    bank = {"items": 300, "pretest": 500 if FULL else 100} | ({"time_limit": time_limit} if time_limit else {})
    test = {"name": "fairness", "stop": {"max_items": 20}, "pretest": {"per_session": 5}}
    study = {"test": test, "bank": bank, "population": {"groups": {"other": group}}}
    items = simulate(study | {"examinees": 100_000, "until_calibrated": True}).items.filter("pretested")
    held = items["note"].str.contains("large DIF").fill_null(False).to_numpy()
    shifted = items["true_dif"].to_numpy()
    return ["SRT" if time_limit else "2PL", f"{shift}", f"{held[~shifted].mean():.1%}", f"{held[shifted].mean():.0%}"]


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
