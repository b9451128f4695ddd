"""Which of a stored session's answers are rapid guesses, and the share that are not."""

from typing import NamedTuple

import numpy as np

from tempocat.bank.models import scored_on_time
from tempocat.compiled import Flags, Records
from tempocat.engine.cat.state import SCORED, SESSION, UNANSWERED, SessionBatch
from tempocat.engine.cat.timing.effort import rapid_steps
from tempocat.engine.session.events import History


class Effort(NamedTuple):
    share: float | None
    """Of the scored answers that were not rapid guesses. None if no answer could be judged."""
    rapid: list[bool]
    """For each item that was served, whether its answer was a rapid guess."""


def effort_of(history: History, items: Records) -> Effort:
    """`items` are `PARAMETERS` rows by revision."""
    steps = history.amended_steps()
    rapid = _rapid(history, steps, items)
    scored = (steps["role"] == SCORED) & (steps["answer"] != UNANSWERED)
    served = items.take(steps["revision"])
    judged = scored & (steps["seconds"] > 0) & (scored_on_time(served) | (served["times"]["time_spread"] > 0))
    share = 1.0 - np.count_nonzero(rapid & scored) / np.count_nonzero(scored) if judged.any() else None
    return Effort(None if share is None else float(share), rapid.tolist())


def rapid_guesses(history: History, items: Records) -> list[bool]:
    """The `rapid` of `effort_of` alone."""
    rapid: list[bool] = _rapid(history, history.amended_steps(), items).tolist()
    return rapid


def _rapid(history: History, steps: Records, items: Records) -> Flags:
    sessions = np.zeros(1, SESSION)
    session = sessions[0]
    conditions = history.conditions
    session["prior_mean"], session["prior_sd"] = conditions.prior_mean, conditions.prior_sd
    session["length"] = len(steps)
    session["scores_guessing_run"] = conditions.scores_guessing_run
    if history.outcome:
        session["validity"] = history.outcome.validity
    return rapid_steps(SessionBatch(sessions, steps), items)
