"""Getting each command to the server that holds its slot, through restarts, failovers and resharding.

A command is sent again only if Redis said that it did not run. After a lost connection or a timeout nobody knows,
so the caller gets `StoreUnavailableError`, and the next call looks for the servers afresh.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any

import redis
from redis import exceptions

from tempocat.errors import StoreUnavailableError
from tempocat.stores.redis.address import TIMEOUT, Host
from tempocat.stores.redis.connection_pool import Check, Command, ConnectionPools
from tempocat.stores.redis.electors import ClusterPrimaries, Electors, NoElectors, Sentinels
from tempocat.stores.redis.failures import REDIRECTED, UnconfirmedError, translated
from tempocat.stores.redis.keys import Head, Shard
from tempocat.stores.redis.primary import Primary
from tempocat.stores.redis.scripts import LOAD, declared_keys, script_in_full, with_one_declared_key
from tempocat.stores.redis.topology import Topology

Request = tuple[int, Command]
"""The slot of a command's keys, and the command."""

_MULTI = ("MULTI",)
_ASKING = ("ASKING",)


class Confirm(Enum):
    """What the replicas must have before a call returns."""

    NOTHING = auto()
    WRITTEN = auto()
    """What the call wrote."""
    SEEN = auto()
    """What it read too. An answer that is sent again is acknowledged on a read alone."""


class Router:
    def __init__(self, pools: ConnectionPools, places: Iterable[Head | Shard], check: Check | None) -> None:
        """`check` is made of each primary whenever it may have changed."""
        self.address = pools.address
        self.pools = pools
        self._check = check
        self._states = {place.slot: place.state for place in places}
        self._touches = {slot: script_in_full("touch", state) for slot, state in self._states.items()}
        self._topology = Topology(self.pools, self._states)
        self._primaries: dict[Host, Primary] = {}

    @property
    def clustered(self) -> bool:
        """Known once any command has run."""
        return self._topology.clustered

    def servers(self) -> dict[Host, bytes]:
        """Each primary that holds part of the test, with its first `state` key there. Raises redis-py's errors."""
        return {host: self._states[slot] for slot, host in reversed(self._topology.routes().items())}

    def call(self, slot: int, *command: bytes | str | int | float, confirm: Confirm = Confirm.SEEN) -> Any:
        return self.run([(slot, command)], confirm)[0]

    def confirm(self, slots: Iterable[int]) -> None:
        """Wait until the replicas have all that has been read from these slots."""
        self.run([(slot, ("EXISTS", self._states[slot])) for slot in set(slots)])

    def transact(self, slot: int, commands: Sequence[Command]) -> None:
        self.run([(slot, command) for command in [_MULTI, *commands, ("EXEC",)]])

    def run(self, requests: Sequence[Request], confirm: Confirm = Confirm.SEEN) -> list[Any]:
        """The replies, in order, usually after one round trip to each server concerned."""
        started = time.monotonic()
        replies = self._attempt(requests, confirm)
        for reply in replies:
            if isinstance(reply, Exception):
                return self._retried(requests, replies, confirm, started + TIMEOUT)
        return replies

    def expire_checks(self) -> None:
        for primary in list(self._primaries.values()):
            primary.pool.expire_check()

    def close(self) -> None:
        self.pools.close()

    def _retried(self, requests: Sequence[Request], replies: list[Any], confirm: Confirm, deadline: float) -> list[Any]:
        """Send again what was redirected, until no reply is an error. Raises `StoreError` for any other failure."""
        pause = 0.0
        while failed := [number for number, reply in enumerate(replies) if isinstance(reply, Exception)]:
            error = replies[failed[0]]
            failure = translated(error, self.address)
            if isinstance(failure, StoreUnavailableError):
                self._topology.forget()
            if isinstance(error, exceptions.ReadOnlyError | UnconfirmedError):
                self.close()  # the host's name may have gone to the new primary
            if not isinstance(error, REDIRECTED) or time.monotonic() > deadline:
                raise failure from None
            if requests[0][1] == _MULTI:  # a transaction ran not at all
                failed = list(range(len(requests)))
            time.sleep(pause)
            pause = 0.05
            again = self._attempt([requests[number] for number in failed], confirm)
            for number, reply in zip(failed, again, strict=True):
                replies[number] = reply
        return replies

    def _attempt(self, requests: Sequence[Request], confirm: Confirm) -> list[Any]:
        """Each request's reply, which may be an error. That of a failed connection stands for every reply."""
        try:
            routes = self._topology.routes()
            if requests and not self._topology.clustered:
                return self._send(routes[requests[0][0]], requests, confirm)
            return self._send_to_nodes(routes, requests, confirm)
        except (redis.RedisError, OSError) as error:
            return [error] * len(requests)

    def _send_to_nodes(self, routes: dict[int, Host], requests: Sequence[Request], confirm: Confirm) -> list[Any]:
        batches: defaultdict[Host, list[int]] = defaultdict(list)
        for number, (slot, _) in enumerate(requests):
            batches[routes[slot]].append(number)
        replies: list[Any] = [None] * len(requests)
        for host, batch in batches.items():
            answered = self._send(host, [requests[number] for number in batch], confirm)
            for number, reply in zip(batch, answered, strict=True):
                is_moving = type(reply) is exceptions.AskError and requests[0][1] != _MULTI
                replies[number] = self._follow(host, reply, requests[number], confirm) if is_moving else reply
        return replies

    def _send(self, host: Host, requests: Sequence[Request], confirm: Confirm) -> list[Any]:
        commands = [command for _, command in requests]
        touch = [self._touches[requests[0][0]]]
        replies = self._exchange(host, commands, touch, confirm)
        if exceptions.NoScriptError in map(type, replies):
            unknown = [number for number, reply in enumerate(replies) if type(reply) is exceptions.NoScriptError]
            self.pools.server(host, self._check).run(LOAD)
            again = self._exchange(host, [commands[number] for number in unknown], touch, confirm)
            for number, reply in zip(unknown, again, strict=True):
                replies[number] = reply
        return replies

    def _exchange(self, host: Host, commands: list[Command], touch: list[Command], confirm: Confirm) -> list[Any]:
        primary = self._primaries.get(host) or self._meet(host)
        if confirm is Confirm.NOTHING:
            return primary.pool.replies(commands)
        return primary.confirmed(commands, touch, reads=confirm is Confirm.SEEN)

    def _follow(self, source: Host, ask: exceptions.AskError, request: Request, confirm: Confirm) -> Any:
        """Send one request to the node that its slot is being moved to. The slot's route stays as it is."""
        slot, command = request
        if keys := declared_keys(command):
            # Redis 6.2 sends ASK as soon as one key is missing, though others have yet to move.
            left = self.pools.server(source).replies([("EXISTS", key) for key in keys])
            if not all(isinstance(reply, exceptions.AskError) for reply in left):
                return ask
            command = with_one_declared_key(command)
        target = ask.host or source[0], ask.port
        return self._exchange(target, [_ASKING, command], [_ASKING, self._touches[slot]], confirm)[1]

    def _meet(self, host: Host) -> Primary:
        electors: Electors = NoElectors()
        if self.address.service:
            electors = Sentinels(self.pools, host)
        elif self.clustered:
            electors = ClusterPrimaries(self.pools, host)
        return self._primaries.setdefault(host, Primary(host, self.pools.server(host, self._check), electors))
