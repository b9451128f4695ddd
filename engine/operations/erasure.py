"""Erasing an examinee: their sessions, and the notes that name them, in the store and in its archive."""

from contextlib import ExitStack

from tempocat.bank.stores.protocol import FEEDS, MaintainableStore, shard_of
from tempocat.engine.arguments import check_person
from tempocat.engine.events import History, is_archived, session_id
from tempocat.engine.manager import SessionManager
from tempocat.engine.operations.log import Log, loaded, spans


def erase_person(exam: SessionManager, log: Log, person: str) -> int:
    """How many sessions there were. If it is cut off, running it again finishes the job."""
    check_person(person, 1)
    prefix = session_id(person, 1).removesuffix("1")
    with ExitStack() as stack:
        stores: list[MaintainableStore] = [exam.store]
        if log.archive_path:
            stores.append(stack.enter_context(log.archive()))
        found = [[session for session in store.sessions() if session.startswith(prefix)] for store in stores]
        if not any(found):
            for store in stores:
                store.remove([])  # an earlier run may have left copies in a write-ahead log
            return 0
        for session, events in loaded(exam.store, found[0]).items():
            if not is_archived(events) and History.parse(session, events).closing is None:
                exam.end(session)  # or calibration would wait for its pretest answers for ever
        exam.upkeep.settle()
        for store in stores:
            _blank_notes(store, prefix)
        for store, sessions in zip(stores, found, strict=True):  # last, since they are what a second run looks for
            store.remove(sessions)
    return len(set().union(*found))


def _blank_notes(store: MaintainableStore, prefix: str) -> None:
    feed, mark = FEEDS[shard_of(prefix)], prefix.encode()
    for span in spans(feed, 0, store.count(feed)):
        for position, note in enumerate(store.read([span])[0], span.start):
            if mark in note:
                store.blank(feed, position)
