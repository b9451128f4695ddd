"""Which scales need more evidence, whether the test may end, and what an item on each scale is worth.

An item is worth the fall that it would bring in the total variance of the scales that still need evidence. With the
posterior covariance Σ, information I on scale s lowers the variance of scale k by Σₖₛ²·I / (1 + Σₛₛ·I).
"""

from math import inf

from tempocat.bank.ability.correlated import add_to_site
from tempocat.bank.ability.posterior import HERMITE_WEIGHTS
from tempocat.bank.models import information
from tempocat.bank.pool import Tables
from tempocat.compiled import Record, Records, inline_kernel, kernel
from tempocat.engine.cat.rules import POSTERIOR_INFORMATION
from tempocat.engine.cat.scales.posterior import combine_accuracy
from tempocat.engine.cat.scales.reporting import counted, error_of_mean, estimate_scales, reported_row, set_offsets
from tempocat.engine.cat.scales.workspace import JOINT, SCRATCH
from tempocat.engine.cat.state import (
    BANK_EXHAUSTED,
    BARRED,
    CLASSIFIED,
    FROM_ACCURACY,
    RUNNING,
    STANDARD_ERROR,
    WITH_TIME,
    ScaleWorkspace,
)
from tempocat.engine.cat.stopping import is_classified, rule_met
from tempocat.engine.cat.validity import STALLING, VALID, judge

_NEGLIGIBLE = 1e-3  # the weight of a scale that needs nothing, which still orders its items if one must be served
_HERMITE_MASS = float(HERMITE_WEIGHTS.sum())
_ORDINARY_INFORMATION = 0.5  # of an item, in units of the prior's precision


@kernel
def set_priorities(
    scales: ScaleWorkspace | None,
    session: Record,
    rules: Record,
    responses: Records,
    availability: Records,
    versions: int,
    tables: Tables,
) -> None:
    """Fill in the fields of `scales.details` that selection and stopping read. `responses` are the scored ones."""
    if scales is None:
        return
    has_rule = rules.standard_error > 0.0 or rules.cut_count > 0
    if has_rule or session.stalling:
        combine_accuracy(scales, session, rules, tables)
    if has_rule:  # the scales are judged by what they would report if the test ended here
        session.validity = VALID
        if session.has_times and rules.time_counts:
            set_offsets(scales, session, responses, tables)
            if judge(tables.items, responses, session.ability, session.accuracy_ability) != VALID:
                session.validity = STALLING  # any flag puts the scores on accuracy
        estimate_scales(scales, session, rules, responses, tables)
    kind = FROM_ACCURACY if session.stalling else WITH_TIME
    for scale in range(len(scales.details)):
        details = scales.details[scale]
        details.has_items = False
        for revision in scales.revisions[details.first : details.end]:
            if _is_left(tables.entries[revision], availability, versions):
                details.has_items = True
                break
        details.verdict = _verdict(scales, scale, rules) if has_rule else RUNNING
        if rules.rule == POSTERIOR_INFORMATION:
            details.mass = _mass(scales.grids[JOINT, kind, scale])
    if has_rule:
        _give_up_on_unreachable(scales, session, rules, availability, versions, tables)
    _set_weights(scales, scales.normals[kind], rules)


@kernel
def scales_end(scales: ScaleWorkspace | None, session: Record, rules: Record) -> int:
    """`RUNNING` while any scale needs more evidence, or else why the test may end. `set_priorities` must have run."""
    if scales is None:
        return RUNNING
    if rules.decides_on_mean:
        mean = 0.0
        for scale in range(len(scales.details)):
            if _is_short(scales, scale, rules):
                return RUNNING
            mean += reported_row(scales, scale).estimate / len(scales.details)
        if is_classified(mean, error_of_mean(scales, session, rules), rules, rules.cut_count):
            return CLASSIFIED
    reason = STANDARD_ERROR
    for details in scales.details:
        if details.verdict == RUNNING:
            return RUNNING
        reason = max(reason, details.verdict)
    return int(reason)


@inline_kernel
def is_wanted(scales: ScaleWorkspace | None, scale: int) -> bool:
    if scales is None:
        return True
    return bool(scales.details[scale].wanted)


@inline_kernel
def worth(scales: ScaleWorkspace | None, scale: int, information: float) -> float:
    """What so much information on this scale is worth. In a one-scale test, the information itself."""
    if scales is None:
        return information
    details = scales.details[scale]
    return float(details.weight * information / (1.0 + details.variance * information))


@inline_kernel
def information_worth(scales: ScaleWorkspace | None, scale: int, value: float) -> float:
    """The inverse of `worth`: the information that an item on this scale needs to have that value."""
    if scales is None:
        return value
    details = scales.details[scale]
    room = details.weight - details.variance * max(value, 0.0)
    return float(value / room) if room > 0.0 else inf


