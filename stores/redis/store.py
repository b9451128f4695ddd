"""The store contract on Redis.

On one server a publication takes effect at once. On a cluster the publisher then propagates it to the shards.
Should it die in between, the next holder of the lease finishes the job.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from tempocat.errors import LostWritesError, StoreError, StoreUnavailableError
from tempocat.stores.protocol import (
    CHANGE_LOGS,
    SNAPSHOTS,
    VERSIONS,
    Commit,
    Contents,
    Receipt,
    Replacement,
    Series,
    Span,
    is_person_record,
    mark_of,
    shard_of,
)
from tempocat.stores.redis.connection_pool import Command, mapping, pools_of
from tempocat.stores.redis.fitness import check_servers, recheck_primary
from tempocat.stores.redis.keys import PLACEHOLDER, Head, Shard, keys_of, trimmed_field
from tempocat.stores.redis.origin import ORIGIN, Origin
from tempocat.stores.redis.publication import FORMAT, Publication
from tempocat.stores.redis.router import Confirm, Request, Router
from tempocat.stores.redis.scripts import script

_BATCH = 1000


class RedisStore:
    def __init__(self, url: str, name: str, *, disposable: bool, reading: bool, has_run: bool = False) -> None:
        head, shards = self._head, self._shards = keys_of(name)
        self._lists = {
            SNAPSHOTS: (head.slot, head.state, head.snapshots),
            VERSIONS: (head.slot, head.state, head.versions),
            **{
                log: (shard.slot, shard.state, shard.change_log) for log, shard in zip(CHANGE_LOGS, shards, strict=True)
            },
        }
        self._router = router = Router(
            pools_of(url), [head, *shards], None if disposable or reading else recheck_primary
        )
        self._origin = Origin(router, head, shards)
        self._publication = Publication(router, head, shards)
        try:
            if not reading:
                check_servers(router, disposable=disposable, has_run=has_run)
            found, origin = router.call(head.slot, "HMGET", head.state, "format", ORIGIN, confirm=Confirm.WRITTEN)
            if int(found or FORMAT) != FORMAT:
                raise StoreError(
                    f"The store {router.address} has format {int(found)}, and this tempocat reads format {FORMAT}"
                )
            self._origin.mark = origin or b""
            if not (reading or origin):
                self._origin.verify()
            if origin and not reading:
                with suppress(StoreUnavailableError):  # a node that is down holds up only its own shards
                    self._propagate()
        except BaseException:
            router.close()
            raise

    def load(self, sessions: Sequence[str]) -> list[bytes | None]:
        shards = [self._shards[shard_of(session)] for session in sessions]
        requests: list[Request] = [
            (shard.slot, ("HGET", shard.sessions, session)) for shard, session in zip(shards, sessions, strict=True)
        ]
        return self._in_this_test(requests, shards, Confirm.SEEN)

    def commit(self, commits: Sequence[Commit]) -> list[Receipt]:
        replies = self._router.run(list(map(self._committing, commits)), Confirm.WRITTEN)
        if min(replies, default=0) < 0:  # the shard may only be behind the head
            refused = [number for number, reply in enumerate(replies) if reply < 0]
            for shard in {shard_of(commits[number].session) for number in refused}:
                self._origin.verify_at(self._shards[shard])
            self._propagate()
            again = self._router.run([self._committing(commits[number]) for number in refused], Confirm.WRITTEN)
            if min(again) < 0:
                raise LostWritesError(f"The store {self._router.address} has lost its last writes: send the call again")
            for number, reply in zip(refused, again, strict=True):
                replies[number] = reply
        return [Receipt(bool(reply % 2), reply // 2) for reply in replies]

    def read(self, spans: Sequence[Span]) -> list[list[bytes]]:
        requests = [self._on_series("read", *span) for span in spans]
        replies = self._in_this_test(requests, [self._head], Confirm.NOTHING)
        self._router.confirm(slot for (slot, _), (_, _, entries) in zip(requests, replies, strict=True) if entries)
        return [
            [b""] * (min(trimmed, span.stop) - span.start) + entries
            for span, (trimmed, _, entries) in zip(spans, replies, strict=True)
        ]

    def count(self, series: str) -> int:
        # A count of snapshots only leads to a `read`, and is asked for with every `resume`.
        confirm = Confirm.WRITTEN if series == SNAPSHOTS else Confirm.SEEN
        ((trimmed, kept, _),) = self._in_this_test([self._on_series("read", series, 0, 0)], [self._head], confirm)
        return int(trimmed + kept)

    def activity(self) -> int:
        places: list[Head | Shard] = [self._head, *self._shards] if self._router.clustered else [self._head]
        requests: list[Request] = [(place.slot, ("HMGET", place.state, "commits", SNAPSHOTS)) for place in places]
        return sum(int(count or 0) for counts in self._router.run(requests, Confirm.NOTHING) for count in counts)

    def publish(self, position: int, snapshot: bytes, version: bytes | None) -> bool:
        self._check_head()
        if position == 0:
            self._origin.check_unused()
        elif version is not None:
            self._propagate()  # or it could take the number of a version that only the shards still have
        landed = self._publication.append(position, snapshot, version)
        if not self._origin.mark:
            self._origin.verify()
        self._propagate()
        return landed

    def lease(self, holder: str, seconds: float) -> bool:
        self._check_head()
        command = script("lease", (self._head.lease,), holder, float(seconds))
        held = bool(self._router.call(self._head.slot, *command, confirm=Confirm.NOTHING))
        if held:
            self._propagate()
        return held

    def overdue(self, now: float, limit: int) -> list[str]:
        replies = self._router.run(
            [
                (shard.slot, ("ZRANGEBYSCORE", shard.due, "-inf", float(now), "LIMIT", 0, limit))
                for shard in self._shards
            ],
            Confirm.NOTHING,
        )
        return [session.decode() for session in chain(*replies)][:limit]

    def sessions(self) -> Iterator[str]:
        for shard in self._shards:
            for session in self._router.call(shard.slot, "HKEYS", shard.sessions):
                if session and not is_person_record(session.decode()):  # an empty one is the placeholder
                    yield session.decode()

    def get(self, name: str) -> bytes | None:
        head = self._head
        value: bytes | None = self._in_this_test([(head.slot, ("HGET", head.blobs, name))], [head], Confirm.SEEN)[0]
        return value

    def put(self, name: str, value: bytes, *, replace: bool = True) -> bool:
        self._check_head()
        added = self._router.call(self._head.slot, "HSET" if replace else "HSETNX", self._head.blobs, name, value)
        return replace or bool(added)

    def remove(self, sessions: Sequence[str]) -> None:
        shards = (self._shards[shard_of(session)] for session in sessions)
        self._router.run(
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
        return [bool(applied) for applied in self._router.run(requests)]

    def blank(self, series: str, position: int) -> None:
        self._router.run([self._on_series("blank", series, position)])

    def trim(self, series: str, stop: int) -> None:
        self._router.run([self._on_series("trim", series, stop)])
        if self._origin.mark and series in CHANGE_LOGS:
            self._origin.pad([CHANGE_LOGS.index(series)])

    def blobs(self) -> list[str]:
        return [name.decode() for name in self._router.call(self._head.slot, "HKEYS", self._head.blobs)]

    def tests(self) -> set[str]:
        prefix = keys_of("")[0].state
        names = set[str]()
        cursor = 0
        while True:
            cursor, keys = self._router.call(self._head.slot, "SCAN", cursor, "MATCH", prefix + b"*", "COUNT", _BATCH)
            names.update(key.removeprefix(prefix).decode() for key in keys)
            if not int(cursor):
                return names

    def dump(self) -> Contents:
        head = self._head
        contents = Contents({}, {}, {}, mapping(self._router.call(head.slot, "HGETALL", head.blobs)))
        for log, shard in zip(CHANGE_LOGS, self._shards, strict=True):
            sessions, due, trimmed, records = self._router.call(
                shard.slot, *script("dump_shard", shard[1:], trimmed_field(log))
            )
            contents.sessions.update(mapping(sessions))
            contents.due.update({session: float(at) for session, at in mapping(due).items()})
            contents.series[log] = Series(trimmed, records)
        contents.sessions.pop(PLACEHOLDER, None)
        contents.due.pop(PLACEHOLDER, None)
        keys = (head.state, head.snapshots, head.versions)
        published = self._router.call(
            head.slot, *script("dump_head", keys, trimmed_field(SNAPSHOTS), trimmed_field(VERSIONS))
        )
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
            commands: list[Command] = [("DEL", *shard[1:]), *self._refill(CHANGE_LOGS[number], contents)]
            commands += [("HSET", shard.sessions, session, contents.sessions[session]) for session in sessions]
            commands += [
                ("ZADD", shard.due, contents.due[session], session) for session in sessions if session in contents.due
            ]
            self._router.transact(shard.slot, commands)

        commands = [("DEL", *head[1:]), *self._refill(SNAPSHOTS, contents), *self._refill(VERSIONS, contents)]
        commands += [("HSET", head.blobs, name, value) for name, value in contents.blobs.items()]
        for name in (SNAPSHOTS, VERSIONS):
            if count := contents.series[name].first + len(contents.series[name].entries):
                commands.append(("HSET", head.state, "format", FORMAT, name, count))
        commands += [("HSET", head.state, "mark", mark_of(last)) for last in contents.series[VERSIONS].entries[-1:]]
        origin = b"".join(map(mark_of, contents.series[VERSIONS].entries[:1]))
        commands += [("HSET", head.state, ORIGIN, origin)] if origin else []
        self._router.transact(head.slot, commands)
        self._origin.mark = origin
        self._propagate()
        return True

    def delete(self) -> None:
        """Remove all of the test. The head goes first, so that a worker which is still running is refused."""
        places: list[Head | Shard] = [self._head, *self._shards]
        self._router.run([(place.slot, ("DEL", *place[1:])) for place in places])

    def now(self) -> float:
        seconds, microseconds = self._router.call(self._head.slot, "TIME", confirm=Confirm.NOTHING)
        return int(seconds) + int(microseconds) / 1e6

    def probe(self) -> None:
        self._router.expire_checks()
        places: list[Head | Shard] = [self._head, *self._shards] if self._router.clustered else [self._head]
        touches = [(place.slot, script("touch", (place.state,))) for place in places]
        self._in_this_test(touches, places, Confirm.WRITTEN)

    def close(self) -> None:
        self._router.close()

    def _committing(self, commit: Commit) -> Request:
        session, length, events, record, due, versions, mark, tail = commit
        shard = self._shards[shard_of(session)]
        keys = (self._origin.holder(shard).state, shard.sessions, shard.due, shard.change_log)
        due_at = "" if due is None else float(due)
        arguments = session, length, events, record, due_at, versions, mark, tail, self._origin.mark
        return shard.slot, script("commit", keys, *arguments)

    def _in_this_test(self, requests: list[Request], places: Sequence[Head | Shard], confirm: Confirm) -> list[Any]:
        """The replies. Raises `StoreError` unless these places still belong to the test that was opened."""
        holders = list(dict.fromkeys(map(self._origin.holder, places)))
        questions: list[Request] = [(holder.slot, ("HGET", holder.state, ORIGIN)) for holder in holders]
        replies = self._router.run([*requests, *questions], confirm)
        for holder, found in zip(holders, replies[len(requests) :], strict=True):
            if not self._origin.matches(found):
                self._origin.verify_at(holder)
        return replies[: len(requests)]

    def _propagate(self) -> None:
        if self._router.clustered:
            self._origin.verify()
            self._publication.propagate()

    def _check_head(self) -> None:
        """Before a write to it, so that a worker leaves an emptied store empty for its restore."""
        self._in_this_test([], [self._head], Confirm.NOTHING)

    def _on_series(self, name: str, series: str, *positions: int) -> Request:
        slot, state, entries = self._lists[series]
        return slot, script(name, (state, entries), trimmed_field(series), *positions)

    def _claim(self) -> bool:
        head = self._head
        if self._router.call(head.slot, "HEXISTS", head.state, "restoring"):
            return True
        if any(self._router.run([(shard.slot, ("EXISTS", *shard[1:])) for shard in self._shards])):
            return False
        return bool(self._router.call(head.slot, *script("claim", (head.state, head.blobs))))

    def _refill(self, series: str, contents: Contents) -> Iterator[Command]:
        _, state, key = self._lists[series]
        first, entries = contents.series[series]
        if first:
            yield "HSET", state, trimmed_field(series), first
        for start in range(0, len(entries), _BATCH):
            yield "RPUSH", key, *entries[start : start + _BATCH]
