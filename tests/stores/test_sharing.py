"""Several tests, processes and forks on one file or one Redis, and processes that die."""

import itertools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import eventually

from tempocat.errors import StoreUnavailableError
from tempocat.stores import open_store
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, Commit, Span

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
SESSION = "a1"


def append(store, event):
    """Add four bytes to the session, and the same to the feed, exactly once, whatever others do meanwhile."""
    while event not in (seen := events(store)):
        if store.commit([Commit(SESSION, 4 * len(seen), event, event, None, 0)])[0].applied:
            return


def events(store):
    log = store.load([SESSION])[0] or b""
    return [log[start : start + 4] for start in range(0, len(log), 4)]


def notes(store):
    return store.read([Span(CHANGE_LOGS[10], 0, 10**6)])[0]


def share_of(worker, size=15):
    return [b"%d-%02d" % (worker, number) for number in range(size)]


def in_processes(work, count):
    barrier = FORK.Barrier(count)
    workers = [FORK.Process(target=lambda n: (barrier.wait(), work(n)), args=(number,)) for number in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * count


def test_a_name_is_only_text(shared_address):
    names = ["a", "A", "a:b", "a}:{b", "{}", "*", "a?[x]", "a'; --", "prüfung 1", "sessions:a", "1", "01", ""]
    stores = {name: open_store(shared_address, name) for name in names}
    for name, store in stores.items():
        text = f"<{name}>".encode()
        assert store.commit([Commit(SESSION, 0, text, text, 1.0, 0)])[0] == (True, 0)
        assert store.publish(0, text, text) and store.put("blob", text, replace=False) and store.lease(name, 60)
    for name, store in stores.items():
        text = f"<{name}>".encode()
        contents = store.dump()
        assert (contents.sessions, contents.blobs) == ({SESSION: text}, {"blob": text})
        assert contents.series[SNAPSHOTS].entries == notes(store) == [text]


def test_processes_that_all_create_the_store_and_race_lose_nothing(shared_address):
    def work(worker):
        store = open_store(shared_address, "exam")
        for event in share_of(worker, 5):
            append(store, event)

    in_processes(work, 8)
    store = open_store(shared_address, "exam")
    assert sorted(events(store)) == [event for worker in range(8) for event in share_of(worker, 5)]
    assert notes(store) == events(store)


def test_forked_children_can_use_their_parents_store(shared_address):
    store = open_store(shared_address, "exam")
    append(store, b"0-00")
    in_processes(lambda worker: [append(store, event) for event in share_of(worker)], 3)
    assert sorted(events(store)) == [*share_of(0), *share_of(1), *share_of(2)]
    assert notes(store) == events(store)


def test_a_killed_worker_leaves_whole_commits_and_all_that_were_acknowledged(shared_address):
    acknowledged = FORK.RawValue("i", 0)

    def work():
        store = open_store(shared_address, "exam")
        for number in itertools.count():
            append(store, number.to_bytes(4))
            acknowledged.value = number + 1

    worker = FORK.Process(target=work, daemon=True)
    worker.start()
    eventually(lambda: acknowledged.value > 20)
    worker.kill()
    worker.join()
    contents = open_store(shared_address, "exam").dump()
    landed = contents.series[CHANGE_LOGS[10]].entries
    assert len(landed) - acknowledged.value in (0, 1)
    assert contents.sessions[SESSION] == b"".join(landed) == b"".join(n.to_bytes(4) for n in range(len(landed)))


def test_a_redis_killed_under_load_loses_and_doubles_nothing(redis_server):
    store = open_store(redis_server.url, "exam")

    def work(worker):
        for event in share_of(worker, 60):
            eventually(lambda event=event: append(store, event) is None, passing=[StoreUnavailableError])

    with ThreadPoolExecutor(4) as pool:
        workers = pool.map(work, range(4))
        for reached in (20, 100):
            eventually(lambda reached=reached: len(events(store)) >= reached)
            redis_server.kill()
            with pytest.raises(StoreUnavailableError):
                events(store)
            redis_server.start()
        list(workers)
    assert sorted(events(store)) == [event for worker in range(4) for event in share_of(worker, 60)]
    assert notes(store) == events(store)
