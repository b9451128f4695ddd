"""An outside log through the engine, in its order of arrival.

A row of the log is a turn for its person, who then answers whichever item the engine has chosen, as the log says they
did. So sessions overlap as they did in the log, and only the items that a person answered can be served to them.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from tempocat.engine.config.schema import Exam
from tempocat.engine.operations import Operations
from tempocat.engine.session.events import ChangeRecord, History
from tempocat.engine.session.transitions import AnswerRequest
from tempocat.errors import StoreError
from tempocat.simulations.posthoc.gaps import Gaps
from tempocat.simulations.posthoc.recording import Recording
from tempocat.simulations.posthoc.runs import Runs
from tempocat.simulations.posthoc.sittings import LiveSitting, Sitting, StorelessSitting
from tempocat.simulations.posthoc.stream import Replies, Stream
from tempocat.simulations.sandbox import keep, refuse_live_tests, sandbox
from tempocat.stores import open_store
from tempocat.stores.protocol import SNAPSHOTS

_TEND_EVERY = 256
"""Maintenance runs after this many responses, and whenever a session closes."""


def replayed(
    sitting: Sitting, stream: Stream, progress: Callable[[int], None], gaps: Gaps | None = None, untimed: bool = False
) -> Iterator[History]:
    """Run the log, and yield its sessions in order of arrival as they close. `progress` is told how many have."""
    sessions = _Sessions(sitting, stream, gaps, untimed)
    waiting: dict[int, History] = {}  # closed, but someone who came earlier has not
    yielded = 0
    for person, history in sessions.closing():
        waiting[person] = history
        progress(yielded + len(waiting))
        while yielded in waiting:
            yield waiting.pop(yielded)
            yielded += 1


class _Sessions:
    """Takes the log's turns: in `Runs` as far as it can, and otherwise one at a time through the sitting."""

    def __init__(self, sitting: Sitting, stream: Stream, gaps: Gaps | None, untimed: bool) -> None:
        self._sitting, self._stream, self._gaps, self._untimed = sitting, stream, gaps, untimed
        self._storeless = sitting if isinstance(sitting, StorelessSitting) else None
        self._histories: dict[int, History] = {}
        """Of the open sessions, by person. One that `_runs` holds is as it was at its start."""
        self._replies: dict[int, Replies] = {}
        self._closed = np.zeros(len(stream.persons), np.bool_)
        replies = stream.all_replies(sitting.version_history.pool.numbers, untimed)
        self._runs = Runs(stream.turns, replies, self._closed, gaps is not None)

    def closing(self) -> Iterator[tuple[int, History]]:
        """Each person and their session as it closes. All do, since each has as many turns as items to be given."""
        turns, closed = self._stream.turns.data, self._closed.data
        position = untended = 0
        while position < len(turns):
            person = turns[position]
            if closed[person]:
                position += 1
                continue
            if person not in self._histories:
                self._start(person)
            else:
                position, count = self._take_turns(person, position, _TEND_EVERY - untended)
                untended += count
            has_closed = self._histories[person].closing is not None
            if has_closed or untended == _TEND_EVERY:
                self._sitting.tend()
                untended = 0
            if has_closed:
                closed[person] = True
                del self._replies[person]
                yield person, self._histories.pop(person)

    def _start(self, person: int) -> None:
        replies = self._replies[person] = self._stream.replies(person)
        history = self._sitting.start(self._stream.persons[person], list(replies), self._untimed)
        self._note(person, history)
        if self._storeless and not history.closing:
            self._runs.hold(person, history, self._storeless.context)

    def _take_turns(self, person: int, position: int, most: int) -> tuple[int, int]:
        """At least this person's turn, and at most `most`. Returns the log's next row, and how many were taken."""
        history = self._histories[person]
        if self._storeless and self._runs.holds(person):
            following, taken = self._runs.run(position, most, self._storeless.context)
            for each, answered, served, wanted, side in taken.tolist():
                session = self._stream.sessions[each]
                self._storeless.add_record(session, ChangeRecord(False, answered, served, side, None))
                if self._gaps:
                    self._gaps.note_turn(self._sitting, session, self._replies[each], wanted, side)
            if len(taken):
                return following, len(taken)
            history = self._runs.release(person, history, self._storeless.context)
        item = self._sitting.version_history.pool.revisions[history.servings[-1].revision].id
        request = AnswerRequest(history.id, item, *self._replies[person][item])
        self._note(person, self._sitting.answer(history, request))
        return position + 1, 1

    def _note(self, person: int, history: History) -> None:
        self._histories[person] = history
        if self._gaps:
            self._gaps.note(self._sitting, history, self._replies[person])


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
            recording = Recording(Operations(manager).log.store.dump())
            sitting = StorelessSitting(manager, recording)
        yield sitting
        keep(recording.finished(sitting.statistics()), exam.config, store, as_sandbox=True)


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
