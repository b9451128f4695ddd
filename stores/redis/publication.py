"""Publishing to a test's head and, on a cluster, propagating that to its shards.

A script reaches only one slot, so each shard has its own count of what has been published, and refuses a commit that
was decided under a later version. It learns of a version together with a copy of it. After a power cut each node goes
back by itself, but a shard that still has sessions on a version also has that copy, from which the head is mended.
"""

import logging
from typing import NamedTuple

from tempocat.stores.protocol import SNAPSHOTS, VERSIONS, mark_of
from tempocat.stores.redis.keys import Head, Shard
from tempocat.stores.redis.router import Router
from tempocat.stores.redis.scripts import script

FORMAT = 1
"""Of the keys' layout."""
_COPIES = 16  # more versions than are published between two syncs of an append-only file


class _Published(NamedTuple):
    snapshots: int
    versions: int
    mark: bytes


class Publication:
    def __init__(self, router: Router, head: Head, shards: list[Shard]) -> None:
        self._router, self._head, self._shards = router, head, shards

    def append(self, position: int, snapshot: bytes, version: bytes | None) -> bool:
        """Publish to the head, if the snapshot lands at `position`."""
        head = self._head
        added = () if version is None else (version, mark_of(version), _COPIES if self._router.clustered else 0)
        command = script("publish", (head.state, head.snapshots, head.versions), FORMAT, position, snapshot, *added)
        return bool(self._router.call(head.slot, *command))

    def propagate(self) -> None:
        """Raise each shard's counts. If the head has lost writes, give it its versions back, and lower the counts."""
        published = self._published()
        snapshots, versions = zip(*self._tell(published), strict=True)
        if min(versions) < published.versions:
            self._tell(published, _COPIES, *self._copies(min(versions), published.versions))
        if max(snapshots) <= published.snapshots and max(versions) <= published.versions:
            return
        published = self._published()  # another worker may only have published meanwhile
        if max(snapshots) > published.snapshots or max(versions) > published.versions:
            logging.getLogger("tempocat").warning(
                "The cluster %s has lost its last writes, perhaps with answers that were acknowledged. Going on from"
                " what it has. `appendfsync always` prevents that.",
                self._router.address,
            )
            self._mend_from(self._shards[versions.index(max(versions))], max(versions))

    def _mend_from(self, furthest: Shard, versions: int) -> None:
        while (published := self._published()).versions < versions:
            fields = f"snapshot:{published.versions}", f"version:{published.versions}"
            snapshot, version = self._router.call(furthest.slot, "HMGET", furthest.state, *fields)
            if version is None:
                break
            self.append(published.snapshots, snapshot, version)
        self._tell(published, _COPIES, *self._copies(0, published.versions))
        counts = SNAPSHOTS, published.snapshots, VERSIONS, published.versions, "mark", published.mark
        self._router.run([(shard.slot, ("HSET", shard.state, *counts)) for shard in self._shards])
        latest = self._published()  # that may have undone what another worker published meanwhile
        self._tell(latest, _COPIES, *self._copies(published.versions, latest.versions))

    def _tell(self, published: _Published, *copies: int | bytes) -> list[list[int]]:
        """Raise each shard to `published`, and return the counts of snapshots and versions that it had."""
        return self._router.run(
            [(shard.slot, script("propagate", (shard.state,), *published, *copies)) for shard in self._shards]
        )

    def _copies(self, start: int, stop: int) -> list[int | bytes]:
        """The number, snapshot and bytes of each of these versions that is recent. A restored one has no copy."""
        head, copies = self._head, list[int | bytes]()
        for number in range(max(start, stop - _COPIES, 1), stop):
            if snapshot := self._router.call(head.slot, "HGET", head.state, f"snapshot:{number}"):
                copies += number, snapshot, self._router.call(head.slot, "LINDEX", head.versions, number)
        return copies

    def _published(self) -> _Published:
        head = self._head
        snapshots, versions, mark = self._router.call(head.slot, "HMGET", head.state, SNAPSHOTS, VERSIONS, "mark")
        return _Published(int(snapshots or 0), int(versions or 0), mark or b"")
