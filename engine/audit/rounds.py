"""Running maintenance's rounds again from the sessions. They must give the logged snapshots and bank versions."""

import time
from collections.abc import Iterator
from dataclasses import astuple, fields
from math import isclose
from typing import Any

import numpy as np

from tempocat.bank.item_times import ItemTimes
from tempocat.bank.items import Item
from tempocat.bank.notes import cause_of
from tempocat.engine.audit.steps import is_possible
from tempocat.engine.cat.state import SelectionState
from tempocat.engine.formats.events import parse_changes, parse_history
from tempocat.engine.formats.snapshots import parse_snapshot
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.operations.trail import is_amendment
from tempocat.engine.session.events import ChangeRecord
from tempocat.engine.statistics.rounds import Round, run_round, stretch_of
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.engine.versions.snapshot import BLANK
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, Span, Store

_CLOSE = 1e-6  # an estimate is the end of an iteration, and selection state holds it in single precision


def next_round(
    statistics: Statistics, version_history: VersionHistory, store: Store, records: list[ChangeRecord]
) -> Round | None:
    """What maintenance publishes after these change records. None if they name an unknown session or item."""
    closed, versions = [record.closed for record in records if record.closed], len(version_history.versions)
    stored = zip(closed, store.load(closed), strict=True)
    # A rescoring may lie in this round's future, and maintenance does not read it.
    histories = [parse_history(session, events)._replace(rescorings=()) for session, events in stored if events]
    known = range(-1, len(version_history.pool.revisions))
    if len(histories) < len(closed) or not all(is_possible(history, version_history) for history in histories):
        return None
    if not all(record.answered in known and record.served in known for record in records):
        return None
    return run_round(statistics, versions, stretch_of(records, histories, version_history))


def rebuilt(store: Store) -> Iterator[str | None]:
    """For each of a store's snapshots, how it differs from the one that the sessions give, or None.

    It ends at the first difference, from which all later ones would follow, or where part of the log is gone.
    """
    publisher, last, statistics = Publisher(store, time.time), BLANK, None
    for number in range(store.count(SNAPSHOTS)):
        if not (stored := store.read([Span(SNAPSHOTS, number, number + 1)])[0][0]):
            return
        snapshot = parse_snapshot(stored)
        if is_amendment(snapshot, last):
            selection_state, version = last.selection_state._replace(versions=last.selection_state.versions + 1), None
        else:
            logs = store.read([Span(*span) for span in zip(CHANGE_LOGS, last.cursors, snapshot.cursors, strict=True)])
            records = parse_changes(entry for log in logs for entry in log)
            if len(records) < sum(snapshot.cursors) - sum(last.cursors):
                return
            statistics = statistics or Statistics(publisher.version_history)
            if not (made := next_round(statistics, publisher.version_history, store, records)):
                yield f"snapshot {number} counted a session that is missing from the log, or impossible"
                return
            selection_state, version = made
        publisher.refresh(number + 1)
        if difference := _difference(selection_state, version, snapshot.selection_state, publisher.version_history):
            yield f"snapshot {number}: {difference}"
            return
        last = snapshot
        yield None


def _difference(
    selection_state: SelectionState, version: Version | None, logged: SelectionState, version_history: VersionHistory
) -> str | None:
    published = version_history.versions[-1]
    if selection_state.versions != logged.versions:
        return f"the log has {logged.versions} bank versions, and the responses give {selection_state.versions}"
    if version and (
        [item.id for item in version.items] != [item.id for item in published.items]
        or list(version.withdrawn) != list(published.withdrawn)
    ):
        return f"bank version {logged.versions - 1} changes other items than the responses call for"
    if version and version.growth != published.growth:
        return f"bank version {logged.versions - 1} has another growth or drift than the attempts give"
    for made, item in zip(version.items if version else (), published.items, strict=False):
        if cause_of(item.note) is not cause_of(made.note):
            return f"item {item.id!r} was given the note {item.note!r}, and the responses give {made.note!r}"
        for field in fields(Item):
            if field.name == "note":  # its wording may differ between releases
                continue
            if not _same(was := getattr(item, field.name), now := getattr(made, field.name)):
                return f"item {item.id!r} was given the {field.name} {was}, and the responses give {now}"
    if not np.array_equal(selection_state.eligibility, logged.eligibility):
        return "exposure control's chances are not those that the sessions give"
    if not np.array_equal(selection_state.candidates["revision"], logged.candidates["revision"]):
        return "the pretest items that wanted responses are not those that the sessions give"
    if selection_state.candidates.tobytes() != logged.candidates.tobytes():
        for made, was in zip(selection_state.candidates, logged.candidates, strict=True):
            if not np.allclose(np.hstack(made.item()), np.hstack(was.item()), _CLOSE, _CLOSE, equal_nan=True):
                name = version_history.pool.revisions[was["revision"]].id
                return f"the estimates of pretest item {name!r} are not those that the responses give"
    return None


def _same(was: Any, now: Any) -> bool:
    if isinstance(was, ItemTimes) and isinstance(now, ItemTimes):  # they are rounded, which may go either way
        return np.allclose(astuple(was), astuple(now), 0.0, 2 * _CLOSE)
    numbers = isinstance(was, float) and isinstance(now, float)
    return isclose(was, now, rel_tol=_CLOSE, abs_tol=_CLOSE) if numbers else bool(was == now)
