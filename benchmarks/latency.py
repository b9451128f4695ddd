"""The probabilistic index: the coverage of its intervals, and its speed beside a plain all-pairs numpy version."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr

from benchmarks.measure import FULL, command, print_table, seconds
from tempocat.latency import compare, fit_model, score_irap

R_SECONDS = {48: 0.004, 2000: 0.83}
"""R's pim, as measured elsewhere."""


def main() -> None:
    header = ["Latencies", "True index", "Sandwich", "Small-sample"]
    print_table("Coverage of 95% intervals: 6 against 6, in 3 block pairs", header, _coverage())
    header = ["Values", "compare", "All pairs", "Faster by", "Than R's pim", "fit_model"]
    print_table("Two groups, with the interval and test, ms", header, _two_groups())
    with tempfile.TemporaryDirectory() as folder:
        header = ["Python, CPU s", "Command, CPU s", "Command, MB"]
        print_table("tempocat pi", ["Rows", "Covariate", *header], _models(Path(folder, "table.csv")))
        print_table("tempocat irap", ["People", *header, "With the report, CPU s"], _irap(Path(folder, "trials.csv")))


def _trials(people: int, shift: float, spread: float = 1.0, types: int = 4) -> pl.DataFrame:
    """Log-normal latencies in three block pairs that differ in level. Inconsistent ones are `shift` SDs longer."""
    generator = np.random.default_rng(people)
    person, pair, side, kind, _ = np.indices((people, 3, 2, types, 6)).reshape(5, -1)
    logs = 0.3 * (generator.normal(size=len(side)) * np.where(side, spread, 1) + shift * side) - 0.1 * pair
    columns = {"person": person, "block_pair": pair + 1, "consistent": 1 - side, "trial_type": kind + 1}
    return pl.DataFrame(columns | {"rt": (0.4 + np.exp(logs)).round(3)})


def _coverage() -> Iterator[list[object]]:
    for name, spread in {"equal spread": 1.0, "one group twice as spread": 2.0}.items():
        for shift in (0.0, 0.5, 1.0, 2.0, 3.0):
            trials, truth = _trials(100_000 if FULL else 10_000, shift, spread, 1), ndtr(shift / np.hypot(1, spread))
            scores = (score_irap(trials, method=method).scores for method in ("sandwich", "small-sample"))
            covered = (((each["ci_low"] <= truth) & (each["ci_high"] >= truth)).mean() for each in scores)
            yield [name, f"{truth:.2f}", *(f"{share:.1%}" for share in covered)]


def all_pairs(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The index and its sandwich error."""
    outcomes = (np.sign(np.subtract.outer(second, first)) + 1) / 2
    gaps = outcomes - outcomes.mean()
    meat = (gaps.sum(axis=0) ** 2).sum() + (gaps.sum(axis=1) ** 2).sum() - (gaps**2).sum()
    return outcomes.mean(), np.sqrt(meat) / outcomes.size


def _each(call: Callable[[], object], count: int) -> float:
    return seconds(lambda: [call() for _ in range(count)]) / count


def _two_groups() -> Iterator[list[object]]:
    for size in (48, 2000, 20_000, 1_000_000, 10_000_000)[: None if FULL else -1]:
        values = np.random.default_rng(size).lognormal(size=(2, size // 2))
        table = {"rt": values.ravel(), "group": np.repeat([0, 1], size // 2)}
        ours = _each(partial(compare, *values), max(20_000 // size, 1))
        model = _each(partial(fit_model, table, "rt", "group"), 1 + 9 * (size < 1e5))
        plain, ratio = "–", "–"
        if size <= 2000:
            found = compare(*values)
            assert np.allclose(all_pairs(*values), (found.pi, found.standard_error))
            taken = _each(partial(all_pairs, *values), 20_000 // size)
            plain, ratio = f"{1e3 * taken:.3f}", f"{taken / ours:,.1f} ×"
        than_r = f"{R_SECONDS[size] / ours:,.0f} ×" if size in R_SECONDS else "–"
        yield [f"{size:,}", f"{1e3 * ours:.3f}", plain, ratio, than_r, f"{1e3 * model:.1f}"]


def _models(path: Path) -> Iterator[list[object]]:
    for size, covariates in ((48, []), (1_000_000, []), (2000, ["x"]), (20_000 if FULL else 6000, ["x"])):
        x, noise = np.random.default_rng(size).normal(size=(2, size))
        pl.DataFrame({"rt": np.exp(x / 2 + noise), "group": np.arange(size) % 2, "x": x}).write_csv(path)
        inside = seconds(partial(fit_model, path, "rt", "group", covariates=covariates), 2)
        cost = command("pi", path, "--response", "rt", "--group", "group", *(f"--covariate={x}" for x in covariates))
        figures = f"{inside:.3f}", f"{cost.cpu_seconds:.2f}", f"{cost.megabytes:.0f}"
        yield [f"{size:,}", "continuous" if covariates else "none", *figures]


def _irap(path: Path) -> Iterator[list[object]]:
    for people in (50, 1000, 10_000):
        _trials(people, 0.3).write_csv(path)
        inside, cost = seconds(partial(score_irap, path), 2), command("irap", path)
        report = command("irap", path, "--report", path.with_suffix(".html"))
        figures = f"{inside:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.megabytes:.0f}", f"{report.cpu_seconds:.1f}"
        yield [f"{people:,}", *figures]


if __name__ == "__main__":
    main()
