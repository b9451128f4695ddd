"""The contract that every store keeps. A store moves bytes and knows no psychometrics.

For one named test it holds:

- **Sessions.** Each is its own append-only log of events, and the source of truth about that attempt.
- **Person records**, for those who have come back. They lie among the sessions, under attempt 0: `load`, `replace`,
  `remove` and `dump` treat them alike, and `sessions` leaves them out.
- **Change logs**, one for each shard: a short change record for every commit, in commit order. Maintenance reads them
  to update the statistics.
- **Snapshots** and **versions**: two immutable, numbered series, published together.
- **Blobs**: a few named values that may be overwritten, such as maintenance's checkpoint.

Every method is safe from any thread, is atomic, and is durable once it returns: a failover takes back neither
what it wrote nor the sessions, entries and blobs that it read. It raises `StoreUnavailableError` when the store does
not answer, and `StoreError` when the test that was opened is gone. It lets no backend exception out.
"""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple, Protocol

SHARDS = 16
CHANGE_LOGS = tuple(f"feed-{shard:x}" for shard in range(SHARDS))
SNAPSHOTS = "snapshots"
VERSIONS = "versions"
SERIES = (*CHANGE_LOGS, SNAPSHOTS, VERSIONS)
PLACED_ON_PURPOSE = "placed-on-purpose"
"""A blob set by a restore, a move or `force`: workers that served another test at this address may join it."""


def shard_of(session: str) -> int:
    """A session id begins with its shard, as one hexadecimal digit."""
    return int(session[0], 16)


def is_person_record(key: str) -> bool:
    """Whether a key among the sessions is that of a person's record."""
    return key.endswith("-0")


def mark_of(version: bytes) -> bytes:
    """A short hash that identifies a stored bank version."""
    return blake2b(version, digest_size=8).digest()


class Commit(NamedTuple):
    """A compare-and-set that appends to one session."""

    session: str
    length: int
    """The bytes that the session held when `events` was decided: 0 to create it."""
    events: bytes
    """Appended to the session."""
    record: bytes
    """Appended to the change log of the session's shard."""
    due: float | None
    """When the session counts as abandoned, in Unix seconds; None once it is closed."""
    versions: int
    """How many bank versions the writer knew of."""
    mark: bytes = b""
    """The `mark_of` the last of them. A store that can lose writes raises `LostWritesError` if it has lost that one."""
    tail: bytes = b""
    """What the session must end with. One that was erased or lost, and written anew, may have its old length again."""

    def fits(self, events: bytes) -> bool:
        """Whether a session with these stored events is as the writer loaded it."""
        return len(events) == self.length and events.endswith(self.tail)


class Receipt(NamedTuple):
    applied: bool
    """False, with nothing written, if the commit did not fit the session or the writer had missed a bank version.

    A commit that is sent twice therefore lands once.
    """
    snapshots: int
    """How many snapshots have been published, which is how a worker learns of a new one."""


class Span(NamedTuple):
    """Positions in one of the `SERIES`, counted from 0: from `start` up to but not including `stop`."""

    series: str
    start: int
    stop: int


class Store(Protocol):
    def load(self, sessions: Sequence[str]) -> list[bytes | None]:
        """Each session's events so far, or None for an unknown one."""

    def commit(self, commits: Sequence[Commit]) -> list[Receipt]:
        """For each in turn, all or nothing: extend its session, add to the change log, and set when it is due.

        Together they cost one round trip and one sync, and are not atomic.
        """

    def read(self, spans: Sequence[Span]) -> list[list[bytes]]:
        """The entries of each span, as far as they exist."""

    def count(self, series: str) -> int:
        """How many entries a series has ever had."""

    def activity(self) -> int:
        """A number that changes with every commit and publication. It is cheap enough to ask for every second."""

    def publish(self, position: int, snapshot: bytes, version: bytes | None) -> bool:
        """Append a snapshot, and with it any new version, only if it lands at `position`. Tells every shard."""

    def lease(self, holder: str, seconds: float) -> bool:
        """Take the maintenance lease if it is free or has lapsed, or renew it. Asking for 0 seconds releases it."""

    def overdue(self, now: float, limit: int) -> list[str]:
        """Up to `limit` open sessions that were due at or before `now`."""

    def sessions(self) -> Iterator[str]:
        """Every session's id, once, in no set order."""

    def get(self, name: str) -> bytes | None:
        """A blob, or None if there is none of that name."""

    def put(self, name: str, value: bytes, *, replace: bool = True) -> bool:
        """Set a blob, and say whether it was set: without `replace`, one that exists is left alone."""

    def now(self) -> float:
        """The store's own clock, in Unix seconds: the one time that all workers can agree on."""

    def probe(self) -> None:
        """Raise `StoreError` unless a commit could be stored now, in the test that was opened. It changes nothing."""

    def close(self) -> None: ...


class Series(NamedTuple):
    first: int
    """The position of the first entry: those before it were trimmed."""
    entries: list[bytes]


class Contents(NamedTuple):
    """All that a store holds of one test, except the lease."""

    sessions: dict[str, bytes]
    due: dict[str, float]
    """Open sessions only."""
    series: dict[str, Series]
    """One for each name in `SERIES`."""
    blobs: dict[str, bytes]


class Replacement(NamedTuple):
    session: str
    before: bytes
    after: bytes


class MaintainableStore(Store, Protocol):
    """What erasing, archiving and backing up need besides. Positions never shift: a lost entry reads as `b""`."""

    def remove(self, sessions: Sequence[str]) -> None:
        """Delete these sessions, each atomically, passing over unknown ones. Their change records stay."""

    def replace(self, replacements: Sequence[Replacement]) -> list[bool]:
        """Rewrite closed sessions or person records, each atomically and only if it still holds `before`.

        An empty `before` creates one that does not exist. No change record is added.
        """

    def blank(self, series: str, position: int) -> None:
        """Empty one entry, if it exists."""

    def trim(self, series: str, stop: int) -> None:
        """Free the entries that exist before position `stop`."""

    def blobs(self) -> list[str]:
        """The names of the blobs, in no set order."""

    def tests(self) -> set[str]:
        """The name of every test that has been published at this store's address."""

    def dump(self) -> Contents:
        """A copy that is safe to take while the test runs.

        A session agrees with its change log. The blobs are no newer than the change logs, and the snapshots and
        versions no older.
        """

    def restore(self, contents: Contents) -> bool:
        """Load a dump, unless the store already holds something of this test. If interrupted, it can be run again."""
