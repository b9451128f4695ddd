"""A study's runs: shared out among workers, and saved as they finish so that an interrupted study resumes."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import polars as pl

from tempocat.bank.progress import Progress
from tempocat.errors import ConfigError
from tempocat.simulations.pilot import measures
from tempocat.simulations.pilot.arm import Arm
from tempocat.simulations.pilot.outcome import TABLES
from tempocat.simulations.pilot.simulation import run
from tempocat.simulations.pilot.study import Study
from tempocat.simulations.results import write_json
from tempocat.tables import write_table

_FOLDS = 20


@dataclass(frozen=True)
class Run:
    """One replication of one arm."""

    summary: dict[str, Any]
    folds: list[measures.Values]
    """The measures of interleaved groups of its examinees, which give a lone replication its intervals."""
    tables: dict[str, pl.DataFrame | Path]

    def table(self, name: str) -> pl.LazyFrame:
        table = self.tables[name]
        return pl.scan_parquet(table, glob=False) if isinstance(table, Path) else table.lazy()


def run_all(study: Study, folder: Path | None, progress: Progress | None) -> list[list[Run]]:
    """Run every replication of every arm. Runs that `folder` holds are not made again, and the rest are saved in it."""
    digests = [arm.digest() for arm in study.arms]
    replications = range(study.replications)
    wanted = {
        f"{digest}-{n + 1}": (arm, n) for n in replications for digest, arm in zip(digests, study.arms, strict=True)
    }
    done = {name: found for name in wanted if folder and (found := _load(folder, name))}
    sizes = {name: arm.scenario.examinees for name, (arm, _) in wanted.items()}
    total = sum(sizes.values())
    tested = sum(sizes[name] for name in done)

    def advance(more: int, _: int = 0) -> None:
        if progress:
            progress(tested + more, total)

    advance(0)
    for name, made in _made({name: job for name, job in wanted.items() if name not in done}, study, advance):
        done[name] = _save(made, folder, name) if folder else made
        tested += sizes[name]
        advance(0)
    return [[done[f"{digest}-{n + 1}"] for n in replications] for digest in digests]


def _made(jobs: dict[str, tuple[Arm, int]], study: Study, progress: Progress) -> Iterator[tuple[str, Run]]:
    """Yield runs as they finish, in any order. Only a run in this process reports progress before it ends."""
    workers = min(study.workers or joblib.cpu_count(), len(jobs))
    if not jobs or (workers == 1 and not study.dask):
        yield from (_make(name, *job, progress) for name, job in jobs.items())
        return
    with ExitStack() as stack:
        if study.dask:
            stack.enter_context(_dask_client(study.dask, workers))
            stack.enter_context(joblib.parallel_config("dask"))
        parallel = joblib.Parallel(-1 if study.dask else workers, return_as="generator_unordered", batch_size=1)
        yield from parallel(joblib.delayed(_make)(name, *job, None) for name, job in jobs.items())


def _dask_client(address: str, workers: int) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ConfigError("dask: install it with pip install 'tempocat[dask]'") from None
    if address == "local":
        return Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise ConfigError(f"dask: no scheduler answers at {address!r}: {error}") from None


def _make(name: str, arm: Arm, replication: int, progress: Progress | None) -> tuple[str, Run]:
    outcome = run(arm, replication, progress)
    del outcome.summary["simulation_seconds"]  # a study's files depend on nothing but its settings
    examinees = outcome.examinees
    groups = range(_FOLDS) if replication == 0 and len(examinees) >= _FOLDS else ()
    folds = [measures.of_examinees(examinees.gather_every(_FOLDS, group), outcome.config) for group in groups]
    return name, Run(outcome.summary, folds, dict(outcome.tables()))


def _save(made: Run, folder: Path, name: str) -> Run:
    """Save a run. The summary is written last, and marks the run as whole."""
    folder.mkdir(exist_ok=True)
    paths = _paths(folder, name)
    for table, path in paths.items():
        write_table(made.table(table).collect(), path)
    write_json({"summary": made.summary, "folds": made.folds}, folder / f"{name}.json")
    return replace(made, tables=dict(paths))


def _load(folder: Path, name: str) -> Run | None:
    """Load a saved run. Returns None if it is missing or damaged."""
    paths = _paths(folder, name)
    try:
        saved = json.loads((folder / f"{name}.json").read_bytes())
        for path in paths.values():
            pl.read_parquet_schema(path)
        return Run(saved["summary"], saved["folds"], dict(paths))
    except (OSError, ValueError, pl.exceptions.PolarsError):
        return None


def _paths(folder: Path, name: str) -> dict[str, Path]:
    return {table: folder.absolute() / f"{name}.{table}.parquet" for table in TABLES}
