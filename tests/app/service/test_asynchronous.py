import asyncio
import inspect
import threading

import pytest
from exams import bank, exam, opened

from tempocat import AsyncSessionManager, ConflictError, InvalidResponseError, SessionManager, UnknownSessionError


def test_it_has_every_call_of_the_manager_with_the_same_arguments():
    for name, method in inspect.getmembers(SessionManager, inspect.isfunction):
        if not name.startswith("_") and name not in ("amend", "respond_at_once"):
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
    step, commit = manager.start("ada"), manager.store.commit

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

    monkeypatch.setattr(manager.store, "commit", slow)
    asyncio.run(run())
