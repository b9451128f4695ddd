"""Generated examinees through the engine's own core and ledger, without a store."""

from collections.abc import Iterator, Sequence

import numpy as np

from tempocat.bank.items import Item
from tempocat.bank.models import parameters
from tempocat.bank.pool import Tables
from tempocat.compiled import Record, Records, kernel
from tempocat.engine.catalogue import Catalogue, Version
from tempocat.engine.config import Exam
from tempocat.engine.core import choose, conclude, record, sit
from tempocat.engine.course import Course
from tempocat.engine.draws import SESSION_SEED, derive
from tempocat.engine.guide import Guide, Plan
from tempocat.engine.ledger import Ledger
from tempocat.engine.state import FREE, RUNNING, SESSION, STEP, Desk, Finished, Steering, Traffic
from tempocat.simulations.examinees import answer

STEERED_BATCH = 8
"""Examinees between two rounds of the ledger, about as in a live test, where others' responses steer a choice."""
_PLAIN_BATCH = 1024
_NOBODY = Finished.joined([])


class Simulator:
    """`truth` gives each of the exam's items its true parameters, in the same order."""

    def __init__(self, exam: Exam, truth: Sequence[Item], batch: int = STEERED_BATCH) -> None:
        self.catalogue = Catalogue(Version("The bank as given.", exam.items, config=exam.config))
        self.ledger, self._config = Ledger(self.catalogue), exam.config
        self._truth, self._batch = parameters(truth), batch
        self._tables = self.catalogue.pool.rank()
        self._learn(_NOBODY)

    def run(self, examinees: Records) -> Iterator[Finished]:
        """Test `EXAMINEE` rows in order, and yield their sessions a batch at a time."""
        done = 0
        while done < len(examinees):
            steered = len(self._steering.candidates) or len(self._steering.eligibility)
            until_review = self.ledger.review.next_at - self.ledger.review.closed
            size = self._batch if steered else min(_PLAIN_BATCH, until_review if self.ledger.review.closed else 50)
            finished = self._test(examinees[done : done + size])
            self._learn(finished)
            done += size
            yield finished

    def _test(self, examinees: Records) -> Finished:
        config, versions = self._config, self._steering.versions
        guide = self.catalogue.guide(versions - 1, versions)
        sessions = np.zeros(len(examinees), SESSION)
        sessions["prior_mean"], sessions["prior_sd"], sessions["timed"] = config.prior.mean, config.prior.sd, True
        steps = np.empty(len(examinees) * (config.stop.max_items + config.pretest.per_session) + 1, STEP)
        if guide.compiled and not guide.reestimates:
            desk, course = guide.desk(self._tables), guide.course
            _test(examinees, self._truth, config.seed, sessions, steps, desk, course, self._tables, self._steering)
        else:
            self._test_step_by_step(examinees, guide, sessions, steps)
        return Finished(sessions, steps[: sessions["length"].sum()])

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
                _answer(examinee, self._truth, steps[end], self._tables)
                end += 1
            first = end

    def _learn(self, finished: Finished) -> None:
        """A round of the ledger, and another on any version that it publishes, as the live upkeep does."""
        while True:
            served = finished.steps["revision"]
            traffic = Traffic(len(finished.sessions), served, finished.steps["side"], served)
            self.ledger.fold(len(self.catalogue.versions), traffic, finished)
            if (version := self.ledger.proposal()) is None:
                break
            self.catalogue.apply(version)
            self._tables, finished = self.catalogue.pool.rank(), _NOBODY
        self._steering = self.ledger.steering(len(self.catalogue.versions))


@kernel
def _answer(examinee: Record, truth: Records, step: Record, tables: Tables) -> None:
    number = tables.entries[step.revision].item
    step.answer, step.seconds, step.spent = answer(examinee, truth[number], number)


@kernel
def _test(
    examinees: Records,
    truth: Records,
    seed: int,
    sessions: Records,
    steps: Records,
    desk: Desk,
    course: Course,
    tables: Tables,
    steering: Steering,
) -> None:
    end = 0
    for number in range(len(examinees)):
        examinee, session = examinees[number], sessions[number]
        session.seed, session.first = derive(seed, SESSION_SEED, examinee.key), end
        sit(session, desk, course, tables)
        while True:
            choose(session, steps[end], desk, course, tables, steering, np.bool_(True), np.bool_(False))
            if session.stop != RUNNING:
                break
            _answer(examinee, truth, steps[end], tables)
            record(session, steps[end], desk, course, tables)
            end += 1
        conclude(session, desk, course, tables)
        for position in range(session.first, end):
            desk.marks[tables.entries[steps[position].revision].item] = FREE
