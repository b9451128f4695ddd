"""Deciding a logged session's steps again, each under the snapshot that it names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from math import inf, isclose, isnan, nan
from typing import Any, NamedTuple

import numpy as np

from tempocat.bank.ability.growth import WINDOW
from tempocat.bank.models import SKIP
from tempocat.engine.audit.reasons import is_rounding_tie
from tempocat.engine.cat.state import ENDED, EXPIRED, RUNNING, STOP_REASONS, UNANSWERED
from tempocat.engine.cat.validity import VALIDITIES
from tempocat.engine.formats.snapshots import parse_snapshot
from tempocat.engine.operations.log import Log
from tempocat.engine.session.corrections import rescoring
from tempocat.engine.session.decision import decide
from tempocat.engine.session.events import Event, History, ItemServed, LearnerPast, ScaleFigures, SessionEnded
from tempocat.engine.session.learners import scale_names
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot
from tempocat.stores.protocol import SNAPSHOTS, Span

TOLERANCE = 1e-9
"""One machine gives the same bits again. Another processor may round the last of them differently."""
IMPOSSIBLE = "it names an item, answer or version that does not exist"
_FIGURES = {
    "ability": "an ability",
    "standard_error": "a standard error",
    "accuracy_ability": "an ability from accuracy",
    "accuracy_error": "a standard error from accuracy",
    "estimate": "an estimate to report",
    "estimate_error": "an error to report",
    "shortfall": "a shortfall",
}
Views = Callable[[int], BankSnapshot | None]
"""By the number of a snapshot. None if the log does not have it."""


class Decision(NamedTuple):
    before: History
    logged: ItemServed | SessionEnded
    view: BankSnapshot | None
    decided: ItemServed | SessionEnded | None
    """None without the view."""


def views_of(log: Log, version_history: VersionHistory) -> Views:
    """`version_history` must have every version: the latest tables serve the earlier ones too."""

    @lru_cache(1024)
    def view(number: int) -> BankSnapshot | None:
        stored = b"".join(log.read(Span(SNAPSHOTS, number, number + 1)))
        return BankSnapshot(number, parse_snapshot(stored), version_history.pool.tables) if stored else None

    return view


def decisions(history: History, views: Views, version_history: VersionHistory) -> Iterator[Decision]:
    """Every step follows the logged ones before it, so that one mismatch does not hide the rest."""
    before = History(history.id, 0, history.opening)
    outcomes: list[ItemServed | SessionEnded] = [*history.servings, *filter(None, [history.closing])]
    for position, logged in enumerate(outcomes):
        yield _decision(before, logged, views, version_history)
        before = before.extended((logged, *history.answers[position : position + 1]), 0)


def lapse_decisions(history: History, views: Views, version_history: VersionHistory) -> Iterator[Decision]:
    """The expiries that a reopening has set aside."""
    for number, lapse in enumerate(history.lapses):
        yield _decision(history.as_closed(number)._replace(closing=None), lapse.closing, views, version_history)


def _decision(
    before: History, logged: ItemServed | SessionEnded, views: Views, version_history: VersionHistory
) -> Decision:
    view = views(logged.snapshot) if logged.snapshot >= 0 else None
    return Decision(before, logged, view, view and _decided(before, logged, view, version_history))


def _decided(
    before: History, logged: ItemServed | SessionEnded, view: BankSnapshot, version_history: VersionHistory
) -> ItemServed | SessionEnded:
    """A solver that ran out of time gives the same plan with no time at all. A closing does not say if it did."""
    if isinstance(logged, ItemServed):
        decided = decide(before, view, version_history, RUNNING, 0.0, 0.0 if logged.fallback else inf)
        if isinstance(decided, ItemServed) and is_rounding_tie(before, logged, decided, view, version_history):
            return decided._replace(revision=logged.revision)
        return decided
    stop = logged.stop if logged.stop in (EXPIRED, ENDED) else RUNNING
    decided = decide(before, view, version_history, stop, logged.at, inf)
    return decided if isinstance(decided, SessionEnded) else decide(before, view, version_history, stop, logged.at, 0.0)


def differences(history: History, made: Iterable[Decision], version_history: VersionHistory) -> Iterator[str]:
    """How the log and the engine disagree about these decisions, and about the session's rescorings."""
    for before, logged, _, decided in made:
        place = f"after {len(before.answers)} answers"
        if decided is None:
            yield f"{place} the log names snapshot {logged.snapshot}, which it does not have"
        elif type(logged) is type(decided) and (figure := figure_difference(logged, decided)):
            yield f"{place} {figure}"
        elif logged[:2] != decided[:2] if isinstance(logged, ItemServed) else logged[1:4] != decided[1:4]:
            in_log, given = _told(logged, version_history), _told(decided, version_history)
            yield f"{place} the log has {in_log}, and the engine gives {given}"
    for count, was in enumerate(history.rescorings):
        earlier = history._replace(rescorings=history.rescorings[:count])
        past = was.past or history.opening.past
        now = rescoring(earlier, version_history, was.version, was.versions, was.at, was.reason, past)
        if now is None or (now.amendments, now.validity) != (was.amendments, was.validity):
            yield f"rescoring {count + 1} does not follow from the corrections to its items"
        elif figure := figure_difference(was, now):
            yield f"in rescoring {count + 1} {figure}"


