"""Shadow tests (van der Linden & Reese, 1998): each item is taken from a plan for the rest of a valid test.

Since a plan is always at hand, the rules hold however little time the solver has. The last plan is kept for as long
as it holds the best item that could come next; `planning` finds a better one. Items are numbered as in the blueprint.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import inf
from time import monotonic

import numpy as np

from tempocat.compiled import Flags, Floats, Ints
from tempocat.engine.content.blueprint import TOLERANCE, Blueprint
from tempocat.engine.content.planning import best_plan, nearest_plan
from tempocat.engine.content.sequence import Sequencer
from tempocat.engine.content.solver import Programme

MOST_COLUMNS = 1000
"""With more items than this to choose from, a plan is sought on a shortlist."""
SHORTLISTED = 5
"""How many of its best items a row puts on the shortlist, for each item that it lacks."""
MOST_ROWS = 100
"""With more rows than this, it pays to drop those that cannot bind."""


class SolverOutcome(StrEnum):
    PLANNED = "planned"
    FALLBACK = "fallback"
    """The search ran out of time, and the plan is the best that was known before it."""
    SHORT = "short"
    """Withdrawals have left no valid test. The plan keeps every maximum, and misses the minimums by the least."""


@dataclass(frozen=True, slots=True)
class ShadowChoice:
    candidates: Ints
    """The planned items that may come next, best first. Empty if the test cannot go on."""
    plan: Ints
    """The items still to come, among them the candidates."""
    outcome: SolverOutcome


class ShadowTests:
    """Plans tests for one blueprint. It keeps nothing about any examinee, and threads may share it."""

    def __init__(self, blueprint: Blueprint, earlier: "ShadowTests | None" = None) -> None:
        """`earlier` plans for the same rules on an earlier bank. Its first plan is taken over if it is still valid."""
        self.blueprint = blueprint
        self._sequencer = Sequencer(blueprint)
        self._earlier = earlier
        self._required = blueprint.required()[: blueprint.size]
        self._lower, self._upper = blueprint.limits(blueprint.length)
        self._entries = entries = blueprint.matrix.tocoo()
        self._signed = np.bincount(entries.row, entries.data < 0, len(self._lower)) > 0
        # Items with equal columns can stand in for each other. Equal projections on a random vector find them.
        projections = np.random.default_rng(0).random(len(self._lower)) @ blueprint.matrix
        self._kinds = np.unique(projections[: blueprint.size], return_inverse=True)[1]

    @cached_property
    def first_plan(self) -> Ints:
        """Some valid test, which a session can fall back on before it has a plan."""
        if self._earlier:
            ids, rows = self._earlier.blueprint.items.ids, self.blueprint.items.rows
            plan = np.array([rows[ids[item]] for item in self._earlier.first_plan if ids[item] in rows], np.int64)
            if len(plan) == self.blueprint.length and self.blueprint.holds(plan):
                return np.sort(plan)
        nothing = np.zeros(0, np.int64)
        gains = np.random.default_rng(0).random(self.blueprint.size)
        return self._replace(gains, nothing, self._room(nothing), inf)[0]

    def choose(
        self, values: Floats, given: Ints, plan: Ints, withdrawn: Flags, penalties: Ints, seconds: float = inf
    ) -> ShadowChoice:
        """The next item after `given`, for a session whose last plan was `plan` (empty at the start).

        A `withdrawn` item is never planned. A plan keeps its items' total of `penalties` low before it looks at their
        values, except for items that the rules require. The result depends on the arguments alone unless the `seconds`
        run out; 0 seconds then gives the same result again.
        """
        deadline = monotonic() + seconds
        room = self._room(given) * (self._sequencer.still_open(given) & ~withdrawn)
        gains = _scaled(values, room > 0) - (self.blueprint.length + 1) * penalties * ~self._required
        plan = plan if len(given) or len(plan) else self.first_plan
        plan = plan[room[plan] > 0]
        outcome = SolverOutcome.PLANNED
        whole = len(given) + len(plan) == self.blueprint.length
        if not (whole and self.blueprint.holds(np.concatenate([given, plan]))):
            plan, outcome = self._replace(gains, given, room, deadline)
        elif len(plan) and not self._is_good_enough(plan, gains, given, room):
            plan, outcome = self._improve(plan, gains, given, room, deadline)
        return ShadowChoice(self._candidates(plan, gains, given), plan, outcome)

    def _room(self, given: Ints) -> Floats:
        """For each item, how many like it the maximums still leave room for."""
        chosen = self.blueprint.columns(given)
        entries = self._entries
        spare = np.where(self._signed, inf, self._upper - self.blueprint.matrix @ chosen + TOLERANCE)
        fits = np.divide(spare[entries.row], entries.data, out=np.full(entries.nnz, inf), where=entries.data > 0)
        room = np.minimum.reduceat(fits, self.blueprint.matrix.indptr[:-1])  # no column is empty
        return np.asarray(np.where(chosen, 0.0, np.floor(room).clip(0)))[: self.blueprint.size]

    def _is_good_enough(self, plan: Ints, gains: Floats, given: Ints, room: Floats) -> bool:
        """Whether the plan is eligible and no other has a better next item. Never true where a passage comes next."""
        rivals = self._sequencer.may_come_next(np.flatnonzero(room), plan, given)
        planned = self._sequencer.may_come_next(plan, plan, given)
        opens_passage = self.blueprint.passages.ids and not self._sequencer.mid_passage(plan, given)
        return bool(not opens_passage and gains[plan].min() >= 0 and gains[planned].max() >= gains[rivals].max())

    def _improve(
        self, plan: Ints, gains: Floats, given: Ints, room: Floats, deadline: float
    ) -> tuple[Ints, SolverOutcome]:
        if self._sequencer.mid_passage(plan, given):  # which passages to give is decided between passages
            passage = self.blueprint.passages.of_item
            room = room * np.isin(passage, [-1, *passage[plan]])
        columns, programme = self._programme(gains, given, np.append(self._shortlist(gains, given, room), plan))
        start = self.blueprint.columns(plan)[columns]
        x, in_time = best_plan(programme, int((columns < self.blueprint.size).sum()), start, deadline)
        outcome = SolverOutcome.PLANNED if in_time else SolverOutcome.FALLBACK
        return (plan if x is None else self._items(columns, x)), outcome

    def _replace(self, gains: Floats, given: Ints, room: Floats, deadline: float) -> tuple[Ints, SolverOutcome]:
        """A plan where there is none to fall back on. Only improving it, not finding it, has the deadline."""
        columns, programme = self._programme(gains, given, self._shortlist(gains, given, room))
        if (x := best_plan(programme, int((columns < self.blueprint.size).sum()), None, -inf)[0]) is not None:
            return self._improve(self._items(columns, x), gains, given, room, deadline)
        columns, programme = self._programme(gains, given, self._best_of_each_kind(gains, room), every_row=True)
        if len(columns) and (x := programme.any_solution()) is not None:
            return self._improve(self._items(columns, x), gains, given, room, deadline)
        ruled = np.array([row.rule is not None for row in self.blueprint.rows])
        paired = np.array([row.kind == "all_or_none" for row in self.blueprint.rows]) & self._signed
        x = nearest_plan(programme, ruled, paired, cost=(self.blueprint.length + 2.0) ** 2)
        return given[:0] if x is None else self._items(columns, x), SolverOutcome.SHORT

    def _best_of_each_kind(self, gains: Floats, room: Floats) -> Ints:
        """As many of each kind as there is room for: the others cannot better them."""
        items = np.flatnonzero(room)
        items = items[np.lexsort((-gains[items], self._kinds[items]))]
        return items[_places(self._kinds[items]) < room[items]]

    def _shortlist(self, gains: Floats, given: Ints, room: Floats) -> Ints:
        """Where there are too many items, the best few for each row that lacks some, and all of their passages."""
        items = self._best_of_each_kind(gains, room)
        if len(items) <= MOST_COLUMNS:
            return items
        lacking = np.minimum(self._lower - self.blueprint.matrix @ self.blueprint.columns(given), room.max())
        needy = np.flatnonzero(lacking > 0)
        items = items[np.argsort(-gains[items], kind="stable")]
        rows, ranks = self.blueprint.matrix[:, items][needy].tocsr().nonzero()
        best = items[ranks[_places(rows) < SHORTLISTED * np.maximum(lacking[needy], 2)[rows]]]
        passage = self.blueprint.passages.of_item
        return np.append(best, items[np.isin(passage[items], passage[best][passage[best] >= 0])])

    def _programme(self, gains: Floats, given: Ints, items: Ints, every_row: bool = False) -> tuple[Ints, Programme]:
        """The rest of the test, over `items` and their passages, and the blueprint's number for each column."""
        chosen = self.blueprint.columns(given)
        columns = np.flatnonzero(self.blueprint.columns(items) > chosen)
        used = self.blueprint.matrix @ chosen
        gains = np.append(gains, np.zeros(len(self.blueprint.passages.ids)))[columns]
        matrix = self.blueprint.matrix[:, columns]
        programme = Programme(matrix, self._lower - used, self._upper - used, gains, np.ones(len(columns)))
        return columns, programme if every_row or len(used) <= MOST_ROWS else programme.without_idle_rows()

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


def _scaled(values: Floats, usable: Flags) -> Floats:
    """From 0 to just under 1, so that a unit of penalty outweighs the values of a whole test."""
    known = usable & np.isfinite(values)
    low, high = (values[known].min(), values[known].max()) if known.any() else (0.0, 0.0)
    return np.asarray(0.999 * (np.clip(values, low, high) - low) / (high - low or 1.0))


def _places(labels: Ints) -> Ints:
    """Each entry's place, from 0, among those with its label. `labels` is sorted."""
    return np.arange(len(labels)) - np.searchsorted(labels, labels)
