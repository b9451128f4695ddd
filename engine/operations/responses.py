"""The responses of a batch of sessions, as the columns of an export."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tempocat.bank.models import SKIP
from tempocat.compiled import Floats, Ints, Records
from tempocat.engine.cat.state import PRETEST, SCORED, STEP, UNANSWERED, VOID
from tempocat.engine.formats.event_tables import EventTable
from tempocat.engine.session.effort import rapid_guesses_of
from tempocat.engine.session.events import AnswerRecorded, History, ItemServed
from tempocat.engine.versions.history import VersionHistory


class Repeated(NamedTuple):
    """A column whose cells are `values[place]` for each of the `places`."""

    values: Sequence[Any]
    places: Ints


Column = Repeated | Sequence[Any] | Records
"""In an array, NaN stands for a blank."""


def response_rows(events: EventTable) -> Ints:
    """The rows of the answers that are responses. A withdrawn item that was replaced has none."""
    rows = events.rows(AnswerRecorded)
    return np.asarray(rows[events.column(rows, AnswerRecorded, "answer") != UNANSWERED])


def response_table(events: EventTable, version_history: VersionHistory) -> dict[str, Column]:
    """Each response as it counts in the result in force, session by session."""
    outlines = events.outlines
    served, answers = events.rows(ItemServed), events.rows(AnswerRecorded)
    # An answer belongs to the latest serving before it.
    step = np.searchsorted(served, answers) - 1

    def field(name: str) -> Floats:
        return events.column(answers, AnswerRecorded, name)

    first_steps = np.searchsorted(events.owners[served], np.arange(len(outlines) + 1))
    sent, seconds, declined = field("answer"), field("seconds"), field("declined") > 0
    steps = np.zeros(len(served), STEP)
    steps["revision"] = events.column(served, ItemServed, "revision")
    steps["side"] = events.column(served, ItemServed, "side")
    steps["answer"], steps["seconds"] = UNANSWERED, np.nan
    steps["answer"][step], steps["seconds"][step] = np.where(declined, UNANSWERED, sent), seconds
    steps["role"] = SCORED
    steps["role"][step[field("void") > 0]] = VOID
    steps["role"][steps["side"] != 0] = PRETEST
    counted = np.zeros(len(served))
    counted[step] = sent
    for first, outline in zip(first_steps.tolist(), outlines, strict=False):
        for position, answer, void in outline.amendments:
            steps["answer"][first + position] = counted[first + position] = answer
            if void:
                steps["role"][first + position] = VOID
    tables = version_history.pool.tables
    rapid = rapid_guesses_of(outlines, np.diff(first_steps), steps, tables.items)

    kept = sent != UNANSWERED
    answers, step, sent, seconds, declined = (each[kept] for each in (answers, step, sent, seconds, declined))
    owner, revision, delay = events.owners[answers], steps["revision"][step], field("delay")
    used, item = np.unique(revision, return_inverse=True)
    items = [version_history.pool.revisions[number] for number in used.tolist()]
    limit = np.array([each.time_limit for each in items], float)[item]
    chosen = ~np.isnan(field("choice"))
    choices = [None, *(answer.choice for answer in events.events(answers[chosen]))]
    priors = _priors(outlines, len(version_history.pool.scales) or 1)
    scale = tables.entries["scale"][revision] if priors.shape[1] > 1 else 0
    return {
        "session": Repeated(events.sessions, owner),
        "person": Repeated([outline.opening.person for outline in outlines], owner),
        "attempt": Repeated([outline.opening.attempt for outline in outlines], owner),
        "position": np.arange(len(owner)) - np.searchsorted(owner, np.arange(len(outlines)))[owner] + 1,
        "item": Repeated([each.id for each in items], item),
        "correct": np.where(counted[step] == SKIP, np.nan, counted[step]),
        "seconds": seconds,
        "time_limit": limit,
        "timeout": seconds >= limit,
        "pretest": steps["side"][step] != 0,
        "scored": steps["role"][step] == SCORED,
        "choice": Repeated(choices, np.cumsum(chosen) * chosen),
        "sent": np.where(sent == SKIP, np.nan, sent),
        "answered_at": field("at"),
        "delayed": delay != 0,
        "delay": delay,
        "rapid_guess": rapid[step],
        "declined": declined,
        "prior_mean": priors[owner, scale, 0],
        "prior_sd": priors[owner, scale, 1],
    }


def _priors(outlines: Sequence[History], scales: int) -> Floats:
    """(sessions, scales, 2): the prior mean and SD that each began with on each scale."""
    priors = np.empty((len(outlines), scales, 2))
    priors[:] = np.reshape([(each.opening.prior_mean, each.opening.prior_sd) for each in outlines], (-1, 1, 2))
    for own, outline in zip(priors, outlines, strict=True):
        if outline.opening.scale_priors:
            own[:] = outline.opening.scale_priors
    return priors
