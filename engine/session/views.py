"""What a host gets back: steps, results and the states of items."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress
from math import isnan
from typing import NamedTuple

import numpy as np

from tempocat.bank.items import Item
from tempocat.bank.models import SKIP
from tempocat.bank.monitoring.norms import Norms, Speed
from tempocat.compiled import Record
from tempocat.engine.cat.reporting import reported
from tempocat.engine.cat.state import SCORED, UNANSWERED, StopReason
from tempocat.engine.cat.validity import PROVISIONAL, VALID, VALIDITIES, Validity
from tempocat.engine.config.schema import Config
from tempocat.engine.session.decision import stop_reason_of
from tempocat.engine.session.effort import effort_of
from tempocat.engine.session.events import History, SessionEnded, SessionRescored
from tempocat.engine.session.speeds import speed_of
from tempocat.engine.session.subscores import subscores_of
from tempocat.engine.versions.history import VersionHistory


@dataclass(frozen=True, slots=True)
class Question:
    """An item to show. Nothing in it tells a pretest item from a scored one."""

    id: str
    time_limit: float | None
    """Seconds, with the examinee's extra time."""


_question = lru_cache(4096)(Question)  # a frozen class is slow to make


@dataclass(frozen=True, slots=True)
class Step:
    """Where a session stands. The ability is for the host: its movement would give pretest items away."""

    session: str
    item: Question | None
    """None once the test is over."""
    ability: float
    standard_error: float
    answered: int
    served_at: float | None
    """Unix seconds. The clock runs on while an examinee is away, so resuming does not change it."""

    @property
    def deadline(self) -> float | None:
        """When the item's time is up, in Unix seconds."""
        if self.item is None or self.item.time_limit is None or self.served_at is None:
            return None
        return self.served_at + self.item.time_limit


@dataclass(frozen=True, slots=True)
class Response:
    item: str
    answer: int | None
    """The category, as sent or rekeyed: 1 for right and 0 for wrong, unless the item has more. None is a skip."""
    seconds: float | None
    """Divided by the examinee's extra time, so that the accommodation does not show."""
    timeout: bool
    pretest: bool
    scored: bool
    """False for a pretest item, and for one that was declined, had been withdrawn or has been dropped."""
    choice: str | None
    at: float
    delay: float = 0.0
    """Seconds by which an outage held the question or the answer up."""
    rapid_guess: bool = False
    """It came too soon to be an attempt at the item."""
    declined: bool = False
    """It was skipped or timed out, in a test where that is a missing answer."""

    @property
    def delayed(self) -> bool:
        return self.delay > 0

    @property
    def correct(self) -> bool | None:
        """Whether it earned any credit. None is a skip."""
        return None if self.answer is None else self.answer > 0 and not self.timeout


class ResponseColumns(NamedTuple):
    """A session's responses: a column for each field of `Response`, in its order."""

    item: Sequence[str]
    answer: Sequence[int | None]
    seconds: Sequence[float | None]
    timeout: Sequence[bool]
    pretest: Sequence[bool]
    scored: Sequence[bool]
    choice: Sequence[str | None]
    at: Sequence[float]
    delay: Sequence[float]
    rapid_guess: Sequence[bool]
    declined: Sequence[bool]


@dataclass(frozen=True, slots=True)
class ScaleResult:
    """The result on one of a test's several scales, or one of its subscores."""

    ability: float
    """The posterior mean, given the responses on every scale, or a subscore's own. `standard_error` is its SD."""
    standard_error: float
    score: float | None
    """What to report, as the session's is. If the cut scores apply to this scale, it rests on its own items alone."""
    score_error: float | None
    items: int
    """How many of its own items were scored."""
    level: int | None = None
    """How many of the cut scores it reaches. None unless they apply to it."""


