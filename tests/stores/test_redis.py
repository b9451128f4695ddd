"""Outages, clusters and memory, on real servers."""

import signal

import pytest
from servers import RedisServer, eventually

from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.stores import open_store
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, Commit
from tempocat.stores.redis import router
from tempocat.stores.redis.keys import keys_of

SESSIONS = [f"{shard:x}1" for shard in range(16)]


def start(store, session, versions=0):
    return store.commit([Commit(session, 0, b"events", b"note", 1.0, versions)])[0]


def die(*_):
    raise SystemExit


def test_lost_scripts_and_connections_go_unnoticed(redis_server):
    store = open_store(redis_server.url, "exam")
    assert start(store, "11").applied
    redis_server.client.script_flush()
    assert start(store, "12").applied
    redis_server.kill()
    redis_server.start()
    assert start(store, "13").applied
    assert store.count(CHANGE_LOGS[1]) == 3


def test_a_commit_that_timed_out_lands_once(redis_server):
    store = open_store(f"{redis_server.url}?socket_timeout=0.5", "exam")
    start(store, "21")
    redis_server.process.send_signal(signal.SIGSTOP)
    with pytest.raises(StoreUnavailableError, match="Timeout"):
        start(store, "11")
    redis_server.process.send_signal(signal.SIGCONT)
    start(store, "11")
    assert (store.load(["11"]), store.count(CHANGE_LOGS[1])) == ([b"events"], 1)


def test_loading_is_an_outage_that_passes(redis_server):
    store = open_store(redis_server.url, "exam", disposable=True)  # it comes back from a snapshot, which loads slowly
    start(store, "11")
    redis_server.client.config_set("rdbcompression", "no")
    redis_server.client.mset({f"filler-{number}": "x" * 2000 for number in range(20)})
    redis_server.client.save()
    redis_server.kill()
    slowly = "--appendonly no --key-load-delay 50000 --loading-process-events-interval-bytes 1024"
    redis_server.launch(*slowly.split())

    def loading():
        with pytest.raises(StoreUnavailableError) as caught:
            store.load(["11"])
        return "loading" in str(caught.value)

    eventually(loading)
    assert eventually(lambda: store.load(["11"]), passing=[StoreUnavailableError]) == [b"events"]


@pytest.mark.parametrize("due", [1.0, None])
@pytest.mark.parametrize("setting", ["maxmemory", "min-replicas-to-write"])
def test_a_redis_that_takes_no_writes_is_an_outage_that_passes(redis_server, setting, due):
    store = open_store(redis_server.url, "exam")
    start(store, "11")
    before, commit = store.dump(), Commit("11", 6, b"more", b"note", due, 0)
    redis_server.client.config_set(setting, 1)
    with pytest.raises(StoreUnavailableError):
        store.commit([commit])
    assert store.dump() == before
    redis_server.client.config_set(setting, 0)
    assert store.commit([commit])[0].applied


def test_an_interrupted_restore_bars_the_test_until_it_is_run_again(redis_url):
    source, store = open_store("memory", "exam"), open_store(redis_url, "exam")
    for session in SESSIONS:
        start(source, session)
    source.publish(0, b"snapshot", b"version")
    broken = source.dump()
    del broken.series[CHANGE_LOGS[8]]
    with pytest.raises(KeyError):
        store.restore(broken)
    with pytest.raises(StoreError, match="restore"):
        store.publish(0, b"", b"")
    assert store.restore(source.dump())
    assert store.dump() == source.dump()


def test_an_open_session_of_35_events_takes_under_3_kb(redis_server):
    redis_server.client.config_set("appendonly", "no")
    store = open_store(redis_server.url, "exam", disposable=True)
    for step in range(35):
        for number in range(150):
            store.commit([Commit(f"a{number:023x}", 45 * step, bytes(45), b"notenote", 1.8e9 + step, 0)])
    used = sum(redis_server.client.memory_usage(key, samples=0) for key in redis_server.client.keys("*"))
    assert 35 * 45 < used / 150 < 3000


@pytest.mark.parametrize("name", ["exam", "{a}", "}{", ""])
def test_a_test_spreads_evenly_over_a_cluster(redis_cluster, name):
    store = open_store(redis_cluster[0].url, name)
    assert all(start(store, session).applied for session in SESSIONS)
    assert all(len(node.client.keys("tempocat:*:sessions:*")) in (4, 5, 6) for node in redis_cluster)
    head, shards = keys_of(name)
    for slot, *keys in [head, *shards]:
        assert {redis_cluster[0].client.cluster("KEYSLOT", key) for key in keys} == {slot}


def test_the_lease_holder_finishes_a_publication_that_was_cut_short(redis_cluster, monkeypatch):
    publisher, survivor = (open_store(node.url, "exam") for node in redis_cluster[:2])
    monkeypatch.setattr(publisher._publication, "propagate", die)
    with pytest.raises(SystemExit):
        publisher.publish(0, b"snapshot", b"version")
    assert survivor.count(SNAPSHOTS) == 1
    assert survivor.lease("survivor", 60)
    assert {start(survivor, session) for session in SESSIONS} == {(False, 1)}


def test_a_cluster_serves_again_when_a_node_comes_back(redis_cluster):
    store = open_store(redis_cluster[0].url, "exam")
    assert start(store, "01").applied
    redis_cluster[0].kill()
    try:
        with pytest.raises(StoreUnavailableError):
            store.load(["01"])
        assert start(store, "f1").applied
    finally:
        redis_cluster[0].start()
    assert eventually(lambda: start(store, "02"), passing=[StoreUnavailableError]).applied
    assert store.load(["01"]) == [b"events"]


def test_every_node_of_a_cluster_must_be_durable(redis_cluster):
    redis_cluster[2].client.config_set("maxmemory-policy", "allkeys-lfu")
    try:
        with pytest.raises(StoreError, match="maxmemory-policy"):
            open_store(redis_cluster[0].url, "exam")
    finally:
        redis_cluster[2].client.config_set("maxmemory-policy", "noeviction")


def test_every_server_says_when_it_cannot_store_and_is_used_again_when_it_can(redis_program, tmp_path, monkeypatch):
    monkeypatch.setattr(router, "TIMEOUT", 0.1)
    with RedisServer(tmp_path / "one", program=redis_program) as server, RedisServer(tmp_path / "two") as other:
        store = open_store(server.url, "exam")
        assert start(store, "11").applied
        before = store.dump()
        faults = [
            (("CONFIG", "SET", "maxmemory", 1), ("CONFIG", "SET", "maxmemory", 0), "maxmemory"),
            (("REPLICAOF", "127.0.0.1", other.port), ("REPLICAOF", "NO", "ONE"), "read only"),
        ]
        other.kill()  # so that the replica keeps its data
        for cause, cure, message in faults:
            server.client.execute_command(*cause)
            for call in (store.probe, lambda: start(store, "12")):
                with pytest.raises(StoreUnavailableError, match=message):
                    call()
            assert store.load(["11"]) == [b"events"]
            server.client.execute_command(*cure)
            store.probe()
        assert store.dump() == before
        assert start(store, "12").applied
        assert store.now() == pytest.approx(server.client.time()[0], abs=30)
