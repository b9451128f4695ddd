"""One suite for every store."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest
from servers import eventually

from tempocat.stores import open_store
from tempocat.stores.protocol import (
    CHANGE_LOGS,
    SERIES,
    SNAPSHOTS,
    VERSIONS,
    Commit,
    Contents,
    Replacement,
    Series,
    Span,
)

EVERY_BYTE = bytes(range(256))


@pytest.fixture(params=["memory", "sqlite_path", "redis_url", "redis_cluster"])
def store(request):
    address = "memory" if request.param == "memory" else request.getfixturevalue(request.param)
    with closing(open_store(address[0].url if request.param == "redis_cluster" else address, "exam")) as store:
        yield store


def add(store, session, length=0, events=b"e", note=b"n", due=None, versions=0):
    return store.commit([Commit(session, length, events, note, due, versions)])[0]


def whole(store, series):
    return store.read([Span(series, 0, sys.maxsize)])[0]


def race(call, threads):
    barrier = Barrier(threads)

    def run(number):
        barrier.wait()
        return call(number)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))


def test_a_new_store_is_empty(store):
    assert store.dump() == Contents({}, {}, {series: Series(0, []) for series in SERIES}, {})
    assert store.load(["a1"]) == [None]
    assert store.load([]) == store.read([]) == store.overdue(1e12, 5) == list(store.sessions()) == store.blobs() == []
    assert store.count(SNAPSHOTS) == 0


def test_activity_changes_with_each_commit_and_publication_and_with_nothing_else(store):
    seen = [store.activity()]
    for write in (lambda: add(store, "a1"), lambda: add(store, "b1"), lambda: store.publish(0, b"snapshot", None)):
        write()
        seen.append(store.activity())
    assert len(set(seen)) == 4
    store.put("blob", b"")
    store.lease("holder", 1.0)
    assert store.activity() == seen[-1]


def test_a_commit_lands_only_after_the_tail_that_it_names(store):
    add(store, "a1", events=b"ab\0c")
    tails = [b"b", b"xab\0c", b"\0d", b"\0c"]
    receipts = store.commit([Commit("a1", 4, b"+", b"n", None, 0, tail=tail) for tail in tails])
    assert [receipt.applied for receipt in receipts] == [False, False, False, True]


def test_commits_made_together_are_each_judged_in_turn(store):
    sessions = [f"{shard:x}1" for shard in range(16)]
    again = [Commit("a1", 0, b"lost", b"x", None, 0), Commit("a1", 2, b"+", b"m", None, 0)]
    receipts = store.commit([*(Commit(name, 0, name.encode(), b"n", 1.0, 0) for name in sessions), *again])
    assert [receipt.applied for receipt in receipts] == [True] * 16 + [False, True]
    assert store.load(sessions) == [name.encode() + b"+" * (name == "a1") for name in sessions]
    assert whole(store, CHANGE_LOGS[10]) == [b"n", b"m"]
    assert store.commit([]) == []


def test_commits_extend_the_session_and_the_feed_of_its_shard(store):
    assert add(store, "a1", 0, EVERY_BYTE, b"\0first") == (True, 0)
    assert add(store, "31", 0, b"other", b"elsewhere").applied
    assert add(store, "a1", 256, b"\0more", b"").applied
    assert store.load(["a1", "a2", "31", "a1"]) == [EVERY_BYTE + b"\0more", None, b"other", EVERY_BYTE + b"\0more"]
    assert store.read([Span(CHANGE_LOGS[10], 0, 9), Span(CHANGE_LOGS[3], 0, 9)]) == [[b"\0first", b""], [b"elsewhere"]]
    assert sorted(store.sessions()) == ["31", "a1"]


@pytest.mark.parametrize(("session", "length", "versions"), [("a1", 0, 1), ("a1", 2, 1), ("a1", 1, 0), ("a2", 1, 1)])
def test_a_repeated_or_outdated_commit_changes_nothing(store, session, length, versions):
    add(store, "a1", due=5.0)
    store.publish(0, b"snapshot", b"version")
    before = store.dump()
    assert add(store, session, length, due=9.0, versions=versions) == (False, 1)
    assert store.dump() == before


def test_every_shard_learns_of_a_publication(store):
    assert store.publish(0, b"s0", b"v0")
    assert store.publish(1, b"s1", None)
    assert not store.publish(1, b"late", b"late")
    assert not store.publish(3, b"early", None)
    assert (whole(store, SNAPSHOTS), whole(store, VERSIONS)) == ([b"s0", b"s1"], [b"v0"])
    assert {add(store, f"{shard:x}1", versions=0) for shard in range(16)} == {(False, 2)}
    assert {add(store, f"{shard:x}1", versions=1) for shard in range(16)} == {(True, 2)}


def test_a_version_may_be_large(store):
    version = EVERY_BYTE * 20_000
    assert store.publish(0, b"", version)
    assert whole(store, VERSIONS) == [version]


def test_spans_are_slices(store):
    notes = [bytes([number]) for number in range(4)]
    for length, note in enumerate(notes):
        add(store, "01", length, note=note)
    spans = [Span(CHANGE_LOGS[0], start, stop) for start in range(6) for stop in range(6)]
    assert store.read(spans) == [notes[start:stop] for _, start, stop in spans]
    assert store.count(CHANGE_LOGS[0]) == 4


def test_the_last_commit_says_when_a_session_is_due(store):
    now = 1_800_000_000.123456
    for session, due in {"11": now, "21": now + 1e-3, "31": 1.0, "41": 1.0, "51": 0.0}.items():
        add(store, session, due=due)
    add(store, "31", 1, due=None)
    add(store, "41", 1, due=now + 60)
    assert sorted(store.overdue(now, 10)) == ["11", "51"]
    assert [len(store.overdue(now + 60, limit)) for limit in (0, 3, 9)] == [0, 3, 4]


def test_the_lease_has_one_holder_until_it_is_let_go_or_lapses(store):
    assert store.lease("one", 60)
    assert not store.lease("two", 60)
    assert not store.lease("two", 0)
    assert store.lease("one", 60)
    assert store.lease("one", 0)
    assert store.lease("two", 0.02)
    eventually(lambda: store.lease("one", 60))
    assert not store.lease("two", 60)


def test_blobs(store):
    assert store.get("a") is None
    assert store.put("a", b"", replace=False)
    assert not store.put("a", b"second", replace=False)
    assert store.get("a") == b""
    assert store.put("a", EVERY_BYTE)
    assert store.put("é {b}", b"b")
    assert store.get("a") == EVERY_BYTE
    assert sorted(store.blobs()) == ["a", "é {b}"]


def test_of_many_racing_threads_one_wins(store):
    assert sum(race(lambda number: add(store, "a1", events=bytes([number])).applied, 150)) == 1
    assert store.count(CHANGE_LOGS[10]) == 1
    assert sum(race(lambda _: store.publish(0, b"same", b"same"), 8)) == 1
    assert sum(race(lambda number: store.lease(str(number), 60), 8)) == 1
    assert sum(race(lambda _: store.put("secret", b"same", replace=False), 8)) == 1


def test_a_session_is_replaced_only_as_it_was_read(store):
    add(store, "a1"), add(store, "31")
    replacements = [Replacement("a1", b"e", EVERY_BYTE), Replacement("31", b"x", b"y"), Replacement("32", b"e", b"y")]
    assert store.replace(replacements) == [True, False, False]
    assert (store.load(["a1", "31", "32"]), whole(store, CHANGE_LOGS[10])) == ([EVERY_BYTE, b"e", None], [b"n"])
    assert store.replace([]) == []


def test_a_person_record_is_created_once_and_is_no_session(store):
    add(store, "a-1")
    assert sum(race(lambda number: store.replace([Replacement("a-0", b"", b"%d" % number)])[0], 8)) == 1
    [record] = store.load(["a-0"])
    assert store.dump().sessions == {"a-0": record, "a-1": b"e"}
    assert list(store.sessions()) == ["a-1"]


def test_a_removed_session_is_gone_and_its_notes_stay(store):
    for session in ("a1", "a2", "b1"):
        add(store, session, due=1.0)
    store.remove(["a1", "b1", "c1"])
    assert store.load(["a1", "a2", "b1"]) == [None, b"e", None]
    assert list(store.sessions()) == store.overdue(2.0, 9) == ["a2"]
    assert whole(store, CHANGE_LOGS[10]) == [b"n", b"n"]
    assert not add(store, "a1", 1).applied


@pytest.mark.parametrize("series", [CHANGE_LOGS[0], SNAPSHOTS])
def test_blanking_and_trimming_keep_positions(store, series):
    def append(position):
        entry = b"%d" % position
        assert add(store, "01", position, note=entry) == (True, position)
        assert store.publish(position, entry, None)

    for position in range(5):
        append(position)
    store.trim(series, 2)
    store.trim(series, 1)
    for position in (0, 3, 5):
        store.blank(series, position)
    spans = [Span(series, start, stop) for start in range(7) for stop in range(7)]
    assert store.read(spans) == [[b"", b"", b"2", b"", b"4"][start:stop] for _, start, stop in spans]

    store.trim(series, 99)
    assert store.count(series) == 5
    append(5)
    assert store.dump().series[series] == (5, [b"5"])


def test_a_restored_test_goes_on_where_it_was(store):
    source = open_store("memory", "exam")
    for number in range(40):
        add(source, f"{number % 16:x}-{number}", 0, EVERY_BYTE[number:], b"%d" % number, number / 7 or None)
    for position in range(3):
        source.publish(position, b"s%d" % position, None if position else b"v")
    source.trim(SNAPSHOTS, 2)
    source.trim(CHANGE_LOGS[1], 99)
    source.put("checkpoint", EVERY_BYTE)

    assert store.restore(source.dump())
    assert store.dump() == source.dump()
    for each in (source, store):
        assert add(each, "1-1", 255, versions=0) == (False, 3)
        assert add(each, "1-1", 255, versions=1) == (True, 3)
        assert each.publish(3, b"s3", b"w")
    assert store.dump() == source.dump()


@pytest.mark.parametrize("use", [lambda s: add(s, "a1"), lambda s: s.put("a", b""), lambda s: s.publish(0, b"", None)])
def test_restoring_never_overwrites(store, use):
    use(store)
    before = store.dump()
    assert not store.restore(open_store("memory", "exam").dump())
    assert store.dump() == before
