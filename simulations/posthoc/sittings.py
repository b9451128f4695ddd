"""Two ways to take replayed people through a test, which give the same sessions.

`StorelessSitting` calls the manager's transitions and rounds itself, and so parses nothing and packs only what is to be
kept. `LiveSitting` uses a manager, and adds to a store that has an earlier replay.
"""

from dataclasses import replace
from itertools import chain
from math import inf
from operator import add
from typing import Protocol

from tempocat.engine.formats.records import FORMAT
from tempocat.engine.live.maintenance import log_alarms
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.live.persons import new_session_id
from tempocat.engine.session import transitions
from tempocat.engine.session.events import ChangeRecord, History, SessionStarted
from tempocat.engine.session.transitions import AnswerRequest, Context, Transition
from tempocat.engine.statistics.rounds import run_round, stretch_of
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot, Snapshot
from tempocat.simulations.posthoc.recording import Recording
from tempocat.stores.protocol import SHARDS, shard_of


class Sitting(Protocol):
    version_history: VersionHistory

    def bank(self) -> BankSnapshot:
        """The snapshot under which the next item is chosen."""

    def start(self, person: str, only: list[str], untimed: bool) -> History:
        """Begin a person's first attempt, on these items."""

    def answer(self, history: History, request: AnswerRequest) -> History:
        """Answer the pending item."""

    def tend(self) -> None:
        """Run maintenance on all that has happened."""

    def statistics(self) -> Statistics:
        """As of the last `tend`."""


class LiveSitting:
    def __init__(self, manager: SessionManager) -> None:
        self._manager = manager
        self.version_history = manager.version_history

    def bank(self) -> BankSnapshot:
        return self._manager.snapshot()

    def start(self, person: str, only: list[str], untimed: bool) -> History:
        return self._manager.load_session(self._manager.start(person, only=only, untimed=untimed).session)

    def answer(self, history: History, request: AnswerRequest) -> History:
        self._manager.respond(request.session, request.item, request.correct, request.seconds)
        return self._manager.load_session(history.id)

    def tend(self) -> None:
        self._manager.tend()

    def statistics(self) -> Statistics:
        with self._manager.statistics() as statistics:
            return statistics


class StorelessSitting:
    """Takes over the bank and statistics of a manager, which must be closed before anyone starts."""

    def __init__(self, manager: SessionManager, recording: Recording | None = None) -> None:
        self.version_history = manager.version_history
        self._recording = recording
        self._statistics = LiveSitting(manager).statistics()
        self.context = Context(manager.snapshot(), self.version_history, manager.now(), inf)
        self._records: list[list[ChangeRecord]] = [[] for _ in range(SHARDS)]
        """Since the last round, which takes them shard by shard."""
        self._closed: list[History] = []

    def bank(self) -> BankSnapshot:
        return self.context.bank

    def start(self, person: str, only: list[str], untimed: bool) -> History:
        version = len(self.version_history.versions) - 1
        prior = self.version_history.configs[version].prior
        opening = SessionStarted(
            format=FORMAT,
            person=person,
            attempt=1,
            version=version,
            at=self.context.now,
            prior_mean=prior.mean,
            prior_sd=prior.sd,
            extra_time=1.0,
            untimed=untimed,
            seen=(),
            only=list(map(self.version_history.pool.numbers.__getitem__, only)),
        )
        return self._taken(transitions.start(History(new_session_id(person, 1), 0, opening), self.context))

    def answer(self, history: History, request: AnswerRequest) -> History:
        return self._taken(transitions.answer(history, self.context, request))

    def add_record(self, session: str, record: ChangeRecord) -> None:
        """Count a commit in the next round."""
        self._records[shard_of(session)].append(record)

    def tend(self) -> None:
        while any(self._records) or self._statistics.versions < len(self.version_history.versions):
            self._run_round()

    def statistics(self) -> Statistics:
        return self._statistics

    def _taken(self, transition: Transition) -> History:
        history = transition.after
        self.add_record(history.id, transition.record)
        if history.closing:
            self._closed.append(history)
        return history

    def _run_round(self) -> None:
        (number, last, tables, _), version_history, now, _ = self.context
        records, self._records = self._records, [[] for _ in range(SHARDS)]
        closed, self._closed = sorted(self._closed, key=lambda history: shard_of(history.id)), []
        versions = len(version_history.versions)
        stretch = stretch_of(list(chain(*records)), closed, version_history)
        selection_state, version = run_round(self._statistics, versions, stretch)
        log_alarms(self._statistics)
        snapshot = Snapshot(selection_state, versions, tuple(map(add, last.cursors, map(len, records))))
        if version:
            version = replace(version, at=now)
            version_history.apply(version)
            tables = version_history.pool.rank()
        if self._recording:
            self._recording.add_round(records, closed, snapshot, version)
        self.context = Context(BankSnapshot(number + 1, snapshot, tables), version_history, now, inf)
