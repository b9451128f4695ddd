"""Choosing the next scored item.

Every rule gives each item a value. The best few go on a shortlist, and one of them is drawn: with the default list of
one, that is the best. Ties go to the earlier revision. While an examinee seems to be stalling, items are valued as in
an untimed test. With several scales, an item is valued at the ability on its own scale, and weighed by how much that
scale is needed. Under a total time, information counts for less on an item that the examinee cannot afford.
"""

from math import inf, log2, pi, sqrt

import numpy as np

from tempocat.bank.ability.posterior import HERMITE_POINTS, HERMITE_WEIGHTS, NODES
from tempocat.bank.models import category_credit, information, probability
from tempocat.bank.pool import Tables, tabulate_information
from tempocat.compiled import Ints, Record, Records, inline_kernel, kernel
from tempocat.engine.cat.draws import ELIGIBILITY, FORM, RANDOMESQUE, uniform
from tempocat.engine.cat.rules import (
    BY_PLAN,
    INFORMATION,
    NO_CONTENT,
    PER_SECOND,
    PLUGGED_IN,
    POSTERIOR_INFORMATION,
    STRATIFIED,
    SUCCESS_RATE,
    CompiledRules,
)
from tempocat.engine.cat.scales.posterior import on_scale, scale_count
from tempocat.engine.cat.scales.priorities import (
    grid_mass,
    information_worth,
    is_wanted,
    scale_rank,
    selection_grid,
    set_priorities,
    worth,
)
from tempocat.engine.cat.state import BARRED, FREE, FROM_ACCURACY, WITH_TIME, SelectionState, Workspace
from tempocat.engine.cat.timing.duration import affordability, item_seconds, set_budget

_MOST_OVERUSE, _GRADES = 32, 3  # grades for each doubling that an item's chance would need to make it eligible
NEVER = 4 * _MOST_OVERUSE
_LANES = 8  # partial sums, which the compiler may put in one vector
_OTHER_STRATUM = 1e3  # prior SDs of distance: any item of the right stratum comes first


@inline_kernel
def select(
    session: Record,
    workspace: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
) -> int:
    """The revision to serve, or −1 if none is left. Under content rules, `workspace.allowed` must be filled."""
    rules = compiled_rules.rules[0]
    set_budget(session, rules)
    listed = 0
    searches = rules.rule == INFORMATION and rules.content != BY_PLAN
    for scale in range(scale_count(workspace.scales) if searches else 0):
        if not is_wanted(workspace.scales, scale):
            continue
        cell = (selection_estimate(on_scale(workspace.scales, session, scale))[0] - tables.start) / tables.spacing
        if not 0 <= cell < NODES - 1:
            listed = 0
            break
        ranks = tables.ranks[int(cell)]
        listed = _search(session, workspace, compiled_rules, tables, selection_state, scale, ranks, listed)
        ranks = tables.recent_ranks[int(cell)]
        listed = _search(session, workspace, compiled_rules, tables, selection_state, scale, ranks, listed)
    if not listed:
        listed = _scan(session, workspace, compiled_rules, tables, selection_state)
    if listed <= 1:
        return int(workspace.shortlist[0]) if listed else -1
    return int(workspace.shortlist[int(uniform(session.seed, RANDOMESQUE, session.length) * listed)])


@inline_kernel
def selection_estimate(session: Record) -> tuple[float, float]:
    """The posterior mean and SD that items are chosen for."""
    if session.stalling:
        return session.accuracy_ability, session.accuracy_error
    return session.ability, session.standard_error


@inline_kernel
def _uses_time(session: Record) -> bool:
    return bool(session.timed and not session.stalling)


@kernel
def score_items(
    session: Record,
    workspace: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
    penalties: Ints,
) -> None:
    """Fill in every column's value under the selection rule, and its penalty, from 0 to `NEVER`."""
    set_budget(session, compiled_rules.rules[0])
    responses = workspace.responses[: session.scored]
    rules = compiled_rules.rules[0]
    set_priorities(
        workspace.scales, session, rules, responses, workspace.availability, selection_state.versions, tables
    )
    for column in range(len(compiled_rules.revisions)):
        workspace.values[column] = _value(session, workspace, rules, tables, compiled_rules.revisions[column])
        penalties[column] = _graded_penalty(
            session, workspace, tables.entries[compiled_rules.revisions[column]], selection_state
        )


