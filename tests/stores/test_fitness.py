"""The Redis servers and users that a test may run on, and a Redis that comes back without its test."""

import re
from pathlib import Path

import exams
import pytest
import records
import servers
from records import fill, go_on
from servers import RedisServer, eventually

from tempocat import Operations, SessionManager, StoreError, StoreUnavailableError
from tempocat.stores import open_store
from tempocat.stores.redis import fitness
from tempocat.stores.redis.keys import keys_of

MANUAL = (Path(__file__).parents[2] / "docs/stores.md").read_text()


def documented_rights():
    return re.search(r"ACL SETUSER tempocat on >PASSWORD (.*?)\n```", MANUAL, re.DOTALL)[1].split()


def login(server, *rights):
    server.client.execute_command("ACL", "SETUSER", "ann", "reset", "on", ">secret", *rights)
    return server.url.replace("//", "//ann:secret@")


def test_the_documented_rights_are_enough(redis_program, tmp_path):
    with RedisServer(tmp_path / "redis", program=redis_program) as server:
        url = login(server, *documented_rights())
        with records.opened(url) as exam:
            fill(exam, range(3))
            operations = Operations(exam)
            assert exam._store.lease("holder", 0) and exam._store.tests() == {"exam"}
            assert operations.drop(records.first_item()) and operations.erase("person-0") == 1
            assert operations.backup(tmp_path / "backup") == operations.archive(tmp_path / "archive") == 2
            exam.tend(), exam._store.probe()
        server.client.flushall()
        assert Operations.restore(records.EXAM, tmp_path / "backup", f"{url}/1") == 2
        refusals = server.client.execute_command("ACL", "LOG")
        assert not refusals


@pytest.mark.parametrize("deploy", [servers.sentinel_group, servers.replicated_cluster])
def test_they_are_enough_to_do_without_a_replica(real_redis, deploy, tmp_path):
    with deploy(tmp_path, "--appendfsync", "everysec") as group:
        url, watched = group.url.replace("//", "//ann:secret@"), deploy is servers.sentinel_group
        for server in (group.primary, *group.replicas, *group.electors):
            asks_sentinel = watched and server in group.electors
            login(server, *(re.findall(r"\+sentinel\|[a-z-]+", MANUAL) if asks_sentinel else documented_rights()))
        store = open_store(url + "?sentinel_username=ann&sentinel_password=secret" * watched, "exam")
        group.replicas[0].kill()
        assert eventually(lambda: store.put("a", b""), passing=[StoreUnavailableError])
        assert not group.primary.client.execute_command("ACL", "LOG")
        if not watched:
            with pytest.raises(StoreError, match=r"\+cluster\|slots"):
                open_store(login(group.primary, "~*", "+@all", "-cluster"), "exam")


@pytest.mark.parametrize("right", ["time", "evalsha", "hset", "zadd", "multi", "exec"])
def test_a_missing_right_is_named_at_once(redis_program, tmp_path, right):
    with RedisServer(tmp_path, program=redis_program) as server:
        url = login(server, "~*", "+@all", f"-{right}")
        with pytest.raises(StoreError, match=rf"ACL SETUSER ann .*\+{right}"):
            open_store(url, "exam", disposable=True)
        assert server.client.dbsize() == 0
        assert open_store(url, "exam", reading=True).get("a") is None


def test_role_is_needed_only_by_a_primary_with_replicas(redis_server, tmp_path):
    url = login(redis_server, "~tempocat:*", "+@all", "-@dangerous")
    assert open_store(url, "exam").put("a", b"")
    redis_server.client.config_set("repl-diskless-sync", "no")
    with RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", redis_server.port):
        eventually(lambda: redis_server.client.wait(1, 100))
        with pytest.raises(StoreError, match="role"):
            open_store(url, "exam")


def test_an_older_redis_is_refused(redis_server, monkeypatch):
    monkeypatch.setattr(fitness, "OLDEST", (99, 1))
    with pytest.raises(StoreError, match=r"is version \d.*needs 99.1 or later"):
        open_store(redis_server.url, "exam", disposable=True)


def test_a_stock_redis_can_be_read_out_and_is_mended_by_the_command_in_its_refusal(real_redis, tmp_path, cli):
    with RedisServer(tmp_path, "--appendonly", "no", "--save", "3600 1") as server:
        with records.opened(server.url) as disposable:
            fill(disposable, range(2))
        (config := tmp_path / "exam.toml").write_text('name = "exam"\nbank = "items.csv"')
        assert "2 sessions" in cli("store", "backup", config, tmp_path / "backup", "--store", server.url).stderr
        cli("export", "results", config, "--store", server.url, "--out", tmp_path / "results.csv")
        assert "person-1" in (tmp_path / "results.csv").read_text()
        with pytest.raises(StoreError) as refusal:
            open_store(server.url, "exam")
        for command in re.findall(rf"-p {server.port} ([\w ]+)", str(refusal.value)):
            server.client.execute_command(*command.split())
        assert open_store(server.url, "exam").put("a", b"")


@pytest.fixture(params=["server", "cluster"])
def nodes(request):
    if request.param == "cluster":
        return request.getfixturevalue("redis_cluster")
    return [request.getfixturevalue("redis_server")]


def refuses(worker, step):
    calls = [
        lambda: worker.start("ann"),
        lambda: worker.start("anyone"),
        lambda: worker.respond(step.session, step.item.id, True, 5.0),
        lambda: worker.resume(step.session),
        lambda: worker.result(step.session),
        worker.items,
        worker._store.probe,
        lambda: worker._store.put("blob", b""),
        lambda: worker._store.lease("holder", 60),
    ]
    for call in calls:
        with pytest.raises(StoreError, match=r"no longer holds.*restore") as refusal:
            call()
        assert not isinstance(refusal.value, StoreUnavailableError)


