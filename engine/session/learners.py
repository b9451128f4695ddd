"""Carrying a learner's ability from one attempt to the next.

A closed attempt is reduced to an `AttemptSummary`. A new attempt stores the latest summaries as its `LearnerPast`, and
its prior is the forecast from that past under its bank version's `Growth`. So each session holds all that its prior
rests on, and can be replayed or rescored by itself.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tempocat.bank.ability.growth import PATH, WINDOW, Growth, forecast, forecast_correlation
from tempocat.bank.models import scored_on_time
from tempocat.compiled import Records
from tempocat.engine.cat.state import SCORED, UNANSWERED
from tempocat.engine.cat.timing.srt_guesses import is_all_guesses
from tempocat.engine.cat.validity import FEW_ANSWERS, NO_ANSWERS, PROVISIONAL, RAPID_GUESSING, STRAIGHT_LINING
from tempocat.engine.config.schema import PriorSettings
from tempocat.engine.session.effort import rapid_guesses
from tempocat.engine.session.events import (
    History,
    LearnerPast,
    ScaleFigures,
    ScalePast,
    SessionEnded,
    SessionRescored,
    SessionStarted,
)
from tempocat.engine.versions.history import VersionHistory

_UNINFORMATIVE = (NO_ANSWERS, FEW_ANSWERS, PROVISIONAL, STRAIGHT_LINING)
_NEGLIGIBLE = 1e-4  # prior SDs
_WEEK = 7 * 86_400
_PARTS = 1000  # a `LearnerPast` holds thousandths
_FIRST_CORRELATED_FORMAT = _FIRST_FORMAT_WITH_EFFORT = 3
_GUESSED_SHARE = 0.75  # of the answers


class AttemptEvidence(NamedTuple):
    """What one attempt showed on one scale: its prior, and its likelihood exp(shift·θ − precision·θ²/2)."""

    prior_mean: float
    prior_sd: float
    precision: float
    shift: float


class AttemptSummary(NamedTuple):
    """What later attempts need of a closed one. Times are Unix seconds."""

    attempt: int
    started_at: float
    finished_at: float
    practice: float
    """The share of a test that was answered, up to 1."""
    evidence: Mapping[str, AttemptEvidence]
    """By scale."""


def scale_names(version_history: VersionHistory) -> tuple[str, ...]:
    """The scales that are tracked. A test's only scale has the empty name."""
    return version_history.pool.scales or ("",)


def summary_of(history: History, answered: int, version_history: VersionHistory) -> AttemptSummary | None:
    """None while the attempt is open, and if its answers say nothing about ability.

    Rapid guesses count as they do in the attempt's own score, so under high stakes rushing undoes no bad attempt.
    Only a session that was guesses from its start is passed over.

    SRT times are part of the evidence only where the score took them in full, or their bound would hold for one attempt
    alone. Log-normal times never are: a person's own speed would mislead in the same way at every attempt.
    """
    outcome = history.outcome
    if not (history.closing and outcome and answered) or outcome.validity in _UNINFORMATIVE:
        return None
    has_srt_times = outcome.ability != outcome.accuracy_ability and _has_srt_items(history.version, version_history)
    if outcome.validity == RAPID_GUESSING and _is_guessed(history, has_srt_times, version_history.pool.tables.items):
        return None
    config = version_history.configs[history.version]
    opening = under_version(history.conditions, history.version, version_history)
    names = scale_names(version_history)
    priors = opening.scale_priors or [(opening.prior_mean, opening.prior_sd)] * len(names)
    posteriors: Sequence[ScaleFigures | SessionEnded | SessionRescored] = outcome.scales or [outcome]
    evidence = {}
    has_moved = False
    for name, (mean, sd), found in zip(names, priors, posteriors, strict=True):
        with_time = has_srt_times and found.estimate == found.ability
        ability = found.ability if with_time else found.accuracy_ability
        error = found.standard_error if with_time else found.accuracy_error
        precision = max(error**-2 - sd**-2, 0.0)  # with guessing, a posterior can be wider than its prior
        evidence[name] = AttemptEvidence(mean, sd, precision, ability * (precision + sd**-2) - mean / sd**2)
        has_moved |= max(abs(ability - mean), abs(error - sd)) > _NEGLIGIBLE * sd
    if not has_moved:  # every answer was left out, and so was no practice either
        return None
    practice = min(answered / config.stop.shortest, 1.0)
    return AttemptSummary(opening.attempt, opening.at, history.closing.at, practice, evidence)


