"""A returning person's next attempt, their record, and when items return."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from learning import ITEMS, WEEK, finish, opened, weeks

from tempocat import DataError
from tempocat.engine.live.attempts import record_key


def test_next_is_the_open_attempt_or_a_new_one(clock, generator):
    with opened(clock, learners={}) as exam:
        first = exam.start("ann", "next")
        assert exam.start("ann", "next") == first == exam.start("ann", 1)
        finish(exam, first, 0, generator)
        assert exam.result(exam.start("ann", "next").session).attempt == 2
        exam.end(exam.session_of("ann", 2))
        exam.end(exam.start("ann", 40).session)
        assert exam.next_attempt("ann") == 41
        assert [each.attempt for each in exam.history("ann")] == [1, 2, 40]
        assert exam.history("nobody") == []
        with pytest.raises(DataError, match="attempt must be"):
            exam.start("ann", "last")


def test_an_abandoned_attempt_expires_and_can_be_reopened(clock, generator):
    with opened(clock) as exam:
        left = exam.start("ann", "next")
        clock.now += WEEK
        assert exam.result(exam.start("ann", "next").session).attempt == 2
        assert exam.result(left.session).stop_reason == "expired"
        finish(exam, exam.reopen(left.session), 2.0, generator)
        exam.end(exam.session_of("ann", 2))
        assert exam.start("ann", "next").ability > 1


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_workers_that_race_begin_one_attempt(kind, request, tmp_path, clock, generator):
    store = tmp_path / "store" if kind == "sqlite" else request.getfixturevalue("redis_url")
    with opened(clock, store) as one, opened(clock, store) as other, ThreadPoolExecutor(6) as pool:
        for attempt in range(1, 6):
            [step] = set(pool.map(lambda exam: exam.start("ann", "next"), [one, other] * 3))
            assert finish(one, step, 0, generator).attempt == attempt


def test_a_start_reads_as_much_after_many_attempts_as_after_few(clock, generator, monkeypatch):
    with opened(clock, stop={"max_items": 1}, learners={"track": True, "return_after": 4.5 * WEEK}) as exam:
        read, costs = [], []
        load = exam._store.load
        for _ in range(2):
            weeks(exam, clock, [0] * 60, generator)
            with monkeypatch.context() as patch:
                patch.setattr(exam._store, "load", lambda keys: read.extend(load(keys)) or load(keys))
                exam.start("ann", "next")
            costs.append((len(read), sum(map(len, filter(None, read)))))
            read.clear()
        assert costs[0][0] == costs[1][0] == 2
        assert costs[1][1] < 1.05 * costs[0][1]


def test_attempts_without_a_record_are_found(clock, generator):
    with opened(clock) as exam:
        results = weeks(exam, clock, [1] * 9, generator)
        with_record = exam._attempts.load("ann").record
        exam._store.remove([record_key("ann")])
        found = exam._attempts.load("ann").record
        assert (found.latest, found.summaries) == (9, with_record.summaries)
        assert len(found.seen) == sum(len(result.responses) for result in results)


@pytest.mark.parametrize(("after", "gap"), [(None, 6), (2.5 * WEEK, 3), (0, 1)])
def test_items_return_after_the_set_time(after, gap, clock, generator):
    with opened(clock, items=ITEMS[:60], learners={"return_after": after}) as exam:
        served = [{response.item for response in result.responses} for result in weeks(exam, clock, [1] * 6, generator)]
    assert min((j - i for j in range(6) for i in range(j) if served[i] & served[j]), default=6) == gap
