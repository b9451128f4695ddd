"""Asking the adaptive core what follows a session's events: the next item, or the result."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tempocat.bank.pool import Tables
from tempocat.compiled import Ints, Record, Records
from tempocat.engine.cat.draws import SESSION_SEED, derive
from tempocat.engine.cat.policy import Plan, Policy
from tempocat.engine.cat.scales.workspace import JOINT
from tempocat.engine.cat.state import BARRED, RUNNING, SEEN, SESSION, Workspace
from tempocat.engine.session.events import History, ItemServed, ScaleFigures, SessionEnded, SessionStarted, session_key
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot


def decide(
    history: History, bank: BankSnapshot, version_history: VersionHistory, stop: int, now: float, seconds: float
) -> ItemServed | SessionEnded:
    """What follows a session's events under a snapshot. Pure, unless the solver runs out of its `seconds`."""
    opening, selection_state = history.opening, bank.snapshot.selection_state
    policy = version_history.policy(opening.version, selection_state.versions)
    workspace, steps, sessions = to_arrays(history, policy, bank.tables)
    session = sessions[0]
    session["stop"] = stop
    before = Plan() if policy.compiled else Plan(last_plan(history, policy.compiled_rules.revisions))
    plan = policy.advance(sessions, steps, workspace, bank.tables, selection_state, before, seconds)
    if session["stop"] != RUNNING:
        return SessionEnded(now, bank.number, *figures_of(session, workspace, SessionEnded._fields[2:]))
    revision, _, side, *_ = steps.item(-1)
    changed = plan is not before and not np.array_equal(plan.columns, before.columns)
    ability, error = float(session["ability"]), float(session["standard_error"])
    columns = plan.columns.tolist() if changed else None
    scales: tuple[tuple[float, float], ...] = ()
    if workspace.scales is not None:
        rows = workspace.scales.rows[JOINT]
        scales = tuple(zip(rows["ability"].tolist(), rows["standard_error"].tolist(), strict=True))
    return ItemServed(revision, side, bank.number, ability, error, columns, plan.fallback, scales)


def figures_of(session: Record, workspace: Workspace, names: Iterable[str]) -> list[Any]:
    """These fields of the event that ends or rescores a session, from the core's result."""
    rows = () if workspace.scales is None else workspace.scales.rows[JOINT]
    scales = tuple(ScaleFigures(*(row[name].tolist() for name in ScaleFigures._fields)) for row in rows)
    return [scales if name == "scales" else session[name].tolist() for name in names]


def to_arrays(history: History, policy: Policy, tables: Tables) -> tuple[Workspace, Records, Records]:
    """A session as the core takes it: a workspace, its steps and then a blank one, and one `SESSION` row."""
    opening = history.opening
    workspace = policy.workspace(tables)
    steps = history.steps(spare=1)
    sessions = np.zeros(1, SESSION)
    if opening.seen:
        workspace.availability[list(opening.seen)] = SEEN
    if opening.only is not None:
        availability = workspace.availability[list(opening.only)]
        workspace.availability[:] = BARRED
        workspace.availability[list(opening.only)] = availability
    # Another item takes the place of a declined one, so someone who declines everything would get the whole bank.
    config = policy.config
    if config.score.skips == "missing" and sum(each.declined for each in history.answers) >= config.stop.max_items:
        workspace.availability[:] = BARRED
    session = sessions[0]
    session["seed"] = derive(policy.config.seed, SESSION_SEED, session_key(history.id))
    set_conditions(session, workspace, opening)
    return workspace, steps, sessions


def set_conditions(session: Record, workspace: Workspace, opening: SessionStarted) -> None:
    """Give a `SESSION` row and its workspace the priors and the timing that the session began with."""
    session["prior_mean"], session["prior_sd"] = opening.prior_mean, opening.prior_sd
    session["timed"] = not opening.untimed
    if opening.scale_priors and workspace.scales is not None:
        details = workspace.scales.details
        details["prior_mean"], details["prior_sd"] = zip(*opening.scale_priors, strict=True)
        session["scales_apart"] = True


def last_plan(history: History, revisions: Ints) -> Ints:
    """The latest plan that was logged, less the items served since."""
    plan = next((serving.plan for serving in reversed(history.servings) if serving.plan is not None), ())
    columns = np.array(plan, np.int64)
    return columns[~np.isin(revisions[columns], [serving.revision for serving in history.servings])]
