"""Learning the items' log-normal times from a live test's own log."""

from collections.abc import Sequence
from dataclasses import replace

from tempocat.bank.items import Item, Status
from tempocat.bank.pool import Pool
from tempocat.engine.cat.state import SessionBatch
from tempocat.engine.cat.validity import RAPID_GUESSING
from tempocat.engine.config.schema import Config
from tempocat.engine.statistics.recalibration import responses_of
from tempocat.engine.versions.history import Version

_IN_USE = (Status.PRODUCTION, Status.CALIBRATED)


def with_learnt_times(version: Version | None, log: SessionBatch, pool: Pool, config: Config) -> Version | None:
    """The `version` that this review of the log publishes anyway, if any, with the times that the log calls for.

    Sessions that were flagged for rapid guessing are left out, so that many of them cannot come to set the norm.
    But until the bank has times, the flags are by the SRT model, which the log has refuted.
    """
    bank = {item.id: item for item in (pool.revisions[revision] for revision in pool.latest)}
    changed = {item.id: item for item in version.items} if version else {}
    items = [item for item in (bank | changed).values() if item.status in _IN_USE]
    if all(item.scored_on_time and item.time_slope is None for item in items) or not (log.steps["seconds"] > 0).any():
        return version
    from tempocat.bank.calibration.times.learning import learn_times

    if any(item.times for item in items):
        log = log.only(log.sessions["validity"] != RAPID_GUESSING)
    prior = config.prior
    learnt = learn_times(responses_of(log, pool), items, config.time.stakes, prior.mean, prior.sd, sparing=True)
    if learnt is None:
        return version
    reason = f"Item times were learnt from {len(log.sessions):,} sessions. {learnt.reason}".strip()
    changed |= {item.id: item for item in learnt.items}
    if version is None:
        return Version(reason, learnt.items)
    return replace(version, reason=f"{version.reason} {reason}", items=list(changed.values()))


def with_usual_times(finished: Sequence[Item], pool: Pool) -> Sequence[Item]:
    """Items that leave their pretest, with the bank's usual times until a review of the log gives them their own."""
    if not finished or not pool.tables.items["times"]["time_spread"].any():
        return finished
    from tempocat.bank.calibration.times.learning import may_take_times, usual_times

    usual = usual_times([pool.revisions[revision] for revision in pool.latest])
    return [
        replace(item, times=item.times or usual) if may_take_times(item) and item.status in _IN_USE else item
        for item in finished
    ]
