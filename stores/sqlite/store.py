"""The store contract in SQL. Each method is one transaction, and each row carries the name of its test."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from sqlite3 import Connection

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
from tempocat.stores.sqlite.database import FORMAT, Database


class SqliteStore:
    def __init__(self, path: Path, name: str) -> None:
        self._test = name
        self._database = Database(path)
        self._reading = partial(self._database.transaction, "DEFERRED")
        self._writing = partial(self._database.transaction, "IMMEDIATE")

    def load(self, sessions: Sequence[str]) -> list[bytes | None]:
        with self._reading() as db:
            return [self._events(db, session) for session in sessions]

    def commit(self, commits: Sequence[Commit]) -> list[Receipt]:
        with self._writing() as db:
            versions = self._count(db, VERSIONS)
            snapshots = self._count(db, SNAPSHOTS)
            receipts = []
            for commit in commits:
                events = self._events(db, commit.session) or b""
                if applied := commit.fits(events) and commit.versions >= versions:
                    db.execute(
                        "INSERT INTO sessions VALUES (?, ?, ?, ?)"
                        " ON CONFLICT (test, id) DO UPDATE SET due = excluded.due, events = excluded.events",
                        (self._test, commit.session, commit.due, events + commit.events),
                    )
                    self._append(db, CHANGE_LOGS[shard_of(commit.session)], commit.record)
                receipts.append(Receipt(applied, snapshots))
            return receipts

    def read(self, spans: Sequence[Span]) -> list[list[bytes]]:
        with self._reading() as db:
            return [
                [b""] * (min(self._first(db, span.series), span.stop) - span.start) + self._kept(db, span)
                for span in spans
            ]

    def count(self, series: str) -> int:
        with self._reading() as db:
            return self._count(db, series)

    def activity(self) -> int:
        with self._reading() as db:
            return sum(self._count(db, series) for series in SERIES)

    def publish(self, position: int, snapshot: bytes, version: bytes | None) -> bool:
        with self._writing() as db:
            if self._count(db, SNAPSHOTS) != position:
                return False
            self._append(db, SNAPSHOTS, snapshot)
            if version is not None:
                self._append(db, VERSIONS, version)
            return True

    def lease(self, holder: str, seconds: float) -> bool:
        with self._writing() as db:
            now = _now(db)
            taken = db.execute(
                "INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT (test)"
                " DO UPDATE SET holder = excluded.holder, until = excluded.until"
                " WHERE holder = excluded.holder OR until <= ?",
                (self._test, holder, now + seconds, now),
            )
            return taken.rowcount == 1

    def overdue(self, now: float, limit: int) -> list[str]:
        with self._reading() as db:
            rows = db.execute("SELECT id FROM sessions WHERE test = ? AND due <= ? LIMIT ?", (self._test, now, limit))
            return [session for (session,) in rows]

    def sessions(self) -> Iterator[str]:
        with self._reading() as db:
            rows = db.execute("SELECT id FROM sessions WHERE test = ?", (self._test,))
            return iter([key for (key,) in rows if not is_person_record(key)])

    def get(self, name: str) -> bytes | None:
        with self._reading() as db:
            row = db.execute("SELECT value FROM blobs WHERE test = ? AND name = ?", (self._test, name)).fetchone()
            return row[0] if row else None

    def put(self, name: str, value: bytes, *, replace: bool = True) -> bool:
        statement = f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO blobs VALUES (?, ?, ?)"
        with self._writing() as db:
            return db.execute(statement, (self._test, name, value)).rowcount == 1

    def remove(self, sessions: Sequence[str]) -> None:
        with self._writing() as db:
            db.executemany(
                "DELETE FROM sessions WHERE test = ? AND id = ?", ((self._test, session) for session in sessions)
            )
        self._database.empty_log()  # it still has copies of their pages

    def replace(self, replacements: Sequence[Replacement]) -> list[bool]:
        update = "UPDATE sessions SET events = ? WHERE test = ? AND id = ? AND events = ?"
        create = "INSERT OR IGNORE INTO sessions VALUES (?, ?, NULL, ?)"
        with self._writing() as db:
            applied = []
            for key, before, after in replacements:
                if before:
                    applied.append(db.execute(update, (after, self._test, key, before)).rowcount == 1)
                else:
                    applied.append(db.execute(create, (self._test, key, after)).rowcount == 1)
            return applied

    def keep(self, sessions: Mapping[str, bytes]) -> None:
        """For an archive: take in closed sessions, except where it has these events and more already."""
        with self._writing() as db:
            for session, events in sessions.items():
                if not (self._events(db, session) or b"").startswith(events):
                    db.execute("REPLACE INTO sessions VALUES (?, ?, NULL, ?)", (self._test, session, events))

    def extend(self, series: str, first: int, entries: Sequence[bytes]) -> None:
        """For an archive: take in a stretch of a series, except the entries that it has already."""
        with self._writing() as db:
            rows = ((self._test, series, position, entry) for position, entry in enumerate(entries, first))
            db.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?)", rows)

    def blank(self, series: str, position: int) -> None:
        with self._writing() as db:
            db.execute(
                "UPDATE entries SET entry = x'' WHERE test = ? AND series = ? AND position = ?",
                (self._test, series, position),
            )

    def trim(self, series: str, stop: int) -> None:
        with self._writing() as db:
            first = min(stop, self._count(db, series))
            if first > self._first(db, series):
                db.execute(
                    "DELETE FROM entries WHERE test = ? AND series = ? AND position < ?", (self._test, series, first)
                )
                db.execute("REPLACE INTO trims VALUES (?, ?, ?)", (self._test, series, first))

    def blobs(self) -> list[str]:
        with self._reading() as db:
            return [name for (name,) in db.execute("SELECT name FROM blobs WHERE test = ?", (self._test,))]

    def tests(self) -> set[str]:
        with self._reading() as db:
            return {name for (name,) in db.execute("SELECT DISTINCT test FROM entries")}

    def dump(self) -> Contents:
        test = (self._test,)
        with self._reading() as db:
            return Contents(
                sessions=dict(db.execute("SELECT id, events FROM sessions WHERE test = ?", test)),
                due=dict(db.execute("SELECT id, due FROM sessions WHERE test = ? AND due IS NOT NULL", test)),
                series={
                    name: Series(self._first(db, name), self._kept(db, Span(name, 0, self._count(db, name))))
                    for name in SERIES
                },
                blobs=dict(db.execute("SELECT name, value FROM blobs WHERE test = ?", test)),
            )

    def restore(self, contents: Contents) -> bool:
        test = self._test
        with self._writing() as db:
            for table in ("sessions", "entries", "trims", "blobs"):
                if db.execute(f"SELECT 1 FROM {table} WHERE test = ? LIMIT 1", (test,)).fetchone():
                    return False
            db.executemany(
                "INSERT INTO sessions VALUES (?, ?, ?, ?)",
                ((test, session, contents.due.get(session), events) for session, events in contents.sessions.items()),
            )
            db.executemany("INSERT INTO blobs VALUES (?, ?, ?)", ((test, *blob) for blob in contents.blobs.items()))
            for series, (first, entries) in contents.series.items():
                rows = ((test, series, position, entry) for position, entry in enumerate(entries, first))
                db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", rows)
                if first:
                    db.execute("INSERT INTO trims VALUES (?, ?, ?)", (test, series, first))
            return True

    def now(self) -> float:
        with self._reading() as db:
            return _now(db)

    def probe(self) -> None:
        with self._writing() as db:
            db.execute(f"PRAGMA user_version = {FORMAT}")  # it changes nothing, yet a page is written and synced

    def close(self) -> None:
        self._database.close()

    def _events(self, db: Connection, session: str) -> bytes | None:
        row = db.execute("SELECT events FROM sessions WHERE test = ? AND id = ?", (self._test, session)).fetchone()
        return row[0] if row else None

    def _first(self, db: Connection, series: str) -> int:
        row = db.execute("SELECT first FROM trims WHERE test = ? AND series = ?", (self._test, series)).fetchone()
        return row[0] if row else 0

    def _count(self, db: Connection, series: str) -> int:
        (last,) = db.execute(
            "SELECT max(position) FROM entries WHERE test = ? AND series = ?", (self._test, series)
        ).fetchone()
        return self._first(db, series) if last is None else last + 1

    def _kept(self, db: Connection, span: Span) -> list[bytes]:
        rows = db.execute(
            "SELECT entry FROM entries WHERE test = ? AND series = ? AND position >= ? AND position < ?"
            " ORDER BY position",
            (self._test, *span),
        )
        return [entry for (entry,) in rows]

    def _append(self, db: Connection, series: str, entry: bytes) -> None:
        db.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (self._test, series, self._count(db, series), entry))


def _now(db: Connection) -> float:
    """Unix seconds, to the millisecond."""
    return float(db.execute("SELECT (julianday('now') - julianday('1970-01-01')) * 86400").fetchone()[0])
