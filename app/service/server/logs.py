"""The server's log: one JSON object a line, on standard error.

It holds no header, query or body. Nor does it hold a session's id, against which anyone could test a guess at a person.
"""

import asyncio
import json
import logging
import os
import re
import sys
import time
from functools import lru_cache
from hashlib import blake2b

_LINES_A_WRITE = 10  # under the 4,096 bytes that a pipe keeps whole between workers
_SESSION = re.compile(r"[0-9a-f]{24}-\d+")
_lines: list[str] = []


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _stamp(record.created),
            "level": record.levelname.lower(),
            "pid": record.process,
            "event": record.name.removesuffix(".error"),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return _without_sessions(json.dumps(line))


def hide_sessions(record: logging.LogRecord) -> bool:
    """A filter for uvicorn's access log in a host's app, whose paths would show the sessions' ids."""
    if isinstance(record.args, tuple):
        record.args = tuple(_SESSION.sub("SESSION", part) if isinstance(part, str) else part for part in record.args)
    return True


CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonLines}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"tempocat": {"level": "INFO"}},
}


def pseudonym(session: str, key: bytes) -> str:
    """A name that ties a session's lines together, and that nobody without the key can tie to the session."""
    return blake2b(session.encode(), key=key, digest_size=8).hexdigest()


def log_request(method: str, route: str, status: int, seconds: float, session: str | None, refusal: bytes) -> None:
    """Log one request, after this turn of the event loop.

    It bypasses `logging`, which takes as long as the engine's step. `route` is a template and `session` a `pseudonym`,
    so neither needs escaping. `refusal` is JSON.
    """
    level = "info" if status < 400 else "warning" if status < 500 else "error"
    rest = f', "session": "{session}"' if session else ""
    if refusal:
        rest += f', "refusal": {_without_sessions(refusal.decode())}'
    if not _lines:
        asyncio.get_running_loop().call_soon(_write_lines)
    _lines.append(
        f'{{"time": "{_stamp(time.time())}", "level": "{level}", "pid": {os.getpid()}, "event": "request", '
        f'"method": "{method}", "route": "{route}", "status": {status}, "ms": {seconds * 1000:.2f}{rest}}}\n'
    )


def _without_sessions(text: str) -> str:
    return _SESSION.sub("(a session)", text)


def _write_lines() -> None:
    lines = _lines[:]
    _lines[:] = []
    for start in range(0, len(lines), _LINES_A_WRITE):
        sys.stderr.write("".join(lines[start : start + _LINES_A_WRITE]))


def _stamp(at: float) -> str:
    return f"{_second(int(at))}.{int(at % 1 * 1000):03d}Z"


@lru_cache(1)
def _second(at: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at))
