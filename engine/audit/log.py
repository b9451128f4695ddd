"""Verifying a whole log: every choice, score, snapshot and promotion is recomputed, and must equal the logged one."""

import struct
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from tempocat.bank.progress import Progress
from tempocat.engine.audit.earlier import is_earlier, score_differences
from tempocat.engine.audit.learners import PastChecks
from tempocat.engine.audit.rounds import rebuilt
from tempocat.engine.audit.steps import IMPOSSIBLE, decisions, differences, is_possible, lapse_decisions, views_of
from tempocat.engine.formats.events import pack_change, parse_history
from tempocat.engine.formats.records import FORMAT
from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.live.persons import possible_session_ids
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.operations.log import Log, in_batches, loaded
from tempocat.engine.operations.trail import change_records_of, first_format
from tempocat.engine.session.events import History
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import VersionHistory
from tempocat.errors import MismatchError
from tempocat.stores.protocol import CHANGE_LOGS, MaintainableStore, Span, Store, shard_of

_SHOWN = 10
PROMOTIONS_AS_LOGGED = "The test began under an earlier release, so its promotions and snapshots were taken as logged."


@dataclass(frozen=True)
class VerifiedLog:
    """A log that has passed every check, and the test as it was rebuilt on the way."""

    store: MaintainableStore
    version_history: VersionHistory
    statistics: Statistics
    sessions: Sequence[str]
    """Their ids, in order of arrival."""
    counts: dict[str, int]
    """How many choices were checked: in all, for pretesting, and after the solver ran out of time."""
    findings: Sequence[str]
    """What was checked and what could not be, in sentences."""
    is_complete: bool = True
    """Whether `store` holds the whole test, with its versions and snapshots."""


def verify_store(store: MaintainableStore, progress: Progress) -> VerifiedLog:
    """Check the test in `store`, which is written to and so must be a copy. Raises `MismatchError`."""
    publisher, sessions = Publisher(store, time.time), sorted(store.sessions())
    publisher.refresh()
    refuse([fault for session in sessions if (fault := _unfit(session, store, publisher.version_history))])
    total, rounds = len(sessions) + publisher.snapshots, list[str | None]()
    checked = SessionChecks(store, publisher.version_history, sessions, lambda done: progress(done, total))
    began_earlier = first_format(store) < FORMAT
    for difference in () if began_earlier else rebuilt(store):
        rounds.append(difference)
        progress(len(sessions) + len(rounds), total)
    progress(total, total)
    refuse([*checked.mismatches, *_unaccounted(store, sessions), *filter(None, rounds)])
    findings = [told_rebuilt(len(rounds), publisher.version_history)]
    if began_earlier:
        findings = [PROMOTIONS_AS_LOGGED]
    elif len(rounds) < publisher.snapshots:
        findings = [
            f"Only the first {len(rounds):,} of {publisher.snapshots:,} snapshots could be rebuilt, as sessions were"
            " erased or still arriving. The later ones, and the promotions in them, were taken as logged."
        ]
    with Maintenance(store, publisher).current() as statistics:
        return checked.verified(statistics, findings)


