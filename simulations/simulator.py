"""Generated examinees through the engine's own core and ledger, without a store."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from math import inf

import numpy as np

from tempocat.bank.items import Item, declares_time
from tempocat.bank.models import parameters
from tempocat.bank.pool import Tables
from tempocat.compiled import Floats, Record, Records, aligned_zeros, inline_kernel, kernel
from tempocat.engine.cat.core import choose, conclude, record, sit
from tempocat.engine.cat.draws import SESSION_SEED, derive
from tempocat.engine.cat.policy import Guide, Plan
from tempocat.engine.cat.rules import RANDOM_FORM, Course
from tempocat.engine.cat.state import (
    EXPIRED,
    FREE,
    RUNNING,
    SESSION,
    STEP,
    UNANSWERED,
    Desk,
    Finished,
    Steering,
    Traffic,
)
from tempocat.engine.config.schema import Exam
from tempocat.engine.statistics.totals import Ledger
from tempocat.engine.versions.history import Catalogue, Version
from tempocat.simulations.examinees import answer

STEERED_BATCH = 8
"""Examinees between two rounds of the ledger, about as in a live test, where others' responses steer a choice."""
_PLAIN_BATCH, _SLOW_BATCH = 1024, 32
_LAG = 200
"""While more items queue for pretesting, finished ones may wait one part in this of the stream so far to be published.

They give up their turns at once, so routing is the same, and a million examinees make a thousand versions, not 20,000.
"""
_NOBODY = Finished.joined([])


