"""Replaying an outside log and the engine's own, exporting, and auditing a session, beside mirt's step."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import tempocat
from benchmarks import peer
from benchmarks.measure import FULL, command, print_table, seconds
from tempocat import Item
from tempocat.bank import srt
from tempocat.bank.files import bank_table
from tempocat.bank.models import parameters
from tempocat.engine.config.schema import Config, Exam, read_exam
from tempocat.engine.operations import Log, Operations
from tempocat.engine.operations.export import export_responses
from tempocat.simulations.examinees import examinees
from tempocat.simulations.sandbox import sandbox, take_test
from tempocat.tables import write_table

SIZES = (100, 1_000, 10_000) if FULL else (10, 100, 1_000)
BANK, PRETEST = peer.bank(500, 0), peer.bank(50, 1, prefix="new")
LOGS = {"outside log": "outside.csv", "own export": "export.csv", "own backup": "backup.sqlite"}


def write_logs(folder: Path, people: int) -> int:
    """Run a test with pretest items and an exposure cap, write each kind of log, and count the responses."""
    write_table(bank_table([*BANK, *(Item(item.id, time_limit=30.0) for item in PRETEST)]), folder / "items.csv")
    (folder / "exam.toml").write_text('bank = "items.csv"\nexposure.max_rate = 0.2\n')
    generator, truth = np.random.default_rng(2), parameters([*BANK, *PRETEST])
    with sandbox(read_exam(folder / "exam.toml"), background=False) as manager:
        for number, examinee in enumerate(examinees(generator.normal(size=people), generator)):
            take_test(manager, str(number), examinee, truth)
            manager.tend()
        Operations(manager).export_responses(folder / "export.csv")
        Operations(manager).backup(folder / "backup.sqlite")
    rows = pl.read_csv(folder / "export.csv").sort("answered_at")
    rows.select("person", "item", "correct", "seconds").write_csv(folder / "outside.csv")
    return len(rows)


def measured(folder: Path, people: int, peer_step: float) -> list[tuple[object, ...]]:
    responses, config, rows = write_logs(folder, people), folder / "exam.toml", []
    for name, file in LOGS.items():
        python = seconds(partial(tempocat.replay, config, folder / file), 1 if people > 500 else 3)
        cost = command("replay", config, folder / file)
        rate = f"{responses / python:,.0f}", f"{peer_step * responses / python:.0f} ×"
        rows.append((name, f"{people:,}", f"{python:.2f}", *rate, f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:.0f}"))
    python = seconds(partial(tempocat.audit, config, "7", folder / "backup.sqlite"))
    cost = command("audit", config, "7", "--store", folder / "backup.sqlite")
    return [
        *rows,
        ("audit of one", f"{people:,}", f"{python:.2f}", "", "", f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:.0f}"),
    ]


def full_log(items: list[Item], people: int) -> pl.DataFrame:
    """Everyone's response to every item, one person after another."""
    generator = np.random.default_rng(3)
    abilities = generator.normal(size=people)
    correct, times = np.transpose([srt.sample(item, abilities, generator) for item in items], (1, 2, 0))
    persons, ids = np.arange(people).astype(str).repeat(len(items)), [item.id for item in items] * people
    return pl.DataFrame({"person": persons, "item": ids, "correct": correct.ravel(), "seconds": times.ravel()})


def on_sixty_items(people: int, folder: Path) -> Iterator[str]:
    """Microseconds for each row that is read or written, and times faster than mirt's step just before."""
    items, store = peer.bank(60, 0), folder / f"{people}.sqlite"
    exam, log = Exam(Config(name="sixty"), items), full_log(items, people)

    def export() -> None:
        with Log.open(exam, store) as stored:
            export_responses(stored, folder / "export.csv")

    tempocat.replay(exam, log[: 60 * 60])  # loads the kernels
    jobs = [
        (partial(tempocat.replay, exam, log), len(log)),
        (partial(tempocat.replay, exam, log.sort("item", maintain_order=True)), len(log)),
        (partial(tempocat.replay, exam, log, store), len(log)),
        (export, people * peer.LENGTH),
    ]
    yield f"{people:,}"
    for job, rows in jobs:
        theirs, ours = peer.mirt_step_seconds(items), seconds(job, 1) / rows
        yield f"{ours * 1e6:.1f} ({theirs / ours:.0f} ×)"


def main() -> None:
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as folder:
        print_table(
            "Everyone answered all 60 items, and is given 30: CPU µs a row, and times faster than mirt's step",
            ["People", "Replay, person by person", "All at once", "Into SQLite", "Export"],
            (list(on_sixty_items(5 * people, Path(folder))) for people in SIZES[1:]),
        )
    peer_step, rows = peer.mirt_step_seconds(BANK), []
    for people in SIZES:
        with TemporaryDirectory() as folder:
            rows += measured(Path(folder), people, peer_step)
    title = f"500 items, 30 scored and 5 pretest a session; CPU time. mirt's step takes {1e3 * peer_step:.1f} ms"
    header = "", "Sessions", "Python, s", "Responses a second", "Against mirt's step", "Command, s", "Peak MB"
    print_table(title, header, rows)


if __name__ == "__main__":
    main()
