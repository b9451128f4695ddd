"""Logged responses through the engine again."""

from collections.abc import Callable
from pathlib import Path
from typing import Unpack

from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.engine.config import ConfigSource, Exam, read_exam
from tempocat.errors import DataError
from tempocat.simulations.replay.agreement import read_criterion
from tempocat.simulations.replay.outside import Stream
from tempocat.simulations.replay.result import Replay
from tempocat.simulations.replay.trial import try_out
from tempocat.tables import Source

__all__ = ["Replay", "replay"]


def replay(
    config: ConfigSource | Exam,
    responses: ResponseSource,
    store: str | Path | None = None,
    *,
    criterion: Source | None = None,
    criterion_column: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **options: Unpack[ResponseFormat],
) -> Replay:
    """Give each person in a log the test of `config`, from the items that they answered.

    `store` keeps the sessions and what the pretest items learnt. One that holds a live test raises `StoreError`.
    `criterion` is a table with a row a person, and a number to compare abilities with.
    """
    if criterion_column and criterion is None:
        raise DataError("--criterion-column names a column of the table that --criterion gives: give that too")
    exam = read_exam(config)
    stream, measure = Stream(exam, responses, options), None
    if criterion is not None:
        measure = read_criterion(criterion, criterion_column, stream.persons, options.get("person"))
    return try_out(exam, stream, store, measure, progress)
