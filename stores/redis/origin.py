"""Keeping a worker to the test that it joined.

A test's *origin* is the mark of its first version. A restored backup has the same one, and a test that was published
afresh on an emptied Redis has another. A worker's reads and writes are checked against it.

On one server a commit reads the origin from the test's head. On a cluster a script reaches only one slot, so each
shard has a copy. It is copied just once: a shard that lacks it later has lost its sessions.
"""

from collections.abc import Iterable
from contextlib import suppress

from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.stores.protocol import CHANGE_LOGS, PLACED_ON_PURPOSE, mark_of
from tempocat.stores.redis.keys import Head, Shard, trimmed_field
from tempocat.stores.redis.router import Router
from tempocat.stores.redis.scripts import script

ORIGIN = "origin"
_COPIED = "copied"
_PARTLY = "no longer holds all of this test: one of its nodes has lost its data"


class Origin:
    def __init__(self, router: Router, head: Head, shards: list[Shard]) -> None:
        self.mark = b""
        """Empty until this worker has seen a test in the store."""
        self._router, self._head, self._shards = router, head, shards

    def holder(self, place: Head | Shard) -> Head | Shard:
        """The place whose `state` has the origin and the counts for this one."""
        return place if self._router.clustered else self._head

    def matches(self, found: bytes | None) -> bool:
        return (found or b"") == self.mark

    def verify(self) -> None:
        """After a mismatch: raise `StoreError` if the test is gone, and otherwise record its origin where it is not."""
        head, router = self._head, self._router
        found, copied = router.call(head.slot, "HMGET", head.state, ORIGIN, _COPIED)
        if found is None and (first := router.call(head.slot, "LINDEX", head.versions, 0)):  # 0.1.0 recorded none
            found = mark_of(first)
            router.call(head.slot, "HSETNX", head.state, ORIGIN, found)
        if self.mark and found is None:
            raise self._gone("no longer holds this test")
        if self.mark and found != self.mark:
            raise self._replaced()
        self.mark = found or b""
        if router.clustered and found and not copied:
            router.run([(shard.slot, ("HSETNX", shard.state, ORIGIN, found)) for shard in self._shards])
            router.call(head.slot, "HSET", head.state, _COPIED, 1)
            self.pad(range(len(self._shards)))

    def pad(self, numbers: Iterable[int]) -> None:
        """Make sure that these shards have all their keys, so that they can serve while their slots are moved."""
        if not self._router.clustered:
            return
        shards = {CHANGE_LOGS[number]: self._shards[number] for number in numbers}
        with suppress(StoreUnavailableError):  # one that is being moved just now has to wait for the end of that
            self._router.run([(each.slot, script("pad", each[1:], trimmed_field(log))) for log, each in shards.items()])

    def verify_at(self, place: Head | Shard) -> None:
        """As `verify`, and a shard must not have been lost by itself."""
        self.verify()
        holder = self.holder(place)
        if self.mark and self._router.call(holder.slot, "HGET", holder.state, ORIGIN) != self.mark:
            raise self._gone(_PARTLY)

    def check_unused(self) -> None:
        """Before a test is first published: no shard may be left of one whose head was lost."""
        if not self._router.clustered:
            return
        left = self._router.run([(shard.slot, ("HGET", shard.state, ORIGIN)) for shard in self._shards])
        if any(left) and not self._router.call(self._head.slot, "HGET", self._head.state, ORIGIN):
            raise self._gone(_PARTLY)

    def _replaced(self) -> StoreError:
        fault = (
            f"The store {self._router.address} no longer holds the test that this worker joined, but one of that name"
        )
        if self._router.call(self._head.slot, "HEXISTS", self._head.blobs, PLACED_ON_PURPOSE):
            return StoreError(f"{fault} that was put there on purpose. Restart this worker to join it")
        return StoreError(
            f"{fault} begun afresh. Stop the workers, clear that away with `tempocat store delete`, and restore the"
            " test from a backup with `tempocat store restore`"
        )

    def _gone(self, fault: str) -> StoreError:
        return StoreError(
            f"The store {self._router.address} {fault}. Stop the workers, and restore it from a backup into an empty"
            " store with `tempocat store restore`"
        )
