"""What each scale reports, and what the session then reports as a whole.

A score that borrows from other scales suits a profile, but nobody should pass a scale on the strength of another. So a
scale that the cut scores apply to is reported from its own items. The session's estimate is then that of the lowest
such scale, and reaches a cut exactly when they all do. Otherwise it is the mean of the scales' estimates.

Validity is judged once, on all the responses.
"""

from math import inf, isnan, nan

from tempocat.bank.ability.posterior import quadrature
from tempocat.bank.pool import Tables
from tempocat.compiled import Record, Records, inline_kernel, kernel
from tempocat.engine.cat.reporting import (
    choose_estimate,
    guard_against_quitting,
    guard_against_rushing,
    guard_session,
    mark_cut_short,
    rests_on_time,
)
from tempocat.engine.cat.scales.workspace import JOINT, OWN
from tempocat.engine.cat.state import RUNNING, WITH_TIME, ScaleWorkspace
from tempocat.engine.cat.timing.giving_up import is_scored_as_valid
from tempocat.engine.cat.validity import CUT_SHORT, VALID, judge


@inline_kernel
def reported_row(scales: ScaleWorkspace, scale: int) -> Record:
    """The `SESSION` row of the posterior that this scale's score comes from."""
    return scales.rows[OWN if scales.details[scale].decides else JOINT, scale]


@inline_kernel
def counted(scales: ScaleWorkspace, scale: int) -> int:
    """How many of the scale's own responses are evidence."""
    return int(scales.counts[scale] - scales.rows[OWN, scale].left_out)


@kernel
def set_offsets(scales: ScaleWorkspace | None, session: Record, responses: Records, tables: Tables) -> None:
    """Make each response's `offset` lead from the session's ability to that on its own scale."""
    if scales is None:
        return
    for response in responses:
        response.offset = scales.rows[JOINT, tables.entries[response.item].scale].ability - session.ability


@kernel
def estimate_scales(
    scales: ScaleWorkspace | None, session: Record, rules: Record, responses: Records, tables: Tables
) -> None:
    """Fill in the estimate of each scale's `reported_row`, under the session's `validity`, and their mean's error."""
    if scales is None:
        return
    validity = session.validity
    if session.stop != RUNNING and session.has_times and is_scored_as_valid(session, validity):
        # `report` calls someone whose flag is excused valid, but their scores stay on accuracy.
        validity = judge(tables.items, responses, session.ability, session.accuracy_ability)
    for scale in range(len(scales.details)):
        row = reported_row(scales, scale)
        row.validity = validity
        if session.has_times and validity == VALID:
            # Whether a scale's times can be trusted is judged on the whole session's, with the other scales' abilities
            # held at what their answers alone say.
            for response in responses:
                other = tables.entries[response.item].scale
                response.offset = 0.0 if other == scale else scales.rows[JOINT, other].accuracy_ability - row.ability
        choose_estimate(row, rules, tables.items, responses)
    if not isnan(session.estimate):
        session.estimate_error = error_of_mean(scales, session, rules)


@kernel
def error_of_mean(scales: ScaleWorkspace, session: Record, rules: Record) -> float:
    """The posterior SD of the scales' mean: with time only if every scale's estimate rests on it."""
    for scale in range(len(scales.details)):
        if not rests_on_time(reported_row(scales, scale), rules):
            return float(session.accuracy_error)
    return float(session.standard_error)


@kernel
def conclude_scales(scales: ScaleWorkspace | None, session: Record, rules: Record) -> None:
    """Complete a stopped session's result from its scales' estimates, and leave each scale's in its `JOINT` row.

    That row's prior becomes the cavity, so that it reads as a one-scale session with just the scale's own items.
    """
    if scales is None:
        return
    count = len(scales.details)
    may_score = not isnan(session.estimate)
    if may_score:
        session.estimate = 0.0
        for scale in range(count):
            session.estimate += reported_row(scales, scale).estimate / count
    had_score = not isnan(session.estimate)
    guard_session(session, rules, rules.cut_count if rules.decides_on_mean else 0)
    lowest = lowest_error = inf
    for scale in range(count):
        row = reported_row(scales, scale)
        decides = scales.details[scale].decides
        if had_score and isnan(session.estimate):  # too few answers were attempts
            row.estimate = row.estimate_error = nan
        if decides:
            guard_against_rushing(row, rules, rules.cut_count, rules.fewest_per_scale)
        row.shortfall = session.shortfall
        row.scored = session.scored  # the guard asks how much of the whole test was reached
        guard_against_quitting(row, rules, rules.cut_count if decides else 0)
        if decides and not scales.counts[scale] and not isnan(session.estimate):  # the prior alone passes nobody
            row.estimate = row.estimate_error = nan
            row.validity = CUT_SHORT
        if row.validity == CUT_SHORT:
            mark_cut_short(session)
        if decides and (isnan(row.estimate) or row.estimate < lowest):
            lowest = row.estimate
            lowest_error = row.estimate_error
        if rules.fewest_per_scale and not counted(scales, scale):  # its score would be all borrowed
            row.estimate = row.estimate_error = nan
        _finish_row(scales, scale, row)
    if lowest != inf:
        session.estimate = lowest
        session.estimate_error = lowest_error
    if may_score and isnan(session.estimate):  # ML and WLE have no estimate for a scale without answers
        mark_cut_short(session)


@inline_kernel
def _finish_row(scales: ScaleWorkspace, scale: int, reported: Record) -> None:
    row = scales.rows[JOINT, scale]
    row.estimate = reported.estimate
    row.estimate_error = reported.estimate_error
    row.scored = scales.counts[scale]
    row.prior_mean = scales.normals[WITH_TIME].cavity_mean[scale]
    row.prior_sd = scales.normals[WITH_TIME].cavity_sd[scale]
    quadrature(scales.grids[JOINT, WITH_TIME, scale], row.weights)
