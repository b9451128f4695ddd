"""What was acknowledged survives a failover, and a lost replica stops nothing for good. All on real servers."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest
import servers
from redis import ResponseError
from servers import RedisServer, eventually, free_port, is_in_sync

from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.stores import open_store
from tempocat.stores.protocol import CHANGE_LOGS, Commit, Span
from tempocat.stores.redis import electors, primary
from tempocat.stores.redis.keys import keys_of

SESSIONS = keys_of("exam")[1][15].sessions  # the last shard, which a cluster keeps on the node that has a replica
QUICK = ("--appendfsync", "everysec")
both = pytest.mark.parametrize("deploy", [servers.sentinel_group, servers.replicated_cluster])
pytestmark = pytest.mark.usefixtures("real_redis")


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(primary, "_PATIENCE", 0.2)


def start(store, session):
    return store.commit([Commit(session, 0, b"events", b"note", 1.0, 0)])[0].applied


def in_the_end(call):
    return eventually(call, 60, passing=[StoreUnavailableError])


def acknowledge(store, session):
    """As a manager does: a call that was cut off is sent again, and is acknowledged if it had landed."""
    in_the_end(lambda: start(store, session) or store.load([session])[0])


def lost_in(group, fault):
    """The sessions that were acknowledged before, during and after a fault, and that the new primary lacks."""
    store, acknowledged, stop = open_store(group.url, "exam"), [], []

    def work(worker):
        for number in count():
            acknowledge(store, session := f"f-{worker}-{number}")
            acknowledged.append(session)
            if stop:
                return

    with ThreadPoolExecutor(2) as pool:
        working = pool.map(work, range(2))
        try:
            eventually(lambda: len(acknowledged) > 20)
            fault()
            promoted = group.promoted()
            before = promoted.client.hlen(SESSIONS)
            eventually(lambda: promoted.client.hlen(SESSIONS) > before + 20, 60)
        finally:
            stop.append(True)
        list(working)
    return set(acknowledged) - set(promoted.client.hkeys(SESSIONS))


def test_a_planned_failover_by_sentinels_loses_nothing(redis_program, tmp_path):
    with servers.sentinel_group(tmp_path, *QUICK, program=redis_program, replicas=2) as group:
        assert not lost_in(group, group.fail_over)


def test_a_planned_failover_in_a_cluster_loses_nothing(tmp_path):
    with servers.replicated_cluster(tmp_path, *QUICK) as group:
        assert not lost_in(group, group.fail_over)


@both
def test_a_primary_that_is_cut_off_acknowledges_nothing_and_its_death_loses_nothing(deploy, tmp_path):
    with deploy(tmp_path, *QUICK) as group:
        reader = open_store(group.url, "exam")

        def cut_and_kill():
            group.cut_off()
            with pytest.raises(StoreUnavailableError, match="0 of the 1 replicas"):
                start(reader, "f-unconfirmed")
            assert group.primary.client.hexists(SESSIONS, "f-unconfirmed")
            for read in (lambda: reader.load(["f-unconfirmed"]), lambda: reader.read([Span(CHANGE_LOGS[15], 0, 9)])):
                with pytest.raises(StoreUnavailableError):
                    read()
            with pytest.raises(StoreUnavailableError):
                reader.probe()
            group.primary.kill()

        assert not lost_in(group, cut_and_kill)


@both
def test_a_lost_replica_is_done_without_and_is_awaited_again_once_it_is_back(deploy, tmp_path):
    with deploy(tmp_path, *QUICK) as group:
        store, (replica,) = open_store(group.url, "exam"), group.replicas
        replica.process.send_signal(signal.SIGSTOP)
        acknowledge(store, "f1")
        replica.kill()
        acknowledge(store, "f2")
        replica.start()
        eventually(lambda: is_in_sync(replica))
        eventually(lambda: group.primary.client.execute_command("ROLE")[2])
        acknowledge(store, "f3")
        if isinstance(group.electors[0], servers.Sentinel):
            eventually(lambda: group.electors[0].client.sentinel_slaves("exams")[0]["flags"] == "slave")
        time.sleep(primary._HOLDS_DEGRADED)
        acknowledge(store, "f4")
        group.cut_off()
        with pytest.raises(StoreUnavailableError):
            start(store, "f5")


@pytest.mark.parametrize("sight", ["DISCONNECTED", "DOWN"])
def test_a_promoted_replica_is_not_given_up_on_the_word_of_sentinels_that_have_yet_to_hear(
    tmp_path, monkeypatch, sight
):
    with servers.sentinel_group(tmp_path, *QUICK) as group:
        store = open_store(group.url, "exam")
        acknowledge(store, "f1")
        monkeypatch.setattr(electors, "_reachability_of", lambda _: electors._Reachability[sight])
        group.replicas[0].client.replicaof("NO", "ONE")
        with pytest.raises(StoreUnavailableError, match="0 of the 1 replicas"):
            start(store, "f2")


def test_a_node_that_is_demoted_while_a_call_waits_does_not_confirm_it(tmp_path, monkeypatch):
    with servers.replicated_cluster(tmp_path, *QUICK) as group:
        store, members = open_store(group.url, "exam"), electors._members
        acknowledge(store, "f1")
        group.cut_off()

        def members_after_a_failover(node):
            if group.primary.client.hexists(SESSIONS, "f2") and servers.is_primary(group.primary):
                group.fail_over("FORCE")
                eventually(lambda: not servers.is_primary(group.primary))
            return members(node)

        monkeypatch.setattr(electors, "_members", members_after_a_failover)
        with pytest.raises(StoreUnavailableError, match="has replaced"):
            start(store, "f2")


def test_a_minority_of_sentinels_cannot_give_up_a_replica(tmp_path):
    with servers.sentinel_group(tmp_path, *QUICK, sentinels=3) as group:
        with pytest.raises(StoreError, match="no service called 'exams2'"):
            open_store(f"{group.url}2", "exam")
        store = open_store(f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{group.electors[0].port}/exams", "exam")
        for sentinel in group.electors[1:]:
            sentinel.kill()
        acknowledge(store, "f1")
        group.replicas[0].kill()
        eventually(lambda: group.electors[0].client.sentinel_slaves("exams")[0]["is_disconnected"])
        with pytest.raises(StoreUnavailableError, match="0 of the 1 replicas"):
            start(store, "f2")
        group.electors[1].start()
        acknowledge(store, "f2")


def test_without_electors_a_dead_replica_is_given_up_at_once_and_a_silent_one_in_time(tmp_path, monkeypatch):
    with (
        RedisServer(tmp_path / "primary", "--repl-diskless-sync", "no") as server,
        RedisServer(tmp_path / "dead", "--replicaof", "127.0.0.1", server.port) as dead,
        RedisServer(tmp_path / "silent", "--replicaof", "127.0.0.1", server.port) as silent,
    ):
        eventually(lambda: len(server.client.execute_command("ROLE")[2]) == 2)
        store = open_store(server.url, "exam")
        acknowledge(store, "f1")
        assert open_store(dead.url, "exam", reading=True).load(["f1"]) == [b"events"]
        dead.kill()
        assert start(store, "f2")
        silent.process.send_signal(signal.SIGSTOP)
        with pytest.raises(StoreUnavailableError):
            start(store, "f3")
        monkeypatch.setattr(electors, "GRACE", 0.1)
        assert start(store, "f4")


def test_a_full_primary_with_a_replica_can_be_read(tmp_path):
    with servers.sentinel_group(tmp_path, *QUICK) as group:
        store = open_store(group.url, "exam")
        acknowledge(store, "f1")
        group.primary.client.config_set("maxmemory", 1)
        assert in_the_end(lambda: store.load(["f1"])) == [b"events"]


def test_a_failover_and_a_failover_back_lose_nothing(tmp_path):
    with servers.sentinel_group(tmp_path, *QUICK) as group:
        store, sentinel = open_store(group.url, "exam"), group.electors[0].client
        acknowledge(store, "f1")
        group.fail_over()
        eventually(lambda: sentinel.sentinel_master("exams")["port"] == group.replicas[0].port)
        eventually(lambda: [seen["flags"] for seen in sentinel.sentinel_slaves("exams")] == ["slave"])
        assert servers.is_primary(group.primary)  # it has yet to be demoted, and Sentinel would promote it
        for _ in range(3):
            with pytest.raises(StoreUnavailableError):
                start(store, "f2")
        group.primary.client.replicaof("127.0.0.1", group.replicas[0].port)
        acknowledge(store, "f2")
        assert group.primary.client.hexists(SESSIONS, "f2")


def test_a_replica_that_never_synced_is_awaited_while_sentinel_would_promote_it(tmp_path):
    with servers.sentinel_group(tmp_path, *QUICK) as group:
        store, (replica,), sentinel = open_store(group.url, "exam"), group.replicas, group.electors[0].client
        acknowledge(store, "f1")
        with suppress(ResponseError):  # before Redis 7, it hears of a replica's priority only every ten seconds
            sentinel.execute_command("SENTINEL", "DEBUG", "INFO-PERIOD", 100)
        replica.kill()
        replica.launch("--masteruser", "nobody", "--masterauth", "wrong")
        eventually(lambda: replica.client.ping() and sentinel.sentinel_slaves("exams")[0]["flags"] == "slave")
        with pytest.raises(StoreUnavailableError, match="0 of the 1 replicas"):
            start(store, "f2")
        replica.client.config_set("replica-priority", 0)
        acknowledge(store, "f2")
