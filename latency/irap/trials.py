"""The test trials of a study, gathered from one source or many."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from tempocat.compiled import Flags
from tempocat.errors import DataError
from tempocat.latency.irap.layouts import Format, tidy
from tempocat.latency.labels import sorted_levels
from tempocat.tables import SUFFIXES, Source, read_table
from tempocat.tables.table import factorise, spelt_alike, warn_of_case

log = logging.getLogger(__name__)

OVERALL = "overall"
MOST_TRIAL_TYPES = 64


@dataclass(frozen=True)
class Trials:
    """Test trials with a latency, by person and then by latency. `persons` also has those without any.

    `frame` has `person` and `trial_type` (positions in the lists), `pair` (as labelled), `pair_number` (from 0,
    across the study), `inconsistent`, `seconds`, `correct` (1, 0 or null), `odd` (by place in the block) and
    `block_size` (how many of the block's trials have a latency).
    """

    persons: list[str]
    trial_types: list[str]
    """Empty if the source has none."""
    frame: pl.DataFrame

    def filter(self, keep: pl.Expr | pl.Series | Flags) -> Self:
        return replace(self, frame=self.frame.filter(keep))


def read_trials(sources: Source | Sequence[Source], form: Format, sheet: str | None = None) -> Trials:
    """Read files, folders of files or data frames. Raises `DataError` rather than mix two runs of one person."""
    names, runs, parts = [], [], []
    for number, source in enumerate(_each(sources)):
        table = read_table(source, sheet, form.header)
        if not len(table):
            raise DataError(f"{table.name} has no trials")
        its_runs, trials = tidy(table, form)
        if untimed := trials["seconds"].null_count():
            log.warning("%s: %s test trials have no latency and are left out", table.name, f"{untimed:,}")
        names.append(f"{table.name}, {table.line_word}")
        runs.append(its_runs)
        parts.append(trials.with_columns(source=number))
    persons, frame = _number_persons(pl.concat(runs), pl.concat(parts))
    trial_types = _trial_types(frame)
    pairs, pair = factorise(frame["pair"].fill_null(""))
    frame = frame.with_columns(
        pl.col("trial_type").cast(pl.Enum(trial_types)).to_physical().fill_null(0).cast(pl.Int64),
        pair_number=np.unique(frame["person"].to_numpy() * len(pairs) + pair, return_inverse=True)[1],
    )
    frame = frame.with_columns(block=2 * pl.col("pair_number") + pl.col("inconsistent"))
    _refuse_repeats(frame, persons, names)
    place = pl.int_range(1, pl.len() + 1).over("block") if frame["trial"].has_nulls() else pl.col("trial")
    kept = ("person", "trial_type", "pair", "pair_number", "inconsistent", "seconds", "correct")
    frame = frame.select(*kept, odd=place % 2 == 1, block_size=pl.count("seconds").over("block"))
    return Trials(persons, trial_types, frame.drop_nulls("seconds").sort("person", "seconds", maintain_order=True))


def _each(sources: Source | Sequence[Source]) -> Iterator[Source]:
    listed = list(sources) if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]
    if not listed:
        raise DataError("there are no trials to score: the list of sources is empty")
    for source in listed:
        if not (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
            yield source
        elif files := sorted(path for path in Path(source).glob("[!.~]*") if path.suffix.lower() in SUFFIXES):
            yield from files
        else:
            raise DataError(f"the folder {source} has no {', '.join(SUFFIXES)} files")


def _number_persons(runs: pl.DataFrame, frame: pl.DataFrame) -> tuple[list[str], pl.DataFrame]:
    """Someone with several sessions is scored once for each, as "name (session)"."""
    alike = spelt_alike(pl.concat([runs["person"], frame["person"]]))
    frame = frame.with_columns(alike[runs.height :])
    runs = runs.with_columns(alike[: runs.height]).unique(maintain_order=True)
    warn_of_case("the trials", runs["person"].unique(maintain_order=True))
    with_session = pl.format("{} ({})", "person", pl.col("session").fill_null("no session"))
    names = runs.select(pl.when(pl.col("person").is_duplicated()).then(with_session).otherwise("person"))
    numbered = runs.with_columns(number=pl.int_range(pl.len()))
    frame = frame.join(numbered, on=["person", "session"], nulls_equal=True, maintain_order="left")
    return names.to_series().to_list(), frame.with_columns(person="number").drop("number", "session")


def _trial_types(frame: pl.DataFrame) -> list[str]:
    found = sorted_levels(frame["trial_type"])
    if found and frame["trial_type"].has_nulls():
        raise DataError("some of the files have a trial_type column and some have none. Score them apart")
    if len(found) > MOST_TRIAL_TYPES:
        raise DataError(f"there are {len(found):,} trial types, and at most {MOST_TRIAL_TYPES} can be scored")
    if OVERALL in found:
        raise DataError(f"a trial type is called {OVERALL!r}, which is the name of the score over all of them")
    return found


def _refuse_repeats(frame: pl.DataFrame, persons: list[str], names: list[str]) -> None:
    """A block in two files, or a numbered trial twice, is a file given twice or two runs under one id."""
    repeated = pl.lit(False)
    if len(names) > 1:
        repeated |= pl.col("source") != pl.first("source").over("block")
    if frame["trial"].count() and frame["pair"].count():
        repeated |= pl.col("trial").is_not_null() & ~pl.struct("block", "trial_type", "trial").is_first_distinct()
    if (repeats := frame.filter(repeated)).height:
        again = repeats.row(0, named=True)
        raise DataError(
            f"{names[again['source']]} {again['line']}: {persons[again['person']]!r} has done this trial or its block "
            "before. Remove the copy, or tell the two runs apart by their ids or in a session column"
        )
