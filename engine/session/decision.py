"""Asking the adaptive core what follows a session's events: the next item, or the result."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tempocat.bank.pool import Tables
from tempocat.compiled import Ints, Record, Records
from tempocat.engine.cat.draws import SESSION_SEED, derive
from tempocat.engine.cat.policy import Plan, Policy
from tempocat.engine.cat.scales.workspace import JOINT
from tempocat.engine.cat.state import BARRED, FREE, RUNNING, SEEN, SESSION, STEP, STOP_REASONS, StopReason, Workspace
from tempocat.engine.config.schema import Config
from tempocat.engine.session.events import History, ItemServed, ScaleFigures, SessionEnded, SessionStarted, session_key
from tempocat.engine.session.learners import error_correlation
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot

_NO_PLAN = Plan()
_ROWS_KEPT = 2048


class _Arrays:
    """The arrays in which the core works out one step. Making them takes longer than the step, so they are reused."""

    def __init__(self, policy: Policy, tables: Tables) -> None:
        self.workspace = policy.workspace(tables)
        self.sessions = np.zeros(1, SESSION)
        self.row = self.sessions.view(np.uint8).data
        """The bytes of the one row of `sessions`. This and the next three are quicker to use than the row's fields."""
        self.stop = self.sessions["stop"].data
        self.ability = self.sessions["ability"].data
        self.standard_error = self.sessions["standard_error"].data
        self._make_steps(policy.config.stop.max_items + 1)

    def steps_of(self, history: History) -> Records:
        """The session's steps, and then a blank one. `revisions` and `sides` are their columns."""
        count = len(history.servings) + 1
        if count > len(self._steps):
            self._make_steps(2 * count)
        self._step_bytes[: count * STEP.itemsize] = history.step_bytes(spare=1)
        return self._steps[:count]

    def _make_steps(self, count: int) -> None:
        self._steps = np.zeros(count, STEP)
        self._step_bytes = self._steps.view(np.uint8).data
        self.revisions = self._steps["revision"].data
        self.sides = self._steps["side"].data


class _Cache(NamedTuple):
    """What the steps under one policy keep for each other. No result depends on it."""

    spare: list[_Arrays]
    first_rows: dict[str, tuple[SessionStarted, bytes]]
    """By session, its start and the `SESSION` row that follows from that."""


_caches: WeakKeyDictionary[Policy, _Cache] = WeakKeyDictionary()


def decide(
    history: History, bank: BankSnapshot, version_history: VersionHistory, stop: int, now: float, seconds: float
) -> ItemServed | SessionEnded:
    """What follows a session's events under a snapshot. Pure, unless the solver runs out of its `seconds`."""
    selection_state = bank.snapshot.selection_state
    policy = version_history.policy(history.opening.version, selection_state.versions)
    cache = _caches.get(policy) or _caches.setdefault(policy, _Cache([], {}))
    arrays = _loaded(history, policy, bank.tables, cache)
    workspace = arrays.workspace
    steps = arrays.steps_of(history)
    arrays.stop[0] = stop
    before = _NO_PLAN if policy.compiled else Plan(last_plan(history, policy.compiled_rules.revisions))
    plan = policy.advance(arrays.sessions, steps, workspace, bank.tables, selection_state, before, seconds)
    outcome: ItemServed | SessionEnded
    if arrays.stop[0] != RUNNING:
        outcome = SessionEnded(now, bank.number, *figures_of(arrays.sessions[0], workspace, SessionEnded._fields[2:]))
    else:
        revision, side = arrays.revisions[len(steps) - 1], arrays.sides[len(steps) - 1]
        changed = plan is not before and not np.array_equal(plan.columns, before.columns)
        columns = plan.columns.tolist() if changed else None
        scales: tuple[tuple[float, float], ...] = ()
        if workspace.scales is not None:
            rows = workspace.scales.rows[JOINT]
            scales = tuple(zip(rows["ability"].tolist(), rows["standard_error"].tolist(), strict=True))
        ability, error = arrays.ability[0], arrays.standard_error[0]
        outcome = ItemServed(revision, side, bank.number, ability, error, columns, plan.fallback, scales)
    if not history.opening.scale_priors:  # they stay in the workspace
        cache.spare.append(arrays)
    return outcome


