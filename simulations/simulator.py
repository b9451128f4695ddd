"""Generated examinees through the engine's own core and statistics, without a store."""

from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple

import numpy as np

from tempocat.bank.items import Item, declares_time
from tempocat.bank.models import parameters
from tempocat.bank.pool import Tables
from tempocat.compiled import Floats, Ints, Record, Records, aligned_zeros, compiled, inline_kernel, kernel
from tempocat.compiled.entry_points import entry_point
from tempocat.engine.cat.core import advance, initialise, update
from tempocat.engine.cat.draws import SESSION_SEED, derive
from tempocat.engine.cat.policy import Plan, Policy
from tempocat.engine.cat.rules import RANDOM_FORM, CompiledRules
from tempocat.engine.cat.scales.workspace import JOINT
from tempocat.engine.cat.state import (
    EXPIRED,
    FREE,
    RUNNING,
    SESSION,
    STEP,
    UNANSWERED,
    ScaleWorkspace,
    SelectionState,
    SessionBatch,
    UsageCounts,
    Workspace,
)
from tempocat.engine.config.schema import Exam
from tempocat.engine.content.enemies import mark_enemies
from tempocat.engine.session.events import Groups
from tempocat.engine.statistics.rounds import LogStretch, run_round
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.simulations.examinees import MODEL, answer

STEERED_BATCH = 8
"""Examinees between two maintenance rounds, when others' responses affect selection: about as many as live."""
LARGEST_STEERED_BATCH = 64
_PLAIN_BATCH, _SLOW_BATCH = 1024, 32
_RESPONSES_A_ROUND = 3  # for each pretest item: no less efficient than one, where six cost about 2%
_MOST_UNPUBLISHED = 0.02
"""While items queue for pretesting, finished ones are published once they are this share of the scored bank.

They stop being served at once, so routing is the same, and a million examinees make 200 versions, not 20,000.
"""
_NOBODY = SessionBatch.joined([])


class _OpenSession(NamedTuple):
    """A session that has been simulated, but has not closed yet in the examinees' time. Its rows are kept as bytes."""

    closes_at: float
    seed: int
    row: bytes
    steps: bytes
    scales: bytes


def _needs_times(exam: Exam, truth: Sequence[Item]) -> bool:
    """Whether learning log-normal times could change the tests of examinees who follow the model."""
    config = exam.config
    if config.stop.max_seconds or config.time.stakes == "low" or config.selection.rule == "information_per_second":
        return True
    return any(item.times or item.scored_on_time for item in (*exam.items, *truth))