def test_a_worker_refuses_an_empty_redis_and_a_fresh_test_and_takes_its_own_back(nodes, tmp_path):
    url = nodes[0].url
    with records.opened(url, clock=lambda: 1.8e9) as worker:
        step = go_on(worker, "ann", 2)
        Operations(worker).backup(tmp_path / "backup")
        for node in nodes:
            node.client.flushall()
        refuses(worker, step)
        with records.opened(url, clock=lambda: 1.8e9) as restarted:
            refuses(worker, step)
            assert list(restarted._store.sessions()) == []
        for node in nodes:
            node.client.flushall()
        Operations.restore(records.EXAM, tmp_path / "backup", url)
        assert worker.resume(step.session) == step
        assert go_on(worker, "ann").item is None


@pytest.mark.parametrize("lost", [0, 2], ids=["shards", "head"])
def test_a_cluster_with_one_node_emptied_lets_nobody_begin_again(redis_cluster, lost):
    url = redis_cluster[0].url
    with records.opened(url) as worker:
        sessions = fill(worker, range(12))
        redis_cluster[lost].client.flushall()
    gone = next(result.person for session, result in sessions.items() if session[0] in ("01234", "", "bcdef")[lost])
    with pytest.raises(StoreError, match="one of its nodes has lost its data"), records.opened(url) as restarted:
        restarted.start(gone)


def test_a_test_whose_origin_was_never_recorded_goes_on_and_is_guarded(nodes):
    url, (head, shards) = nodes[0].url, keys_of("exam")
    with records.opened(url) as worker:
        step = go_on(worker, "ann", 2)
        for place in (head, *shards):
            worker._store._router.call(place.slot, "HDEL", place.state, "origin", "copied")
    with records.opened(url) as worker:
        assert go_on(worker, "ann", 1).answered == step.answered + 1
        for node in nodes:
            node.client.flushall()
        refuses(worker, step)


def test_a_running_worker_refuses_a_redis_that_has_lost_its_append_only_file(redis_server):
    with SessionManager.open(
        exams.exam(records.ITEMS, store={"disposable": False}), redis_server.url, background=False
    ) as exam:
        step = exam.start("ada")
        redis_server.client.save()
        redis_server.kill()
        redis_server.launch("--appendonly", "no")
        eventually(redis_server.client.ping)
        with pytest.raises(StoreError, match="no append-only file"):
            exam.respond(step.session, step.item.id, True, 5.0)
        redis_server.client.config_set("appendonly", "yes")
        step = exam.respond(step.session, step.item.id, True, 5.0)
        assert step.answered == 1
        redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
        for call in (exam.check_health, lambda: exam.respond(step.session, step.item.id, True, 5.0)):
            with pytest.raises(StoreError, match="may evict"):
                call()


def test_a_test_that_was_begun_afresh_is_saved_and_deleted_to_make_way_for_a_restore(redis_server, tmp_path):
    url = redis_server.url
    with records.opened(url) as exam:
        fill(exam, range(3))
        Operations(exam).backup(tmp_path / "backup")
    redis_server.client.flushall()
    other = open_store(url, "other")
    other.put("kept", b"1")
    with records.opened(url) as afresh:
        afresh.start("late")
        assert Operations.delete(records.EXAM, tmp_path / "afresh", url) == 1
        with pytest.raises(StoreError, match="no longer holds"):
            afresh.start("later")
    assert Operations.restore(records.EXAM, tmp_path / "backup", url) == 3
    assert Operations.restore(records.EXAM, tmp_path / "afresh", f"{url}/1") == 1
    assert other.get("kept") == b"1"


def test_the_advice_for_a_new_test_outlasts_a_restart(real_redis, tmp_path):
    class Configured(RedisServer):
        def command(self):
            return [self.program, tmp_path / "redis.conf", "--bind", "127.0.0.1", "--port", str(self.port)]

    (tmp_path / "redis.conf").write_text("appendonly no\n")
    with Configured(tmp_path) as server:
        with pytest.raises(StoreError, match=r"responses\. Run `.*would overwrite") as refusal:
            open_store(server.url, "exam")
        for command in re.findall(rf"-p {server.port} ([\w ]+)", str(refusal.value)):
            server.client.execute_command(*command.split())
        eventually(lambda: not server.client.info()["aof_rewrite_in_progress"])
        open_store(server.url, "exam").put("a", b"1")
        server.kill()
        server.start()
        assert open_store(server.url, "exam").get("a") == b"1"
        assert server.client.config_get("appendfsync") == {"appendfsync": "always"}


@pytest.mark.parametrize("witness", ["snapshot", "origin file", "worker"])
def test_where_a_test_has_run_the_advice_is_to_read_the_append_only_file_back(redis_server, tmp_path, witness):
    (tmp_path / "items.csv").write_text("item,discrimination,difficulty\nq1,1,0\nq2,1,1\n")
    (config := tmp_path / "exam.toml").write_text('bank = "items.csv"')
    with SessionManager.open(config, redis_server.url, background=False) as exam:
        if witness == "snapshot":
            redis_server.client.save()
        step = exam.start("ada")
        step = exam.respond(step.session, step.item.id, True, 5.0)
        redis_server.kill()
        redis_server.launch("--appendonly", "no")
        eventually(redis_server.client.ping)
        calls = {
            "snapshot": lambda: open_store(redis_server.url, "exam"),
            "origin file": lambda: SessionManager.open(config, redis_server.url),
            "worker": exam.check_health,
        }
        with pytest.raises(StoreError, match=r"has run there.*restart it with `--appendonly yes .*overwrite.*Only if"):
            calls[witness]()
        redis_server.kill()
        redis_server.start()
        assert exam.resume(step.session) == step
