"""A fast path for posting a well-formed response, which is nearly all of the server's traffic.

FastAPI's routing and dependency solving would double a response's cost, as `benchmarks.service` shows. This takes the
same token, the same model and the same call, and leaves every request that is out of the ordinary to the router.
"""

import re

from pydantic import TypeAdapter, ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tempocat.engine.live.asynchronous import AsyncSessionManager
from tempocat.errors import TempocatError
from tempocat.service import schemas
from tempocat.service.auth import bearer
from tempocat.service.bodies import SMALL_BODY
from tempocat.service.errors import PRIVATE, refusal_of
from tempocat.service.routes.delivery import RESPONSES, respond
from tempocat.service.tokens import Role, TokenVerifier

_PATH = re.compile(RESPONSES.format(session="(?P<session>[^/]+)"))
_HEADERS = [(name.encode(), value.encode()) for name, value in ({"content-type": "application/json"} | PRIVATE).items()]
_STEP = TypeAdapter(schemas.Step)


class FastPath:
    path_format = RESPONSES
    """The route's template, which the log reads as it does from a FastAPI route."""

    def __init__(self, app: ASGIApp, exam: AsyncSessionManager, verifier: TokenVerifier) -> None:
        self._app, self._exam, self._verifier = app, exam, verifier

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = _PATH.fullmatch(scope["path"], len(scope.get("root_path", "")))
        if not path or not self._is_ordinary(scope):
            return await self._app(scope, receive, send)
        first = await receive()
        if (answer := _answer_in(first)) is None:
            return await self._app(scope, _putting_back(first, receive), send)
        scope["route"] = self
        scope["path_params"] = path.groupdict()
        try:
            step = await respond(self._exam, path["session"], answer)
        except TempocatError as error:
            return await refusal_of(error)(scope, receive, send)
        body = _STEP.serializer.to_json(_STEP.validator.validate_python(step))
        headers = [(b"content-length", b"%d" % len(body)), *_HEADERS]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    def _is_ordinary(self, scope: Scope) -> bool:
        headers = dict(reversed(scope["headers"]))  # of a repeated header the first counts, as in the router
        return (
            scope["method"] == "POST"
            and headers.get(b"content-type", b"").partition(b";")[0] == b"application/json"
            and 0 < int(headers.get(b"content-length", 0)) <= SMALL_BODY
            and self._verifier.role(bearer(headers.get(b"authorization", b"").decode("latin-1"))) is Role.DELIVERY
        )


def _answer_in(message: Message) -> schemas.Answer | None:
    try:
        return None if message.get("more_body") else schemas.Answer.model_validate_json(message.get("body", b""))
    except ValidationError:
        return None


def _putting_back(first: Message, receive: Receive) -> Receive:
    held = [first]

    async def again() -> Message:
        return held.pop() if held else await receive()

    return again
