"""The posteriors of a session's scales: each from its own items, and then all together through their correlations.

Under low stakes, log-normal times are part of what a scale's own items say. The examinee has a speed on each scale, as
in the calibration: with one speed for all, being slower on one scale would be taken as strong evidence of ability.
"""

from math import isnan, sqrt

from tempocat.bank.ability.correlated import propagate
from tempocat.bank.ability.pace import add_attempt, is_judged
from tempocat.bank.ability.posterior import LEFT_OUT
from tempocat.bank.models.lognormal import reset
from tempocat.bank.pool import Tables
from tempocat.compiled import Record, inline_kernel, kernel
from tempocat.engine.cat.estimation import absorb_last, start_posterior, update_accuracy_posterior
from tempocat.engine.cat.scales.workspace import JOINT, OWN
from tempocat.engine.cat.state import FROM_ACCURACY, WITH_TIME, ScaleWorkspace
from tempocat.engine.cat.timing.effort import pass_message


@inline_kernel
def scale_count(scales: ScaleWorkspace | None) -> int:
    if scales is None:
        return 1
    return len(scales.details)


@inline_kernel
def on_scale(scales: ScaleWorkspace | None, session: Record, scale: int) -> Record:
    """The `SESSION` row that holds the ability on this scale. In a one-scale test that is the session's own."""
    if scales is None:
        return session
    return scales.rows[JOINT, scale]


@kernel
def start_scales(scales: ScaleWorkspace | None, session: Record, rules: Record, tables: Tables) -> None:
    """Start each scale from its prior. `combine_scales` must follow."""
    if scales is None:
        return
    for scale in range(len(scales.details)):
        details = scales.details[scale]
        own = scales.rows[OWN, scale]
        joint = scales.rows[JOINT, scale]
        own.prior_mean = joint.prior_mean = details.prior_mean if details.prior_sd else session.prior_mean
        own.prior_sd = joint.prior_sd = details.prior_sd if details.prior_sd else session.prior_sd
        start_posterior(own, scales.grids[OWN, WITH_TIME, scale], scales.responses[scale], rules, tables)
        reset(own.pace)
        scales.counts[scale] = 0


@inline_kernel
def absorb_in_scale(
    scales: ScaleWorkspace | None, session: Record, response: Record, rules: Record, tables: Tables
) -> None:
    """Take a scored response into its own scale's posterior. `combine_scales` must follow, at once or after more."""
    if scales is None:
        return
    scale = tables.entries[response.item].scale
    own = scales.rows[OWN, scale]
    scales.responses[scale, own.scored] = response
    own.scored += 1
    scales.counts[scale] = own.scored
    item = tables.items[response.item]
    if response.category == LEFT_OUT:
        own.left_out += 1
    elif rules.passes_message and is_judged(item, response.seconds):
        add_attempt(own.pace, item, response.answer, response.seconds, own.prior_mean, own.prior_sd)
        pass_message(own, scales.grids[OWN, WITH_TIME, scale])
        session.has_message |= own.has_message
    absorb_last(own, scales.grids[OWN, WITH_TIME, scale], scales.responses[scale], tables)
    session.has_times |= not isnan(response.residual)


@kernel
def combine_scales(scales: ScaleWorkspace | None, session: Record, tables: Tables) -> None:
    """Set each scale's ability from all the responses, with their times, and the session's from the scales'."""
    if scales is None:
        return
    session.ability, session.standard_error = _combine(scales, session, WITH_TIME, tables)
    for scale in range(len(scales.details)):
        row = scales.rows[JOINT, scale]
        row.ability = scales.normals[WITH_TIME].mean[scale]
        row.standard_error = sqrt(scales.normals[WITH_TIME].covariance[scale, scale])
        row.stalling = session.stalling
        row.has_times, row.has_message = session.has_times, session.has_message


@kernel
def combine_accuracy(scales: ScaleWorkspace | None, session: Record, rules: Record, tables: Tables) -> None:
    """As `combine_scales`, which must have run, for the posteriors from accuracy alone."""
    if scales is None:
        return
    has_time = session.has_times or session.has_message
    if has_time and session.absorbed == session.scored:
        return
    for scale in range(len(scales.details)):
        own = scales.rows[OWN, scale]
        update_accuracy_posterior(own, scales.grids[OWN, FROM_ACCURACY, scale], scales.responses[scale], rules, tables)
        if has_time and not (own.has_times or own.has_message):
            scales.grids[OWN, FROM_ACCURACY, scale] = scales.grids[OWN, WITH_TIME, scale]
    if has_time:
        session.accuracy_ability, session.accuracy_error = _combine(scales, session, FROM_ACCURACY, tables)
        session.absorbed = session.scored
    else:
        session.accuracy_ability, session.accuracy_error = session.ability, session.standard_error
    normal = scales.normals[FROM_ACCURACY if has_time else WITH_TIME]
    for scale in range(len(scales.details)):
        row = scales.rows[JOINT, scale]
        row.accuracy_ability = normal.mean[scale]
        row.accuracy_error = sqrt(normal.covariance[scale, scale])


@kernel
def _combine(scales: ScaleWorkspace, session: Record, kind: int, tables: Tables) -> tuple[float, float]:
    """Pass messages between the posteriors of one kind. Returns the mean and SD of the scales' mean."""
    normal = scales.normals[kind]
    own = scales.grids[OWN, kind]
    joint = scales.grids[JOINT, kind]
    apart = session.scales_apart
    timed = kind == WITH_TIME
    propagate(normal, own, joint, scales.correlations, apart, tables.items, scales.responses, scales.counts, timed)
    total = variance = 0.0
    for scale in range(len(own)):
        total += normal.mean[scale]
        for other in range(len(own)):
            variance += normal.covariance[scale, other]
    if apart:
        variance += _shared_variance(scales, normal)
    return total / len(own), sqrt(variance) / len(own)


@inline_kernel
def _shared_variance(scales: ScaleWorkspace, normal: Record) -> float:
    """What the correlated errors of a learner's forecasts add to the variance of the sum of the scales' abilities.

    Each estimate keeps a share of its prior's error: the posterior's variance over the prior's.
    """
    total = squares = 0.0
    for scale in range(len(scales.details)):
        details = scales.details[scale]
        kept = sqrt(details.error_correlation) * min(
            normal.covariance[scale, scale] / details.prior_sd, details.prior_sd
        )
        total += kept
        squares += kept * kept
    return total * total - squares
