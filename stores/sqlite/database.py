"""The SQLite file: its format, and transactions on it that are safe across threads, processes and forks."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.forking import Layer, guard_forks
from tempocat.stores.sqlite.files import StoreFiles

APPLICATION_ID = int.from_bytes(b"TCAT")
FORMAT = 1
PATIENCE = 5.0
"""Seconds to wait for another thread, and then for another process."""
_CHECKPOINT_WAIT = 0.05  # seconds at a time, since writers wait while a checkpoint does

_SCHEMA = (
    "CREATE TABLE sessions (test TEXT, id TEXT, due REAL, events BLOB NOT NULL, PRIMARY KEY (test, id))",
    "CREATE INDEX open_sessions ON sessions (test, due) WHERE due IS NOT NULL",
    "CREATE TABLE entries (test TEXT, series TEXT, position INTEGER, entry BLOB, PRIMARY KEY (test, series, position))",
    "CREATE TABLE trims (test TEXT, series TEXT, first INTEGER NOT NULL, PRIMARY KEY (test, series))",
    "CREATE TABLE blobs (test TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (test, name))",
    "CREATE TABLE leases (test TEXT PRIMARY KEY, holder TEXT NOT NULL, until REAL NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_PASSING = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PROTOCOL}
_creating = threading.Lock()


class Database:
    """One connection, which threads take in turn: SQLite admits one writer at a time in any case."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._files = StoreFiles(self.path)
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        # A child inherits SQLite's record of the file's locks but not the locks, even for connections that it opens
        # later ("How To Corrupt An SQLite Database File"). So this one closes before a fork, and reopens when needed.
        guard_forks(self, Layer.STORE, [self._lock], before=Database._disconnect)
        with _creating:
            self._files.create()  # under the lock, so that no thread connects before the new file is closed
        with self.transaction("DEFERRED"):
            pass  # an unusable file is refused now, not at the first examinee

    @contextmanager
    def transaction(self, kind: Literal["DEFERRED", "IMMEDIATE"]) -> Iterator[sqlite3.Connection]:
        """`DEFERRED` to read, `IMMEDIATE` to write. It commits on the way out, or rolls back on an exception.

        A write counts only if it went to the files that are at the store's path. Reading goes on without them, so
        that a backup can still save the test.
        """
        with self._connected() as connection:
            if kind == "IMMEDIATE":
                self._check_files()
            with connection:
                connection.execute(f"BEGIN {kind}")
                yield connection
            if kind == "IMMEDIATE":
                self._check_files()

    def empty_log(self) -> None:
        """Move the write-ahead log into the database and cut it to nothing, so that no old copy of a page is left.

        Raises `StoreUnavailableError` if a reader keeps using it.
        """
        deadline = time.monotonic() + PATIENCE
        while True:
            with self._connected() as connection:
                connection.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT * 1000:.0f}")
                try:
                    busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                finally:
                    connection.execute(f"PRAGMA busy_timeout = {PATIENCE * 1000:.0f}")
            if not busy:
                return
            if time.monotonic() > deadline:
                raise StoreUnavailableError(
                    f"What was removed is still in {self.path}-wal, because another connection is in the middle of"
                    " reading the store. Run this again once that has finished"
                )
            time.sleep(_CHECKPOINT_WAIT)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """This thread's turn at the connection, with SQLite's errors as the store's own."""
        if not self._lock.acquire(timeout=PATIENCE):
            raise StoreUnavailableError(f"The store {self.path} is busy")
        try:
            self._connection = self._connection or self._connect()
            yield self._connection
        except sqlite3.Error as error:
            if _code(error) in _PASSING:
                raise StoreUnavailableError(f"The store {self.path} is unavailable: {error}") from error
            advice = ". It must be a file, in a folder that exists" if _code(error) == sqlite3.SQLITE_CANTOPEN else ""
            raise StoreError(f"Cannot use {self.path} as a store: {error}{advice}") from error
        finally:
            self._lock.release()

    def _check_files(self) -> None:
        if lost := self._files.lost():
            raise StoreError(
                f"The store's file {lost} has been deleted, moved or replaced, so nothing more can be stored. Put it"
                " back, or back the test up through this worker before you stop it, and restore that"
            )

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
            self._files.note_closed()

    def _connect(self) -> sqlite3.Connection:
        self._check_files()  # or a reconnection, as after a fork, would make an empty store in place of a lost one
        connection = sqlite3.connect(self.path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            new = self._is_new(connection)  # before any write, so that a stranger's file is left as it was
            self._files.make_private()
            _use_write_ahead_log(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache
            connection.execute("PRAGMA secure_delete = ON")
            if new:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    if self._is_new(connection):  # another process may have got there first
                        for statement in _SCHEMA:
                            connection.execute(statement)
            self._is_new(connection)  # a read, which opens the log
            self._files.note_opened()
            on_failure.pop_all()
        return connection

    def _is_new(self, connection: sqlite3.Connection) -> bool:
        """Whether the file is empty. If it is neither that nor ours, `StoreError`."""
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application == version == tables == 0:
            return True
        if application != APPLICATION_ID:
            raise StoreError(f"Cannot use {self.path} as a store: it is another program's database")
        if version != FORMAT:
            raise StoreError(f"The store {self.path} has format {version}, and this tempocat reads format {FORMAT}")
        return False


def _code(error: sqlite3.Error) -> int:
    """The primary result code: the low byte of the extended one, which errors raised by Python itself lack."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Switching modes upgrades a read lock, and there SQLite reports a rival at once instead of waiting for it."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


guard_forks(Database, Layer.STORE, [_creating])
