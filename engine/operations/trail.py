"""The `trail` column of exported responses: all else that a replay needs to rebuild the test from its first files.

A session's trail has its events, less the person's id, and the snapshot that first counted each of its commits. It is
compressed and cut evenly over the session's rows. What has no row of its own is carried by another session's trail:
sessions without a response, and the later bank versions. Snapshots are left out, for a replay to work out. It works out
maintenance's versions too, and needs those of the trail only where the test began under an earlier release.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from tempocat.engine.cat.state import UNANSWERED
from tempocat.engine.config.schema import Config
from tempocat.engine.formats.blobs import ARCHIVE_CHECKPOINT
from tempocat.engine.formats.digests import fingerprint
from tempocat.engine.formats.events import pack_events, parse_changes
from tempocat.engine.formats.snapshots import MOVED, parse_snapshot
from tempocat.engine.formats.trails import ExportHeader, ScoringRules, SessionRecord, Trail, pack_trail, parse_trail
from tempocat.engine.formats.versions import format_of_version, redact_version
from tempocat.engine.operations.log import Log, spans
from tempocat.engine.session.events import (
    AnswerRecorded,
    ChangeRecord,
    Event,
    History,
    ItemServed,
    SessionEnded,
    SessionReopened,
    session_id,
)
from tempocat.engine.versions.snapshot import BLANK, Snapshot
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, VERSIONS, Span, Store, shard_of
from tempocat.tables.names import name_key

if TYPE_CHECKING:
    from tempocat.tables import Table

ChangeRow = tuple[bool, int, int, int, str | None]
_SCORING = {"stop", "prior", "time", "score", "scales"}
_SECRET = ("prompt", "options", "key", "picture", "picturetext", "optionpictures")  # as `name_key` gives them


class ExportedSession(NamedTuple):
    session: str
    person: str
    rows: list[int]
    """Of the table, by position."""
    trail: Trail | None
    """None if the session's rows have been added to, removed or mixed with another's."""


def exported_sessions(table: "Table", hint: str = "") -> Iterator[ExportedSession]:
    """The sessions in a table of exported responses, by id. `hint` ends the `DataError` for a missing column."""
    import polars as pl

    names = {name: table.require(name, hint=hint) for name in ("session", "position", "person", "trail")}
    text = {name: table.text(names[name], name != "trail") for name in ("session", "person", "trail")}
    frame = pl.DataFrame(text | {"position": table.numbers(names["position"], required=True)}).with_row_index()
    groups = frame.sort("position").group_by("session").agg(pl.first("person"), "index", "trail").sort("session")
    for session, person, rows, cells in groups.iter_rows():
        trail = None if None in cells else parse_trail(cells)
        yield ExportedSession(session, person, rows, trail if trail and trail.records[0].session == session else None)


def first_format(store: Store) -> int:
    """The format in which a test was first published."""
    [[first]] = store.read([Span(VERSIONS, 0, 1)])
    return format_of_version(first)


def is_amendment(snapshot: Snapshot, last: Snapshot) -> bool:
    """Whether a snapshot only publishes an operator's change. Any other is the result of a round of maintenance."""
    return (snapshot.basis, snapshot.cursors) == (last.basis, last.cursors)


def change_records_of(history: History) -> list[ChangeRecord]:
    """The change record of each of a session's commits."""
    return list(map(ChangeRecord._make, _change_rows(history.id, history.events())))


def _change_rows(session: str, events: Iterable[Event]) -> list[ChangeRow]:
    """The same as plain tuples, which are quicker to make."""
    changes: list[ChangeRow] = []
    pending = -1
    answered = -1
    reopenings = 0
    for event in events:
        if type(event) is AnswerRecorded:
            answered = -1 if event.answer == UNANSWERED else pending
        elif type(event) is ItemServed:
            changes.append((not changes, answered, event.revision, event.side, None))
            pending = event.revision
            answered = -1
        elif isinstance(event, SessionEnded):
            changes.append((not changes, answered, -1, reopenings, session))
        elif isinstance(event, SessionReopened):
            changes.append((True, -1, -1, 0, None))
            reopenings += 1
    return changes


