"""A session as its examinee sees it. The server marks each answer and keeps the time."""

import logging
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tempocat.bank.items import Item
from tempocat.engine.cat.state import UNANSWERED, StopReason
from tempocat.engine.formats.blobs import used_link_blob
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.session.arguments import check_same_conditions
from tempocat.engine.session.events import History
from tempocat.engine.session.transitions import AnswerRequest
from tempocat.engine.session.views import result_of
from tempocat.errors import ArchivedError, ConflictError, InvalidResponseError, UnknownSessionError
from tempocat.service.errors import RefusedError
from tempocat.service.links import Claims
from tempocat.service.pages import delays, pictures, questions
from tempocat.service.pages.screens import Excusable, Rules, Screen, Shown, State, report_of

_ENDINGS: dict[StopReason | None, State] = {StopReason.EXPIRED: "expired", StopReason.ENDED: "ended"}


class ExamineeLink(NamedTuple):
    claims: Claims
    token: str

    @property
    def used(self) -> str:
        """The name of the blob which records that this link has had a session.

        It names nobody, so it outlives an erasure.
        """
        return used_link_blob(self.token)


class ExamineeSessions:
    """The actions behind the test page. Every call blocks, and is safe to repeat.

    Those that take a link return the screen that the examinee should now see.
    """

    def __init__(self, manager: SessionManager, show_scores: bool, folder: Path | None) -> None:
        """`folder` has the items' pictures."""
        self._manager, self._show_scores, self._folder = manager, show_scores, folder
        self._form = lru_cache(64)(lambda version: questions.form_of(manager.version_history, version, folder))

    def check_invitation(self, claims: Claims) -> None:
        """Raises `ConflictError` if the page cannot give the test, or the attempt has begun on other conditions."""
        if faults := self._faults():
            others = f" ({len(faults) - 1} more have faults too)" * (len(faults) > 1)
            raise ConflictError(f"the test page cannot show {faults[0]}{others}")
        if history := self._manager.find_sessions([self._manager.session_of(claims.person, claims.attempt)])[0]:
            asked = history.opening._replace(extra_time=claims.extra_time, untimed=claims.untimed, groups=claims.groups)
            check_same_conditions(history.opening, asked, own_prior=False)

    def look(self, link: ExamineeLink) -> Screen:
        claims = link.claims
        shared = self._manager.shared_values()
        try:
            self._manager.resume(self._manager.session_of(claims.person, claims.attempt))
            screen = self._screen(self._history(link))
        except UnknownSessionError:
            if shared.get(link.used):
                return self._outside(claims, "erased")
            self._check_may_begin(claims)
            return self._outside(claims, "ready")
        except ArchivedError:
            screen = self._outside(claims, "archived")
        if not shared.get(link.used):
            shared.put(link.used, b"1")
        return screen

    def begin(self, link: ExamineeLink) -> Screen:
        if (screen := self.look(link)).state != "ready":
            return screen
        claims = link.claims
        self._manager.start(
            claims.person,
            claims.attempt,
            extra_time=claims.extra_time,
            untimed=claims.untimed,
            server_timed=True,
            groups=dict(claims.groups),
        )
        return self.look(link)

    def answer(
        self, link: ExamineeLink, turn: int, option: int | None, claimed: float | None, arrived: float
    ) -> Screen:
        """Mark and record the option that was picked. The first answer to a question stands.

        `claimed` is the seconds on the browser's clock. `arrived` is when the request came, so that the examinee is not
        charged for any wait for a thread or for the store.
        """
        history = self._history(link)
        if not _awaits(history, turn):
            return self.look(link)
        item = self._pending(history)
        limit = self._limit(history)
        offered = questions.options(item)
        if option is not None and option >= len(offered):
            raise InvalidResponseError(f"option must be from 0 to {len(offered) - 1}, or null for a skip")
        choice, correct = (None, None) if option is None else (offered[option], questions.mark(item, option))
        seconds, delay = delays.timing(_elapsed(history, arrived), claimed, limit, self._allowance(history))
        if limit and not item.time_limit and seconds == limit:  # a timeout on a clock that only the page has
            correct = None
        elif not limit and item.is_timeout(seconds):  # no timeout on a clock that the page did not show
            seconds = None
        try:
            self._manager.respond(history.id, item.id, correct, seconds, choice=choice, delay=delay)
        except ConflictError:  # another tab, or an earlier copy of this request, came first
            return self.look(link)
        return self._screen(self._history(link))

    def time_out(self, link: ExamineeLink, turn: int) -> Screen:
        """Record a timeout if it ends the test. Any other waits for the examinee, so that no clock starts unseen."""
        manager = self._manager
        history = self._history(link)
        now = manager.now()
        if _awaits(history, turn) and (limit := self._limit(history)) and _elapsed(history, now) >= limit:
            manager.respond_if_last(AnswerRequest(history.id, self._pending(history).id, None, limit))
        return self._screen(self._history(link))

    def _history(self, link: ExamineeLink) -> History:
        return self._manager.load_session(self._manager.session_of(link.claims.person, link.claims.attempt))

    def _latest(self) -> int:
        return self._manager.snapshot().snapshot.selection_state.versions - 1

    def _faults(self) -> list[str]:
        """Why the page could not give a session that starts now.

        Items are checked again, as a picture may have come.
        """
        self._manager.refresh()
        faulty = self._form(self._latest()).faulty
        return [f"item {item.id!r}: {cause}" for item in faulty if (cause := questions.page_error(item, self._folder))]

    def _check_may_begin(self, claims: Claims) -> None:
        if self._manager.now() > claims.begin_by:
            raise RefusedError(403, "invitation_expired", "This link has expired. Ask for a new one.")
        if faults := self._faults():
            raise _unshowable(faults[0])

    def _pending(self, history: History) -> Item:
        item = self._manager.version_history.pool.revisions[history.servings[-1].revision]
        if cause := questions.page_error(item, self._folder):
            raise _unshowable(f"item {item.id!r}: {cause}")
        return item

    def _limit(self, history: History) -> float | None:
        """The pending question's time limit in seconds, with the examinee's extra time."""
        opening = history.opening
        item = self._manager.version_history.pool.revisions[history.servings[-1].revision]
        limit = self._form(opening.version).limit_of(item)
        return None if opening.untimed or limit is None else limit * opening.extra_time

    def _allowance(self, history: History) -> float:
        return delays.allowance(history, self._manager.version_history.configs[history.opening.version].sessions)

    def _rules(self, version: int, extra_time: float, untimed: bool) -> Rules:
        form = self._form(version)
        config = self._manager.version_history.configs[version]
        whole = None if untimed or config.stop.max_seconds is None else config.stop.max_seconds * extra_time
        return Rules(
            scoring="accuracy" if untimed and form.scoring != "rating" else form.scoring,
            timeouts=config.time.timeouts,
            may_decline=config.score.skips == "missing",
            timed=form.timed and not untimed,
            most_questions=form.most_questions,
            max_seconds=whole,
        )

    def _outside(self, claims: Claims, state: State) -> Screen:
        """The screen for a link whose session is not in the live store."""
        rules = self._rules(self._latest(), claims.extra_time, claims.untimed)
        return Screen(test=self._manager.config.name, state=state, rules=rules)

    def _screen(self, history: History) -> Screen:
        opening, test, version_history = history.opening, self._manager.config.name, self._manager.version_history
        rules = self._rules(opening.version, opening.extra_time, opening.untimed)
        if history.pending:
            return Screen(test=test, state="question", rules=rules, question=self._shown(history, rules))
        result = result_of(history, version_history)
        state = _ENDINGS.get(result.stop_reason, "finished")
        screen = Screen(test=test, state=state, rules=rules, stop_reason=result.stop_reason)
        if self._show_scores and state == "finished" and history.outcome:
            screen.score = result.score
            screen.report = report_of(result, history.outcome, version_history.configs[history.version])
        return screen

    def _shown(self, history: History, rules: Rules) -> Shown:
        item = self._pending(history)
        limit = self._limit(history)
        picture = questions.cell(item, "picture")
        elapsed = _elapsed(history, self._manager.now())
        spent = sum(answer.spent for answer in history.answers) * history.opening.extra_time
        return Shown(
            turn=len(history.answers),
            number=1 + sum(answer.answer != UNANSWERED and not answer.declined for answer in history.answers),
            text=questions.cell(item, "text") or None,
            picture=pictures.data_url(self._folder, picture) if picture else None,
            picture_text=questions.cell(item, "picture_text") or None,
            prompt=questions.cell(item, "prompt"),
            options=questions.typed_options(item),
            option_pictures=[pictures.data_url(self._folder, name) for name in questions.option_pictures(item)],
            skippable=rules.may_decline or not questions.is_rating(item),  # else it would be the lowest rating
            time_limit=limit,
            seconds_left=limit and max(limit - elapsed, 0.0),
            elapsed=elapsed,
            test_seconds_left=rules.max_seconds and max(rules.max_seconds - spent, 0.0),
            excusable=Excusable(most=self._allowance(history)),
        )


def _awaits(history: History, turn: int) -> bool:
    if turn > len(history.answers):
        raise ConflictError(f"turn {turn} has not come yet")
    return turn == len(history.answers) and history.pending is not None


def _elapsed(history: History, now: float) -> float:
    """The seconds since the question was served. If clocks disagree this can be 0, which scores on accuracy alone."""
    return max(now - history.last_active, 0.0)


def _unshowable(fault: str) -> ConflictError:
    logging.getLogger("tempocat").error("The test page cannot show %s.", fault)
    return ConflictError("A question of this test cannot be shown. Tell whoever runs the test.")
