"""Which replicas a failover could promote, according to the servers that would elect the new primary.

The electors are the sentinels, or a cluster's primaries. A replica counts as lost only if a majority of them answer,
and either none of those can reach it or it says itself that it is too stale to be chosen. A worker that is cut off
together with its primary therefore loses no replica: it waits for them, and acknowledges nothing.
"""

import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import IntEnum
from functools import partial
from math import inf
from typing import NamedTuple, Protocol, TypeVar

import redis
from redis.exceptions import NoPermissionError

from tempocat.stores.redis.address import BRIEF_TIMEOUT, Host, named
from tempocat.stores.redis.connection_pool import ConnectionPool, ConnectionPools, mapping
from tempocat.stores.redis.failures import UnconfirmedError

GRACE = 30.0
"""Seconds for which a silent replica is waited for where there are no electors. It is Sentinel's default too."""
_PASSED_OVER = 10.0  # seconds for which an elector that timed out is not asked, if there is a majority without it
_View = TypeVar("_View")


class Replication(NamedTuple):
    """A server's reply to `ROLE`."""

    offset: int
    """The bytes of its replication stream so far."""
    attached: dict[Host, int]
    """The replicas that follow it, and how many of those bytes each has confirmed."""


class Quorum(NamedTuple):
    known: int
    """How many replicas the primary has."""
    awaited: int
    """How many of them must confirm a write."""


class Electors(Protocol):
    def quorum(self, role: Replication) -> Quorum:
        """Raises `UnconfirmedError` if they have chosen another primary."""


class _Reachability(IntEnum):
    """How an elector sees a replica."""

    DOWN = 0
    """Silent for longer than the timeout."""
    DISCONNECTED = 1
    """It has stopped, or has just been promoted: a promotion drops its clients."""
    UP = 2


class NoElectors:
    """One server, whose replicas an operator or a hosted service may promote. Only their silence can be judged."""

    def __init__(self) -> None:
        self._since: dict[Host, tuple[int | None, float]] = {}
        """What each replica has confirmed, or None once it is detached, and since when."""

    def quorum(self, role: Replication) -> Quorum:
        now = time.monotonic()
        awaited = 0
        for host in {*role.attached, *self._since}:
            offset = role.attached.get(host)
            before, since = self._since.get(host, (offset, now))
            if before != offset:
                since = now
            self._since[host] = offset, since
            if offset is None and (now - since > GRACE or _refuses_connections(host)):
                self._since.pop(host, None)
            elif offset == role.offset or now - since <= GRACE:
                awaited += 1
        return Quorum(len(self._since), awaited)


class _SentinelView(NamedTuple):
    """What one sentinel says of the primary and its replicas."""

    sentinel: bytes
    sentinels: int
    epoch: int
    primary: Host
    replacing: bool
    """Whether it is failing this primary over."""
    replicas: dict[Host, _Reachability]
    barred: set[Host]
    """The replicas whose `replica-priority` is 0, which it never promotes."""
    stale_after: float
    """It passes over a replica whose link to the primary has been down for more seconds than these."""


