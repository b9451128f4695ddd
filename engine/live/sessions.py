"""The way of one response: load the session, decide its next step, commit both.

A commit lands only if the session is as it was loaded and no bank version has been missed. Otherwise the caller
loads and decides again, so any number of threads and processes may work on one session.
"""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from tempocat.bank.models import SKIP
from tempocat.bank.pool import Tables
from tempocat.compiled import Ints, Records
from tempocat.engine.cat.draws import SESSION_SEED, derive
from tempocat.engine.cat.policy import Plan, Policy
from tempocat.engine.cat.state import BARRED, EXPIRED, RUNNING, SEEN, SESSION, UNANSWERED, Workspace
from tempocat.engine.formats.events import pack_change, pack_events, parse_history, revisions_served
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.live.uptime import Uptime
from tempocat.engine.session.corrections import rescoring
from tempocat.engine.session.events import (
    AnswerRecorded,
    ChangeRecord,
    Event,
    History,
    ItemServed,
    SessionEnded,
    SessionReopened,
    is_session_id,
    session_key,
)
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot
from tempocat.errors import ArchivedError, LostWritesError, StoreError, UnknownSessionError
from tempocat.stores.protocol import Commit, Receipt, Store

SOLVER_SECONDS = 0.08
_KEPT = 2048
_READ_AT_ONCE = 500
_Sent = TypeVar("_Sent")
_Received = TypeVar("_Received")


class PendingCommit(NamedTuple):
    """A decided step, and the session as it will be if the commit lands."""

    commit: Commit
    after: History


