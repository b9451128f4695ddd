"""The store contract on Redis.

A commit must see how much has been published. On one server it reads that from the test's head, so a publication
takes effect at once. On a cluster a script reaches only one slot, so each shard has a copy, which the publisher
raises next. Should it die in between, the next holder of the lease finishes the job.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from tempocat.bank.stores.protocol import (
    FEEDS,
    SNAPSHOTS,
    VERSIONS,
    Commit,
    Contents,
    Receipt,
    Replacement,
    Series,
    Span,
    mark_of,
    shard_of,
)
from tempocat.bank.stores.redis.address import parse_address
from tempocat.bank.stores.redis.durability import check_durability
from tempocat.bank.stores.redis.keys import keys_of
from tempocat.bank.stores.redis.link import Link, Request
from tempocat.bank.stores.redis.node import Command
from tempocat.bank.stores.redis.scripts import SOURCES, script
from tempocat.errors import LostWritesError, StoreError

FORMAT = 1
_BATCH = 1000


class RedisStore:
    def __init__(self, url: str, name: str, *, disposable: bool) -> None:
        head, shards = self._head, self._shards = keys_of(name)
        self._lists = {
            SNAPSHOTS: (head.slot, head.state, head.snapshots),
            VERSIONS: (head.slot, head.state, head.versions),
            **{feed: (shard.slot, shard.state, shard.feed) for feed, shard in zip(FEEDS, shards, strict=True)},
        }
        slots = [head.slot, *(shard.slot for shard in shards)]
        self._link = Link(parse_address(url), slots, SOURCES.values())
        found = int(self._link.call(head.slot, "HGET", head.state, "format") or FORMAT)
        if found != FORMAT:
            raise StoreError(
                f"The store {self._link.address} has format {found}, and this tempocat reads format {FORMAT}"
            )
        if not disposable:
            check_durability(self._link, slots)

    def load(self, sessions: Sequence[str]) -> list[bytes | None]:
        shards = (self._shards[shard_of(session)] for session in sessions)
        return self._link.run(
            [(shard.slot, ("HGET", shard.sessions, session)) for shard, session in zip(shards, sessions, strict=True)]
        )

    def commit(self, commit: Commit) -> Receipt:
        return self.commit_all([commit])[0]

    def commit_all(self, commits: Sequence[Commit]) -> list[Receipt]:
        requests = []
        for session, length, events, note, due, versions, mark, tail in commits:
            shard = self._shards[shard_of(session)]
            keys = (shard.state if self._link.clustered else self._head.state, shard.sessions, shard.due, shard.feed)
            due_at, mark = "" if due is None else float(due), b"" if self._link.clustered else mark  # a shard may lag
            command = script("commit", keys, session, length, events, note, due_at, versions, mark, tail)
            requests.append((shard.slot, command))
        replies = self._link.run(requests)
        if min(replies, default=0) < 0:
            raise LostWritesError(f"The store {self._link.address} has lost its last writes: send the call again")
        return [Receipt(bool(reply % 2), reply // 2) for reply in replies]

    def read(self, spans: Sequence[Span]) -> list[list[bytes]]:
        replies = self._link.run([self._on_series("read", *span) for span in spans])
        return [
            [b""] * (min(trimmed, span.stop) - span.start) + entries
            for span, (trimmed, _, entries) in zip(spans, replies, strict=True)
        ]

    def count(self, series: str) -> int:
        ((trimmed, kept, _),) = self._link.run([self._on_series("read", series, 0, 0)])
        return int(trimmed + kept)

    def publish(self, position: int, snapshot: bytes, version: bytes | None) -> bool:
        head = self._head
        entries = (snapshot,) if version is None else (snapshot, version, mark_of(version))
        command = script("publish", (head.state, head.snapshots, head.versions), FORMAT, position, *entries)
        landed = bool(self._link.call(head.slot, *command))
        self._tell_shards()
        return landed

    def lease(self, holder: str, seconds: float) -> bool:
        held = bool(self._link.call(self._head.slot, *script("lease", (self._head.lease,), holder, float(seconds))))
        if held:
            self._tell_shards()
        return held

    def overdue(self, now: float, limit: int) -> list[str]:
        replies = self._link.run(
            [
                (shard.slot, ("ZRANGEBYSCORE", shard.due, "-inf", float(now), "LIMIT", 0, limit))
                for shard in self._shards
            ]
        )
        return [session.decode() for session in chain(*replies)][:limit]

    def sessions(self) -> Iterator[str]:
        for shard in self._shards:
            for session in self._link.call(shard.slot, "HKEYS", shard.sessions):
                yield session.decode()

    def get(self, name: str) -> bytes | None:
        value: bytes | None = self._link.call(self._head.slot, "HGET", self._head.blobs, name)
        return value

    def put(self, name: str, value: bytes, *, replace: bool = True) -> bool:
        added = self._link.call(self._head.slot, "HSET" if replace else "HSETNX", self._head.blobs, name, value)
        return replace or bool(added)

    def remove(self, sessions: Sequence[str]) -> None:
        shards = (self._shards[shard_of(session)] for session in sessions)
        self._link.run(
            [
                (shard.slot, script("remove", (shard.sessions, shard.due), session))
                for shard, session in zip(shards, sessions, strict=True)
            ]
        )

    def replace(self, replacements: Sequence[Replacement]) -> list[bool]:
        shards = (self._shards[shard_of(each.session)] for each in replacements)
        requests = [
            (shard.slot, script("replace", (shard.sessions,), *each))
            for shard, each in zip(shards, replacements, strict=True)
        ]
        return [bool(applied) for applied in self._link.run(requests)]

    def blank(self, series: str, position: int) -> None:
        self._link.run([self._on_series("blank", series, position)])

    def trim(self, series: str, stop: int) -> None:
        self._link.run([self._on_series("trim", series, stop)])

    def blobs(self) -> list[str]:
        return [name.decode() for name in self._link.call(self._head.slot, "HKEYS", self._head.blobs)]

    def tests(self) -> set[str]:
        prefix, names, cursor = keys_of("")[0].state, set[str](), 0
        while True:
            cursor, keys = self._link.call(self._head.slot, "SCAN", cursor, "MATCH", prefix + b"*", "COUNT", _BATCH)
            names.update(key.removeprefix(prefix).decode() for key in keys)
            if not int(cursor):
                return names

    def dump(self) -> Contents:
        head = self._head
        contents = Contents({}, {}, {}, _mapping(self._link.call(head.slot, "HGETALL", head.blobs)))
        for feed, shard in zip(FEEDS, self._shards, strict=True):
            sessions, due, trimmed, notes = self._link.call(
                shard.slot, *script("dump_shard", shard[1:], _trimmed(feed))
            )
            contents.sessions.update(_mapping(sessions))
            contents.due.update({session: float(at) for session, at in _mapping(due).items()})
            contents.series[feed] = Series(trimmed, notes)
        keys = (head.state, head.snapshots, head.versions)
        published = self._link.call(head.slot, *script("dump_head", keys, _trimmed(SNAPSHOTS), _trimmed(VERSIONS)))
        contents.series[SNAPSHOTS], contents.series[VERSIONS] = (Series(*series) for series in published)
        return contents

    def restore(self, contents: Contents) -> bool:
        """Claim the head, replace one shard after another, and last replace the head, which lifts the claim."""
        head = self._head
        if not self._claim():
            return False
        members = defaultdict(list)
        for session in contents.sessions:
            members[shard_of(session)].append(session)
        for number, shard in enumerate(self._shards):
            sessions = members[number]
            commands: list[Command] = [("DEL", *shard[1:]), *self._refill(FEEDS[number], contents)]
            commands += [("HSET", shard.sessions, session, contents.sessions[session]) for session in sessions]
            commands += [
                ("ZADD", shard.due, contents.due[session], session) for session in sessions if session in contents.due
            ]
            self._transact(shard.slot, commands)

        commands = [("DEL", *head[1:]), *self._refill(SNAPSHOTS, contents), *self._refill(VERSIONS, contents)]
        commands += [("HSET", head.blobs, name, value) for name, value in contents.blobs.items()]
        for name in (SNAPSHOTS, VERSIONS):
            if count := contents.series[name].first + len(contents.series[name].entries):
                commands.append(("HSET", head.state, "format", FORMAT, name, count))
        commands += [("HSET", head.state, "mark", mark_of(last)) for last in contents.series[VERSIONS].entries[-1:]]
        self._transact(head.slot, commands)
        self._tell_shards()
        return True

    def now(self) -> float:
        seconds, microseconds = self._link.call(self._head.slot, "TIME")
        return int(seconds) + int(microseconds) / 1e6

    def probe(self) -> None:
        self._link.run([(place.slot, script("touch", (place.state,))) for place in (self._head, *self._shards)])

    def close(self) -> None:
        self._link.close()

    def _tell_shards(self) -> None:
        if not self._link.clustered:
            return
        counts = self._published()
        heard = self._link.run([(shard.slot, script("tell", (shard.state,), *counts)) for shard in self._shards])
        if max(heard) > counts[0] and max(heard) > (counts := self._published())[0]:  # the head has lost writes
            fields = SNAPSHOTS, counts[0], VERSIONS, counts[1]
            self._link.run([(shard.slot, ("HSET", shard.state, *fields)) for shard in self._shards])

    def _published(self) -> list[int]:
        counts = self._link.call(self._head.slot, "HMGET", self._head.state, SNAPSHOTS, VERSIONS)
        return [int(count or 0) for count in counts]

    def _on_series(self, name: str, series: str, *positions: int) -> Request:
        slot, state, entries = self._lists[series]
        return slot, script(name, (state, entries), _trimmed(series), *positions)

    def _transact(self, slot: int, commands: list[Command]) -> None:
        self._link.run([(slot, command) for command in [("MULTI",), *commands, ("EXEC",)]])

    def _claim(self) -> bool:
        head = self._head
        if self._link.call(head.slot, "HEXISTS", head.state, "restoring"):
            return True
        if any(self._link.run([(shard.slot, ("EXISTS", *shard[1:])) for shard in self._shards])):
            return False
        return bool(self._link.call(head.slot, *script("claim", (head.state, head.blobs))))

    def _refill(self, series: str, contents: Contents) -> Iterator[Command]:
        _, state, key = self._lists[series]
        first, entries = contents.series[series]
        if first:
            yield "HSET", state, _trimmed(series), first
        for start in range(0, len(entries), _BATCH):
            yield "RPUSH", key, *entries[start : start + _BATCH]


def _trimmed(series: str) -> str:
    return f"trimmed:{series}"


def _mapping(reply: list[bytes]) -> dict[str, bytes]:
    return {name.decode(): value for name, value in zip(reply[::2], reply[1::2], strict=True)}
