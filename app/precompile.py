"""Compiling every kernel ahead of use, by running each kind of job once on a little generated data."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import tempocat
from tempocat.bank import srt
from tempocat.bank.files import bank_table
from tempocat.bank.items import Item, Model
from tempocat.bank.progress import Progress
from tempocat.latency import compare, fit_model
from tempocat.tables import write_table

_PEOPLE = 300
_SCORED = [Item(f"q{number}", 1.5, number / 8 - 1.5, 30.0, model=Model.SRT) for number in range(24)]
_GRADED = [Item(f"g{number}", 1.5, steps=(-1.0, number / 8), model=Model.GRM) for number in range(6)]
_NEW = [Item("new", time_limit=30.0), Item("rating", model=Model.GRM, categories=3)]

_TESTS: list[dict[str, Any]] = [
    {"exposure": {"max_rate": 0.8}, "score": {"estimator": "wle", "subscores": "part"}},
    {"content": {"shares": {"part": {"a": 50, "b": 50}}}, "time": {"stakes": "low"}},
    {"content": {"all_or_none": ["q1", "q2"]}, "learners": {"track": True}},
    {"scales": {"correlations": 0.5}},
]
"""Between them they take every route through the engine."""


def compile_all(progress: Progress) -> None:
    """Fill the compile cache. Warnings about the generated data are not shown."""
    logger = logging.getLogger("tempocat")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with TemporaryDirectory(prefix="tempocat-") as folder:
            jobs: list[Callable[[], None]] = [_latency, partial(_files, Path(folder))]
            jobs += [partial(_test, rules, Path(folder)) for rules in _TESTS]
            for done, job in enumerate(jobs):
                progress(done, len(jobs))
                job()
            progress(len(jobs), len(jobs))
    finally:
        logger.setLevel(level)


def _test(rules: dict[str, Any], folder: Path) -> None:
    """Simulate a test, give it live, and work on its log."""
    column = "scale" if "scales" in rules else "part"
    items = [*_SCORED, *_GRADED, *_NEW]
    items = [replace(item, attributes={column: "ab"[number % 2]}) for number, item in enumerate(items)]
    with TemporaryDirectory(dir=folder) as own:
        bank, store, export = (Path(own, name) for name in ("items.csv", "test.sqlite", "responses.csv"))
        write_table(bank_table(items), bank)
        config = {"name": "test", "bank": str(bank), "stop": {"max_items": 8, "cut_scores": [0]}} | rules
        tempocat.simulate(config, _PEOPLE)
        tempocat.simulate(config, 120, store=store)
        with tempocat.SessionManager.open(config, store, background=False) as exam:
            operations = tempocat.Operations(exam)
            operations.drop("q12")
            operations.export_responses(export)
            tempocat.report(exam)
            person = next(operations.log.results()).person
            exam.start(person, "next")
        tempocat.audit(config, person, store)
        tempocat.replay(config, export)
        tempocat.replay(config, export, ignore=["trail"])
        # An edit to an item that is being pretested has its responses read again.
        write_table(bank_table([replace(item, time_limit=40.0) if item.id == "new" else item for item in items]), bank)
        tempocat.SessionManager.open(config, store, background=False).close()


def _files(folder: Path) -> None:
    """Calibrate, score and analyse responses that no test has given."""
    generator = np.random.default_rng(0)
    abilities = generator.normal(size=_PEOPLE)
    correct, seconds = np.transpose([srt.sample(item, abilities, generator) for item in _SCORED], (1, 2, 0))
    ratings = correct[:, :6] + correct[:, 6:12]
    timed: dict[str, Any] = {"seconds": seconds, "time_limit": 30}
    for model in ("auto", "srt-time", "3pl"):
        found = tempocat.calibrate(correct, model, **timed)
    found.write_report(folder / "report.html")
    for model in ("grm", "gpcm"):
        tempocat.calibrate(ratings, model)
    low_stakes = tempocat.calibrate(correct, stakes="low", seconds=seconds)
    tempocat.score(low_stakes.items, correct, stakes="low", seconds=seconds)
    tempocat.score(_SCORED, correct, "wle", seconds=seconds)
    tempocat.monitor(_SCORED, correct, seconds=seconds)
    tempocat.review(_SCORED, correct, seconds=seconds)
    tempocat.review([replace(_GRADED[0], reversed=True), *_GRADED[1:]], ratings, mismatch="ignore")
    persons = pl.DataFrame({"person": np.arange(_PEOPLE) + 1, "group": np.arange(_PEOPLE) % 2})
    tempocat.dif(correct, persons, group="group", focal=1, bank=_SCORED, seconds=seconds)


def _latency() -> None:
    times = np.random.default_rng(0).lognormal(size=40)
    compare(times[:20], times[20:])
    fit_model({"time": times, "group": np.arange(40) % 2, "age": np.arange(40.0)}, "time", "group", covariates=["age"])