class Trails:
    """Makes an export's trails. Create it before reading any session, so that none is older than its snapshots."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._shard = -1
        self._amendments = list[tuple[int, bytes]]()
        self._promotions: list[tuple[int, bytes]] = []
        self._cursors: list[tuple[int, ...]] = []
        self._unclaimed: dict[ChangeRow, int] = {}
        """For each record in the shard's change log, its first place that no session has claimed yet, or −1."""
        self._next_equal: list[int] = []
        """By place: that of the next equal record, or −1."""
        self._counted_in: list[int] = []
        """By place: the snapshot that first counted it."""
        secret = _secret_attributes(log.version_history.configs)
        last = BLANK
        for number, snapshot in enumerate(map(parse_snapshot, self._entries(SNAPSHOTS))):
            if number and snapshot.selection_state.versions > last.selection_state.versions:
                [stored] = log.read(Span(VERSIONS, last.selection_state.versions, snapshot.selection_state.versions))
                versions = self._amendments if is_amendment(snapshot, last) else self._promotions
                versions.append((number, redact_version(stored, lambda name: name_key(name) in secret)))
            self._cursors.append((last := snapshot).cursors)
        whole = log.store.get(ARCHIVE_CHECKPOINT) is None or all(
            change for change_log in CHANGE_LOGS for change in self._entries(change_log)
        )
        files = fingerprint(log.version_history.versions[0])
        self._origin = ExportHeader(files, len(self._cursors), sum(last.cursors), whole, first_format(log.store))
        self._scoring = cache(self._scoring_of)

    def of(self, histories: Iterable[History]) -> Iterator[tuple[History, list[str]]]:
        """Each session that has responses, with a cell for each. They must come sorted by id."""
        held: History | None = None
        records: list[SessionRecord] = []
        for history in histories:
            if not _rows(history):
                records.append(self._record(history))
                continue
            if held:
                yield held, self._cells(held, records)
                records = []
            held = history
            records = [self._record(history), *records]
        if held:
            yield held, self._cells(held, records, last=True)

    def _cells(self, history: History, records: list[SessionRecord], last: bool = False) -> list[str]:
        """A session carries at most two versions, which keeps its cells short. The last carries those left over."""
        amendments = [self._amendments.pop() for _ in self._amendments[: None if last else 1]]
        promotions = [self._promotions.pop() for _ in self._promotions[: None if last else 1]]
        owner = session_id(history.opening.person.strip(), history.opening.attempt)
        trail = Trail(self._origin, owner, records, amendments, promotions, self._scoring(history.version))
        return pack_trail(trail, _rows(history))

    def _scoring_of(self, version: int) -> ScoringRules:
        version_history = self._log.version_history
        config = version_history.configs[version].model_dump_json(include=_SCORING, exclude_defaults=True)
        return ScoringRules(config, version_history.time_counts[version])

    def _record(self, history: History) -> SessionRecord:
        """A change record names no session until that closes, but equal records can stand in for each other."""
        if shard_of(history.id) != self._shard:
            self._read_change_log(shard_of(history.id))
        events = list(history.events())
        events[0] = history.opening._replace(person="")
        counted = []
        place = -1
        for change in _change_rows(history.id, events):
            if (place := self._unclaimed.get(change, -1)) >= 0:
                self._unclaimed[change] = self._next_equal[place]
            counted.append(self._counted_in[place] if place >= 0 else -1)
        return SessionRecord(history.id, pack_events(events), counted, place if history.closing else -1)

    def _read_change_log(self, shard: int) -> None:
        """As far as the snapshots have counted it."""
        self._shard = shard
        self._counted_in = []
        for number, cursors in enumerate(self._cursors):
            if cursors[shard] > len(self._counted_in):
                self._counted_in += [number] * (cursors[shard] - len(self._counted_in))
        entries = list(islice(self._entries(CHANGE_LOGS[shard]), len(self._counted_in)))
        self._next_equal = [-1] * len(entries)
        first: dict[bytes, int] = {}
        for place in reversed(range(len(entries))):
            self._next_equal[place] = first.get(entries[place], -1)
            first[entries[place]] = place
        first.pop(b"", None)  # erased
        self._unclaimed = dict(zip(parse_changes(first), first.values(), strict=True))

    def _entries(self, series: str) -> Iterator[bytes]:
        stretches = spans(series, 0, self._log.store.count(series))
        return (entry for span in stretches for entry in self._log.read(span) if entry != MOVED)


def _secret_attributes(configs: Iterable[Config]) -> set[str]:
    """The attributes that an export must not give away, as `name_key` gives them.

    `text` is a passage to show, unless a config reads it: it then names a group of items, and a replay needs it.
    """
    read: set[str] = set()
    for config in {id(config): config for config in configs}.values():  # most versions share their config
        read.update(config.content.attributes(), config.pretest.features, [config.score.subscores or ""])
    return {*_SECRET} if "text" in map(name_key, read) else {*_SECRET, "text"}


def _rows(history: History) -> int:
    return len([answer for answer in history.answers if answer.answer != UNANSWERED])
