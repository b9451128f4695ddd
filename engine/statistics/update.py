"""Stored sessions and their notes, as the arrays that the statistics folds."""

from collections.abc import Sequence

import numpy as np

from tempocat.compiled import Records, kernel
from tempocat.engine.cat.core import interpret
from tempocat.engine.cat.state import SESSION, STEP, UNANSWERED, SessionBatch, UsageCounts
from tempocat.engine.session.events import ChangeRecord, History, SessionEnded
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import VersionHistory


def fold(
    statistics: Statistics,
    versions: int,
    notes: list[ChangeRecord],
    histories: Sequence[History],
    version_history: VersionHistory,
) -> None:
    """Take a stretch of the feeds into the statistics, with the sessions that its notes closed."""
    if any(history.lapses for history in histories):
        by_id = {history.id: history for history in histories}
        histories = [by_id[note.closed].as_closed(note.side) for note in notes if note.closed in by_id]
    opened, answered, served, sides = np.array([note[:4] for note in notes], np.int64).reshape(-1, 4).T
    traffic = UsageCounts(int(opened.sum()), served[served >= 0], sides[served >= 0], answered[answered >= 0])
    closed_at = np.array([history.closing.at for history in histories if history.closing], np.float64)
    statistics.fold(versions, traffic, finished(histories, version_history), closed_at)


def finished(histories: Sequence[History], version_history: VersionHistory) -> SessionBatch:
    """Those of these sessions that have closed, as the core's arrays."""
    histories = [history for history in histories if history.closing]
    sessions = np.zeros(len(histories), SESSION)
    if not histories:
        return SessionBatch(sessions, np.zeros(0, STEP))
    for name in SessionEnded._fields[2:]:
        sessions[name] = [getattr(history.closing, name) for history in histories]
    sessions["length"] = [len(history.servings) for history in histories]
    sessions["prior_mean"] = [history.opening.prior_mean for history in histories]
    sessions["prior_sd"] = [history.opening.prior_sd for history in histories]
    sessions["timed"] = [not history.opening.untimed for history in histories]
    steps = np.frombuffer(bytearray().join([history.steps().data for history in histories]), STEP)
    zero = sessions["timed"] & [
        version_history.configs[history.opening.version].time.timeouts == "zero" for history in histories
    ]
    _interpret(steps, version_history.pool.tables.items, np.repeat(zero, sessions["length"]))
    return SessionBatch(sessions, steps).renumbered()


@kernel
def _interpret(steps: Records, items: Records, timeouts_zero: Records) -> None:
    for position in range(len(steps)):
        if steps[position].answer != UNANSWERED:
            interpret(steps[position], items[steps[position].revision], timeouts_zero[position])
