"""Errors as HTTP replies: a status, a word for programs, and the cause for people."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

from tempocat import errors


class Refusal(BaseModel):
    error: str
    detail: str


class RefusedError(errors.TempocatError):
    """A request that is turned away before it reaches the test."""

    def __init__(self, status: int, error: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.error = status, error


_KINDS: dict[type, tuple[int, str]] = {
    errors.UnknownSessionError: (404, "unknown_session"),
    errors.UnknownItemError: (404, "unknown_item"),
    errors.ArchivedError: (409, "archived"),
    errors.ConflictError: (409, "conflict"),
    errors.ConfigError: (409, "impossible_test"),
    errors.InvalidResponseError: (422, "invalid_response"),
    errors.StoreUnavailableError: (503, "store_unavailable"),
    errors.StoreError: (503, "store_unusable"),
    errors.TempocatError: (422, "invalid_request"),
}
_MEANINGS = {
    401: "The token is missing or unknown.",
    403: "The token is for other calls.",
    404: "There is no such session or item.",
    409: "The request contradicts what is on record, or would leave a test that cannot be given.",
    413: "The body is too large.",
    422: "The request is malformed, or a value is impossible.",
    503: "The store did not answer. Sending the same request again is safe.",
}
PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_FAULTS_NAMED = 5
UNKNOWN_KEY = "unknown_key"


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """OpenAPI's description of these error statuses, or of all of them."""
    return {status: {"model": Refusal, "description": _MEANINGS[status]} for status in statuses or _MEANINGS}


def refusal(status: int, error: str, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = json.dumps({"error": error, "detail": detail})
    return Response(body, status, {**PRIVATE, **(headers or _HEADERS.get(status, {}))}, "application/json")


def refusal_of(error: errors.TempocatError) -> Response:
    if isinstance(error, RefusedError):
        return refusal(error.status, error.error, str(error))
    return refusal(*next(_KINDS[kind] for kind in type(error).__mro__ if kind in _KINDS), str(error))


def outage() -> Response:
    """The reply for a store that is down, without its address, for callers who must not learn it."""
    return refusal(503, "store_unavailable", "the store cannot take answers")


def malformed(faults: Sequence[Mapping[str, Any]]) -> Response:
    """The reply for a body that pydantic refused. Values are not quoted, since one might be a token."""
    return refusal(422, "invalid_request", "; ".join(map(_described, faults[:_FAULTS_NAMED])))


def _described(fault: Mapping[str, Any]) -> str:
    if fault["type"] == UNKNOWN_KEY:
        return str(fault["msg"])
    if tuple(fault["loc"]) == ("body",):
        return "the body must be a JSON object, sent with Content-Type: application/json"
    place = ".".join(map(str, fault["loc"][1:]))
    return f"{place:.80}: {fault['msg'].removeprefix('Value error, ')}"
