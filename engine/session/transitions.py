"""The life of a session, as pure functions: its events and an action go in, and the events to append come out.

`LEGAL` lists every change of state. Each `Transition` is checked against that table as it is made, so
no other sequence of events can be stored. Nothing here reads a clock or a store: the caller passes in a `Context`,
commits the transition, and starts again from the stored events if another writer came first.

A rescoring adds to a session that is over and leaves its state as it is: see `corrections.py`.
"""

from enum import StrEnum
from math import inf
from typing import NamedTuple

from tempocat.bank.models import SKIP
from tempocat.engine.cat.state import ENDED, EXPIRED, RUNNING, UNANSWERED
from tempocat.engine.session import arguments
from tempocat.engine.session.corrections import rescoring
from tempocat.engine.session.decision import decide, stop_reason_of
from tempocat.engine.session.events import (
    AnswerRecorded,
    ChangeRecord,
    Event,
    History,
    ItemServed,
    SessionReopened,
)
from tempocat.engine.session.views import Step, step_of
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot
from tempocat.errors import ConflictError


class State(StrEnum):
    NEW = "new"
    """Nothing is stored yet."""
    OPEN = "open"
    """An item awaits its answer."""
    FINISHED = "finished"
    """Over for good: a stopping rule was met, or the host ended it."""
    EXPIRED = "expired"
    """Over because the examinee stayed away."""


class Action(StrEnum):
    START = "start"
    ANSWER = "answer"
    REPLACE = "replace"
    """The pending item has been withdrawn, and another takes its place."""
    END = "end"
    EXPIRE = "expire"
    REOPEN = "reopen"


LEGAL: dict[tuple[State, Action], tuple[State, ...]] = {
    (State.NEW, Action.START): (State.OPEN, State.FINISHED),
    (State.OPEN, Action.ANSWER): (State.OPEN, State.FINISHED),
    (State.OPEN, Action.REPLACE): (State.OPEN, State.FINISHED),
    (State.OPEN, Action.END): (State.FINISHED,),
    (State.OPEN, Action.EXPIRE): (State.EXPIRED,),
    (State.EXPIRED, Action.REOPEN): (State.OPEN,),
}
"""The states to which an action may lead. Any other pair raises `ConflictError`."""


class AnswerRequest(NamedTuple):
    """The arguments of `SessionManager.respond`, not yet checked."""

    session: str
    item: str
    correct: bool | int | None
    seconds: float | None = None
    choice: str | None = None
    delay: float = 0.0


class Context(NamedTuple):
    """All that a transition depends on, apart from the session's own events."""

    bank: BankSnapshot
    version_history: VersionHistory
    now: float
    """Unix seconds."""
    solver_seconds: float = inf
    """How long a shadow test may be sought."""


class Transition(NamedTuple):
    """One change of a session, decided and not yet stored."""

    before: History
    events: tuple[Event, ...]
    """To be appended, all or none."""
    after: History
    """Its `size` is still that of `before`."""
    record: ChangeRecord


def state_of(history: History) -> State:
    if history.closing:
        return State.EXPIRED if history.closing.stop == EXPIRED else State.FINISHED
    return State.OPEN if history.servings else State.NEW


def start(history: History, context: Context) -> Transition:
    """Serve the first item of a session that has only its `SessionStarted`."""
    return _advance(history, Action.START, context, (history.opening,))


def answer(history: History, context: Context, request: AnswerRequest) -> Transition:
    """Record the answer to the pending item, and serve the next or finish. Raises `InvalidResponseError`."""
    arguments.check_choice_and_delay(request.choice, request.delay)
    opening = history.opening
    revision = history.servings[-1].revision
    item = context.version_history.pool.revisions[revision]
    category = arguments.category(item, request.correct)
    seconds = arguments.standard_seconds(item, opening, request.seconds)
    spent = 0.0
    config = context.version_history.configs[opening.version]
    if config.stop.max_seconds and not opening.untimed:
        elapsed = max(context.now - history.last_active - request.delay, 0) / opening.extra_time
        spent = min(seconds or elapsed, item.time_limit or inf)
    declined = config.score.skips == "missing" and (category == SKIP or item.is_timeout(seconds))
    void = declined or _is_withdrawn(revision, context)
    delay = float(request.delay) or 0  # the integer 0 is stored in one byte
    recorded = AnswerRecorded(context.now, category, seconds, spent or 0, void, request.choice, delay, declined)
    return _advance(history, Action.ANSWER, context, (recorded,))


def last_answer(history: History, context: Context, request: AnswerRequest) -> Transition | None:
    """As `answer`, but None unless the item is pending and its answer finishes the test."""
    arguments.check_choice_and_delay(request.choice, request.delay)
    if not awaits(history, request.item, context.version_history):
        return None
    transition = answer(history, context, request)
    return transition if transition.after.closing else None


def replace_withdrawn(history: History, context: Context) -> Transition | None:
    """Serve another item in place of a pending one that has been withdrawn. None if there is no such item."""
    if not (history.pending and _is_withdrawn(history.pending.revision, context)):
        return None
    return _advance(history, Action.REPLACE, context, (AnswerRecorded(context.now, UNANSWERED, None, void=True),))


