"""A person's attempts taken together: the record from which their next one starts, and their growth curve.

The record is derived from the sessions, and its size is bounded. An attempt is entered as `pending` before its session
is created, and is read again at each later start until it has closed. So the record never misses a session, wherever a
worker is cut off.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from math import nan
from typing import NamedTuple, Self

from tempocat.bank.ability.growth import WINDOW
from tempocat.bank.ability.precision import Z_95
from tempocat.engine.config.schema import Learners
from tempocat.engine.session.events import History, SessionStarted, Tombstone
from tempocat.engine.session.learners import AttemptSummary, forecasts, past_of, summary_of
from tempocat.engine.session.views import Result, result_of
from tempocat.engine.versions.history import VersionHistory

ATTEMPTS_REMEMBERED = 100
"""Without `learners.return_after`, a retake avoids the items of so many earlier attempts."""
_MOST_PENDING = 16
_SUMMARIES_KEPT = WINDOW + 1  # the latest attempt, and its own past


class StoredAttempt(NamedTuple):
    """What the store has of one attempt, which may have been archived."""

    attempt: int
    revisions: Sequence[int]
    """Those that it was served."""
    answered: int
    history: History | None
    """If it is archived, only its start and result, or None where its tombstone keeps neither."""

    @classmethod
    def of(cls, history: History) -> Self:
        revisions = [serving.revision for serving in history.servings]
        return cls(history.opening.attempt, revisions, len(history.answers), history)

    @property
    def is_open(self) -> bool:
        return self.history is not None and self.history.closing is None


class Sighting(NamedTuple):
    """When a person was last served an item."""

    attempt: int
    at: int
    """Unix seconds."""


class PersonRecord(NamedTuple):
    runs: Sequence[tuple[int, int]] = ()
    """The attempts that are known to exist: the first and last of each run of consecutive numbers, rising."""
    pending: Sequence[int] = (1,)
    """The attempts that may have begun or changed since the record was written. A first attempt writes no record."""
    summaries: Sequence[AttemptSummary] = ()
    """The latest ones, by rising attempt. They are kept only where learners are tracked."""
    seen: Mapping[int, Sighting] = {}
    """By the item's number."""

    @property
    def latest(self) -> int:
        """The highest attempt that exists, or 0."""
        return self.runs[-1][1] if self.runs else 0

    def attempts(self) -> Iterator[int]:
        return (attempt for first, last in self.runs for attempt in range(first, last + 1))

    def updated(self, found: Sequence[StoredAttempt], version_history: VersionHistory, now: float) -> "PersonRecord":
        """With these attempts as they now stand, in place of whatever it had of them."""
        numbers = {each.attempt for each in found}
        runs = _joined([*self.runs, *((number, number) for number in numbers)])
        closed = {each.attempt for each in found if not each.is_open}
        pending = {*self.pending, *numbers} - closed
        summaries = [summary for summary in self.summaries if summary.attempt not in numbers]
        seen = dict(self.seen)
        items = version_history.pool.tables.entries["item"]
        for attempt, revisions, answered, history in sorted(found, key=lambda each: each.attempt):
            sighting = Sighting(attempt, int(history.last_active if history else now))
            for item in items[list(revisions)].tolist():
                seen[item] = max(sighting, seen.get(item, sighting))
            if history and (summary := summary_of(history, answered, version_history)):
                summaries.append(summary)
        summaries.sort(key=lambda summary: summary.attempt)
        kept = summaries[-_SUMMARIES_KEPT:] if version_history.configs[-1].learners.track else []
        return PersonRecord(runs, tuple(sorted(pending)), tuple(kept), seen)

    def beginning(self, opening: SessionStarted, settings: Learners) -> "PersonRecord":
        """With this attempt pending, and without the items that may return in it."""
        if settings.return_after is None:
            oldest = opening.attempt - ATTEMPTS_REMEMBERED
            seen = {item: last for item, last in self.seen.items() if last.attempt >= oldest}
        else:
            seen = {item: last for item, last in self.seen.items() if opening.at - last.at < settings.return_after}
        others = [attempt for attempt in self.pending if attempt != opening.attempt][1 - _MOST_PENDING :]
        return self._replace(pending=tuple(sorted([*others, opening.attempt])), seen=seen)


def begin(
    record: PersonRecord, opening: SessionStarted, has_own_prior: bool, version_history: VersionHistory
) -> tuple[PersonRecord, SessionStarted]:
    """The record once a later attempt than the first is pending, and that attempt's opening, completed from it."""
    config = version_history.configs[opening.version]
    record = record.beginning(opening, config.learners)
    opening = opening._replace(seen=sorted(record.seen))
    if config.learners.track and not has_own_prior:
        past = past_of(record.summaries, opening, version_history)
        opening = opening.forecast_from(past, forecasts(past, opening.version, version_history))
    return record, opening


def tombstone_of(history: History, version_history: VersionHistory) -> Tombstone:
    """What stays in the store of a closed session that is archived. A test for learners keeps its result."""
    revisions = StoredAttempt.of(history).revisions
    if version_history.configs[-1].learners == version_history.configs[history.version].learners == Learners():
        return Tombstone(revisions)
    opening = history.conditions._replace(person="", seen=(), only=None, past=None)
    rescoring = history.rescorings[-1]._replace(amendments=(), past=None, priors=()) if history.rescorings else None
    return Tombstone(revisions, len(history.answers), opening, history.closing, rescoring)


@dataclass(frozen=True, slots=True)
class Attempt(Result):
    """A point of a growth curve: a result, with 95% intervals around its `ability` and its `score`."""

    ci_low: float = nan
    ci_high: float = nan
    score_low: float | None = None
    score_high: float | None = None


def growth_curve(histories: Iterable[History], version_history: VersionHistory) -> list[Attempt]:
    """The closed ones of a person's sessions, in the order given."""
    curve = []
    for history in histories:
        if not history.closing:
            continue
        result = result_of(history, version_history)
        values = {field.name: getattr(result, field.name) for field in fields(Result)}
        values["ci_low"] = result.ability - Z_95 * result.standard_error
        values["ci_high"] = result.ability + Z_95 * result.standard_error
        if result.score is not None and result.score_error is not None:
            lowest, highest = version_history.configs[history.version].score.range or (-float("inf"), float("inf"))
            values["score_low"] = max(result.score - Z_95 * result.score_error, lowest)
            values["score_high"] = min(result.score + Z_95 * result.score_error, highest)
        curve.append(Attempt(**values))
    return curve


def _joined(runs: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """The same numbers in the fewest runs, rising."""
    joined: list[tuple[int, int]] = []
    for first, last in sorted(runs):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return tuple(joined)
