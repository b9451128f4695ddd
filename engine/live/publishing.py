"""Bank versions and snapshots on their way to and from the store.

A snapshot holds the selection state that sessions use, and says which stretch of the log it was folded from.
Every version
is published together with a snapshot, and only if no other has come first, so all workers see one sequence.
"""

import logging
import secrets
import threading
import zlib
from collections.abc import Callable
from dataclasses import MISSING, fields, replace
from typing import Any, NamedTuple

import msgpack
import numpy as np

from tempocat.bank.items import Item
from tempocat.bank.pool import Tables
from tempocat.compiled import Records
from tempocat.engine.cat.state import CANDIDATE, SelectionState
from tempocat.engine.config.schema import Config
from tempocat.engine.config.toml import validated
from tempocat.engine.session.events import FORMAT, check_format
from tempocat.engine.versions.history import FileDiff, ItemCorrection, Version, VersionHistory
from tempocat.errors import StoreError
from tempocat.stores.protocol import SHARDS, SNAPSHOTS, VERSIONS, Span, Store, mark_of

_CANDIDATE_IN_FORMAT_1 = np.dtype(CANDIDATE.descr[:8])  # up to `waiting`: routing knew of no guessing
_REVIEWS_IN_FORMAT_1 = ("First calibration", "The weight on time")
_DEFAULTS: dict[str, Any] = {
    field.name: {} if field.default is MISSING else field.default for field in fields(Item) if field.compare
}
_ALL = 2**31
MOVED = b"moved"
"""Published as a last snapshot and version, it stops every commit, and every worker that then asks why."""
ROLE = "role"
"""The blob that marks a SQLite file as a "backup" or an "archive", on which no test may run."""


class Snapshot(NamedTuple):
    selection_state: SelectionState
    basis: int
    """How many versions the statistics had taken in."""
    cursors: tuple[int, ...]
    """How many notes of each feed it had folded."""

    def packed(self) -> bytes:
        versions, eligibility, candidates = self.selection_state
        arrays = zlib.compress(eligibility.tobytes(), 1), candidates.tobytes()
        return msgpack.packb((FORMAT, versions, self.basis, self.cursors, *arrays))

    @classmethod
    def parse(cls, stored: bytes) -> "Snapshot":
        if stored == MOVED:
            raise StoreError("this test has been moved to another store: open that one")
        found, *rest = msgpack.unpackb(stored, use_list=False)
        check_format(found)
        versions, basis, cursors, eligibility, candidates = rest
        chances = np.frombuffer(bytearray(zlib.decompress(eligibility)), np.uint8)
        return cls(SelectionState(versions, chances, _parse_candidates(candidates, found)), basis, cursors)


BLANK = Snapshot(SelectionState(0, np.zeros(0, np.uint8), np.zeros(0, CANDIDATE)), 0, (0,) * SHARDS)


class BankSnapshot(NamedTuple):
    """The test as of one snapshot."""

    number: int
    snapshot: Snapshot
    tables: Tables
    mark: bytes = b""
    """Of its last version."""


class Publisher:
    """A worker's copy of what has been published. Safe from any thread."""

    version_history: VersionHistory
    view: BankSnapshot
    """Both exist once `snapshots` is above 0."""

    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store, self._clock, self.lock = store, clock, threading.RLock()
        self.snapshots, self._last = 0, b""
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

    def start_over(self) -> None:
        """Forget everything, and take up what the store has."""
        with self.lock:
            fresh = Publisher(self._store, self._clock)
            fresh.refresh()
            if not fresh.snapshots:
                raise StoreError("the store no longer holds this test: restore it from a backup")
            logging.getLogger("tempocat").warning("The store has lost its last writes. Going on from what it has.")
            self.version_history, self.view, self.snapshots = fresh.version_history, fresh.view, fresh.snapshots
            self._last, self.restarts = fresh._last, self.restarts + 1

    def publish(self, position: int, snapshot: Snapshot, version: Version | None) -> bool:
        """False if another snapshot has taken this position, or the one before has been lost."""
        with self.lock:
            if self._is_lost(self._store.read([self._own_span()])[0]):
                self.start_over()
                return False
            version = version and replace(version, at=self._clock())
            packed, added = snapshot.packed(), _packed_version(version) if version else None
            if published := self._store.publish(position, packed, added):
                self._adopt(position + 1, packed, [added] if added else [], version)
            return published

    def amend(self, change: Callable[[VersionHistory | None], Version | None]) -> bool:
        """Publish the version that `change` makes of the latest version history, if it makes one. It may be
        asked again."""
        while True:
            with self.lock:
                self.refresh()
                known, restarts = len(self.version_history.versions) if self.snapshots else 0, self.restarts
            version = change(
                self.version_history if known else None
            )  # it may be slow, so snapshots are not held up for it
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
        snapshot, known = Snapshot.parse(last), len(self.version_history.versions) if self.snapshots else 0
        versions = versions[: snapshot.selection_state.versions - known]
        for number, version in enumerate([own] if own else [_parse_version(row) for row in versions]):
            if self.snapshots or number:
                self.version_history.apply(version)
            else:
                self.version_history = VersionHistory(version)
        news = (self.version_history.pool.rank(), mark_of(versions[-1])) if versions else self.view[2:]
        self.view = BankSnapshot(snapshots - 1, snapshot, *news)
        self.snapshots, self._last = snapshots, last


def _parse_candidates(stored: bytes, found: int) -> Records:
    if found > 1:
        return np.frombuffer(bytearray(stored), CANDIDATE)
    earlier = np.frombuffer(stored, _CANDIDATE_IN_FORMAT_1)
    candidates = np.zeros(len(earlier), CANDIDATE)
    candidates[list(earlier.dtype.names or ())] = earlier
    return candidates


def plain(item: Item) -> dict[str, Any]:
    """The fields that are not at their defaults."""
    return {name: value for name, default in _DEFAULTS.items() if (value := getattr(item, name)) != default}


def _packed_version(version: Version) -> bytes:
    file_diff = version.file_diff
    rows = None if file_diff is None or file_diff.rows is version.items else [plain(item) for item in file_diff.rows]
    return msgpack.packb(
        {
            "format": FORMAT,
            "at": version.at,
            "nonce": secrets.token_bytes(8),  # a test begun afresh from the same files must have other marks
            "reason": version.reason,
            "items": [plain(item) for item in version.items],
            "withdrawn": version.withdrawn,
            "config": version.config and version.config.published(),
            "filing": file_diff and (file_diff.digest, rows, file_diff.removed),
            "corrections": version.corrections,
            "time": (version.time_declared, version.time_borne_out),
        },
        default=_builtin,
    )


def _parse_version(stored: bytes) -> Version:
    record = msgpack.unpackb(stored, use_list=False)
    check_format(record["format"])
    items, file_diff = [Item(**row) for row in record["items"]], None
    if record["filing"]:
        digest, rows, removed = record["filing"]
        file_diff = FileDiff(digest, items if rows is None else [Item(**row) for row in rows], removed)
    config = record["config"] and validated(Config, record["config"], "the store's config")
    corrections = [ItemCorrection(*row) for row in record["corrections"]]
    time = record.get("time") or (None, record["reason"].startswith(_REVIEWS_IN_FORMAT_1))
    return Version(record["reason"], items, record["withdrawn"], config, file_diff, record["at"], corrections, *time)


def _builtin(value: Any) -> Any:
    """Items that users build may hold numpy's numbers, and any mapping."""
    return value.item() if isinstance(value, np.generic) else dict(value)
