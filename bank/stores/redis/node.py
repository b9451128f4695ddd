"""Round trips to one Redis server.

These use redis-py's connections without its client, whose pool and instrumentation double the time that a commit
spends in Python, and whose retries can run a script twice.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import hiredis
import redis
from redis.connection import AbstractConnection

from tempocat.errors.forking import Layer, guard_forks

Command = tuple[bytes | str | int | float, ...]

_PIECE = 1 << 20
"""The bytes sent within one timeout, so that a large bank is not taken for an outage."""


class Node:
    """Lends each thread a connection of its own, and keeps as many as were ever needed at once."""

    def __init__(self, connect: Callable[[], AbstractConnection]) -> None:
        self._connect = connect
        self._idle: list[AbstractConnection] = []
        guard_forks(self, Layer.STORE, in_child=Node.close)  # redis-py shuts a socket down only in its own process

    def call(self, *command: bytes | str | int) -> Any:
        return self.run([command])[0]

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """Send the commands together, once, and return their replies. Raises redis-py's errors."""
        packed = b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]  # its stub takes 1-tuples
        connection = self._borrow()
        try:
            for start in range(0, len(packed), _PIECE):
                connection.send_packed_command([packed[start : start + _PIECE]], check_health=False)
            replies = [connection.read_response() for _ in commands]
        except BaseException as error:
            connection.disconnect()  # replies may still be on their way
            if isinstance(error, redis.TimeoutError):
                self.close()  # a server that vanished closed none of the others, and each would time out in turn
            raise
        self._idle.append(connection)
        return replies

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().disconnect()

    def _borrow(self) -> AbstractConnection:
        """An idle connection, passing over those that the server has closed."""
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return self._connect()
            try:
                if not connection.can_read():
                    return connection
            except redis.ConnectionError:
                pass
            connection.disconnect()
