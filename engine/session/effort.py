"""Which of a stored session's answers are rapid guesses, and the share that are not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tempocat.bank.models import scored_on_time
from tempocat.compiled import Flags, Ints, Records
from tempocat.engine.cat.state import SCORED, SESSION, UNANSWERED, SessionBatch
from tempocat.engine.cat.timing.effort import rapid_steps
from tempocat.engine.cat.validity import VALID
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


def rapid_guesses_of(histories: Sequence[History], lengths: Ints | int, steps: Records, items: Records) -> Flags:
    """For each of these sessions' amended `steps`, one session's after another's, whether it is a rapid guess."""
    sessions = np.zeros(len(histories), SESSION)
    conditions = [history.conditions for history in histories]
    for name in ("prior_mean", "prior_sd", "predates_format_4"):
        sessions[name] = [getattr(each, name) for each in conditions]
    sessions["validity"] = [outcome.validity if (outcome := history.outcome) else VALID for history in histories]
    sessions["length"] = lengths
    return rapid_steps(SessionBatch(sessions, steps), items)


def _rapid(history: History, steps: Records, items: Records) -> Flags:
    return rapid_guesses_of([history], len(steps), steps, items)