class SessionChecks:
    """Recomputes every step of the given sessions, and lists in `mismatches` those that differ from the log.

    Only the scores are checked in a session that an earlier release began, or in all with `scores_only`. Sessions that
    are `unchecked` are only counted. `done` is called with the number of sessions checked so far.
    """

    def __init__(
        self,
        store: MaintainableStore,
        version_history: VersionHistory,
        sessions: Sequence[str],
        done: Callable[[int], None],
        scores_only: bool = False,
        unchecked: Collection[str] = (),
    ) -> None:
        self._store, self._version_history, self.mismatches = store, version_history, list[str]()
        self._arrivals: list[tuple[float, int, str]] = []
        self._steps = self._pretests = self._fallbacks = self._as_logged = self._unchecked = 0
        views, starts = views_of(Log(store), version_history), {}
        for history in histories_of(store, sessions):
            starts[history.id] = history.servings[0].snapshot if history.servings else 0
        pasts = PastChecks(store, version_history)
        # In order of starting, so that sessions on one version share its policy.
        for number, history in enumerate(histories_of(store, sorted(sessions, key=starts.__getitem__)), 1):
            if not is_possible(history, version_history):
                self.mismatches.append(f"{named(history)}: {IMPOSSIBLE}")
                continue
            if history.id in unchecked:
                self._unchecked += 1
            elif scores_only or is_earlier(history):
                self._as_logged += 1
                self._note(history, score_differences(history, version_history))
            else:
                made = chain(
                    decisions(history, views, version_history), lapse_decisions(history, views, version_history)
                )
                self._note(history, chain(pasts.differences(history), differences(history, made, version_history)))
                self._steps += len(history.servings)
                self._pretests += sum(bool(serving.side) for serving in history.servings)
                self._fallbacks += sum(serving.fallback for serving in history.servings)
            if history.opening.person:
                self._arrivals.append((history.opening.at, starts[history.id], history.id))
            done(number)

    def verified(self, statistics: Statistics, more_findings: Sequence[str]) -> VerifiedLog:
        sessions = [session for _, _, session in sorted(self._arrivals)]
        counts = {"choices": self._steps, "pretest_choices": self._pretests, "solver_fallbacks": self._fallbacks}
        findings = [*self._findings(len(sessions)), *more_findings]
        return VerifiedLog(self._store, self._version_history, statistics, sessions, counts, findings)

    def _note(self, history: History, found: Iterator[str]) -> None:
        if difference := next(found, None):
            self.mismatches.append(f"{named(history)}: {difference}")

    def _findings(self, sessions: int) -> Iterator[str]:
        choices = f"{self._steps:,} choices of an item ({self._pretests:,} for pretesting)"
        if not (self._as_logged or self._unchecked):
            yield f"The log replays exactly: {sessions:,} sessions, their scores, and {choices}."
        else:
            yield (
                f"The log began under an earlier release. The scores of {self._as_logged:,} sessions follow from their"
                " answers, and their choices of items and validity verdicts were taken as logged."
            )
            if self._steps:
                yield f"The sessions that began later replay exactly: their scores, and {choices}."
        if self._unchecked:
            yield (
                f"The scores of {self._unchecked:,} more were taken as logged too, as they rest on item parameters that"
                " an export of that release leaves out. Replay a backup to check them."
            )
        if self._fallbacks:
            yield f"In {self._fallbacks:,} choices the solver's time had run out, and so it did here."


def histories_of(store: Store, sessions: Sequence[str]) -> Iterator[History]:
    return (parse_history(*pair) for batch in in_batches(sessions) for pair in loaded(store, batch).items())


def named(history: History) -> str:
    person, attempt = history.opening.person, history.opening.attempt
    return f"person {person!r}" + f", attempt {attempt}" * (attempt > 1) if person else f"session {history.id}"


def told_rebuilt(snapshots: int, version_history: VersionHistory) -> str:
    latest = len(version_history.versions) - 1
    return f"So do the {snapshots:,} snapshots that they were chosen under, up to bank version {latest:,}."


def refuse(mismatches: Sequence[str], advice: str = "") -> None:
    """Raise `MismatchError` if there are any."""
    if mismatches:
        lines = [*mismatches[:_SHOWN], *[f"and {len(mismatches) - _SHOWN:,} more"] * (len(mismatches) > _SHOWN)]
        message = "the log does not replay to what it records:" + "".join(f"\n  {line}" for line in lines)
        raise MismatchError(f"{message}\n{advice}".rstrip(), tuple(mismatches))


def _unfit(session: str, store: Store, version_history: VersionHistory) -> str | None:
    try:
        history = parse_history(session, store.load([session])[0] or b"")
        if session not in possible_session_ids(history.opening.person, history.opening.attempt):
            return f"{named(history)}: session {session} was someone else's"
        return None if is_possible(history, version_history) else f"{named(history)}: {IMPOSSIBLE}"
    except (ValueError, TypeError, LookupError, AttributeError, StopIteration, struct.error):
        return f"session {session} cannot be read"


def _unaccounted(store: Store, sessions: Sequence[str]) -> Iterator[str]:
    """A change log has one record for each commit of its sessions, unless some of either have been erased."""
    for shard, name in enumerate(CHANGE_LOGS):
        records = Counter(store.read([Span(name, 0, store.count(name))])[0])
        if b"" not in records:
            for batch in in_batches([session for session in sessions if shard_of(session) == shard]):
                records.subtract(map(pack_change, change_records_of(*histories_of(store, batch))))
            if odd := sum(map(abs, records.values())):
                yield f"{odd:,} commits are in only one of {name} and its sessions: one was removed, added or changed"