@dataclass(frozen=True, slots=True)
class Result:
    session: str
    person: str
    attempt: int
    ability: float
    """The posterior mean, under the session's bank `version`. `standard_error` is the posterior SD."""
    standard_error: float
    score: float | None
    """What to report: on the reporting scale, from accuracy alone unless time counts and the session is valid."""
    validity: Validity
    stop_reason: StopReason | None
    """None while the session is open."""
    accuracy_ability: float | None
    accuracy_standard_error: float | None
    level: int | None
    """How many of the cut scores the reported ability reaches. None without cuts or a score, and if provisional."""
    responses: tuple[Response, ...]
    version: int
    started_at: float
    finished_at: float | None
    rescored_at: float | None = None
    reason: str | None = None
    """Why it was rescored."""
    earlier: tuple["Result", ...] = ()
    """The results that this one supersedes, oldest first."""
    speed: Speed | None = field(default=None, compare=False)
    """Compared with others on the same items, so it grows more precise as they sit the test. No score uses it."""
    score_error: float | None = None
    """The standard error of `score`, on the reporting scale. None without a score."""
    effort: float | None = None
    """The share of scored answers that were not rapid guesses. None if there were no times to judge them by."""
    scales: dict[str, ScaleResult] = field(default_factory=dict, hash=False)
    """By name, in a test with several. `ability` is then their mean, and so is `score` unless each must pass."""
    groups: dict[str, str] = field(default_factory=dict, hash=False)
    """As the host gave them to `start`. No score uses them."""
    subscores: dict[str, ScaleResult] = field(default_factory=dict, hash=False)
    """By each value that the scored items have of the attribute `score.subscores`. Empty while the session is open."""

    @property
    def passed(self) -> bool | None:
        """Whether the lowest cut score was reached."""
        return None if self.level is None else self.level > 0


@dataclass(frozen=True, slots=True)
class ItemState(Item):
    """An item as it stands. A pretest item has its present estimates, once it has any."""

    responses: int = 0
    """Every answer acknowledged so far."""
    exposure_rate: float = 0.0
    """The share of sessions that it was scored in, since it could be."""
    calibration_responses: int = 0
    """The responses that its online calibration rests on: those of valid, finished sessions."""
    criterion: float | None = None
    """Buyske's stopping criterion, which falls to the config's cutoff as the item is calibrated."""


def step_of(history: History, version_history: VersionHistory, answered: int) -> Step:
    """The step that followed so many answers."""
    if history.closing and answered >= len(history.answers):
        at_once = history.rescorings and history.rescorings[0].at == history.closing.at
        final = history.rescorings[0] if at_once else history.closing
        return Step(history.id, None, final.ability, final.standard_error, answered, None)
    serving = history.servings[answered]
    opening = history.opening
    item = version_history.pool.revisions[serving.revision]
    limit = None if opening.untimed or item.time_limit is None else item.time_limit * opening.extra_time
    served_at = history.answers[answered - 1].at if answered else opening.at
    return Step(history.id, _question(item.id, limit), serving.ability, serving.standard_error, answered, served_at)


def result_of(
    history: History, version_history: VersionHistory, norms: Norms | None = None, *, listed: bool = True
) -> Result:
    """Unless they are to be `listed`, its `responses` are left empty, which saves half the time."""
    opening, closing, outcome, rescorings = history.opening, history.closing, history.outcome, history.rescorings
    config = version_history.configs[history.version]
    last = outcome or history.servings[-1]
    estimate = None if outcome is None or isnan(outcome.estimate) else outcome.estimate
    before = result_of(history._replace(rescorings=rescorings[:-1]), version_history) if rescorings else None
    cuts = config.stop.cut_scores
    score, score_error = (None, None) if outcome is None or estimate is None else scaled_score(outcome, config)
    effort = effort_of(history, version_history.pool.tables.items)
    return Result(
        session=history.id,
        person=opening.person,
        attempt=opening.attempt,
        groups=dict(opening.groups),
        subscores={name: _subscore(row) for name, row in subscores_of(history, version_history).items()},
        ability=last.ability,
        standard_error=last.standard_error,
        score=score,
        score_error=score_error,
        effort=effort.share,
        scales=_scale_results(history, version_history) if version_history.pool.scales else {},
        validity=VALIDITIES[outcome.validity] if outcome else Validity.INCOMPLETE,
        stop_reason=stop_reason_of(history, version_history.configs[opening.version]),
        accuracy_ability=outcome.accuracy_ability if outcome else None,
        accuracy_standard_error=outcome.accuracy_error if outcome else None,
        level=sum(estimate >= cut for cut in cuts) if estimate is not None and has_level(outcome, config) else None,
        responses=tuple(map(Response, *response_columns(history, version_history, effort.rapid))) if listed else (),
        version=history.version,
        started_at=opening.at,
        finished_at=closing.at if closing else None,
        rescored_at=rescorings[-1].at if rescorings else None,
        reason=rescorings[-1].reason if rescorings else None,
        earlier=(*before.earlier, before) if before else (),
        speed=speed_of(history, version_history, norms) if norms else None,
    )


