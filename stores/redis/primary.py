"""Commands on one primary whose effects no failover can take back.

Redis replies before it replicates. So `WAIT` follows the commands in the same round trip, for every replica that
could be promoted: any one of them may be. `ROLE` comes last, and shows that those replicas are still the ones attached.
A primary that is being replaced has lost the replica that replaces it, and so confirms nothing.
"""

import time
from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import redis
from redis.exceptions import NoPermissionError

from tempocat.stores.redis.address import Host, named
from tempocat.stores.redis.connection_pool import Command, ConnectionPool
from tempocat.stores.redis.electors import Electors, NoElectors, Quorum, Replication
from tempocat.stores.redis.failures import UnconfirmedError

_WAIT_MILLISECONDS = 200
_PATIENCE = 1.3  # seconds more for a slow replica. Unasked, it confirms what it has once a second
_POLL = 0.05
# The seconds for which a review holds. While a replica is awaited, `WAIT` and `ROLE` show any change at once.
_HOLDS_COMPLETE = 5.0
_HOLDS_ALONE = 1.0
_HOLDS_DEGRADED = 0.25
_HOLDS_WITHOUT_ROLE = 10.0  # since that review blocks
_ALONE = Replication(0, {})


class Review(NamedTuple):
    """What was last found out about the replicas."""

    attached: frozenset[Host]
    quorum: Quorum
    at: float
    until: float


class Primary:
    def __init__(self, host: Host, pool: ConnectionPool, electors: Electors) -> None:
        self.pool = pool
        self._host, self._electors = host, electors
        self._last = Review(frozenset(), Quorum(0, 0), -inf, -inf)
        self._alone_until = -inf

    def confirmed(self, commands: Sequence[Command], touch: Sequence[Command], *, reads: bool) -> list[Any]:
        """As `ConnectionPool.replies`, but raises `UnconfirmedError` if a failover could undo what they wrote,
        or their `reads`.

        `WAIT` covers all that came before its own connection's last write. `touch` is such a write, to no effect.
        """
        review = self._last
        if time.monotonic() >= review.until:
            if (role := self._parsed(self.pool.replies([("ROLE",)])[0])) is None:
                raise redis.ReadOnlyError(f"{named(self._host)} is a replica, not the primary")
            review = self._review(role)
        if not review.quorum.known:
            return self.pool.replies(commands)
        replies, confirmations, role = self._waited(commands, touch if reads else [], review)
        if role.attached.keys() != review.attached or confirmations < review.quorum.awaited:
            self._await(role, confirmations, touch)
        return replies

    def _waited(
        self, commands: Sequence[Command], touch: Sequence[Command], review: Review
    ) -> tuple[list[Any], int, Replication]:
        """The replies, how many replicas confirmed them, and the primary's role after that."""
        wait = ("WAIT", review.quorum.awaited, _WAIT_MILLISECONDS)
        *replies, confirmations, described = self.pool.replies([*commands, *touch, wait, ("ROLE",)])
        if (role := self._parsed(described)) is None:
            raise UnconfirmedError(f"{named(self._host)} has been replaced as the primary")
        if any(isinstance(reply, Exception) for reply in (*replies[len(commands) :], confirmations)):
            confirmations = 0
        return replies[: len(commands)], confirmations, role

    def _await(self, role: Replication, confirmations: int, touch: Sequence[Command]) -> None:
        """Until the replicas have all that the primary had at `role`, or those that lack it count as lost."""
        deadline = time.monotonic() + _PATIENCE
        offset = role.offset
        while True:
            review = self._last
            if role.attached.keys() != review.attached or time.monotonic() >= review.at + _POLL:
                review = self._review(role)
            # A full Redis refuses `touch`, and must still be readable: then the replicas' offsets have to show it.
            confirmations = max(confirmations, sum(confirmed >= offset for confirmed in role.attached.values()))
            if confirmations >= review.quorum.awaited:
                return
            if time.monotonic() > deadline:
                raise UnconfirmedError(
                    f"{confirmations} of the {review.quorum.awaited} replicas of {named(self._host)} confirmed the"
                    " call, so a failover could take it back. If a replica cannot sync, stop it"
                )
            time.sleep(_POLL)
            _, confirmations, role = self._waited([], touch, review)

    def _review(self, role: Replication) -> Review:
        quorum = self._electors.quorum(role)
        holds = _HOLDS_DEGRADED if quorum.awaited < quorum.known else _HOLDS_COMPLETE if quorum.known else _HOLDS_ALONE
        now = time.monotonic()
        self._last = review = Review(frozenset(role.attached), quorum, now, now + holds)
        return review

    def _parsed(self, reply: Any) -> Replication | None:
        """A reply to `ROLE`, or None if the server is not the primary."""
        unmanaged = isinstance(self._electors, NoElectors)
        if isinstance(reply, Exception):
            if unmanaged and self._can_do_without_role(reply):
                return _ALONE
            raise reply
        if reply[0] == b"master":
            return Replication(reply[1], {(host.decode(), int(port)): int(offset) for host, port, offset in reply[2]})
        if unmanaged and not self._last.quorum.known:
            return _ALONE  # the URL names a replica, which can be read, and refuses writes by itself
        self._last = self._last._replace(until=-inf)
        return None

    def _can_do_without_role(self, error: Exception) -> bool:
        """A server may forbid `ROLE`, as `-@dangerous` does, if it has no replica to answer a `WAIT`."""
        if not isinstance(error, NoPermissionError) and "unknown command" not in str(error):
            return False
        if time.monotonic() < self._alone_until:
            return True
        (confirmations,) = self.pool.replies([("WAIT", 1, 10)])
        if isinstance(confirmations, Exception) or not confirmations:
            self._alone_until = time.monotonic() + _HOLDS_WITHOUT_ROLE
            return True
        return False
