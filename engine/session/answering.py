"""What a host sends about an answer becomes an event: one answer at a time, or many for one write."""

from collections.abc import Sequence
from contextlib import suppress
from math import inf

from tempocat.engine.cat.state import UNANSWERED
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.live.sessions import Sessions, is_withdrawn
from tempocat.engine.session import arguments
from tempocat.engine.session.events import AnswerRecorded, History, is_session_id
from tempocat.engine.session.views import Step, result_of, step_of
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot
from tempocat.errors import ArchivedError, ConflictError, InvalidResponseError

AnswerRequest = tuple[str, str, bool | int | None, float | None, str | None]
"""The arguments of `respond`: session, item, correct, seconds and choice."""


def awaits(history: History, item: str, version_history: VersionHistory) -> bool:
    pending = history.pending
    return pending is not None and version_history.pool.revisions[pending.revision].id == item


def answer_to(
    history: History,
    sent: AnswerRequest,
    view: BankSnapshot,
    version_history: VersionHistory,
    now: float,
    delay: float = 0,
) -> AnswerRecorded:
    """To the pending item. Raises `InvalidResponseError`."""
    _, _, correct, seconds, choice = sent
    revision, opening, spent = history.servings[-1].revision, history.opening, 0.0
    item = version_history.pool.revisions[revision]
    category, standard = arguments.category(item, correct), arguments.standard_seconds(item, opening, seconds)
    if version_history.configs[opening.version].stop.max_seconds and not opening.untimed:
        spent = min(standard or max(now - history.last_active - delay, 0) / opening.extra_time, item.time_limit or inf)
    void = is_withdrawn(revision, view)
    return AnswerRecorded(now, category, standard, spent or 0, void, choice, delay or 0)  # 0 packs into one byte


def reply_again(history: History, sent: AnswerRequest, version_history: VersionHistory) -> Step:
    """To an answer for an item that is not pending: the reply that it got before, or else a `ConflictError`."""
    (_, name, correct, seconds, _), revisions = sent, version_history.pool.revisions
    for position, (serving, answer) in enumerate(zip(history.servings, history.answers, strict=False)):
        if (item := revisions[serving.revision]).id != name:
            continue
        if answer.answer == UNANSWERED:
            raise ConflictError(f"item {name!r} was withdrawn and replaced: resume the session")
        again = arguments.category(item, correct), arguments.standard_seconds(item, history.opening, seconds)
        if again != (answer.answer, answer.seconds):
            raise ConflictError(f"item {name!r} has already been answered, with another answer or time")
        return step_of(history, version_history, position + 1)
    if history.pending:
        raise ConflictError(f"the session awaits item {revisions[history.pending.revision].id!r}, not {name!r}")
    raise ConflictError(f"the session is over ({result_of(history, version_history).stop_reason})")


def respond_together(
    sessions: Sessions, publisher: Publisher, answers: Sequence[AnswerRequest], now: float
) -> list[Step | None]:
    """The next steps, after at most one read of sessions and one write.

    None stands for any answer that is out of the ordinary: a repeat, a mistake, a session's second in the batch, or one
    that lost a race. `respond` says what becomes of it. After a `StoreError` any of them may have been stored.
    """
    histories = _histories(sessions, publisher, answers)
    view, drafts = sessions.view(), {}
    for place, sent in enumerate(answers):
        history = histories.pop(sent[0], None) if isinstance(sent[0], str) else None
        if history and awaits(history, sent[1], publisher.version_history) and not sessions.is_overdue(history):
            with suppress(InvalidResponseError):
                arguments.check_choice(sent[4])
                drafts[place] = sessions.draft(
                    history, view, answer_to(history, sent, view, publisher.version_history, now)
                )
    landed = dict(zip(drafts, sessions.advance_all(list(drafts.values()), view), strict=True)) if drafts else {}
    afters = map(landed.get, range(len(answers)))
    return [after and step_of(after, publisher.version_history, len(after.answers)) for after in afters]


def _histories(sessions: Sessions, publisher: Publisher, answers: Sequence[AnswerRequest]) -> dict[str, History]:
    found = {}
    for session, item, *_ in answers:
        if (history := sessions.recent(session)) and awaits(history, item, publisher.version_history):
            found[session] = history
    if others := [session for session, *_ in answers if not (isinstance(session, str) and session in found)]:
        with suppress(ArchivedError):
            found |= {history.id: history for history in sessions.find([*filter(is_session_id, others)]) if history}
    return found
