"""Folding the live log into the ledger, and publishing what follows from it, off the examinees' wait.

Any manager may run a round: publishing is a compare-and-set, so a lost race costs only the work. The lease just keeps
background threads from racing all the time. The ledger is derived state. It is saved now and then, and a manager
that is behind starts from the saved one and folds the stretches that the later snapshots name.
"""

import io
import logging
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgpack
import numpy as np

from tempocat.bank.monitoring.norms import Norms
from tempocat.engine.live.publishing import BLANK, Publisher, Snapshot
from tempocat.engine.session.events import FORMAT, Note, check_format
from tempocat.engine.statistics.totals import Ledger
from tempocat.engine.statistics.update import fold, unarchived
from tempocat.stores.protocol import FEEDS, SNAPSHOTS, Span, Store

CHECKPOINT = "ledger"
FLOOR = "floor"
"""The checkpoint before which the log may be archived or erased. A slow `save` cannot put an older one over it."""
_NORMS, _NORMS_STAMP = "norms", "norms-stamp"
_NORMS_EVERY = 512  # sessions, or a sixteenth of those so far if that is fewer
_CHECKPOINT_EVERY = 64  # snapshots
_MOST_NOTES = 2048  # of one feed in one round


def shared_norms(store: Store) -> Norms:
    norms = Norms()
    if stored := store.get(_NORMS):
        norms.restore(_parsed(stored))
    return norms


