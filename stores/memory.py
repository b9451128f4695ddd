"""A store in this process's memory, for simulation and tests. Nothing outlives it."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, islice

from tempocat.stores.protocol import (
    CHANGE_LOGS,
    SERIES,
    SNAPSHOTS,
    VERSIONS,
    Commit,
    Contents,
    Receipt,
    Replacement,
    Series,
    Span,
    is_person_record,
    shard_of,
)


class MemoryStore:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[str, bytes] = {}
        self._due: dict[str, float] = {}
        self._series: defaultdict[str, list[bytes]] = defaultdict(list)
        self._first = dict.fromkeys(SERIES, 0)
        self._blobs: dict[str, bytes] = {}
        self._holder, self._held_until = "", 0.0

    def load(self, sessions: Sequence[str]) -> list[bytes | None]:
        return [self._sessions.get(session) for session in sessions]

    def commit(self, commits: Sequence[Commit]) -> list[Receipt]:
        receipts = []
        with self._lock:
            for commit in commits:
                events = self._sessions.get(commit.session, b"")
                applied = commit.fits(events) and commit.versions >= len(self._series[VERSIONS])
                if applied:
                    self._sessions[commit.session] = events + commit.events
                    self._series[CHANGE_LOGS[shard_of(commit.session)]].append(commit.record)
                    if commit.due is None:
                        self._due.pop(commit.session, None)
                    else:
                        self._due[commit.session] = commit.due
                receipts.append(Receipt(applied, len(self._series[SNAPSHOTS])))
        return receipts

    def read(self, spans: Sequence[Span]) -> list[list[bytes]]:
        with self._lock:
            return [self._series[series][start:stop] for series, start, stop in spans]

    def count(self, series: str) -> int:
        with self._lock:
            return len(self._series[series])

    def activity(self) -> int:
        return sum(map(self.count, SERIES))

    def publish(self, position: int, snapshot: bytes, version: bytes | None) -> bool:
        with self._lock:
            if len(self._series[SNAPSHOTS]) != position:
                return False
            self._series[SNAPSHOTS].append(snapshot)
            if version is not None:
                self._series[VERSIONS].append(version)
            return True

    def lease(self, holder: str, seconds: float) -> bool:
        with self._lock:
            now = time.monotonic()
            if holder != self._holder and now < self._held_until:
                return False
            self._holder = holder
            self._held_until = now + seconds
            return True

    def overdue(self, now: float, limit: int) -> list[str]:
        with self._lock:
            return list(islice((session for session, due in self._due.items() if due <= now), limit))

    def sessions(self) -> Iterator[str]:
        with self._lock:
            return iter([key for key in self._sessions if not is_person_record(key)])

    def get(self, name: str) -> bytes | None:
        return self._blobs.get(name)

    def put(self, name: str, value: bytes, *, replace: bool = True) -> bool:
        with self._lock:
            if not replace and name in self._blobs:
                return False
            self._blobs[name] = value
            return True

    def remove(self, sessions: Sequence[str]) -> None:
        with self._lock:
            for session in sessions:
                self._sessions.pop(session, None)
                self._due.pop(session, None)

    def replace(self, replacements: Sequence[Replacement]) -> list[bool]:
        with self._lock:
            applied = [self._sessions.get(session, b"") == before for session, before, _ in replacements]
            self._sessions.update((session, after) for session, _, after in compress(replacements, applied))
            return applied

    def blank(self, series: str, position: int) -> None:
        with self._lock:
            if position < len(self._series[series]):
                self._series[series][position] = b""

    def trim(self, series: str, stop: int) -> None:
        with self._lock:
            for position in range(self._first[series], min(stop, len(self._series[series]))):
                self._series[series][position] = b""
                self._first[series] = position + 1

    def blobs(self) -> list[str]:
        with self._lock:
            return list(self._blobs)

    def tests(self) -> set[str]:
        return set()  # it has no address, and its one test no name

    def dump(self) -> Contents:
        with self._lock:
            series = {name: Series(first, self._series[name][first:]) for name, first in self._first.items()}
            return Contents(dict(self._sessions), dict(self._due), series, dict(self._blobs))

    def restore(self, contents: Contents) -> bool:
        with self._lock:
            if self._sessions or self._blobs or any(self._series.values()):
                return False
            self._sessions, self._due, self._blobs = dict(contents.sessions), dict(contents.due), dict(contents.blobs)
            for name, (first, entries) in contents.series.items():
                self._first[name] = first
                self._series[name] = [b""] * first + entries
            return True

    def now(self) -> float:
        return time.time()

    def probe(self) -> None:
        pass

    def close(self) -> None:
        pass
