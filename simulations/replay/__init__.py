"""Logged responses through the engine again."""

from collections.abc import Callable
from pathlib import Path
from typing import Unpack

from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.engine.config import ConfigSource, Exam, read_exam
from tempocat.errors import DataError
from tempocat.simulations.replay.outside import replay_outside
from tempocat.simulations.replay.result import Replay

__all__ = ["Replay", "replay"]


def replay(
    config: ConfigSource | Exam,
    responses: ResponseSource,
    store: str | Path | None = None,
    *,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **options: Unpack[ResponseFormat],
) -> Replay:
    """Give each person in a log the test of `config`, from the items that they answered.

    `store` keeps the sessions and what the pretest items learnt. One that holds a live test raises `StoreError`.
    """
    if options.get("repeats") == "all":
        raise DataError("a session gives an item once, so a replay cannot keep all repeats: keep the first or the last")
    return replay_outside(read_exam(config), responses, options, store, progress)
