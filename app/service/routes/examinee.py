"""The endpoints behind the test page. An examinee's token names their session, so no call can reach another."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from tempocat.engine.live.asynchronous import AsyncSessionManager
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.session.arguments import check_person, checked_groups
from tempocat.service.auth import authorised_router, bearer
from tempocat.service.pages.examinee_session import ExamineeLink, ExamineeSessions
from tempocat.service.pages.screens import Screen
from tempocat.service.schemas import Message, Sitting
from tempocat.service.tokens import Claims, Role, TokenVerifier

DAY = 86_400


class Invite(Sitting):
    valid_for: int = Field(7 * DAY, ge=1, le=366 * DAY, description="Seconds within which the test may be begun.")

    def claims(self, now: float, attempt: int = 1) -> Claims:
        check_person(self.person, attempt)
        begin_by = int(now) + self.valid_for
        return Claims(self.person, attempt, self.extra_time, self.untimed, begin_by, checked_groups(self.groups))


class Invitation(BaseModel):
    session: str = Field(description="It exists once the examinee has pressed Begin.")
    token: str
    link: str = Field(description="The test page, relative to this API's root.")


class Turn(Message):
    turn: int = Field(ge=0)


class Pick(Turn):
    option: int | None = Field(ge=0, description="Counted from 0. Null is a skip.")
    seconds: float | None = Field(None, ge=0, description="On the page's clock. It shows a delay, and is never scored.")


def invitation(verifier: TokenVerifier, claims: Claims, delivery_token: str, session: str | None = None) -> Invitation:
    """Make the link for an attempt.

    `session` is the attempt's id, if it may have begun. This may wait for the store.
    """
    token = verifier.issue(claims, delivery_token)
    session = session or claims.session
    return Invitation(session=session, token=token, link=f"test#{token}")  # a fragment reaches no proxy's log


def examinee_routers(
    exam: AsyncSessionManager, verifier: TokenVerifier, examinee_sessions: ExamineeSessions
) -> list[APIRouter]:
    host, own = (
        authorised_router(verifier, Role.DELIVERY, tag="test page"),
        authorised_router(verifier, Role.EXAMINEE, tag="test page"),
    )

    async def holder(request: Request) -> ExamineeLink:
        token = bearer(request.headers["authorization"])
        claims = await verifier.claims(token)
        assert claims is not None  # the authorisation has checked it
        return ExamineeLink(claims, token)

    @host.post("/invitations")
    async def invite(asked: Invite, request: Request) -> Invitation:
        """A link to the test page for one attempt of one person. No clock runs until they press Begin."""
        attempt = await exam.next_attempt(asked.person) if asked.attempt == "next" else asked.attempt
        claims = asked.claims(exam.manager.now(), attempt)
        token = bearer(request.headers["authorization"])
        await exam.run(lambda _: examinee_sessions.check_invitation(claims))
        session = await exam.run(SessionManager.session_of, claims.person, claims.attempt)
        return await exam.run(lambda _: invitation(verifier, claims, token, session))

    @own.get("/examinee")
    async def look(link: Annotated[ExamineeLink, Depends(holder)]) -> Screen:
        """What the examinee should see now."""
        return await exam.run(lambda _: examinee_sessions.look(link))

    @own.post("/examinee/begin")
    async def begin(link: Annotated[ExamineeLink, Depends(holder)]) -> Screen:
        """Start the session, and with it the first question's clock."""
        return await exam.run(lambda _: examinee_sessions.begin(link))

    @own.post("/examinee/answers")
    async def answer(pick: Pick, link: Annotated[ExamineeLink, Depends(holder)]) -> Screen:
        """Pick an option. The first answer to a turn stands, and a later one only gets the present screen."""
        arrived = exam.manager.now()
        return await exam.run(lambda _: examinee_sessions.answer(link, pick.turn, pick.option, pick.seconds, arrived))

    @own.post("/examinee/timeouts")
    async def time_out(late: Turn, link: Annotated[ExamineeLink, Depends(holder)]) -> Screen:
        """Finish the test if this was its last question, and its time has run out."""
        return await exam.run(lambda _: examinee_sessions.time_out(link, late.turn))

    return [host, own]
