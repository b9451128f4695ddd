"""The endpoints of a delivery server, which shows items and marks answers itself."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from tempocat.engine.live.asynchronous import AsyncSessionManager
from tempocat.engine.operations import Operations
from tempocat.engine.session.attempts import Attempt
from tempocat.engine.session.views import Result, Step
from tempocat.errors import ArchivedError
from tempocat.service import schemas
from tempocat.service.auth import authorised_router
from tempocat.service.routes.records import report_page
from tempocat.service.tokens import Role, TokenVerifier

RESPONSES = "/sessions/{session}/responses"
_START_BODY = 2**20  # `only` may name a whole bank


async def respond(exam: AsyncSessionManager, session: str, answer: schemas.Answer) -> Step:
    return await exam.respond(
        session, answer.item, answer.correct, answer.seconds, choice=answer.choice, delay=answer.delay
    )


def delivery_routers(exam: AsyncSessionManager, verifier: TokenVerifier) -> list[APIRouter]:
    starts = authorised_router(verifier, Role.DELIVERY, limit=_START_BODY, tag="sessions")
    steps = authorised_router(verifier, Role.DELIVERY, tag="sessions")
    results = authorised_router(verifier, Role.DELIVERY, Role.ADMIN, tag="sessions")

    @starts.post("/sessions", response_model=schemas.Step)
    async def start(asked: schemas.Start) -> Step:
        """Begin a session, or resume it if this person has begun this attempt."""
        return await exam.start(**asked.model_dump())

    @steps.post(RESPONSES, response_model=schemas.Step, name="respond")
    async def record(session: str, answer: schemas.Answer) -> Step:
        """Record the answer to the pending item. Sent again, it counts once and gets the same reply."""
        return await respond(exam, session, answer)

    @steps.get("/sessions/{session}", response_model=schemas.Step)
    async def resume(session: str) -> Step:
        """The present step: the same item with the same deadline, unless that item has been withdrawn."""
        return await exam.resume(session)

    @results.post("/sessions/{session}/end", response_model=schemas.Result)
    async def end(session: str) -> Result:
        """Close a session before its test is over. It gets no score."""
        return await exam.end(session)

    @results.post("/sessions/{session}/reopen", response_model=schemas.Step)
    async def reopen(session: str) -> Step:
        """Let an expired session go on, with the item that was pending."""
        return await exam.reopen(session)

    @results.get("/sessions/{session}/result", response_model=schemas.Result)
    async def result(session: str) -> Result:
        """A session's result. While it is open it has an ability so far, and no score."""
        try:
            return await exam.result(session)
        except ArchivedError:
            return await exam.run(lambda manager: Operations(manager).result(session))

    @results.get("/sessions/{session}/report", response_class=HTMLResponse)
    async def score_report(session: str) -> HTMLResponse:
        """The examinee's score report, as one page to hand on to them. It names no item."""
        return await exam.run(report_page, session)

    @results.post("/history", response_model=list[schemas.Attempt])  # type: ignore[valid-type]
    async def history(asked: schemas.Person) -> list[Attempt]:
        """A person's closed attempts, oldest first, with 95% intervals. It is a POST to keep their id out of logs."""
        try:
            return await exam.history(asked.person)
        except ArchivedError:
            return await exam.run(lambda manager: Operations(manager).history(asked.person))

    return [steps, starts, results]