def is_possible(history: History, version_history: VersionHistory) -> bool:
    """Whether its numbers point at things that exist. The kernels take that on trust."""
    opening, closing, revisions = history.opening, history.closing, version_history.pool.revisions
    if not (opening.prior_sd > 0 and len(history.servings) - len(history.answers) in (0, 1)):
        return False
    if not (0 <= opening.version < len(version_history.versions) and (closing or history.pending)):
        return False
    if not all(0 <= later.version < len(version_history.versions) for later in history.rescorings):
        return False
    if not all(0 <= item < len(version_history.pool.latest) for item in (*opening.seen, *(opening.only or ()))):
        return False
    if closing and not (0 < closing.stop < len(STOP_REASONS) and 0 <= closing.validity < len(VALIDITIES)):
        return False
    if not all(0 <= serving.revision < len(revisions) for serving in history.servings):
        return False
    pasts = [opening.past, *(later.past for later in history.rescorings)]
    if not all(_is_whole(past, version_history) for past in pasts if past):
        return False
    with_scales: list[Any] = [*history.servings, *filter(None, [closing]), *history.rescorings]
    if any(len(event.scales) != len(version_history.pool.scales) for event in with_scales):
        return False
    if len(opening.scale_priors) not in (0, len(version_history.pool.scales)):
        return False
    answered = list(zip(history.servings, history.answers, strict=False))
    scored = sum(not (serving.side or answer.void) for serving, answer in answered)
    return scored <= version_history.configs[opening.version].stop.max_items and all(
        answer.answer in (UNANSWERED, SKIP, *range(revisions[serving.revision].categories))
        for serving, answer in answered
    )


def _is_whole(past: LearnerPast, version_history: VersionHistory) -> bool:
    """Whether a learner's past has every number for each of its attempts and scales."""
    columns = [
        past.gaps,
        past.practice,
        *(column for scale in past.scales for column in (scale.precisions, scale.shifts)),
    ]
    if len(past.attempts) > WINDOW or any(len(column) != len(past.attempts) for column in columns):
        return False
    return not past.attempts or len(past.scales) == len(scale_names(version_history))


def figure_difference(logged: Event, decided: Event, names: Iterable[str] = _FIGURES) -> str | None:
    """The first of the named figures in which two events of one kind differ, in words."""
    for name in names:
        was, now = getattr(logged, name, 0.0), getattr(decided, name, 0.0)
        was = nan if was is None else was
        if not (isclose(was, now, rel_tol=TOLERANCE, abs_tol=TOLERANCE) or (isnan(was) and isnan(now))):
            return f"the log has {_FIGURES[name]} of {was:.10g}, and the answers give {now:.10g}"
    was, now = _scale_numbers(logged), _scale_numbers(decided)
    if was and not np.allclose(was, now, TOLERANCE, TOLERANCE, equal_nan=True):
        return "the log has other figures for a scale than the answers give"
    return None


def _scale_numbers(event: Event) -> list[Sequence[float]]:
    return [scale.numbers() if isinstance(scale, ScaleFigures) else scale for scale in getattr(event, "scales", ())]


def _told(event: ItemServed | SessionEnded, version_history: VersionHistory) -> str:
    if isinstance(event, SessionEnded):
        return f"a stop ({STOP_REASONS[event.stop]}, {VALIDITIES[event.validity]})"
    return f"{'pretest item' if event.side else 'item'} {version_history.pool.revisions[event.revision].id!r}"
