"""An outside log through the live manager, in its order of arrival.

A row of the log is a turn for its person, who then answers whichever item the engine has chosen, as the log says they
did. So sessions overlap as they did in the log, and only the items that a person answered can be served to them.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import compress
from math import inf, isnan
from pathlib import Path

import numpy as np
import polars as pl

from tempocat.bank.answers import on_standard_clock, read_answers
from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.models import SKIP, parameters
from tempocat.bank.responses import Responses
from tempocat.engine.cat.state import RUNNING
from tempocat.engine.config.schema import Exam
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.live.persons import new_session_id
from tempocat.engine.session import arguments
from tempocat.engine.session.decision import decide
from tempocat.engine.session.events import ItemServed
from tempocat.engine.session.views import Step
from tempocat.engine.versions.snapshot import BLANK
from tempocat.errors import DataError, StoreError
from tempocat.simulations.sandbox import sandbox
from tempocat.stores import open_store

log = logging.getLogger(__name__)

_TEND_EVERY = 256
"""Maintenance runs after this many responses, and whenever a session closes."""
_REMEDIES = ("replaced", "ended", "rerouted")
Replies = dict[str, tuple[int | None, float | None]]
"""What to send for each item that a person answered."""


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

    def note(self, manager: SessionManager, step: Step, replies: Replies) -> None:
        """Decide the step just taken again, with the whole bank to choose from."""
        version_history = manager.version_history
        view = manager.snapshot()
        self.steps += step.item is not None
        if len(replies) == view.tables.item_count:
            return
        history = manager.load_session(step.session)
        pretest = bool(history.pending and history.pending.side)
        if not pretest:  # or a pretest item that the person lacks would stay due, and hide every later choice
            selection_state = view.snapshot.selection_state._replace(candidates=BLANK.selection_state.candidates)
            view = view._replace(snapshot=view.snapshot._replace(selection_state=selection_state))
        free = history._replace(
            opening=history.opening._replace(only=None), servings=history.servings[: step.answered], closing=None
        )
        wanted = decide(free, view, version_history, RUNNING, 0.0, inf)
        if not isinstance(wanted, ItemServed) or bool(wanted.side) != pretest:
            return
        if (item := version_history.pool.revisions[wanted.revision].id) not in replies:
            self._counts[item, "rerouted" if pretest else "replaced" if step.item else "ended"] += 1
            self.steps += step.item is None
            self.sessions.add(step.session)

    def table(self) -> pl.DataFrame:
        """The counts by item. The items that were missed most come first."""
        items = dict.fromkeys(item for item, _ in self._counts)
        counts = {remedy: [self._counts[item, remedy] for item in items] for remedy in _REMEDIES}
        table = pl.DataFrame({"item": list(items), **counts}, {"item": pl.String} | dict.fromkeys(_REMEDIES, pl.Int64))
        table = table.select("item", pl.sum_horizontal(_REMEDIES).alias("unlogged"), *_REMEDIES)
        return table.sort("unlogged", descending=True, maintain_order=True)


@contextmanager
def replayed(
    exam: Exam,
    stream: Stream,
    store: str | Path | None,
    progress: Callable[[int], None],
    gaps: Gaps | None = None,
    untimed: bool = False,
) -> Iterator[SessionManager]:
    """Run the log through a manager, and yield it once everyone has finished. `progress` is told how many have."""
    if store is not None:
        _check_unseen(exam, stream, store)
    now = time.time()  # the clock stands still, so that nothing expires or depends on how fast the replay runs
    with sandbox(exam, store, background=False, clock=lambda: now) as manager:
        running: dict[int, tuple[Step, Replies]] = {}
        done = set[int]()
        untended = 0
        for person in map(int, stream.turns):
            if person in done:
                continue
            if person in running:
                step, replies = running.pop(person)
            else:
                replies = stream.replies(person)
                step = manager.start(stream.persons[person], only=replies, untimed=untimed)
                if gaps:
                    gaps.note(manager, step, replies)
            if step.item:
                step = manager.respond(step.session, step.item.id, *replies[step.item.id])
                if gaps:
                    gaps.note(manager, step, replies)
            if step.item:
                running[person] = step, replies
            else:
                done.add(person)
                progress(len(done))
            if (untended := untended + 1) == _TEND_EVERY or not step.item:
                manager.tend()
                untended = 0
        yield manager


def _check_unseen(exam: Exam, stream: Stream, store: str | Path) -> None:
    with closing(open_store(store, exam.config.name, disposable=exam.config.store.disposable)) as opened:
        seen = set(opened.sessions())
    for person, session in zip(stream.persons, stream.sessions, strict=True):
        if session in seen:
            raise StoreError(
                f"the store already has person {person!r} in a live test or an earlier replay called"
                f" {exam.config.name!r}: name an empty store, or none"
            )
