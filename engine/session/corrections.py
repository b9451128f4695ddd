"""A finished session's score, worked out again: under corrections to its items, or under a later bank version.

The answers as they were sent and the path that they took never change. A `SessionRescored` is a pure function of them
and the version history, and is appended to the session.
"""

from collections.abc import Iterator
from math import isnan
from typing import Any

import numpy as np

from tempocat.bank.items import Item
from tempocat.bank.models import SKIP
from tempocat.bank.pool import Pool
from tempocat.compiled import Record, Records
from tempocat.engine.cat.policy import Plan
from tempocat.engine.cat.state import SCORED, SESSION, UNANSWERED, VOID, Workspace
from tempocat.engine.session.decision import figures_of, set_conditions
from tempocat.engine.session.events import (
    FIGURES,
    POSTERIOR_FIGURES,
    Amendment,
    AnswerRecorded,
    History,
    LearnerPast,
    SessionEnded,
    SessionRescored,
)
from tempocat.engine.session.learners import forecasts, under_version
from tempocat.engine.versions.history import ItemCorrection, VersionHistory
from tempocat.engine.versions.snapshot import BLANK

_ROUNDING = 1e-9  # releases differ in the last bits of a posterior


def rescoring(
    history: History,
    version_history: VersionHistory,
    version: int,
    versions: int,
    at: float,
    reason: str | None = None,
    past: LearnerPast | None = None,
) -> SessionRescored | None:
    """A closed session under bank `version` and the corrections in the first `versions`. None if nothing would change.

    Without a `reason` it gives that of the latest correction that bears on it. `past` replaces a learner's.
    """
    past_in_force = history.conditions.past
    past = past or past_in_force
    sent = history.steps(spare=1)
    pool = version_history.pool
    steps = sent.copy()
    applied = list(corrections_of(history, version_history, versions))
    for position, correction in applied:
        _correct(steps[position], history.answers[position], correction, pool)
    if version != history.opening.version:
        if version_history.configs[version].score.skips == "missing":
            _void_skips(steps, history, pool)
        _advance_revisions(steps[: len(history.answers)], pool, version)
    amended = np.flatnonzero((steps["answer"] != sent["answer"]) | (steps["role"] != sent["role"])).tolist()
    amendments = tuple(Amendment(row, int(steps["answer"][row]), bool(steps["role"][row] == VOID)) for row in amended)
    if (version, amendments, past) == (history.version, history.amendments, past_in_force):
        return None
    if reason is None and (amendments == history.amendments or not applied):
        reason = "an earlier attempt was rescored"
    elif reason is None:
        reason = max((correction for _, correction in applied), key=lambda each: each.version).reason
    opening = history.opening
    revised: dict[str, Any] = {}
    if past and past != opening.past:
        priors = forecasts(past, opening.version, version_history)
        opening = opening.forecast_from(past, priors)
        revised = {"past": past, "priors": priors}
    figures = dict(
        zip(FIGURES, _figures(history._replace(opening=opening), steps, version_history, version), strict=True)
    )
    found = SessionRescored(at, versions, version, reason, amendments, **figures, **revised)
    return None if _says_the_same(found, history, version_history) else found


def figures_as_logged(
    history: History, logged: SessionEnded | SessionRescored, version_history: VersionHistory, uncorrected: bool = False
) -> dict[str, Any]:
    """The figures that a closed session's answers give under the bank version and amendments that `logged` names.

    With `uncorrected`, several scales' posteriors lack the correction for lucky guesses, as they did in format 2.
    """
    return dict(
        zip(FIGURES, figures_of(*replayed(history, logged, version_history, uncorrected), FIGURES), strict=True)
    )


def replayed(
    history: History, logged: SessionEnded | SessionRescored, version_history: VersionHistory, uncorrected: bool = False
) -> tuple[Record, Workspace]:
    """A closed session's `SESSION` row and workspace, under the bank version and amendments that `logged` names."""
    history = history._replace(rescorings=(logged,) if isinstance(logged, SessionRescored) else ())
    steps = history.amended_steps(spare=1)
    if history.version != history.opening.version:
        _advance_revisions(steps[: len(history.answers)], version_history.pool, history.version)
    return _replay(history._replace(opening=history.conditions), steps, version_history, history.version, uncorrected)


def corrections_of(
    history: History, version_history: VersionHistory, versions: int
) -> Iterator[tuple[int, ItemCorrection]]:
    """The position of each answer that a correction covers, with the latest one that does.

    A correction covers what was served before it: an item that comes back afterwards has been repaired.
    """
    pool = version_history.pool
    for position, (serving, answer) in enumerate(zip(history.servings, history.answers, strict=False)):
        made = version_history.corrections.get(pool.revisions[serving.revision].id, ())
        latest = next((each for each in reversed(made) if each.version < versions), None)
        if latest and answer.answer != UNANSWERED and pool.tables.entries["born"][serving.revision] < latest.version:
            yield position, latest


