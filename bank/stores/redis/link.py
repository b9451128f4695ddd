"""Getting each command to the server that holds its slot, through restarts, failovers and resharding.

A command is sent again only if Redis said that it did not run. After a lost connection or a timeout nobody knows,
so the caller gets `StoreUnavailableError`, and the next call looks for the servers afresh.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import redis
from redis import exceptions

from tempocat.bank.stores.redis.address import TIMEOUT, Address, Host
from tempocat.bank.stores.redis.node import Command, Node
from tempocat.errors import StoreError, StoreUnavailableError

Request = tuple[int, Command]
"""The slot of a command's keys, and the command."""

_REDIRECTED = (exceptions.AskError, exceptions.TryAgainError, exceptions.ReadOnlyError)  # MOVED is a kind of ASK
_LASTING = (exceptions.AuthenticationError, exceptions.InvalidResponse)
_PASSING = (
    *_REDIRECTED,
    redis.ConnectionError,
    redis.TimeoutError,
    exceptions.ClusterDownError,
    redis.OutOfMemoryError,
    OSError,
)
_PASSING_REPLIES = ("BUSY", "MISCONF", "NOREPLICAS")


class RefusedCommandError(StoreError):
    """Redis will not take a command, however often it is asked."""


class Link:
    def __init__(self, address: Address, slots: Iterable[int], scripts: Iterable[bytes]) -> None:
        self.address = address
        self.clustered = False
        """Known once any command has run."""
        self._slots = tuple(slots)
        self._load_scripts: list[Command] = [("SCRIPT", "LOAD", script) for script in scripts]
        self._seeds = address.hosts
        self._nodes: dict[Host, Node] = {}
        self._routes: dict[int, Node] = {}

    def call(self, slot: int, *command: bytes | str | int | float) -> Any:
        return self.run([(slot, command)])[0]

    def run(self, requests: Sequence[Request]) -> list[Any]:
        """The replies, in order, after one round trip to each server concerned.

        If one request is turned away all are sent again, so several together must be safe to repeat.
        """
        deadline = time.monotonic() + TIMEOUT
        pause = 0.0
        while True:
            try:
                return self._dispatch(requests)
            except (redis.RedisError, OSError) as error:
                failure = self._translate(error)
                if isinstance(failure, StoreUnavailableError):
                    self._routes = {}
                if not isinstance(error, _REDIRECTED) or time.monotonic() > deadline:
                    raise failure from None
            time.sleep(pause)
            pause = 0.05

    def close(self) -> None:
        for node in list(self._nodes.values()):
            node.close()

    def _dispatch(self, requests: Sequence[Request]) -> list[Any]:
        routes = self._routes or self._discover()
        if len(requests) == 1:  # the way of every commit
            ((slot, command),) = requests
            return self._send(routes[slot], [command])
        batches: defaultdict[Node, list[Command]] = defaultdict(list)
        for slot, command in requests:
            batches[routes[slot]].append(command)
        replies = {node: iter(self._send(node, commands)) for node, commands in batches.items()}
        return [next(replies[routes[slot]]) for slot, _ in requests]

    def _send(self, node: Node, commands: list[Command]) -> list[Any]:
        try:
            return node.run(commands)
        except exceptions.NoScriptError:
            return node.run([*self._load_scripts, *commands])[len(self._load_scripts) :]

    def _discover(self) -> dict[int, Node]:
        """Ask the known hosts in turn. One that fails goes to the back, and the next call starts where this gave up."""
        deadline = time.monotonic() + TIMEOUT
        untried = list(self._seeds)
        while True:
            seed = untried.pop(0)
            try:
                owners = self._ask_sentinel(seed) if self.address.service else self._ask_server(seed)
            except (redis.RedisError, OSError):
                self._seeds = (*(host for host in self._seeds if host != seed), seed)
                if not untried or time.monotonic() > deadline:
                    raise
            else:
                self._routes = routes = {slot: self._node(host) for slot, host in owners.items()}
                return routes

    def _ask_sentinel(self, seed: Host) -> dict[int, Host]:
        service = str(self.address.service)
        primary = self._node(seed, sentinel=True).call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        if primary is None:
            raise redis.ResponseError(f"the sentinels know no service called {service!r}")
        host = primary[0].decode(), int(primary[1])
        return dict.fromkeys(self._slots, host)

    def _ask_server(self, seed: Host) -> dict[int, Host]:
        try:
            ranges = self._node(seed).call("CLUSTER", "SLOTS")
        except redis.ResponseError:
            if self.clustered:
                raise
            if len(self.address.hosts) > 1:  # taking whichever answers would split the test between them
                raise redis.ResponseError("the URL names several hosts, but they are not a cluster") from None
            return dict.fromkeys(self._slots, seed)
        self.clustered = True
        owners: dict[int, Host] = {}
        for low, high, *members in ranges:
            hosts = [(name.decode() if name else seed[0], port) for name, port, *_ in members]  # the primary is first
            self._seeds = tuple(dict.fromkeys((*self._seeds, *hosts)))
            owners |= {slot: hosts[0] for slot in self._slots if low <= slot <= high}
        if not owners.keys() >= set(self._slots):
            raise exceptions.ClusterDownError("some of the cluster's slots have no node")
        return owners

    def _node(self, host: Host, *, sentinel: bool = False) -> Node:
        return self._nodes.setdefault(host, Node(partial(self.address.connection, host, sentinel=sentinel)))

    def _translate(self, error: Exception) -> StoreError:
        cause = self.address.redact(str(error))
        if not isinstance(error, _LASTING) and (isinstance(error, _PASSING) or str(error).startswith(_PASSING_REPLIES)):
            return StoreUnavailableError(f"The store {self.address} is unavailable: {cause}")
        return RefusedCommandError(f"Cannot use {self.address} as a store: {cause}")