@inline_kernel
def penalty(session: Record, workspace: Workspace, entry: Record, selection_state: SelectionState) -> int:
    """From `FREE` to `BARRED`. An item is served only when none is left with a lower penalty."""
    if entry.withdrawn < selection_state.versions or workspace.availability[entry.item] == BARRED:
        return BARRED
    chance = selection_state.eligibility[entry.item] if entry.item < len(selection_state.eligibility) else 255
    return int(
        workspace.availability[entry.item]
        + (chance < 255 and 255 * uniform(session.seed, ELIGIBILITY, entry.item) >= chance)
    )


@inline_kernel
def _graded_penalty(session: Record, workspace: Workspace, entry: Record, selection_state: SelectionState) -> int:
    """The penalty in finer grades, so that if a held-back item must be served, it is one that was nearly eligible.

    That is as if every chance were raised by one factor, so examinees who are short of items do not all take the same.
    """
    coarse = penalty(session, workspace, entry, selection_state)
    if coarse == BARRED:
        return NEVER
    overuse = 0
    if coarse % 2:
        missed = 255 * uniform(session.seed, ELIGIBILITY, entry.item) / (selection_state.eligibility[entry.item] + 0.25)
        overuse = min(1 + int(_GRADES * log2(max(missed, 1.0))), _MOST_OVERUSE)
    return coarse // 2 * 2 * _MOST_OVERUSE + overuse


@inline_kernel
def _search(
    session: Record,
    workspace: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
    scale: int,
    ranks: Records,
    listed: int,
) -> int:
    """Shortlist a scale's most informative free items, stopping at the first whose ceiling is too low."""
    rules = compiled_rules.rules[0]
    version = rules.version
    to_beat = _to_beat(workspace, listed, scale)
    ability = selection_estimate(on_scale(workspace.scales, session, scale))[0]
    timed = _uses_time(session)
    share = 1.0 if timed else tables.untimed_share  # a ceiling is on the information with time
    for rank in range(len(ranks)):
        revision = ranks[rank].revision
        entry = tables.entries[np.uint32(revision)]  # an unsigned index needs no check for counting from the end
        if workspace.availability[np.uint32(entry.item)] != FREE:  # most ranks are of items that have been given
            continue
        if share * ranks[rank].ceiling < to_beat:
            break
        if workspace.scales is not None and entry.scale != scale:
            continue
        if not entry.born <= version < entry.died or (
            len(compiled_rules.columns) and not workspace.allowed[compiled_rules.columns[revision]]
        ):
            continue
        if penalty(session, workspace, entry, selection_state) == FREE:
            item = tables.items[revision]
            value = information(item, ability, timed) * affordability(session, item, ability, rules)
            value = worth(workspace.scales, scale, value)
            listed = _shortlist(workspace, listed, revision, value)
            to_beat = _to_beat(workspace, listed, scale)
    return listed


@inline_kernel
def _to_beat(workspace: Workspace, listed: int, scale: int) -> float:
    """The information that an item on this scale needs to get on the shortlist."""
    if listed < len(workspace.shortlist):
        return -inf
    return information_worth(workspace.scales, scale, workspace.shortlist_values[listed - 1])


@kernel
def _scan(
    session: Record,
    workspace: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
) -> int:
    """Shortlist the best of the least penalised items, by looking at every one. Returns the list's length."""
    rules = compiled_rules.rules[0]
    listed = 0
    least = 2 * NEVER
    for column in range(len(compiled_rules.revisions)):
        if rules.content != NO_CONTENT and not workspace.allowed[column]:
            continue
        revision = compiled_rules.revisions[column]
        graded = _graded_penalty(session, workspace, tables.entries[revision], selection_state)
        if graded == NEVER:
            continue
        if not is_wanted(workspace.scales, tables.entries[revision].scale):
            graded += NEVER
        if graded < least:
            listed, least = 0, graded
        if graded == least:
            value = (
                workspace.values[column]
                if rules.rule == PLUGGED_IN
                else _value(session, workspace, rules, tables, revision)
            )
            listed = _shortlist(workspace, listed, revision, value)
    return listed


