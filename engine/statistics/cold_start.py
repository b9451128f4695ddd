"""The end of a cold start: the first calibration of a bank that began with pretest items alone."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tempocat.bank.items import Item, Status
from tempocat.bank.pool import Pool
from tempocat.compiled import Ints
from tempocat.engine.cat.state import SessionBatch
from tempocat.engine.cat.validity import PROVISIONAL
from tempocat.engine.config.schema import Config
from tempocat.engine.statistics.recalibration import responses_of
from tempocat.engine.versions import changes
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.errors import ConfigError

_READY_SHARE = 0.9  # of a cold start's items


def first_calibration(
    log: SessionBatch,
    version_history: VersionHistory,
    revisions: Ints,
    config: Config,
    screened: Callable[[Item], Item],
) -> Version | None:
    """The version that ends a cold start on these `revisions`, or notes why it cannot. None if it is too soon.

    With several scales, `log` is split by scale. Each is calibrated by itself, and they all end together.
    `screened` holds an item for review if it has large DIF.
    """
    log, pool = log.only(log.sessions["validity"] == PROVISIONAL), version_history.pool
    count = max(len(pool.scales), 1)
    items: list[Item] = []
    for scale in range(count):
        own = (np.arange(len(log.sessions)) % count == scale) & (log.sessions["length"] > 0)
        own_revisions = revisions[pool.tables.entries["scale"][revisions] == scale]
        found = _calibrated(log.only(own), pool, own_revisions, config, -(-config.stop.max_items // count))
        if not found:
            return None
        if not any(item.status is Status.PRODUCTION for item in found):
            items = found
            break
        items += found
    sessions = f"{len(log.sessions) // count:,} sessions"
    if not any(item.status is Status.PRODUCTION for item in items):
        reason = f"The cold start promotes nothing after {sessions}: {items[0].note}."
        logging.getLogger("tempocat").warning("%s", reason)
        return Version(reason, items)
    version = Version(f"First calibration, on {sessions}.", items, time_borne_out=True)
    try:
        changes.checked(version_history, version)
    except ConfigError as error:
        logging.getLogger("tempocat").warning(
            "The cold start goes on after %s, since its sound items cannot make the test: %s", sessions, error
        )
        return None
    return _with_items_held(version, version_history, screened)


def _with_items_held(version: Version, version_history: VersionHistory, screened: Callable[[Item], Item]) -> Version:
    """Items that the test cannot do without are only noted, or the cold start would serve them for ever."""
    held = replace(version, items=list(map(screened, version.items)))
    try:
        changes.checked(version_history, held)
    except ConfigError as error:
        logging.getLogger("tempocat").warning("Items with large DIF are promoted, since without them: %s", error)
        pairs = zip(version.items, held.items, strict=True)
        return replace(version, items=[replace(item, note=noted.note) for item, noted in pairs])
    return held


def _calibrated(log: SessionBatch, pool: Pool, revisions: Ints, config: Config, length: int) -> list[Item] | None:
    """The items of one scale that change, as `cold_start` gives them. `length` is its share of a test."""
    needed = config.pretest.cold_start_responses
    minimum = int(_READY_SHARE * len(revisions))
    if len(log.steps) < needed * max(minimum, 2):
        return None
    from tempocat.bank.calibration.recalibration import cold_start
    from tempocat.bank.calibration.times.learning import find_rapid_guesses

    responses = responses_of(log, pool)
    if guesses := find_rapid_guesses(responses, [pool[name] for name in responses.items]):
        responses = responses.only(~guesses.rapid)
    return cold_start(
        responses,
        [pool.revisions[revision] for revision in revisions],
        needed=needed,
        minimum=minimum,
        length=length,
        timeouts_zero=config.time.timeouts == "zero",
        mean=config.prior.mean,
        sd=config.prior.sd,
    )
