"""Workers that outlive the store's last writes, as after a failover or a power cut."""

from contextlib import nullcontext
from functools import partial

import pytest
import records
import servers
from records import fill, go_on

from tempocat import Item, Operations, StoreError, StoreUnavailableError
from tempocat.stores.protocol import VERSIONS
from tempocat.stores.redis.keys import keys_of

LOST, KEPT = Item("lost", 9.0, 0.0, 30.0), Item("kept", 8.0, 0.0, 30.0)


@pytest.fixture
def forgetful(real_redis, tmp_path):
    """Killed, it goes back to its last `save`."""
    with servers.RedisServer(tmp_path / "redis", "--appendonly", "no") as server:
        yield server


def again(call):
    try:
        return call()
    except StoreUnavailableError:
        return call()


@pytest.mark.parametrize("overtaken", [False, True])
def test_calibration_goes_on_from_what_the_store_still_has(forgetful, overtaken):
    with records.opened(forgetful.url) as worker:
        fill(worker, range(3)), worker.tend(), forgetful.client.save()
        fill(worker, range(3, 9)), worker.tend()
        forgetful.kill(), forgetful.start()
        if overtaken:
            with records.opened(forgetful.url) as other:
                fill(other, [20])
        fill(worker, range(9, 11))
        with records.opened(forgetful.url) as fresh:
            assert sum(item.responses for item in worker.items()) == (5 + overtaken) * 7
            assert worker.items() == fresh.items()


@pytest.mark.parametrize("overtaken", [False, True])
def test_no_item_is_served_from_a_version_that_the_store_has_lost(forgetful, overtaken):
    with records.opened(forgetful.url) as worker:
        kept = go_on(worker, "kept", 2)
        forgetful.client.save()
        worker.add([LOST])
        assert worker.start("lost").item.id == "lost"
        go_on(worker, "kept", 2)
        forgetful.kill(), forgetful.start()
        with records.opened(forgetful.url) as other:
            if overtaken:
                other.add([KEPT])
            step = again(lambda: worker.start("next"))
            assert step.item.id == ("kept" if overtaken else records.first_item())
            assert other.resume(step.session) == step
        assert worker.resume(kept.session) == kept
        assert Operations(worker).erase("kept") == 1


def test_a_store_that_has_lost_everything_takes_no_session(forgetful):
    with records.opened(forgetful.url) as worker:
        forgetful.kill(), forgetful.start()
        with pytest.raises(StoreError, match="no longer holds"):
            worker.start("anyone")
        assert list(worker._store.sessions()) == []


def test_shards_that_heard_of_a_lost_publication_are_set_right(redis_cluster):
    with records.opened(redis_cluster[0].url) as worker:
        for shard in keys_of("exam")[1]:
            worker._store._router.call(shard.slot, "HSET", shard.state, "snapshots", 99, "versions", 9)
        worker._store.lease("holder", 0.0)
        assert go_on(worker, "anyone").item is None


@pytest.mark.parametrize("restarted", [True, False])
def test_versions_that_only_the_shards_kept_through_a_power_cut_come_back(redis_cluster, restarted, caplog):
    url, (head, _) = redis_cluster[0].url, keys_of("exam")
    with records.opened(url) as worker:
        fill(worker, range(3)), worker.tend()
        call = partial(worker._store._router.call, head.slot)
        synced = {key: call("DUMP", key) for key in (head.state, head.snapshots, head.versions, head.blobs)}
        worker.retire("i0"), worker.add([LOST])
        step = worker.respond(worker.start("ann").session, "lost", True, 5.0)
        for key, value in synced.items():
            call("RESTORE", key, 0, value, "REPLACE")
        with records.opened(url) if restarted else nullcontext(worker) as survivor:
            survivor._store.lease("its next renewal", 0.0)
            assert "has lost its last writes" in caplog.text
            survivor.add([KEPT])
            assert survivor.resume(step.session) == step
            assert [response.item for response in survivor.result(step.session).responses] == ["lost"]
            assert survivor.item("i0").status == "retired" and survivor.items("lost")[0].responses == 1


def test_a_shard_keeps_copies_of_only_the_latest_versions(redis_cluster):
    with records.opened(redis_cluster[0].url) as worker:
        for number in range(20):
            worker.add([Item(f"added{number}", 1.0, 0.0, 30.0)])
        head, shards = keys_of("exam")
        for place, kind in (head, b"snapshot:"), (shards[3], b"version:"):
            fields = worker._store._router.call(place.slot, "HKEYS", place.state)
            assert {field for field in fields if field.startswith(kind)} == {b"%s%d" % (kind, n) for n in range(5, 21)}


def test_a_version_published_during_a_mend_stays_on_the_shards(redis_cluster, monkeypatch):
    url, (_, shards) = redis_cluster[0].url, keys_of("exam")
    with records.opened(url) as worker, records.opened(url) as other:
        router = worker._store._router
        run = router.run

        def publish_first(commands, *rest):
            if commands[0][1][0] == "HSET":
                other.add([KEPT])
            return run(commands, *rest)

        with monkeypatch.context() as patch:
            patch.setattr(router, "run", publish_first)
            worker._store._publication._mend_from(shards[0], 1)
        assert {router.call(shard.slot, "HGET", shard.state, VERSIONS) for shard in shards} == {b"2"}
