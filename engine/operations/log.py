"""Reading all of a test's sessions, from its store and its archive as one. Reading writes nothing to either."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import starmap
from pathlib import Path
from typing import Self

from tempocat.bank.progress import Progress
from tempocat.engine.config.schema import Config, ConfigSource, Exam, read_config
from tempocat.engine.formats.blobs import (
    ARCHIVE_CHECKPOINT,
    ARCHIVE_IN_USE,
    ARCHIVE_PATH,
    ARCHIVE_ROLE,
    BACKUP_ROLE,
    ROLE,
)
from tempocat.engine.formats.event_tables import EventTable
from tempocat.engine.formats.events import is_archived, parse_history
from tempocat.engine.formats.snapshots import MOVED, parse_snapshot
from tempocat.engine.live.attempts import Attempts
from tempocat.engine.live.opening import default_store
from tempocat.engine.live.persons import Spellings
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.session.arguments import check_person
from tempocat.engine.session.attempts import Attempt, growth_curve
from tempocat.engine.session.events import History, is_session_id
from tempocat.engine.session.views import Result, result_of
from tempocat.engine.versions.history import VersionHistory
from tempocat.errors import StoreError, UnknownSessionError
from tempocat.stores import open_store
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, VERSIONS, Contents, MaintainableStore, Series, Span, Store
from tempocat.stores.sqlite.store import SqliteStore

BATCH = 500
Address = str | Path


class Log:
    """A test's sessions and series. `archive` is where its archive is now, if not where it was made."""

    def __init__(
        self, store: MaintainableStore, archive: Address | None = None, publisher: Publisher | None = None
    ) -> None:
        self.store = store
        self._archive = archive
        self._publisher = publisher or Publisher(store, time.time)

    @classmethod
    @contextmanager
    def open(
        cls, config: ConfigSource | Exam, store: Address | None = None, archive: Address | None = None
    ) -> Iterator[Self]:
        """The log in a live store, a backup or an archive."""
        with existing(config, store) as opened:
            if opened.get(ROLE) == BACKUP_ROLE and store is not None:
                archive = archive or archive_beside(Path(store))
            yield cls(opened, archive)

    @property
    def version_history(self) -> VersionHistory:
        """Every version that has been published by now."""
        self._publisher.refresh()
        return self._publisher.version_history

    def batches(
        self, sessions: Sequence[str] | None = None, progress: Progress | None = None
    ) -> Iterator[list[History]]:
        """Every session by rising id, or those of `sessions` that exist, each as it stands when its batch is read."""
        for batch in in_batches(sorted(self.store.sessions()) if sessions is None else sessions, progress):
            yield [parse_history(session, events) for session, events in self.load(batch).items()]

    def histories(self, progress: Progress | None = None) -> Iterator[History]:
        """Every session by rising id, parsed one at a time. `version_history` is kept up with those yielded."""
        for batch in in_batches(sorted(self.store.sessions()), progress):
            stored = self.load(batch)
            self._publisher.refresh()
            yield from starmap(parse_history, stored.items())

    def event_tables(self, progress: Progress | None = None) -> Iterator[EventTable]:
        """Every session by rising id, a batch at a time."""
        batches = map(self.load, in_batches(sorted(self.store.sessions()), progress))
        return map(EventTable, filter(None, batches))  # a whole batch may have been erased since it was listed

    def results(self) -> Iterator[Result]:
        for batch in self.batches():
            version_history = self.version_history
            yield from (result_of(history, version_history) for history in batch)

    def result(self, session: str) -> Result:
        """A session's result. Raises `UnknownSessionError`."""
        if not (is_session_id(session) and (found := self.load([session]))):
            raise UnknownSessionError(f"there is no session {session!r:.80}")
        return result_of(parse_history(session, found[session]), self.version_history)

    def history(self, person: str) -> list[Attempt]:
        """The results of a person's closed attempts, oldest first, archived ones included."""
        check_person(person, 1)
        sessions = Attempts(self.store, self._publisher, Spellings(self.store), time.time).of_person(person)
        histories = [history for batch in self.batches(list(sessions)) for history in batch]
        return growth_curve(histories, self.version_history)

    def load(self, sessions: Sequence[str]) -> dict[str, bytes]:
        """The stored events of those of these sessions that exist, from the archive if need be."""
        return self._unarchived(loaded(self.store, sessions))

    def read(self, span: Span) -> list[bytes]:
        """A span's entries, from the archive if need be. One that has been erased is empty."""
        [entries] = self.store.read([span])
        if all(entries) or not self.archive_path:
            return entries
        with self.archive() as archive:
            [kept] = archive.read([span])
        return [entry or old for entry, old in zip(entries, kept, strict=False)] + entries[len(kept) :]

    def contents(self) -> Contents:
        """All of the test in memory, as if nothing had been archived."""
        sessions, due, series, blobs = copy_of(self.store)
        whole = {
            name: Series(0, self.read(Span(name, 0, first)) + entries) for name, (first, entries) in series.items()
        }
        blobs.pop(ARCHIVE_PATH, None)
        return Contents(self._unarchived(sessions), due, whole, blobs)

    @property
    def archive_path(self) -> Path | None:
        """Where the archive is, or None if nothing has been archived."""
        recorded = self.store.get(ARCHIVE_PATH)
        return None if recorded is None else Path(self._archive or recorded.decode()).resolve()

    @contextmanager
    def archive(self, path: Path | None = None) -> Iterator[SqliteStore]:
        """The test's archive, or the one at `path`. Raises `StoreError` if it is not there, or is another test's."""
        path = path or self.archive_path
        name = self.version_history.configs[-1].name
        if path is None or not path.is_file():
            raise StoreError(f"part of this test is in an archive, which is not at {path}: say where with `archive`")
        with closing(SqliteStore(path, name)) as archive:
            first = [Span(VERSIONS, 0, 1)]
            if archive.get(ROLE) != ARCHIVE_ROLE or archive.read(first) != self.store.read(first):
                raise StoreError(f"{path} is not an archive of this test")
            yield archive

    @contextmanager
    def writing_archive(self, path: Path | None = None) -> Iterator[tuple[SqliteStore, Callable[[], None]]]:
        """As `archive`, with a check that raises `StoreError` once another operation has turned to another archive.

        What was written before a check that passes reaches any archive that takes over. The last check is made here.
        """
        path = path or self.archive_path
        claim = str(path).encode()

        def check() -> None:
            if self.store.get(ARCHIVE_IN_USE) != claim:
                raise StoreError(f"another operation is writing to another archive than {path}: run this again")

        with self.archive(path) as archive:
            self.store.put(ARCHIVE_IN_USE, claim)
            yield archive, check
            check()

    def check_archive(self) -> None:
        """Raise `StoreError` now, before anything is written, if the test has an archive that is not at hand."""
        if self.archive_path:
            with self.archive():
                pass

    def _unarchived(self, sessions: dict[str, bytes]) -> dict[str, bytes]:
        if tombstones := [session for session, events in sessions.items() if is_archived(events)]:
            with self.archive() as archive:
                sessions |= (found := loaded(archive, tombstones))
            absent = [session for session in tombstones if session not in found]
            if lost := loaded(self.store, absent):  # the others have just been erased
                raise StoreError(f"the archive {self.archive_path} lacks session {min(lost)}: it is an old copy")
            for session in absent:
                del sessions[session]
        return sessions


