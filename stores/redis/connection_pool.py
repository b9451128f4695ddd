"""Round trips to one Redis server.

These use redis-py's connections without its client, whose pool and instrumentation double the time that a commit
spends in Python, and whose retries can run a script twice.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import hiredis
import redis
from redis.connection import AbstractConnection

from tempocat.forking import Layer, guard_forks
from tempocat.stores.redis.address import Address, Host
from tempocat.stores.redis.failures import unwrapped

Command = tuple[bytes | str | int | float, ...]

_PIECE = 1 << 20
"""The bytes sent within one timeout, so that a large bank is not taken for an outage."""


class ConnectionPool:
    """Lends each thread a connection of its own, and keeps as many as were ever needed at once."""

    def __init__(self, connect: Callable[[], AbstractConnection]) -> None:
        self._connect = connect
        self._idle: list[AbstractConnection] = []
        # A child may close its copies: redis-py shuts a socket down only in the process that opened it.
        guard_forks(self, Layer.STORE, in_child=ConnectionPool.close)

    def call(self, *command: bytes | str | int) -> Any:
        return self.run([command])[0]

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """As `replies`, but it raises the first error among them."""
        replies = self.replies(commands)
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    def info(self, section: str) -> dict[str, str]:
        lines = self.call("INFO", section).decode(errors="replace").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def replies(self, commands: Sequence[Command]) -> list[Any]:
        """Send the commands together, once. A refused one has its error for a reply; a failed connection raises."""
        packed = b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]  # its stub takes 1-tuples
        connection = self._borrow()
        try:
            for start in range(0, len(packed), _PIECE):
                connection.send_packed_command([packed[start : start + _PIECE]], check_health=False)
            replies = [_reply(connection) for _ in commands]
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


class ConnectionPools:
    """A pool for each server and sentinel behind one address, made at its first use."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._pools: dict[tuple[Host, bool, bool], ConnectionPool] = {}

    def server(self, host: Host) -> ConnectionPool:
        return self._pool(host, sentinel=False, short_timeout=False)

    def impatient(self, host: Host) -> ConnectionPool:
        """With a short timeout, for a server that is only asked about the state of others."""
        return self._pool(host, sentinel=False, short_timeout=True)

    def sentinel(self, host: Host) -> ConnectionPool:
        return self._pool(host, sentinel=True, short_timeout=True)

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()

    def _pool(self, host: Host, *, sentinel: bool, short_timeout: bool) -> ConnectionPool:
        key = host, sentinel, short_timeout
        if key not in self._pools:
            self._pools.setdefault(
                key,
                ConnectionPool(partial(self.address.connection, host, sentinel=sentinel, short_timeout=short_timeout)),
            )
        return self._pools[key]


def mapping(reply: list[bytes]) -> dict[str, bytes]:
    """A reply in which names and values take turns."""
    return {name.decode(): value for name, value in zip(reply[::2], reply[1::2], strict=True)}


def _reply(connection: AbstractConnection) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as error:
        return unwrapped(error)
