"""Logged responses through the engine again."""

import os
from pathlib import Path
from typing import Unpack

from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.files.formats import check_options
from tempocat.bank.progress import Progress
from tempocat.engine.config.schema import ConfigSource, Exam, read_exam
from tempocat.errors import DataError
from tempocat.simulations.posthoc.agreement import read_criterion
from tempocat.simulations.posthoc.run import try_out
from tempocat.simulations.posthoc.stream import Stream
from tempocat.simulations.replay.own import own_log, replay_own
from tempocat.simulations.replay.result import Replay
from tempocat.tables import Source, read_table

__all__ = ["Replay", "replay"]


def replay(
    config: ConfigSource | Exam,
    responses: ResponseSource,
    store: str | Path | None = None,
    *,
    criterion: Source | None = None,
    criterion_column: str | None = None,
    archive: str | Path | None = None,
    progress: Progress | None = None,
    **options: Unpack[ResponseFormat],
) -> Replay:
    """Give each person in a log the test of `config`, from the items that they answered.

    The engine's own backup or export is worked out again instead, and raises `MismatchError` unless every item and
    score comes out as logged. `archive` is where a backup's archive is now, if not where it was made.

    `store` keeps the sessions and what the pretest items learnt. One that holds a live test raises `StoreError`.
    `criterion` is a table with a row a person, and a number to compare abilities with.
    """
    if criterion_column and criterion is None:
        raise DataError("--criterion-column names a column of the table that --criterion gives: give that too")
    check_options(options, ResponseFormat)
    progress = progress or (lambda done, total: None)
    if isinstance(responses, str | os.PathLike) and (path := Path(responses)).exists() and not path.is_file():
        responses = read_table(path, options.get("sheet"), options.get("header"))  # a pipe can be read only once
    if (log := own_log(responses, options)) is not None:
        if unused := sorted({*options} - {"sheet"}) + ["criterion"] * (criterion is not None):
            raise DataError(
                f"--{unused[0].replace('_', '-')} is for an outside log, and this is the engine's own. To replay"
                " exported responses as an outside log, give --ignore trail"
            )
        return replay_own(config, log, store, archive, progress)
    exam = read_exam(config)
    stream, measure = Stream(exam, responses, options), None
    if criterion is not None:
        measure = read_criterion(criterion, criterion_column, stream.persons, options.get("person"))
    return try_out(exam, stream, store, measure, progress)