class Sentinels:
    def __init__(self, pools: ConnectionPools, primary: Host) -> None:
        self._pools, self._primary = pools, primary
        self._service = str(pools.address.service)
        self._hosts = dict.fromkeys(pools.address.hosts)
        self._poller = _Poller()
        self._replica_check = _ReplicaCheck(pools, unsynced_may_stand=True)  # sentinelSelectSlave does not ask
        self._known: set[Host] = set()

    def quorum(self, role: Replication) -> Quorum:
        views = self._views()
        epoch = max((view.epoch for view in views), default=0)
        views = [view for view in views if view.epoch == epoch]
        for view in views:
            if view.primary != self._primary:
                raise UnconfirmedError(f"the sentinels have replaced {named(self._primary)} as the primary")
        listed = {host for view in views for host in view.replicas} - {self._primary}
        majority = bool(views) and 2 * len(views) > max(view.sentinels for view in views)
        if not majority or any(view.replacing for view in views):
            self._known |= listed
            self._poller.ask_all_again()
            count = len(self._known | role.attached.keys())
            return Quorum(count, count)
        self._known = listed
        stale_after = max(view.stale_after for view in views)
        reachabilities = {host: max(view.replicas.get(host, _Reachability.DOWN) for view in views) for host in listed}
        barred = {host for host in listed - role.attached.keys() if all(host in view.barred for view in views)}
        awaited = [
            host
            for host in listed - barred
            if not self._replica_check.is_lost(host, reachabilities[host], role, lambda: stale_after)
        ]
        unlisted = len(role.attached.keys() - listed)  # the sentinels will hear of them within ten seconds
        return Quorum(len(listed) + unlisted, len(awaited) + unlisted)

    def _views(self) -> list[_SentinelView]:
        """Ask the sentinels in the URL, and then those that they name."""
        asked = list(self._hosts)
        views = self._poller.views(asked, self._ask)
        views += self._poller.views([host for host in list(self._hosts) if host not in asked], self._ask)
        return list({view.sentinel: view for view in views}.values())  # one may have two addresses

    def _ask(self, host: Host) -> _SentinelView:
        questions = ("GET-MASTER-ADDR-BY-NAME", "REPLICAS", "SENTINELS", "MASTER")
        commands = [("SENTINEL", "MYID"), *(("SENTINEL", question, self._service) for question in questions)]
        name, chosen, replicas, others, record = self._pools.sentinel(host).run(commands)
        watched = mapping(record)
        self._hosts.update(dict.fromkeys(_host_of(mapping(other)) for other in others))
        replacing = b"failover_in_progress" in watched["flags"] and _host_of(watched) == self._primary
        reachabilities = {_host_of(replica): _reachability_of(replica) for replica in map(mapping, replicas)}
        barred = {_host_of(replica) for replica in map(mapping, replicas) if replica["slave-priority"] == b"0"}
        # sentinelSelectSlave allows ten times down-after. The rest is for the age of what it knows of the replica.
        stale_after = 11 * int(watched["down-after-milliseconds"]) / 1000 + 2
        primary = chosen[0].decode(), int(chosen[1])
        return _SentinelView(
            name, len(others) + 1, int(watched["config-epoch"]), primary, replacing, reachabilities, barred, stale_after
        )


class _Member(NamedTuple):
    """A line of `CLUSTER NODES`."""

    id: str
    host: Host
    flags: set[str]
    primary: str
    reachability: _Reachability
    has_slots: bool


class ClusterPrimaries:
    def __init__(self, pools: ConnectionPools, primary: Host) -> None:
        self._pools, self._primary = pools, primary
        self._poller = _Poller()
        self._replica_check = _ReplicaCheck(pools, unsynced_may_stand=False)

    def quorum(self, role: Replication) -> Quorum:
        own = _members(self._pools.server(self._primary))
        me = next(member for member in own.values() if "myself" in member.flags)
        if "master" not in me.flags:  # since `role` was read. It has no replicas left, and must not pass for alone
            raise UnconfirmedError(f"the cluster has replaced {named(self._primary)} as a primary")
        replicas = [member for member in own.values() if member.primary == me.id]
        known = max(len(replicas), len(role.attached))
        if len(role.attached) == known and all(replica.reachability is _Reachability.UP for replica in replicas):
            return Quorum(known, known)
        electors = [member for member in own.values() if member.has_slots]
        others = [member.host for member in electors if member is not me]
        views = [own, *self._poller.views(others, lambda host: _members(self._pools.impatient(host)))]
        views = [view for view in views if me.id in view and view[me.id].has_slots]
        if 2 * len(views) <= len(electors):
            self._poller.ask_all_again()
            return Quorum(known, known)
        lost = sum(self._is_lost(replica, views, role) for replica in replicas)
        return Quorum(known, known - lost)

    def _is_lost(self, replica: _Member, views: list[dict[str, _Member]], role: Replication) -> bool:
        reachability = max(view[replica.id].reachability for view in views if replica.id in view)
        return self._replica_check.is_lost(replica.host, reachability, role, partial(self._stale_after, replica.host))

    def _stale_after(self, replica: Host) -> float:
        """The seconds without its link after which a replica will not stand, as in clusterHandleSlaveFailover."""
        defaults = {
            "cluster-node-timeout": 15000,
            "cluster-replica-validity-factor": 10,
            "repl-ping-replica-period": 10,
        }
        timeout, factor, ping = defaults.values()
        with suppress(redis.RedisError, OSError):
            replies = self._pools.impatient(replica).run([("CONFIG", "GET", name) for name in defaults])
            timeout, factor, ping = (int(value) for _, value in replies)
        return ping + (factor + 1) * timeout / 1000 + 1 if factor else inf


