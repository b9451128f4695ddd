"""A store with many sessions in it, made quickly by copying a few real ones under other names."""

from contextlib import closing
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks import peer
from tempocat import SessionManager
from tempocat.engine.config.schema import Config, Exam
from tempocat.engine.formats.events import pack_change, pack_events, parse_change
from tempocat.engine.session.events import History, session_id
from tempocat.stores import open_store
from tempocat.stores.protocol import CHANGE_LOGS, Contents, Series, Span, shard_of
from tests.support import exams

_NEW = peer.bank(200, 1, prefix="new")  # some are still being pretested after any crowd
TRUTH = peer.bank(500, 0) + _NEW
# Copies answer alike, which the monitor would rightly find suspicious.
EXAM = Exam(Config.model_validate({"name": "crowd", "monitor": {"enabled": False}}), TRUTH[:500] + exams.blanked(_NEW))
_REAL = 200
_LENGTH = 35


def fill(address: str | Path, count: int, *, finished: bool) -> None:
    """`count` sessions that have finished, or await their last answer. Maintenance has yet to fold them."""
    empty, models = _models(finished)
    contents = Contents({}, {}, empty.series | {feed: Series(0, []) for feed in CHANGE_LOGS}, {})
    for number, (history, tail, notes) in zip(range(count), cycle(models)):
        session = session_id(person := f"examinee-{number:07}", 1)
        contents.sessions[session] = pack_events([history.opening._replace(person=person)]) + tail
        feed = contents.series[CHANGE_LOGS[shard_of(session)]].entries
        feed.extend(notes)
        if finished:
            feed[-1] = pack_change(parse_change(notes[-1])._replace(closed=session))
        else:
            contents.due[session] = history.last_active + EXAM.config.sessions.expire_after
    with closing(open_store(address, EXAM.config.name)) as store:
        store.restore(contents)


@cache
def _models(finished: bool) -> tuple[Contents, list[tuple[History, bytes, list[bytes]]]]:
    """The test before anyone took it; and real sessions, each with its events after the opening, and its notes."""
    exam, generator = SessionManager.open(EXAM, "memory", background=False), np.random.default_rng(2)
    empty, truth, models = exam._store.dump(), exams.by_id(TRUTH), []
    for number in range(_REAL):
        step, ability = exam.start(str(number)), generator.normal()
        while step.item and (finished or step.answered < _LENGTH - 1):
            correct, seconds = exams.reply(truth[step.item.id], ability, generator)
            step = exam.respond(step.session, step.item.id, correct, seconds, choice="AB"[correct])
        feed, history = CHANGE_LOGS[shard_of(step.session)], exam.load_session(step.session)
        end, events = exam._store.count(feed), exam._store.load([step.session])[0]
        [notes] = exam._store.read([Span(feed, end - step.answered - 1, end)])
        models.append((history, events[len(pack_events([history.opening])) :], notes))
    return empty, models