class Sessions:
    def __init__(self, store: Store, publisher: Publisher, clock: Callable[[], float], uptime: Uptime) -> None:
        self._store, self._publisher, self._clock, self._uptime = store, publisher, clock, uptime
        self._recent: OrderedDict[str, History] = OrderedDict()
        self.lock, self._announced = threading.Lock(), 0
        self._restarts = 0
        self.on_commit: Callable[[], None] = lambda: None
        self.solver_seconds = SOLVER_SECONDS

    def view(self) -> BankSnapshot:
        """As of the latest snapshot that a commit has told of."""
        if self._announced > self._publisher.snapshots:
            self._publisher.refresh(self._announced)
            self._announced = min(self._announced, self._publisher.snapshots)  # the store may have lost some
        return self._publisher.view

    def recent(self, session: str) -> History | None:
        """An open session as this worker last wrote it. Another may have gone on since, and then a commit fails."""
        if self._restarts != self._publisher.restarts:
            with self.lock:
                self._recent, self._restarts = OrderedDict(), self._publisher.restarts
        return self._recent.get(session) if isinstance(session, str) else None

    def find(self, sessions: Sequence[str]) -> list[History | None]:
        stored = zip(sessions, self._read(sessions), strict=True)
        histories = [
            parse_history(session, events, self.recent(session)) if events else None for session, events in stored
        ]
        last = [history.closing or history.servings[-1] for history in histories if history]
        self._publisher.refresh(max((event.snapshot + 1 for event in last), default=0))
        if any(history and history.rescorings for history in histories):
            self._publisher.refresh()
        return histories

    def served(self, sessions: Sequence[str]) -> list[int]:
        """The revisions that these sessions were given, if they exist or are archived."""
        stored = zip(sessions, self._read(sessions), strict=True)
        revisions = [revision for session, events in stored if events for revision in revisions_served(session, events)]
        self._publisher.refresh()
        return revisions

    def load(self, session: str) -> History:
        """The session as it stands, closed first if it has been abandoned. Raises `UnknownSessionError`."""
        while True:
            history = self.find([session])[0] if is_session_id(session) else None
            if history is None:
                raise UnknownSessionError(f"there is no session {session!r:.80}")
            if history.closing or not self._is_abandoned(history):
                return history
            if closed := self._time_out_last(history) or self.advance(history, self.view(), stop=EXPIRED):
                return closed

    def finish_with(self, history: History, view: BankSnapshot, answer: AnswerRecorded) -> History | None:
        """Commit the answer only if it ends the test. None if it does not, or if the commit lost a race."""
        draft = self.draft(history, view, answer)
        if draft.after.closing is None:
            return None
        return self._settle(draft, self._write(self._store.commit, draft.commit, view))

    def _time_out_last(self, history: History) -> History | None:
        """Someone who left while the clock ran out on their last item has finished the test.

        So has someone who left on a last item that is a pretest item, with or without a limit.
        """
        item = self._publisher.version_history.pool.revisions[history.servings[-1].revision]
        opening, now = history.opening, self._clock()
        ran_out = not opening.untimed and item.is_timeout((now - history.last_active) / opening.extra_time)
        if not (opening.server_timed and (ran_out or history.servings[-1].side)):
            return None
        view, limit = self.view(), item.time_limit if ran_out else None
        withdrawn = is_withdrawn(history.servings[-1].revision, view)
        return self.finish_with(history, view, AnswerRecorded(now, SKIP, limit, spent=limit or 0, void=withdrawn))

    def is_overdue(self, history: History) -> bool:
        """Whether it has had no answer for `expire_after`. Only `load` allows for outages, and closes it."""
        return self._clock() >= self._due(history)

    def open_versions(self) -> set[int]:
        """The bank versions that the open sessions began on. It reads them all."""
        sessions, versions = self._store.overdue(sys.float_info.max, 2**31), set[int]()
        for start in range(0, len(sessions), _READ_AT_ONCE):
            with suppress(ArchivedError):  # one has closed and been archived since
                histories = self.find(sessions[start : start + _READ_AT_ONCE])
                versions.update(history.opening.version for history in histories if history)
        return versions

    def expire(self) -> None:
        """Close abandoned sessions, up to a few thousand at a time."""
        now = self._uptime.beat()
        shortest = min(config.sessions.expire_after for config in self._publisher.version_history.configs)
        for session in self._store.overdue(self._uptime.moment_before(now, shortest) + shortest, 2048):
            with suppress(UnknownSessionError, ArchivedError):
                self.load(session)

    def advance(
        self, history: History, view: BankSnapshot, answer: AnswerRecorded | None = None, stop: int = RUNNING
    ) -> History | None:
        """Commit the answer, if any, with the next item or the result. None if the commit lost a race."""
        draft = self.draft(history, view, answer, stop)
        return self._settle(draft, self._write(self._store.commit, draft.commit, view))

    def reopen(self, history: History, view: BankSnapshot) -> History | None:
        """Set aside the closing of a session that expired. None if the commit lost a race."""
        reopening = SessionReopened(self._clock())
        packed, note = pack_events([reopening]), pack_change(ChangeRecord(True, -1, -1, 0, None))
        after, versions = history.extended([reopening], len(packed), packed), view.snapshot.selection_state.versions
        commit = Commit(history.id, history.size, packed, note, self._due(after), versions, view.mark, history.tail)
        return self._settle(PendingCommit(commit, after), self._write(self._store.commit, commit, view))

    def advance_all(self, drafts: Sequence[PendingCommit], view: BankSnapshot) -> list[History | None]:
        """As `advance`, with one write for all."""
        receipts = self._write(self._store.commit_all, [draft.commit for draft in drafts], view)
        return list(map(self._settle, drafts, receipts))

    def draft(
        self, history: History, view: BankSnapshot, answer: AnswerRecorded | None, stop: int = RUNNING
    ) -> PendingCommit:
        opening, tail, answered = history.opening, history.tail, -1
        events: list[Event] = [] if history.size else [opening]
        if answer:
            events.append(answer)
            answered = -1 if answer.answer == UNANSWERED else history.servings[-1].revision
            history = history.extended(events, 0)
        outcome = decide(history, view, self._publisher.version_history, stop, self._clock(), self.solver_seconds)
        ending = self._ending(history, outcome, view)
        packed = pack_events([*events, *ending])
        if isinstance(outcome, ItemServed):
            note, due = (not history.size, answered, outcome.revision, outcome.side, None), self._due(history)
        else:
            note, due = (not history.size, answered, -1, len(history.lapses), history.id), None  # type: ignore[assignment]
        versions = view.snapshot.selection_state.versions
        commit = Commit(history.id, history.size, packed, pack_change(note), due, versions, view.mark, tail)
        return PendingCommit(commit, history.extended(ending, len(packed), packed))

    def _settle(self, draft: PendingCommit, receipt: Receipt) -> History | None:
        self._announced = max(self._announced, receipt.snapshots)
        if not receipt.applied and receipt.snapshots < self._publisher.snapshots:
            self._publisher.refresh()  # the store may have been restored from an older backup
        after = draft.after if receipt.applied else None
        with self.lock:
            self._recent.pop(draft.after.id, None)
            if after and draft.commit.due is not None:
                self._recent[after.id] = after
                if len(self._recent) > _KEPT:
                    self._recent.popitem(last=False)
        self.on_commit()
        return after

    def _read(self, sessions: Sequence[str]) -> list[bytes | None]:
        try:
            return self._store.load(sessions)
        except StoreError:
            self._uptime.interrupt()
            raise

    def _write(self, write: Callable[[_Sent], _Received], commits: _Sent, view: BankSnapshot) -> _Received:
        try:
            return write(commits)
        except LostWritesError:
            with self._publisher.lock:
                if view.mark == self._publisher.view.mark:  # or else another thread has seen to it
                    self._publisher.start_over()
            raise
        except StoreError:
            self._uptime.interrupt()
            raise

    def _ending(self, history: History, outcome: ItemServed | SessionEnded, view: BankSnapshot) -> tuple[Event, ...]:
        """A session that was open when one of its items was corrected is rescored as it closes."""
        version_history = self._publisher.version_history
        if isinstance(outcome, SessionEnded) and version_history.corrections:
            closed, versions = history.extended((outcome,), 0), view.snapshot.selection_state.versions
            if again := rescoring(closed, version_history, history.version, versions, outcome.at):
                return outcome, again
        return (outcome,)

    def _is_abandoned(self, history: History) -> bool:
        """Whether it is overdue even when the test's outages are left out."""
        if not self.is_overdue(history):
            return False
        now = self._uptime.beat()
        return now >= self._due(history) + self._uptime.downtime(history.idle_since, now)

    def _due(self, history: History) -> float:
        return (
            history.idle_since + self._publisher.version_history.configs[history.opening.version].sessions.expire_after
        )


