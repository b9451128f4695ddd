"""Responses and results as tables, a batch of sessions at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from tempocat.bank.files import bank_table
from tempocat.bank.models import SKIP
from tempocat.bank.monitoring.norms import Norms
from tempocat.bank.progress import Progress
from tempocat.engine.catalogue import Catalogue
from tempocat.engine.events import History
from tempocat.engine.operations.log import ARCHIVE, BATCH, Address, Log
from tempocat.engine.operations.trail import Trails
from tempocat.engine.publishing import ROLE
from tempocat.engine.state import UNANSWERED
from tempocat.engine.upkeep import shared_norms
from tempocat.engine.views import ItemState, result_of
from tempocat.tables import write_blocks, write_table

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
}
Rows = Callable[[History, Catalogue], Iterable[tuple[Any, ...]]]


def export_bank(items: Sequence[ItemState], out: Address | None) -> None:
    figures = ("responses", "exposure_rate", "criterion")
    write_table(bank_table(items, {name: [getattr(item, name) for item in items] for name in figures}), out)


def export_responses(log: Log, out: Address | None, progress: Progress | None = None) -> None:
    """With the `trail` that lets a replay rebuild the test, except from an archive, which is only a part of it."""
    whole = log.store.get(ROLE) != ARCHIVE.encode()
    write_blocks(_with_trails(log, progress) if whole else _blocks(log, RESPONSES, _responses, progress), out)


def responses_frame(histories: Iterable[History], catalogue: Catalogue) -> pl.DataFrame:
    return _frame([row for history in histories for row in _responses(history, catalogue)], RESPONSES)


def export_results(
    log: Log, out: Address | None, progress: Progress | None = None, sessions: Sequence[str] | None = None
) -> None:
    write_blocks(_blocks(log, RESULTS, partial(_result, shared_norms(log.store)), progress, sessions), out)


def _blocks(
    log: Log, schema: dict[str, Any], rows: Rows, progress: Progress | None, sessions: Sequence[str] | None = None
) -> Iterator[pl.DataFrame]:
    log.check_archive()
    yield _frame([], schema)
    for batch in log.batches(sessions, progress):
        catalogue = log.catalogue
        yield _frame([row for history in batch for row in rows(history, catalogue)], schema)


def _with_trails(log: Log, progress: Progress | None) -> Iterator[pl.DataFrame]:
    log.check_archive()
    trailed = Trails(log).of(log.histories(progress))
    yield _frame([], RESPONSES | {"trail": pl.String})
    while batch := list(islice(trailed, BATCH)):
        frame = responses_frame([history for history, _ in batch], log.catalogue)
        yield frame.with_columns(trail=pl.Series([cell for _, cells in batch for cell in cells]))


def _frame(rows: list[tuple[Any, ...]], schema: dict[str, Any]) -> pl.DataFrame:
    moments = pl.col("^.*_at$")
    frame = pl.DataFrame(rows, schema, orient="row")
    return frame.with_columns((moments * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")))


def _responses(history: History, catalogue: Catalogue) -> Iterator[tuple[Any, ...]]:
    who = history.id, history.opening.person, history.opening.attempt
    pairs = (pair for pair in zip(history.servings, history.answers, strict=False) if pair[1].answer != UNANSWERED)
    responses = result_of(history, catalogue).responses
    for position, (response, (serving, answer)) in enumerate(zip(responses, pairs, strict=True), 1):
        yield (
            *who,
            position,
            response.item,
            response.answer,
            response.seconds,
            catalogue.pool.revisions[serving.revision].time_limit,
            int(response.timeout),
            int(response.pretest),
            int(response.scored),
            response.choice,
            None if answer.answer == SKIP else answer.answer,
            response.at,
        )


def _result(norms: Norms, history: History, catalogue: Catalogue) -> Iterator[tuple[Any, ...]]:
    result = result_of(history, catalogue, norms)
    derived = {
        "validity": result.validity.value,
        "stop_reason": result.stop_reason and result.stop_reason.value,
        "items": sum(response.scored for response in result.responses),
        "first_score": (*result.earlier, result)[0].score,
        "speed": result.speed and result.speed.index,
        "passed": None if result.passed is None else int(result.passed),
    }
    yield tuple(derived[name] if name in derived else getattr(result, name) for name in RESULTS)
