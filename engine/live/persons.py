"""Which session belongs to a person whose id can be spelt in several ways that look the same.

A new session's id comes from the person's `id_key`. Format 1 made it from the id as it was typed, so a stored session
may lie under another spelling. The usual ones are tried, and the rest are in an index that is built once.
"""

import unicodedata
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tempocat.engine.formats.blobs import ARCHIVE_PATH, SPELLINGS, pack_spellings, parse_spellings
from tempocat.engine.formats.events import is_archived, parse_history
from tempocat.engine.session.events import SessionStarted, session_id
from tempocat.stores.protocol import Store
from tempocat.stores.sqlite.store import SqliteStore
from tempocat.tables.names import id_key

_READ_AT_ONCE = 500


def new_session_id(person: str, attempt: int) -> str:
    return session_id(id_key(person), attempt)


def possible_session_ids(person: str, attempt: int) -> list[str]:
    """Where the attempt may be stored, with the spelling as typed first. Just one for a plain id without spaces."""
    key = id_key(person)
    spellings = (person, key, unicodedata.normalize("NFD", key), key.replace(" ", "\u00a0"))
    return [session_id(spelling, attempt) for spelling in dict.fromkeys(spellings)]


class Spellings:
    """A test's index of the sessions that lie under an id with spaces around it, or in another rare spelling."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._index = parse_spellings(store.get(SPELLINGS))

    def build(self, test: str) -> None:
        """Store the index, unless that has been done. It reads every session, and an archive that is at hand."""
        if self._store.get(SPELLINGS) is None:
            index: dict[str, set[str]] = {}
            for session, start in self._starts(test):
                if session != new_session_id(start.person, start.attempt):
                    index.setdefault(_key_hash(start.person), set()).add(session.partition("-")[0])
            listed = {key: sorted(others) for key, others in index.items()}
            self._store.put(SPELLINGS, pack_spellings(listed), replace=False)
        self._index = parse_spellings(self._store.get(SPELLINGS))

    def session_ids(self, person: str, attempt: int) -> list[str]:
        """As `possible_session_ids`, and then those in the index."""
        possible = possible_session_ids(person, attempt)
        if not self._index:
            return possible
        indexed = [f"{other}-{attempt}" for other in self._index.get(_key_hash(person), ())]
        return list(dict.fromkeys(possible + indexed))

    def forget(self, person: str) -> bool:
        """After an erasure, which must leave no hash of the id. Says whether the index had it."""
        self._index = parse_spellings(self._store.get(SPELLINGS))
        return bool(self._index.pop(_key_hash(person), None)) and self._store.put(
            SPELLINGS, pack_spellings(self._index)
        )

    def _starts(self, test: str) -> Iterator[tuple[str, SessionStarted]]:
        yield from _starts_in(self._store)
        if (recorded := self._store.get(ARCHIVE_PATH)) and (path := Path(recorded.decode())).is_file():
            with closing(SqliteStore(path, test)) as archive:
                yield from _starts_in(archive)


def _key_hash(person: str) -> str:
    return new_session_id(person, 1).partition("-")[0]


def _starts_in(store: Store) -> Iterator[tuple[str, SessionStarted]]:
    sessions = list(store.sessions())
    for first in range(0, len(sessions), _READ_AT_ONCE):
        batch = sessions[first : first + _READ_AT_ONCE]
        for session, events in zip(batch, store.load(batch), strict=True):
            if events and not is_archived(events):
                yield session, parse_history(session, events).opening
