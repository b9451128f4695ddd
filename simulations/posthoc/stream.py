"""An outside log as a replay reads it: whose turn each row is, and what each person answered."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from math import isnan, nan

import numpy as np

from tempocat.bank.ability.patterns import on_standard_clock
from tempocat.bank.answers import read_answers
from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.models import SKIP, parameters
from tempocat.bank.responses import Responses
from tempocat.compiled import Records
from tempocat.engine.config.schema import Exam
from tempocat.engine.live.persons import new_session_id
from tempocat.engine.session import arguments
from tempocat.errors import DataError
from tempocat.simulations.posthoc.runs import REPLY

log = logging.getLogger(__name__)


Replies = dict[str, tuple[int | None, float | None]]
"""What to send for each item that a person answered: the answer and its seconds."""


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
        self._by_person = np.argsort(batch.person, kind="stable")
        self._rows = np.split(self._by_person, np.cumsum(np.bincount(batch.person))[:-1])

    def all_replies(self, numbers: Mapping[str, int], untimed: bool) -> Records:
        """`REPLY` rows, sorted by person. `numbers` are the items' in the pool."""
        replies = np.zeros(len(self.turns), REPLY)
        replies["item"] = np.array([numbers[name] for name in self._names])[self._items]
        replies["answer"] = self._answers
        replies["seconds"] = nan if untimed else np.where(self._seconds > 0, self._seconds, nan)
        return replies[self._by_person]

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
