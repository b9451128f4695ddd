"""The life of a session: starting, repeating, resuming, expiring, and what is refused."""

from dataclasses import replace

import numpy as np
import pytest
from exams import bank, by_id, exam, opened, take

from tempocat import (
    ConflictError,
    DataError,
    InvalidResponseError,
    SessionManager,
    StoreError,
    StoreUnavailableError,
    UnknownItemError,
    UnknownSessionError,
)

ITEMS = bank(40)


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def test_starting_twice_is_one_session_and_a_new_attempt_is_another(store_address):
    with opened(ITEMS, store_address) as manager:
        first = manager.start("p")
        assert manager.start("p") == first
        second = manager.respond(first.session, first.item.id, True, 5.0)
        assert manager.start("p") == manager.resume(first.session) == second
        assert manager.start("p", attempt=2).session != first.session


def test_every_earlier_answer_sent_again_gets_its_first_reply_and_counts_once(store_address):
    with opened(ITEMS, store_address, stop={"max_items": 5}) as manager:
        steps = [manager.start("p")]
        while steps[-1].item:
            steps.append(manager.respond(steps[-1].session, steps[-1].item.id, True, 5.0))
        result = manager.result(steps[0].session)
        assert [manager.respond(step.session, step.item.id, True, 5.0) for step in steps[:-1]] == steps[1:]
        assert manager.result(steps[0].session) == result
        assert sum(item.responses for item in manager.items()) == 5


@pytest.mark.parametrize("other", [(False, 5.0), (True, 6.0), (None, 5.0), (True, None)])
def test_a_different_answer_to_an_answered_item_conflicts(other):
    manager = opened(ITEMS)
    first = manager.start("p")
    second = manager.respond(first.session, first.item.id, True, 5.0)
    with pytest.raises(ConflictError, match="already been answered"):
        manager.respond(first.session, first.item.id, *other)
    assert manager.resume(first.session) == second


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"correct": 6}, InvalidResponseError),
        ({"correct": 0.5}, InvalidResponseError),
        ({"correct": "false"}, InvalidResponseError),
        ({"seconds": -1.0}, InvalidResponseError),
        ({"seconds": float("nan")}, InvalidResponseError),
        ({"seconds": float("inf")}, InvalidResponseError),
        ({"seconds": "7"}, InvalidResponseError),
        ({"item": "nowhere"}, UnknownItemError),
        ({"item": None}, UnknownItemError),
        ({"item": "i39"}, ConflictError),
        ({"session": "nobody"}, UnknownSessionError),
        ({"session": "0" * 24 + "-1"}, UnknownSessionError),
        ({"session": None}, UnknownSessionError),
    ],
)
def test_a_bad_response_is_refused_and_changes_nothing(change, error):
    manager = opened(ITEMS)
    step = manager.start("p")
    before = manager._store.dump()
    with pytest.raises(error):
        manager.respond(**{"session": step.session, "item": step.item.id, "correct": True, "seconds": 3.0} | change)
    assert manager._store.dump() == before


@pytest.mark.parametrize(
    "bad", [{"person": ""}, {"person": 7}, {"attempt": 0}, {"prior": (0, 0)}, {"prior": 1}, {"extra_time": 0.5}]
)
def test_a_bad_start_names_the_argument(bad):
    with pytest.raises(DataError, match=next(iter(bad))):
        opened(ITEMS).start(**{"person": "p"} | bad)


def test_another_worker_resumes_with_the_same_item_and_deadline(shared_address):
    clock = Clock()
    with opened(ITEMS, shared_address, clock=clock) as manager:
        step = manager.start("p")
        clock.now += 4
        step = manager.respond(step.session, step.item.id, True, 4.0)
    clock.now += 10
    with opened(ITEMS, shared_address, clock=clock) as manager:
        assert manager.resume(step.session) == step
        assert step.deadline == 1034.0


def test_an_abandoned_session_expires_without_a_score():
    clock = Clock()
    manager = opened(ITEMS, clock=clock, sessions={"expire_after": 60})
    step = manager.start("p")
    clock.now += 59
    step = manager.respond(step.session, step.item.id, True, 4.0)
    clock.now += 59
    assert manager.resume(step.session) == step
    clock.now += 1
    manager.tend()
    assert manager._store.overdue(clock.now + 1e6, 10) == []
    result = manager.result(step.session)
    assert (result.stop_reason, result.validity, result.score) == ("expired", "incomplete", None)
    assert (result.ability, len(result.responses)) == (step.ability, 1)
    with pytest.raises(ConflictError, match="expired"):
        manager.respond(step.session, step.item.id, True, 4.0)


def test_extra_time_gives_the_result_of_the_same_pace_on_the_standard_clock():
    results = []
    for factor in (1.0, 2.0):
        manager = opened(ITEMS, clock=Clock())
        step = manager.start("p", extra_time=factor)
        while step.item:
            assert step.item.time_limit == 30 * factor
            step = manager.respond(step.session, step.item.id, step.answered % 3 > 0, (2 + step.answered) * factor)
        results.append(manager.result(step.session))
    assert results[0] == results[1]


def test_an_untimed_examinee_has_no_limit_and_is_scored_on_accuracy():
    manager, plain = opened(ITEMS), opened([replace(item, time_limit=None, model=None) for item in ITEMS])
    step, other = manager.start("p", untimed=True), plain.start("p")
    while step.item:
        assert step.item == other.item
        correct = step.answered % 2 == 0
        step = manager.respond(step.session, step.item.id, correct, 500.0)
        other = plain.respond(other.session, other.item.id, correct)
    assert step.ability == pytest.approx(other.ability)


def test_an_accommodation_cannot_be_ignored_in_silence():
    manager = opened(ITEMS)
    manager.start("p")
    with pytest.raises(ConflictError, match="extra_time"):
        manager.start("p", extra_time=1.5)


def test_a_retake_avoids_earlier_items_while_it_can():
    manager, generator = opened(ITEMS, stop={"max_items": 15}), np.random.default_rng(0)
    first, second, third = (
        {response.item for response in take(manager, "p", 0.0, by_id(ITEMS), generator, attempt=attempt).responses}
        for attempt in (1, 2, 3)
    )
    assert not first & second
    assert (len(third), len(first | second | third)) == (15, 40)


def test_a_withdrawn_item_leaves_running_sessions_and_its_answer_is_not_scored():
    manager = opened(ITEMS)
    answering, returning = manager.start("answering"), manager.start("returning")
    manager.withdraw(answering.item.id)
    after = manager.respond(answering.session, answering.item.id, True, 1.0)
    assert (after.ability, after.standard_error) == (0.0, 1.0)
    assert not manager.result(answering.session).responses[0].scored
    assert manager.resume(returning.session).item == after.item != answering.item


def test_an_unreachable_store_is_a_named_error(redis_server):
    redis_server.kill()
    with pytest.raises(StoreUnavailableError, match=str(redis_server.port)):
        opened(ITEMS, redis_server.url)


def test_joining_a_test_that_was_never_published(sqlite_path):
    opened(ITEMS, sqlite_path, name="another").close()
    with pytest.raises(StoreError, match="no test called 'exam'"):
        SessionManager.open(exam(ITEMS), sqlite_path, publish=False)
