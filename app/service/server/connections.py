"""Limits on a request while it arrives. uvicorn times only the pause after a reply, and takes headers of any size.

Without these, connections that stay silent or stop halfway would hold a worker's sockets and memory for ever.
"""

import asyncio
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tempocat.service.bodies import LARGE_BODY
from tempocat.service.errors import refusal

PATIENCE = 10.0
"""Seconds for a request to arrive, and the longest pause within one."""
SLOWEST_BODY = 8 * 2**10
"""The slowest upload allowed, in bytes a second."""
LARGEST_HEADERS = 64 * 2**10


class LimitedConnection(HttpToolsProtocol):
    """A request that arrives in one piece, as nearly all do, sets no timer."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self._timer: asyncio.TimerHandle | None = None
        self._awaiting_request = True
        self._in_headers = True
        self._header_bytes = 0
        self._body_bytes = 0
        self._deadline = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._awaiting_request = True
        if self._in_headers:
            self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > LARGEST_HEADERS:
            self._refuse(431, "too_large", f"the headers may be at most {LARGEST_HEADERS:,} bytes")
        elif self._awaiting_request and self._timer is None:
            self._start_timer()

    def on_message_begin(self) -> None:
        self._awaiting_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_headers = False
        self._header_bytes = self._body_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._body_bytes += len(body)
        if self._timer and self._body_bytes <= LARGE_BODY:
            self._deadline = min(self._deadline + len(body) / SLOWEST_BODY, self.loop.time() + PATIENCE)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._awaiting_request = False
        self._in_headers = True
        self._stop_timer()
        if self.cycle.response_complete:  # refused before its body came, which cancelled uvicorn's own timer
            self._unset_keepalive_if_required()
            self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.transport.close)
        super().on_message_complete()

    def _start_timer(self) -> None:
        self._deadline = self.loop.time() + PATIENCE
        self._timer = self.loop.call_later(PATIENCE, self._check_deadline)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _check_deadline(self) -> None:
        if self._is_answering() or self.flow.read_paused:  # it is the client that waits
            self._start_timer()
        elif (left := self._deadline - self.loop.time()) > 0:
            self._timer = self.loop.call_later(left, self._check_deadline)
        else:
            self._refuse(408, "request_timeout", "the request did not arrive in time")

    def _is_answering(self) -> bool:
        """Whether a request that has arrived whole still awaits its reply."""
        return bool(self.pipeline) or (self._in_headers and self.cycle is not None and not self.cycle.response_complete)

    def _refuse(self, status: int, error: str, detail: str) -> None:
        """Close the connection, and say why unless that would be taken for the reply to another request."""
        if self.transport.is_closing():
            return
        may_reply = not self._is_answering() if self._in_headers else not self.cycle.response_started
        if may_reply and self.scope is not None:
            reply = refusal(status, error, detail, {"connection": "close"})
            headers = b"".join(b"%s: %s\r\n" % header for header in reply.raw_headers)
            self.transport.write(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n".encode() + headers + b"\r\n")
            self.transport.write(reply.body)
        self.transport.close()
