"""Verifying the engine's own export of responses, by rebuilding the test from its first files and the `trail` column.

Maintenance runs again, round by round, so the selection state and the promotions come from the responses alone. The
sessions are then recomputed under them, and must give back the rows of the file.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf

import numpy as np
import polars as pl

from tempocat.bank.progress import Progress
from tempocat.engine.audit.earlier import Renumbering
from tempocat.engine.audit.log import (
    PROMOTIONS_AS_LOGGED,
    SessionChecks,
    VerifiedLog,
    histories_of,
    refuse,
    told_rebuilt,
)
from tempocat.engine.audit.rounds import next_round
from tempocat.engine.audit.steps import TOLERANCE
from tempocat.engine.cat.state import UNANSWERED
from tempocat.engine.config.schema import Exam
from tempocat.engine.formats.digests import files_digests, fingerprint
from tempocat.engine.formats.events import pack_change, pack_events, parse_history
from tempocat.engine.formats.records import FORMAT
from tempocat.engine.formats.snapshots import pack_snapshot
from tempocat.engine.formats.trails import ExportHeader, Trail
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.operations.export import responses_frame
from tempocat.engine.operations.log import in_batches
from tempocat.engine.operations.trail import change_records_of, exported_sessions
from tempocat.engine.session.events import ChangeRecord, session_id
from tempocat.engine.statistics.rounds import stretch_of
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.file_diff import version_from_files
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.engine.versions.snapshot import BLANK, Snapshot
from tempocat.errors import ConfigError
from tempocat.stores.memory import MemoryStore
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, VERSIONS, Contents, Series, Store, shard_of
from tempocat.tables import Table

_NEEDED = ("session", "position", "person", "attempt", "item", "correct", "seconds", "trail")
_OTHERWISE = "To replay the responses as an outside log, give --ignore trail --order answered_at"
_ERASED = "Sessions were erased from this test, so its later snapshots cannot be rebuilt: replay a backup instead."


class _Trails:
    """What the trails of a table hold."""

    def __init__(self, table: Table) -> None:
        for name in _NEEDED:
            table.require(name, hint=_OTHERWISE)
        self.sessions: dict[str, bytes] = {}
        self.rows: dict[str, list[int]] = {}
        self.amendments: dict[int, bytes] = {}
        self.promotions: dict[int, bytes] = {}
        self.has_promotions = True
        """An export of format 1 does not."""
        self.commits: defaultdict[int, list[tuple[int, int, ChangeRecord]]] = defaultdict(list)
        """By the snapshot that counted them: their shard, place and change record."""
        self.latest: dict[str, tuple[int, int]] = {}
        """For each session, how many snapshots and versions it has seen."""
        origins, faults = set[ExportHeader](), []
        for session, person, rows, trail in exported_sessions(table):
            if trail and self._take(trail, person):
                self.rows[session] = rows
                origins.add(trail.origin)
            else:
                faults.append(f"{table.place(rows[0])}: rows of person {person!r} were added, removed or renamed")
        refuse(faults or ["the rows come from more than one export"] * (len(origins) > 1), _OTHERWISE + ".")
        self.origin = origins.pop()
        lacking = self.origin.commits - sum(len(commits) for number, commits in self.commits.items() if number >= 0)
        if lacking and self.origin.whole:
            refuse([f"whole sessions have been removed: {lacking:,} of the test's steps are missing"], _OTHERWISE + ".")

    def _take(self, trail: Trail, person: str) -> bool:
        self.amendments |= dict(trail.amendments)
        self.promotions |= dict(trail.promotions or ())
        self.has_promotions = trail.promotions is not None
        for session, events, counted, place in trail.records:
            history = parse_history(session, events)
            if session == trail.records[0].session:
                if session_id(person, history.opening.attempt) != trail.owner:
                    return False
                events = pack_events(history._replace(opening=history.opening._replace(person=person)).events())
            self.sessions[session] = events
            versions = max((rescoring.versions for rescoring in history.rescorings), default=0)
            self.latest[session] = (history.closing or history.servings[-1]).snapshot + 1, versions
            for number, change in zip(counted, change_records_of(history), strict=True):
                self.commits[number].append((shard_of(session), place if change.closed else -1, change))
        return True

    def store(self) -> MemoryStore:
        """With the sessions and their change logs, and nothing published."""
        store, series = MemoryStore(), {name: Series(0, []) for name in (*CHANGE_LOGS, SNAPSHOTS, VERSIONS)}
        for number in sorted(self.commits, key=lambda number: (number < 0, number)):
            self.commits[number].sort(key=lambda commit: commit[:2])
            for shard, _, change in self.commits[number]:
                series[CHANGE_LOGS[shard]].entries.append(pack_change(change))
        store.restore(Contents(self.sessions, {}, series, {}))
        return store


def verify_export(exam: Exam, table: Table, progress: Progress) -> VerifiedLog:
    """Raises `MismatchError`, or `ConfigError` if `exam` is not the config and bank that the test began with."""
    log = _Trails(table)
    candidates = (version_from_files(exam, digest, None) for digest in files_digests(exam))
    first = next((each for each in candidates if each and fingerprint(each) == log.origin.files), None)
    if first is None:
        raise ConfigError(
            f"{table.name} is the log of a test that began with another config or bank. Give those that were first"
            f" published, or replay a backup, which has them. {_OTHERWISE}"
        )
    if log.origin.began < FORMAT:
        first = replace(first, time_declared=None) if log.origin.began == 1 else first
        return _verify_scores(log, first, table, progress)
    store, advice, rounds = log.store(), _ERASED * (not log.origin.whole), log.origin.snapshots
    total = rounds + len(log.sessions)
    version_history, statistics = _rebuild(store, log, first, lambda done, _: progress(done, total), advice)
    known = rounds, len(version_history.versions)
    sessions = [session for session, seen in log.latest.items() if seen[0] <= known[0] and seen[1] <= known[1]]
    checked = SessionChecks(store, version_history, sessions, lambda done: progress(rounds + done, total))
    refuse(checked.mismatches, advice)
    refuse(list(_edits(table, store, version_history, {name: log.rows[name] for name in sessions if name in log.rows})))
    progress(total, total)
    return checked.verified(statistics, [told_rebuilt(rounds, version_history), *_gaps(log, sessions)])


def _verify_scores(log: _Trails, first: Version, table: Table, progress: Progress) -> VerifiedLog:
    """For a test that began under an earlier release, whose choices and promotions are taken as logged."""
    versions, published = log.amendments | log.promotions, MemoryStore()
    publisher = Publisher(published, time.time)
    publisher.amend(lambda _: first)
    for count, snapshot in enumerate(sorted(versions), 1):
        selection_state = BLANK.selection_state._replace(versions=count + 1)
        published.publish(count, pack_snapshot(BLANK._replace(selection_state=selection_state)), versions[snapshot])
    publisher.refresh()
    version_history, unchecked = publisher.version_history, set[str]()
    if log.has_promotions:
        known: tuple[int, float] = log.origin.snapshots, len(version_history.versions)
    else:
        known, unchecked = (log.origin.snapshots, inf), _renumber(log, table, version_history)
    sessions = [session for session, seen in log.latest.items() if seen[0] <= known[0] and seen[1] <= known[1]]
    store, statistics = log.store(), Statistics(version_history)
    checked = SessionChecks(
        store, version_history, sessions, lambda done: progress(done, len(sessions)), True, unchecked
    )
    refuse(checked.mismatches)
    refuse(list(_edits(table, store, version_history, {name: log.rows[name] for name in sessions if name in log.rows})))
    statistics.update(len(version_history.versions), *stretch_of([], [], version_history))
    return replace(checked.verified(statistics, [PROMOTIONS_AS_LOGGED, *_gaps(log, sessions)]), is_complete=False)


def _renumber(log: _Trails, table: Table, version_history: VersionHistory) -> set[str]:
    """Fit a format 1 export's sessions to the version history. Returns those whose scores cannot be recomputed."""
    histories = [parse_history(*stored) for stored in log.sessions.items()]
    items, names = table.text(table.require("item"), True).to_list(), dict[int, str]()
    for history in histories:
        pairs = zip(history.servings, history.answers, strict=False)
        answered = [serving.revision for serving, answer in pairs if answer.answer != UNANSWERED]
        names |= zip(answered, (items[row] for row in log.rows.get(history.id, ())), strict=False)
    renumbering = Renumbering(version_history, sorted(log.amendments), names)
    log.sessions = {history.id: renumbering.events(history) for history in histories}
    return {history.id for history in histories if not renumbering.is_whole(history)}


