"""Finding the primary that holds each slot: one server, the one that sentinels name, or the nodes of a cluster."""

import time
from collections.abc import Iterable

import redis
from redis import exceptions

from tempocat.stores.redis.address import TIMEOUT, Host
from tempocat.stores.redis.connection_pool import ConnectionPools


class Topology:
    def __init__(self, pools: ConnectionPools, slots: Iterable[int]) -> None:
        self.clustered = False
        """Known once `routes` has returned."""
        self._pools, self._address = pools, pools.address
        self._slots = tuple(slots)
        self._seeds = self._address.hosts
        self._routes: dict[int, Host] = {}

    def routes(self) -> dict[int, Host]:
        """The primary of each slot. Raises redis-py's errors."""
        return self._routes or self._discover()

    def forget(self) -> None:
        """Look afresh at the next call, and first ask another host: the last one may be cut off from the others."""
        if self._routes:
            self._routes = {}
            self._ask_last(self._seeds[0])

    def _ask_last(self, seed: Host) -> None:
        self._seeds = (*(host for host in self._seeds if host != seed), seed)

    def _discover(self) -> dict[int, Host]:
        """Ask the known hosts in turn. One that fails goes to the back, and the next call starts where this gave up."""
        deadline = time.monotonic() + TIMEOUT
        untried = list(self._seeds)
        while True:
            seed = untried.pop(0)
            try:
                routes = self._ask_sentinel(seed) if self._address.service else self._ask_server(seed)
            except (redis.RedisError, OSError):
                self._ask_last(seed)
                if not untried or time.monotonic() > deadline:
                    raise
            else:
                self._routes = routes
                return routes

    def _ask_sentinel(self, seed: Host) -> dict[int, Host]:
        service = str(self._address.service)
        primary = self._pools.sentinel(seed).call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        if primary is None:
            raise redis.ResponseError(f"the sentinels know no service called {service!r}")
        return dict.fromkeys(self._slots, (primary[0].decode(), int(primary[1])))

    def _ask_server(self, seed: Host) -> dict[int, Host]:
        try:
            ranges = self._pools.server(seed).call("CLUSTER", "SLOTS")
        except redis.ResponseError:
            if self.clustered:
                raise
            if len(self._address.hosts) > 1:  # taking whichever answers would split the test between them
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
