"""Replaying an outside log and the engine's own, and auditing a session, beside mirt's step on the same bank."""

import logging
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import tempocat
from benchmarks import peer
from benchmarks.measure import FULL, command, print_table, seconds
from tempocat import Item
from tempocat.bank.files import bank_table
from tempocat.bank.models import parameters
from tempocat.engine.config.schema import read_exam
from tempocat.engine.operations import Operations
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


def main() -> None:
    logging.disable(logging.WARNING)
    peer_step, rows = peer.mirt_step_seconds(BANK), []
    for people in SIZES:
        with TemporaryDirectory() as folder:
            rows += measured(Path(folder), people, peer_step)
    title = f"500 items, 30 scored and 5 pretest a session; CPU time. mirt's step takes {1e3 * peer_step:.1f} ms"
    header = "", "Sessions", "Python, s", "Responses a second", "Against mirt's step", "Command, s", "Peak MB"
    print_table(title, header, rows)


if __name__ == "__main__":
    main()
