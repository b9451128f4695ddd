"""What stands before every endpoint: the token is checked, then the body's size, and errors become replies.

It is a class of route, so it goes wherever the router is mounted and asks nothing of the host's app.
"""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from tempocat.errors import StoreError, TempocatError
from tempocat.service.refusals import PRIVATE, RefusedError, documented, malformed, outage, refusal, refusal_of
from tempocat.service.tokens import Keyring, Role

SMALL_BODY = 16 * 2**10
LARGE_BODY = 16 * 2**20

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def gated(keyring: Keyring, *roles: Role, limit: int = SMALL_BODY, tag: str) -> APIRouter:
    """A router for the holders of these tokens or, with none named, for anyone. `limit` is a body's size in bytes."""

    class Route(APIRoute):
        def get_route_handler(self) -> Handler:
            return _guarded(super().get_route_handler(), keyring, roles, limit)

    return APIRouter(
        route_class=Route,
        tags=[tag],
        dependencies=[Security(HTTPBearer(scheme_name=role.value, auto_error=False)) for role in roles],  # for OpenAPI
        responses=documented() if roles else None,
        generate_unique_id_function=lambda route: route.name,
    )


def bearer(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _guarded(handler: Handler, keyring: Keyring, roles: tuple[Role, ...], limit: int) -> Handler:
    public = not {Role.DELIVERY, Role.ADMIN} & set(roles)

    async def guarded(request: Request) -> Response:
        try:
            if roles:
                _admit(keyring, roles, bearer(request.headers.get("authorization", "")))
            response = await handler(_Limited(request, limit))
        except RequestValidationError as error:
            response = malformed(error.errors())
        except TempocatError as error:
            response = outage() if public and isinstance(error, StoreError) else refusal_of(error)
        except HTTPException as error:  # FastAPI makes a 400 of whatever goes wrong while it reads a body
            if isinstance(error.__cause__, RefusedError):
                response = refusal_of(error.__cause__)
            elif isinstance(error.__cause__, ValueError | RecursionError):
                response = refusal(422, "invalid_request", "the body is not valid JSON in UTF-8")
            else:
                raise
        response.headers.update(PRIVATE)
        return response

    return guarded


def _admit(keyring: Keyring, roles: tuple[Role, ...], token: str) -> None:
    if (role := keyring.role(token)) in roles:
        return
    needed = f"this call needs the {' or '.join(roles)} token"
    if role:
        raise RefusedError(403, "forbidden", f"{needed}, not the {role} token")
    cause = "the one sent is not known" if token else "send it as Authorization: Bearer TOKEN"
    raise RefusedError(401, "unauthorized", f"{needed}: {cause}")


class _Limited(Request):
    """Refuses a large body as JSON that names the limit, which FastAPI's `max_body_size` does not."""

    def __init__(self, request: Request, limit: int) -> None:
        super().__init__(request.scope, request.receive)
        self._limit = limit

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            self._check(int(self.headers.get("content-length", 0)))
            received = bytearray()
            async for chunk in self.stream():
                received += chunk
                self._check(len(received))
            self._body = bytes(received)
        return self._body

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise RefusedError(413, "too_large", f"the body of this call may be at most {self._limit:,} bytes")
