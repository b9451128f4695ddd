"""Whose clock counts, what counts as an examinee's absence, and reopening a session that expired."""

import time

import pytest
import records
from exams import bank, opened
from hosting import Clock
from servers import eventually

import tempocat
from tempocat import ConflictError, Operations, StoreUnavailableError
from tempocat.engine.live import clock as store_clock

ITEMS = bank(40)
HOUR = 3600.0
DAY = 24 * HOUR


class SkewedTime:
    """The `time` module of a machine whose clock is wrong."""

    def __init__(self, seconds):
        self.time, self.monotonic = lambda: time.time() + seconds, time.monotonic


@pytest.mark.parametrize("skew", [25 * HOUR, -45.0])
@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_worker_takes_its_time_from_the_store(shared_address, monkeypatch, skew, from_the_start):
    with opened(ITEMS, shared_address) as right:
        early = right.start("early")
        if from_the_start:
            monkeypatch.setattr(store_clock, "time", SkewedTime(skew))
        with opened(ITEMS, shared_address) as wrong:
            monkeypatch.setattr(store_clock, "time", SkewedTime(skew))
            wrong.tend()
            before, step, after = time.time(), wrong.start("late"), time.time()
            assert before - 1 < step.deadline - 30 < after + 1
            assert wrong.resume(early.session) == early


def test_a_store_whose_clock_jumps_ahead_expires_nothing(sqlite_path, monkeypatch):
    with opened(ITEMS, sqlite_path) as manager:
        step = manager.start("ann")
        monkeypatch.setattr(manager._store, "now", lambda: time.time() + 25 * HOUR)
        manager.tend()
        assert manager.resume(step.session) == step


def test_a_given_clock_that_is_ahead_of_the_other_workers_expires_nothing(shared_address):
    with opened(ITEMS, shared_address) as right:
        step = right.start("ann")
        with opened(ITEMS, shared_address, clock=lambda: time.time() + 25 * HOUR) as wrong:
            for manager in (wrong, right, wrong):
                manager.tend()
                assert manager.resume(step.session) == step


def test_only_the_time_in_service_counts_as_absence(shared_address):
    clock = Clock()
    with opened(ITEMS, shared_address, clock=clock) as manager:
        back, gone = manager.start("back"), manager.start("gone")
        clock.now += 10 * HOUR
    clock.now += 3 * DAY
    with opened(ITEMS, shared_address, clock=clock) as manager:
        clock.now += 14 * HOUR - 1
        manager.tend()
        assert manager.resume(gone.session) == gone
        assert manager.respond(back.session, back.item.id, True, 9.0).answered == 1
        clock.now += 1
        manager.tend()
        assert manager._store.overdue(clock.now + 9 * DAY, 10) == [back.session]
        assert manager.result(gone.session).stop_reason == "expired"


def test_an_outage_of_the_store_under_a_running_worker_is_no_absence(redis_server):
    clock = Clock()
    with opened(ITEMS, redis_server.url, clock=clock) as manager:
        step = manager.start("ann")
        redis_server.kill()
        with pytest.raises(StoreUnavailableError):
            manager.respond(step.session, step.item.id, True, 9.0)
        clock.now += 2 * DAY
        redis_server.start()
        manager.tend()
        assert manager.respond(step.session, step.item.id, True, 9.0).answered == 1


def test_the_background_thread_waits_out_an_outage_and_then_expires(redis_server):
    with opened(ITEMS, redis_server.url, background=True, sessions={"expire_after": 1.5}) as manager:
        step = manager.start("ann")
        redis_server.kill()
        time.sleep(1.6)
        back = time.time()
        redis_server.start()
        eventually(lambda: not manager._store.overdue(back + DAY, 1), passing=(StoreUnavailableError,))
        assert manager.result(step.session).finished_at > back + 0.5


def test_a_restored_backup_keeps_its_open_sessions(tmp_path):
    clock = Clock()
    with records.opened(clock=clock) as manager:
        step = records.go_on(manager, "ann", 2)
        Operations(manager).backup(tmp_path / "backup")
    clock.now += 7 * DAY
    Operations.restore(records.EXAM, tmp_path / "backup", tmp_path / "copy")
    with records.opened(tmp_path / "copy", clock=clock) as manager:
        manager.tend()
        assert manager.resume(step.session) == step


@pytest.mark.parametrize("folded_between", [True, False])
def test_a_reopened_session_goes_on_and_replays(shared_address, tmp_path, folded_between):
    clock = Clock()
    with records.opened(shared_address, clock=clock) as manager:
        records.fill(manager, range(4))
        for answers in (2, 0, 1):
            step, left = records.go_on(manager, "ann", answers), records.go_on(manager, f"left-{answers}", 1)
            clock.now += DAY
            assert manager.result(step.session).stop_reason == manager.result(left.session).stop_reason == "expired"
            if folded_between:
                manager.tend()
            assert manager.reopen(step.session) == manager.reopen(step.session) == step
        manager.reopen(left.session)
        result = manager.result(records.go_on(manager, "ann").session)
        with pytest.raises(ConflictError, match="did not expire"):
            manager.reopen(step.session)
        manager.tend()
        answers = sum(len(each.responses) for each in Operations(manager).log.results())
        assert sum(item.responses for item in manager.items()) == answers
        Operations(manager).export_responses(tmp_path / "responses.csv")
        Operations(manager).backup(tmp_path / "backup")
    with records.opened() as twin:
        unbroken = twin.result(records.go_on(twin, "ann").session)
    assert (result.stop_reason, result.score) == ("max_items", unbroken.score)
    for log in ("responses.csv", "backup"):
        assert "replays exactly" in " ".join(tempocat.replay(records.EXAM, tmp_path / log).findings)


def test_a_reopened_session_has_its_whole_time_again():
    clock = Clock()
    manager = opened(ITEMS, clock=clock)
    step = manager.start("ann")
    clock.now += 5 * DAY
    manager.reopen(step.session)
    clock.now += DAY - 1
    assert manager.resume(step.session) == step
    clock.now += 1
    assert manager.result(step.session).stop_reason == "expired"


def test_the_command_reopens(tmp_path, cli):
    (tmp_path / "items.csv").write_text("item,discrimination,difficulty\na,1,0\nb,1,1\nc,1,2\n")
    (config := tmp_path / "exam.toml").write_text('bank = "items.csv"')
    with tempocat.SessionManager.open(config, background=False, clock=(clock := Clock())) as manager:
        step = manager.start("ann")
        clock.now += DAY
        manager.tend()
        assert manager.result(step.session).stop_reason == "expired"
    assert cli("reopen", config, step.session).returncode == 0
    with tempocat.SessionManager.open(config, background=False) as manager:
        assert manager.resume(step.session) == step