@inline_kernel
def scale_rank(scales: ScaleWorkspace | None, scale: int) -> int:
    """How many scales should have an item before this one, under a rule that does not go by information."""
    if scales is None:
        return 0
    return int(scales.details[scale].rank)


@inline_kernel
def selection_grid(scales: ScaleWorkspace | None, grids: Records, kind: int, scale: int) -> Record:
    """The posterior that this scale's items are averaged over. `grids` are those of a one-scale test."""
    if scales is None:
        return grids[kind]
    return scales.grids[JOINT, kind, scale]


@inline_kernel
def grid_mass(scales: ScaleWorkspace | None, scale: int) -> float:
    """What to divide a sum over the `selection_grid` by, so that scales can be compared."""
    if scales is None:
        return 1.0
    return float(scales.details[scale].mass)


@inline_kernel
def _is_left(entry: Record, availability: Records, versions: int) -> bool:
    return bool(availability[entry.item] != BARRED and entry.withdrawn >= versions)


@kernel
def _mass(grid: Record) -> float:
    if not grid.on_lattice:
        return _HERMITE_MASS
    total = 0.0
    for weight in grid.weights:
        total += weight
    return total


@inline_kernel
def _is_short(scales: ScaleWorkspace, scale: int, rules: Record) -> bool:
    return bool(scales.details[scale].has_items and counted(scales, scale) < rules.fewest_per_scale)


@inline_kernel
def _verdict(scales: ScaleWorkspace, scale: int, rules: Record) -> int:
    decides = scales.details[scale].decides
    if _is_short(scales, scale, rules):
        return RUNNING
    if not (decides or rules.standard_error > 0.0 or rules.decides_on_mean):
        return STANDARD_ERROR  # nothing is asked of it
    row = reported_row(scales, scale)
    return rule_met(row.estimate, row.estimate_error, rules, rules.cut_count if decides else 0)


@kernel
def _give_up_on_unreachable(
    scales: ScaleWorkspace, session: Record, rules: Record, availability: Records, versions: int, tables: Tables
) -> None:
    """A scale without items stops waiting once all the other scales' items together could not make it precise."""
    count = len(scales.details)
    at_best = scales.normals[SCRATCH]
    is_known = False
    for scale in range(count):
        details = scales.details[scale]
        if details.has_items or details.verdict != RUNNING or rules.decides_on_mean:
            continue
        if not is_known:
            timed = session.timed and rules.time_counts and session.validity == VALID
            scales.normals[SCRATCH] = scales.normals[FROM_ACCURACY if session.has_times and not timed else WITH_TIME]
            for other in range(count):
                left = 0.0
                for revision in scales.revisions[scales.details[other].first : scales.details[other].end]:
                    if _is_left(tables.entries[revision], availability, versions):
                        left += information(tables.items[revision], at_best.mean[other], timed)
                add_to_site(at_best, count, other, left, left * at_best.mean[other])
            is_known = True
        if details.decides or at_best.covariance[scale, scale] > rules.standard_error**2:
            details.verdict = BANK_EXHAUSTED


@kernel
def _set_weights(scales: ScaleWorkspace, normal: Record, rules: Record) -> None:
    """The wanted scales are those short of their fewest items, or else those that need evidence, or else all."""
    count = len(scales.details)
    any_short = any_needy = False
    for scale in range(count):
        any_short |= _is_short(scales, scale, rules)
        any_needy |= scales.details[scale].has_items and scales.details[scale].verdict == RUNNING
    for scale in range(count):
        details = scales.details[scale]
        details.wanted = _is_short(scales, scale, rules) if any_short else details.verdict == RUNNING or not any_needy
        details.wanted &= details.has_items
        details.variance = normal.covariance[scale, scale]
        if details.decides:  # only its own items count for it
            details.variance = reported_row(scales, scale).estimate_error ** 2
        details.weight = 0.0
        for other in range(count):
            if other == scale or not scales.details[other].decides:
                covariance = details.variance if other == scale else normal.covariance[scale, other]
                details.weight += covariance**2 * (1.0 if scales.details[other].verdict == RUNNING else _NEGLIGIBLE)
        if not details.wanted:
            details.weight *= _NEGLIGIBLE
    ordinary = _ORDINARY_INFORMATION / scales.rows[JOINT, 0].prior_sd ** 2
    for scale in range(count):
        scales.details[scale].rank = 0
        for other in range(count):
            scales.details[scale].rank += worth(scales, other, ordinary) > worth(scales, scale, ordinary)