def stop_reason_of(history: History, config: Config) -> StopReason | None:
    """Why the session closed, or None while it is open. `config` is the one that it began under."""
    reason = STOP_REASONS[history.closing.stop] if history.closing else None
    if reason is StopReason.BANK_EXHAUSTED and _declined_too_many(history, config):
        return StopReason.DECLINED
    return reason


def _declined_too_many(history: History, config: Config) -> bool:
    """Another item takes the place of a declined one, so without a cap someone could be asked the whole bank."""
    return config.score.skips == "missing" and sum(each.declined for each in history.answers) >= config.stop.max_items


def figures_of(session: Record, workspace: Workspace, names: Iterable[str]) -> list[Any]:
    """These fields of the event that ends or rescores a session, from the core's result."""
    rows = () if workspace.scales is None else workspace.scales.rows[JOINT]
    scales = tuple(ScaleFigures(*(row[name].tolist() for name in ScaleFigures._fields)) for row in rows)
    return [scales if name == "scales" else session[name].tolist() for name in names]


def to_arrays(history: History, policy: Policy, tables: Tables) -> tuple[Workspace, Records, Records]:
    """A session as the core takes it: a workspace, its steps and then a blank one, and one `SESSION` row."""
    arrays = _loaded(history, policy, tables, _Cache([], {}))
    return arrays.workspace, history.steps(spare=1), arrays.sessions


def _loaded(history: History, policy: Policy, tables: Tables, cache: _Cache) -> _Arrays:
    """Arrays that no other thread has, with the session's row and the items that are available to it."""
    try:
        arrays = cache.spare.pop()
    except IndexError:
        arrays = _Arrays(policy, tables)
    if len(arrays.workspace.availability) != tables.item_count:
        arrays = _Arrays(policy, tables)
    opening = history.opening
    workspace = arrays.workspace
    if opening.only is None:
        workspace.availability.fill(FREE)
    else:
        workspace.availability.fill(BARRED)
        workspace.availability.put(opening.only, FREE)
    if opening.seen:
        seen = list(opening.seen)
        workspace.availability[seen] = np.maximum(workspace.availability[seen], SEEN)
    config = policy.config
    if _declined_too_many(history, config):
        workspace.availability[:] = BARRED
    known = cache.first_rows.get(history.id)
    if known and known[0] is opening:
        arrays.row[:] = known[1]
        return arrays
    arrays.row[:] = bytes(SESSION.itemsize)
    session = arrays.sessions[0]
    session["seed"] = derive(config.seed, SESSION_SEED, session_key(history.id))
    set_conditions(session, workspace, opening)
    if not opening.scale_priors:
        if len(cache.first_rows) >= _ROWS_KEPT:
            cache.first_rows.clear()
        cache.first_rows[history.id] = opening, bytes(arrays.row)
    return arrays


def set_conditions(session: Record, workspace: Workspace, opening: SessionStarted) -> None:
    """Give a `SESSION` row and its workspace the priors and the timing that the session began with."""
    session["prior_mean"], session["prior_sd"] = opening.prior_mean, opening.prior_sd
    session["timed"] = not opening.untimed
    session["predates_format_4"] = opening.predates_format_4
    if opening.scale_priors and workspace.scales is not None:
        details = workspace.scales.details
        details["prior_mean"], details["prior_sd"] = zip(*opening.scale_priors, strict=True)
        details["error_correlation"] = error_correlation(opening)
        session["scales_apart"] = True


def last_plan(history: History, revisions: Ints) -> Ints:
    """The latest plan that was logged, less the items served since."""
    plan = next((serving.plan for serving in reversed(history.servings) if serving.plan is not None), ())
    columns = np.array(plan, np.int64)
    return columns[~np.isin(revisions[columns], [serving.revision for serving in history.servings])]
