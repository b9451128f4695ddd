"""The `trail` column of exported responses: all else that a replay needs to rebuild the test from its first files.

A session's trail has its events, less the person's id, and the snapshot that first counted each of its commits. It is
compressed and cut evenly over the session's rows. What has no row of its own is carried by another session's trail:
sessions without a response, and the later bank versions. Snapshots are left out, for a replay to work out. It works out
maintenance's versions too, and needs those of the trail only where the test began under an earlier release.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tempocat.compiled import Ints
from tempocat.engine.config.schema import Config
from tempocat.engine.formats.blobs import ARCHIVE_CHECKPOINT
from tempocat.engine.formats.digests import fingerprint
from tempocat.engine.formats.event_tables import ChangeKeys, EventTable
from tempocat.engine.formats.snapshots import MOVED, StoredSnapshot, parse_header
from tempocat.engine.formats.trails import ExportHeader, ScoringRules, SessionRecord, Trail, pack_trail, parse_trail
from tempocat.engine.formats.versions import format_of_version, redact_version
from tempocat.engine.operations.log import Log, spans
from tempocat.engine.operations.responses import response_rows
from tempocat.engine.session.events import (
    ChangeRecord,
    History,
    session_id,
)
from tempocat.engine.versions.snapshot import Snapshot
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, VERSIONS, Span, Store, shard_of
from tempocat.tables.names import name_key

if TYPE_CHECKING:
    from tempocat.tables import Table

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


def is_amendment(snapshot: Snapshot | StoredSnapshot, last: Snapshot | StoredSnapshot) -> bool:
    """Whether a snapshot only publishes an operator's change. Any other is the result of a round of maintenance."""
    return (snapshot.basis, snapshot.cursors) == (last.basis, last.cursors)


def change_records_of(*histories: History) -> list[ChangeRecord]:
    """The change record of each of these sessions' commits. Many at once are much quicker than each by itself."""
    events = EventTable.of(histories)
    return list(map(events.change_record, events.changes().tolist()))


class _ChangeLog:
    """One shard's change log, in which each session's commits claim their places.

    A change record names no session until that closes, but equal records can stand in for each other.
    """

    def __init__(self, entries: list[bytes]) -> None:
        self._keys = ChangeKeys(entries)
        order = np.argsort(self._keys.keys, kind="stable")
        self._sorted = self._keys.keys[order]
        self._places = np.append(self._keys.places[order], -1)
        self._claimed = np.zeros(len(self._places), np.int64)
        """At the first of each run of equal keys, how many of them have been claimed."""

    def claim(self, events: EventTable, changes: Ints) -> Ints:
        """For each of these rows of `events.changes`, the first place of an equal record that is unclaimed, or −1."""
        keys = self._keys.of(events, changes)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        first, end = np.searchsorted(self._sorted, keys), np.searchsorted(self._sorted, keys, "right")
        wanted = first + self._claimed[first] + np.arange(len(keys)) - np.searchsorted(keys, keys)
        self._claimed += np.bincount(first[wanted < end], minlength=len(self._claimed))
        places = np.empty(len(keys), np.int64)
        places[order] = self._places[np.where(wanted < end, wanted, -1)]
        return places


class _Carrier(NamedTuple):
    """A session that has responses, and the records that its trail holds."""

    outline: History
    rows: int
    records: list[SessionRecord]


