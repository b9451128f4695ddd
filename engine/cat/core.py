"""The adaptive test's steps, as pure functions on arrays: no clock, I/O or global state.

A session is `initialise`, and then `advance` (choose an item, or stop and score) and `update` (take in the answer) in
turn. The simulator keeps its workspace between steps. A live step rebuilds it with `replay` and then calls the same
`advance`, so the two agree to the last bit.
"""

from math import isnan, nan

from tempocat.bank.ability.posterior import absorb, begin, quadrature, update_moments
from tempocat.bank.models import evidence
from tempocat.bank.pool import Tables
from tempocat.compiled import Record, Records, inline_kernel, kernel
from tempocat.engine.cat.reporting import guard_against_quitting, report
from tempocat.engine.cat.routing import pretest_is_due, route
from tempocat.engine.cat.rules import BY_QUOTAS, NO_CONTENT, RANDOM_FORM, CompiledRules
from tempocat.engine.cat.selection import select
from tempocat.engine.cat.state import (
    BANK_EXHAUSTED,
    BARRED,
    COMPLETE,
    FROM_ACCURACY,
    MAX_ITEMS,
    PRETEST,
    RUNNING,
    SCORED,
    TOO_SHORT,
    UNANSWERED,
    WITH_TIME,
    SelectionState,
    Workspace,
)
from tempocat.engine.cat.stopping import early_end, may_end_early, shortfall, stop_reason
from tempocat.engine.cat.validity import watch_for_stalling
from tempocat.engine.content.quotas import mark_allowed, may_stop


@inline_kernel
def initialise(session: Record, workspace: Workspace, compiled_rules: CompiledRules, tables: Tables) -> None:
    """Start a session from its prior. Its `stop` is left as it is."""
    session.length = session.scored = session.pretested = 0
    session.elapsed = 0.0
    session.has_times = session.stalling = False
    session.absorbed = 0
    session.lateness = session.guessing = 0.0
    _from_prior(session, workspace.grid[WITH_TIME], workspace.responses, compiled_rules.rules[0], tables)
    session.ability, session.standard_error = session.prior_mean, session.prior_sd


@inline_kernel
def update(session: Record, step: Record, workspace: Workspace, compiled_rules: CompiledRules, tables: Tables) -> None:
    """Take in the next step, and fill in what its answer counts as. Only a scored step moves the posterior."""
    rules, item, entry = compiled_rules.rules[0], tables.items[step.revision], tables.entries[step.revision]
    workspace.availability[entry.item] = BARRED
    session.length += 1
    session.elapsed += step.spent
    if step.answer == UNANSWERED:
        return
    interpret(step, item, rules.timeouts_zero and session.timed)
    session.pretested += step.role == PRETEST
    if step.role != SCORED:
        return
    response = workspace.responses[session.scored]
    response.item, response.answer, response.seconds = step.revision, step.answer, step.seconds
    response.category = step.category
    response.residual = nan if rules.rule == RANDOM_FORM else step.residual
    if rules.content != NO_CONTENT:
        workspace.given[session.scored] = _column(compiled_rules, step.revision)
    session.scored += 1
    grid = workspace.grid[WITH_TIME]
    absorb(grid, item, tables.curves, entry.first_curve, response.category, response.residual)
    update_moments(grid, tables.items, workspace.responses, session.scored, True)
    session.ability, session.standard_error = grid.mean, grid.sd
    session.has_times |= not isnan(response.residual)
    watch_for_stalling(session, item, response)


@inline_kernel
def interpret(step: Record, item: Record, timeouts_zero: bool) -> None:
    """Fill in the category and the residual time that a step's answer is scored as."""
    step.category, step.residual = evidence(item, step.answer, step.seconds, timeouts_zero)


@inline_kernel
def advance(
    session: Record,
    step: Record,
    workspace: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
) -> None:
    """Put the next item in `step`, or else stop the session and fill in its result.

    A session whose `stop` is already set is only scored, and keeps its `shortfall`.
    """
    if session.stop == RUNNING:
        _select_next(session, step, workspace, compiled_rules, tables, selection_state)
    if session.stop != RUNNING:
        _finalise(session, workspace, compiled_rules, tables)


