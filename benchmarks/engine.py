"""Simulation and the live step beside mirt, and a worker's memory and start-up."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import peer
from benchmarks.measure import FULL, command, print_table, python, seconds
from benchmarks.pilot import write_study
from benchmarks.steps import step_seconds
from tempocat import Item, SessionManager, simulate
from tempocat.bank.files import bank_table
from tempocat.engine.config.schema import Config, Exam
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator
from tempocat.tables import write_table
from tests.support.servers import RedisServer

SIZES = (50, 500, 10_000)
MODELS = {"2PL": None, "SRT": 30.0}


def main() -> None:
    with TemporaryDirectory() as name, RedisServer(Path(name, "redis"), "--appendfsync", "everysec") as redis:
        folder = Path(name)
        print_table(
            "Simulation: examinees per CPU-second, and times mirt's batch",
            ["Items", "mirt", *MODELS, *(f"RMSE, {model}" for model in MODELS)],
            map(_simulation, SIZES),
        )
        print_table(
            "With pretest routing and calibration, 500 SRT items: examinees a second, and times mirt's plain batch",
            ["Examinees", "Items finished", "mirt", "tempocat", "RMSE"],
            (_pretesting(count, folder) for count in (10_000, 100_000)),
        )
        print_table(
            "Live step: median µs, and times faster than mirt's, which stores nothing",
            ["Items", "Model", "mirt", "Memory", "Redis, `everysec`", "SQLite"],
            (row for size in SIZES for row in _live(size, ["memory", redis.url, folder / "steps.sqlite"])),
        )
        print_table(
            "A worker on Redis with an SRT bank",
            ["Items", "Import and `open`, s", "Peak MB after 1,000 sessions", "After 5 times as many"],
            (_worker(size, folder, redis.url) for size in (*SIZES, 100_000)),
        )
    starts = {" ".join(line): min(command(*line).seconds for _ in range(3)) for line in (["--help"], ["demo"])}
    print_table("Commands", ["Command", "Seconds"], ([f"`tempocat {line}`", f"{s:.2f}"] for line, s in starts.items()))


def _simulation(size: int) -> list[str]:
    generator, rates, errors = np.random.default_rng(size), [], []
    people = examinees(generator.normal(size=200_000 if FULL else 40_000), generator)
    for limit in MODELS.values():
        items, estimates = peer.bank(size, size, limit), []

        def run(items: list[Item] = items, estimates: list[np.ndarray] = estimates) -> None:
            simulator = Simulator(Exam(Config(name="benchmark"), items), items)
            estimates[:] = [finished.sessions["ability"] for finished in simulator.run(people)]

        rates.append(len(people) / seconds(run))
        errors.append(np.sqrt(np.mean((np.concatenate(estimates) - people["ability"]) ** 2)))
    mirt = peer.mirt_batch_rate(peer.bank(size, size))
    ours = (f"{rate:,.0f} ({rate / mirt:.0f} ×)" for rate in rates)
    return [f"{size:,}", f"{mirt:,.0f}", *ours, *(f"{error:.3f}" for error in errors)]


def _pretesting(count: int, folder: Path) -> list[str]:
    """The best of three runs by the simulation's own clock, which is the wall's, as in `benchmarks.pilot`."""
    study = write_study(folder, count)
    summary = min((simulate(study).summary for _ in range(3)), key=lambda summary: summary["simulation_seconds"])
    rate, mirt = count / summary["simulation_seconds"], peer.mirt_batch_rate(peer.bank(500, 500))
    finished = f"{summary['pretest_finished']:.0%}"
    return [f"{count:,}", finished, f"{mirt:,.0f}", f"{rate:,.0f} ({rate / mirt:.1f} ×)", f"{summary['rmse']:.3f}"]


def _live(size: int, stores: Sequence[str | Path]) -> Iterator[list[str]]:
    """The contenders take turns, so that a change in the machine's pace falls on all of them."""
    for model, limit in MODELS.items():
        items, rounds = peer.bank(size, size, limit), []
        with ExitStack() as stack:
            exam = Exam(Config(name=f"{model}-{size}"), items)
            managers = [stack.enter_context(SessionManager.open(exam, store)) for store in stores]
            for first in range(0, 180, 20):
                ours = [np.median(step_seconds(manager, items, range(first, first + 20))) for manager in managers]
                rounds.append([peer.mirt_step_seconds(items, 3), *ours])
        mirt, *steps = np.median(rounds, axis=0)
        yield [f"{size:,}", model, f"{mirt * 1e6:,.0f}", *(f"{s * 1e6:.0f} ({mirt / s:.1f} ×)" for s in steps)]


def _worker(size: int, folder: Path, store: str) -> list[str]:
    write_table(bank_table(peer.bank(size, size)), folder / f"{size}.csv")
    (config := folder / f"{size}.toml").write_text(f'bank = "{size}.csv"')
    opening = f"import tempocat; tempocat.SessionManager.open({str(config)!r}, {store!r})"
    start = min(python("-c", opening).seconds for _ in range(3))
    peaks = python("-m", "benchmarks.steps", config, store).output.split()
    return [f"{size:,}", f"{start:.2f}", *peaks]


if __name__ == "__main__":
    main()
