"""Takes one session one step on, under one bank version.

Most rules run wholly in the kernels. Two need Python between the kernels' calls: shadow tests, and a rule that the
user has plugged in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, nan
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tempocat.bank.estimators import Estimator, estimate
from tempocat.bank.items import Item
from tempocat.bank.pool import Pool, Tables
from tempocat.bank.posterior import RESPONSE
from tempocat.compiled import Floats, Ints, Record, Records, kernel
from tempocat.engine.config import Config, Score
from tempocat.engine.content.blueprint import Blueprint
from tempocat.engine.content.quotas import SCRATCH_ROWS, compile_quotas
from tempocat.engine.content.rules import Content
from tempocat.engine.core import choose, conclude, recall
from tempocat.engine.course import BY_PLAN, BY_QUOTAS, PLUGGED_IN, Course, compile_course
from tempocat.engine.selection import appraise
from tempocat.engine.state import BARRED, RUNNING, Desk, Steering
from tempocat.engine.validity import VALID
from tempocat.errors import ConfigError

if TYPE_CHECKING:
    from tempocat.engine.content.shadow import ShadowTests

NO_PLAN = np.zeros(0, np.int64)
_NO_CONTENT = Content()


@dataclass(frozen=True, slots=True)
class Situation:
    """What a plugged-in rule sees. It returns a value for each of `items`, and the highest that may be served is."""

    ability: float
    standard_error: float
    given: int
    """How many scored items have been answered."""
    items: Sequence[Item]
    information: Floats
    """Of each item, at the ability."""


class Plan(NamedTuple):
    """A session's shadow test."""

    columns: Ints = NO_PLAN
    fallback: bool = False
    """The solver's time ran out, so the last plan was kept."""