@inline_kernel
def _select_next(
    session: Record,
    step: Record,
    workspace: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
) -> None:
    """Put the next item in `step`, or set `session.stop`."""
    rules = compiled_rules.rules[0]
    given = workspace.given[: session.scored]
    content_is_met = not session.plan_unmet
    if rules.content == BY_QUOTAS and session.scored >= rules.shortest:
        content_is_met = may_stop(compiled_rules.quotas, given, workspace.scratch)
    early = RUNNING
    could_end = may_end_early(session, rules, content_is_met)
    if could_end or session.stalling:
        update_accuracy_posterior(session, workspace.grid[FROM_ACCURACY], workspace.responses, rules, tables)
    if could_end:
        early = early_end(session, rules, tables.items, workspace.responses[: session.scored])
    stop = stop_reason(session, rules, early)
    step.answer, step.category, step.seconds, step.residual, step.spent = UNANSWERED, 0, nan, nan, 0.0
    while True:
        due = pretest_is_due(session, rules, stop != RUNNING or session.pretest_at_once)
        if due and session.elapsed < rules.max_seconds:
            step.role = PRETEST
            if route(session, step, workspace, rules, tables, selection_state):
                return
        if stop != RUNNING:
            session.stop = stop
            session.shortfall = shortfall(session, rules, content_is_met, early)
            if stop == MAX_ITEMS and session.plan_unmet:  # withdrawals have left no valid test
                session.stop = BANK_EXHAUSTED
                session.shortfall = TOO_SHORT if rules.cut_count else COMPLETE
            return
        if rules.content == BY_QUOTAS:
            mark_allowed(compiled_rules.quotas, given, workspace.scratch, workspace.allowed)
        step.revision = select(session, workspace, compiled_rules, tables, selection_state)
        step.role = SCORED
        step.side = 0
        if step.revision >= 0:
            return
        stop = BANK_EXHAUSTED


@kernel
def _finalise(session: Record, workspace: Workspace, compiled_rules: CompiledRules, tables: Tables) -> None:
    """Fill in the result of a session that has its `stop` and `shortfall`."""
    rules = compiled_rules.rules[0]
    quadrature(workspace.grid[WITH_TIME], session.weights)
    update_accuracy_posterior(session, workspace.grid[FROM_ACCURACY], workspace.responses, rules, tables)
    report(session, rules, tables.items, workspace.responses[: session.scored])
    if not rules.reestimates:
        guard_against_quitting(session, rules)


@kernel
def update_accuracy_posterior(session: Record, grid: Record, responses: Records, rules: Record, tables: Tables) -> None:
    """Bring the posterior from accuracy alone up to date.

    A grid that has left the lattice starts again, so the result does not depend on how often this was called.
    """
    if not session.has_times:
        session.accuracy_ability, session.accuracy_error = session.ability, session.standard_error
    elif session.absorbed < session.scored:
        if not (session.absorbed and grid.on_lattice):
            _from_prior(session, grid, responses, rules, tables)
            session.absorbed = 0
        for position in range(session.absorbed, session.scored):
            revision, category = responses[position].item, responses[position].category
            absorb(grid, tables.items[revision], tables.curves, tables.entries[revision].first_curve, category, nan)
        update_moments(grid, tables.items, responses, session.scored, False)
        session.absorbed = session.scored
        session.accuracy_ability, session.accuracy_error = grid.mean, grid.sd


@kernel
def replay(
    session: Record, steps: Records, workspace: Workspace, compiled_rules: CompiledRules, tables: Tables
) -> None:
    """Bring the workspace to where a session stands after these steps."""
    initialise(session, workspace, compiled_rules, tables)
    for position in range(len(steps)):
        update(session, steps[position], workspace, compiled_rules, tables)
    if session.stalling:
        update_accuracy_posterior(
            session, workspace.grid[FROM_ACCURACY], workspace.responses, compiled_rules.rules[0], tables
        )


@inline_kernel
def _from_prior(session: Record, grid: Record, responses: Records, rules: Record, tables: Tables) -> None:
    begin(grid, session.prior_mean, session.prior_sd, tables.start, tables.spacing)
    grid.on_lattice = rules.rule != RANDOM_FORM  # only production items are tabulated
    update_moments(grid, tables.items, responses, 0, True)


@kernel
def _column(compiled_rules: CompiledRules, revision: int) -> int:
    """The revision's place among those that may be scored, by binary search."""
    low = 0
    high = len(compiled_rules.revisions) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if compiled_rules.revisions[middle] < revision else (low, middle)
    return low
