"""A copy of a test has its scores and item state, and goes on as the original would."""

import sqlite3
from contextlib import closing

import pytest
import records
from records import EXAM, fill, go_on

from tempocat import Operations, StoreError
from tempocat.engine.operations import Log


def state(exam):
    return list(Operations(exam).log.results()), exam.items()


def still():
    return 1e9


def test_a_test_is_the_same_after_moving_to_redis_and_restoring_from_there(sqlite_path, redis_url, tmp_path):
    twin = records.opened(clock=still)
    with records.opened(sqlite_path, clock=still) as exam:
        for each in exam, twin:
            fill(each), go_on(each, "slow", 2), Operations(each).drop("i1")
    assert Operations.move(EXAM, sqlite_path, redis_url) == 21
    with records.opened(redis_url, clock=still) as exam:
        for each in exam, twin:
            fill(each, range(20, 25)), go_on(each, "slow", 2)
        assert state(exam) == state(twin)
        exam.tend(), twin.tend()
        assert Operations(exam).backup(tmp_path / "backup") == 26
    assert Operations.restore(EXAM, tmp_path / "backup", tmp_path / "restored") == 26
    with records.opened(tmp_path / "restored", clock=still) as exam:
        assert go_on(exam, "slow") == go_on(twin, "slow")
        assert state(exam) == state(twin)


@pytest.mark.parametrize("source", ["sqlite_path", "redis_url", "redis_cluster"])
def test_workers_on_the_old_store_acknowledge_nothing_after_a_move(request, source, tmp_path):
    address = request.getfixturevalue(source)
    address = address[0].url if source == "redis_cluster" else address
    with records.opened(address) as worker:
        step = go_on(worker, "slow", 2)
        Operations.move(EXAM, address, tmp_path / "new")
        assert Operations.move(EXAM, address, tmp_path / "new") == 1
        for call in (
            lambda: worker.respond(step.session, step.item.id, True),
            lambda: worker.start("late"),
            lambda: records.opened(address),
        ):
            with pytest.raises(StoreError, match="has been moved"):
                call()
    with records.opened(tmp_path / "new") as exam:
        assert exam.resume(step.session) == step


def test_a_backup_taken_while_the_test_runs_counts_every_later_response(redis_url, tmp_path, monkeypatch):
    with records.opened(redis_url) as exam:
        fill(exam, range(5))
        early = exam._store.dump()
        fill(exam, range(5, 10)), exam.tend()
        published = {name: exam._store.dump().series[name] for name in ("snapshots", "versions")}
        monkeypatch.setattr(exam._store, "dump", lambda: early._replace(series=early.series | published))
        Operations(exam).backup(tmp_path / "backup")
    Operations.restore(EXAM, tmp_path / "backup", tmp_path / "restored")
    with records.opened(tmp_path / "restored") as exam:
        fill(exam, range(5, 12))
        assert sum(item.responses for item in exam.items()) == 12 * 7


def test_a_restored_test_has_an_archive_of_its_own(sqlite_path, tmp_path):
    with records.opened(sqlite_path) as exam:
        fill(exam, range(5))
        Operations(exam).archive(tmp_path / "archive")
        fill(exam, range(5, 8))
        Operations(exam).backup(tmp_path / "backup")
        expected = state(exam)
        with pytest.raises(StoreError, match="name a new one"):
            Operations.restore(EXAM, tmp_path / "backup", tmp_path / "copy")
        Operations.restore(EXAM, tmp_path / "backup", tmp_path / "copy", tmp_path / "its archive")
        with records.opened(tmp_path / "copy") as copy:
            assert state(copy) == expected
            assert Operations(copy).erase("person-0") == 1
        assert state(exam) == expected
    (tmp_path / "archive").unlink()
    with Log.open(EXAM, tmp_path / "backup") as log:
        assert list(log.results()) == expected[0]


def test_nothing_is_overwritten_and_nothing_damaged_is_restored(sqlite_path, tmp_path):
    backup, other = tmp_path / "backup", tmp_path / "other"
    records.opened(other).close()
    with records.opened(sqlite_path) as exam:
        fill(exam, range(3))
        Operations(exam).backup(backup)
        assert backup.stat().st_mode & 0o077 == 0
        for message, call in [
            ("exists", lambda: Operations(exam).backup(sqlite_path)),
            ("already holds", lambda: Operations.restore(EXAM, backup, other)),
            ("already holds", lambda: Operations.move(EXAM, sqlite_path, other)),
            ("already holds", lambda: Operations.move(EXAM, sqlite_path, sqlite_path)),
            ("keep nothing", lambda: Operations.move(EXAM, sqlite_path, "memory")),
            ("not its live store", lambda: Operations.move(EXAM, backup, tmp_path / "new")),
            ("not a backup", lambda: Operations.restore(EXAM, other, tmp_path / "new")),
            ("no store", lambda: Operations.restore(EXAM, tmp_path / "absent", tmp_path / "new")),
            ("no test can run on its backup", lambda: records.opened(backup)),
        ]:
            with pytest.raises(StoreError, match=message):
                call()
        assert go_on(exam, "still running").item is None
    with closing(sqlite3.connect(backup)) as db, db:
        db.execute("DELETE FROM sessions WHERE rowid = 1")
    with pytest.raises(StoreError, match="damaged"):
        Operations.restore(EXAM, backup, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_test_moves_from_tls_to_sentinel(redis_tls_url, redis_sentinel):
    with records.opened(redis_tls_url) as exam:
        results = fill(exam, range(2))
    Operations.move(EXAM, redis_tls_url, redis_sentinel[0])
    with records.opened(redis_sentinel[0]) as exam:
        assert fill(exam, range(2)) == results