@inline_kernel
def _shortlist(workspace: Workspace, listed: int, revision: int, value: float) -> int:
    """Insert an item in its place on the shortlist, if it earns one, and return the list's new length."""
    revisions, values, place = workspace.shortlist, workspace.shortlist_values, listed
    while place and (value > values[place - 1] or (value == values[place - 1] and revision < revisions[place - 1])):
        if place < len(revisions):
            revisions[place], values[place] = revisions[place - 1], values[place - 1]
        place -= 1
    if place < len(revisions):
        revisions[place], values[place] = revision, value
    return min(listed + 1, len(revisions))


@inline_kernel
def _value(session: Record, workspace: Workspace, rules: Record, tables: Tables, revision: int) -> float:
    item = tables.items[revision]
    scales = workspace.scales
    scale = tables.entries[revision].scale
    timed = _uses_time(session)
    ability, error = selection_estimate(on_scale(scales, session, scale))
    if rules.rule == PLUGGED_IN:
        return worth(scales, scale, information(item, ability, timed))
    if rules.rule == INFORMATION:
        return worth(scales, scale, information(item, ability, timed) * affordability(session, item, ability, rules))
    if rules.rule == POSTERIOR_INFORMATION:
        grid = selection_grid(scales, workspace.grid, FROM_ACCURACY if session.stalling else WITH_TIME, scale)
        value = _posterior_information(grid, tables, revision, timed) / grid_mass(scales, scale)
        return worth(scales, scale, value * affordability(session, item, ability, rules))
    if rules.rule == PER_SECOND:
        return worth(scales, scale, information(item, ability, timed)) / item_seconds(item, ability, rules)
    if rules.rule == SUCCESS_RATE:
        return -abs(_expected_success(item, ability, error) - float(rules.success_rate)) - scale_rank(scales, scale)
    if rules.rule == STRATIFIED:  # Chang and Ying (1999): flat items first, each matched on difficulty
        stratum = 0
        while stratum + 1 < rules.strata and item.discrimination >= rules.stratum_floors[stratum + 1]:
            stratum += 1
        detour = abs(stratum - session.scored * rules.strata // rules.max_items) + rules.strata * scale_rank(
            scales, scale
        )
        return float(-abs(ability - item.difficulty) / session.prior_sd - _OTHER_STRATUM * detour)
    return uniform(session.seed, FORM, tables.entries[revision].item)


@kernel
def _posterior_information(grid: Record, tables: Tables, revision: int, timed: bool) -> float:
    """Up to a factor that all items share."""
    total = 0.0
    if grid.on_lattice:
        weights = grid.weights
        tabulate_information(tables, revision)
        tabulated = tables.information[revision, int(timed)]
        sums = grid.ramp
        for lane in range(_LANES):  # in a fixed order, or the last bits would break ties differently on each processor
            partial = 0.0
            for block in range(NODES // _LANES):
                partial += weights[_LANES * block + lane] * tabulated[_LANES * block + lane]
            sums[lane] = partial
        for lane in range(_LANES):
            total += sums[lane]
        return total
    for point in range(len(HERMITE_POINTS)):
        ability = grid.mean + grid.sd * HERMITE_POINTS[point]
        total += HERMITE_WEIGHTS[point] * information(tables.items[revision], ability, timed)
    return total


@kernel
def _expected_success(item: Record, mean: float, sd: float) -> float:
    """The expected share of the item's full credit, by the probit approximation to its mean over the posterior."""
    ability = item.difficulty + (mean - item.difficulty) / sqrt(1.0 + pi / 8 * (item.discrimination * sd) ** 2)
    low = inf
    high = -inf
    expected = 0.0
    for category in range(item.categories):
        credit = category_credit(item, category)
        low = min(low, credit)
        high = max(high, credit)
        expected += credit * probability(item, category, ability)
    return (expected - low) / (high - low)
