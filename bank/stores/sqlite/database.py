"""The SQLite file: its format, and transactions on it that are safe across threads, processes and forks."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal
from weakref import WeakSet

from tempocat.errors import StoreError, StoreUnavailableError

APPLICATION_ID = int.from_bytes(b"TCAT")
FORMAT = 1
PATIENCE = 5.0
"""Seconds to wait for another thread, and then for another process."""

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


class Database:
    """One connection, which threads take in turn: SQLite admits one writer at a time in any case."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        with _forking:
            _databases.add(self)
        with self.transaction("DEFERRED"):
            pass  # an unusable file is refused now, not at the first examinee

    @contextmanager
    def transaction(self, kind: Literal["DEFERRED", "IMMEDIATE"]) -> Iterator[sqlite3.Connection]:
        """`DEFERRED` to read, `IMMEDIATE` to write. It commits on the way out, or rolls back on an exception."""
        if not self._lock.acquire(timeout=PATIENCE):
            raise StoreUnavailableError(f"The store {self.path} is busy")
        try:
            self._connection = self._connection or self._connect()
            with self._connection as connection:
                connection.execute(f"BEGIN {kind}")
                yield connection
        except sqlite3.Error as error:
            if _code(error) in _PASSING:
                raise StoreUnavailableError(f"The store {self.path} is unavailable: {error}") from error
            advice = ". It must be a file, in a folder that exists" if _code(error) == sqlite3.SQLITE_CANTOPEN else ""
            raise StoreError(f"Cannot use {self.path} as a store: {error}{advice}") from error
        finally:
            self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            new = self._is_new(connection)  # before any write, so that a stranger's file is left as it was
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


# A child inherits SQLite's record of the file's locks but not the locks, even for connections that it opens later
# ("How To Corrupt An SQLite Database File"). So every connection closes before a fork and reopens when next needed.
_databases: WeakSet[Database] = WeakSet()
_forking = threading.Lock()


def _before_fork() -> None:
    _forking.acquire()
    for database in _databases:
        database._lock.acquire()
        database._disconnect()


def _after_fork() -> None:
    for database in _databases:
        database._lock.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
