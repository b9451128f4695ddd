"""Responses and results as tables, a batch of sessions at a time.

Cells are made apart from frames, since a forked process must leave polars to another.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from tempocat.bank.files import bank_table
from tempocat.bank.monitoring.norms import Norms
from tempocat.bank.progress import Progress
from tempocat.engine.cat.subscores import subscore_column
from tempocat.engine.config.subscores import subscore_names
from tempocat.engine.formats.blobs import ARCHIVE_ROLE, ROLE
from tempocat.engine.formats.event_tables import EventTable
from tempocat.engine.live.maintenance import shared_norms
from tempocat.engine.operations.log import Address, Log
from tempocat.engine.operations.responses import Column, Repeated, response_table
from tempocat.engine.operations.scale_columns import scale_cells, scale_schema
from tempocat.engine.operations.trail import Trails
from tempocat.engine.session.events import History
from tempocat.engine.session.views import ItemState, result_of
from tempocat.engine.versions.history import VersionHistory
from tempocat.tables import write_blocks, write_table
from tempocat.tables.forks import unforked, unforked_stream

_WHO = {"session": pl.String, "person": pl.String, "attempt": pl.Int64}
RESPONSES = _WHO | {
    "position": pl.Int64,
    "item": pl.String,
    "correct": pl.Int64,
    "seconds": pl.Float64,
    "time_limit": pl.Float64,
    "timeout": pl.Int64,
    "pretest": pl.Int64,
    "scored": pl.Int64,
    "choice": pl.String,
    "sent": pl.Int64,
    "answered_at": pl.Float64,
    "delayed": pl.Int64,
    "delay": pl.Float64,
    "rapid_guess": pl.Int64,
    "declined": pl.Int64,
    "prior_mean": pl.Float64,
    "prior_sd": pl.Float64,
}
RESULTS = _WHO | {
    "ability": pl.Float64,
    "standard_error": pl.Float64,
    "score": pl.Float64,
    "validity": pl.String,
    "level": pl.Int64,
    "items": pl.Int64,
    "stop_reason": pl.String,
    "accuracy_ability": pl.Float64,
    "accuracy_standard_error": pl.Float64,
    "version": pl.Int64,
    "started_at": pl.Float64,
    "finished_at": pl.Float64,
    "rescored_at": pl.Float64,
    "reason": pl.String,
    "first_score": pl.Float64,
    "speed": pl.Float64,
    "score_error": pl.Float64,
    "passed": pl.Int64,
    "effort": pl.Float64,
}
_SUBSCORE = dict.fromkeys(("ability", "standard_error", "score", "score_error"), pl.Float64) | {"items": pl.Int64}
Batch = dict[str, Column]
"""The cells of each column, by its name; or nothing, for no rows."""
Row = tuple[Any, ...]


def export_bank(items: Sequence[ItemState], out: Address | None) -> None:
    unforked(_write_bank, items, out)


def export_responses(log: Log, out: Address | None, progress: Progress | None = None) -> None:
    """Write a row for each response, with the `trail` that a replay needs. An archive alone gives no trails."""
    log.check_archive()
    if log.store.get(ROLE) == ARCHIVE_ROLE:
        batches = (response_table(events, log.version_history) for events in log.event_tables(progress))
        unforked_stream(_write_rows, batches, RESPONSES, out)
    else:
        with_trails = Trails(log).of(log.event_tables(progress))
        batches = (response_table(events, log.version_history) | {"trail": cells} for events, cells in with_trails)
        unforked_stream(_write_rows, batches, RESPONSES | {"trail": pl.String}, out)


def responses_frame(histories: Iterable[History], version_history: VersionHistory) -> pl.DataFrame:
    """These sessions' rows of the responses export, without trails."""
    return _frame(response_table(EventTable.of(list(histories)), version_history), RESPONSES)


def export_results(
    log: Log, out: Address | None, progress: Progress | None = None, sessions: Sequence[str] | None = None
) -> None:
    """Write a row for each session, or each of `sessions`, with the score in force."""
    log.check_archive()
    groups = sorted({name for batch in log.batches(sessions) for each in batch for name, _ in each.opening.groups})
    version_history = log.version_history
    attributes = {config.score.subscores for config in version_history.configs}
    subscores = sorted({name for each in attributes for name in subscore_names(version_history.pool.revisions, each)})
    schema = RESULTS | scale_schema(version_history.pool.scales) | {f"group_{name}": pl.String for name in groups}
    schema |= {subscore_column(name, figure): kind for name in subscores for figure, kind in _SUBSCORE.items()}
    batches = _result_batches(
        log, partial(_result, shared_norms(log.store), groups, subscores), schema, progress, sessions
    )
    unforked_stream(_write_rows, batches, schema, out)


def _result_batches(
    log: Log,
    row: Callable[[History, VersionHistory], Row],
    names: Iterable[str],
    progress: Progress | None,
    sessions: Sequence[str] | None,
) -> Iterator[Batch]:
    for histories in log.batches(sessions, progress):
        version_history = log.version_history
        columns = zip(*(row(history, version_history) for history in histories), strict=True)
        yield dict(zip(names, map(list, columns), strict=bool(histories)))


def _write_bank(items: Sequence[ItemState], out: Address | None) -> None:
    figures = ("responses", "exposure_rate", "criterion")
    table = bank_table(items, {name: [getattr(item, name) for item in items] for name in figures})
    write_table(table, out, private=True)


def _write_rows(batches: Iterable[Batch], schema: dict[str, Any], out: Address | None) -> None:
    write_blocks((_frame(batch, schema) for batch in chain([Batch()], batches)), out)


def _frame(batch: Batch, schema: dict[str, Any]) -> pl.DataFrame:
    moments = pl.selectors.ends_with("_at") & pl.selectors.float()
    frame = pl.DataFrame({name: _series(batch[name] if batch else [], kind) for name, kind in schema.items()})
    return frame.with_columns((moments * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")))


def _series(column: Column, kind: Any) -> pl.Series:
    if isinstance(column, Repeated):
        return pl.Series(column.values, dtype=kind).gather(column.places)
    if isinstance(column, np.ndarray):
        return pl.Series(column, nan_to_null=True).cast(kind)
    return pl.Series(column, dtype=kind)


def _result(
    norms: Norms, groups: Sequence[str], subscores: Sequence[str], history: History, version_history: VersionHistory
) -> Row:
    result = result_of(history, version_history, norms, listed=False)
    derived = {
        "validity": result.validity.value,
        "stop_reason": result.stop_reason and result.stop_reason.value,
        "items": history.scored_count(),
        "first_score": (*result.earlier, result)[0].score,
        "speed": result.speed and result.speed.index,
        "passed": None if result.passed is None else int(result.passed),
    }
    cells = (derived[name] if name in derived else getattr(result, name) for name in RESULTS)
    parts = (getattr(result.subscores.get(name), figure, None) for name in subscores for figure in _SUBSCORE)
    return (*cells, *scale_cells(result), *map(result.groups.get, groups), *parts)
