"""When the whole bank is checked against its own log, and the check of how much weight time deserves.

That check and the end of a cold start both read recent finished sessions. They fall due at counts of sessions that grow
geometrically, so their cost per session tends to zero.
"""

from math import isnan, sqrt

import numpy as np

from tempocat.bank.ability.posterior import HERMITE_POINTS, HERMITE_WEIGHTS
from tempocat.bank.models import expected_pseudo_time, has_time_slope, pseudo_time
from tempocat.bank.pool import NEVER, Pool
from tempocat.bank.responses import Responses
from tempocat.compiled import Floats, Records, kernel
from tempocat.engine.cat.state import SCORED, UNANSWERED, SessionBatch
from tempocat.engine.cat.timing.srt_guesses import have_changed_pace
from tempocat.engine.cat.validity import CUT_SHORT, INCOMPLETE, NO_ANSWERS, PROVISIONAL, VALID
from tempocat.engine.config.schema import Config
from tempocat.engine.versions.history import Version

_FIRST = 50  # sessions before the first review
_WINDOW = 1600  # the most recent sessions that a review reads
_SUSPECT = 3.0  # standard errors
_TOO_MANY_FLAGGED = 0.25  # past this share it is the model that is wrong, and not the examinees
_LEAST_AGREEMENT = 0.5  # of the times with the answers, where SRT gives about 1 and times that say nothing 0
_SURE = 4.0  # standard errors
_ENOUGH_TO_OBJECT = 400  # sessions: with fewer, the full review may miss what the surprises hint at
_NORMAL_WEIGHTS = HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()


class RecalibrationSchedule:
    """Counts finished sessions, and keeps those that the next review will read.

    With several `scales`, it takes a row for each scale of a session, as `SessionBatch.by_scale` gives them.
    """

    def __init__(self, scales: int = 1) -> None:
        self._scales = scales
        self.closed = 0
        """Sessions finished since the schedule began."""
        self.next_at = _FIRST
        """The count at which the next review is due."""
        self.parts: list[SessionBatch] = []
        self.due: SessionBatch | None = None
        """The sessions to review, if the last `add` made a review due."""

    def restart(self) -> None:
        """Begin again, for a bank that has changed so that what was learnt about it may not hold."""
        self.closed = 0
        self.next_at = _FIRST
        self.parts = []

    def add(self, finished: SessionBatch, cold: bool) -> None:
        """Take in finished sessions. During a `cold` start all are kept, and reviews come every 10% more."""
        self.closed = self.closed + len(finished.sessions) // self._scales
        self.due = None
        if len(finished.sessions) and (cold or self.closed > self.next_at - _WINDOW):
            self.parts.append(finished)
        if self.closed >= self.next_at:
            log = SessionBatch.joined(self.parts)
            if not cold:
                log = log.only(np.arange(len(log.sessions)) >= len(log.sessions) - _WINDOW * self._scales)
            self.next_at = int(1.1 * self.closed) if cold else 2 * self.closed
            self.due = log
            self.parts = [log] if cold or self.closed < _WINDOW else []


def time_weight_version(log: SessionBatch, pool: Pool, config: Config, time_counts: bool = True) -> Version | None:
    """A version with another weight on time, if the log contradicts the bank's.

    Where time does not count yet and the log bears the bank out, a version that says so and changes no item.
    """
    validity = log.sessions["validity"]
    usable = ~np.isin(validity, (NO_ANSWERS, INCOMPLETE, PROVISIONAL, CUT_SHORT))
    usable &= ~have_changed_pace(log, pool.tables.items)  # a change of one's own pace says nothing against the model
    crowd_is_flagged = (usable & (validity != VALID)).sum() > _TOO_MANY_FLAGGED * usable.sum()
    log = log.only(usable if crowd_is_flagged else validity == VALID)
    surprises = np.zeros((len(log.sessions), 3))
    _time_surprises(log.sessions, log.steps, pool.tables.items, surprises)
    if (np.abs(surprises.sum(axis=0)) > _SUSPECT * np.sqrt((surprises**2).sum(axis=0))).any():
        from tempocat.bank.calibration.recalibration import review_time_weight

        items = [pool.revisions[revision] for revision in pool.latest]
        review = review_time_weight(responses_of(log, pool), items, timeouts_zero=config.time.timeouts == "zero")
        if review:
            return Version(review.reason, review.items, time_borne_out=True)
        if len(log.sessions) < _ENOUGH_TO_OBJECT:
            return None
    if time_counts or crowd_is_flagged or not _bears_time_out(log, pool):
        return None
    reason = f"Time counts in scores. In {len(log.sessions):,} sessions, times followed ability as the bank expects."
    return Version(reason, time_borne_out=True)