def end(history: History, context: Context) -> Transition | None:
    """Close a session before its test is over. None if it is over already."""
    return None if history.closing else _advance(history, Action.END, context, (), ENDED)


def expire(history: History, context: Context) -> Transition:
    """Close a session whose examinee has stayed away.

    In a session that the server times, an examinee who left on the last item has finished the test, if that item's
    time ran out or it is a pretest item.
    """
    opening = history.opening
    pending = history.servings[-1]
    item = context.version_history.pool.revisions[pending.revision]
    ran_out = not opening.untimed and item.is_timeout((context.now - history.last_active) / opening.extra_time)
    if opening.server_timed and (ran_out or pending.side):
        limit = item.time_limit if ran_out else None
        skip = AnswerRecorded(context.now, SKIP, limit, limit or 0, _is_withdrawn(pending.revision, context))
        if context.version_history.configs[opening.version].score.skips == "missing":
            skip = skip._replace(void=True, declined=True)
        skipped = _advance(history, Action.ANSWER, context, (skip,))
        if skipped.after.closing:
            return skipped
    return _advance(history, Action.EXPIRE, context, (), EXPIRED)


def reopen(history: History, context: Context) -> Transition | None:
    """Let an expired session go on. None if it is open. Raises `ConflictError` if it closed in another way."""
    if state_of(history) is State.OPEN:
        return None
    destinations = _destinations(history, Action.REOPEN, context.version_history)
    events = (SessionReopened(context.now),)
    after = history.extended(events)
    assert state_of(after) in destinations
    return Transition(history, events, after, ChangeRecord(True, -1, -1, 0, None))


def awaits(history: History, item: str, version_history: VersionHistory) -> bool:
    """Whether this is the id of the pending item."""
    pending = history.pending
    return pending is not None and version_history.pool.revisions[pending.revision].id == item


def repeated_reply(history: History, request: AnswerRequest, version_history: VersionHistory) -> Step:
    """For an answer to an item that is not pending: the reply that it got before, or else `ConflictError`."""
    arguments.check_choice_and_delay(request.choice, request.delay)
    revisions = version_history.pool.revisions
    for position, (serving, recorded) in enumerate(zip(history.servings, history.answers, strict=False)):
        item = revisions[serving.revision]
        if item.id != request.item:
            continue
        if recorded.answer == UNANSWERED:
            raise ConflictError(f"item {item.id!r} was withdrawn and replaced: resume the session")
        category = arguments.category(item, request.correct)
        seconds = arguments.standard_seconds(item, history.opening, request.seconds)
        if (category, seconds) != (recorded.answer, recorded.seconds):
            raise ConflictError(f"item {item.id!r} has already been answered, with another answer or time")
        return step_of(history, version_history, position + 1)
    if history.pending:
        pending = revisions[history.pending.revision].id
        raise ConflictError(f"the session awaits item {pending!r}, not {request.item!r}")
    raise _refusal(history, Action.ANSWER, version_history)


def _advance(
    before: History, action: Action, context: Context, events: tuple[Event, ...], stop: int = RUNNING
) -> Transition:
    """Append `events`, and then the next item or the result. A `stop` other than `RUNNING` forces the result."""
    destinations = _destinations(before, action, context.version_history)
    bank, version_history, now, solver_seconds = context
    history = before.extended(events)
    outcome = decide(history, bank, version_history, stop, now, solver_seconds)
    history = history.extended((outcome,))
    assert state_of(history) in destinations
    events += (outcome,)
    opened = action is Action.START
    answered = before.servings[-1].revision if action is Action.ANSWER else -1
    if isinstance(outcome, ItemServed):
        record = ChangeRecord(opened, answered, outcome.revision, outcome.side, None)
        return Transition(before, events, history, record)
    # A session that was open when one of its items was corrected is rescored as it closes.
    versions = bank.snapshot.selection_state.versions
    if version_history.corrections and (
        rescored := rescoring(history, version_history, history.version, versions, now)
    ):
        history = history.extended((rescored,))
        events += (rescored,)
    record = ChangeRecord(opened, answered, -1, len(history.lapses), history.id)
    return Transition(before, events, history, record)


def _destinations(history: History, action: Action, version_history: VersionHistory) -> tuple[State, ...]:
    """The states that an action may lead to. Raises `ConflictError` if the session's state does not allow it."""
    destinations = LEGAL.get((state_of(history), action))
    if destinations is None:
        raise _refusal(history, action, version_history)
    return destinations


def _refusal(history: History, action: Action, version_history: VersionHistory) -> ConflictError:
    if history.closing is None:
        return ConflictError(f"cannot {action} a session that is {state_of(history)}")
    reason = stop_reason_of(history, version_history.configs[history.opening.version])
    if action is Action.REOPEN:
        return ConflictError(f"session {history.id} did not expire: it is over ({reason})")
    return ConflictError(f"the session is over ({reason})")


def _is_withdrawn(revision: int, context: Context) -> bool:
    if not context.version_history.has_withdrawals:  # the usual case, and much the quicker to ask
        return False
    bank = context.bank
    return bool(bank.tables.entries["withdrawn"][revision] < bank.snapshot.selection_state.versions)
