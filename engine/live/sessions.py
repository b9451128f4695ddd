"""Loading sessions, applying their transitions, and committing the result.

A commit lands only if the session is as it was loaded and no bank version has been missed. Otherwise the session is
loaded again and its transition decided again, so any number of threads and processes may work on one session.
"""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress

from tempocat.engine.formats.events import pack_change, pack_events, parse_history
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.live.uptime import Uptime
from tempocat.engine.session import transitions
from tempocat.engine.session.events import History, is_session_id
from tempocat.engine.session.transitions import AnswerRequest, Context, Transition, awaits
from tempocat.engine.session.views import Step, step_of
from tempocat.engine.versions.snapshot import BankSnapshot
from tempocat.errors import ArchivedError, LostWritesError, StoreError, UnknownSessionError
from tempocat.stores.protocol import Commit, Store

SOLVER_SECONDS = 0.08
"""How long an examinee may wait for a shadow test."""
_SESSIONS_CACHED = 2048
_READ_AT_ONCE = 500
_EXPIRED_AT_ONCE = 2048


class Sessions:
    """One worker's access to a test's sessions. Safe from any thread."""

    def __init__(
        self, store: Store, publisher: Publisher, clock: Callable[[], float], uptime: Uptime, solver_seconds: float
    ) -> None:
        self._store = store
        self._publisher = publisher
        self._clock = clock
        self._uptime = uptime
        self._solver_seconds = solver_seconds
        self.lock = threading.Lock()
        self._cache: OrderedDict[str, tuple[History, float]] = OrderedDict()
        """Open sessions as this worker last wrote them, and when each is due. If one is stale, its commit fails."""
        self._restarts = 0
        """The publisher's count of them when the cache was last emptied."""
        self._announced = 0
        """The most snapshots that the reply to a commit has told of."""
        self.commits = 0
        """How many it has sent to the store."""
        self.on_commit: Callable[[int], None] = lambda count: None
        self.on_learner_close: Callable[[History], None] = lambda history: None
        """Called once an attempt that started from its learner's past has closed."""

    def bank(self) -> BankSnapshot:
        """The latest snapshot that this worker knows of."""
        if self._announced > self._publisher.snapshots:
            self._publisher.refresh(self._announced)
            self._announced = min(self._announced, self._publisher.snapshots)  # the store may have lost some
        return self._publisher.view

    def now(self) -> float:
        return self._clock()

    def context(self) -> Context:
        return Context(self.bank(), self._publisher.version_history, self._clock(), self._solver_seconds)

    def answer(self, request: AnswerRequest) -> Step:
        """The step that follows an answer. Usually its session is as this worker left it, and need not be read."""
        context = self.context()
        if history := self._cached_if_awaited(request, context):
            [after] = self.commit([transitions.answer(history, context, request)], context)
            if after:
                return step_of(after, context.version_history, len(after.answers))
        [outcome] = self.answer_all([request])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def answer_all(self, requests: Sequence[AnswerRequest]) -> list[Step | Exception]:
        """Each answer's next step, or the error that it alone has caused, usually after one write for all.

        After a `StoreError`, which is raised, any of them may have been stored.
        """
        outcomes: list[Step | Exception | None] = [None] * len(requests)
        waiting: Sequence[int] = range(len(requests))
        while waiting:
            self._try_answers(requests, waiting, outcomes)
            waiting = () if all(outcomes) else [number for number in waiting if outcomes[number] is None]
        return outcomes  # type: ignore[return-value]  # none is None any more

    def apply(self, session: str, decide: Callable[[History, Context], Transition | None]) -> History:
        """Commit the transition that `decide` makes of a stored session, if it makes one. Returns the session."""
        while True:
            history = self.load(session)
            context = self.context()
            transition = decide(history, context)
            if transition is None:
                return history
            if after := self.commit([transition], context)[0]:
                return after

    def commit(self, decided: Sequence[Transition], context: Context) -> list[History | None]:
        """Store transitions of different sessions in one write. Gives each session, or None if it lost a race."""
        bank = context.bank
        versions = bank.snapshot.selection_state.versions
        commits = []
        for before, events, after, record in decided:
            due = None if after.closing else self._due(after)
            packed = pack_events(events)
            commits.append(
                Commit(before.id, before.size, packed, pack_change(record), due, versions, bank.mark, before.tail)
            )
        try:
            receipts = self._store.commit(commits)
        except StoreError as error:
            self._handle_failure(error, bank)
            raise
        stored: list[History | None] = []
        with self.lock:
            for number, (applied, snapshots) in enumerate(receipts):
                commit = commits[number]
                history = decided[number].after.stored(commit.events) if applied else None
                stored.append(history)
                self._cache.pop(commit.session, None)
                if history and commit.due is not None:
                    self._cache[commit.session] = history, commit.due
                if snapshots > self._announced:
                    self._announced = snapshots
            while len(self._cache) > _SESSIONS_CACHED:
                self._cache.popitem(last=False)
            self.commits += len(commits)
        if receipts[-1].snapshots < self._publisher.snapshots and None in stored:
            self._publisher.refresh()  # the store may have been restored from an older backup
        self.on_commit(len(commits))
        for history in stored:
            if history and history.closing and history.opening.past:
                self.on_learner_close(history)
        return stored

    def load(self, session: str) -> History:
        """The session as it stands, closed first if it has been abandoned. Raises `UnknownSessionError`."""
        return self._current(session, self._read([session])[0] if is_session_id(session) else None)

    def find(self, sessions: Sequence[str]) -> list[History | None]:
        """Each session as it is stored, or None. It writes nothing. Raises `ArchivedError`."""
        stored = zip(sessions, self._read(sessions), strict=True)
        return [self._parse(session, events) if events else None for session, events in stored]

    def open_versions(self) -> set[int]:
        """The bank versions that the open sessions began on. It reads them all."""
        sessions = self._store.overdue(sys.float_info.max, 2**31)
        versions = set[int]()
        for start in range(0, len(sessions), _READ_AT_ONCE):
            some = sessions[start : start + _READ_AT_ONCE]
            for session, events in zip(some, self._read(some), strict=True):
                with suppress(ArchivedError):  # it has closed and been archived since
                    if events:
                        versions.add(self._parse(session, events).opening.version)
        return versions

    def expire(self) -> None:
        """Close abandoned sessions, up to a few thousand at a time."""
        now = self._uptime.beat()
        shortest = min(config.sessions.expire_after for config in self._publisher.version_history.configs)
        for session in self._store.overdue(self._uptime.moment_before(now, shortest) + shortest, _EXPIRED_AT_ONCE):
            with suppress(UnknownSessionError, ArchivedError):
                self.load(session)

    def _try_answers(
        self, requests: Sequence[AnswerRequest], waiting: Sequence[int], outcomes: list[Step | Exception | None]
    ) -> None:
        """Fill in `outcomes`, except for an answer that loses a race or is its session's second in the batch."""
        context = self.context()
        histories: dict[int, History | None] = {}
        for number in waiting:
            histories[number] = self._cached_if_awaited(requests[number], context)
        if loading := None in histories.values():
            self._load_missing(requests, histories, outcomes)
            context = self.context()  # loading may have brought a later snapshot
        decided: dict[int, Transition] = {}
        changed = set[str]()
        for number, history in histories.items():
            if history is None or history.id in changed:
                continue
            request = requests[number]
            try:
                if not loading or awaits(history, request.item, context.version_history):
                    decided[number] = transitions.answer(history, context, request)
                    changed.add(history.id)
                else:
                    self._publisher.known_item(request.item)
                    outcomes[number] = transitions.repeated_reply(history, request, context.version_history)
            except Exception as error:  # such as a wrong argument, or the failure of a plugged-in rule
                outcomes[number] = _unless_store_error(error)
        if decided:
            for number, after in zip(decided, self.commit(list(decided.values()), context), strict=True):
                if after:
                    outcomes[number] = step_of(after, context.version_history, len(after.answers))

    def _load_missing(
        self,
        requests: Sequence[AnswerRequest],
        histories: dict[int, History | None],
        outcomes: list[Step | Exception | None],
    ) -> None:
        """Fill the gaps in `histories` with one read. A session that cannot be had gets its error in `outcomes`."""
        missing = {number: requests[number].session for number, history in histories.items() if history is None}
        readable = [number for number, session in missing.items() if is_session_id(session)]
        stored = dict(zip(readable, self._read([missing[number] for number in readable]), strict=True))
        for number, session in missing.items():
            try:
                histories[number] = self._current(session, stored.get(number))
            except Exception as error:
                outcomes[number] = _unless_store_error(error)

    def _cached_if_awaited(self, request: AnswerRequest, context: Context) -> History | None:
        """The cached session, if the answer can be decided on it without a read."""
        if not isinstance(request.session, str) or (cached := self._cached(request.session)) is None:
            return None
        history, due = cached
        return history if context.now < due and awaits(history, request.item, context.version_history) else None

    def _cached(self, session: str) -> tuple[History, float] | None:
        if self._restarts != self._publisher.restarts:
            with self.lock:
                self._cache.clear()
                self._restarts = self._publisher.restarts
        return self._cache.get(session)

    def _current(self, session: str, events: bytes | None) -> History:
        """The session whose `events` have just been read, closed first if it has been abandoned."""
        while events:
            history = self._parse(session, events)
            if history.closing or not self._is_abandoned(history):
                return history
            context = self.context()
            if closed := self.commit([transitions.expire(history, context)], context)[0]:
                return closed
            [events] = self._read([session])
        raise UnknownSessionError(f"there is no session {session!r:.80}")

    def _parse(self, session: str, events: bytes) -> History:
        """Also catches up with the snapshots and bank versions that the session names."""
        cached = self._cached(session)
        history = parse_history(session, events, cached[0] if cached else None)
        last = history.closing or history.servings[-1]
        self._publisher.refresh(None if history.rescorings else last.snapshot + 1)
        return history

    def _read(self, sessions: Sequence[str]) -> list[bytes | None]:
        try:
            return self._store.load(sessions)
        except StoreError:
            self._uptime.interrupt()
            raise

    def _handle_failure(self, error: StoreError, bank: BankSnapshot) -> None:
        """A commit that was decided under `bank` has failed."""
        if not isinstance(error, LostWritesError):
            self._uptime.interrupt()
            return
        with self._publisher.lock:
            if bank.mark == self._publisher.view.mark:  # or else another thread has started over already
                self._publisher.start_over()

    def _is_abandoned(self, history: History) -> bool:
        """Whether it has had no answer for `expire_after`, leaving out the test's outages."""
        if self._clock() < self._due(history):
            return False
        now = self._uptime.beat()
        return now >= self._due(history) + self._uptime.downtime(history.idle_since, now)

    def _due(self, history: History) -> float:
        """When it counts as abandoned, in Unix seconds, unless there is an outage."""
        config = self._publisher.version_history.configs[history.opening.version]
        return history.idle_since + config.sessions.expire_after


def _unless_store_error(error: Exception) -> Exception:
    """A store's failure ends the whole batch, since each of the other answers would wait out the same timeout."""
    if isinstance(error, StoreError):
        raise error
    return error
