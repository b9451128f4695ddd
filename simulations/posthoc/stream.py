"""An outside log through the engine, in its order of arrival.

A row of the log is a turn for its person, who then answers whichever item the engine has chosen, as the log says they
did. So sessions overlap as they did in the log, and only the items that a person answered can be served to them.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import compress
from math import inf, isnan
from pathlib import Path

import numpy as np
import polars as pl

from tempocat.bank.ability.patterns import on_standard_clock
from tempocat.bank.answers import read_answers
from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.models import SKIP, parameters
from tempocat.bank.responses import Responses
from tempocat.engine.cat.state import RUNNING
from tempocat.engine.config.schema import Exam
from tempocat.engine.live.persons import new_session_id
from tempocat.engine.operations import Operations
from tempocat.engine.session import arguments
from tempocat.engine.session.decision import decide
from tempocat.engine.session.events import History, ItemServed
from tempocat.engine.session.transitions import AnswerRequest
from tempocat.engine.versions.snapshot import BLANK
from tempocat.errors import DataError, StoreError
from tempocat.simulations.posthoc.runs import Run
from tempocat.simulations.posthoc.sittings import LiveSitting, Replies, Sitting, StorelessSitting
from tempocat.simulations.sandbox import keep, refuse_live_tests, sandbox
from tempocat.stores import open_store
from tempocat.stores.protocol import SNAPSHOTS

log = logging.getLogger(__name__)

_TEND_EVERY = 256
"""Maintenance runs after this many responses, and whenever a session closes."""
_REMEDIES = ("replaced", "ended", "rerouted")
_SHORTEST_RUN = 6  # fewer turns in a row are quicker one at a time


class Stream:
    """A log's responses, with their times rescaled to the bank's limits."""

    def __init__(self, exam: Exam, source: ResponseSource, options: ResponseFormat) -> None:
        if options.get("repeats") == "all":
            raise DataError("a session gives an item once, so a replay cannot keep all repeats: keep the first or last")
        batch, items = read_answers(source, exam.items, options)
        batch = _without_absent(batch)
        limits = parameters(items)["time_limit"]
        for person in batch.persons:
            arguments.check_person(person, 1)
        if (unlimited := np.isfinite(batch.time_limit) & np.isinf(limits[batch.item])).any():
            name = batch.items[batch.item[unlimited.argmax()]]
            log.warning("item %r has a time limit in the log and none in the bank, so it is scored on accuracy", name)
        self.persons, self.turns, self._names, self._items = batch.persons, batch.person, batch.items, batch.item
        self.sessions = [new_session_id(person, 1) for person in batch.persons]
        self._answers, self._seconds = on_standard_clock(batch, limits)
        self._answers[self._seconds >= limits[batch.item]] = SKIP  # so that it stays a timeout when its time is hidden
        self.has_times = bool(
            (
                (self._seconds > 0)
                & np.array([item.scored_on_time or item.times is not None for item in items])[batch.item]
            ).any()
        )
        self._rows = np.split(np.argsort(batch.person, kind="stable"), np.cumsum(np.bincount(batch.person))[:-1])

    def runs(self) -> Iterator[tuple[int, int]]:
        """The log as a person and their number of turns in a row."""
        starts = np.flatnonzero(np.diff(self.turns, prepend=-1))
        return zip(self.turns[starts].data, np.diff(starts, append=len(self.turns)).data, strict=True)

    def replies(self, person: int) -> Replies:
        rows = self._rows[person]
        columns = self._items[rows].tolist(), self._answers[rows].tolist(), self._seconds[rows].tolist()
        return {
            self._names[item]: (None if answer == SKIP else answer, None if isnan(seconds) else seconds)
            for item, answer, seconds in zip(*columns, strict=True)
        }


def _without_absent(batch: Responses) -> Responses:
    """Leave out people without a response: they can be given no item, so have no session."""
    present = np.bincount(batch.person, minlength=len(batch.persons)) > 0
    if present.all():
        return batch
    absent = list(compress(batch.persons, ~present))
    log.warning("%s people have no response to replay, %r among them", f"{len(absent):,}", absent[0])
    numbers = (np.cumsum(present) - 1).astype(np.int32)
    return replace(batch, persons=list(compress(batch.persons, present)), person=numbers[batch.person])


class Gaps:
    """Counts the steps that would have gone to an item that the person never answered."""

    def __init__(self) -> None:
        self.steps = 0
        self._counts = Counter[tuple[str, str]]()
        self.sessions = set[str]()

    def note(self, sitting: Sitting, history: History, replies: Replies) -> None:
        """Decide the step just taken again, with the whole bank to choose from."""
        version_history = sitting.version_history
        view = sitting.bank()
        self.steps += not history.closing
        if len(replies) == view.tables.item_count:
            return
        pretest = bool(history.pending and history.pending.side)
        if not pretest:  # or a pretest item that the person lacks would stay due, and hide every later choice
            selection_state = view.snapshot.selection_state._replace(candidates=BLANK.selection_state.candidates)
            view = view._replace(snapshot=view.snapshot._replace(selection_state=selection_state))
        free = history._replace(
            opening=history.opening._replace(only=None), servings=history.servings[: len(history.answers)], closing=None
        )
        wanted = decide(free, view, version_history, RUNNING, 0.0, inf)
        if isinstance(wanted, ItemServed) and bool(wanted.side) == pretest:
            remedy = "rerouted" if pretest else "ended" if history.closing else "replaced"
            self._count(history.id, version_history.pool.revisions[wanted.revision].id, remedy, replies)

    def note_run(self, sitting: Sitting, run: Run, replies: Replies) -> None:
        """As `note` for each step of a run, which has decided them again itself."""
        revisions = sitting.version_history.pool.revisions
        self.steps += len(run.records)
        for record, wanted in zip(run.records, run.wanted, strict=True):
            if wanted >= 0:
                self._count(run.after.id, revisions[wanted].id, "rerouted" if record.side else "replaced", replies)

    def _count(self, session: str, wanted: str, remedy: str, replies: Replies) -> None:
        if wanted not in replies:
            self._counts[wanted, remedy] += 1
            self.steps += remedy == "ended"
            self.sessions.add(session)

    def table(self) -> pl.DataFrame:
        """The counts by item. The items that were missed most come first."""
        items = dict.fromkeys(item for item, _ in self._counts)
        counts = {remedy: [self._counts[item, remedy] for item in items] for remedy in _REMEDIES}
        table = pl.DataFrame({"item": list(items), **counts}, {"item": pl.String} | dict.fromkeys(_REMEDIES, pl.Int64))
        table = table.select("item", pl.sum_horizontal(_REMEDIES).alias("unlogged"), *_REMEDIES)
        return table.sort("unlogged", descending=True, maintain_order=True)


def replayed(
    sitting: Sitting, stream: Stream, progress: Callable[[int], None], gaps: Gaps | None = None, untimed: bool = False
) -> Iterator[History]:
    """Run the log, and yield its sessions in order of arrival as they close. `progress` is told how many have."""
    running: dict[int, tuple[History, Replies]] = {}
    waiting: dict[int, History] = {}  # closed, but someone who came earlier has not
    yielded = 0
    untended = 0
    for person, turns in stream.runs():
        if person in running:
            history, replies = running.pop(person)
        elif person < yielded or person in waiting:
            continue
        else:
            replies = stream.replies(person)
            history = sitting.start(stream.persons[person], list(replies), untimed)
            if gaps:
                gaps.note(sitting, history, replies)
        while turns and not history.closing:
            before = len(history.answers)
            history = _take_turns(sitting, history, replies, min(turns, _TEND_EVERY - untended), gaps)
            turns -= len(history.answers) - before
            untended += len(history.answers) - before
            if untended == _TEND_EVERY and not history.closing:
                sitting.tend()
                untended = 0
        if not history.closing:
            running[person] = history, replies
            continue
        sitting.tend()
        untended = 0
        waiting[person] = history
        progress(yielded + len(waiting))
        while yielded in waiting:
            yield waiting.pop(yielded)
            yielded += 1
    sitting.tend()
    waiting |= {person: history for person, (history, _) in running.items()}
    yield from (waiting[person] for person in sorted(waiting))


def _take_turns(sitting: Sitting, history: History, replies: Replies, most: int, gaps: Gaps | None) -> History:
    """Answer at least one item, and at most `most`."""
    if most >= _SHORTEST_RUN:
        with_gaps = gaps is not None and len(replies) < sitting.bank().tables.item_count
        run = sitting.run(history, replies, most - 1, with_gaps)
        history = run.after
        if gaps:
            gaps.note_run(sitting, run, replies)
    item = sitting.version_history.pool.revisions[history.servings[-1].revision].id
    history = sitting.answer(history, AnswerRequest(history.id, item, *replies[item]))
    if gaps:
        gaps.note(sitting, history, replies)
    return history


@contextmanager
def sitting_of(exam: Exam, stream: Stream, store: str | Path | None) -> Iterator[Sitting]:
    """Where to replay a log. A `store` that lacks the test gets all of it in one write, if nothing is raised."""
    now = time.time()  # the clock stands still, so that nothing expires or depends on how fast the replay runs
    opened = partial(sandbox, exam, background=False, clock=lambda: now)
    if store is None:
        with opened() as manager:
            sitting = StorelessSitting(manager)
        yield sitting
    elif _holds_earlier_replay(exam, stream, store):
        with opened(store) as manager:
            yield LiveSitting(manager)
    else:
        with opened() as manager:
            yield LiveSitting(manager)
        keep(Operations(manager).log.store, exam.config, store, as_sandbox=True)


def _holds_earlier_replay(exam: Exam, stream: Stream, store: str | Path) -> bool:
    """Raises `StoreError` if it holds a live test, or one of the log's people."""
    with closing(open_store(store, exam.config.name, disposable=exam.config.store.disposable)) as opened:
        seen = set(opened.sessions())
        for person, session in zip(stream.persons, stream.sessions, strict=True):
            if session in seen:
                raise StoreError(
                    f"the store already has person {person!r} in a live test or an earlier replay called"
                    f" {exam.config.name!r}: name an empty store, or none"
                )
        refuse_live_tests(store, opened)
        return bool(opened.count(SNAPSHOTS) or opened.blobs())
