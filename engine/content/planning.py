"""A good integer solution of a shadow test's programme, sought by methods of rising cost.

The relaxation, the dive and the rounding do a small, fixed amount of work, and read no clock. Only the search that
may follow them has a deadline. So a plan depends on the programme alone, and on whether that search finished.

Columns are items and then passages. An item's gain is its value, from 0 to under 1, less a whole number if it is
unwanted: to be used only where it must be.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from tempocat.compiled import Flags, Floats
from tempocat.engine.content.blueprint import TOLERANCE
from tempocat.engine.content.rounding import rounded
from tempocat.engine.content.solver import OutOfTimeError, Programme, Relaxation

NODES = 100
KEEP_WITHIN = 0.02
"""A plan this close to the relaxation's value is not worth rounding for."""
SEARCH_BEYOND = 0.1
"""Only a plan further than this from it is worth a search."""
REFUSALS = 3
"""When so many passages in a row do not fit, the test probably has room for none, and the dive tries that."""
NEIGHBOURS = 4
"""A search first tries this many columns for each place in the plan: those of least reduced cost."""


def best_plan(programme: Programme, items: int, start: Floats | None, deadline: float) -> tuple[Floats | None, bool]:
    """An integer solution at least as good as `start`, and whether the search that it needed, if any, ended in time."""
    relaxation = Relaxation(programme)
    if not relaxation.solve():
        return start, True
    x, reduced_costs = relaxation.x, relaxation.reduced_costs
    if _is_integer(x):
        return x.round(), True
    if _within(KEEP_WITHIN, programme, x, start):
        return start, True
    found = _dive_and_round(programme, relaxation, items)
    if found is not None and (start is None or programme.gains @ found > programme.gains @ start):
        start = found
    if _within(SEARCH_BEYOND, programme, x, start):
        return start, True
    try:
        return _search(programme, items, x, reduced_costs, start, deadline), True
    except OutOfTimeError:
        return start, False


def warm() -> None:
    """Load the rounding kernel, which is seldom needed, so that no examinee waits for it."""
    one = np.ones(1)
    rounded(Programme(sparse.csc_array(np.ones((1, 1))), one, one, one, one), one, one, 1)


def nearest_plan(programme: Programme, below: Flags, above: Flags, cost: float) -> Floats | None:
    """An integer solution in which some rows may fall `below` or rise `above` their limits, at `cost` a unit."""
    identity = sparse.eye_array(len(below), format="csc")
    slack = sparse.hstack([identity[:, below], -identity[:, above]])
    elastic = replace(
        programme,
        matrix=sparse.hstack([programme.matrix, slack], format="csc"),
        gains=np.append(programme.gains, np.full(slack.shape[1], -cost)),
        most=np.append(programme.most, np.full(slack.shape[1], np.inf)),
    )
    if (x := elastic.search(NODES, KEEP_WITHIN)) is None:
        x = elastic.any_solution()
    return None if x is None else x[: len(programme.gains)]


def _is_integer(x: Floats) -> bool:
    return bool((np.abs(x - x.round()) < TOLERANCE).all())


def _within(gap: float, programme: Programme, x: Floats, plan: Floats | None) -> bool:
    """Whether the plan's penalty is as low as the relaxation `x` allows, and its value within `gap` of x's."""
    if plan is None:
        return False
    costs = -np.floor(programme.gains)
    values = programme.gains % 1
    indivisible = costs[np.abs(x - x.round()) > TOLERANCE].max(initial=1.0)
    return bool(costs @ (plan - x) < indivisible - 1e-3 and values @ plan >= (1 - gap) * (values @ x))


def _dive_and_round(programme: Programme, relaxation: Relaxation, items: int) -> Floats | None:
    """Fix the passages one at a time, the likeliest first, and then the items."""
    refused = 0
    while not _is_integer(passages := relaxation.x[items:]):
        undecided = items + np.flatnonzero(passages < 1 - TOLERANCE)
        column = int(undecided[relaxation.x[undecided].argmax()])
        refused = 0 if relaxation.solve_with(column, 1) else refused + 1
        if refused == REFUSALS and relaxation.solve_without(undecided):
            break
        if refused and not relaxation.solve_with(column, 0):
            return None
    if _is_integer(relaxation.x):
        return relaxation.x.round()
    return rounded(programme, relaxation.x, relaxation.reduced_costs, items)


def _search(
    programme: Programme, items: int, x: Floats, reduced_costs: Floats, start: Floats | None, deadline: float
) -> Floats | None:
    """Branch and bound near the relaxation; then over every column, if that left a plan with unwanted items or none."""
    gap = SEARCH_BEYOND / 2 * float((programme.gains % 1) @ x)
    near = (x > TOLERANCE) | (False if start is None else start > 0)
    near[items:] = near[np.argsort(-reduced_costs[:items], kind="stable")[: NEIGHBOURS * round(x.sum())]] = True
    found = programme.restricted(near).search(NODES, gap, None if start is None else start[near], deadline)
    if found is not None:
        start = np.zeros(len(x))
        start[near] = found
    if _within(1.0, programme, x, start):
        return start
    found = programme.search(NODES, gap, start, deadline)
    return start if found is None else found
