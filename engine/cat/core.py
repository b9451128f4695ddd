"""The adaptive test's steps, as pure functions on arrays: no clock, I/O or global state.

A session is `initialise`, and then `advance` (choose an item, or stop and score) and `update` (take in the answer) in
turn. The simulator keeps its workspace between steps. A live step rebuilds it with `replay` and then calls the same
`advance`, so the two agree to the last bit.
"""

from math import nan

from tempocat.bank.ability.posterior import quadrature
from tempocat.bank.models import evidence, turned
from tempocat.bank.models.lognormal import reset
from tempocat.bank.pool import Tables
from tempocat.compiled import Record, Records, inline_kernel, kernel
from tempocat.engine.cat.estimation import absorb_last, start_posterior, update_accuracy_posterior
from tempocat.engine.cat.reporting import guard_session, report
from tempocat.engine.cat.routing import pretest_is_due, route
from tempocat.engine.cat.rules import BY_QUOTAS, NO_CONTENT, RANDOM_FORM, CompiledRules
from tempocat.engine.cat.scales.posterior import absorb_in_scale, combine_accuracy, combine_scales, start_scales
from tempocat.engine.cat.scales.priorities import scales_end, set_priorities
from tempocat.engine.cat.scales.reporting import conclude_scales, estimate_scales, set_offsets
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
    VOID,
    WITH_TIME,
    ScaleWorkspace,
    SelectionState,
    Workspace,
)
from tempocat.engine.cat.stopping import early_end, may_end_early, shortfall, stop_reason
from tempocat.engine.cat.timing.effort import follow_pace, pass_message
from tempocat.engine.cat.timing.giving_up import may_be_giving_up, note_guessing_run
from tempocat.engine.cat.validity import watch_for_stalling
from tempocat.engine.content.enemies import mark_enemies
from tempocat.engine.content.quotas import mark_allowed, may_stop


@inline_kernel
def initialise(session: Record, workspace: Workspace, compiled_rules: CompiledRules, tables: Tables) -> None:
    """Start a session from its prior. Its `stop` is left as it is."""
    _start(session, workspace, compiled_rules.rules[0], tables)
    combine_scales(workspace.scales, session, tables)


@inline_kernel
def update(session: Record, step: Record, workspace: Workspace, compiled_rules: CompiledRules, tables: Tables) -> None:
    """Take in the next step, and fill in what its answer counts as. Only a scored step moves the posterior."""
    _record(session, step, workspace, compiled_rules, tables)
    combine_scales(workspace.scales, session, tables)


@inline_kernel
def _start(session: Record, workspace: Workspace, rules: Record, tables: Tables) -> None:
    session.length = session.pretested = 0
    session.elapsed = 0.0
    session.stalling = False
    session.lateness = session.guessing = 0.0
    reset(session.pace)
    start_posterior(session, workspace.grid[WITH_TIME], workspace.responses, rules, tables)
    start_scales(workspace.scales, session, rules, tables)


@inline_kernel
def _record(session: Record, step: Record, workspace: Workspace, compiled_rules: CompiledRules, tables: Tables) -> None:
    """`update`, without combining the scales, which a replay needs to do only once."""
    rules, item, entry = compiled_rules.rules[0], tables.items[step.revision], tables.entries[step.revision]
    workspace.availability[entry.item] = BARRED
    if len(compiled_rules.enemies.members) and step.role != VOID:
        mark_enemies(compiled_rules.enemies, entry.item, workspace.availability, BARRED)
    session.length += 1
    session.elapsed += step.spent
    if step.answer == UNANSWERED:
        return
    interpret(step, item, rules.timeouts_zero and session.timed)
    session.pretested += step.role == PRETEST
    if step.role != SCORED:
        return
    response = workspace.responses[session.scored]
    response.item, response.seconds = step.revision, step.seconds
    response.answer = turned(item, step.answer)
    response.category = step.category
    response.residual = nan if rules.rule == RANDOM_FORM else step.residual
    if rules.content != NO_CONTENT:
        workspace.given[session.scored] = _column(compiled_rules, step.revision)
    session.scored += 1
    if rules.low_stakes or rules.is_paced:
        follow_pace(session, item, response, rules)
    _absorb(session, response, workspace, rules, tables)
    watch_for_stalling(session, item, response, rules)