class Upkeep:
    def __init__(self, store: Store, publisher: Publisher) -> None:
        self._store, self._publisher, self.lock = store, publisher, threading.RLock()
        self._ledger: Ledger | None = None
        """Exactly as of the first `_position` snapshots, the last of which was `_last`; or None."""
        self._position = self._saved = self._restarts = 0
        self._last = BLANK
        self._norms, self._shared = Norms(), 0
        """As this manager last read them, and how many sessions were in those that it last wrote."""

    def norms(self) -> Norms:
        """The items' times as they were last shared. It folds nothing, and waits for no round."""
        if int(self._store.get(_NORMS_STAMP) or 0) > self._norms.sessions:
            self._norms = shared_norms(self._store)
        return self._norms

    @contextmanager
    def current(self) -> Iterator[Ledger]:
        """Hold a ledger that has every response acknowledged so far."""
        with self.lock:
            yield self.run()

    def run(self, worthwhile: Callable[[list[Note]], bool] = bool) -> Ledger:
        """Fold and publish whatever is new, if the notes are `worthwhile` or there is a new bank version."""
        with self.lock:
            while True:
                ledger = self._follow()
                position, versions = self._position, self._last.steering.versions
                notes, cursors = self._read(self._last.cursors, [cursor + _MOST_NOTES for cursor in self._last.cursors])
                more = any(new - old == _MOST_NOTES for new, old in zip(cursors, self._last.cursors, strict=True))
                if versions == ledger.versions and not (cursors != self._last.cursors and (more or worthwhile(notes))):
                    return ledger
                self._ledger = None  # until it is published
                self._fold(ledger, versions, notes)
                version = ledger.proposal()
                snapshot = Snapshot(ledger.steering(versions + bool(version)), versions, cursors)
                published = not self._is_astray() and self._publisher.publish(position, snapshot, version)
                if self._is_astray():
                    continue
                if not published:
                    self._publisher.refresh()
                    return ledger
                self._ledger, self._position, self._last = ledger, position + 1, snapshot
                for alarm in ledger.watcher.alarms(ledger.watcher.raised):
                    logging.getLogger("tempocat").warning("%s", alarm.message)
                self._share(ledger.watcher.norms, min(self._shared // 16, _NORMS_EVERY))
                if self._position - self._saved >= _CHECKPOINT_EVERY:
                    self.save()
                if not (version or more):
                    return ledger
                worthwhile = bool if more else _never

    def save(self) -> int:
        """Checkpoint the ledger, if this manager holds the latest. Returns how many snapshots its last one covers."""
        with self.lock:
            if self._ledger and not self._is_astray() and self._saved < self._position == self._store.count(SNAPSHOTS):
                self._store.put(CHECKPOINT, self._checkpoint(self._ledger))
                self._saved = self._position
                self._share(self._ledger.watcher.norms, 0)
            return self._saved

    def settle(self) -> tuple[int, tuple[int, ...]]:
        """Raise the floor over every commit so far. Returns how many snapshots, and notes of each feed, it covers."""
        with self.lock:
            counts = [self._store.count(feed) for feed in FEEDS]
            while (ledger := self.run()) is not self._ledger or np.less(self._last.cursors, counts).any():
                pass  # another manager published first
            self._store.put(FLOOR, self._checkpoint(ledger))
            self.save()
            return self._position, self._last.cursors

    def _share(self, norms: Norms, slack: int) -> None:
        if norms.sessions > self._shared + slack:
            self._store.put(_NORMS, _packed(norms.state()))
            self._store.put(_NORMS_STAMP, b"%d" % norms.sessions)
            self._shared = norms.sessions

    def _checkpoint(self, ledger: Ledger) -> bytes:
        return msgpack.packb((FORMAT, self._position, self._last.packed(), _packed(ledger.state())))

    def _stored(self, name: str) -> tuple[int, bytes, bytes]:
        stored = self._store.get(name)
        found, position, last, state = msgpack.unpackb(stored) if stored else (FORMAT, 0, b"", b"")
        check_format(found)
        return position, last, state

    def _is_astray(self) -> bool:
        """Whether the ledger rests on writes that the store has lost."""
        return self._restarts != self._publisher.restarts

    def _follow(self) -> Ledger:
        """The ledger as of the latest snapshot."""
        self._publisher.refresh()
        if self._is_astray():
            self._ledger, self._restarts = None, self._publisher.restarts
        snapshots, ledger = self._publisher.snapshots, self._ledger
        if ledger is None or self._position < snapshots:
            ledger = self._restored(ledger)
            snapshots, self._ledger = self._publisher.snapshots, None
            for stored in filter(None, self._store.read([Span(SNAPSHOTS, self._position, snapshots)])[0]):
                snapshot = Snapshot.parse(stored)
                if (snapshot.basis, snapshot.cursors) != (self._last.basis, self._last.cursors):
                    self._fold(ledger, snapshot.basis, self._read(self._last.cursors, snapshot.cursors)[0])
                self._last = snapshot
            if self._stored(FLOOR)[0] > self._position:  # it rose meanwhile, so part of the log may have been missing
                return self._follow()
            self._ledger, self._position = ledger, snapshots
        return ledger

    def _restored(self, ledger: Ledger | None) -> Ledger:
        """This ledger or the saved one, whichever is further on. What lies before the saved one may be archived."""
        position, last, state = max(self._stored(CHECKPOINT), self._stored(FLOOR))
        self._saved = position
        if ledger is not None and self._position >= position:
            return ledger
        self._publisher.refresh(position)
        ledger, self._position, self._last = Ledger(self._publisher.catalogue, watching=True), position, BLANK
        if state:
            self._last = Snapshot.parse(last)
            ledger.restore(_parsed(state))
        return ledger

    def _read(self, starts: Sequence[int], stops: Sequence[int]) -> tuple[list[Note], tuple[int, ...]]:
        feeds = self._store.read([Span(*span) for span in zip(FEEDS, starts, stops, strict=True)])
        unpacker = msgpack.Unpacker(use_list=False)
        unpacker.feed(b"".join([note for feed in feeds for note in feed]))
        cursors = tuple(start + len(feed) for start, feed in zip(starts, feeds, strict=True))
        return [Note(*row) for row in unpacker], cursors

    def _fold(self, ledger: Ledger, versions: int, notes: list[Note]) -> None:
        self._publisher.refresh()  # a note may name a revision that is newer than `versions`
        histories = unarchived(self._store, [note.closed for note in notes if note.closed])
        fold(ledger, versions, notes, histories, self._publisher.catalogue)


def _never(notes: list[Note]) -> bool:
    return False


def _packed(state: dict[str, Any]) -> bytes:
    return zlib.compress(msgpack.packb(state, default=_packed_array), 1)


def _parsed(stored: bytes) -> Any:
    return msgpack.unpackb(zlib.decompress(stored), ext_hook=_parsed_array)


def _packed_array(array: Any) -> msgpack.ExtType:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return msgpack.ExtType(0, file.getvalue())


def _parsed_array(code: int, stored: bytes) -> Any:
    return np.load(io.BytesIO(stored), allow_pickle=False)
