"""Erasing an examinee: their sessions, their record and the change records that name them, archived or not."""

from tempocat.engine.formats.events import is_archived, parse_history
from tempocat.engine.live.attempts import record_key
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.live.persons import Spellings
from tempocat.engine.operations.log import Log, loaded, spans
from tempocat.engine.session.arguments import check_person
from tempocat.stores.protocol import CHANGE_LOGS, MaintainableStore, shard_of


def erase_person(exam: SessionManager, log: Log, person: str) -> int:
    """Erase a person's sessions, and count them. If it is cut off, running it again finishes the job."""
    check_person(person, 1)
    spellings = Spellings(log.store)
    prefixes = tuple(session.removesuffix("1") for session in spellings.session_ids(person, 1))
    log.check_archive()
    sessions = _sessions_of(log.store, prefixes)
    if sessions:
        for session, events in loaded(log.store, sessions).items():
            if not is_archived(events) and parse_history(session, events).closing is None:
                exam.end(session)  # or calibration would wait for its pretest answers for ever
        exam.store_access().maintenance.checkpoint_all()
        for prefix in prefixes:
            _blank_changes(log.store, prefix)
    # Even with no session left, an earlier run may have left copies in a write-ahead log.
    log.store.remove([*sessions, record_key(person)])
    # The archive comes second, since an archiving run itself removes only what the live store has lost by then.
    erased = {*sessions, *_erase_archived(log, prefixes)}
    if spellings.forget(person):
        log.store.remove([])  # to clear the write-ahead log of the index as it was
    return len(erased)


def _erase_archived(log: Log, prefixes: tuple[str, ...]) -> list[str]:
    if log.archive_path is None:
        return []
    with log.writing_archive() as (archive, _):
        for prefix in prefixes:
            _blank_changes(archive, prefix)
        archive.remove(sessions := _sessions_of(archive, prefixes))
    return sessions


def _sessions_of(store: MaintainableStore, prefixes: tuple[str, ...]) -> list[str]:
    return [session for session in store.sessions() if session.startswith(prefixes)]


def _blank_changes(store: MaintainableStore, prefix: str) -> None:
    change_log = CHANGE_LOGS[shard_of(prefix)]
    mark = prefix.encode()
    for span in spans(change_log, 0, store.count(change_log)):
        for position, entry in enumerate(store.read([span])[0], span.start):
            if mark in entry:
                store.blank(change_log, position)