def _gaps(log: _Trails, replayed: Sequence[str]) -> Iterator[str]:
    if late := len(log.sessions) - len(replayed):
        yield f"{late:,} sessions were left out, as they went on while the export was being written."
    if not log.origin.whole:
        yield "Sessions were erased from this test, so a missing one could not have been noticed."


def _rebuild(
    store: Store, log: _Trails, first: Version, progress: Progress, advice: str
) -> tuple[VersionHistory, Statistics]:
    publisher, cursors = Publisher(store, time.time), [0] * len(CHANGE_LOGS)
    publisher.amend(lambda _: first)
    version_history, statistics = publisher.version_history, Statistics(publisher.version_history)
    for number in range(1, log.origin.snapshots):
        last, versions = publisher.view.snapshot, len(version_history.versions)
        if number in log.amendments:
            snapshot = last._replace(selection_state=last.selection_state._replace(versions=versions + 1))
            store.publish(number, pack_snapshot(snapshot), log.amendments[number])
            publisher.refresh()
            continue
        commits = log.commits.get(number, [])
        for shard, _, _ in commits:
            cursors[shard] += 1
        if made := next_round(statistics, version_history, store, [change for _, _, change in commits]):
            publisher.publish(number, Snapshot(made[0], versions, tuple(cursors)), made[1])
        else:
            refuse([f"by snapshot {number} the log uses a bank version that its responses do not give"], advice)
        progress(number, log.origin.snapshots)
    return version_history, statistics


def _edits(table: Table, store: Store, version_history: VersionHistory, rows: Mapping[str, list[int]]) -> Iterator[str]:
    """The cells that are not as the sessions give them."""
    given: dict[str, pl.Series] = {}
    for batch in in_batches(list(rows)):
        frame = responses_frame(list(histories_of(store, batch)), version_history).drop("answered_at")
        places = np.concatenate([rows[session] for session in batch])
        if len(places) != len(frame):
            yield f"{table.name} has more or fewer rows than its sessions have responses"
            return
        for expected in frame:
            if not (column := table.find(expected.name)):
                continue
            if expected.dtype == pl.String:
                found = given[column] if column in given else given.setdefault(column, table.text(column))
                wrong = found.gather(places).fill_null("") != expected.str.strip_chars().fill_null("")
            else:
                found = given[column] if column in given else given.setdefault(column, pl.Series(table.numbers(column)))
                pair = found.gather(places).to_numpy(), expected.cast(pl.Float64).to_numpy()
                wrong = pl.Series(~np.isclose(*pair, rtol=TOLERANCE, atol=0, equal_nan=True))
            for row in wrong.arg_true():
                was = "a blank" if expected[row] is None else repr(expected[row])
                yield str(table.error(places[row], column, f"is not {was}, as person {frame['person'][row]!r} had it"))
