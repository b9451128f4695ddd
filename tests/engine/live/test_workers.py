"""Several workers on one store, racing and dying. No acknowledged response is lost or doubled."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from exams import bank, blanked, by_id, opened, reply
from servers import eventually

from tempocat import ConflictError, Item, StoreUnavailableError

NEW = bank(4, 1, prefix="new")
TRUTH = by_id(bank(60) + NEW)
LENGTH, PEOPLE = 10, 25


def join(address, background=True):
    settings = {"stop": {"max_items": LENGTH - 2}, "pretest": {"per_session": 2}, "time": {"weight": "fixed"}}
    return opened(bank(60) + blanked(NEW), address, background=background, **settings)


def retried(call, *arguments):
    return eventually(lambda: call(*arguments), passing=(StoreUnavailableError,))


def serve(manager, people, acknowledge=lambda person, item: None):
    """Every worker gives a person the same answer to an item, as retries of one request do."""
    for person in people:
        step = retried(manager.start, str(person))
        while step.item:
            generator = np.random.default_rng([person, list(TRUTH).index(step.item.id)])
            answer = reply(TRUTH[step.item.id], person / 10 - 1, generator)
            item, step = step.item.id, retried(manager.respond, step.session, step.item.id, *answer)
            acknowledge(person, item)


def check(manager, acknowledged=()):
    results = [manager.result(manager.start(str(person)).session) for person in range(PEOPLE)]
    stored = [(int(result.person), response.item) for result in results for response in result.responses]
    assert len(stored) == len(set(stored)) == PEOPLE * LENGTH
    assert set(acknowledged) <= set(stored)
    items = manager.items()
    assert [item.responses for item in items] == [sum(name == item.id for _, name in stored) for item in items]
    valid = sum(result.validity == "valid" for result in results)
    # Each valid session counts once, unless its answers look like those of someone who gave up.
    calibrating = sum(item.calibration_responses for item in items)
    assert calibrating in (2 * valid, 2 * valid - 2)
    with join("memory", background=False) as alone:
        serve(alone, range(PEOPLE))
        assert [alone.result(result.session).ability for result in results] == [result.ability for result in results]
        assert calibrating == sum(item.calibration_responses for item in alone.items())


def worker(address):
    """A process that prints each response as it is acknowledged, once it is told to go."""
    code = (
        "import sys, test_workers as t; m = t.join(sys.argv[1]); print(flush=True); input();"
        "t.serve(m, range(t.PEOPLE), lambda *response: print(*response, flush=True))"
    )
    paths = f"import sys; sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[2] / 'support')]};"
    return subprocess.Popen(
        [sys.executable, "-c", paths + code, address], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def test_racing_threads_send_the_same_answers(store_address):
    with join(store_address) as manager, ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: serve(manager, range(PEOPLE)), range(4)))
        check(manager)


def test_of_two_racing_different_answers_exactly_one_lands(shared_address):
    with join(shared_address) as first, join(shared_address) as second, ThreadPoolExecutor(2) as threads:
        for person in range(20):
            step, together = first.start(str(person)), threading.Barrier(2)

            def send(manager, correct, step=step, together=together):
                together.wait()
                return manager.respond(step.session, step.item.id, correct, 5.0)

            wrong, right = threads.submit(send, first, False), threads.submit(send, second, True)
            assert {type(wrong.exception()), type(right.exception())} == {ConflictError, type(None)}
            assert [response.correct for response in first.result(step.session).responses] == [not right.exception()]


def test_racing_processes_of_which_one_is_killed(shared_address):
    with worker(shared_address) as doomed, worker(shared_address) as survivor:
        for process in (doomed, survivor):
            process.stdout.readline()
        lines = []
        for process in (doomed, survivor):
            print(file=process.stdin, flush=True)
            lines += islice(doomed.stdout, 17)
        doomed.kill()
        lines += [*doomed.stdout, *survivor.stdout]
    assert survivor.returncode == 0
    with join(shared_address) as manager:
        check(manager, [(int(person), item) for person, item in map(str.split, lines)])


@pytest.mark.parametrize("lands", [False, True])
def test_a_worker_that_dies_on_either_side_of_its_commit(shared_address, monkeypatch, lands):
    with join(shared_address, background=False) as dying, join(shared_address) as manager:
        commit, commits = dying._store.commit, iter(range(14, -1, -1))

        def commit_until_death(request):
            if not next(commits):
                raise SystemExit(lands and commit(request))
            return commit(request)

        monkeypatch.setattr(dying._store, "commit", commit_until_death)
        with pytest.raises(SystemExit):
            serve(dying, range(PEOPLE))
        serve(manager, range(PEOPLE))
        check(manager)


def test_redis_is_killed_and_restarted_under_load(redis_server):
    acknowledged = []
    with join(redis_server.url) as manager, ThreadPoolExecutor(3) as threads:
        people = [range(first, PEOPLE, 3) for first in range(3)]
        jobs = [threads.submit(serve, manager, own, lambda *row: acknowledged.append(row)) for own in people]
        for count in (40, 120):
            eventually(lambda count=count: len(acknowledged) >= count)
            redis_server.kill()
            redis_server.start()
        for job in jobs:
            job.result()
    assert len(acknowledged) == len(set(acknowledged)) == PEOPLE * LENGTH
    with join(redis_server.url) as manager:
        check(manager, acknowledged)


def test_calibration_needs_no_call_from_the_host(sqlite_path):
    with join(sqlite_path) as manager:
        serve(manager, range(PEOPLE))
        assert eventually(lambda: manager.snapshot().snapshot.selection_state.candidates["progress"].min() > 0.03)


def test_a_lost_checkpoint_is_rebuilt_from_the_log(sqlite_path):
    with join(sqlite_path) as manager:
        serve(manager, range(PEOPLE))
        before = manager.items()
    with join(sqlite_path, background=False) as manager:
        manager._store.put("ledger", b"")
    with join(sqlite_path) as manager:
        assert manager.items() == before


def test_a_worker_does_not_go_on_from_answers_that_the_store_no_longer_has(shared_address):
    """The session is as long as the one that the worker remembers, and awaits the same item."""

    def first_answer(manager, correct):
        step = manager.start("ada", only=["i1", "i2"])
        return manager.respond(step.session, step.item.id, correct, 5.0)

    with opened(bank(9), shared_address) as one, opened(bank(9), shared_address) as other, opened(bank(9)) as alone:
        other._store.remove([first_answer(one, False).session])
        step = first_answer(other, True)
        first_answer(alone, True)
        assert len({manager.respond(step.session, step.item.id, True, 5.0) for manager in (one, alone)}) == 1


def test_an_idle_worker_sees_the_key_that_another_has_mended(sqlite_path):
    with opened([Item("q", 1, 0, attributes={"key": "B"})], sqlite_path) as idle:
        opened([Item("q", 1, 0, attributes={"key": "A"})], sqlite_path).close()
        assert idle.item("q").attributes["key"] == "A"
