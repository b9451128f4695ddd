"""A round of maintenance: take in a stretch of the log, and work out what to publish.

Live maintenance, the simulator and the audit all call `run_round`, and so publish the same from the same log.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tempocat.compiled import Floats, Records, kernel
from tempocat.engine.cat.core import interpret
from tempocat.engine.cat.state import SESSION, STEP, UNANSWERED, SelectionState, SessionBatch, UsageCounts
from tempocat.engine.session.events import ChangeRecord, Groups, History, ScaleFigures, SessionEnded
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import Version, VersionHistory


class LogStretch(NamedTuple):
    """What happened in all sessions between two rounds."""

    usage: UsageCounts
    finished: SessionBatch
    closed_at: Floats | None = None
    """When each finished session closed, in Unix seconds, if that is known."""
    returns: Sequence[History] = ()
    """Those of them that started from a learner's past."""
    groups: Sequence[Groups] = ()
    """Each finished session's groups; or nothing, if none has any."""


class Round(NamedTuple):
    """What a round publishes."""

    selection_state: SelectionState
    """It counts the new version, if there is one."""
    version: Version | None


def run_round(
    statistics: Statistics, versions: int, stretch: LogStretch, may_propose: Callable[[], bool] | None = None
) -> Round:
    """Update the statistics with the first `versions` of the bank and the next `stretch` of the log.

    `may_propose` is asked after the update, and can put a new version off to a later round. Once a version has been
    published, another round must take it in.
    """
    statistics.update(versions, *stretch)
    version = statistics.proposal() if may_propose is None or may_propose() else None
    return Round(statistics.selection_state(versions + bool(version)), version)


def stretch_of(
    changes: Sequence[ChangeRecord], histories: Sequence[History], version_history: VersionHistory
) -> LogStretch:
    """The arrays for these change records. `histories` has the sessions that they closed, in the same order."""
    if any(history.lapses for history in histories):
        by_id = {history.id: history for history in histories}
        histories = [by_id[change.closed].as_closed(change.side) for change in changes if change.closed in by_id]
    opened, answered, served, sides = np.array([change[:4] for change in changes], np.int64).reshape(-1, 4).T
    usage = UsageCounts(int(opened.sum()), served[served >= 0], sides[served >= 0], answered[answered >= 0])
    closed_at = np.array([history.closing.at for history in histories if history.closing], np.float64)
    returns = [history for history in histories if history.opening.past and history.closing]
    groups = [history.opening.groups for history in histories if history.closing]
    return LogStretch(usage, finished(histories, version_history), closed_at, returns, groups)


def finished(histories: Sequence[History], version_history: VersionHistory) -> SessionBatch:
    """Those of these sessions that have closed, as the core's arrays."""
    histories = [history for history in histories if history.closing]
    sessions = np.zeros(len(histories), SESSION)
    if not histories:
        return SessionBatch(sessions, np.zeros(0, STEP))
    for name in SessionEnded._fields[2:]:
        if name == "scales":
            continue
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
    return SessionBatch(sessions, steps, _scale_rows(histories, len(version_history.pool.scales))).renumbered()


def _scale_rows(histories: Sequence[History], count: int) -> Records | None:
    if not count:
        return None
    figures = [scale for history in histories if history.closing for scale in history.closing.scales]
    rows = np.zeros(len(figures), SESSION)
    for name in ScaleFigures._fields:
        rows[name] = [getattr(scale, name) for scale in figures]
    return rows.reshape(-1, count)


@kernel
def _interpret(steps: Records, items: Records, timeouts_zero: Records) -> None:
    for position in range(len(steps)):
        if steps[position].answer != UNANSWERED:
            interpret(steps[position], items[steps[position].revision], timeouts_zero[position])
