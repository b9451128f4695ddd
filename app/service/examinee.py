"""The endpoints behind the test page. An examinee's token names their session, so no call can reach another."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from tempocat.engine.arguments import check_person
from tempocat.service.asynchronous import AsyncSessionManager
from tempocat.service.gate import bearer, gated
from tempocat.service.messages import Message, Sitting
from tempocat.service.questions import check_form
from tempocat.service.sitting import Screen, Sittings
from tempocat.service.tokens import Keyring, Role, Ticket

DAY = 86_400


class Invite(Sitting):
    valid_for: int = Field(7 * DAY, ge=1, le=366 * DAY, description="Seconds within which the test may be begun.")


class Invitation(BaseModel):
    session: str = Field(description="It exists once the examinee has pressed Begin.")
    token: str
    link: str = Field(description="The test page, relative to this API's root.")


class Pick(Message):
    turn: int = Field(ge=0)
    option: int | None = Field(ge=0, description="Counted from 0. Null is a skip.")


def invitation(keyring: Keyring, asked: Invite, now: float, delivery_token: str) -> Invitation:
    """It may wait for the store."""
    check_person(asked.person, asked.attempt)
    ticket = Ticket(asked.person, asked.attempt, asked.extra_time, asked.untimed, int(now) + asked.valid_for)
    token = keyring.issue(ticket, delivery_token)
    return Invitation(session=ticket.session, token=token, link=f"test#{token}")  # a fragment reaches no proxy's log


def examinee_routers(exam: AsyncSessionManager, keyring: Keyring, sittings: Sittings) -> list[APIRouter]:
    host, own = gated(keyring, Role.DELIVERY, tag="test page"), gated(keyring, Role.EXAMINEE, tag="test page")

    async def holder(request: Request) -> Ticket | None:
        return await keyring.ticket(bearer(request.headers["authorization"]))

    @host.post("/invitations")
    async def invite(asked: Invite, request: Request) -> Invitation:
        """A link to the test page for one attempt of one person. No clock runs until they press Begin."""
        check_form(await exam.run(lambda _: sittings.form()))
        token = bearer(request.headers["authorization"])
        return await exam.run(lambda manager: invitation(keyring, asked, manager.clock(), token))

    @own.get("/examinee")
    async def look(ticket: Annotated[Ticket, Depends(holder)]) -> Screen:
        """What the examinee should see now."""
        return await exam.run(lambda _: sittings.look(ticket))

    @own.post("/examinee/begin")
    async def begin(ticket: Annotated[Ticket, Depends(holder)]) -> Screen:
        """Start the session, and with it the first question's clock."""
        return await exam.run(lambda _: sittings.begin(ticket))

    @own.post("/examinee/answers")
    async def answer(pick: Pick, ticket: Annotated[Ticket, Depends(holder)]) -> Screen:
        """Pick an option. The first answer to a turn stands, and a later one only gets the present screen."""
        arrived = exam.manager.clock()
        return await exam.run(lambda _: sittings.answer(ticket, pick.turn, pick.option, arrived))

    return [host, own]
