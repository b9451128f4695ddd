"""Responses and results as tables, a batch of sessions at a time.

Cells are made apart from frames, since a forked process must leave polars to another.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

import polars as pl

from tempocat.bank.files import bank_table
from tempocat.bank.monitoring.norms import Norms
from tempocat.bank.progress import Progress
from tempocat.engine.cat.state import UNANSWERED
from tempocat.engine.cat.subscores import subscore_column
from tempocat.engine.config.subscores import subscore_names
from tempocat.engine.formats.blobs import ARCHIVE_ROLE, ROLE
from tempocat.engine.live.maintenance import shared_norms
from tempocat.engine.operations.log import BATCH, Address, Log
from tempocat.engine.operations.scale_columns import scale_cells, scale_schema
from tempocat.engine.operations.trail import Trails
from tempocat.engine.session.effort import rapid_guesses
from tempocat.engine.session.events import History
from tempocat.engine.session.views import ItemState, response_columns, result_of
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
Batch = list[list[Any]]
"""A list of cells for each column; or nothing, for no rows."""
Row = tuple[Any, ...]


def export_bank(items: Sequence[ItemState], out: Address | None) -> None:
    unforked(_write_bank, items, out)


def export_responses(log: Log, out: Address | None, progress: Progress | None = None) -> None:
    """Write a row for each response, with the `trail` that a replay needs. An archive alone gives no trails."""
    log.check_archive()
    if log.store.get(ROLE) == ARCHIVE_ROLE:
        batches = _response_batches(zip(log.histories(progress), repeat(None)), log.version_history)
        unforked_stream(_write_rows, batches, RESPONSES, out)
    else:
        batches = _response_batches(Trails(log).of(log.histories(progress)), log.version_history)
        unforked_stream(_write_rows, batches, RESPONSES | {"trail": pl.String}, out)


def responses_frame(histories: Iterable[History], version_history: VersionHistory) -> pl.DataFrame:
    """These sessions' rows of the responses export, without trails."""
    return _frame(_joined(_responses(history, None, version_history) for history in histories), RESPONSES)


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
    batches = _result_batches(log, partial(_result, shared_norms(log.store), groups, subscores), progress, sessions)
    unforked_stream(_write_rows, batches, schema, out)


def _response_batches(
    sessions: Iterable[tuple[History, list[str] | None]], version_history: VersionHistory
) -> Iterator[Batch]:
    """The columns of `RESPONSES`, and then each session's trail if they have them."""
    sessions = iter(sessions)
    while batch := _joined(_responses(*session, version_history) for session in islice(sessions, BATCH)):
        yield batch


def _joined(parts: Iterable[Sequence[Iterable[Any]]]) -> Batch:
    """Each part is let go as soon as it is taken in, which spares the garbage collector."""
    batch = Batch()
    for part in parts:
        batch = batch or [[] for _ in part]
        for column, cells in zip(batch, part, strict=True):
            column.extend(cells)
    return batch


def _result_batches(
    log: Log, row: Callable[[History, VersionHistory], Row], progress: Progress | None, sessions: Sequence[str] | None
) -> Iterator[Batch]:
    for histories in log.batches(sessions, progress):
        version_history = log.version_history
        yield [list(column) for column in zip(*(row(history, version_history) for history in histories), strict=True)]


def _write_bank(items: Sequence[ItemState], out: Address | None) -> None:
    figures = ("responses", "exposure_rate", "criterion")
    table = bank_table(items, {name: [getattr(item, name) for item in items] for name in figures})
    write_table(table, out, private=True)


def _write_rows(batches: Iterable[Batch], schema: dict[str, Any], out: Address | None) -> None:
    write_blocks((_frame(batch, schema) for batch in chain([Batch()], batches)), out)


def _frame(batch: Batch, schema: dict[str, Any]) -> pl.DataFrame:
    moments = pl.selectors.ends_with("_at") & pl.selectors.float()
    frame = pl.DataFrame(dict(zip(schema, batch, strict=True)) if batch else None, schema)
    return frame.with_columns((moments * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")))


def _responses(history: History, trail: list[str] | None, version_history: VersionHistory) -> list[Iterable[Any]]:
    found = response_columns(history, version_history, rapid_guesses(history, version_history.pool.tables.items))
    count = len(found.item)
    columns: list[Iterable[Any]] = [
        [history.id] * count,
        [history.opening.person] * count,
        [history.opening.attempt] * count,
        range(1, count + 1),
        found.item,
        found.answer,
        found.seconds,
        found.time_limit,
        found.timeout,
        found.pretest,
        found.scored,
        found.choice,
        found.sent,
        found.at,
        map(bool, found.delay),
        found.delay,
        found.rapid_guess,
        found.declined,
        *_priors(history, count, version_history),
    ]
    return columns if trail is None else [*columns, trail]


def _priors(history: History, count: int, version_history: VersionHistory) -> list[list[float]]:
    """For each of the session's `count` responses, the prior mean and SD that it began with on the item's scale."""
    opening = history.opening
    if not opening.scale_priors:
        return [[opening.prior_mean] * count, [opening.prior_sd] * count]
    pairs = zip(history.servings, history.answers, strict=False)
    revisions = [serving.revision for serving, answer in pairs if answer.answer != UNANSWERED]
    priors = [opening.scale_priors[scale] for scale in version_history.pool.tables.entries["scale"][revisions]]
    return [[mean for mean, _ in priors], [sd for _, sd in priors]]


def _result(
    norms: Norms, groups: Sequence[str], subscores: Sequence[str], history: History, version_history: VersionHistory
) -> Row:
    result = result_of(history, version_history, norms)
    derived = {
        "validity": result.validity.value,
        "stop_reason": result.stop_reason and result.stop_reason.value,
        "items": sum(response.scored for response in result.responses),
        "first_score": (*result.earlier, result)[0].score,
        "speed": result.speed and result.speed.index,
        "passed": None if result.passed is None else int(result.passed),
    }
    cells = (derived[name] if name in derived else getattr(result, name) for name in RESULTS)
    parts = (getattr(result.subscores.get(name), figure, None) for name in subscores for figure in _SUBSCORE)
    return (*cells, *scale_cells(result), *map(result.groups.get, groups), *parts)
