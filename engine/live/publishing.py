"""Publishing bank versions and snapshots, and following those that other workers publish.

A snapshot holds the selection state that sessions use, and says how much of the change logs it was computed from.
Every version is published together with a snapshot, and only if no other has come first, so all workers see one
sequence.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace

from tempocat.bank.items import Item
from tempocat.engine.formats.snapshots import pack_snapshot, parse_snapshot
from tempocat.engine.formats.versions import pack_version, parse_version
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.engine.versions.snapshot import BLANK, BankSnapshot, Snapshot
from tempocat.errors import StoreError
from tempocat.stores.protocol import SNAPSHOTS, VERSIONS, Span, Store, mark_of

_ALL = 2**31


class Publisher:
    """A worker's copy of what has been published. Safe from any thread."""

    version_history: VersionHistory
    view: BankSnapshot
    """Both exist once `snapshots` is above 0."""

    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store = store
        self._clock = clock
        self.lock = threading.RLock()
        self.snapshots = 0
        self._last = b""
        self.restarts = 0
        """How often it has started over, with a new version history, because the store had lost what it knew."""

    def refresh(self, snapshots: int | None = None) -> None:
        """Catch up with so many snapshots, or with all that the store has."""
        if snapshots is not None and snapshots <= self.snapshots:
            return None
        count = self._store.count(SNAPSHOTS) if snapshots is None else snapshots
        with self.lock:
            if count == self.snapshots:
                return None
            known = len(self.version_history.versions) if self.snapshots else 0
            newest = Span(SNAPSHOTS, max(count - 1, 0), count)
            own, last, versions = self._store.read([self._own_span(), newest, Span(VERSIONS, known, _ALL)])
            if self._is_lost(own):
                return self.start_over()
            if count > self.snapshots:  # or else another thread has gone further
                return self._adopt(count, last[0], versions) if any(last) else self.refresh()  # archived, or lost
        return None

    def known_item(self, item: str) -> Item:
        """The item with this id. Only an id that is new to this worker costs a read. Raises `UnknownItemError`."""
        if not (isinstance(item, str) and item in self.version_history.pool.numbers):
            self.refresh()
        return self.version_history.pool[item]

    def verify(self) -> bool:
        """Whether the store still has this worker's last snapshot. If it has lost it, this copy starts over."""
        with self.lock:
            if lost := self._is_lost(self._store.read([self._own_span()])[0]):
                self.start_over()
            return not lost

    def start_over(self) -> None:
        """Discard this copy and read it again, after the store has lost writes."""
        with self.lock:
            fresh = Publisher(self._store, self._clock)
            fresh.refresh()
            if not fresh.snapshots:
                raise StoreError("the store no longer holds this test: restore it from a backup")
            logging.getLogger("tempocat").warning("The store has lost its last writes. Going on from what it has.")
            self.version_history, self.view, self.snapshots = fresh.version_history, fresh.view, fresh.snapshots
            self._last = fresh._last
            self.restarts = self.restarts + 1

    def publish(self, position: int, snapshot: Snapshot, version: Version | None) -> bool:
        """False if another snapshot has taken this position, or the one before has been lost."""
        with self.lock:
            if not self.verify():
                return False
            version = version and replace(version, at=self._clock())
            packed = pack_snapshot(snapshot)
            added = pack_version(version) if version else None
            if published := self._store.publish(position, packed, added):
                self._adopt(position + 1, packed, [added] if added else [], version)
            return published

    def amend(self, change: Callable[[VersionHistory | None], Version | None]) -> bool:
        """Publish the version that `change` makes of the latest history, if any. A lost race calls it again."""
        while True:
            with self.lock:
                self.refresh()
                known = len(self.version_history.versions) if self.snapshots else 0
                restarts = self.restarts
            # Outside the lock, since it may be slow.
            version = change(self.version_history if known else None)
            if version is None:
                return False
            while True:
                with self.lock:
                    self.refresh()
                    last = self.view.snapshot if self.snapshots else BLANK
                    if (last.selection_state.versions, self.restarts) != (known, restarts):
                        break
                    snapshot = last._replace(selection_state=last.selection_state._replace(versions=known + 1))
                    if self.publish(self.snapshots, snapshot, version):
                        return True

    def _own_span(self) -> Span:
        return Span(SNAPSHOTS, max(self.snapshots - 1, 0), self.snapshots)

    def _is_lost(self, own: list[bytes]) -> bool:
        """Whether the store has neither kept nor archived the last snapshot that this worker took in."""
        return bool(self.snapshots) and own not in ([self._last], [b""])

    def _adopt(self, snapshots: int, last: bytes, versions: list[bytes], own: Version | None = None) -> None:
        """`versions` are those that this worker lacks, as stored. One that it published itself need not be parsed."""
        snapshot = parse_snapshot(last)
        known = len(self.version_history.versions) if self.snapshots else 0
        versions = versions[: snapshot.selection_state.versions - known]
        for number, version in enumerate([own] if own else [parse_version(row) for row in versions]):
            if self.snapshots or number:
                self.version_history.apply(version)
            else:
                self.version_history = VersionHistory(version)
        if versions:
            self.view = BankSnapshot(snapshots - 1, snapshot, self.version_history.pool.rank(), mark_of(versions[-1]))
        else:
            self.view = self.view._replace(number=snapshots - 1, snapshot=snapshot)
        self.snapshots, self._last = snapshots, last