def _is_guessed(history: History, has_srt_times: bool, items: Records) -> bool:
    """Whether a flagged session was guesses throughout, by the SRT model or by its items' own times.

    None of the first third may be earnest, or a learner could see how a round begins before deciding to undo it.
    """
    steps = history.amended_steps()
    if has_srt_times and is_all_guesses(steps, items):
        return True
    if history.opening.format < _FIRST_FORMAT_WITH_EFFORT:
        return False
    rapid = np.array(rapid_guesses(history, items))[(steps["role"] == SCORED) & (steps["answer"] != UNANSWERED)]
    return bool(rapid[: max(len(rapid) // 3, 1)].all() and rapid.mean() >= _GUESSED_SHARE)


def past_of(
    summaries: Iterable[AttemptSummary], opening: SessionStarted, version_history: VersionHistory
) -> LearnerPast:
    """The past of the attempt that `opening` begins, from summaries in the order of their attempts."""
    usual = version_history.configs[opening.version].prior
    names = scale_names(version_history)
    earlier = [summary for summary in summaries if summary.attempt < opening.attempt][-WINDOW:]
    next_starts = [*(summary.started_at for summary in earlier[1:]), opening.at]
    past = LearnerPast(
        attempts=tuple(summary.attempt for summary in earlier),
        gaps=tuple(max(round(at - summary.started_at), 0) for summary, at in zip(earlier, next_starts, strict=False)),
        practice=tuple(round(_PARTS * summary.practice) for summary in earlier),
        scales=tuple(_scale_past(earlier, name, usual) for name in names) if earlier else (),
    )
    return past._replace(correlation=expected_correlation(past, opening, version_history))


def expected_correlation(past: LearnerPast, opening: SessionStarted, version_history: VersionHistory) -> int:
    """The `correlation` that follows from the rest of a past, for the attempt that `opening` begins."""
    if len(past.scales) < 2 or opening.format < _FIRST_CORRELATED_FORMAT:
        return 0
    return round(_PARTS * forecast_correlation(_paths(past), _growth(opening.version, version_history)))


def error_correlation(opening: SessionStarted) -> float:
    """How the errors of any two of a session's `scale_priors` correlate."""
    return opening.past.correlation / _PARTS if opening.past else 0.0


def revised_past(
    history: History, summaries: Iterable[AttemptSummary], version_history: VersionHistory
) -> LearnerPast | None:
    """A session's past, from the present summaries of the attempts that had closed when it began.

    None if the session did not start from its learner's past.
    """
    opening = history.opening
    if opening.past is None:
        return None
    closed = (each for each in summaries if each.attempt in opening.past.attempts or each.finished_at <= opening.at)
    return past_of(closed, opening, version_history)


def under_version(opening: SessionStarted, version: int, version_history: VersionHistory) -> SessionStarted:
    """A start as it is scored under a later bank version: the test's prior follows that, and an examinee's stays."""
    usual = version_history.configs[opening.version].prior
    if (opening.prior_mean, opening.prior_sd) != (usual.mean, usual.sd):
        return opening
    later = version_history.configs[version].prior
    return opening._replace(prior_mean=later.mean, prior_sd=later.sd)


def forecasts(past: LearnerPast, version: int, version_history: VersionHistory) -> tuple[tuple[float, float], ...]:
    """The mean and SD of ability on each scale after this past. After an empty one, just the test's prior."""
    usual = version_history.configs[version].prior
    if not past.attempts:
        return ((usual.mean, usual.sd),)
    standard = [forecast(*each) for each in zip(_paths(past), _growth(version, version_history), strict=True)]
    return tuple((usual.mean + usual.sd * mean, usual.sd * sd) for mean, sd in standard)


def paths_through(history: History, version_history: VersionHistory) -> dict[str, Records]:
    """For each scale, a `PATH` row of a returning learner's past and this attempt, as it was first scored.

    It is empty if either says nothing, or if the attempt was rapid guessing.
    """
    past = history.opening.past
    if history.closing and history.closing.validity == RAPID_GUESSING:
        return {}
    summary = summary_of(history._replace(rescorings=()), len(history.answers), version_history)
    if not (past and past.attempts and summary):
        return {}
    config = version_history.configs[history.opening.version]
    names = scale_names(version_history)
    paths = _paths(past)
    last = len(past.attempts)
    for path, name in zip(paths, names, strict=True):
        own = _scale_past([summary], name, config.prior)
        path["precision"][last] = own.precisions[0] / _PARTS
        path["shift"][last] = own.shifts[0] / _PARTS
    paths["length"] += 1
    if not paths["precision"][:, last].any():
        return {}
    return {name: paths[row : row + 1] for row, name in enumerate(names)}


def _growth(version: int, version_history: VersionHistory) -> list[Growth]:
    """By scale."""
    return [version_history.growth[version].get(name, Growth()) for name in scale_names(version_history)]


def _has_srt_items(version: int, version_history: VersionHistory) -> bool:
    pool = version_history.pool
    return bool(scored_on_time(pool.tables.items)[pool.having("production", version)].any())


def _scale_past(summaries: list[AttemptSummary], name: str, usual: PriorSettings) -> ScalePast:
    evidence = [summary.evidence[name] for summary in summaries]
    return ScalePast(
        mean=round(_PARTS * (evidence[0].prior_mean - usual.mean) / usual.sd),
        sd=max(round(_PARTS * evidence[0].prior_sd / usual.sd), 1),
        precisions=tuple(round(_PARTS * each.precision * usual.sd**2) for each in evidence),
        shifts=tuple(round(_PARTS * (each.shift - each.precision * usual.mean) * usual.sd) for each in evidence),
    )


def _paths(past: LearnerPast) -> Records:
    """A `PATH` row for each scale."""
    length = len(past.attempts)
    paths = np.zeros(len(past.scales), PATH)
    paths["length"] = length
    paths["earlier"] = past.attempts[0] - 1
    paths["weeks"][:, :length] = np.divide(past.gaps, _WEEK)
    paths["practice"][:, :length] = np.divide(past.practice, _PARTS)
    paths["mean"] = [scale.mean / _PARTS for scale in past.scales]
    paths["sd"] = [scale.sd / _PARTS for scale in past.scales]
    paths["precision"][:, :length] = np.divide([scale.precisions for scale in past.scales], _PARTS)
    paths["shift"][:, :length] = np.divide([scale.shifts for scale in past.scales], _PARTS)
    return paths