def archive_beside(backup: Path) -> Path:
    return backup.with_name(f"{backup.name}.archive")


def settings_of(config: ConfigSource | Exam) -> Config:
    """The config alone, without reading the bank."""
    return config.config if isinstance(config, Exam) else read_config(config)[0]


@contextmanager
def existing(config: ConfigSource | Exam, address: Address | None) -> Iterator[MaintainableStore]:
    """A store that holds the test. A Redis that may lose it is accepted, so that the test can be got out."""
    name = settings_of(config).name
    address = default_store(config) if address is None else address
    with closing(open_store(address, name, create=False, reading=True)) as store:
        if not store.count(SNAPSHOTS):
            others = "".join(f", but one called {other!r}" for other in sorted(store.tests())[:1])
            raise StoreError(f"the store holds no test called {name!r}{others}")
        yield store


def copy_of(store: MaintainableStore) -> Contents:
    """A dump on which the test can go on, even if it was running or has been moved."""
    contents = store.dump()
    # The blobs are read first. Since then, the log after their checkpoint may have gone to a new archive.
    while any(contents.blobs.get(name) != store.get(name) for name in (ARCHIVE_CHECKPOINT, ARCHIVE_PATH)):
        contents = store.dump()
    series = contents.series
    if series[SNAPSHOTS].entries[-1] == MOVED:
        del series[SNAPSHOTS].entries[-1], series[VERSIONS].entries[-1]
    # The last snapshots may count records that came after their change log was read. Keep those positions empty.
    for change_log, cursor in zip(CHANGE_LOGS, parse_snapshot(series[SNAPSHOTS].entries[-1]).cursors, strict=True):
        first, entries = series[change_log]
        entries += [b""] * (cursor - first - len(entries))
    return contents


def loaded(store: Store, sessions: Sequence[str]) -> dict[str, bytes]:
    """The stored bytes of those of these sessions that exist."""
    return {session: events for session, events in zip(sessions, store.load(sessions), strict=True) if events}


def in_batches(sessions: Sequence[str], progress: Progress | None = None) -> Iterable[Sequence[str]]:
    """The sessions, `BATCH` at a time, reporting progress after each batch."""
    for start in range(0, len(sessions), BATCH):
        yield sessions[start : start + BATCH]
        if progress:
            progress(min(start + BATCH, len(sessions)), len(sessions))


def spans(series: str, start: int, stop: int) -> Iterable[Span]:
    """A long span cut into short ones, so that no read holds up the store."""
    step = 20 * BATCH if series in CHANGE_LOGS else BATCH
    return (Span(series, first, min(first + step, stop)) for first in range(start, stop, step))
