"""Copying a whole test: to a backup, from one, or to another store.

A backup is a SQLite store with two more blobs: its role, and digests of all the rest. If the test has an archive, a
copy of that lies beside it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from zipfile import is_zipfile

from tempocat.engine.config.schema import Config, ConfigSource, Exam
from tempocat.engine.formats.blobs import (
    ARCHIVE_PATH,
    ARCHIVE_ROLE,
    BACKUP_DIGESTS,
    BACKUP_ROLE,
    ROLE,
)
from tempocat.engine.formats.digests import archive_digest, contents_digest
from tempocat.engine.formats.events import is_archived, pack_events, parse_history
from tempocat.engine.formats.snapshots import MOVED
from tempocat.engine.live.opening import default_store
from tempocat.engine.live.origins import KnownOrigin
from tempocat.engine.operations.log import (
    Address,
    Log,
    archive_beside,
    copy_of,
    existing,
    in_batches,
    loaded,
    settings_of,
    spans,
)
from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.errors.paths import is_database
from tempocat.stores import open_store
from tempocat.stores.protocol import (
    PLACED_ON_PURPOSE,
    SERIES,
    SNAPSHOTS,
    VERSIONS,
    Contents,
    MaintainableStore,
    Series,
    Span,
    is_person_record,
)
from tempocat.stores.sqlite.store import SqliteStore


class _UnwritableError(StoreError):
    """A file for a copy cannot be made, which says nothing against the test."""


def back_up(log: Log, name: str, path: Path) -> int:
    """Write new files that only their owner can read, and count the sessions. The test may be running."""
    check_live(log.store)
    with ExitStack() as stack:
        backup = stack.enter_context(_new_file(path, name))
        contents = copy_of(log.store)
        archived = b""
        if ARCHIVE_PATH in contents.blobs:  # second, so that it has the session of every tombstone
            archive = stack.enter_context(log.archive())
            _drop_erased(contents, archive, log.store)
            copy = stack.enter_context(_new_file(archive_beside(path), name))
            _copy_archive(archive, copy, contents)
            archived = _archive_digest(copy)
        contents.blobs.update({BACKUP_DIGESTS: contents_digest(contents) + archived, ROLE: BACKUP_ROLE})
        backup.restore(contents)
    return _session_count(contents)


def restore(
    config: ConfigSource | Exam, backup: Address, store: Address | None = None, archive: Address | None = None
) -> int:
    """Load a backup into a store that holds nothing of the test, and count its sessions.

    Any archived sessions go to the new file `archive`, by default where the archive was. A restored test never shares
    an archive with the one that it was copied from.
    """
    settings = settings_of(config)
    backup = Path(backup).absolute()
    if not is_database(backup) and is_zipfile(backup):  # in this order, since a store must not be opened as a file
        raise StoreError(f"{backup} is a zip file: unzip it, and restore the backup.sqlite that is in it")
    with existing(config, backup) as source:
        contents = source.dump()
    role, digests = contents.blobs.pop(ROLE, None), contents.blobs.pop(BACKUP_DIGESTS, None)
    if role != BACKUP_ROLE:
        raise StoreError(f"{backup} is {'an archive' if role else 'a live store'}, not a backup")
    with ExitStack() as stack:
        found = contents_digest(contents)
        if ARCHIVE_PATH in contents.blobs:
            path = Path(archive or contents.blobs[ARCHIVE_PATH].decode()).resolve()
            if path.exists():
                raise StoreError(f"there is a file at {path}: name a new one for the restored archive, with `archive`")
            if not (beside := archive_beside(backup)).exists():
                raise StoreError(f"the backup's archived sessions are in {beside}, which is missing: put it back")
            kept = stack.enter_context(existing(config, beside))
            found += _archive_digest(kept)
            if found == digests:
                _copy_archive(kept, stack.enter_context(_new_file(path, settings.name)), contents)
            contents.blobs[ARCHIVE_PATH] = str(path).encode()
        if found != digests:
            raise StoreError(f"the backup {backup} is damaged: it does not match its digest")
        target = stack.enter_context(closing(_target(settings, default_store(config) if store is None else store)))
        return _load(target, contents)


def is_damaged(store: MaintainableStore) -> bool:
    """Whether it is a backup that has changed since it was made."""
    if store.get(ROLE) != BACKUP_ROLE:
        return False
    contents = store.dump()
    del contents.blobs[ROLE]
    return not contents.blobs.pop(BACKUP_DIGESTS, b"").startswith(contents_digest(contents))


def move(config: ConfigSource | Exam, source: Address | None, target: Address) -> int:
    """Close the test in `source` for good, copy it to `target`, and count its sessions. If cut off, run it again.

    From the closing on, workers on `source` get a `StoreError`, so no answer is acknowledged that `target` lacks.
    """
    with existing(config, source) as old:
        check_live(old)
        with closing(_target(settings_of(config), target)) as new:
            if not _is_closed(old, old.count(SNAPSHOTS)) and (new.blobs() or any(map(new.count, SERIES))):
                raise _occupied(new)
            while not _is_closed(old, count := old.count(SNAPSHOTS)):
                old.publish(count, MOVED, MOVED)
            old.publish(0, MOVED, MOVED)  # refused, but on a cluster it tells any shard that a cut-off run had not
            return _load(new, copy_of(old))


def delete(config: ConfigSource | Exam, backup: Address, store: Address | None = None, *, force: bool = False) -> int:
    """Back a test up to the new file `backup`, remove it from its Redis, and count its sessions.

    `force` also removes a test that cannot be backed up, such as what is left of one that a cluster has partly lost.
    It does not excuse a backup that fails for its file's name, or for an outage.
    """
    from tempocat.stores.redis.store import RedisStore  # redis-py is slow to import

    settings = settings_of(config)
    address = default_store(config) if store is None else store
    with closing(open_store(address, settings.name, create=False, reading=True)) as opened:
        if not isinstance(opened, RedisStore):
            raise StoreError(
                "only a test in Redis is deleted this way: move a SQLite store's three files aside instead"
            )
        count = 0
        try:
            with existing(config, address) as source:
                count = back_up(Log(source), settings.name, Path(backup))
                KnownOrigin(config, settings, address).forget(source)
        except StoreError as error:
            if not force or isinstance(error, StoreUnavailableError | _UnwritableError):
                raise StoreError(f"nothing was deleted, since the backup failed: {error}") from error
        opened.delete()
    return count


@contextmanager
def _new_file(path: Path, name: str) -> Iterator[SqliteStore]:
    """A new SQLite store, which is removed again if the work on it fails."""
    try:
        path.touch(0o600, exist_ok=False)
    except OSError as error:
        raise _UnwritableError(f"cannot make {path}: {error.strerror}") from None
    try:
        with closing(SqliteStore(path, name)) as store:
            yield store
    except BaseException:
        path.unlink()
        raise


def _session_count(contents: Contents) -> int:
    return sum(not is_person_record(key) for key in contents.sessions)


def _tombstones(contents: Contents) -> list[str]:
    return sorted(session for session, events in contents.sessions.items() if is_archived(events))


def _drop_erased(contents: Contents, archive: MaintainableStore, live: MaintainableStore) -> None:
    """Leave out the archived sessions that have been erased since the dump. Raises `StoreError` if one is lost."""
    absent = sorted(set(_tombstones(contents)).difference(archive.sessions()))
    if lost := loaded(live, absent):
        raise StoreError(f"the archive lacks session {min(lost)}: it is an old copy")
    for session in absent:
        del contents.sessions[session]


def _copy_archive(source: MaintainableStore, copy: SqliteStore, contents: Contents) -> None:
    """Copy the archive as it stood when `contents` were dumped. Archiving or a correction may have gone on since."""
    copy.put(ROLE, ARCHIVE_ROLE)
    versions = _written(contents.series[VERSIONS])
    for batch in in_batches(_tombstones(contents)):
        copy.keep({session: _as_of(versions, session, events) for session, events in loaded(source, batch).items()})
    for series in SERIES:
        for span in spans(series, 0, min(source.count(series), _written(contents.series[series]))):
            copy.extend(series, span.start, source.read([span])[0])


def _written(series: Series) -> int:
    """How long a series is without the blank entries at its end, which only hold places."""
    length = len(series.entries)
    while length and not series.entries[length - 1]:
        length -= 1
    return series.first + length


def _as_of(versions: int, session: str, events: bytes) -> bytes:
    """A closed session without the rescorings that rest on more than so many bank versions."""
    rescorings = parse_history(session, events).rescorings
    return events.removesuffix(pack_events(rescoring for rescoring in rescorings if rescoring.versions > versions))


def _archive_digest(archive: MaintainableStore) -> bytes:
    sessions = (loaded(archive, batch) for batch in in_batches(sorted(archive.sessions())))
    stretches = (span for series in SERIES for span in spans(series, 0, archive.count(series)))
    return archive_digest(sessions, (archive.read([span])[0] for span in stretches))


def _target(settings: Config, address: Address) -> MaintainableStore:
    if address == "memory":
        raise StoreError("a test cannot be put in `memory`, which would keep nothing: name a file or a Redis URL")
    return open_store(address, settings.name, disposable=settings.store.disposable)


def _load(target: MaintainableStore, contents: Contents) -> int:
    """Fill an empty store, check that it reads back the same, and count the sessions."""
    contents.blobs[PLACED_ON_PURPOSE] = b"1"
    was_empty = target.restore(contents)
    if contents_digest(target.dump()) != contents_digest(contents):
        raise StoreError("the copy reads back otherwise: was it opened too soon?") if was_empty else _occupied(target)
    return _session_count(contents)


def _occupied(target: MaintainableStore) -> StoreError:
    clear = "move its three files aside" if isinstance(target, SqliteStore) else "run `tempocat store delete`"
    return StoreError(
        f"the store to copy to already holds this test: name an empty one or, if what it holds was begun by accident,"
        f" stop the workers and {clear}"
    )


def check_live(store: MaintainableStore) -> None:
    """Raise `StoreError` for a backup or an archive."""
    if role := store.get(ROLE):
        raise StoreError(f"this is the test's {role.decode()}, not its live store")


def _is_closed(store: MaintainableStore, snapshots: int) -> bool:
    """Whether a move has closed the test in this store."""
    return store.read([Span(SNAPSHOTS, snapshots - 1, snapshots)]) == [[MOVED]]