def needs_choice(answer: AnswerRecorded, item: Item) -> bool:
    """Whether its mark depends on the option that was picked."""
    return not (item.is_timeout(answer.seconds) or answer.void or answer.answer in (SKIP, UNANSWERED))


def _correct(step: np.void, answer: AnswerRecorded, correction: ItemCorrection, pool: Pool) -> None:
    markable = needs_choice(answer, pool.revisions[step["revision"]])
    if correction.rule == "reverse" and markable:
        step["answer"] = 1 - answer.answer
    elif correction.rule == "key" and markable and answer.choice is not None:
        step["answer"] = answer.choice in correction.keys
    elif step["role"] == SCORED and (correction.rule == "drop" or (correction.rule == "key" and markable)):
        step["role"] = VOID


def _void_skips(steps: Records, history: History, pool: Pool) -> None:
    """Take skips and timeouts out of the score. No rescoring puts a declined question in: it was free to decline."""
    for step, answer in zip(steps, history.answers, strict=False):
        item = pool.revisions[step["revision"]]
        if step["role"] == SCORED and (answer.answer == SKIP or item.is_timeout(answer.seconds)):
            step["role"] = VOID


def _advance_revisions(steps: Records, pool: Pool, version: int) -> None:
    """Give each scored step the last parameters that its item had in production by `version`, or else void it.

    Parameters that belong to another time limit or number of categories describe another question.
    """
    entries = pool.tables.entries
    usable = np.flatnonzero(entries["production"] & (entries["born"] <= version))
    items = entries["item"][usable]
    for position in np.flatnonzero(steps["role"] == SCORED):
        served = int(steps["revision"][position])
        form = pool.revisions[served].time_limit, pool.revisions[served].categories
        for revision in usable[items == entries["item"][served]][::-1].tolist():
            if (pool.revisions[revision].time_limit, pool.revisions[revision].categories) == form:
                steps["revision"][position] = revision
                break
        else:
            steps["role"][position] = VOID


def _figures(history: History, steps: Records, version_history: VersionHistory, version: int) -> list[Any]:
    return figures_of(*_replay(history, steps, version_history, version), FIGURES)


def _replay(
    history: History, steps: Records, version_history: VersionHistory, version: int, uncorrected: bool = False
) -> tuple[Record, Workspace]:
    assert history.closing is not None
    policy = version_history.policy(version, version + 1)
    tables = version_history.pool.tables
    sessions = np.zeros(1, SESSION)
    sessions["stop"] = history.closing.stop
    sessions["shortfall"] = history.closing.shortfall  # an item that is dropped afterwards does not cut a test short
    workspace = policy.workspace(tables, len(steps))  # the session may be longer than this version's tests are
    if workspace.scales is not None:
        workspace.scales.normals["uncorrected"] = uncorrected
    set_conditions(sessions[0], workspace, under_version(history.opening, version, version_history))
    policy.advance(sessions, steps, workspace, tables, BLANK.selection_state, Plan())
    return sessions[0], workspace


def _says_the_same(found: SessionRescored, history: History, version_history: VersionHistory) -> bool:
    """Whether a rescoring changes nothing, as when a later version differs only in items that the session lacks."""
    outcome = history.outcome
    assert outcome is not None
    new, old = version_history.configs[found.version], version_history.configs[history.version]
    if found.amendments != history.amendments or (new.score, new.stop.cut_scores) != (old.score, old.stop.cut_scores):
        return False
    if _agree(found, outcome):
        return True
    # An earlier release judged and reported by other rules, which alone are no reason to replace a result.
    same_posterior = all(
        np.allclose(getattr(found, name), getattr(outcome, name), rtol=0, atol=_ROUNDING, equal_nan=True)
        for name in POSTERIOR_FIGURES
    )
    return same_posterior and _agree(found, outcome._replace(**figures_as_logged(history, outcome, version_history)))


def _agree(found: SessionRescored, outcome: SessionEnded | SessionRescored) -> bool:
    pairs = [(getattr(found, name), getattr(outcome, name)) for name in FIGURES if name != "scales"]
    for now, was in zip(found.scales, outcome.scales, strict=True):
        pairs += zip(now.numbers(), was.numbers(), strict=True)
    return all(a == b or (b is not None and isnan(a) and isnan(b)) for a, b in pairs)
