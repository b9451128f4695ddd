"""A session's events, and the change records that its commits add to the change log.

A session is stored as its events, one after another. Each is a msgpack array: the code of its kind, then its fields.
The first event's first field is the format number.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgpack

from tempocat.engine.formats.records import Layout, check_format, pack_small, unknown
from tempocat.engine.session.attempts import StoredAttempt
from tempocat.engine.session.events import (
    Amendment,
    AnswerRecorded,
    ChangeRecord,
    Event,
    History,
    ItemServed,
    LearnerPast,
    ScaleFigures,
    ScalePast,
    SessionEnded,
    SessionReopened,
    SessionRescored,
    SessionStarted,
    Tombstone,
)
from tempocat.errors import ArchivedError

_FIGURES = ("validity", "ability", "standard_error", "accuracy_ability", "accuracy_error", "estimate")
_STARTED = Layout(
    SessionStarted,
    "a session's start",
    (
        *("format", "person", "attempt", "version", "at", "prior_mean", "prior_sd"),
        *("extra_time", "untimed", "seen", "only", "server_timed", "past", "scale_priors", "groups"),
    ),
)
_SERVED = Layout(
    ItemServed,
    "a served item",
    ("revision", "side", "snapshot", "ability", "standard_error", "plan", "fallback", "scales"),
)
_ANSWERED = Layout(
    AnswerRecorded, "an answer", ("at", "answer", "seconds", "spent", "void", "choice", "delay", "declined")
)
_ENDED = Layout(
    SessionEnded,
    "a session's end",
    ("at", "snapshot", "stop", *_FIGURES, "weights", "estimate_error", "shortfall", "scales"),
)
_RESCORED = Layout(
    SessionRescored,
    "a rescoring",
    ("at", "versions", "version", "reason", "amendments", *_FIGURES, "estimate_error", "scales", "past", "priors"),
)
_TOMBSTONE = Layout(Tombstone, "an archived session", ("revisions", "answered", "opening", "closing", "rescoring"))
_REOPENED = Layout(SessionReopened, "a reopening", ("at",))
_AMENDMENT = Layout(Amendment, "an amended answer", ("position", "answer", "void"))
_SCALE = Layout(
    ScaleFigures, "a scale's result", ("scored", *_FIGURES[1:], "estimate_error", "prior_mean", "prior_sd", "weights")
)
_PAST = Layout(LearnerPast, "a learner's past", ("attempts", "gaps", "practice", "scales", "correlation"))
_SCALE_PAST = Layout(ScalePast, "a learner's past", ("mean", "sd", "precisions", "shifts"))
_CHANGE = Layout(ChangeRecord, "a change record", ("opened", "answered", "served", "side", "closed"))

_EVENTS: dict[int, Layout[Any]] = {
    0: _STARTED,
    1: _SERVED,
    2: _ANSWERED,
    3: _ENDED,
    4: _RESCORED,
    5: _TOMBSTONE,
    6: _REOPENED,
}
CODES = {layout.kind: code for code, layout in _EVENTS.items()}


def pack_events(events: Iterable[Event]) -> bytes:
    """The bytes to append to a session."""
    rows = [(CODES[type(event)], *event) for event in events]
    header = 1 if len(rows) < 16 else 3 if len(rows) < 2**16 else 5  # of the array: one call packs all the quickest
    return pack_small(rows)[header:]


def parse_history(session: str, stored: bytes, known: History | None = None) -> History:
    """A stored session. If it has only grown since it was `known`, only the new events are read.

    Raises `ArchivedError` for a tombstone, and `StoreError` for what a newer release wrote.
    """
    if known and stored.endswith(known.tail, 0, known.size) and len(stored) >= known.size:
        return known.extended(map(_parse_event, _rows(stored[known.size :])), len(stored) - known.size)
    if is_archived(stored):
        raise ArchivedError(f"session {session} is over and has been archived: a retake needs the next attempt")
    rows = _rows(stored)
    first = next(rows)
    check_format(first[1])
    return History(session, 0, _parse_event(first)).extended(map(_parse_event, rows), len(stored))


def parse_events(stored: bytes) -> list[Any]:
    """Any run of whole events, in their order."""
    return list(map(_parse_event, _rows(stored)))


def is_archived(stored: bytes) -> bool:
    """Whether a stored session is only the tombstone that archiving left."""
    return stored[1] == CODES[Tombstone]


def parse_attempt(session: str, attempt: int, stored: bytes) -> StoredAttempt:
    """A stored session, or what its tombstone keeps of it."""
    if not is_archived(stored):
        return StoredAttempt.of(parse_history(session, stored))
    tombstone = _TOMBSTONE.parse(next(_rows(stored))[1:])
    history = None
    if tombstone.opening and tombstone.closing:
        events = [_parse_event((CODES[SessionEnded], *tombstone.closing))]
        if tombstone.rescoring:
            events.append(_parse_event((CODES[SessionRescored], *tombstone.rescoring)))
        history = History(session, 0, _parse_event((CODES[SessionStarted], *tombstone.opening))).extended(events)
    return StoredAttempt(attempt, tombstone.revisions, tombstone.answered, history)


def pack_change(change: ChangeRecord) -> bytes:
    """One entry of a change log. Equal records give equal bytes."""
    return pack_small(change)


def parse_changes(entries: Iterable[bytes]) -> list[ChangeRecord]:
    """The records of these change log entries. An entry that was archived or erased is empty, and gives none."""
    return [_CHANGE.parse(row) for row in _rows(b"".join(entries))]


def parse_change(entry: bytes) -> ChangeRecord:
    return parse_changes([entry])[0]


def _rows(stored: bytes) -> Iterator[tuple[Any, ...]]:
    unpacker = msgpack.Unpacker(use_list=False, read_size=len(stored) + 1)
    unpacker.feed(stored)
    return unpacker


def _parse_event(row: tuple[Any, ...]) -> Any:
    layout = _EVENTS.get(row[0])
    if layout is _SERVED or layout is _ANSWERED:  # nearly all are
        return layout.parse(row[1:])
    if layout is None:
        raise unknown("a kind of event")
    event = layout.parse(row[1:])
    if (layout is _ENDED or layout is _RESCORED) and event.scales:
        event = event._replace(scales=tuple(map(_SCALE.parse, event.scales)))
    if layout in (_STARTED, _RESCORED) and event.past:
        past = _PAST.parse(event.past)
        event = event._replace(past=past._replace(scales=tuple(map(_SCALE_PAST.parse, past.scales))))
    if layout is _RESCORED:
        return event._replace(amendments=tuple(map(_AMENDMENT.parse, event.amendments)))
    return event
