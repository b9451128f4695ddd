"""Round trips to one Redis server.

These use redis-py's connections without its client, whose pool and instrumentation double the time that a commit
spends in Python, and whose retries can run a script twice.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

import hiredis
import redis
from redis.connection import AbstractConnection

from tempocat.forking import Layer, guard_forks
from tempocat.stores.redis.address import Address, Host, parse_address
from tempocat.stores.redis.failures import unwrapped

Command = tuple[bytes | str | int | float, ...]
Send = Callable[[Sequence[Command]], list[Any]]
"""One round trip, as `ConnectionPool.replies`."""
Check = Callable[[Host, Send], None]

_CHECK_EVERY = 30.0  # seconds
_PIECE = 1 << 20
"""The bytes sent within one timeout, so that a large bank is not taken for an outage."""


class ConnectionPool:
    """Lends each thread a connection of its own, and keeps as many as were ever needed at once.

    `check` raises if the server must not be used. It is made on each new connection, since the server may have
    restarted or been promoted with other settings, and then every half minute.
    """

    def __init__(self, connect: Callable[[], AbstractConnection], check: Callable[[Send], None] | None = None) -> None:
        self._connect = connect
        self._check = check
        self._checked_until = -inf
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
        return parse_info(self.call("INFO", section))

    def replies(self, commands: Sequence[Command]) -> list[Any]:
        """Send the commands together, once. A refused one has its error for a reply; a failed connection raises."""
        idle = self._borrow()
        connection = idle or self._connect()
        try:
            if self._check and (idle is None or monotonic() >= self._checked_until):
                self.expire_check()
                self._check(partial(_round_trip, connection))
                self._checked_until = monotonic() + _CHECK_EVERY
            replies = _round_trip(connection, commands)
        except BaseException as error:
            connection.disconnect()  # replies may still be on their way
            if isinstance(error, redis.TimeoutError):
                self.close()  # a server that vanished closed none of the others, and each would time out in turn
            raise
        self._idle.append(connection)
        return replies

    def expire_check(self) -> None:
        """Check the server again before the next command."""
        self._checked_until = -inf

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().disconnect()

    def _borrow(self) -> AbstractConnection | None:
        """An idle connection, passing over those that the server has closed."""
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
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
        self._pools: dict[tuple[Host, bool, bool, Check | None], ConnectionPool] = {}

    def server(self, host: Host, check: Check | None = None) -> ConnectionPool:
        return self._pool(host, sentinel=False, short_timeout=False, check=check)

    def impatient(self, host: Host) -> ConnectionPool:
        """With a short timeout, for a server that is only asked about the state of others."""
        return self._pool(host, sentinel=False, short_timeout=True)

    def sentinel(self, host: Host) -> ConnectionPool:
        return self._pool(host, sentinel=True, short_timeout=True)

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()

    def _pool(self, host: Host, *, sentinel: bool, short_timeout: bool, check: Check | None = None) -> ConnectionPool:
        key = host, sentinel, short_timeout, check
        if key not in self._pools:
            connect = partial(self.address.connection, host, sentinel=sentinel, short_timeout=short_timeout)
            self._pools.setdefault(key, ConnectionPool(connect, partial(check, host) if check else None))
        return self._pools[key]


_SHARED: WeakValueDictionary[str, ConnectionPools] = WeakValueDictionary()


def pools_of(url: str) -> ConnectionPools:
    """The pools that all the tests at this URL share in this process. Closing them only drops idle connections."""
    return _SHARED.setdefault(url, ConnectionPools(parse_address(url)))


def parse_info(reply: bytes) -> dict[str, str]:
    lines = reply.decode(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def mapping(reply: list[bytes]) -> dict[str, bytes]:
    """A reply in which names and values take turns."""
    return {name.decode(): value for name, value in zip(reply[::2], reply[1::2], strict=True)}


def _round_trip(connection: AbstractConnection, commands: Sequence[Command]) -> list[Any]:
    packed = b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]  # its stub takes 1-tuples
    for start in range(0, len(packed), _PIECE):
        connection.send_packed_command([packed[start : start + _PIECE]], check_health=False)
    return [_reply(connection) for _ in commands]


def _reply(connection: AbstractConnection) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as error:
        return unwrapped(error)
