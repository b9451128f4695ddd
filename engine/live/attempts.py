"""Reading and writing the records of people who come back. `session/attempts.py` says what a record holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tempocat.engine.formats.events import pack_events, parse_attempt
from tempocat.engine.formats.persons import pack_person, parse_person
from tempocat.engine.live.persons import Spellings, new_session_id
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.session.attempts import ATTEMPTS_REMEMBERED, PersonRecord, StoredAttempt
from tempocat.engine.session.corrections import rescoring
from tempocat.engine.session.events import History
from tempocat.engine.session.learners import revised_past
from tempocat.stores.protocol import MaintainableStore, Replacement

_READ_AT_ONCE = 500


def record_key(person: str) -> str:
    """Where a person's record lies among the sessions."""
    return new_session_id(person, 0)


class LoadedPerson(NamedTuple):
    """A person's record as it was read, and brought up to date."""

    key: str
    stored: bytes
    """Empty if there is none."""
    record: PersonRecord
    open_session: str | None
    """That of their latest attempt, if it is open."""


class Attempts:
    """One worker's access to people's attempts. Safe from any thread, as each write is a compare-and-set."""

    def __init__(
        self, store: MaintainableStore, publisher: Publisher, spellings: Spellings, clock: Callable[[], float]
    ) -> None:
        self._store = store
        self._publisher = publisher
        self._spellings = spellings
        self._clock = clock

    def load(self, person: str, attempt: int = 1) -> LoadedPerson:
        """Two reads, however many attempts there have been. It writes nothing.

        Without a record, as in a store of format 1, the sessions are searched for: from the first on, and before
        `attempt`.
        """
        key = record_key(person)
        [stored] = self._store.load([key])
        record = parse_person(stored) if stored else PersonRecord()
        found = self.find(person, record.pending) if stored else self._search(person, attempt)
        record = self._updated(record, list(found.values()))
        latest = (session for session, each in found.items() if each.attempt == record.latest and each.is_open)
        return LoadedPerson(key, stored or b"", record, next(latest, None))

    def save(self, person: LoadedPerson, record: PersonRecord) -> bool:
        """False, with nothing written, if the record has changed since it was loaded."""
        packed = pack_person(record)
        return packed == person.stored or self._store.replace([Replacement(person.key, person.stored, packed)])[0]

    def revise(self, person: str, attempts: Sequence[StoredAttempt]) -> bool:
        """Put attempts that have been reopened or rescored in the person's record. Says whether it changed."""
        while True:
            loaded = self.load(person)
            if not loaded.stored:
                return False
            record = self._updated(loaded.record, attempts)
            stored = parse_person(loaded.stored)
            if (record.summaries, record.pending) == (stored.summaries, stored.pending):
                return False
            if self.save(loaded, record):
                return True

    def of_person(self, person: str) -> dict[str, StoredAttempt]:
        """Every attempt by its session, in order."""
        return self.find(person, list(self.load(person).record.attempts()))

    def find(self, person: str, attempts: Sequence[int]) -> dict[str, StoredAttempt]:
        """Those of these attempts that exist, by session."""
        found: dict[int, tuple[str, StoredAttempt]] = {}
        for first in range(0, len(attempts), _READ_AT_ONCE):
            numbers = attempts[first : first + _READ_AT_ONCE]
            wanted = {session: number for number in numbers for session in self._spellings.session_ids(person, number)}
            for (session, number), stored in zip(wanted.items(), self._store.load(list(wanted)), strict=True):
                if stored and number not in found:
                    found[number] = session, parse_attempt(session, number, stored)
        return dict(found.values())

    def follow_past(self, history: History) -> None:
        """Rescore a learner's attempt that has just closed, if an earlier one was rescored while it was open."""
        if history.opening.past is None:
            return
        record = self.load(history.opening.person).record
        if record.latest != history.opening.attempt:  # the record no longer has all of its past
            return
        version_history = self._publisher.version_history
        past = revised_past(history, record.summaries, version_history)
        if past == history.conditions.past or not version_history.configs[-1].learners.track:
            return
        [stored] = self._store.load([history.id])
        versions = len(version_history.versions)
        event = rescoring(history, version_history, history.version, versions, self._clock(), past=past)
        if event and stored and len(stored) == history.size:
            self._store.replace([Replacement(history.id, stored, stored + pack_events([event]))])

    def _updated(self, record: PersonRecord, found: Sequence[StoredAttempt]) -> PersonRecord:
        if not found:
            return record
        self._publisher.refresh()  # a session may name a version that this worker lacks
        return record.updated(found, self._publisher.version_history, self._clock())

    def _search(self, person: str, attempt: int) -> dict[str, StoredAttempt]:
        """Read ever longer runs of attempts, until one is empty."""
        found: dict[str, StoredAttempt] = {}
        numbers = range(1, 3)
        while more := self.find(person, numbers):
            found |= more
            numbers = range(numbers.stop, 2 * numbers.stop + 1)
        return found | self.find(person, range(max(attempt - ATTEMPTS_REMEMBERED, numbers.stop), attempt + 1))
