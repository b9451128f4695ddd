"""A bank version's rules, applied to one session for one step.

Most rules run wholly in the kernels. Three need Python between the kernels' calls: shadow tests, passages and
exclusions that bear on pretest items, and a rule that the user has plugged in.
"""

from collections.abc import Callable
from math import hypot, inf, nan
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tempocat.bank.ability.estimators import Estimator, estimate
from tempocat.bank.ability.pace import with_message
from tempocat.bank.ability.posterior import LEFT_OUT, RESPONSE
from tempocat.bank.items import Item
from tempocat.bank.pool import Pool, Tables
from tempocat.compiled import Ints, Record, Records, kernel
from tempocat.compiled.entry_points import entry_point
from tempocat.engine.cat.core import advance, conclude, replay
from tempocat.engine.cat.plugin import PluggedRule, Situation
from tempocat.engine.cat.reporting import replace_estimate, rests_on_time
from tempocat.engine.cat.rules import BY_PLAN, BY_QUOTAS, PLUGGED_IN, CompiledRules, compile_rules
from tempocat.engine.cat.scales.workspace import JOINT, OWN, CompiledScales
from tempocat.engine.cat.selection import NEVER, score_items, selection_estimate
from tempocat.engine.cat.state import (
    BARRED,
    CANDIDATE,
    FROM_ACCURACY,
    RUNNING,
    SESSION,
    STEP,
    VOID,
    WITH_TIME,
    ScaleWorkspace,
    SelectionState,
    Workspace,
)
from tempocat.engine.config.schema import Config
from tempocat.engine.content.blueprint import Blueprint
from tempocat.engine.content.pretests import PretestRules
from tempocat.engine.content.quotas import SCRATCH_ROWS, compile_quotas
from tempocat.engine.content.rules import Content

if TYPE_CHECKING:
    from tempocat.engine.content.shadow import ShadowTests

NO_PLAN = np.zeros(0, np.int64)
_NO_CONTENT = Content()


class Plan(NamedTuple):
    """A session's shadow test."""

    columns: Ints = NO_PLAN
    fallback: bool = False
    """The solver's time ran out, so this is the best plan that was known before its search."""