def _bears_time_out(log: SessionBatch, pool: Pool) -> bool:
    """Whether pseudo-times clearly rise with what the answers alone predict of them. Errors are by session."""
    sums = np.zeros((len(log.sessions), 2))
    _time_agreement(log.sessions, log.steps, pool.tables.items, sums)
    products, squares = sums.T
    if np.count_nonzero(squares) < _FIRST // 2:
        return False
    slope = products.sum() / squares.sum()
    error = sqrt(((products - slope * squares) ** 2).sum()) / squares.sum()
    return bool(slope > max(_LEAST_AGREEMENT, _SURE * error))


def responses_of(log: SessionBatch, pool: Pool) -> Responses:
    """The scored responses to revisions that have not been withdrawn, with sessions numbered in place of persons."""
    kept = (log.steps["role"] == SCORED) & (log.steps["answer"] != UNANSWERED)
    kept &= pool.tables.entries["withdrawn"][log.steps["revision"]] == NEVER
    steps = log.steps[kept]
    numbers, item = np.unique(pool.tables.entries["item"][steps["revision"]], return_inverse=True)
    return Responses(
        [str(number) for number in range(len(log.sessions))],
        [pool.revisions[pool.latest[number]].id for number in numbers],
        log.owners[kept].astype(np.int32),
        item.astype(np.int32),
        steps["answer"].copy(),
        steps["seconds"].copy(),
        pool.tables.items["time_limit"][steps["revision"]],
    )


@kernel
def _time_surprises(sessions: Records, steps: Records, items: Records, surprises: Floats) -> None:
    """For each session, how its times depart from the model: in level, in their slope on ability, and in haste.

    Each is a posterior mean of a score, and so averages zero under the model however the items were chosen.
    """
    for number in range(len(sessions)):
        session = sessions[number]
        for position in range(session.first, session.first + session.length):
            step = steps[position]
            item = items[steps[position].revision]
            if step.role != SCORED or step.answer == UNANSWERED or not has_time_slope(item) or isnan(step.residual):
                continue
            u = pseudo_time(item, step.category, step.residual)
            for point in range(len(HERMITE_POINTS)):
                ability = session.ability + session.standard_error * HERMITE_POINTS[point]
                surprise = session.weights[point] * (u - expected_pseudo_time(item, step.category, ability))
                surprises[number, 0] += surprise
                surprises[number, 1] += surprise * item.discrimination * (ability - item.difficulty)
                surprises[number, 2] += surprise if step.category else -surprise


@kernel
def _time_agreement(sessions: Records, steps: Records, items: Records, sums: Floats) -> None:
    """For each session, the two sums that regress pseudo-times on their forecasts from accuracy, both less a half."""
    for number in range(len(sessions)):
        session = sessions[number]
        for position in range(session.first, session.first + session.length):
            step = steps[position]
            item = items[steps[position].revision]
            if step.role != SCORED or step.answer == UNANSWERED or not has_time_slope(item) or isnan(step.residual):
                continue
            forecast = -0.5
            for point in range(len(HERMITE_POINTS)):
                ability = session.accuracy_ability + session.accuracy_error * HERMITE_POINTS[point]
                forecast += _NORMAL_WEIGHTS[point] * expected_pseudo_time(item, step.category, ability)
            sums[number, 0] += forecast * (pseudo_time(item, step.category, step.residual) - 0.5)
            sums[number, 1] += forecast * forecast
