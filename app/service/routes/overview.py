"""All that the dashboard shows, in one reply whose size grows with neither the bank nor the log."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from heapq import nlargest
from math import inf
from statistics import fmean
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from tempocat.bank.items import Item, Status
from tempocat.bank.monitoring.alarms import Alarm
from tempocat.bank.notes import Cause, cause_of
from tempocat.compiled import Ints
from tempocat.engine.cat.rules import scored_revisions
from tempocat.engine.cat.state import StopReason
from tempocat.engine.cat.validity import Validity
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.live.queries import Queries
from tempocat.engine.session.review import ReviewedSession, review_sessions
from tempocat.engine.session.views import ItemState, ScaleResult, result_of
from tempocat.engine.versions.changes import OUT_OF_USE, reinstatement_obstacles
from tempocat.errors import ArchivedError

_BINS = np.linspace(-4, 4, 25)  # in the prior's SDs
_REVIEWED = 300  # sessions
_REVIEW_SECONDS = 30.0
_CURVE, _PRETESTS, _REMOVED, _FEW = 100, 200, 50, 8


@dataclass(frozen=True, slots=True)
class Closed:
    session: str
    person: str
    ability: float
    standard_error: float
    score: float | None
    validity: Validity
    stop_reason: StopReason | None
    finished_at: float
    effort: float | None
    scales: dict[str, ScaleResult]


class Abilities(BaseModel):
    """A histogram of the abilities of the latest scored sessions. The outer bins take in whatever lies beyond them."""

    edges: list[float]
    counts: list[int]
    mean: float | None
    sd: float | None
    validity: dict[Validity, int] = Field(description="Of the latest sessions, scored or not.")


class ScaleSummary(BaseModel):
    """One of a test's several scales, over the latest scored sessions."""

    name: str
    items: int = Field(description="Those in production.")
    mean: float | None
    sd: float | None
    standard_error: float | None = Field(description="The mean of the sessions'.")


class Exposure(BaseModel):
    cap: float | None
    curve: list[float] = Field(description="Production items' rates, falling, at up to 100 evenly spaced ranks.")
    unused: int
    highest: list[ItemState]


class ColdStart(BaseModel):
    needed: int = Field(description="The responses that each item needs for the first calibration.")
    progress: float = Field(description="The share of those that have come.")


class Overview(BaseModel):
    test: str
    version: int
    started: int
    finished: int
    responses: int
    items: dict[Status, int]
    abilities: Abilities
    scales: list[ScaleSummary] = Field(description="Empty unless the test has several, and a session has finished.")
    exposure: Exposure
    cutoff: float
    pretests: list[ItemState] = Field(description="Up to 200: those that await approval, then the furthest along.")
    large_dif: list[str] = Field(description="The ids of the items that await approval because of large DIF.")
    cold_start: ColdStart | None = Field(description="Null once the bank has production items.")
    removed: list[ItemState] = Field(description="The 50 that were last rejected or retired. A note says why.")
    cannot_return: dict[str, str] = Field(description="By id, why a rejected or retired item cannot be put back.")
    watching: bool = Field(description="Whether the config lets alarms be raised.")
    alarms: list[Alarm] = Field(description="Those on production items first.")
    latest: list[Closed]
    effort: float | None = Field(description="The mean of the latest sessions. Null if no answer could be judged.")
    to_review: list[ReviewedSession] = Field(
        description="Of the latest 300 sessions, up to 8 that most deserve a look."
    )


class _Reviewed(NamedTuple):
    """The last review of the latest sessions, with how many had finished by then, and when it was made."""

    finished: int
    at: float
    sessions: list[ReviewedSession]


