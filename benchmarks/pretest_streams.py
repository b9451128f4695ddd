"""Unbroken streams of pretest items: right or wrong, partial credit, and in families whose features are known."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tempocat import Item
from tempocat.bank.calibration.online.published import needs_review
from tempocat.bank.calibration.online.state import spread
from tempocat.engine.config.schema import Config, Exam, Pretest
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

COLUMNS = (
    *("Mean responses", "95th percentile", "Rejected", "Left for review"),
    *("Log criterion, by real error", "Slope error", "Coverage of a", "Coverage of b"),
)
BEHIND = 300
"""Items that keep the stream full until the last followed one has ended."""


def partial_credit(count: int, model: str, generator: np.random.Generator, prefix: str, sd: float = 1.0) -> list[Item]:
    """Five categories, with a ~ U(0.5, 2.5) unless it is PCM, a mean step ~ N(0, sd²), and gaps ~ U(0.5, 1)."""
    slopes = np.ones(count) if model == "pcm" else generator.uniform(0.5, 2.5, count)
    steps = generator.uniform(0.5, 1.0, (count, 4)).cumsum(axis=1)
    steps += generator.normal(0, sd, (count, 1)) - steps.mean(axis=1, keepdims=True)
    return [Item(f"{prefix}{n}", slopes[n], steps=steps[n], model=model) for n in range(count)]


def in_families(count: int, families: int, slope_sd: float, generator: np.random.Generator) -> list[Item]:
    """SRT items. A family has a ~ U(0.5, 2.5) and b ~ N(0, 1); its members differ by `slope_sd` in log a, 0.3 in b."""
    slopes = generator.uniform(0.5, 2.5, families)
    difficulties = generator.normal(size=families)
    return [
        Item(
            f"item{n}",
            slopes[family] * np.exp(generator.normal(0, slope_sd)),
            generator.normal(difficulties[family], 0.3),
            30.0,
            attributes={"family": f"f{family}", "noise": str(generator.integers(20))},
        )
        for n, family in enumerate(generator.integers(families, size=count))
    ]


def follow(known: Sequence[Item], new: Sequence[Item], seed: int, every: int = 1, **settings: Any) -> list[object]:
    """The `COLUMNS` for one in `every` of the `new` items, less the last `BEHIND`, whatever their verdicts."""
    generator = np.random.default_rng(seed)
    pretest = Pretest.model_validate(settings)
    blank = [replace(item, discrimination=None, difficulty=None, steps=(), status="pretest") for item in new]
    if all(item.is_partial_credit and item.discrimination == 1 for item in new):
        blank = [replace(item, model="pcm") for item in blank]
    simulator = Simulator(Exam(Config(name="stream", seed=seed, pretest=pretest), [*known, *blank]), [*known, *new])
    followed = slice(len(known), len(known) + len(new) - BEHIND, every)
    tested = 0
    while (simulator.statistics.tallies["left"][followed] < 0).any():
        batches = simulator.run(examinees(generator.normal(size=2000), generator, tested))
        tested += sum(len(batch.sessions) for batch in batches)
    items = simulator.version_history.items()[followed]
    responses = simulator.statistics.tallies["pretest_responses"][followed]
    a, b, a_error, b_error = np.array(
        [(item.discrimination, item.difficulty, item.discrimination_se or 0, item.difficulty_se) for item in items]
    ).T
    true = new[::every][: len(items)]
    true_a, true_b = np.array([(item.discrimination, item.difficulty) for item in true]).T
    squares = (b - true_b) ** 2
    if true[0].steps:
        squares = np.square([np.subtract(item.steps, own.steps) for item, own in zip(items, true, strict=True)]).mean(1)
    criterion = (a / true_a - 1) ** 2 + spread(pretest.nu) * true_a**2 * squares
    return [
        *(f"{responses.mean():.0f}", f"{np.percentile(responses, 95):.0f}"),
        f"{np.mean([item.status == 'rejected' for item in items]):.1%}",
        f"{np.mean([needs_review(item) for item in items]):.1%}",
        *(f"{np.log(criterion).mean():.2f}", f"{np.mean(a / true_a - 1):+.1%}"),
        f"{np.mean(abs(a - true_a) < 1.96 * a_error):.1%}" if a_error.any() else "",
        f"{np.mean(abs(b - true_b) < 1.96 * b_error):.1%}",
    ]
