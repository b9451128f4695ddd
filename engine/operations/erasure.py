"""Erasing an examinee: their sessions, and the notes that name them, in the store and in its archive."""

from tempocat.bank.stores.protocol import FEEDS, MaintainableStore, shard_of
from tempocat.engine.arguments import check_person
from tempocat.engine.events import History, is_archived, session_id
from tempocat.engine.manager import SessionManager
from tempocat.engine.operations.log import Log, loaded, spans


def erase_person(exam: SessionManager, log: Log, person: str) -> int:
    """How many sessions there were. If it is cut off, running it again finishes the job."""
    check_person(person, 1)
    prefix = session_id(person, 1).removesuffix("1")
    log.check_archive()
    sessions = _sessions_of(exam.store, prefix)
    if sessions:
        for session, events in loaded(exam.store, sessions).items():
            if not is_archived(events) and History.parse(session, events).closing is None:
                exam.end(session)  # or calibration would wait for its pretest answers for ever
        exam.upkeep.settle()
        _blank_notes(exam.store, prefix)
    exam.store.remove(sessions)  # even of none, since an earlier run may have left copies in a write-ahead log
    # The archive comes second, since an archiving run itself removes only what the live store has lost by then.
    return len({*sessions, *_erase_archived(log, prefix)})


def _erase_archived(log: Log, prefix: str) -> list[str]:
    if log.archive_path is None:
        return []
    with log.writing_archive() as (archive, _):
        _blank_notes(archive, prefix)
        archive.remove(sessions := _sessions_of(archive, prefix))
    return sessions


def _sessions_of(store: MaintainableStore, prefix: str) -> list[str]:
    return [session for session in store.sessions() if session.startswith(prefix)]


def _blank_notes(store: MaintainableStore, prefix: str) -> None:
    feed, mark = FEEDS[shard_of(prefix)], prefix.encode()
    for span in spans(feed, 0, store.count(feed)):
        for position, note in enumerate(store.read([span])[0], span.start):
            if mark in note:
                store.blank(feed, position)