class Policy:
    """Chooses items and scores sessions under one bank version. It is valid until more items are withdrawn.

    It keeps nothing about any session, and threads may share it.
    """

    def __init__(
        self,
        config: Config,
        pool: Pool,
        version: int,
        versions: int,
        time_counts: bool,
        earlier: "Policy | None" = None,
    ) -> None:
        """`earlier` is the policy of the first version that had this config, if this is a later one."""
        self.config, self._pool, self._version = config, pool, version
        self.compiled_rules = compiled_rules = compile_rules(config, pool, version, time_counts)
        self._rule = PluggedRule(config.selection.rule) if compiled_rules.rules["rule"][0] == PLUGGED_IN else None
        self._scales = CompiledScales.of(config, pool, compiled_rules.revisions) if pool.scales else None
        self._planner: ShadowTests | None = None
        self._pretests: PretestRules | None = None
        content = config.content
        self._has_content = content != _NO_CONTENT
        self._binds_pretests = bool(content.enemies or content.exclude or content.passage)
        self._items = self._items_of(compiled_rules.revisions) if self._has_content or self._rule else ()
        if self._has_content:
            self._add_content(versions, earlier)
        self.compiled = not (self._rule or self._planner or self._pretests)
        """Whether the kernels alone can choose."""
        self._advance_compiled: Callable[..., None] | None = None
        self.reestimates = bool(compiled_rules.rules["reestimates"][0])

    def workspace(self, tables: Tables, length: int = 0) -> Workspace:
        """A new workspace in which every item is free. It has room for a whole test, or for `length` scored items."""
        length = length or self.config.stop.max_items
        scratch = (SCRATCH_ROWS, len(self.compiled_rules.quotas.parent))
        columns = len(self.compiled_rules.revisions)
        scales = self._scales.workspace(length) if self._scales else None
        return Workspace.sized(length, tables.item_count, columns, scratch, self.config.selection.randomesque, scales)

    def advance(
        self,
        sessions: Records,
        steps: Records,
        workspace: Workspace,
        tables: Tables,
        selection_state: SelectionState,
        plan: Plan,
        seconds: float = inf,
    ) -> Plan:
        """Given all `steps` but the last, put the next item in the last, or else score the one row of `sessions`.

        A stop that is already set stands, with its shortfall. A shadow test is sought for at most `seconds`.
        """
        if self._binds_pretests:
            selection_state = self.known_candidates(selection_state, tables)
        if self.compiled:
            arguments = sessions, steps, workspace, self.compiled_rules, tables, selection_state
            self._advance_compiled = self._advance_compiled or entry_point(replay_and_advance, *arguments)
            self._advance_compiled(*arguments)
        else:
            plan = self._advance_in_python(sessions[0], steps, workspace, tables, selection_state, plan, seconds)
        if self.reestimates and sessions["stop"][0] != RUNNING:
            self.reestimate(sessions[0], workspace, tables)
        return plan

    def known_candidates(self, selection_state: SelectionState, tables: Tables) -> SelectionState:
        """Under rules that bind pretest items, without those of later versions, whose enemies this policy lacks."""
        if not self._binds_pretests or selection_state.versions <= self._version + 1:
            return selection_state
        born = tables.entries["born"][selection_state.candidates["revision"]]
        return selection_state._replace(candidates=selection_state.candidates[born <= self._version])

    def warm(self, tables: Tables) -> None:
        """Load what a session may meet only later: any estimator, and the solver that a withdrawal can call for."""
        self._replace_estimate(np.zeros(1, SESSION)[0], np.zeros(0, RESPONSE), (0.0, 1.0), tables)
        conclude(np.zeros(1, SESSION)[0], None, self.compiled_rules.rules[0])
        if self._has_content:
            from tempocat.engine.content import planning

            planning.warm()
            sessions = np.zeros(1, SESSION)
            selection_state = SelectionState(0, np.zeros(0, np.uint8), np.zeros(0, CANDIDATE))
            sessions["prior_mean"], sessions["prior_sd"] = self.config.prior.mean, self.config.prior.sd
            self._advance_in_python(
                sessions[0], np.zeros(1, STEP), self.workspace(tables), tables, selection_state, Plan(), 0.0
            )

    def reestimate(self, session: Record, workspace: Workspace, tables: Tables) -> None:
        """Complete a stopped session's result, with the config's estimator in place of the posterior mean."""
        rules = self.compiled_rules.rules[0]
        scales = workspace.scales
        if scales is None:
            prior = session["prior_mean"], session["prior_sd"]
            if session["has_message"] and rests_on_time(session, rules):
                prior = with_message(session["pace"], *prior)
            self._replace_estimate(session, workspace.responses[: session["scored"]], prior, tables)
        else:
            self._replace_scale_estimates(session, scales, tables)
        conclude(session, scales, rules)

    def _replace_scale_estimates(self, session: Record, scales: ScaleWorkspace, tables: Tables) -> None:
        """The other scales reach an estimate through its prior, so ML and WLE borrow nothing from them."""
        errors = []
        for scale, decides in enumerate(scales.details["decides"]):
            row = scales.rows[OWN if decides else JOINT, scale]
            prior = row["prior_mean"], row["prior_sd"]
            on_time = rests_on_time(row, self.compiled_rules.rules[0])
            if self.compiled_rules.rules["uses_prior"][0] and not decides:
                timed = on_time or not (session["has_times"] or session["has_message"])
                normal = scales.normals[WITH_TIME if timed else FROM_ACCURACY]
                prior = normal["cavity_mean"][scale], normal["cavity_sd"][scale]
            if on_time and scales.rows[OWN, scale]["has_message"]:
                prior = with_message(scales.rows[OWN, scale]["pace"], *prior)
            self._replace_estimate(row, scales.responses[scale, : scales.counts[scale]], prior, tables)
            errors.append(row["estimate_error"])
        if not self.compiled_rules.rules["uses_prior"][0]:
            session["estimate_error"] = hypot(*errors) / len(errors)

    def _replace_estimate(self, row: Record, responses: Records, prior: tuple[float, float], tables: Tables) -> None:
        if np.isnan(row["estimate"]):
            return
        responses = responses[responses["category"] != LEFT_OUT]
        if not rests_on_time(row, self.compiled_rules.rules[0]):
            responses["residual"] = nan
        method = Estimator(self.config.score.estimator).code
        bounds = self.config.score.bounds or (nan, nan)
        found, error = estimate(tables.items, responses, method, *prior, *bounds)
        if self.config.score.estimator == "map":  # the curvature at the mode understates a skewed posterior's spread
            error = hypot(row["estimate_error"], found - row["estimate"])
        replace_estimate(row, self.compiled_rules.rules[0], found, error)

    def _items_of(self, revisions: Ints) -> tuple[Item, ...]:
        return tuple(self._pool.revisions[revision] for revision in revisions.tolist())

    def _add_pretests(self) -> PretestRules | None:
        pretest = self._pool.having("pretest", self._version)
        if not (self._binds_pretests and len(pretest) and self.compiled_rules.rules["per_session"][0]):
            return None
        self._revisions = np.append(self.compiled_rules.revisions, pretest)
        self._places = _inverse(self._revisions)
        """Each revision's place in `_pretests`, of which `_revisions` is the reverse."""
        numbers = self._pool.tables.entries["item"][self._revisions].astype(np.int64)
        pretests = PretestRules(self.config.content, self._items, self._items_of(pretest), numbers)
        self.compiled_rules = self.compiled_rules._replace(enemies=pretests.enemies)
        return pretests

    def _add_content(self, versions: int, earlier: "Policy | None") -> None:
        rules, revisions = self.compiled_rules.rules, self.compiled_rules.revisions
        blueprint = Blueprint(self.config.content, self._items, int(rules["shortest"][0]), self.config.stop.max_items)
        at_risk = self._pool.tables.entries["withdrawn"][revisions] < versions
        if pretests := self._add_pretests():
            at_risk |= pretests.threatened()
        quotas = compile_quotas(blueprint, at_risk)
        if pretests and (pretests.needs_python or (quotas is None and len(pretests.enemies.members))):
            self._pretests = pretests
        if quotas is None:
            from tempocat.engine.content.shadow import ShadowTests  # the solver is slow to import

            rules["content"] = BY_PLAN
            self._planner = ShadowTests(blueprint, earlier._planner if earlier else None)
        elif not quotas.allows_all():
            rules["content"] = BY_QUOTAS
            self.compiled_rules = self.compiled_rules._replace(quotas=quotas, columns=_inverse(revisions))

    def _advance_in_python(
        self,
        session: Record,
        steps: Records,
        workspace: Workspace,
        tables: Tables,
        selection_state: SelectionState,
        plan: Plan,
        seconds: float,
    ) -> Plan:
        replay(session, steps[:-1], workspace, self.compiled_rules, tables)
        if session["stop"] == RUNNING:
            if self._pretests:
                shown = self._places[steps["revision"][:-1][steps["role"][:-1] != VOID]]
                ruled_out = self._revisions[self._pretests.left_behind(shown)]
                workspace.availability[tables.entries["item"][ruled_out]] = BARRED
            penalties = np.empty(len(workspace.values), np.int64)
            score_items(session, workspace, self.compiled_rules, tables, selection_state, penalties)
            if self._rule:
                workspace.values[:] = self._rule(self._situation(session, workspace))
            if self._planner:
                plan = _replan(self._planner, plan, session, workspace, penalties, seconds)
            if self._pretests:
                usable, session["pretest_at_once"] = self._pretests.choices(shown, plan.columns)
                is_usable = np.isin(selection_state.candidates["revision"], self._revisions[usable])
                selection_state = selection_state._replace(candidates=selection_state.candidates[is_usable])
        advance(session, steps[-1], workspace, self.compiled_rules, tables, selection_state)
        return plan

    def _situation(self, session: Record, workspace: Workspace) -> Situation:
        responses = workspace.responses[: session["scored"]]
        responses = responses[responses["category"] != LEFT_OUT]
        rows = () if workspace.scales is None else workspace.scales.rows[JOINT]
        return Situation(
            *selection_estimate(session),
            self._items,
            workspace.values.copy(),
            self._items_of(responses["item"]),
            tuple(responses["category"].tolist()),
            dict(zip(self._pool.scales, map(selection_estimate, rows), strict=True)),
        )


def _replan(
    planner: "ShadowTests", plan: Plan, session: Record, workspace: Workspace, penalties: Ints, seconds: float
) -> Plan:
    """Update the shadow test, and set from it `workspace.allowed` and the session's `plan_unmet`."""
    given = workspace.given[: session["scored"]]
    choice = planner.choose(workspace.values, given, plan.columns, penalties == NEVER, penalties, seconds)
    workspace.allowed[:] = False
    workspace.allowed[choice.candidates] = True
    session["plan_unmet"] = len(given) < planner.blueprint.shortest or not planner.blueprint.holds(given)
    return Plan(choice.plan, choice.outcome == "fallback")


def _inverse(numbers: Ints) -> Ints:
    """The place of each number among `numbers`, or −1."""
    places = np.full(numbers.max(initial=-1) + 1, -1)
    places[numbers] = np.arange(len(numbers))
    return places


@kernel
def replay_and_advance(
    sessions: Records,
    steps: Records,
    workspace: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
) -> None:
    """Both in one call, since each call from Python costs more than either."""
    replay(sessions[0], steps[:-1], workspace, compiled_rules, tables)
    advance(sessions[0], steps[len(steps) - 1], workspace, compiled_rules, tables, selection_state)