class Simulator:
    """Runs examinees through an exam. `truth` gives each of its items' true parameters, in the same order.

    Examinees with an `arrival` overlap: what a session is served counts from its start, and what it answers from its
    end, or from its expiry if the examinee walked out. With `watching` the drift monitor raises alarms.
    `groups` has what a host would give to `start`, for each `group` number that examinees have.
    """

    def __init__(
        self,
        exam: Exam,
        truth: Sequence[Item],
        batch: int = STEERED_BATCH,
        watching: bool = False,
        groups: Sequence[Groups] = (),
    ) -> None:
        first = Version("The bank as given.", exam.items, config=exam.config, time_declared=declares_time(exam.items))
        self.version_history = VersionHistory(first)
        self.statistics = Statistics(self.version_history, watching)
        self.statistics.learns_times = _needs_times(exam, truth)
        self._config = exam.config
        self.version = 0
        """The bank version that the latest batch was tested on."""
        self._truth = parameters(truth)
        self._batch = batch
        self._groups = groups
        self._group_numbers: dict[int, int] = {}
        """By the seed of each session that the statistics have not seen close."""
        self._open: list[_OpenSession] = []
        """A heap, with the first to close on top."""
        self._tables = self.version_history.pool.rank()
        self._has_backlog = False
        self._is_ending = False
        self._scored_count = 0
        self.finished_after: dict[int, int] = {}
        """How many examinees had started when each item finished its pretest, if it was published later. By number."""
        self._prepared: tuple[Policy, Workspace] | None = None
        self._test_compiled: Callable[..., int] | None = None
        self._blank = np.zeros(1, SESSION)
        """A session before its first item."""
        self._blank["prior_mean"], self._blank["prior_sd"] = exam.config.prior.mean, exam.config.prior.sd
        self._blank["timed"] = True
        self._learn(_NOBODY, _NOBODY)

    def run(self, examinees: Records) -> Iterator[SessionBatch]:
        """Test `EXAMINEE` rows in order, and yield their sessions a batch at a time."""
        examinees = np.require(examinees, requirements=["C", "W"])  # as the entry point of `_test` expects
        self.statistics.learns_times |= bool((examinees["behaviour"] != MODEL).any())
        done = 0
        while done < len(examinees):
            self.version = self._selection_state.versions - 1
            policy = self.version_history.policy(self.version, self.version + 1)
            self._scored_count = len(policy.compiled_rules.revisions)
            steered = self._is_steered()
            batch = examinees[done : done + (self._steered_batch() if steered else self._plain_batch(policy))]
            finished = closed = self._test(batch, policy)
            done += len(batch)
            if self._groups:
                self._group_numbers.update(
                    zip(finished.sessions["seed"].tolist(), batch["group"].tolist(), strict=True)
                )
            if batch["arrival"][-1] and (steered or self._open):
                self._keep_open(finished, batch["arrival"])
                closed = self._closed_by(examinees["arrival"][min(done, len(examinees) - 1)] if steered else inf)
            self._is_ending = done == len(examinees)
            self._learn(finished, closed)
            yield finished

    def drain(self) -> None:
        """Let the sessions that are still open close, and publish all that follows."""
        self._is_ending = True
        self._learn(_NOBODY, self._closed_by(inf))

    def publish(self, version: Version, truth: Sequence[Item] = ()) -> None:
        """Change the bank as an operator would. `truth` has the true parameters of the new items, in their order."""
        self._truth = np.append(self._truth, parameters(truth))
        self.version_history.apply(version)
        self._tables = self.version_history.pool.rank()
        self.drain()

    def _is_steered(self) -> bool:
        """Whether one examinee's responses bear on the next one's items."""
        selection_state = self._selection_state
        if len(selection_state.candidates) or len(selection_state.eligibility) or self._config.monitor.withdraw:
            return True
        return bool(self._config.pretest.per_session and len(self.statistics.pretests.taken()))

    def _steered_batch(self) -> int:
        """Many pretest items share a batch's responses thinly, but a large one would heap them on the last few."""
        config = self._config
        if not self._has_backlog:
            return min(self._batch, STEERED_BATCH) if len(self.statistics.pretests.taken()) else self._batch
        if self._batch < STEERED_BATCH or len(self._selection_state.eligibility) or config.monitor.withdraw:
            return self._batch
        shared = _RESPONSES_A_ROUND * config.pretest.at_a_time // max(config.pretest.per_session, 1)
        return max(self._batch, min(shared, LARGEST_STEERED_BATCH))

    def _plain_batch(self, policy: Policy) -> int:
        """How many examinees can be tested before maintenance might publish a new version."""
        review = self.statistics.schedule
        cold = policy.compiled_rules.rules["rule"][0] == RANDOM_FORM
        most = _PLAIN_BATCH if policy.compiled else _SLOW_BATCH
        return min(most, review.next_at - review.closed) if cold or self._config.time.weight == "learn" else most

    def _test(self, examinees: Records, policy: Policy) -> SessionBatch:
        config, tables = self._config, self._tables
        sessions = self._blank.repeat(len(examinees))
        steps = np.empty(len(examinees) * (config.stop.max_items + config.pretest.per_session) + 1, STEP)
        scales = np.zeros((len(examinees), len(self.version_history.pool.scales)), SESSION)
        if not policy.compiled:
            self._test_step_by_step(examinees, policy, sessions, scales, steps)
            return SessionBatch(sessions, steps[: sessions["length"].sum()], scales if scales.size else None)
        workspace = self._workspace(policy)
        end = 0
        stride = 1 if policy.reestimates else len(examinees)
        for first in range(0, len(examinees), stride):
            some = examinees[first : first + stride], sessions[first : first + stride], scales[first : first + stride]
            bank = policy.compiled_rules, tables, self._selection_state
            arguments = *some, self._truth, config.seed, steps, end, workspace, *bank
            self._test_compiled = self._test_compiled or entry_point(_test, *arguments)
            end = self._test_compiled(*arguments)
            if policy.reestimates:
                policy.reestimate(sessions[first], workspace, tables)
                _copy_scales(workspace.scales, scales[first])
        return SessionBatch(sessions, steps[:end], scales if scales.size else None)

    def _workspace(self, policy: Policy) -> Workspace:
        """The one that all batches share until there is another policy. `_test` leaves every item in it free."""
        if self._prepared is None or self._prepared[0] is not policy:
            workspace = policy.workspace(self._tables)
            self._prepared = policy, workspace._replace(grid=aligned_zeros(workspace.grid.shape, workspace.grid.dtype))
            self._test_compiled = None
        return self._prepared[1]

    def _test_step_by_step(
        self, examinees: Records, policy: Policy, sessions: Records, scales: Records, steps: Records
    ) -> None:
        """As the live manager does it, for rules that need Python."""
        first = 0
        for number, examinee in enumerate(examinees):
            session = sessions[number : number + 1]
            end = first
            plan = Plan()
            session["seed"] = derive(self._config.seed, SESSION_SEED, examinee["key"])
            session["first"] = first
            while True:
                workspace = policy.workspace(self._tables)
                plan = policy.advance(
                    session, steps[first : end + 1], workspace, self._tables, self._selection_state, plan
                )
                if session["stop"][0] != RUNNING:
                    break
                if not _answer(examinee, session[0], self._truth, steps[end], self._tables):
                    session["stop"] = EXPIRED
                end += 1
            _copy_scales(workspace.scales, scales[number])
            first = end

    def _keep_open(self, finished: SessionBatch, arrivals: Floats) -> None:
        sessions, steps, scales = finished
        ends = arrivals + sessions["elapsed"] + self._config.sessions.expire_after * (sessions["stop"] == EXPIRED)
        for number, (seed, first, length) in enumerate(sessions[["seed", "first", "length"]].tolist()):
            row = sessions[number : number + 1].tobytes()
            own_steps = steps[first : first + length].tobytes()
            own_scales = b"" if scales is None else scales[number].tobytes()
            heappush(self._open, _OpenSession(float(ends[number]), seed, row, own_steps, own_scales))

    def _closed_by(self, now: float) -> SessionBatch:
        closed = []
        while self._open and self._open[0].closes_at <= now:
            closed.append(heappop(self._open))
        sessions = np.frombuffer(bytearray().join(each.row for each in closed), SESSION)
        steps = np.frombuffer(bytearray().join(each.steps for each in closed), STEP)
        scales = np.frombuffer(bytearray().join(each.scales for each in closed), SESSION)
        return SessionBatch(sessions, steps, scales.reshape(len(closed), -1) if scales.size else None).renumbered()

    def _learn(self, started: SessionBatch, closed: SessionBatch) -> None:
        """A round of the statistics, and another on any version that it publishes, as the live maintenance does."""
        while True:
            usage = UsageCounts(len(started.sessions), *_usage(started.steps, closed.steps))
            versions = len(self.version_history.versions)
            stretch = LogStretch(usage, closed, groups=self._groups_of(closed))
            self._selection_state, version = run_round(self.statistics, versions, stretch, self._may_propose)
            if version is None:
                break
            self.version_history.apply(version)
            self._tables = self.version_history.pool.rank()
            started = _NOBODY
            closed = _NOBODY
        self._has_backlog = len(self._selection_state.candidates) >= self._config.pretest.at_a_time

    def _groups_of(self, closed: SessionBatch) -> list[Groups]:
        seeds = closed.sessions["seed"].tolist() if self._groups else []
        return [self._groups[self._group_numbers.pop(seed)] for seed in seeds]

    def _may_propose(self) -> bool:
        statistics, pretests = self.statistics, self.statistics.pretests
        urgent = statistics.schedule.due is not None or self._config.monitor.withdraw or self._batch < STEERED_BATCH
        if urgent or self._is_ending or not self._has_backlog:
            return True
        decided = pretests.trials["item"][pretests.decided_slots()].tolist()
        for item in decided:
            self.finished_after.setdefault(item, statistics.started)
        return not 0 < len(decided) < _MOST_UNPUBLISHED * self._scored_count