@inline_kernel
def _absorb(session: Record, response: Record, workspace: Workspace, rules: Record, tables: Tables) -> None:
    """Take the last of the scored responses into the posterior with time."""
    if workspace.scales is None:
        if rules.passes_message:
            pass_message(session, workspace.grid[WITH_TIME])
        absorb_last(session, workspace.grid[WITH_TIME], workspace.responses, tables)
    else:
        absorb_in_scale(workspace.scales, session, response, rules, tables)


@inline_kernel
def _absorb_again(session: Record, workspace: Workspace, rules: Record, tables: Tables) -> None:
    """Work the posterior with time out afresh, once responses that are in it have been left out."""
    scored, left_out = session.scored, session.left_out
    start_posterior(session, workspace.grid[WITH_TIME], workspace.responses, rules, tables)
    start_scales(workspace.scales, session, rules, tables)
    session.left_out = left_out
    for position in range(scored):
        session.scored += 1
        _absorb(session, workspace.responses[position], workspace, rules, tables)
    combine_scales(workspace.scales, session, tables)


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
        finalise(session, workspace, compiled_rules.rules[0], tables)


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
    responses = workspace.responses[: session.scored]
    could_end = may_end_early(session, rules, content_is_met)
    if could_end and rules.low_stakes:  # a precision that may rest on guesses is no reason to stop
        could_end = not may_be_giving_up(tables.items, responses)
    if could_end or session.stalling:
        _update_accuracy(session, workspace, rules, tables)
    set_priorities(
        workspace.scales, session, rules, responses, workspace.availability, selection_state.versions, tables
    )
    if could_end and workspace.scales is None:
        early = early_end(session, rules, tables.items, responses)
    elif could_end:
        early = scales_end(workspace.scales, session, rules)
    stop = stop_reason(session, rules, early)
    step.answer, step.category, step.seconds, step.residual, step.spent = UNANSWERED, 0, nan, nan, 0.0
    while True:
        may_pretest = len(selection_state.candidates) > 0 and session.elapsed < rules.max_seconds
        if may_pretest and pretest_is_due(session, rules, stop != RUNNING or session.pretest_at_once):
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
def finalise(session: Record, workspace: Workspace, rules: Record, tables: Tables) -> None:
    """Fill in the result of a session that has its `stop` and `shortfall`.

    Under another estimator than the posterior mean, `Policy.reestimate` must follow.
    """
    responses = workspace.responses[: session.scored]
    set_offsets(workspace.scales, session, responses, tables)
    if note_guessing_run(session, rules, tables.items, responses):
        _absorb_again(session, workspace, rules, tables)
    _update_accuracy(session, workspace, rules, tables)
    if workspace.scales is None:
        quadrature(workspace.grid[WITH_TIME], session.weights)
    set_offsets(workspace.scales, session, responses, tables)
    report(session, rules, tables.items, responses)
    estimate_scales(workspace.scales, session, rules, responses, tables)
    if not rules.reestimates:
        conclude(session, workspace.scales, rules)


@kernel
def conclude(session: Record, scales: ScaleWorkspace | None, rules: Record) -> None:
    """The last part of a result, once every estimate is that of the config's estimator."""
    if scales is None:
        guard_session(session, rules, rules.cut_count)
    else:
        conclude_scales(scales, session, rules)


@kernel
def replay(
    session: Record, steps: Records, workspace: Workspace, compiled_rules: CompiledRules, tables: Tables
) -> None:
    """Bring the workspace to where a session stands after these steps."""
    _start(session, workspace, compiled_rules.rules[0], tables)
    for position in range(len(steps)):
        _record(session, steps[position], workspace, compiled_rules, tables)
    combine_scales(workspace.scales, session, tables)
    if session.stalling:
        _update_accuracy(session, workspace, compiled_rules.rules[0], tables)


@inline_kernel
def _update_accuracy(session: Record, workspace: Workspace, rules: Record, tables: Tables) -> None:
    if workspace.scales is None:
        update_accuracy_posterior(session, workspace.grid[FROM_ACCURACY], workspace.responses, rules, tables)
    else:
        combine_accuracy(workspace.scales, session, rules, tables)


@kernel
def _column(compiled_rules: CompiledRules, revision: int) -> int:
    """The revision's place among those that may be scored, by binary search."""
    low = 0
    high = len(compiled_rules.revisions) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if compiled_rules.revisions[middle] < revision else (low, middle)
    return low
