"""When an examinee gets a pretest item, and which (Buyske, sections 3 and 4).

The chosen candidate has the least cost. Costs are in probability: `nearest` begins with the distance from the
examinee's chance of success to the nearer design point, and `gain` with how far short of the best possible progress
the response would fall. With guessing, the chance is that of knowing the answer, so the design points lie between the
guessing and 1. They move towards 0.5 for an item whose features tell its slope. A partial-credit item has no design
points, and under either rule its cost follows the expected fall in its criterion.
"""

from math import inf, log

from tempocat.bank.models import scored_on_time
from tempocat.bank.models.design import logit_information, peak_logit
from tempocat.bank.models.special import logistic
from tempocat.bank.pool import Tables
from tempocat.compiled import Record, inline_kernel, kernel
from tempocat.engine.cat.draws import PLACEMENT, ROUTING, uniform
from tempocat.engine.cat.rules import NEAREST, RANDOM
from tempocat.engine.cat.scales.posterior import on_scale
from tempocat.engine.cat.state import FREE, SelectionState, Workspace

_LEAD = 0.25  # the share of the test that comes before any pretest item, so that there is an ability to route on
_BALANCE = 0.5  # an item served on one side of its difficulty only never identifies its slope
_PATIENCE = 0.005  # for each missed serving: items far from everyone must get responses, but not take every slot
_TIMING = 0.03  # new items go early, and nearly finished ones late, when the ability is best known
_SPAN = 0.25  # of the costs under either rule, from the best examinee for an item to the worst
_BEYOND = 0.5  # the weight of a distance past the design point: the slope gains much of what the difficulty loses there
_SHALLOW = 1.1  # a slope times the prior's SD, under which an item is short of examinees who are far enough from it
_SHORT_OF = 1.5  # what a distance short of the design point gains in weight, for each unit under that
_TIE = 1e-3
_ROUNDING = 1e-9
_CHORD = 1.5  # logits
_GAIN = 3.0  # probability for a unit of progress in 1/criterion, of which a well placed response makes about 0.08


@inline_kernel
def pretest_is_due(session: Record, rules: Record, stopping: bool) -> bool:
    """Seeded items fall one in each equal stretch of the test, and any that are left come at its end."""
    if session.pretested >= rules.per_session:
        return False
    if stopping or not rules.seeded:
        return stopping
    place = (session.pretested + uniform(session.seed, PLACEMENT, session.pretested)) / rules.per_session
    return bool(session.scored >= int(rules.max_items * (_LEAD + (1.0 - _LEAD) * place)))


@kernel
def route(
    session: Record, step: Record, workspace: Workspace, rules: Record, tables: Tables, selection_state: SelectionState
) -> bool:
    """Put the best pretest item in `step`, and say whether there was one."""
    least = inf
    test_progress = (session.pretested + 0.5) / rules.per_session
    bound = _distance_bound(rules.design_point)
    for place in range(len(selection_state.candidates)):
        candidate = selection_state.candidates[place]
        entry = tables.entries[candidate.revision]
        x = candidate.discrimination * (on_scale(workspace.scales, session, entry.scale).ability - candidate.difficulty)
        side = 1 if x >= 0 else -1
        timing = _TIMING * abs(candidate.progress - test_progress) - _PATIENCE * candidate.waiting
        balance = _BALANCE * side * candidate.side_imbalance
        from_peak = 0.0
        if rules.routing == NEAREST and not candidate.reach:
            from_peak = _from_peak(candidate, x)
            if timing + balance + _least_distance(from_peak, bound) > least + _ROUNDING:
                continue  # as most candidates do, which saves their draws and exponentials
        if entry.died < selection_state.versions or workspace.availability[entry.item] != FREE:
            continue
        cost = _TIE * uniform(session.seed, ROUTING, entry.item)
        if rules.routing != RANDOM:
            cost += timing
            if candidate.reach:
                cost += _SPAN * ((rules.routing == NEAREST) - _tabulated_gain(candidate, x))
            elif rules.routing == NEAREST:
                cost += _distance(candidate, from_peak, rules) + balance
            else:
                timed = session.timed and scored_on_time(tables.items[candidate.revision])
                cost -= _GAIN * _expected_gain(candidate, x, timed, rules.spread)
        if cost < least:
            least, step.revision, step.side = cost, candidate.revision, side
    return least < inf


@inline_kernel
def _from_peak(candidate: Record, x: float) -> float:
    """How far x is from the item's most informative point, in logits that are stretched as its design points narrow."""
    gap = x - peak_logit(candidate.guessing) if candidate.guessing else x
    return float(abs(gap / (1.0 - candidate.narrowing) if candidate.narrowing else gap))


@inline_kernel
def _distance(candidate: Record, from_peak: float, rules: Record) -> float:
    """The weighted distance from the design point, in probability.

    A shallow item must show that its answers rise with ability, which examinees near its difficulty cannot do.
    """
    gap = logistic(from_peak) - rules.design_point
    if gap > 0.0:
        return float(_BEYOND * gap)
    return float(-gap * (1.0 + _SHORT_OF * max(_SHALLOW - candidate.discrimination * rules.prior_sd, 0.0)))


@inline_kernel
def _distance_bound(design_point: float) -> tuple[float, float, float]:
    """The design point's logit, the logistic's slope there, and that of its chord over the next `_CHORD` logits."""
    logit = log(design_point / (1.0 - design_point))
    return logit, design_point * (1.0 - design_point), (logistic(logit + _CHORD) - design_point) / _CHORD


@inline_kernel
def _least_distance(logit: float, bound: tuple[float, float, float]) -> float:
    """A lower bound on `_distance`, for a logit of 0 or more, that needs no exponential.

    The logistic is concave there, so it lies under its tangent and over its chord.
    """
    design_logit, tangent, chord = bound
    return max(tangent * (design_logit - logit), _BEYOND * chord * min(logit - design_logit, _CHORD))


@kernel
def _tabulated_gain(candidate: Record, x: float) -> float:
    """The expected fall in a partial-credit item's criterion, on a log scale from 0 to 1, by linear interpolation."""
    last = len(candidate.gains) - 1
    position = min(max((x / candidate.reach + 1.0) * last / 2, 0.0), last)
    node = min(int(position), last - 1)
    return float((candidate.gains[node] * (node + 1 - position) + candidate.gains[node + 1] * (position - node)) / 255)


@kernel
def _expected_gain(candidate: Record, x: float, timed: bool, spread: float) -> float:
    """The expected rise in 1/criterion from one response at x, by a rank-one update of the covariance."""
    a, weight = candidate.discrimination, candidate.time_weight
    slope, cross, level = candidate.covariance[0], candidate.covariance[1], candidate.covariance[2]
    information = logit_information(x, candidate.guessing, weight if timed else 0.0)
    on_slope, on_level = slope * x - cross * a, cross * x - level * a  # the covariance times the gradient (x, −a)
    fall = (
        (on_slope**2 + spread * (a * on_level) ** 2) * information / (1 + information * (on_slope * x - on_level * a))
    )
    criterion = slope + spread * a * a * level
    return float(fall / (criterion * (criterion - fall)))
