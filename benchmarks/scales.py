"""Several scales in one test: accuracy against exact integration, items saved, and speed beside mirt and one scale."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

import tempocat
from benchmarks.measure import FULL, SHARED, print_table, seconds
from benchmarks.steps import step_seconds
from tempocat import Item
from tempocat.compiled import Floats
from tempocat.engine.cat.state import SessionBatch
from tempocat.engine.operations.scale_columns import scale_column
from tempocat.simulations.examinees import examinees, set_abilities
from tempocat.simulations.simulator import Simulator
from tests.support.exams import bank, by_id, exam, opened
from tests.support.several_scales import CORRELATIONS, NAMES, abilities_of, exact_moments, on_scales, sit, table

FIVE = tuple("abcde")
MODELS = {"2PL": None, "SRT": 30.0}


def main() -> None:
    print_table(
        "Three scales: the largest difference from a 3-D integral, over 40 live sessions each of 3, 9 and 30 items",
        ["Model", "Correlations", "Means", "SDs"],
        _accuracy(),
    )
    print_table(
        "Five scales of 100 items, each to a standard error of 0.35",
        ["Model", "Correlation", "Items, apart", "Together", "Saved", "Coverage"],
        (_saving(model, correlation) for model in MODELS for correlation in (0.6, 0.8, 0.9)),
    )
    if (SHARED / "data/bfi").is_dir():
        header = ["Standard error", "Items, apart", "Together", "Saved", "Scales that reach it, apart", "Together"]
        print_table("A replay of bfi, on a bank calibrated from it", header, _bfi())
    print_table("Three scales, 300 items, 30 a test: examinees per CPU-second", ["mirt", *MODELS], [_rates()])
    print_table(
        "A live step in memory: median µs, and times a one-scale step",
        ["Items", "Model", "One scale", "Three", "Five"],
        (_live(size, model) for size in (300, 10_000) for model in MODELS),
    )


def _accuracy() -> Iterator[list[str]]:
    banks = {model: bank(300, limit=limit) for model, limit in MODELS.items()}
    banks["3PL"] = [replace(item, guessing=0.2) for item in banks["2PL"]]
    for model, plain in banks.items():
        items = on_scales(plain)
        for label, matrix in (("0.5 to 0.8", CORRELATIONS), ("0.9", _equal(3, 0.9))):
            generator, gaps = np.random.default_rng(0), []
            for length in (3, 9, 30):
                with opened(items, scales={"correlations": table(matrix)}, stop={"max_items": length}) as manager:
                    for person, abilities in enumerate(abilities_of(40, generator, matrix)):
                        result = sit(manager, str(person), abilities, by_id(items), generator)
                        mean, covariance = exact_moments(result.responses, by_id(items), matrix)
                        found = np.array([(scale.ability, scale.standard_error) for scale in result.scales.values()])
                        gaps.append(np.abs(found - np.column_stack([mean, np.sqrt(covariance.diagonal())])))
            yield [model, label, *(f"{gap:.4f}" for gap in np.max(gaps, axis=(0, 1)))]


def _saving(model: str, correlation: float) -> list[str]:
    items = on_scales(bank(500, limit=MODELS[model]), FIVE)
    abilities = abilities_of(10_000 if FULL else 2000, np.random.default_rng(1), _equal(5, correlation))
    stop = {"standard_error": 0.35, "max_items": 200}
    apart, together = (_simulated(items, abilities, assumed, stop) for assumed in (0.0, correlation))
    assert together.scales is not None
    covered = np.abs(together.scales["estimate"] - abilities) <= 1.96 * together.scales["estimate_error"]
    lengths = apart.sessions["scored"].mean(), together.sessions["scored"].mean()
    return [model, f"{correlation}", *_lengths(*lengths), f"{covered.mean():.1%}"]


def _bfi() -> Iterator[list[str]]:
    responses = SHARED / "data/bfi/responses.csv"
    found = tempocat.calibrate(responses, bank=SHARED / "data/bfi/items.csv", model="grm", lowest=1)
    names = found.correlations["scale"].to_list()
    correlations = table(found.correlations.drop("scale").to_numpy(), names)
    for target in (0.5, 0.6):
        lengths, reached = [], []
        for assumed in (0.0, correlations):
            test = exam(found.items, scales={"correlations": assumed}, stop={"standard_error": target, "max_items": 25})
            scores = tempocat.replay(test, responses, lowest=1).scores
            lengths.append(scores["items"].to_numpy().mean())
            errors = scores.select(scale_column(name, "standard_error") for name in names).to_numpy()
            reached.append(f"{(errors <= target).mean():.0%}")
        yield [f"{target}", *_lengths(*lengths), *reached]


def _rates() -> list[str]:
    import mirt

    plain = bank(300, limit=None)
    slopes = np.zeros((len(plain), len(NAMES)))
    slopes[np.arange(len(plain)), np.arange(len(plain)) % len(NAMES)] = [item.discrimination for item in plain]
    model = mirt.models.MultidimensionalModel(n_items=len(plain), n_factors=len(NAMES))
    model.set_parameters(slopes=slopes, intercepts=-slopes.sum(axis=1) * [item.difficulty for item in plain])
    model._is_fitted = True
    engine = mirt.cat.MCATEngine(model, max_items=30, min_items=30, seed=0)
    abilities = abilities_of(10_000, np.random.default_rng(2))
    theirs = 20 / seconds(lambda: engine.run_batch_simulation(abilities[:20]), repeats=2)
    cells = [f"{theirs:,.1f}"]
    for limit in MODELS.values():
        items = on_scales(bank(300, limit=limit))
        rate = len(abilities) / seconds(lambda items=items: _simulated(items, abilities, table(CORRELATIONS), {}))
        cells.append(f"{rate:,.0f} ({rate / theirs:,.0f} ×)")
    return cells


def _live(size: int, model: str) -> list[str]:
    """The contenders take turns, so that a change in the machine's pace falls on all of them."""
    plain = bank(size, limit=MODELS[model])
    with ExitStack() as stack:
        managers = [stack.enter_context(opened(plain))]
        for names in (NAMES, FIVE):
            managers.append(stack.enter_context(opened(on_scales(plain, names), scales={"correlations": 0.7})))
        rounds = [
            [np.median(step_seconds(manager, plain, range(first, first + 10))) for manager in managers]
            for first in range(0, 90, 10)
        ]
    one, *several = np.median(rounds, axis=0)
    return [f"{size:,}", model, f"{one * 1e6:.0f}", *(f"{step * 1e6:.0f} ({step / one:.2f} ×)" for step in several)]


def _simulated(items: Sequence[Item], abilities: Floats, correlations: object, stop: dict[str, float]) -> SessionBatch:
    people = examinees(abilities[:, 0], np.random.default_rng(3))
    set_abilities(people, abilities)
    test = exam(items, scales={"correlations": correlations}, stop=stop)
    return SessionBatch.joined(list(Simulator(test, items).run(people)))


def _equal(count: int, correlation: float) -> Floats:
    return np.where(np.eye(count), 1.0, correlation)


def _lengths(apart: float, together: float) -> list[str]:
    return [f"{apart:.1f}", f"{together:.1f}", f"{1 - together / apart:.0%}"]


if __name__ == "__main__":
    main()
