"""What can be asked of a running test. No query publishes anything, yet each sees all that has been acknowledged."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from itertools import compress
from math import isnan
from typing import NamedTuple

from tempocat.bank.items import Item
from tempocat.bank.monitoring.alarms import Alarm
from tempocat.engine.config.schema import Config
from tempocat.engine.formats.events import is_archived, parse_changes, parse_history
from tempocat.engine.live.attempts import Attempts
from tempocat.engine.live.clock import StoreClock
from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.live.persons import Spellings, new_session_id
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.live.sessions import Sessions
from tempocat.engine.live.uptime import Uptime
from tempocat.engine.session import arguments
from tempocat.engine.session.attempts import Attempt, growth_curve
from tempocat.engine.session.events import History
from tempocat.engine.session.views import ItemState, Result, result_of
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot
from tempocat.errors import ArchivedError
from tempocat.stores.protocol import CHANGE_LOGS, MaintainableStore, Span

_LATEST_RECORDS = 2048  # of each change log: about a thousand sessions of thirty items in all


class _CachedResult(NamedTuple):
    digest: int
    """Of the stored events, to which a rescoring may add."""
    result: Result


class Queries:
    """The reading half of `SessionManager`."""

    def __init__(self, store: MaintainableStore, clock: Callable[[], float] | None, solver_seconds: float) -> None:
        self._store = store
        self._clock = clock or StoreClock(store)
        self._publisher = publisher = Publisher(store, self._clock)
        self._uptime = Uptime(store, self._clock, lambda: publisher.version_history.configs[-1].sessions.expire_after)
        self._sessions = Sessions(store, publisher, self._clock, self._uptime, solver_seconds)
        self._maintenance = Maintenance(store, publisher)
        self._spellings = Spellings(store)
        self._attempts = Attempts(store, publisher, self._spellings, self._clock)
        self._latest_results: dict[str, _CachedResult] = {}

    @property
    def config(self) -> Config:
        """The rules that new sessions get."""
        return self.version_history.configs[-1]

    @property
    def version_history(self) -> VersionHistory:
        """The bank versions that this worker knows of. It does not ask the store: `refresh` does."""
        return self._publisher.version_history

    def refresh(self) -> None:
        """Catch up with what other workers have published. Raises `StoreError` if the test has been moved."""
        self._publisher.refresh()

    def snapshot(self) -> BankSnapshot:
        """The one under which this worker would choose an item now."""
        return self._sessions.bank()

    def now(self) -> float:
        """The time on which all the test's workers agree, in Unix seconds."""
        return self._clock()

    def session_of(self, person: str, attempt: int = 1) -> str:
        """The id that this attempt's session has, or will have. Ids that look the same are one person's."""
        arguments.check_person(person, attempt)
        possible = self._spellings.session_ids(person, attempt)
        if len(possible) == 1:
            return possible[0]
        return next(compress(possible, self._store.load(possible)), new_session_id(person, attempt))

    def history(self, person: str) -> list[Attempt]:
        """The results of a person's closed attempts, oldest first, with 95% intervals: their growth curve.

        An archived attempt comes without its responses. Only a test with `[learners]` settings keeps that much, and any
        other raises `ArchivedError` for it.
        """
        arguments.check_person(person, 1)
        histories = []
        for session, stored in self._attempts.of_person(person).items():
            if stored.history is None:
                raise ArchivedError(f"session {session} has been archived: `Operations.history` reads it")
            opening = stored.history.opening
            histories.append(stored.history._replace(opening=opening._replace(person=opening.person or person)))
        self.refresh()
        return growth_curve(histories, self.version_history)

    def find_sessions(self, sessions: Sequence[str]) -> list[History | None]:
        """Each session's events as they are stored, or None for an unknown one. Raises `ArchivedError`."""
        return self._sessions.find(sessions)

    def latest_results(self) -> list[Result]:
        """The results of about the last thousand sessions to close, in no set order and without their responses."""
        ends = zip(CHANGE_LOGS, map(self._store.count, CHANGE_LOGS), strict=True)
        logs = self._store.read([Span(log, max(end - _LATEST_RECORDS, 0), end) for log, end in ends])
        records = parse_changes(entry for log in logs for entry in log)
        sessions = list(dict.fromkeys(record.closed for record in records if record.closed))
        stored = zip(sessions, self._store.load(sessions), strict=True)
        self.refresh()
        latest = {}
        for session, events in stored:
            cached = self._latest_results.get(session)
            if cached and cached.digest == hash(events):
                latest[session] = cached
            elif events and not is_archived(events) and (history := parse_history(session, events)).closing:
                result = replace(result_of(history, self.version_history), responses=(), earlier=())
                latest[session] = _CachedResult(hash(events), result)
        self._latest_results = latest
        return [cached.result for cached in latest.values()]

    def item(self, item: str) -> Item:
        """One item as it was last published, with its attributes. Raises `UnknownItemError`."""
        self.refresh()  # a host may mark an answer by a key that another worker has just corrected
        return self.version_history.pool[item]

    def items(self, *ids: str) -> list[ItemState]:
        """These items or else every one. Counts and estimates take in every response acknowledged so far.

        A status is the published one, which maintenance changes.
        """
        with self.statistics() as statistics:
            tallies = statistics.tallies
            responses = tallies["responses"].tolist()
            used = tallies["used"].tolist()
            criteria = tallies["criterion"].tolist()
            rates = statistics.exposures.rates().tolist()
            numbers = [self.version_history.pool.numbers[self._publisher.known_item(name).id] for name in ids]
            items = self.version_history.items()
            states = []
            for number in numbers or range(len(items)):
                described = statistics.estimated(number, items[number])
                values = {field.name: getattr(described, field.name) for field in fields(Item)}
                values["time_assumed"] = not self.version_history.time_counts[-1]
                if number < len(tallies):
                    values["responses"] = responses[number]
                    values["exposure_rate"] = rates[number]
                    values["calibration_responses"] = used[number]
                    values["criterion"] = None if isnan(criteria[number]) else criteria[number]
                states.append(ItemState(**values))
            return states

    def alarms(self) -> list[Alarm]:
        """The items whose times or scores have changed, oldest alarm first, from all the sessions finished so far."""
        with self.statistics() as statistics:
            return statistics.alarms()

    def statistics(self) -> AbstractContextManager[Statistics]:
        """The statistics of every response acknowledged so far. Read them inside the `with` block, and change none."""
        return self._maintenance.current()
