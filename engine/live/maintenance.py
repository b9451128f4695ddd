"""Maintenance: updating the statistics from the change logs, and publishing what follows, while no examinee waits.

Any manager may run a round. Publishing is a compare-and-set, so a lost race costs only the work, and the lease merely
keeps background threads from racing all the time. The statistics are derived state, checkpointed now and then. A
manager that is behind starts from the checkpoint, and takes in the stretches of the logs that later snapshots name.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tempocat.bank.monitoring.norms import Norms
from tempocat.engine.formats.blobs import ARCHIVE_CHECKPOINT, CHECKPOINT, NORMS, NORMS_SESSIONS, pack_count, parse_count
from tempocat.engine.formats.checkpoints import Checkpoint, pack_checkpoint, pack_norms, parse_checkpoint, parse_norms
from tempocat.engine.formats.events import is_archived, parse_changes, parse_history
from tempocat.engine.formats.snapshots import parse_snapshot
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.session.events import ChangeRecord, History
from tempocat.engine.statistics.rounds import LogStretch, run_round, stretch_of
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BLANK, Snapshot
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, Span, Store

_NORMS_EVERY = 512  # sessions, or a sixteenth of those so far if that is fewer
_CHECKPOINT_EVERY = 64  # snapshots
_RECORDS_AT_ONCE = 2048  # of one change log in one round


class Covered(NamedTuple):
    """How much of a test a checkpoint has taken in."""

    snapshots: int
    cursors: tuple[int, ...]
    """The records of each change log."""


class _Changes(NamedTuple):
    records: list[ChangeRecord]
    cursors: tuple[int, ...]
    """Where the reading of each change log stopped."""
    more: bool
    """Whether a log may have more."""


class _Preview(NamedTuple):
    """Statistics that go beyond the last snapshot, for queries only."""

    basis: Snapshot
    statistics: Statistics
    cursors: tuple[int, ...]


def shared_norms(store: Store) -> Norms:
    """The items' response times, as maintenance last stored them."""
    return parse_norms(store.get(NORMS))


def unarchived(store: Store, sessions: Sequence[str]) -> list[History]:
    """Those of these sessions that have been neither erased nor archived."""
    stored = zip(sessions, store.load(sessions), strict=True)
    return [parse_history(session, events) for session, events in stored if events and not is_archived(events)]


def log_alarms(statistics: Statistics) -> None:
    """Warn of the drift alarms that the last round raised."""
    for alarm in statistics.drift_monitor.alarms(statistics.drift_monitor.raised):
        logging.getLogger("tempocat").warning("%s", alarm.message)


