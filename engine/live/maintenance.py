"""Folding the live log into the statistics, and publishing what follows from it, off the examinees' wait.

Any manager may run a round: publishing is a compare-and-set, so a lost race costs only the work. The lease just keeps
background threads from racing all the time. The statistics is derived state. It is saved now and then, and a manager
that is behind starts from the saved one and folds the stretches that the later snapshots name.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter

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
from tempocat.engine.versions.snapshot import BLANK, Snapshot
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, Span, Store

_NORMS_EVERY = 512  # sessions, or a sixteenth of those so far if that is fewer
_CHECKPOINT_EVERY = 64  # snapshots
_MOST_NOTES = 2048  # of one feed in one round


def shared_norms(store: Store) -> Norms:
    """The items' response times, as maintenance last stored them."""
    return parse_norms(store.get(NORMS))


def unarchived(store: Store, sessions: Sequence[str]) -> list[History]:
    """Those of these sessions that have been neither erased nor archived."""
    stored = zip(sessions, store.load(sessions), strict=True)
    return [parse_history(session, events) for session, events in stored if events and not is_archived(events)]


class Maintenance:
    def __init__(self, store: Store, publisher: Publisher) -> None:
        self._store, self._publisher, self.lock = store, publisher, threading.RLock()
        self._statistics: Statistics | None = None
        """Exactly as of the first `_position` snapshots, the last of which was `_last`; or None."""
        self._position = self._saved = self._restarts = 0
        self._last = BLANK
        self._norms, self._shared = Norms(), 0
        """As this manager last read them, and how many sessions were in those that it last wrote."""

    def norms(self) -> Norms:
        """The items' times as they were last shared. It folds nothing, and waits for no round."""
        if parse_count(self._store.get(NORMS_SESSIONS)) > self._norms.sessions:
            self._norms = shared_norms(self._store)
        return self._norms

    @contextmanager
    def current(self) -> Iterator[Statistics]:
        """Hold a statistics that has every response acknowledged so far."""
        with self.lock:
            yield self.run()

    def run(self, worthwhile: Callable[[list[ChangeRecord]], bool] = bool) -> Statistics:
        """Fold and publish whatever is new, if the notes are `worthwhile` or there is a new bank version."""
        with self.lock:
            while True:
                statistics = self._follow()
                position, versions = self._position, self._last.selection_state.versions
                notes, cursors = self._read(self._last.cursors, [cursor + _MOST_NOTES for cursor in self._last.cursors])
                more = any(new - old == _MOST_NOTES for new, old in zip(cursors, self._last.cursors, strict=True))
                if versions == statistics.versions and not (
                    cursors != self._last.cursors and (more or worthwhile(notes))
                ):
                    return statistics
                self._statistics = None  # until it is published
                selection_state, version = run_round(statistics, versions, self._stretch(notes))
                snapshot = Snapshot(selection_state, versions, cursors)
                published = not self._is_astray() and self._publisher.publish(position, snapshot, version)
                if self._is_astray():
                    continue
                if not published:
                    self._publisher.refresh()
                    return statistics
                self._statistics, self._position, self._last = statistics, position + 1, snapshot
                for alarm in statistics.drift_monitor.alarms(statistics.drift_monitor.raised):
                    logging.getLogger("tempocat").warning("%s", alarm.message)
                self._share(statistics.drift_monitor.norms, min(self._shared // 16, _NORMS_EVERY))
                if self._position - self._saved >= _CHECKPOINT_EVERY:
                    self.save()
                if not (version or more):
                    return statistics
                worthwhile = bool if more else _never

    def save(self) -> int:
        """Checkpoint the statistics, if this manager holds the latest. Returns how many snapshots its last one
        covers."""
        with self.lock:
            if (
                self._statistics
                and not self._is_astray()
                and self._saved < self._position == self._store.count(SNAPSHOTS)
            ):
                self._store.put(CHECKPOINT, self._checkpoint(self._statistics))
                self._saved = self._position
                self._share(self._statistics.drift_monitor.norms, 0)
            return self._saved

    def settle(self) -> tuple[int, tuple[int, ...]]:
        """Raise the floor over every commit so far. Returns how many snapshots, and notes of each feed, it covers."""
        with self.lock:
            counts = [self._store.count(feed) for feed in CHANGE_LOGS]
            while (statistics := self.run()) is not self._statistics or np.less(self._last.cursors, counts).any():
                pass  # another manager published first
            self._store.put(ARCHIVE_CHECKPOINT, self._checkpoint(statistics))
            self.save()
            return self._position, self._last.cursors

    def _share(self, norms: Norms, slack: int) -> None:
        if norms.sessions > self._shared + slack:
            self._store.put(NORMS, pack_norms(norms))
            self._store.put(NORMS_SESSIONS, pack_count(norms.sessions))
            self._shared = norms.sessions

    def _checkpoint(self, statistics: Statistics) -> bytes:
        return pack_checkpoint(self._position, self._last, statistics)

    def _stored(self, name: str) -> Checkpoint:
        return parse_checkpoint(self._store.get(name))

    def _is_astray(self) -> bool:
        """Whether the statistics rests on writes that the store has lost."""
        return self._restarts != self._publisher.restarts

    def _follow(self) -> Statistics:
        """The statistics as of the latest snapshot."""
        self._publisher.refresh()
        if self._is_astray():
            self._statistics, self._restarts = None, self._publisher.restarts
        snapshots, statistics = self._publisher.snapshots, self._statistics
        if statistics is None or self._position < snapshots:
            statistics = self._restored(statistics)
            snapshots, self._statistics = self._publisher.snapshots, None
            for stored in filter(None, self._store.read([Span(SNAPSHOTS, self._position, snapshots)])[0]):
                snapshot = parse_snapshot(stored)
                if (snapshot.basis, snapshot.cursors) != (self._last.basis, self._last.cursors):
                    notes, _ = self._read(self._last.cursors, snapshot.cursors)
                    statistics.update(snapshot.basis, *self._stretch(notes))
                self._last = snapshot
            if self._stored(ARCHIVE_CHECKPOINT).position > self._position:
                # It rose meanwhile, so part of the log may have been missing.
                return self._follow()
            self._statistics, self._position = statistics, snapshots
        return statistics

    def _restored(self, statistics: Statistics | None) -> Statistics:
        """This statistics or the saved one, whichever is further on. What lies before the saved one may be archived."""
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

    def _read(self, starts: Sequence[int], stops: Sequence[int]) -> tuple[list[ChangeRecord], tuple[int, ...]]:
        feeds = self._store.read([Span(*span) for span in zip(CHANGE_LOGS, starts, stops, strict=True)])
        cursors = tuple(start + len(feed) for start, feed in zip(starts, feeds, strict=True))
        return parse_changes(entry for feed in feeds for entry in feed), cursors

    def _stretch(self, notes: list[ChangeRecord]) -> LogStretch:
        self._publisher.refresh()  # a note may name a revision that is newer than this worker knows
        histories = unarchived(self._store, [note.closed for note in notes if note.closed])
        return stretch_of(notes, histories, self._publisher.version_history)


def _never(notes: list[ChangeRecord]) -> bool:
    return False