class Trails:
    """Makes an export's trails. Create it before reading any session, so that none is older than its snapshots."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._shard = -1
        self._amendments = list[tuple[int, bytes]]()
        self._promotions: list[tuple[int, bytes]] = []
        self._cursors: list[tuple[int, ...]] = []
        self._change_log = _ChangeLog([])
        self._counted_in = np.zeros(0, np.int64)
        """By place in the change log: the snapshot that first counted it. One more entry has −1."""
        secret = _secret_attributes(log.version_history.configs)
        last = None
        for number, snapshot in enumerate(map(parse_header, self._entries(SNAPSHOTS))):
            if last and snapshot.versions > last.versions:
                [stored] = log.read(Span(VERSIONS, last.versions, snapshot.versions))
                versions = self._amendments if is_amendment(snapshot, last) else self._promotions
                versions.append((number, redact_version(stored, lambda name: name_key(name) in secret)))
            self._cursors.append(snapshot.cursors)
            last = snapshot
        whole = log.store.get(ARCHIVE_CHECKPOINT) is None or all(
            change for change_log in CHANGE_LOGS for change in self._entries(change_log)
        )
        files = fingerprint(log.version_history.versions[0])
        self._origin = ExportHeader(files, len(self._cursors), sum(self._cursors[-1]), whole, first_format(log.store))
        self._scoring = cache(self._scoring_of)

    def of(self, batches: Iterable[EventTable]) -> Iterator[tuple[EventTable, list[str]]]:
        """Each batch that has responses, with a cell for each. The sessions must come sorted by id."""
        held: EventTable | None = None
        carriers: list[_Carrier] = []
        first_records: list[SessionRecord] = []  # of sessions before any that has a response
        for events in batches:
            counts = np.bincount(events.owners[response_rows(events)], minlength=len(events.sessions)).tolist()
            for outline, rows, record in zip(events.outlines, counts, self._records(events), strict=True):
                if not rows:
                    (carriers[-1].records if carriers else first_records).append(record)
                    continue
                if held and held is not events:
                    yield held, [cell for carrier in carriers for cell in self._cells(carrier)]
                    carriers = []
                held = events
                carriers.append(_Carrier(outline, rows, [record, *first_records]))
                first_records = []
        if held:
            yield held, [cell for carrier in carriers for cell in self._cells(carrier, last=carrier is carriers[-1])]

    def _cells(self, carrier: _Carrier, last: bool = False) -> list[str]:
        """A session carries at most two versions, which keeps its cells short. The last carries those left over."""
        outline, rows, records = carrier
        amendments = [self._amendments.pop() for _ in self._amendments[: None if last else 1]]
        promotions = [self._promotions.pop() for _ in self._promotions[: None if last else 1]]
        owner = session_id(outline.opening.person.strip(), outline.opening.attempt)
        trail = Trail(self._origin, owner, records, amendments, promotions, self._scoring(outline.version))
        return pack_trail(trail, rows)

    def _scoring_of(self, version: int) -> ScoringRules:
        version_history = self._log.version_history
        config = version_history.configs[version].model_dump_json(include=_SCORING, exclude_defaults=True)
        return ScoringRules(config, version_history.time_counts[version])

    def _records(self, events: EventTable) -> Iterator[SessionRecord]:
        changes = events.changes()
        owners = changes[:, -1]
        shards = np.array(list(map(shard_of, events.sessions)), np.int64)[owners]
        places, counted = np.empty((2, len(changes)), np.int64)
        for shard in np.unique(shards).tolist():
            if shard != self._shard:
                self._read_change_log(shard)
            own = slice(*np.searchsorted(shards, [shard, shard + 1]))
            places[own] = self._change_log.claim(events, changes[own])
            counted[own] = self._counted_in[places[own]]
        bounds = np.searchsorted(owners, np.arange(len(events.sessions) + 1)).tolist()
        for outline, stored, first, end in zip(
            events.outlines, events.without_persons(), bounds, bounds[1:], strict=False
        ):
            place = int(places[end - 1]) if outline.closing else -1
            yield SessionRecord(outline.id, stored, counted[first:end].tolist(), place)

    def _read_change_log(self, shard: int) -> None:
        """As far as the snapshots have counted it."""
        self._shard = shard
        reached = np.maximum.accumulate([cursors[shard] for cursors in self._cursors])
        self._counted_in = np.append(np.repeat(np.arange(len(reached)), np.diff(reached, prepend=0)), -1)
        stretches = spans(CHANGE_LOGS[shard], 0, int(reached[-1]))
        self._change_log = _ChangeLog(list(chain.from_iterable(map(self._log.read, stretches))))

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
