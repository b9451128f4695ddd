"""The events of many stored sessions as columns, and the change records that their commits made."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from tempocat.compiled import Floats, Ints, kernel
from tempocat.engine.cat.state import UNANSWERED
from tempocat.engine.formats.columns import RecordTable
from tempocat.engine.formats.events import CODES, pack_change, pack_events, parse_events
from tempocat.engine.formats.records import check_format
from tempocat.engine.session.events import (
    AnswerRecorded,
    ChangeRecord,
    History,
    ItemServed,
    SessionEnded,
    SessionReopened,
    SessionStarted,
)

_STARTED, _SERVED, _ANSWERED = CODES[SessionStarted], CODES[ItemServed], CODES[AnswerRecorded]
_ENDED, _REOPENED = CODES[SessionEnded], CODES[SessionReopened]
# An event's row has its code, and then its fields.
_FIELDS = 1 + len(AnswerRecorded._fields)
_REVISION, _SIDE = (1 + ItemServed._fields.index(name) for name in ("revision", "side"))
_ANSWER = 1 + AnswerRecorded._fields.index("answer")
_REVISIONS = 2**28  # more than any bank has


class EventTable:
    """The events of `sessions`, a row for each, in their stored order. No session may be a tombstone.

    Raises `StoreError` for what a newer release wrote.
    """

    def __init__(self, sessions: Mapping[str, bytes]) -> None:
        self.sessions = list(sessions)
        self._table = table = RecordTable.of(list(sessions.values()), _FIELDS, usual_size=24)
        self.owners = table.owners
        """For each row, its session's place in `sessions`."""
        self._codes = table.values[:, 0].astype(np.int64)
        check_format(int(table.values[self._codes == _STARTED, 1].max(initial=0)))
        # Parsing one event of each kind and length finds any that this release cannot read.
        shapes = self._codes * (table.lengths.max(initial=0) + 1) + table.lengths
        self.events(np.unique(shapes, return_index=True)[1])

    @classmethod
    def of(cls, histories: Sequence[History]) -> Self:
        return cls({history.id: pack_events(history.events()) for history in histories})

    def rows(self, kind: type) -> Ints:
        """Those of the events of this kind."""
        return np.flatnonzero(self._codes == CODES[kind])

    def events(self, rows: Ints) -> list[Any]:
        return parse_events(self._table.records(rows))

    def column(self, rows: Ints, kind: Any, name: str) -> Floats:
        """A field of these `rows`, which are of that `kind`. It is NaN for None, and infinite for text."""
        field = 1 + kind._fields.index(name)
        values: Floats = self._table.values[rows, field]
        if kind._field_defaults.get(name) is not None:
            values[self._table.lengths[rows] <= field] = kind._field_defaults[name]
        return values

    @cached_property
    def outlines(self) -> list[History]:
        """Each session's history without its servings and answers."""
        rows = np.flatnonzero((self._codes != _SERVED) & (self._codes != _ANSWERED))
        events = self.events(rows)
        bounds = np.searchsorted(self.owners[rows], np.arange(len(self.sessions) + 1)).tolist()
        return [
            History(session, 0, events[first]).extended(events[first + 1 : end])
            for session, first, end in zip(self.sessions, bounds, bounds[1:], strict=False)
        ]

    def without_persons(self) -> list[bytes]:
        """Each session's stored bytes, with a blank for its person's id."""
        places = self._table.places
        first_rows = self.rows(SessionStarted)
        starts, ends = places[first_rows, 3], places[np.append(first_rows[1:], len(places)) - 1, 3]
        return [
            pack_events([outline.opening._replace(person="")]) + self._table.data[start:end]
            for outline, start, end in zip(self.outlines, starts.tolist(), ends.tolist(), strict=True)
        ]

    def changes(self) -> Ints:
        """A row for each commit: the fields of its `ChangeRecord`, with 1 or 0 for `closed`, and then its session."""
        changes = np.empty((len(self.owners), len(ChangeRecord._fields) + 1), np.int64)
        return changes[: _fill_changes(self._table.values, self.owners, changes)]

    def change_record(self, change: Sequence[int]) -> ChangeRecord:
        """A row of `changes` as its record."""
        opened, answered, served, side, closes, owner = change
        return ChangeRecord(bool(opened), answered, served, side, self.sessions[owner] if closes else None)


class ChangeKeys:
    """A number for each entry of a change log, which is the same for equal records."""

    def __init__(self, entries: Sequence[bytes]) -> None:
        table = RecordTable.of(entries, len(ChangeRecord._fields), usual_size=6)
        self.places = table.owners
        """In the log, of each of the `keys`. An entry that was erased has none."""
        self.keys = _keys(table.values[:, :-1].astype(np.int64))
        self._closings: dict[bytes, int] = {}
        for row in np.flatnonzero(~np.isnan(table.values[:, -1])).tolist():
            self.keys[row] = self._closings.setdefault(entries[self.places[row]], -2 - row)

    def of(self, events: EventTable, changes: Ints) -> Ints:
        """The keys that the log has for these rows of `events.changes`, if it has them."""
        keys = _keys(changes)
        closing = np.flatnonzero(changes[:, ChangeRecord._fields.index("closed")])
        entries = map(pack_change, map(events.change_record, changes[closing].tolist()))
        keys[closing] = [self._closings.get(entry, -1) for entry in entries]
        return keys


def _keys(changes: Ints) -> Ints:
    """Of records that close no session. None is negative."""
    opened, answered, served, side = changes.T[:4]
    return np.asarray((((answered + 1) * _REVISIONS + served + 1) * 4 + side + 1) * 2 + opened)


@kernel
def _fill_changes(values: Floats, owners: Ints, changes: Ints) -> int:
    """Returns the number of rows of `changes` that it filled."""
    count = first = reopenings = 0
    pending = answered = -1
    for row in range(len(owners)):
        code, opened = values[row, 0], int(count == first)
        if code == _STARTED:
            first, reopenings, pending, answered = count, 0, -1, -1
            continue
        if code == _ANSWERED:
            answered = -1 if values[row, _ANSWER] == UNANSWERED else pending
            continue
        if code == _SERVED:
            pending = int(values[row, _REVISION])
            change = opened, answered, pending, int(values[row, _SIDE]), 0, owners[row]
            answered = -1
        elif code == _ENDED:
            change = opened, answered, -1, reopenings, 1, owners[row]
        elif code == _REOPENED:
            change = 1, -1, -1, 0, 0, owners[row]
            reopenings += 1
        else:
            continue
        for field in range(len(change)):
            changes[count, field] = change[field]
        count += 1
    return count
