"""A session as its examinee sees it. The server marks each answer and keeps the time.

`Screen` is all that reaches the browser. It has no item id, key, mark, pretest status or ability.
"""

import logging
from functools import lru_cache
from math import inf
from typing import Literal

from pydantic import BaseModel, Field

from tempocat.engine.events import History
from tempocat.engine.manager import SessionManager
from tempocat.engine.state import UNANSWERED, StopReason
from tempocat.engine.views import result_of, step_of
from tempocat.errors import ArchivedError, ConflictError, InvalidResponseError, UnknownSessionError
from tempocat.service import questions
from tempocat.service.refusals import RefusedError
from tempocat.service.tokens import Ticket

State = Literal["ready", "question", "finished", "expired", "ended"]


class Rules(BaseModel):
    scoring: questions.Scoring
    timeouts: Literal["wrong", "zero"]
    timed: bool
    most_questions: int
    max_seconds: float | None


class Shown(BaseModel):
    turn: int = Field(description="Names this question in the answer.")
    number: int
    text: str | None
    prompt: str
    options: list[str]
    time_limit: float | None
    seconds_left: float | None


class Screen(BaseModel):
    test: str
    state: State
    rules: Rules
    question: Shown | None = None
    score: float | None = None


class Sittings:
    """Every call blocks, is safe to repeat, and returns the screen that the examinee should now see."""

    def __init__(self, manager: SessionManager, show_scores: bool) -> None:
        self._manager, self._show_scores = manager, show_scores
        self._form = lru_cache(64)(lambda version: questions.form_of(manager.catalogue, version))

    def form(self) -> questions.Form:
        """Of a session that starts now."""
        self._manager.publisher.refresh()
        return self._form(self._latest())

    def look(self, ticket: Ticket) -> Screen:
        try:
            self._manager.resume(ticket.session)
        except UnknownSessionError:
            self._check_may_begin(ticket)
            return self._outside(ticket, "ready")
        except ArchivedError:
            return self._outside(ticket, "finished")
        return self._screen(self._history(ticket))

    def begin(self, ticket: Ticket) -> Screen:
        if (screen := self.look(ticket)).state != "ready":
            return screen
        self._manager.start(ticket.person, ticket.attempt, extra_time=ticket.extra_time, untimed=ticket.untimed)
        return self._screen(self._history(ticket))

    def answer(self, ticket: Ticket, turn: int, option: int | None, arrived: float) -> Screen:
        """The first answer to a turn stands. `arrived` is when the request came, so waiting for a thread is free."""
        manager = self._manager
        history = manager.sessions.load(ticket.session)
        if turn > len(history.answers):
            raise ConflictError(f"turn {turn} has not come yet")
        if turn < len(history.answers) or not history.pending:
            return self.look(ticket)
        shown, item = self._shown(history), manager.catalogue.pool.revisions[history.pending.revision]
        if option is not None and option >= len(shown.options):
            raise InvalidResponseError(f"option must be from 0 to {len(shown.options) - 1}, or null for a skip")
        choice = None if option is None else shown.options[option]
        correct = None if choice is None else questions.is_right(item, choice)
        # Between machines whose clocks differ the time may come out negative, and 0 scores on accuracy alone.
        seconds = min(max(arrived - history.last_active, 0.0), shown.time_limit or inf)
        try:
            manager.respond(ticket.session, item.id, correct, seconds, choice=choice)
        except ConflictError:  # another tab, or an earlier copy of this request, came first
            return self.look(ticket)
        return self._screen(self._history(ticket))

    def _outside(self, ticket: Ticket, state: State) -> Screen:
        """For a session that the store does not hold."""
        rules = self._rules(self._latest(), ticket.extra_time, ticket.untimed)
        return Screen(test=self._manager.config.name, state=state, rules=rules)

    def _history(self, ticket: Ticket) -> History:
        return self._manager.sessions.load(ticket.session)

    def _latest(self) -> int:
        return self._manager.publisher.view.snapshot.steering.versions - 1

    def _check_may_begin(self, ticket: Ticket) -> None:
        if self._manager.clock() > ticket.begin_by:
            raise RefusedError(403, "invitation_expired", "This link has expired. Ask for a new one.")
        if faults := self.form().faults:
            raise _unshowable(faults[0])

    def _rules(self, version: int, extra_time: float, untimed: bool) -> Rules:
        form, config = self._form(version), self._manager.catalogue.configs[version]
        whole = None if untimed or config.stop.max_seconds is None else config.stop.max_seconds * extra_time
        return Rules(
            scoring="accuracy" if untimed else form.scoring,
            timeouts=config.time.timeouts,
            timed=form.timed and not untimed,
            most_questions=form.most_questions,
            max_seconds=whole,
        )

    def _screen(self, history: History) -> Screen:
        opening, test = history.opening, self._manager.config.name
        rules = self._rules(opening.version, opening.extra_time, opening.untimed)
        if history.pending:
            return Screen(test=test, state="question", rules=rules, question=self._shown(history))
        result = result_of(history, self._manager.catalogue)
        state = _ENDINGS.get(result.stop_reason, "finished")
        return Screen(test=test, state=state, rules=rules, score=result.score if self._show_scores else None)

    def _shown(self, history: History) -> Shown:
        catalogue, turn = self._manager.catalogue, len(history.answers)
        step, item = step_of(history, catalogue, turn), catalogue.pool.revisions[history.servings[turn].revision]
        if cause := questions.fault(item):
            raise _unshowable(f"item {item.id!r}: {cause}")
        return Shown(
            turn=turn,
            number=1 + sum(answer.answer != UNANSWERED for answer in history.answers),
            text=item.attributes.get("text"),
            prompt=str(item.attributes["prompt"]),
            options=questions.options(item),
            time_limit=step.item.time_limit if step.item else None,
            seconds_left=step.deadline and max(step.deadline - self._manager.clock(), 0.0),
        )


_ENDINGS: dict[StopReason | None, State] = {
    StopReason.EXPIRED: "expired",
    StopReason.ENDED: "ended",
}


def _unshowable(fault: str) -> ConflictError:
    logging.getLogger("tempocat").error("The test page cannot show %s.", fault)
    return ConflictError("A question of this test cannot be shown. Tell whoever runs the test.")
