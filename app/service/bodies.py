"""Reading a request's JSON within limits, so that no body can take much more memory than a right one would."""

import json
import re
from typing import Any

from fastapi import Request

from tempocat.service.errors import RefusedError

SMALL_BODY = 16 * 2**10
LARGE_BODY = 16 * 2**20
MOST_ITEMS = 100_000

# Two bytes of JSON make a list or a dict of some 70. A right body has itself, one list, and an object for each item.
_MOST_CONTAINERS = MOST_ITEMS + 2
_TOO_MANY_CONTAINERS = re.compile(rb'(?:(?:[^"\[{]++|"(?:[^"\\]++|\\.)*+")*+[\[{]){%d}+' % (_MOST_CONTAINERS + 1))


class LimitedRequest(Request):
    """A request with a limit on its body. Reading raises `RefusedError` past `limit` bytes, or if it is not JSON."""

    def __init__(self, request: Request, limit: int) -> None:
        super().__init__(request.scope, request.receive)
        self._limit = limit

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            self._check_size(int(self.headers.get("content-length", 0)))
            received = bytearray()
            async for chunk in self.stream():
                received += chunk
                self._check_size(len(received))
            self._body = bytes(received)
        return self._body

    async def json(self) -> Any:
        body = await self.body()
        if len(body) > _MOST_CONTAINERS and _TOO_MANY_CONTAINERS.match(body):
            raise _invalid(f"the body holds more lists and objects than {MOST_ITEMS:,} items need")
        try:
            return json.loads(body.decode("utf-8-sig"))
        except json.JSONDecodeError as error:
            raise _invalid(f"the body is not valid JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise _invalid("the body is not valid JSON in UTF-8") from None

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise RefusedError(413, "too_large", f"the body of this call may be at most {self._limit:,} bytes")


def _invalid(cause: str) -> RefusedError:
    return RefusedError(422, "invalid_request", cause)