class Simulator:
    """`truth` gives each of the exam's items its true parameters, in the same order.

    Examinees with an `arrival` overlap: what a session is served counts from its start, and what it answers from its
    end, or from its expiry if the examinee walked out. With `watching` the ledger raises alarms.
    """

    def __init__(self, exam: Exam, truth: Sequence[Item], batch: int = STEERED_BATCH, watching: bool = False) -> None:
        first = Version("The bank as given.", exam.items, config=exam.config, time_declared=declares_time(exam.items))
        self.catalogue = Catalogue(first)
        self.ledger, self._config = Ledger(self.catalogue, watching), exam.config
        self.version = 0
        """The bank version that the latest batch was tested on."""
        self._truth, self._batch = parameters(truth), batch
        self._open: list[tuple[float, int, bytes, bytes]] = []
        """A heap of the sessions that have not closed: when each will, its seed, its row and its steps."""
        self._tables, self._queue, self._next_proposal = self.catalogue.pool.rank(), False, 0
        self._learn(_NOBODY, _NOBODY)

    def run(self, examinees: Records) -> Iterator[Finished]:
        """Test `EXAMINEE` rows in order, and yield their sessions a batch at a time."""
        done = 0
        while done < len(examinees):
            self.version = self._steering.versions - 1
            guide = self.catalogue.guide(self.version, self.version + 1)
            steered = self._is_steered()
            batch = examinees[done : done + (self._steered_batch() if steered else self._plain_batch(guide))]
            finished = closed = self._test(batch, guide)
            done += len(batch)
            if batch["arrival"][-1] and (steered or self._open):
                self._hold(finished, batch["arrival"])
                closed = self._closed_by(examinees["arrival"][min(done, len(examinees) - 1)] if steered else inf)
            if done == len(examinees):
                self._next_proposal = 0
            self._learn(finished, closed)
            yield finished

    def drain(self) -> None:
        """Let the sessions that are still open close, and publish all that follows."""
        self._next_proposal = 0
        self._learn(_NOBODY, self._closed_by(inf))

    def _is_steered(self) -> bool:
        """Whether one examinee's responses bear on the next one's items."""
        steering = self._steering
        if len(steering.candidates) or len(steering.eligibility) or self._config.monitor.withdraw:
            return True
        return bool(self._config.pretest.per_session and len(self.ledger.trials.taken()))

    def _steered_batch(self) -> int:
        """A large batch would heap responses on the last few pretest items."""
        last_few = not self._queue and len(self.ledger.trials.taken())
        return min(self._batch, STEERED_BATCH) if last_few else self._batch

    def _plain_batch(self, guide: Guide) -> int:
        """As many as can go before the ledger may have something to say."""
        review, cold = self.ledger.review, guide.course.rules["rule"][0] == RANDOM_FORM
        most = _PLAIN_BATCH if guide.compiled else _SLOW_BATCH
        return min(most, review.next_at - review.closed) if cold or self._config.time.weight == "learn" else most

    def _test(self, examinees: Records, guide: Guide) -> Finished:
        config, tables = self._config, self._tables
        sessions = np.zeros(len(examinees), SESSION)
        sessions["prior_mean"], sessions["prior_sd"], sessions["timed"] = config.prior.mean, config.prior.sd, True
        steps = np.empty(len(examinees) * (config.stop.max_items + config.pretest.per_session) + 1, STEP)
        if not guide.compiled:
            self._test_step_by_step(examinees, guide, sessions, steps)
            return Finished(sessions, steps[: sessions["length"].sum()])
        desk, end, stride = guide.desk(tables), 0, 1 if guide.reestimates else len(examinees)
        desk = desk._replace(grid=aligned_zeros(desk.grid.shape, desk.grid.dtype))
        for first in range(0, len(examinees), stride):
            some = examinees[first : first + stride], sessions[first : first + stride]
            end = _test(*some, self._truth, config.seed, steps, end, desk, guide.course, tables, self._steering)
            if guide.reestimates:
                guide.reestimate(sessions[first], desk.responses[: sessions["scored"][first]], tables)
        return Finished(sessions, steps[:end])

    def _test_step_by_step(self, examinees: Records, guide: Guide, sessions: Records, steps: Records) -> None:
        """As the live manager does it, for rules that need Python."""
        first = 0
        for number, examinee in enumerate(examinees):
            session, end, plan = sessions[number : number + 1], first, Plan()
            session["seed"], session["first"] = derive(self._config.seed, SESSION_SEED, examinee["key"]), first
            while True:
                desk = guide.desk(self._tables)
                plan = guide.advance(session, steps[first : end + 1], desk, self._tables, self._steering, plan)
                if session["stop"][0] != RUNNING:
                    break
                if not _answer(examinee, session[0], self._truth, steps[end], self._tables):
                    session["stop"] = EXPIRED
                end += 1
            first = end

    def _hold(self, finished: Finished, arrivals: Floats) -> None:
        sessions, steps = finished
        ends = arrivals + sessions["elapsed"] + self._config.sessions.expire_after * (sessions["stop"] == EXPIRED)
        for number, (seed, first, length) in enumerate(sessions[["seed", "first", "length"]].tolist()):
            own = sessions[number : number + 1].tobytes(), steps[first : first + length].tobytes()
            heappush(self._open, (float(ends[number]), seed, *own))

    def _closed_by(self, now: float) -> Finished:
        sessions, steps = bytearray(), bytearray()
        while self._open and self._open[0][0] <= now:
            _, _, session, own = heappop(self._open)
            sessions += session
            steps += own
        return Finished(np.frombuffer(sessions, SESSION), np.frombuffer(steps, STEP)).renumbered()

    def _learn(self, started: Finished, closed: Finished) -> None:
        """A round of the ledger, and another on any version that it publishes, as the live upkeep does."""
        while True:
            answered = closed.steps["revision"][closed.steps["answer"] != UNANSWERED]
            traffic = Traffic(len(started.sessions), started.steps["revision"], started.steps["side"], answered)
            self.ledger.fold(len(self.catalogue.versions), traffic, closed)
            if (version := self._proposal()) is None:
                break
            self.catalogue.apply(version)
            self._tables, started, closed = self.catalogue.pool.rank(), _NOBODY, _NOBODY
        self._steering = self.ledger.steering(len(self.catalogue.versions))
        self._queue = len(self._steering.candidates) >= self._config.pretest.at_a_time

    def _proposal(self) -> Version | None:
        ledger = self.ledger
        urgent = ledger.review.due is not None or self._config.monitor.withdraw or self._batch < STEERED_BATCH
        if self._queue and ledger.started < self._next_proposal and not urgent:
            return None
        self._next_proposal = ledger.started + ledger.started // _LAG
        return ledger.proposal()


@inline_kernel
def _answer(examinee: Record, session: Record, truth: Records, step: Record, tables: Tables) -> bool:
    """False if the examinee walks out instead."""
    if session.scored + 1 == examinee.leaves_at:
        return False
    number = tables.entries[step.revision].item
    step.answer, step.seconds, step.spent = answer(examinee, truth[number], number)
    return True


@kernel
def _test(
    examinees: Records,
    sessions: Records,
    truth: Records,
    seed: int,
    steps: Records,
    end: int,
    desk: Desk,
    course: Course,
    tables: Tables,
    steering: Steering,
) -> int:
    """Fill `steps` from `end` on, and return their new end."""
    for number in range(len(examinees)):
        examinee, session = examinees[number], sessions[number]
        session.seed, session.first = derive(seed, SESSION_SEED, examinee.key), end
        sit(session, desk, course, tables)
        while session.stop == RUNNING:
            choose(session, steps[end], desk, course, tables, steering, np.bool_(True), np.bool_(False))
            if session.stop != RUNNING:
                break
            if not _answer(examinee, session, truth, steps[end], tables):
                session.stop = EXPIRED
            record(session, steps[end], desk, course, tables)
            end += 1
        conclude(session, desk, course, tables)
        for position in range(session.first, end):
            desk.marks[tables.entries[steps[position].revision].item] = FREE
    return end
