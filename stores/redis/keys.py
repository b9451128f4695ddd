"""Where a test lies in Redis: a fixed set of keys, none of which expires.

A key is `tempocat:{TAG}:KIND:NAME`. Redis takes a key's slot from its first pair of braces, and no search pattern
holds a name, so the test's name can be any text.
"""

from itertools import count
from typing import NamedTuple

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from tempocat.stores.protocol import SHARDS

PLACEHOLDER = ""
"""The name that keeps a shard's `sessions` and `due` from being empty on a cluster. See `lua/pad.lua`."""


class Head(NamedTuple):
    """What the whole test shares."""

    slot: int
    state: bytes
    """Hash: the `format`, the counts of `commits`, `snapshots` and `versions`, the last one's `mark`, `trimmed:SERIES`,
    the test's `origin`, and whether that has been `copied` to the shards of a cluster."""
    snapshots: bytes
    """List."""
    versions: bytes
    """List."""
    blobs: bytes
    """Hash."""
    lease: bytes
    """Hash: its `holder`, and `until` when."""


class Shard(NamedTuple):
    """All that one commit touches."""

    slot: int
    state: bytes
    """Hash: `trimmed:SERIES`. On a cluster, its `commits` and a copy of the head's counts, `mark` and `origin`."""
    sessions: bytes
    """Hash of events by session. Its values take just their size, where a string grown by APPEND takes up to twice."""
    due: bytes
    """Sorted set of the open sessions, by when they are due."""
    change_log: bytes
    """List of change records."""


def keys_of(name: str) -> tuple[Head, list[Shard]]:
    def place(tag: str, kinds: tuple[str, ...]) -> list[bytes]:
        return [f"tempocat:{{{tag}}}:{kind}:{name}".encode() for kind in kinds]

    head = Head(key_slot(b"head"), *place("head", ("state", "snapshots", "versions", "blobs", "lease")))
    return head, [Shard(key_slot(tag.encode()), *place(tag, ("state", "sessions", "due", "feed"))) for tag in _TAGS]


def trimmed_field(series: str) -> str:
    return f"trimmed:{series}"


def _tag(shard: int) -> str:
    """A tag whose slot lies in the shard's own sixteenth of all slots, so that the shards spread evenly over nodes."""
    tags = (f"{shard:x}.{attempt}" for attempt in count())
    return next(tag for tag in tags if key_slot(tag.encode()) * SHARDS // REDIS_CLUSTER_HASH_SLOTS == shard)


_TAGS = [_tag(shard) for shard in range(SHARDS)]
