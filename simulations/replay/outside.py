"""An outside log through the live manager, in its order of arrival.

A row of the log is a turn for its person, who then answers whichever item the engine has chosen, as the log says they
did. So sessions overlap as they did in the log, and only the items that a person answered can be served to them.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from math import inf, isnan
from pathlib import Path

import numpy as np

from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.models import SKIP, parameters
from tempocat.bank.scoring import on_standard_clock, read_answers
from tempocat.bank.stores import open_store
from tempocat.engine import arguments
from tempocat.engine.config import Exam
from tempocat.engine.events import History, Serving, session_id
from tempocat.engine.manager import SessionManager
from tempocat.engine.sessions import decide
from tempocat.engine.state import RUNNING
from tempocat.errors import StoreError
from tempocat.simulations.rehearsal import rehearsal
from tempocat.simulations.replay.result import Replay, Tally

log = logging.getLogger(__name__)

_TEND_EVERY = 256
"""Responses. Upkeep also runs whenever a session closes."""
_Reply = tuple[int | None, float | None]


class _Log:
    def __init__(self, exam: Exam, source: ResponseSource, options: ResponseFormat) -> None:
        self.batch, items = read_answers(source, exam.items, options)
        batch, limits = self.batch, parameters(items)["time_limit"]
        for person in batch.persons:
            arguments.check_person(person, 1)
        if (unlimited := np.isfinite(batch.time_limit) & np.isinf(limits[batch.item])).any():
            name = batch.items[batch.item[unlimited.argmax()]]
            log.warning("item %r has a time limit in the log and none in the bank, so it is scored on accuracy", name)
        self._answers, self._seconds = on_standard_clock(batch, limits)
        self._rows = np.split(np.argsort(batch.person, kind="stable"), np.cumsum(np.bincount(batch.person))[:-1])

    def replies(self, person: int) -> dict[str, _Reply]:
        """What to send for each item that this person answered."""
        rows, names = self._rows[person], self.batch.items
        columns = self.batch.item[rows].tolist(), self._answers[rows].tolist(), self._seconds[rows].tolist()
        return {
            names[item]: (None if answer == SKIP else answer, None if isnan(seconds) else seconds)
            for item, answer, seconds in zip(*columns, strict=True)
        }


def replay_outside(
    exam: Exam,
    source: ResponseSource,
    options: ResponseFormat,
    store: str | Path | None,
    progress: Callable[[int, int], None],
) -> Replay:
    stream, now = _Log(exam, source, options), time.time()
    if store is not None:
        _check_unseen(exam, stream.batch.persons, store)
    # The clock stands still, so that no session expires and no result depends on how fast the replay runs.
    with rehearsal(exam, store, background=False, clock=lambda: now) as manager:
        tally, gaps = Tally(), Counter[tuple[str, str]]()
        _run(manager, stream, tally, gaps, progress)
        return tally.replay(manager.catalogue, manager.upkeep.run(), gaps)


def _check_unseen(exam: Exam, persons: list[str], store: str | Path) -> None:
    with closing(open_store(store, exam.config.name, disposable=exam.config.store.disposable)) as opened:
        seen = set(opened.sessions())
    if person := next((person for person in persons if session_id(person, 1) in seen), None):
        raise StoreError(
            f"the store already has a session of person {person!r} in the test {exam.config.name!r}, live or replayed:"
            " name an empty store, or none"
        )


def _run(
    manager: SessionManager,
    stream: _Log,
    tally: Tally,
    gaps: Counter[tuple[str, str]],
    progress: Callable[[int, int], None],
) -> None:
    persons, running, started, untended = stream.batch.persons, {}, 0, 0
    for person in map(int, stream.batch.person):
        if person == started:  # people are numbered by their first row
            started, replies = started + 1, stream.replies(person)
            step = manager.start(persons[person], only=replies)
            _note_gap(manager, step.session, replies, gaps)
        elif person in running:
            step, replies = running.pop(person)
        else:
            continue
        if step.item:
            step = manager.respond(step.session, step.item.id, *replies[step.item.id])
            _note_gap(manager, step.session, replies, gaps)
        untended += 1
        if step.item:
            running[person] = step, replies
        else:
            tally.add(person, manager.sessions.load(step.session), manager.catalogue)
            progress(started - len(running), len(persons))
        if not step.item or untended == _TEND_EVERY:
            manager.tend()
            untended = 0


def _note_gap(
    manager: SessionManager, session: str, replies: dict[str, _Reply], gaps: Counter[tuple[str, str]]
) -> None:
    """Count it if the step just taken would have gone to an item that this person never answered."""
    catalogue = manager.catalogue
    if len(replies) == catalogue.pool.tables.item_count:
        return
    history = manager.sessions.recent(session) or manager.sessions.load(session)
    servings, opening = history.servings[: len(history.answers)], history.opening._replace(only=None)
    free = History(history.id, 0, opening, servings, history.answers, None, history.rows)
    wanted = decide(free, manager.sessions.view(), catalogue, RUNNING, 0.0, inf)
    if isinstance(wanted, Serving) and (item := catalogue.pool.revisions[wanted.revision].id) not in replies:
        gaps[item, "pretest" if wanted.side else "replaced" if history.pending else "ended"] += 1
