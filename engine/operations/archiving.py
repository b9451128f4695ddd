"""Moving finished sessions, and the change records and snapshots that maintenance is done with, to a SQLite file.

Nothing leaves the live store until the archive has committed it, so a run can be cut off anywhere and repeated.
Where both hold a session, the live store's is the true one.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from tempocat.bank.progress import Progress
from tempocat.engine.formats.blobs import ARCHIVE_PATH, ARCHIVE_ROLE, ROLE
from tempocat.engine.formats.events import is_archived, pack_events, parse_change, parse_history
from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.operations.log import Log, in_batches, loaded, spans
from tempocat.engine.session.attempts import tombstone_of
from tempocat.engine.session.transitions import State, state_of
from tempocat.errors import ConflictError, StoreError
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, VERSIONS, Replacement, Span
from tempocat.stores.sqlite.store import SqliteStore


def archive_sessions(log: Log, maintenance: Maintenance, path: Path, before: float, progress: Progress | None) -> int:
    """Archive the sessions that closed by `before`, in Unix seconds, and count them."""
    store = log.store
    closed = []
    tombstones = set[str]()
    _prepare(log, path)
    for batch in in_batches(sorted(store.sessions())):
        for session, events in loaded(store, batch).items():
            if is_archived(events):
                tombstones.add(session)
            elif (end := parse_history(session, events).closing) and end.at <= before:
                closed.append(session)
    if tombstones:
        with log.archive() as present:
            tombstones.difference_update(present.sessions())
        log.load(sorted(tombstones))  # it raises if the archive is an old copy, which must not be added to
    # After the search, so that the statistics have every session found.
    snapshots, cursors = maintenance.checkpoint_all()
    with log.writing_archive(path) as (archive, check):
        copied = catch_up(log, archive)
        if store.get(ARCHIVE_PATH) != str(path).encode():
            taken = _take_over(log, archive)
            check()
            store.put(ARCHIVE_PATH, str(path).encode())
            _remove_erased(log, archive, taken)
        forget_erased(log, archive, copied)
        count = sum(_move(log, archive, list(batch), before, check) for batch in in_batches(closed, progress))
    for change_log, cursor in zip(CHANGE_LOGS, cursors, strict=True):
        store.trim(change_log, cursor)
    store.trim(SNAPSHOTS, snapshots - 1)
    return count


def bring_back_expired(log: Log, session: str) -> None:
    """Put an archived session that expired back in the live store. Any other raises `ConflictError`."""
    [stored] = log.store.load([session])
    if stored and is_archived(stored) and (events := log.load([session]).get(session)):
        if state_of(parse_history(session, events)) is not State.EXPIRED:
            raise ConflictError(f"session {session} did not expire: it is over, and has been archived")
        log.store.replace([Replacement(session, stored, events)])


def catch_up(log: Log, archive: SqliteStore) -> list[Span]:
    """Copy the snapshots, versions and change records that the archive lacks, and return those records' spans.

    Raises `StoreError` if the archive is ahead of the store.
    """
    counts = {
        series: (archive.count(series), log.store.count(series)) for series in (SNAPSHOTS, VERSIONS, *CHANGE_LOGS)
    }
    last = Span(SNAPSHOTS, max(counts[SNAPSHOTS][0] - 1, 0), counts[SNAPSHOTS][0])
    if any(kept > live for kept, live in counts.values()) or archive.read([last]) != [log.read(last)]:
        raise StoreError(
            "the archive has gone further than this store, which must have lost writes."
            " Archive to a new file, which takes over what this store needs of it"
        )
    for series in (VERSIONS, SNAPSHOTS, *CHANGE_LOGS):  # no snapshot before the versions that it counts
        for span in spans(series, *counts[series]):
            entries = log.read(span)
            if series == SNAPSHOTS and not all(entries):
                raise StoreError(
                    f"the archive {log.archive_path} lacks snapshots that were archived: it is an old copy"
                )
            archive.extend(series, span.start, entries)
    return [span for change_log in CHANGE_LOGS for span in spans(change_log, *counts[change_log])]


def forget_erased(log: Log, archive: SqliteStore, copied: Sequence[Span]) -> None:
    """Blank those of the change records just copied that name a session which has been erased meanwhile."""
    for span in copied:
        entries = enumerate(archive.read([span])[0], span.start)
        named = {position: name for position, entry in entries if entry and (name := parse_change(entry).closed)}
        erased = set(named.values()) - loaded(log.store, list(named.values())).keys()
        for position, session in named.items():
            if session in erased:
                archive.blank(span.series, position)
        if erased:
            archive.remove(sorted(erased))


def _remove_erased(log: Log, archive: SqliteStore, sessions: Sequence[str]) -> None:
    """A session that the live store no longer knows must not live on in the archive."""
    for batch in in_batches(sessions):
        if erased := set(batch) - loaded(log.store, batch).keys():
            archive.remove(sorted(erased))


def _take_over(log: Log, archive: SqliteStore) -> list[str]:
    """Copy the sessions of the earlier archive, if there is one, that the live store knows, and return them."""
    if log.archive_path is None:
        return []
    taken: list[str] = []
    with log.archive() as earlier:
        for batch in in_batches(sorted(log.store.sessions())):
            tombstones = [session for session, events in loaded(log.store, batch).items() if is_archived(events)]
            found = loaded(earlier, batch) | log.load(
                tombstones
            )  # a run that is under way has yet to leave some tombstones
            archive.keep(found)
            taken += found
    return taken


def _prepare(log: Log, path: Path) -> None:
    """Make a new or empty file an archive of this test."""
    if path == log.archive_path:
        return
    log.check_archive()
    try:
        path.touch(0o600)
    except OSError as error:
        raise StoreError(f"cannot make the archive {path}: {error.strerror}") from None
    with closing(SqliteStore(path, log.version_history.configs[-1].name)) as archive:
        if not archive.tests():
            archive.put(ROLE, ARCHIVE_ROLE)
            archive.extend(VERSIONS, 0, log.read(Span(VERSIONS, 0, 1)))


def _move(log: Log, archive: SqliteStore, sessions: list[str], before: float, check: Callable[[], None]) -> int:
    """Copy sessions to the archive, leave tombstones in the live store, and count them."""
    histories = {
        session: (events, parse_history(session, events))
        for session, events in loaded(log.store, sessions).items()
        if not is_archived(events)
    }
    version_history = log.version_history
    replacements = [
        Replacement(session, events, pack_events([tombstone_of(history, version_history)]))
        for session, (events, history) in histories.items()
        if history.closing and history.closing.at <= before  # it may have been reopened since the search
    ]
    archive.keep({session: events for session, events, _ in replacements})
    check()
    applied = log.store.replace(replacements)
    # One that was rescored or reopened meanwhile waits for the next run.
    changed = [each.session for each, done in zip(replacements, applied, strict=True) if not done]
    _remove_erased(log, archive, changed)
    return sum(applied)
