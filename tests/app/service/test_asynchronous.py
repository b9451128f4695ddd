import asyncio
import inspect
import threading

import pytest
from exams import bank, exam, opened

from tempocat import (
    AsyncSessionManager,
    ConflictError,
    InvalidResponseError,
    SessionManager,
    StoreUnavailableError,
    UnknownSessionError,
)


def test_it_has_every_call_of_the_manager_with_the_same_arguments():
    for name, method in inspect.getmembers(SessionManager, inspect.isfunction):
        if not name.startswith("_") and name not in ("amend", "statistics", "shared_values", "store_access"):
            twin = getattr(AsyncSessionManager, name)
            assert inspect.iscoroutinefunction(twin) and inspect.signature(twin) == inspect.signature(method), name


def test_examinees_at_once_get_what_they_would_one_by_one(store_address):
    """Every answer is sent twice at the same moment, beside one that is impossible and one for no session."""
    items, people = bank(60), [f"p{number}" for number in range(80)]

    async def take(manager, person):
        step = await manager.start(person)
        while step.item:
            sent = step.session, step.item.id, step.item.id[-1] < person[-1], 9.0
            others = [(step.session, step.item.id, 7), ("x", "i1", True)]
            calls = (manager.respond(*each) for each in (sent, sent, *others))
            step, again, impossible, unknown = await asyncio.gather(*calls, return_exceptions=True)
            assert step == again and (type(impossible), type(unknown)) == (InvalidResponseError, UnknownSessionError)
        return step.ability

    async def run():
        async with await AsyncSessionManager.open(exam(items, stop={"max_items": 4}), store_address) as manager:
            abilities = await asyncio.gather(*(take(manager, person) for person in people))
            return abilities, sum(item.responses for item in await manager.items())

    def alone(manager, person):
        step = manager.start(person)
        while step.item:
            step = manager.respond(step.session, step.item.id, step.item.id[-1] < person[-1], 9.0)
        return step.ability

    with opened(items, stop={"max_items": 4}) as manager:
        assert asyncio.run(run()) == ([alone(manager, person) for person in people], 320)


def test_the_loop_runs_while_the_store_waits_and_a_cancelled_answer_counts_once(monkeypatch):
    entered, released, manager = threading.Event(), threading.Event(), opened(bank(10))
    step, commit = manager.start("ada"), manager._store.commit

    def slow(request):
        entered.set()
        assert released.wait(30)
        return commit(request)

    async def run():
        async with AsyncSessionManager(manager) as wrapped:
            call = asyncio.create_task(wrapped.respond(step.session, step.item.id, True, 5.0))
            while not entered.is_set():
                await asyncio.sleep(0.001)
            call.cancel()
            released.set()
            assert (await wrapped.respond(step.session, step.item.id, True, 5.0)).answered == 1
            with pytest.raises(ConflictError):
                await wrapped.respond(step.session, step.item.id, False, 5.0)

    monkeypatch.setattr(manager._store, "commit", slow)
    asyncio.run(run())


def test_an_outage_in_the_middle_of_a_batch_loses_and_doubles_nothing(redis_server, monkeypatch):
    manager = opened(bank(10), redis_server.url)
    steps, commit = [manager.start(f"p{number}") for number in range(8)], manager._store.commit

    def cut_off(commits):
        assert len(commits) == 8
        commit(commits[:3])
        redis_server.kill()
        return commit(commits[3:])

    def answer_all(wrapped):
        return asyncio.gather(
            *(wrapped.respond(s.session, s.item.id, True, 5.0) for s in steps), return_exceptions=True
        )

    async def run():
        async with AsyncSessionManager(manager) as wrapped:
            with monkeypatch.context() as patch:
                patch.setattr(manager._store, "commit", cut_off)
                assert {type(outcome) for outcome in await answer_all(wrapped)} == {StoreUnavailableError}
            redis_server.start()
            assert [step.answered for step in await answer_all(wrapped)] == [1] * 8
            assert sum(item.responses for item in await wrapped.items()) == 8

    asyncio.run(run())


def test_answers_together_on_a_cluster_see_what_another_worker_did(redis_cluster):
    with opened(bank(30), redis_cluster[0].url) as one, opened(bank(30), redis_cluster[0].url) as other:
        first = [one.start(f"p{number}") for number in range(24)]
        steps = [other.respond(step.session, step.item.id, True, 5.0) for step in first[:12]] + first[12:]
        other.withdraw(withdrawn := first[0].item.id)

        async def run():
            async with AsyncSessionManager(one) as wrapped:
                return await asyncio.gather(*(wrapped.respond(s.session, s.item.id, False, 5.0) for s in steps))

        after = asyncio.run(run())
        assert after == [other.resume(step.session) for step in steps]
        for step in steps[12:]:
            [response] = other.result(step.session).responses
            assert response.scored == (response.item != withdrawn)