class Maintenance:
    def __init__(self, store: Store, publisher: Publisher) -> None:
        self._store, self._publisher, self.lock = store, publisher, threading.RLock()
        self._statistics: Statistics | None = None
        """Exactly as of the first `_position` snapshots, the last of which was `_last`; or None."""
        self._position = 0
        self._last = BLANK
        self._ahead: _Preview | None = None
        self.has_published = False
        self._saved = 0
        """How many snapshots the stored checkpoint covers."""
        self._restarts = 0
        """The publisher's count of them when `_statistics` was built."""
        self._norms = Norms()
        """As this manager last read them."""
        self._shared = 0
        """How many sessions were in the norms that this manager last wrote."""

    def norms(self) -> Norms:
        """The items' response times, as maintenance last stored them. It waits for no round."""
        if parse_count(self._store.get(NORMS_SESSIONS)) > self._norms.sessions:
            self._norms = shared_norms(self._store)
        return self._norms

    @contextmanager
    def current(self) -> Iterator[Statistics]:
        """Statistics that have every response acknowledged so far. It writes nothing to the store."""
        with self.lock:
            while (statistics := self._preview()) is None:
                pass
            yield statistics

    def run(self, worthwhile: Callable[[list[ChangeRecord]], bool] = bool) -> None:
        """Run rounds until all is published, if the new change records are `worthwhile` or there is a new version."""
        with self.lock:
            while True:
                statistics = self._follow()
                versions = self._last.selection_state.versions
                changes = self._read_after(self._last.cursors)
                has_news = changes.cursors != self._last.cursors
                if versions == statistics.versions and not (has_news and (changes.more or worthwhile(changes.records))):
                    return
                self._statistics = None  # until it is published
                selection_state, version = run_round(statistics, versions, self._stretch(changes.records))
                snapshot = Snapshot(selection_state, versions, changes.cursors)
                published = not self._is_stale() and self._publisher.publish(self._position, snapshot, version)
                if self._is_stale():
                    continue
                if not published:
                    self._publisher.refresh()
                    return
                self._record_round(statistics, snapshot)
                if not (version or changes.more):
                    return
                worthwhile = bool if changes.more else _never

    def save(self) -> int:
        """Checkpoint the statistics, if this manager holds the latest. Returns how many snapshots are checkpointed."""
        with self.lock:
            if (
                self._statistics
                and not self._is_stale()
                and self._saved < self._position == self._store.count(SNAPSHOTS)
            ):
                self._store.put(CHECKPOINT, self._checkpoint(self._statistics))
                self._saved = self._position
                self._share(self._statistics.drift_monitor.norms, 0)
            return self._saved

    def checkpoint_all(self) -> Covered:
        """Take every commit so far into the archive checkpoint, after which they may be archived or erased."""
        with self.lock:
            counts = [self._store.count(log) for log in CHANGE_LOGS]
            self.run()
            while self._statistics is None or np.less(self._last.cursors, counts).any():
                self.run()  # another manager published first
            self._store.put(ARCHIVE_CHECKPOINT, self._checkpoint(self._statistics))
            self.save()
            return Covered(self._position, self._last.cursors)

    def _record_round(self, statistics: Statistics, snapshot: Snapshot) -> None:
        """After this manager has published the snapshot."""
        self._statistics = statistics
        self._position += 1
        self._last = snapshot
        self._ahead = None
        self.has_published = True
        log_alarms(statistics)
        self._share(statistics.drift_monitor.norms, min(self._shared // 16, _NORMS_EVERY))
        if self._position - self._saved >= _CHECKPOINT_EVERY:
            self.save()

    def _preview(self) -> Statistics | None:
        """The published statistics or, if the logs have more, a copy that has taken that in too.

        None if it must be tried again, because records that it needed were archived or erased meanwhile.
        """
        self._publisher.verify()
        statistics = published = self._follow()
        basis = self._last
        versions = basis.selection_state.versions
        cursors = basis.cursors
        if self._ahead and self._ahead.basis is basis:
            _, statistics, cursors = self._ahead
        while True:
            changes = self._read_after(cursors)
            if changes.cursors == cursors and statistics.versions == versions:
                return statistics
            self._ahead = None  # until it is whole again
            stretch = self._stretch(changes.records)
            if self._is_stale() or (
                self._publisher.snapshots > self._position and _has_gaps(changes, cursors, stretch)
            ):
                return None
            if statistics is published:
                statistics = _copy(published, self._publisher.version_history)
            statistics.update(versions, *stretch)
            cursors = changes.cursors
            self._ahead = _Preview(basis, statistics, cursors)
            if not changes.more:
                return statistics

    def _share(self, norms: Norms, slack: int) -> None:
        if norms.sessions > self._shared + slack:
            self._store.put(NORMS, pack_norms(norms))
            self._store.put(NORMS_SESSIONS, pack_count(norms.sessions))
            self._shared = norms.sessions

    def _checkpoint(self, statistics: Statistics) -> bytes:
        return pack_checkpoint(self._position, self._last, statistics)

    def _stored(self, name: str) -> Checkpoint:
        return parse_checkpoint(self._store.get(name))

    def _is_stale(self) -> bool:
        """Whether the statistics rest on writes that the store has lost."""
        return self._restarts != self._publisher.restarts

    def _follow(self) -> Statistics:
        """The statistics as of the latest snapshot."""
        self._publisher.refresh()
        if self._is_stale():
            self._statistics, self._restarts = None, self._publisher.restarts
        snapshots, statistics = self._publisher.snapshots, self._statistics
        if statistics is None or self._position < snapshots:
            statistics = self._restored(statistics)
            snapshots, self._statistics = self._publisher.snapshots, None
            for stored in filter(None, self._store.read([Span(SNAPSHOTS, self._position, snapshots)])[0]):
                snapshot = parse_snapshot(stored)
                if (snapshot.basis, snapshot.cursors) != (self._last.basis, self._last.cursors):
                    changes = self._read(self._last.cursors, snapshot.cursors)
                    statistics.update(snapshot.basis, *self._stretch(changes.records))
                self._last = snapshot
            if self._stored(ARCHIVE_CHECKPOINT).position > self._position:
                # The checkpoint advanced meanwhile, so part of the log may have been missing.
                return self._follow()
            self._statistics, self._position = statistics, snapshots
        return statistics

    def _restored(self, statistics: Statistics | None) -> Statistics:
        """These statistics or the checkpoint, whichever is further on. The log before a checkpoint may be archived."""
        checkpoint = max(map(self._stored, (CHECKPOINT, ARCHIVE_CHECKPOINT)), key=attrgetter("position"))
        self._saved = checkpoint.position
        if statistics is not None and self._position >= checkpoint.position:
            return statistics
        self._publisher.refresh(checkpoint.position)
        self._position = checkpoint.position
        if not checkpoint.state:
            self._last = BLANK
            return Statistics(self._publisher.version_history, monitoring=True)
        self._last = checkpoint.snapshot()
        return checkpoint.statistics(self._publisher.version_history)

    def _read(self, starts: Sequence[int], stops: Sequence[int]) -> _Changes:
        logs = self._store.read([Span(*span) for span in zip(CHANGE_LOGS, starts, stops, strict=True)])
        records = parse_changes(entry for log in logs for entry in log)
        cursors = tuple(start + len(log) for start, log in zip(starts, logs, strict=True))
        return _Changes(records, cursors, more=any(len(log) == _RECORDS_AT_ONCE for log in logs))

    def _read_after(self, cursors: Sequence[int]) -> _Changes:
        return self._read(cursors, [cursor + _RECORDS_AT_ONCE for cursor in cursors])

    def _stretch(self, records: list[ChangeRecord]) -> LogStretch:
        self._publisher.refresh()  # a record may name a revision that is newer than this worker knows
        histories = unarchived(self._store, [record.closed for record in records if record.closed])
        return stretch_of(records, histories, self._publisher.version_history)


def _never(records: list[ChangeRecord]) -> bool:
    return False


def _has_gaps(changes: _Changes, starts: Sequence[int], stretch: LogStretch) -> bool:
    """Whether any of the records, or of the sessions that they closed, has been archived or erased."""
    closed = sum(record.closed is not None for record in changes.records)
    return len(changes.records) < sum(changes.cursors) - sum(starts) or len(stretch.finished.sessions) < closed


def _copy(statistics: Statistics, version_history: VersionHistory) -> Statistics:
    """A copy that shares the bank with the original."""
    shared = (version_history, version_history.pool, *version_history.configs)
    return deepcopy(statistics, {id(part): part for part in shared})
