"""Shadow tests (van der Linden & Reese, 1998): each item is taken from a plan for the rest of a valid test.

Since a plan is always at hand, the rules hold however little time the solver has. A better plan is sought in steps
of rising cost: none, while the last plan holds the best item that could come next; then the linear relaxation, which
is usually whole; then a bounded search. Items are numbered as in the blueprint.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from math import inf
from time import monotonic

import numpy as np
from scipy import sparse

from tempocat.compiled import Flags, Floats, Ints
from tempocat.engine.content.blueprint import TOLERANCE, Blueprint
from tempocat.engine.content.sequence import Sequencer
from tempocat.engine.content.solver import OutOfTimeError, Programme

NODES = 200
GAP = 0.02
"""A plan this close to the relaxation's value is good enough."""
NEIGHBOURS = 3
"""A search first tries this many columns for each place in the plan: those of least reduced cost."""


class Outcome(StrEnum):
    PLANNED = "planned"
    FALLBACK = "fallback"
    """The time ran out, and the last plan was kept."""
    SHORT = "short"
    """Withdrawals have left no valid test. The plan keeps every maximum, and misses the minimums by the least."""


@dataclass(frozen=True, slots=True)
class Choice:
    candidates: Ints
    """The planned items that may come next, best first. Empty if the test cannot go on."""
    plan: Ints
    """The items still to come, among them the candidates."""
    outcome: Outcome