class Overseer:
    def __init__(self, manager: SessionManager) -> None:
        self._manager = manager
        self._reviewed = _Reviewed(0, -inf, [])

    def overview(self) -> Overview:
        manager = self._manager
        with manager.statistics() as statistics:
            started = statistics.started
            finished = statistics.finished
            alarms = statistics.alarms()
            tallies = statistics.tallies.copy()
            rates = statistics.exposures.rates().tolist()
        items = manager.version_history.items()[: len(tallies)]
        closed = self._latest()
        efforts = [each.effort for each in closed if each.effort is not None]
        statuses = Counter(item.status for item in items)
        criteria = np.nan_to_num(tallies["criterion"], nan=np.inf)
        tried = sorted(
            (item.status is Status.PRETEST, criteria[number], item.id)
            for number, item in enumerate(items)
            if item.status in (Status.PRETEST, Status.CALIBRATED)
        )
        exposed = {item.id: rate for item, rate in zip(items, rates, strict=False) if item.status is Status.PRODUCTION}
        revisions = manager.version_history.pool.latest
        removed = [(revisions[number], item.id) for number, item in enumerate(items) if item.status in OUT_OF_USE]
        out_of_use = [item for item in items if item.status in OUT_OF_USE]
        return Overview(
            test=manager.config.name,
            version=len(manager.version_history.versions) - 1,
            started=started,
            finished=finished,
            responses=int(tallies["responses"].sum()),
            items={status: statuses[status] for status in Status},
            abilities=_abilities(closed, manager.config.prior.mean, manager.config.prior.sd),
            scales=_scales(closed, items),
            exposure=self._exposure(exposed),
            cutoff=manager.config.pretest.cutoff,
            pretests=self._states([name for *_, name in tried[:_PRETESTS]]),
            large_dif=[item.id for item in items if cause_of(item.note) is Cause.LARGE_DIF],
            cold_start=self._cold_start(tallies["responses"]),
            removed=self._states([name for _, name in nlargest(_REMOVED, removed)]),
            cannot_return=reinstatement_obstacles(manager.version_history, out_of_use),
            watching=manager.config.monitor.enabled,
            alarms=sorted(alarms, key=lambda alarm: alarm.status is not Status.PRODUCTION),
            latest=nlargest(_FEW, closed, lambda each: each.finished_at),
            effort=fmean(efforts) if efforts else None,
            to_review=self._to_review(closed, finished),
        )

    def _to_review(self, closed: list[Closed], finished: int) -> list[ReviewedSession]:
        """A review reads every response, so it is made again only after a while, or after a tenth more sessions."""
        manager, last = self._manager, self._reviewed
        is_old = finished != last.finished and manager.now() - last.at > _REVIEW_SECONDS
        if is_old or finished > 1.1 * last.finished:
            latest = nlargest(_REVIEWED, closed, lambda each: each.finished_at)
            histories = []
            with suppress(ArchivedError):  # one has been archived just now, and the next review will not name it
                histories = manager.find_sessions([each.session for each in latest])
            results = [result_of(history, manager.version_history) for history in histories if history]
            notable = [each for each in review_sessions(results, manager.version_history) if each.signs.reasons]
            self._reviewed = last = _Reviewed(finished, manager.now(), notable[:_FEW])
        present = {each.session for each in closed}  # an erased person must not linger
        return [each for each in last.sessions if each.session in present]

    def _states(self, ids: list[str]) -> list[ItemState]:
        return Queries.items(self._manager, *ids) if ids else []

    def _cold_start(self, responses: Ints) -> ColdStart | None:
        """The progress of a cold start, if one is running. `responses` has each item's count."""
        config, pool = self._manager.config, self._manager.version_history.pool
        revisions, cold = scored_revisions(config, pool, pool.versions - 1)
        if not (cold and len(revisions)):
            return None
        needed = config.pretest.cold_start_responses
        numbers = pool.tables.entries["item"][revisions]
        come = responses[numbers[numbers < len(responses)]].clip(max=needed).sum()
        return ColdStart(needed=needed, progress=min(come / (needed * len(numbers)), 0.99))

    def _exposure(self, rates: dict[str, float]) -> Exposure:
        ranked = sorted(rates, key=rates.__getitem__, reverse=True)
        cap = self._manager.config.exposure.max_rate
        ranks = np.linspace(0, len(ranked) - 1, min(len(ranked), _CURVE)).round().astype(int)
        return Exposure(
            cap=cap if cap < 1 else None,
            curve=[rates[ranked[rank]] for rank in ranks],
            unused=sum(not rate for rate in rates.values()),
            highest=self._states(ranked[:_FEW]),
        )

    def _latest(self) -> list[Closed]:
        results = self._manager.latest_results()
        return [Closed(*(getattr(result, field.name) for field in fields(Closed))) for result in results]


def _abilities(closed: list[Closed], mean: float, sd: float) -> Abilities:
    abilities = np.array([each.ability for each in closed if each.score is not None])
    edges = mean + sd * _BINS
    return Abilities(
        edges=edges.tolist(),
        counts=np.histogram(abilities.clip(edges[0], edges[-1]), edges)[0].tolist(),
        mean=abilities.mean() if len(abilities) else None,
        sd=abilities.std(ddof=1) if len(abilities) > 1 else None,
        validity=Counter(each.validity for each in closed),
    )


def _scales(closed: list[Closed], items: Sequence[Item]) -> list[ScaleSummary]:
    names = sorted({name for each in closed for name in each.scales})
    if not names:
        return []
    in_production = Counter(item.scale for item in items if item.status is Status.PRODUCTION)
    summaries = []
    for name in names:
        results = [each.scales[name] for each in closed if each.score is not None and name in each.scales]
        abilities = np.array([result.ability for result in results])
        summaries.append(
            ScaleSummary(
                name=name,
                items=in_production[name],
                mean=abilities.mean() if results else None,
                sd=abilities.std(ddof=1) if len(results) > 1 else None,
                standard_error=fmean(result.standard_error for result in results) if results else None,
            )
        )
    return summaries