class _ReplicaCheck:
    """Decides whether a replica is lost, from what the electors say and from its own `INFO`, which is fresher."""

    def __init__(self, pools: ConnectionPools, *, unsynced_may_stand: bool) -> None:
        self._pools = pools
        self._unsynced_may_stand = unsynced_may_stand
        self._poller = _Poller()

    def is_lost(
        self, replica: Host, reachability: _Reachability, role: Replication, stale_after: Callable[[], float]
    ) -> bool:
        """Whether no failover could choose it. `reachability` is the best that any elector of a majority reports."""
        if replica in role.attached and reachability is not _Reachability.DOWN:
            return False
        infos = self._poller.views([replica], self._info)
        if not (infos and infos[0]):
            return reachability is _Reachability.DOWN or (
                reachability is _Reachability.DISCONNECTED and _refuses_connections(replica)
            )
        info = infos[0]
        if info["role"] == "master":  # this primary's successor, or its predecessor that has yet to rejoin
            return False
        unlinked = int(info.get("master_link_down_since_seconds", 0))
        if unlinked < 0:  # it has yet to sync since it started or was demoted
            return not self._unsynced_may_stand and stale_after() < inf
        return unlinked > 0 and unlinked >= stale_after()

    def _info(self, host: Host) -> dict[str, str]:
        with suppress(redis.ResponseError):
            return self._pools.impatient(host).info("replication")
        return {}


class _Poller:
    """Asks servers in turn, so that one which has vanished does not cost every round a timeout."""

    def __init__(self) -> None:
        self._silent_until: dict[Host, float] = {}

    def views(self, hosts: Iterable[Host], ask: Callable[[Host], _View]) -> list[_View]:
        views = []
        for host in hosts:
            try:
                if time.monotonic() >= self._silent_until.get(host, 0.0):
                    views.append(ask(host))
            except NoPermissionError:
                raise
            except redis.TimeoutError:
                self._silent_until[host] = time.monotonic() + _PASSED_OVER
            except (redis.RedisError, OSError):
                pass
        return views

    def ask_all_again(self) -> None:
        """Ask the silent servers again within a second, since there was no majority without them."""
        soon = time.monotonic() + 1
        self._silent_until = {host: min(until, soon) for host, until in self._silent_until.copy().items()}


def _host_of(record: dict[str, bytes]) -> Host:
    return record["ip"].decode(), int(record["port"])


def _reachability_of(replica: dict[str, bytes]) -> _Reachability:
    flags = replica["flags"].split(b",")
    return (
        _Reachability.DOWN
        if b"s_down" in flags
        else _Reachability.DISCONNECTED
        if b"disconnected" in flags
        else _Reachability.UP
    )


def _members(pool: ConnectionPool) -> dict[str, _Member]:
    members = {}
    for line in pool.call("CLUSTER", "NODES").decode().splitlines():
        name, address, flags, primary, _, _, _, link, *slots = line.split()
        host, _, port = address.partition("@")[0].rpartition(":")
        has_slots = any(not slot.startswith("[") for slot in slots)  # one in brackets is being moved
        marks = set(flags.split(","))
        reachability = (
            _Reachability.DOWN
            if marks & {"fail", "fail?"}
            else _Reachability.UP
            if link == "connected"
            else _Reachability.DISCONNECTED
        )
        members[name] = _Member(name, (host, int(port)), marks, primary, reachability, has_slots)
    return members


def _refuses_connections(host: Host) -> bool:
    """Whether its machine says that it is not running."""
    try:
        socket.create_connection(host, BRIEF_TIMEOUT).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False