class ShadowTests:
    """Plans tests for one blueprint. It keeps nothing about any examinee, and threads may share it."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self._sequencer = blueprint, Sequencer(blueprint)
        self._lower, self._upper = blueprint.limits(blueprint.length)
        self._entries = entries = blueprint.matrix.tocoo()
        self._signed = np.bincount(entries.row, entries.data < 0, len(self._lower)) > 0
        # Items with equal columns can stand in for each other. Equal projections on a random vector find them.
        projections = np.random.default_rng(0).random(len(self._lower)) @ blueprint.matrix
        self._kinds = np.unique(projections[: blueprint.size], return_inverse=True)[1]

    @cached_property
    def first_plan(self) -> Ints:
        """Some valid test, which a session can fall back on before it has a plan. Empty if there is none."""
        width = self.blueprint.width
        x = Programme(self.blueprint.matrix, self._lower, self._upper, np.zeros(width), np.ones(width)).any_solution()
        return self._items(np.arange(width), np.zeros(width) if x is None else x)

    def choose(
        self, values: Floats, given: Ints, plan: Ints, withdrawn: Flags, ineligible: Flags, seconds: float = inf
    ) -> Choice:
        """The next item after `given`, for a session whose last plan was `plan` (empty at the start).

        A `withdrawn` item is never planned, and an `ineligible` one only if no plan is found without it. The result
        depends on the arguments alone unless the `seconds` run out; 0 seconds then gives the same result again.
        """
        deadline = monotonic() + seconds
        room = self._room(given) * (self._sequencer.still_open(given) & ~withdrawn)
        gains = _gains(values, room > 0, ineligible, self.blueprint.length)
        plan = plan if len(given) or len(plan) else self.first_plan
        plan, outcome = plan[room[plan] > 0], Outcome.PLANNED
        whole = len(given) + len(plan) == self.blueprint.length
        if not (whole and self.blueprint.holds(np.concatenate([given, plan]))):
            plan, outcome = self._replace(gains, given, room)
        elif len(plan) and not self._serves(plan, gains, given, room):
            try:
                plan = self._improve(plan, gains, given, room, deadline)
            except OutOfTimeError:
                outcome = Outcome.FALLBACK
        return Choice(self._candidates(plan, gains, given), plan, outcome)

    def _room(self, given: Ints) -> Floats:
        """For each item, how many like it the maximums still leave room for."""
        chosen, entries = self.blueprint.columns(given), self._entries
        spare = np.where(self._signed, inf, self._upper - self.blueprint.matrix @ chosen + TOLERANCE)
        fits = np.divide(spare[entries.row], entries.data, out=np.full(entries.nnz, inf), where=entries.data > 0)
        room = np.minimum.reduceat(fits, self.blueprint.matrix.indptr[:-1])  # no column is empty
        return np.asarray(np.where(chosen, 0.0, np.floor(room).clip(0)))[: self.blueprint.size]

    def _serves(self, plan: Ints, gains: Floats, given: Ints, room: Floats) -> bool:
        """Whether the plan is eligible, and no other could offer a better item now. A passage is never so chosen."""
        rivals = self._sequencer.may_come_next(np.flatnonzero(room), plan, given)
        planned = self._sequencer.may_come_next(plan, plan, given)
        opens_passage = self.blueprint.passages.ids and not self._sequencer.mid_passage(plan, given)
        return bool(not opens_passage and gains[plan].min() >= 0 and gains[planned].max() >= gains[rivals].max())

    def _improve(self, plan: Ints, gains: Floats, given: Ints, room: Floats, deadline: float) -> Ints:
        if self._sequencer.mid_passage(plan, given):  # which passages to give is settled between passages
            passage = self.blueprint.passages.of_item
            room = room * np.isin(passage, [-1, *passage[plan]])
        columns, programme = self._programme(gains, given, room, plan)
        best = _best(programme, self.blueprint.columns(plan)[columns], deadline)
        return plan if best is None else self._items(columns, best)

    def _replace(self, gains: Floats, given: Ints, room: Floats) -> tuple[Ints, Outcome]:
        """A plan where there is none to fall back on, and so no deadline either."""
        columns, programme = self._programme(gains, given, room, given[:0])
        for solve in (lambda: _best(programme, None, inf)), programme.any_solution:
            if (x := solve()) is not None:
                return self._items(columns, x), Outcome.PLANNED
        ruled = np.array([row.rule is not None for row in self.blueprint.rows])
        paired = np.array([row.kind == "all_or_none" for row in self.blueprint.rows]) & self._signed
        elastic = _elastic(programme, ruled, paired, cost=(self.blueprint.length + 2.0) ** 2)
        if (x := elastic.search(NODES, GAP)) is None:
            x = elastic.any_solution()
        return given[:0] if x is None else self._items(columns, x[: len(columns)]), Outcome.SHORT

    def _programme(self, gains: Floats, given: Ints, room: Floats, plan: Ints) -> tuple[Ints, Programme]:
        """The rest of the test, over the plan and the best items of each kind: the others cannot better them."""
        items = np.flatnonzero(room)
        items = items[np.lexsort((-gains[items], self._kinds[items]))]
        kinds = self._kinds[items]
        place = np.arange(len(items)) - np.searchsorted(kinds, kinds)
        chosen = self.blueprint.columns(given)
        columns = np.flatnonzero(self.blueprint.columns(np.concatenate([items[place < room[items]], plan])) > chosen)
        used = self.blueprint.matrix @ chosen
        gains = np.append(gains, np.zeros(len(self.blueprint.passages.ids)))[columns]
        matrix = self.blueprint.matrix[:, columns]
        return columns, Programme(matrix, self._lower - used, self._upper - used, gains, np.ones(len(columns)))

    def _items(self, columns: Ints, x: Floats) -> Ints:
        return columns[(x > 0.5) & (columns < self.blueprint.size)]

    def _candidates(self, plan: Ints, gains: Floats, given: Ints) -> Ints:
        """Best first. If the test may stop early, only those that bring it nearest to being valid."""
        items = self._sequencer.may_come_next(plan, plan, given)
        if len(items) > 1 and self.blueprint.shortest < self.blueprint.length:
            lower, upper = self.blueprint.limits(max(len(given) + 1, self.blueprint.shortest))
            totals = self.blueprint.matrix @ self.blueprint.columns(given)
            need = (totals < lower - TOLERANCE).astype(np.float64) - (totals >= upper - TOLERANCE)
            helps = (np.where(self._signed, 0.0, need) @ self.blueprint.matrix)[items]
            items = items[helps == helps.max()]
        if (eligible := gains[items] >= 0).any():
            items = items[eligible]
        return items[np.argsort(-gains[items], kind="stable")]


def _gains(values: Floats, usable: Flags, ineligible: Flags, length: int) -> Floats:
    """Values scaled to between 0 and 1, less a penalty that outweighs a whole test for each ineligible item."""
    known = usable & np.isfinite(values)
    low, high = (values[known].min(), values[known].max()) if known.any() else (0.0, 0.0)
    return np.asarray(np.nan_to_num(np.clip(values, low, high) - low) / (high - low or 1.0) - (length + 1) * ineligible)


def _best(programme: Programme, start: Floats | None, deadline: float) -> Floats | None:
    """A whole solution at least as good as `start`, with bounded effort."""
    if not len(programme.gains) or (relaxation := programme.relaxation(deadline)) is None:
        return start
    x, reduced_costs = relaxation
    if np.abs(x - x.round()).max() < TOLERANCE:
        return x
    gap, bound = GAP * np.maximum(programme.gains, 0) @ x, programme.gains @ x
    if start is not None and programme.gains @ start >= bound - gap:
        return start
    passages = programme.gains == 0
    near = (x > TOLERANCE) | passages | (False if start is None else start > 0)
    near[np.argsort(-reduced_costs, kind="stable")[: NEIGHBOURS * round(x.sum())]] = True
    found = programme.restricted(near).search(NODES, gap, None if start is None else start[near], deadline)
    if found is not None:
        start = np.zeros(len(x))
        start[near] = found.round()
        ineligible = programme.gains < 0
        if start[ineligible].sum() <= np.ceil(x[ineligible].sum() - TOLERANCE):
            return start
    found = programme.search(NODES, gap, start, deadline)
    return start if found is None else found


def _elastic(programme: Programme, below: Flags, above: Flags, cost: float) -> Programme:
    """The programme with columns that let some rows fall `below` or rise `above` their limits, at a cost."""
    identity = sparse.eye_array(len(below), format="csc")
    slack = sparse.hstack([identity[:, below], -identity[:, above]])
    return replace(
        programme,
        matrix=sparse.hstack([programme.matrix, slack], format="csc"),
        gains=np.append(programme.gains, np.full(slack.shape[1], -cost)),
        most=np.append(programme.most, np.full(slack.shape[1], inf)),
    )