class Guide:
    """Valid until more items are withdrawn. It keeps nothing about any session, and threads may share it."""

    def __init__(self, config: Config, pool: Pool, version: int, versions: int) -> None:
        self.config, self._pool = config, pool
        self.course = course = compile_course(config, pool, version)
        self._rule = plugged_in(config.selection.rule) if course.rules["rule"][0] == PLUGGED_IN else None
        self._planner: ShadowTests | None = None
        has_content = config.content != _NO_CONTENT
        self._items = [pool.revisions[revision] for revision in course.revisions] if has_content or self._rule else []
        if has_content:
            self._add_content(versions)
        self.compiled = self._rule is None and self._planner is None
        """Whether the kernels alone can choose."""
        self.reestimates = (config.score.estimator, config.score.bounds) != ("eap", None)

    def desk(self, tables: Tables) -> Desk:
        scratch, shortlist = (SCRATCH_ROWS, len(self.course.quotas.parent)), self.config.selection.randomesque
        return Desk.sized(self.config.stop.max_items, tables.item_count, len(self.course.revisions), scratch, shortlist)

    def advance(
        self,
        sessions: Records,
        steps: Records,
        desk: Desk,
        tables: Tables,
        steering: Steering,
        plan: Plan,
        seconds: float = inf,
    ) -> Plan:
        """Given all `steps` but the last, put the next item in the last, or else conclude the one row of `sessions`.

        A stop that is already set stands. A shadow test is sought for at most `seconds`.
        """
        if self.compiled:
            _advance(sessions, steps, desk, self.course, tables, steering)
        else:
            plan = self._advance_slowly(sessions[0], steps, desk, tables, steering, plan, seconds)
        if self.reestimates and sessions["stop"][0] != RUNNING:
            self.reestimate(sessions[0], desk.responses[: sessions["scored"][0]], tables)
        return plan

    def warm(self, tables: Tables) -> None:
        """Load the estimator's kernels, which a session meets only at its end."""
        if self.reestimates:
            estimate(tables.items, np.zeros(0, RESPONSE), 0, 0.0, 1.0, nan, nan)

    def reestimate(self, session: Record, responses: Records, tables: Tables) -> None:
        """Replace a concluded session's estimate, a posterior mean, by that of the config's estimator."""
        if np.isnan(session["estimate"]):
            return
        if session["validity"] != VALID:
            responses = responses.copy()
            responses["residual"] = nan
        method, bounds = Estimator(self.config.score.estimator).code, self.config.score.bounds or (nan, nan)
        prior = session["prior_mean"], session["prior_sd"]
        session["estimate"] = estimate(tables.items, responses, method, *prior, *bounds)[0]

    def _add_content(self, versions: int) -> None:
        rules = self.course.rules
        blueprint = Blueprint(self.config.content, self._items, int(rules["shortest"][0]), self.config.stop.max_items)
        withdrawn = self._pool.tables.entries["withdrawn"][self.course.revisions] < versions
        if (quotas := compile_quotas(blueprint, withdrawn)) is not None:
            rules["content"], self.course = BY_QUOTAS, self.course._replace(quotas=quotas)
        else:
            from tempocat.engine.content.shadow import ShadowTests  # the solver is slow to import

            rules["content"], self._planner = BY_PLAN, ShadowTests(blueprint)

    def _advance_slowly(
        self,
        session: Record,
        steps: Records,
        desk: Desk,
        tables: Tables,
        steering: Steering,
        plan: Plan,
        seconds: float,
    ) -> Plan:
        stop = session["stop"]
        recall(session, steps[:-1], desk, self.course, tables)
        session["stop"], met, mid_passage = stop, True, False
        if stop == RUNNING:
            held = np.empty(len(desk.values), np.int64)
            appraise(session, desk, self.course, tables, steering, held)
            if self._rule:
                self._apply_rule(self._rule, session, desk)
            if self._planner:
                given, blueprint = desk.given[: session["scored"]], self._planner.blueprint
                choice = self._planner.choose(desk.values, given, plan.columns, held == BARRED, held > 0, seconds)
                desk.allowed[:] = False
                desk.allowed[choice.candidates] = True
                plan = Plan(choice.plan, choice.outcome == "fallback")
                passages = blueprint.passages.of_item
                mid_passage = (
                    len(given) > 0 and passages[given[-1]] >= 0 and passages[given[-1]] in passages[plan.columns]
                )
                met = len(given) >= blueprint.shortest and blueprint.holds(given)
            choose(session, steps[-1], desk, self.course, tables, steering, bool(met), bool(mid_passage))
        if session["stop"] != RUNNING:
            conclude(session, desk, self.course, tables)
        return plan

    def _apply_rule(self, rule: Callable[[Situation], ArrayLike], session: Record, desk: Desk) -> None:
        state = float(session["ability"]), float(session["standard_error"]), int(session["scored"])
        values = np.asarray(rule(Situation(*state, self._items, desk.values.copy())), np.float64)
        if values.shape != desk.values.shape or np.isnan(values).any():
            raise ConfigError(f"selection.rule: {self.config.selection.rule} must return a number for each item")
        desk.values[:] = values


def plugged_in(name: str) -> Callable[[Situation], ArrayLike]:
    try:
        rule: Callable[[Situation], ArrayLike] = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"selection.rule: cannot load {name}: {error}") from None
    return rule


def reported(scale: Score, estimates: Floats) -> Floats:
    """Estimates on the reporting scale. NaN stays NaN."""
    scores = scale.slope * estimates + scale.intercept
    if scale.range:
        scores = scores.clip(*scale.range)
    return scores if scale.decimals is None else scores.round(scale.decimals)


@kernel
def _advance(sessions: Records, steps: Records, desk: Desk, course: Course, tables: Tables, steering: Steering) -> None:
    session = sessions[0]
    stop = session.stop
    recall(session, steps[:-1], desk, course, tables)
    session.stop = stop
    if stop == RUNNING:
        choose(session, steps[len(steps) - 1], desk, course, tables, steering, np.bool_(True), np.bool_(False))
    if session.stop != RUNNING:
        conclude(session, desk, course, tables)
