"""A test goes on while its slots move between the nodes of a real cluster."""

import pytest
import records
import servers

from tempocat import Operations
from tempocat.errors import StoreUnavailableError
from tempocat.stores import open_store
from tempocat.stores.protocol import CHANGE_LOGS, Commit, Replacement
from tempocat.stores.redis import router
from tempocat.stores.redis.keys import keys_of

HEAD, SHARDS = keys_of("exam")


class Move:
    """The steps by which `redis-cli --cluster reshard` moves one slot."""

    def __init__(self, place, nodes, source, target):
        self._slot, self._nodes, self._source, self._target = place.slot, nodes, nodes[source], nodes[target]
        self._target.client.cluster("SETSLOT", self._slot, "IMPORTING", self._source.client.cluster("MYID"))
        self._source.client.cluster("SETSLOT", self._slot, "MIGRATING", self._target.client.cluster("MYID"))

    def migrate(self, *keys):
        self._source.client.migrate("127.0.0.1", self._target.port, list(keys), 0, 5000)

    def finish(self):
        for node in dict.fromkeys([self._target, self._source, *self._nodes]):
            node.client.cluster("SETSLOT", self._slot, "NODE", self._target.client.cluster("MYID"))


def test_a_shard_serves_at_each_step_of_its_move(redis_program, tmp_path, monkeypatch):
    monkeypatch.setattr(router, "TIMEOUT", 0.2)
    with servers.cluster(tmp_path, "--appendfsync", "everysec", program=redis_program) as nodes:
        store, shard = open_store(nodes[2].url, "exam"), SHARDS[0]

        def commit(session, length, due):
            return store.commit([Commit(session, length, b"x", b"note", due, 1)])[0].applied

        assert store.publish(0, b"snapshot", b"version")
        move = Move(shard, nodes, 0, 1)
        assert commit("01", 0, 1.0)  # the shard's first
        assert commit("00", 0, None) and commit("01", 1, 1.0)
        move.migrate(shard.sessions)
        assert store.load(["01"]) == [b"xx"]
        with pytest.raises(StoreUnavailableError):  # its keys are on two nodes
            commit("01", 2, 1.0)
        move.migrate(shard.state, shard.due, shard.change_log)
        assert commit("01", 2, None)
        assert commit("02", 0, 1.0)
        store.probe()
        move.finish()
        assert commit("02", 1, 1.0)
        assert (store.load(["01", "02"]), store.count(CHANGE_LOGS[0])) == ([b"xxx", b"xx"], 6)
        store.trim(CHANGE_LOGS[0], 6)
        Move(shard, nodes, 1, 0)
        assert commit("02", 2, None) and commit("03", 0, 1.0)
        contents = store.dump()
        assert sorted(store.sessions()) == sorted(contents.sessions) == ["00", "01", "02", "03"]
        assert (contents.due, store.overdue(1e18, 9)) == ({"03": 1.0}, ["03"])
        assert [contents.series[feed] for feed in CHANGE_LOGS[:2]] == [(6, [b"note"] * 2), (0, [])]

        store, shard = open_store(nodes[0].url, "unpublished"), keys_of("unpublished")[1][1]  # so it has no padding
        assert commit("11", 0, None)
        Move(shard, nodes, 0, 1).migrate(*shard[1:])
        assert commit("12", 0, 1.0) and store.load(["11", "12"]) == [b"x", b"x"]


def test_a_batch_that_is_redirected_reports_all_that_it_did(real_redis, tmp_path, monkeypatch):
    with records.opened() as reference:
        records.fill(reference, range(30))
        item = records.first_item()
        expected = Operations(reference).drop(item)
    with servers.cluster(tmp_path, "--appendfsync", "everysec") as nodes, records.opened(nodes[0].url) as exam:
        records.fill(exam, range(30))
        replace = exam._store.replace

        def replace_after_a_move(replacements: list[Replacement]):
            monkeypatch.undo()
            for shard in SHARDS[-3:]:
                move = Move(shard, nodes, 2, 0)
                move.migrate(*shard[1:])
                move.finish()
            return replace(replacements)

        monkeypatch.setattr(exam._store, "replace", replace_after_a_move)
        changes = Operations(exam).drop(item)
    assert any(change.session[0] in "def" for change in expected)
    assert changes == expected
