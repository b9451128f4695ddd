"""Scoring a file on several scales. Each person goes through the same core as a live session that is rescored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.items import Item, Status
from tempocat.bank.models import turned
from tempocat.bank.pool import Pool
from tempocat.bank.progress import Progress
from tempocat.bank.scales import MAX_SCALES
from tempocat.compiled import Flags, Records, kernel
from tempocat.engine.cat.policy import Plan, Policy
from tempocat.engine.cat.scales.workspace import JOINT
from tempocat.engine.cat.state import BARRED, FREE, RUNNING, SESSION, STEP
from tempocat.engine.config.schema import Config, Selection
from tempocat.engine.config.several_scales import settings_errors
from tempocat.engine.content.rules import Content
from tempocat.engine.operations.scale_columns import SCALE_ROW, scale_rows
from tempocat.engine.scoring.endings import end_unlogged
from tempocat.engine.session.events import History
from tempocat.engine.session.learners import error_correlation
from tempocat.engine.versions.snapshot import BLANK
from tempocat.errors import DataError

_PERSONS_AT_ONCE = 1000


def scales_to_score(config: Config, items: Sequence[Item], histories: Sequence[History | None]) -> tuple[str, ...]:
    """The bank's scales, unless the sessions were logged by a one-scale test. Raises `DataError` if they do not fit."""
    logged = {len((history.outcome or history.servings[0]).scales) for history in histories if history}
    names = () if logged == {0} else config.scales.names(items)
    if logged - {len(names)}:
        raise DataError(f"these sessions were tested on {max(logged)} scales, and the bank has {len(names) or 1}")
    if len(names) > MAX_SCALES:
        raise DataError(f"the bank has {len(names):,} scales, and the limit is {MAX_SCALES}")
    if not names and not logged and config.scales.enabled and config.scales.correlations is not None:
        raise DataError("correlations are given, but the bank has no column `scale` with two or more values")
    if names and (errors := list(settings_errors(config, names))):
        raise DataError("; ".join(errors))
    return names


def finish_on_scales(
    sessions: Records,
    patterns: ResponsePatterns,
    starts: Sequence[History | None],
    policy: Policy,
    pool: Pool,
    servable: Flags,
    length: Records,
    shown: tuple[str, str],
    progress: Progress | None,
) -> Records:
    """Finish the `SESSION` rows, and return `SCALE_ROW` rows by session and scale.

    `starts` has the logged session, if any, whose priors for each scale are to be used. `shown` names the
    fields to give as a scale's ability and standard error. A session that is not logged is whole if it has
    its `length`, or meets a stopping rule. `servable` marks the pool's items that a live test could serve.
    """
    steps = steps_of(patterns)
    workspace = policy.workspace(pool.tables, int(np.diff(patterns.starts).max()) + 1)
    assert workspace.scales is not None
    details = workspace.scales.details
    availability = np.where(servable, FREE, BARRED)
    found = np.empty((min(len(sessions), _PERSONS_AT_ONCE), len(pool.scales)), SESSION)
    results = np.empty((len(sessions), len(pool.scales)), SCALE_ROW)
    for first in range(0, len(sessions), _PERSONS_AT_ONCE):
        last = min(first + _PERSONS_AT_ONCE, len(sessions))
        for number in range(first, last):
            session = sessions[number]
            own = steps[patterns.starts[number] : patterns.starts[number + 1] + 1]  # the last is not read
            history = starts[number]
            priors = history.conditions.scale_priors if history else ()
            details["prior_mean"], details["prior_sd"] = zip(*priors, strict=True) if priors else (0.0, 0.0)
            details["error_correlation"] = error_correlation(history.conditions) if history else 0.0
            session["scales_apart"] = bool(priors)
            arguments = workspace, pool.tables, BLANK.selection_state, Plan()
            is_short = len(own) - 1 < length["needed"][number]
            if session["stop"] == RUNNING and is_short:  # would a live test have ended here?
                workspace.availability[:] = availability
                policy.advance(sessions[number : number + 1], own.copy(), *arguments)  # it may select an item
            if session["stop"] == RUNNING:
                session["scored"] = len(own) - 1
                end_unlogged(session, policy.compiled_rules.rules[0], length[number], RUNNING)
            policy.advance(sessions[number : number + 1], own, *arguments)
            found[number - first] = workspace.scales.rows[JOINT]
        results[first:last] = scale_rows(found[: last - first])
        for name, source in zip(("ability", "standard_error"), shown, strict=True):
            results[name][first:last] = found[source][: last - first]
        if progress:
            progress(last, len(sessions))
    return results


def scoring_policy(
    config: Config, items: Sequence[Item], scales: Sequence[str], patterns: ResponsePatterns, time_counts: bool
) -> tuple[Policy, Pool]:
    """A policy that can score the `patterns`, whose rows number these items. Raises `DataError`."""
    counted = set(np.unique(patterns.rows["item"]).tolist())
    for number in sorted(counted):
        if (item := items[number]).scale not in scales:
            has = f"the scale {item.scale!r}" if item.scale else "no scale"
            raise DataError(f"item {item.id!r} has {has}: give it one of {', '.join(scales)}")
    pool = Pool(config.prior.mean, config.prior.sd, scales)
    statuses = [Status.PRODUCTION if (item.discrimination or 0) > 0 else Status.RETIRED for item in items]
    pool.apply([replace(item, status=status) for item, status in zip(items, statuses, strict=True)])
    plain = config.model_copy(update={"content": Content(), "selection": Selection()})
    return Policy(plain, pool, 0, 1, time_counts), pool


def steps_of(patterns: ResponsePatterns) -> Records:
    """A `STEP` row for each response, and a spare one."""
    steps = np.zeros(len(patterns.rows) + 1, STEP)
    _fill_steps(steps, patterns.items, patterns.rows)
    return steps


@kernel
def _fill_steps(steps: Records, items: Records, rows: Records) -> None:
    for position in range(len(rows)):
        step, row = steps[position], rows[position]
        step.revision = row.item
        step.answer = turned(items[row.item], row.answer)  # back to the answer as it was given
        step.seconds = row.seconds
