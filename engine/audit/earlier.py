"""Logs that an earlier release wrote. Its rules for choosing, judging and promoting are gone, so those are taken as
logged. The scores are worked out again from the answers.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from math import isclose, isnan, nan
from typing import Any

import numpy as np

from tempocat.compiled import Record, Records
from tempocat.engine.audit.steps import TOLERANCE, figure_difference
from tempocat.engine.cat.core import conclude
from tempocat.engine.cat.state import COMPLETE
from tempocat.engine.cat.validity import CUT_SHORT, INCOMPLETE, NO_ANSWERS, RAPID_GUESSING, VALID
from tempocat.engine.formats.events import pack_events
from tempocat.engine.formats.records import FORMAT
from tempocat.engine.session.corrections import figures_as_logged, replayed
from tempocat.engine.session.events import POSTERIOR_FIGURES, Event, History, ItemServed, SessionEnded, SessionRescored
from tempocat.engine.versions.history import VersionHistory

Outcome = SessionEnded | SessionRescored
_FORMAT_2_RISE = 0.06  # prior SDs


def is_earlier(history: History) -> bool:
    return history.opening.format < FORMAT


def score_differences(history: History, version_history: VersionHistory) -> Iterator[str]:
    """How the logged result and each rescoring differ from what the answers give."""
    if history.closing is None:
        return
    results: list[Outcome] = [history.closing, *history.rescorings]
    for count, logged in enumerate(results):
        difference = _difference(history, logged, version_history, uncorrected=False)
        if difference and logged.scales:  # a session that began under format 2 may have ended under either
            difference = _difference(history, logged, version_history, uncorrected=True)
        if difference:
            place = f"in rescoring {count}" if count else f"after {len(history.answers)} answers"
            yield f"{place} {difference}"


def _difference(history: History, logged: Outcome, version_history: VersionHistory, uncorrected: bool) -> str | None:
    assert history.closing is not None
    worked = logged._replace(**figures_as_logged(history, logged, version_history, uncorrected))
    version = logged.version if isinstance(logged, SessionRescored) else history.opening.version
    is_mean = not version_history.policy(version, version + 1).reestimates
    if logged.estimate_error is None:
        return figure_difference(logged, worked, POSTERIOR_FIGURES) or _format_1_difference(logged, worked, is_mean)
    is_mean &= history.closing.shortfall == COMPLETE
    if logged.scales:
        session, workspace = replayed(history, logged, version_history, uncorrected)
        assert workspace.scales is not None
        return _scales_difference(logged, worked, session, workspace.scales.rows, is_mean)
    difference = figure_difference(logged, _under_logged_verdict(logged, worked, is_mean))
    if difference and not is_mean and _had_srt_guesses_left_out(history, logged, version_history):
        return figure_difference(logged, _with_logged_estimates(logged, worked))
    if difference:
        others = _format_2_estimates(history, logged, version_history, version)
        if any(not figure_difference(logged, worked._replace(**other)) for other in others):
            return None
    return difference


def _had_srt_guesses_left_out(history: History, logged: Outcome, version_history: VersionHistory) -> bool:
    """Up to format 3, the times of such guesses still entered the bound on what time may add."""
    session, _ = replayed(history, logged, version_history)
    return bool(session["left_out"] and session["has_times"])


def _scales_difference(logged: Outcome, worked: Outcome, session: Record, rows: Records, is_mean: bool) -> str | None:
    """With several scales, whose posteriors are in `rows`. Releases differ in how much of time's effect they report.

    So an estimate that `is_mean` of a posterior may differ by as much as time moves any scale. Any other is known only
    if time moves none, and no answer was left out.
    """
    reach = float(np.abs(rows["ability"] - rows["accuracy_ability"]).max())
    was, now = (np.array([one.estimate, *(scale.estimate for scale in one.scales)]) for one in (logged, worked))
    is_too_far = is_mean and (np.abs(was - now) > reach + TOLERANCE).any()
    if session["left_out"] or ((reach > 0 or logged.validity != worked.validity) and not is_too_far):
        worked = _with_logged_estimates(logged, worked)
    if session["has_message"]:  # format 2 let no log-normal time into these posteriors
        return figure_difference(_without_timed_figures(logged), _without_timed_figures(worked))
    return figure_difference(logged, worked)


def _without_timed_figures(outcome: Outcome) -> Outcome:
    blank: dict[str, Any] = {"ability": nan, "standard_error": nan}
    scales = [scale._replace(**blank, prior_mean=nan, prior_sd=nan, weights=()) for scale in outcome.scales]
    return outcome._replace(**blank, scales=scales)


def _under_logged_verdict(logged: Outcome, worked: Outcome, is_mean: bool) -> Outcome:
    """`worked`, with the logged estimate if another verdict on the session's times accounts for it.

    A verdict says how far the estimate moves from the posterior on accuracy towards that with time. If the estimate
    `is_mean` of a posterior, it must lie between the two. Any other is known only under this release's own verdict.
    """
    has_other_verdict = logged.validity != worked.validity
    if isnan(logged.estimate):
        is_explained = has_other_verdict and logged.validity in (NO_ANSWERS, INCOMPLETE, CUT_SHORT)
    elif is_mean:
        may_rise = logged.validity in (VALID, RAPID_GUESSING)  # the latter after a run of guesses
        highest = max(logged.accuracy_ability, logged.ability) if may_rise else logged.accuracy_ability
        rests_on_time = (logged.estimate, logged.estimate_error) == (logged.ability, logged.standard_error)
        is_bounded = logged.accuracy_ability <= logged.estimate <= highest
        is_explained = rests_on_time or (is_bounded and logged.estimate_error == logged.accuracy_error)
    else:
        is_explained = has_other_verdict
    return _with_logged_estimates(logged, worked) if is_explained else worked


def _with_logged_estimates(logged: Outcome, worked: Outcome) -> Outcome:
    scales = [
        now._replace(estimate=was.estimate, estimate_error=was.estimate_error)
        for now, was in zip(worked.scales, logged.scales, strict=True)
    ]
    return worked._replace(estimate=logged.estimate, estimate_error=logged.estimate_error, scales=scales)


def _format_2_estimates(
    history: History, logged: Outcome, version_history: VersionHistory, version: int
) -> Iterator[dict[str, Any]]:
    """What format 2 could report. Rapid guesses barred no score there, and the bound on time was a fixed rise."""
    policy = version_history.policy(version, version + 1)
    session, workspace = replayed(history, logged, version_history)
    bounded = session["accuracy_ability"] + _FORMAT_2_RISE * session["prior_sd"]
    estimates = [(session["accuracy_ability"], session["accuracy_error"])] * bool(session["left_out"])
    if session["has_message"] or logged.validity in (VALID, CUT_SHORT):
        estimates.append((session["ability"], session["standard_error"]))
    if session["has_times"] and logged.validity in (VALID, CUT_SHORT) and bounded < session["ability"]:
        estimates.append((bounded, session["accuracy_error"]))
    for estimate, error in estimates:
        session["estimate"], session["estimate_error"] = estimate, error
        session["validity"], session["left_out"] = VALID, 0
        if policy.reestimates:
            policy.reestimate(session, workspace, version_history.pool.tables)
        else:
            conclude(session, None, policy.compiled_rules.rules[0])
        yield {name: float(session[name]) for name in ("estimate", "estimate_error")}


def _format_1_difference(logged: Outcome, worked: Outcome, is_mean: bool) -> str | None:
    """In format 1 a valid session's estimate rested on time, and a flagged one's on accuracy."""
    if logged.validity in (NO_ANSWERS, INCOMPLETE):
        expected = nan
    elif is_mean:
        expected = worked.ability if logged.validity == VALID else worked.accuracy_ability
    elif logged.validity == worked.validity:
        expected = worked.estimate
    else:
        return None
    if isclose(logged.estimate, expected, abs_tol=TOLERANCE) or (isnan(logged.estimate) and isnan(expected)):
        return None
    return f"the log has an estimate to report of {logged.estimate:.10g}, and the answers give {expected:.10g}"


class Renumbering:
    """Fits a format 1 export's sessions to a version history without the versions that maintenance published.

    Such an export has the first bank and the changes made by hand, but no promoted item's parameters and no learnt
    weight on time. Each served revision is replaced by the one that the item had in `version_history` at the time.
    `snapshots` has the snapshot that published each later version, and `names` each served revision's item.
    """

    def __init__(self, version_history: VersionHistory, snapshots: Sequence[int], names: Mapping[int, str]) -> None:
        self._version_history, self._snapshots, self._names = version_history, snapshots, names
        self._revisions: dict[str, list[int]] = {}
        for revision, item in enumerate(version_history.pool.revisions):
            self._revisions.setdefault(item.id, []).append(revision)

    def events(self, history: History) -> bytes:
        first = history.servings[0] if history.servings else history.closing
        version = bisect_right(self._snapshots, first.snapshot) if first else 0
        events: list[Event] = [history.opening._replace(version=version)]
        for event in list(history.events())[1:]:
            if isinstance(event, ItemServed):
                known = bisect_right(self._snapshots, event.snapshot) if event.side else version
                event = event._replace(revision=self._revision(event.revision, known))
            elif isinstance(event, SessionRescored):
                then = sum(later.at <= event.at for later in self._version_history.versions[1:])
                event = event._replace(version=version if event.version == history.opening.version else then)
            events.append(event)
        return pack_events(events)

    def is_whole(self, history: History) -> bool:
        """Whether the export has every parameter that this session, as it was logged, was scored with."""
        known = len(self._version_history.versions[0].items)
        same_bank = all(rescoring.version == history.opening.version for rescoring in history.rescorings)
        return same_bank and all(serving.side or serving.revision < known for serving in history.servings)

    def _revision(self, logged: int, version: int) -> int:
        if logged < len(self._version_history.versions[0].items):
            return logged
        revisions = self._revisions.get(self._names.get(logged, ""), [0])  # no row names an item that nobody answered
        born = self._version_history.pool.tables.entries["born"]
        return next((each for each in reversed(revisions) if born[each] <= version), revisions[0])
