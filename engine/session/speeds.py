"""An examinee's speed, compared with that of others on the same items."""

from collections.abc import Iterable
from dataclasses import astuple
from typing import TYPE_CHECKING

from tempocat.bank.monitoring.norms import Norms, Speed
from tempocat.compiled import Flags, Records
from tempocat.engine.session.events import History
from tempocat.engine.versions.history import VersionHistory

if TYPE_CHECKING:
    import polars as pl


def speed_of(history: History, version_history: VersionHistory, norms: Norms) -> Speed | None:
    if not norms.sessions:
        return None
    tables = version_history.pool.tables
    steps = history.steps()
    steps = steps[has_time(steps, tables.items)]
    included = history.closing is not None and history.closing.at <= norms.until
    return norms.speed(tables.entries["item"][steps["revision"]], steps["seconds"], included)


def speed_table(histories: Iterable[History], version_history: VersionHistory, norms: Norms) -> "pl.DataFrame":
    """A row for each session that has closed."""
    import polars as pl

    rows = []
    for history in histories:
        if history.closing:
            speed = speed_of(history, version_history, norms)
            figures = astuple(speed) if speed else (None, None, None, 0)
            rows.append((history.id, history.opening.person, history.opening.attempt, *figures))
    who = {"session": pl.String, "person": pl.String, "attempt": pl.Int64}
    schema = who | dict.fromkeys(("speed", "ci_low", "ci_high"), pl.Float64) | {"items": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row").sort("person", "attempt")


def has_time(steps: Records, items: Records) -> Flags:
    """The steps that count towards speed: answers with a time, and timeouts."""
    seconds = steps["seconds"]
    timed: Flags = (seconds > 0) & ((steps["answer"] >= 0) | (seconds >= items["time_limit"][steps["revision"]]))
    return timed
