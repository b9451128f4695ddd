"""Two ways to take replayed people through a test, which give the same sessions.

`LiveSitting` uses a manager, so that its store gets everything. `StorelessSitting` calls the manager's transitions and
rounds itself, and so neither packs nor parses anything.
"""

from math import inf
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
from tempocat.simulations.posthoc.runs import Run, run_turns
from tempocat.stores.protocol import shard_of

Replies = dict[str, tuple[int | None, float | None]]
"""What to send for each item that a person answered: the answer and its seconds."""


class Sitting(Protocol):
    version_history: VersionHistory

    def bank(self) -> BankSnapshot:
        """The snapshot under which the next item is chosen."""

    def start(self, person: str, only: list[str], untimed: bool) -> History:
        """Begin a person's first attempt, on these items."""

    def answer(self, history: History, request: AnswerRequest) -> History:
        """Answer the pending item."""

    def run(self, history: History, replies: Replies, most: int, with_gaps: bool) -> Run:
        """Answer up to `most` items in a row, as far as that can be done at once and leaves the session open."""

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

    def run(self, history: History, replies: Replies, most: int, with_gaps: bool) -> Run:
        return Run(history, [], [])

    def tend(self) -> None:
        self._manager.tend()

    def statistics(self) -> Statistics:
        with self._manager.statistics() as statistics:
            return statistics


class StorelessSitting:
    """Takes over the bank and statistics of a manager, which must be closed before anyone starts."""

    def __init__(self, manager: SessionManager) -> None:
        self.version_history = manager.version_history
        self._statistics = LiveSitting(manager).statistics()
        self._context = Context(manager.snapshot(), self.version_history, manager.now(), inf)
        self._records: list[ChangeRecord] = []
        self._closed: list[History] = []
        self._shards: list[int] = []
        """That of each record. A round takes the records shard by shard."""

    def bank(self) -> BankSnapshot:
        return self._context.bank

    def start(self, person: str, only: list[str], untimed: bool) -> History:
        version = len(self.version_history.versions) - 1
        prior = self.version_history.configs[version].prior
        opening = SessionStarted(
            format=FORMAT,
            person=person,
            attempt=1,
            version=version,
            at=self._context.now,
            prior_mean=prior.mean,
            prior_sd=prior.sd,
            extra_time=1.0,
            untimed=untimed,
            seen=(),
            only=list(map(self.version_history.pool.numbers.__getitem__, only)),
        )
        return self._taken(transitions.start(History(new_session_id(person, 1), 0, opening), self._context))

    def answer(self, history: History, request: AnswerRequest) -> History:
        return self._taken(transitions.answer(history, self._context, request))

    def run(self, history: History, replies: Replies, most: int, with_gaps: bool) -> Run:
        run = run_turns(history, self._context, replies.values(), most, with_gaps)
        self._records += run.records
        self._shards += [shard_of(history.id)] * len(run.records)
        return run

    def tend(self) -> None:
        version_history = self.version_history
        while self._records or self._statistics.versions < len(version_history.versions):
            order = sorted(range(len(self._records)), key=self._shards.__getitem__)
            closed = sorted(self._closed, key=lambda history: shard_of(history.id))
            stretch = stretch_of([self._records[place] for place in order], closed, version_history)
            self._records, self._shards, self._closed = [], [], []
            versions = len(version_history.versions)
            selection_state, version = run_round(self._statistics, versions, stretch)
            log_alarms(self._statistics)
            number, last, tables, _ = self._context.bank
            if version:
                version_history.apply(version)
                tables = version_history.pool.rank()
            bank = BankSnapshot(number + 1, Snapshot(selection_state, versions, last.cursors), tables)
            self._context = Context(bank, version_history, self._context.now, inf)

    def statistics(self) -> Statistics:
        return self._statistics

    def _taken(self, transition: Transition) -> History:
        history = transition.after
        self._records.append(transition.record)
        self._shards.append(shard_of(history.id))
        if history.closing:
            self._closed.append(history)
        return history
