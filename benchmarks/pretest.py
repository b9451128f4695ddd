"""What online calibration costs and delivers in a live stream, and how often its verdicts are right."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks import peer, pretest_limits
from benchmarks.measure import FULL, print_table
from benchmarks.pretest_streams import BEHIND, COLUMNS, follow, in_families, partial_credit
from tempocat import Item
from tempocat.bank.calibration.online.published import needs_review
from tempocat.bank.models import parameters
from tempocat.engine.config.schema import Config, Exam, Pretest
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

KNOWN = 500
FOLLOWED = 1500
FOLLOWED_IN_FAMILIES = 700
FOLLOWED_WITH_STEPS = 600
DEFIERS, DEFYING_EVERY = 300, 10
_FLAT = (0.01, 0.01)


class Case(NamedTuple):
    name: str
    slopes: tuple[float, float] = (0.5, 2.5)
    """The ends of a uniform distribution, as are `bank_slopes`."""
    difficulty: tuple[float, float] = (0.0, 1.0)
    """A mean and an SD."""
    bank_slopes: tuple[float, float] = (0.5, 2.5)
    time_limit: float | None = None
    guessing: float = 0.0
    mean_ability: float = 0.0


CASES = (
    Case("Like the bank, SRT", time_limit=30.0),
    Case("Like the bank, 2PL"),
    Case("Like the bank, 3PL with c = 0.25", guessing=0.25),
    Case("a of 1 to 3.5 in a bank of 0.5 to 1.2, SRT", (1.0, 3.5), bank_slopes=(0.5, 1.2), time_limit=30.0),
    Case("Easy: a of 0.5 to 1, b near −1.8, 2PL", (0.5, 1.0), (-1.8, 0.2)),
    Case("Examinees at +2, 2PL", mean_ability=2.0),
    Case("Barely sound: a = 0.3, 2PL", (0.3, 0.3)),
    Case("Flat: a = 0.01, SRT", _FLAT, time_limit=30.0),
    Case("Flat: a = 0.01, 2PL", _FLAT),
)


def main() -> None:
    for seed in range(1, 4 if FULL else 2):
        title = f"30 scored items, 5 of 50 pretest items each, cap 800, seed {seed}"
        print_table(title, ["Items", "Routing", *COLUMNS], streams(seed))
    pretest_limits.main()
    print_table(
        "Verdicts under the default settings: 30 scored items from a bank of 500",
        [
            *("New items", "Count", "Promoted", "Left for review", "Rejected", "Mean responses"),
            *("Slope error", "By third of true slope", "Difficulty error"),
        ],
        (verdicts(case, 3000 if FULL else 1000) for case in CASES),
    )


def verdicts(case: Case, count: int) -> list[object]:
    """The errors are those of the promoted items."""
    generator = np.random.default_rng(0)

    def drawn(prefix: str, size: int, slopes: tuple[float, float], difficulty: tuple[float, float]) -> list[Item]:
        pairs = zip(np.sort(generator.uniform(*slopes, size)), generator.normal(*difficulty, size), strict=True)
        return [Item(f"{prefix}{n}", a, b, case.time_limit, case.guessing) for n, (a, b) in enumerate(pairs)]

    known, new = drawn("known", KNOWN, case.bank_slopes, (0, 1)), drawn("new", count, case.slopes, case.difficulty)
    entering = [new[place] for place in generator.permutation(count)]
    blank = [Item(item.id, time_limit=item.time_limit) for item in entering]
    # Promoted items are kept out of the bank, so that it stays as the case describes it.
    config = Config(name="verdicts", pretest=Pretest(promote="manual"))
    simulator, tested = Simulator(Exam(config, known + blank), known + entering), 0
    while (simulator.statistics.tallies["left"][KNOWN:] < 0).any():
        batches = simulator.run(examinees(generator.normal(case.mean_ability, size=2000), generator, tested))
        tested += sum(len(batch.sessions) for batch in batches)
    items = [simulator.version_history.pool[item.id] for item in new]
    waiting, rejected = np.array([(needs_review(item), item.status == "rejected") for item in items]).T
    promoted = ~waiting & ~rejected
    row: list[object] = [case.name, f"{count:,}", *(f"{each.mean():.1%}" for each in (promoted, waiting, rejected))]
    row.append(f"{simulator.statistics.tallies['pretest_responses'][KNOWN:].mean():.0f}")
    if case.slopes == _FLAT:
        return [*row, "", "", ""]
    found, true = parameters(items)[promoted], parameters(new)[promoted]
    errors = found["discrimination"] / true["discrimination"] - 1
    thirds = ", ".join(f"{third.mean():+.1%}" for third in np.array_split(errors, 3))
    return [*row, f"{errors.mean():+.1%}", thirds, f"{(found['difficulty'] - true['difficulty']).mean():+.3f}"]


def right_or_wrong(routing: str, seed: int, timed: bool) -> list[object]:
    known, new = peer.bank(KNOWN, 100 + seed), peer.bank(FOLLOWED + BEHIND, 200 + seed, prefix="new")
    if not timed:
        known, new = ([replace(item.on_accuracy_alone(), time_limit=None) for item in items] for items in (known, new))
    return ["SRT" if timed else "2PL", f"`{routing}`", *follow(known, new, seed, routing=routing)]


def with_steps(model: str, routing: str, seed: int) -> list[object]:
    generator = np.random.default_rng(seed)
    known = partial_credit(300, model, generator, "known")
    new = partial_credit(FOLLOWED_WITH_STEPS + BEHIND, model, generator, "new")
    return [model.upper(), f"`{routing}`", *follow(known, new, seed, routing=routing)]


def with_families(routing: str, seed: int) -> list[object]:
    items = in_families(KNOWN + FOLLOWED_IN_FAMILIES + BEHIND, 50, 0.1, np.random.default_rng(seed))
    found = follow(items[:KNOWN], items[KNOWN:], seed, routing=routing, features=["family"])
    return ["SRT in families", f"`{routing}`", *found]


def defying_families(routing: str, seed: int) -> list[object]:
    """One new item in ten has two thirds of the slope that it would have as a member. Only these are counted."""
    items = in_families(KNOWN + DEFIERS * DEFYING_EVERY + BEHIND, 50, 0.1, np.random.default_rng(seed))
    known, new = items[:KNOWN], items[KNOWN:]
    new[::DEFYING_EVERY] = [
        replace(item, discrimination=(item.discrimination or 0) / 1.5) for item in new[::DEFYING_EVERY]
    ]
    found = follow(known, new, seed, DEFYING_EVERY, routing=routing, features=["family"])
    return ["SRT at ⅔ of its family's slope", f"`{routing}`", *found]


def streams(seed: int) -> Iterator[list[object]]:
    for routing in ("nearest", "gain", "random"):
        yield right_or_wrong(routing, seed, timed=True)
    yield right_or_wrong("nearest", seed, timed=False)
    yield with_families("nearest", seed)
    yield defying_families("nearest", seed)
    for model in ("grm", "gpcm"):
        for routing in ("nearest", "random"):
            yield with_steps(model, routing, seed)


if __name__ == "__main__":
    main()