def is_withdrawn(revision: int, view: BankSnapshot) -> bool:
    return bool(view.tables.entries[revision]["withdrawn"] < view.snapshot.selection_state.versions)


def decide(
    history: History, view: BankSnapshot, version_history: VersionHistory, stop: int, now: float, seconds: float
) -> ItemServed | SessionEnded:
    """What follows a session's events under a snapshot. Pure, unless the solver runs out of its `seconds`."""
    opening, selection_state = history.opening, view.snapshot.selection_state
    policy = version_history.policy(opening.version, selection_state.versions)
    workspace, steps, sessions = to_arrays(history, policy, view.tables)
    session = sessions[0]
    session["stop"] = stop
    before = Plan() if policy.compiled else Plan(last_plan(history, policy.compiled_rules.revisions))
    plan = policy.advance(sessions, steps, workspace, view.tables, selection_state, before, seconds)
    if session["stop"] != RUNNING:
        return SessionEnded(now, view.number, *(session[name].tolist() for name in SessionEnded._fields[2:]))
    revision, _, side, *_ = steps.item(-1)
    changed = plan is not before and not np.array_equal(plan.columns, before.columns)
    ability, error = float(session["ability"]), float(session["standard_error"])
    return ItemServed(
        revision, side, view.number, ability, error, plan.columns.tolist() if changed else None, plan.fallback
    )


def to_arrays(history: History, policy: Policy, tables: Tables) -> tuple[Workspace, Records, Records]:
    """A session as the core takes it: its workspace, its steps with a blank one after them, and its one
    `SESSION` row."""
    opening = history.opening
    workspace, steps, sessions = policy.workspace(tables), history.steps(spare=1), np.zeros(1, SESSION)
    if opening.seen:
        workspace.availability[list(opening.seen)] = SEEN
    if opening.only is not None:
        marks = workspace.availability[list(opening.only)]
        workspace.availability[:] = BARRED
        workspace.availability[list(opening.only)] = marks
    session = sessions[0]
    session["seed"] = derive(policy.config.seed, SESSION_SEED, session_key(history.id))
    session["prior_mean"], session["prior_sd"] = opening.prior_mean, opening.prior_sd
    session["timed"] = not opening.untimed
    return workspace, steps, sessions


def last_plan(history: History, revisions: Ints) -> Ints:
    """The latest plan that was logged, less the items served since."""
    plan = next((serving.plan for serving in reversed(history.servings) if serving.plan is not None), ())
    columns = np.array(plan, np.int64)
    return columns[~np.isin(revisions[columns], [serving.revision for serving in history.servings])]