def _scale_results(history: History, version_history: VersionHistory) -> dict[str, ScaleResult]:
    pool = version_history.pool
    if history.outcome is None:
        steps = history.steps()[: len(history.answers)]
        scored = steps["revision"][(steps["role"] == SCORED) & (steps["answer"] != UNANSWERED)]
        counts = np.bincount(pool.tables.entries["scale"][scored], minlength=len(pool.scales)).tolist()
        so_far = zip(pool.scales, history.servings[-1].scales, counts, strict=True)
        return {name: ScaleResult(ability, error, None, None, count) for name, (ability, error), count in so_far}
    config = version_history.configs[history.version]
    results = {}
    for name, found in zip(pool.scales, history.outcome.scales, strict=True):
        score = error = level = None
        if not isnan(found.estimate):
            cuts = config.stop.cut_scores if config.decides_on(name) else ()
            score = float(reported(config.score, np.array([found.estimate]), cuts)[0])
            error = config.score.slope * found.estimate_error
            if cuts and has_level(history.outcome, config):
                level = sum(found.estimate >= cut for cut in cuts)
        results[name] = ScaleResult(found.ability, found.standard_error, score, error, found.scored, level)
    return results


def _subscore(row: Record) -> ScaleResult:
    ability, standard_error, score, score_error, items = row.item()
    if isnan(score):
        score = score_error = None
    return ScaleResult(ability, standard_error, score, score_error, items)


def has_level(outcome: SessionEnded | SessionRescored | None, config: Config) -> bool:
    """Whether a result with a score gets a level. One on uncalibrated items does not, unless format 1 recorded it."""
    if outcome is None or not config.stop.cut_scores:
        return False
    return outcome.validity != PROVISIONAL or outcome.estimate_error is None


def scaled_score(outcome: SessionEnded | SessionRescored, config: Config) -> tuple[float, float]:
    """The score and its error."""
    error, cuts = outcome.estimate_error, config.stop.cut_scores
    if error is None:  # format 1
        error = outcome.standard_error if outcome.validity == VALID else outcome.accuracy_error
        cuts = ()
    return float(reported(config.score, np.array([outcome.estimate]), cuts)[0]), config.score.slope * error


def response_columns(history: History, version_history: VersionHistory, rapid: Sequence[bool]) -> ResponseColumns:
    """A session's responses as they count now. `rapid` says of each item served whether its answer is a rapid guess."""
    sent = history.answers
    answers = list(sent)
    for position, category, void in history.amendments:
        answers[position] = answers[position]._replace(answer=category, void=void or answers[position].void)
    kept = [answer.answer != UNANSWERED for answer in sent]
    if not any(kept):
        return ResponseColumns(*[()] * len(ResponseColumns._fields))
    revisions, sides, *_ = zip(*compress(history.servings, kept), strict=True)
    at, categories, seconds, _, voids, choices, delays, declined = zip(*compress(answers, kept), strict=True)
    items = list(map(version_history.pool.revisions.__getitem__, revisions))
    return ResponseColumns(
        item=[item.id for item in items],
        answer=[None if category == SKIP else category for category in categories],
        seconds=seconds,
        timeout=list(map(Item.is_timeout, items, seconds)),
        pretest=list(map(bool, sides)),
        scored=[not (side or void) for side, void in zip(sides, voids, strict=True)],
        choice=choices,
        at=at,
        delay=list(map(float, delays)),
        rapid_guess=list(compress(rapid, kept)),
        declined=declined,
    )
