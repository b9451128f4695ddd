"""The server's log: one JSON object a line, on standard error. No header, query or body is ever written to it."""

import asyncio
import json
import logging
import os
import sys
import time
from functools import lru_cache

_LINES_A_WRITE = 10  # under the 4,096 bytes that a pipe keeps whole between workers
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
        return json.dumps(line | ({"traceback": self.formatException(record.exc_info)} if record.exc_info else {}))


CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonLines}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"tempocat": {"level": "INFO"}},
}


def log_request(method: str, route: str, status: int, seconds: float, session: str | None, refusal: bytes) -> None:
    """Written after this turn of the loop, and not through `logging`, which takes as long as the engine's step.

    `route` is a template and `session` an id that was recognised, so neither needs escaping. `refusal` is JSON.
    """
    level = "info" if status < 400 else "warning" if status < 500 else "error"
    rest = f', "session": "{session}"' if session else ""
    if refusal:
        rest += f', "refusal": {refusal.decode()}'
    if not _lines:
        asyncio.get_running_loop().call_soon(_write_lines)
    _lines.append(
        f'{{"time": "{_stamp(time.time())}", "level": "{level}", "pid": {os.getpid()}, "event": "request", '
        f'"method": "{method}", "route": "{route}", "status": {status}, "ms": {seconds * 1000:.2f}{rest}}}\n'
    )


def _write_lines() -> None:
    lines, _lines[:] = _lines[:], []
    for start in range(0, len(lines), _LINES_A_WRITE):
        sys.stderr.write("".join(lines[start : start + _LINES_A_WRITE]))


def _stamp(at: float) -> str:
    return f"{_second(int(at))}.{int(at % 1 * 1000):03d}Z"


@lru_cache(1)
def _second(at: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at))