@compiled
def _usage(started: Records, closed: Records) -> tuple[Ints, Ints, Ints]:
    """The revisions and sides of the steps of sessions that started, and the revisions that closed ones answered."""
    served = np.empty(len(started), np.int64)
    sides = np.empty(len(started), np.int64)
    for position in range(len(started)):
        served[position] = started[position].revision
        sides[position] = started[position].side
    answered = np.empty(len(closed), np.int64)
    count = 0
    for step in closed:
        answered[count] = step.revision
        count += step.answer != UNANSWERED
    return served, sides, answered[:count]


@inline_kernel
def _answer(examinee: Record, session: Record, truth: Records, step: Record, tables: Tables) -> bool:
    """False if the examinee walks out instead."""
    if session.scored + 1 == examinee.leaves_at:
        return False
    entry = tables.entries[step.revision]
    step.answer, step.seconds, step.spent = answer(examinee, truth[entry.item], entry.item, entry.scale)
    return True


@inline_kernel
def _copy_scales(scales: ScaleWorkspace | None, rows: Records) -> None:
    if scales is None:
        return
    for scale in range(len(rows)):
        rows[scale] = scales.rows[JOINT, scale]


@kernel
def _test(
    examinees: Records,
    sessions: Records,
    scales: Records,
    truth: Records,
    seed: int,
    steps: Records,
    end: int,
    workspace: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
) -> int:
    """Fill `steps` from `end` on, and return their new end."""
    for number in range(len(examinees)):
        examinee, session = examinees[number], sessions[number]
        session.seed = derive(seed, SESSION_SEED, examinee.key)
        session.first = end
        initialise(session, workspace, compiled_rules, tables)
        while True:
            advance(session, steps[end], workspace, compiled_rules, tables, selection_state)
            if session.stop != RUNNING:
                break
            if not _answer(examinee, session, truth, steps[end], tables):
                session.stop = EXPIRED
            update(session, steps[end], workspace, compiled_rules, tables)
            end += 1
        _copy_scales(workspace.scales, scales[number])
        for position in range(session.first, end):
            item = tables.entries[steps[position].revision].item
            workspace.availability[item] = FREE
            if len(compiled_rules.enemies.members):
                mark_enemies(compiled_rules.enemies, item, workspace.availability, FREE)
    return end
