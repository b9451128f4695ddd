"""Authorisation for every endpoint: the token is checked, then the body's size, and errors become replies.

It is a FastAPI route class, so it applies wherever the router is mounted, and needs nothing from the host's app.
"""

from collections.abc import Callable, Coroutine
from traceback import clear_frames
from typing import Any

from fastapi import APIRouter, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from tempocat.errors import StoreError, TempocatError
from tempocat.service.bodies import SMALL_BODY, LimitedRequest
from tempocat.service.errors import PRIVATE, RefusedError, documented, malformed, outage, refusal_of
from tempocat.service.tokens import Role, TokenVerifier

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def authorised_router(verifier: TokenVerifier, *roles: Role, limit: int = SMALL_BODY, tag: str) -> APIRouter:
    """A router whose endpoints need a token of one of these roles, or no token if none is named.

    `limit` is the largest body, in bytes.
    """

    class Route(APIRoute):
        def get_route_handler(self) -> Handler:
            return _guarded(super().get_route_handler(), verifier, roles, limit)

    return APIRouter(
        route_class=Route,
        tags=[tag],
        dependencies=[Security(HTTPBearer(scheme_name=role.value, auto_error=False)) for role in roles],  # for OpenAPI
        responses=documented() if roles else None,
    )


def bearer(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _guarded(handler: Handler, verifier: TokenVerifier, roles: tuple[Role, ...], limit: int) -> Handler:
    async def guarded(request: Request) -> Response:
        token = bearer(request.headers.get("authorization", ""))
        try:
            if roles:
                await _admit(verifier, roles, token)
            response = await handler(LimitedRequest(request, limit))
        except RequestValidationError as error:
            response = malformed(error.errors())
            _release_body(error)
        except StoreError as error:
            response = refusal_of(error) if verifier.role(token) else outage()
        except TempocatError as error:
            response = refusal_of(error)
        except HTTPException as error:  # FastAPI makes a 400 of whatever goes wrong while it reads a body
            if not isinstance(error.__cause__, RefusedError):
                raise
            response = refusal_of(error.__cause__)
            _release_body(error)
        response.headers.update(PRIVATE)
        return response

    return guarded


def _release_body(error: Exception) -> None:
    """Free a refused request's body at once.

    FastAPI's frame and the error refer to each other, so a refused body would stay until a full collection.
    """
    clear_frames(error.__traceback__)


async def _admit(verifier: TokenVerifier, roles: tuple[Role, ...], token: str) -> None:
    role = verifier.role(token) or (Role.EXAMINEE if await verifier.claims(token) else None)
    if role in roles:
        return
    needed = f"this call needs the {' or '.join(roles)} token"
    if role:
        raise RefusedError(403, "forbidden", f"{needed}, not the {role} token")
    cause = "the one sent is not known" if token else "send it as Authorization: Bearer TOKEN"
    raise RefusedError(401, "unauthorized", f"{needed}: {cause}")
