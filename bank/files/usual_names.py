"""The usual names of a response table's columns, and the unit of time that a name implies. Banks use them too."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tempocat.tables import Table


def _with_ids(*nouns: str) -> tuple[str, ...]:
    return tuple(noun + ending for noun in nouns for ending in ("", "_id"))


def _with_units(*nouns: str) -> tuple[str, ...]:
    return tuple(noun + unit for noun in nouns for unit in ("", "_s", "_sec", "_secs", "_seconds", "_ms", "_msec"))


# Each role's usual names, best first. Two columns of one rank are ambiguous, and the user is asked.
USUAL_NAMES: dict[str, Sequence[tuple[str, ...]]] = {
    "person": (
        _with_ids("person"),
        _with_ids("examinee", "candidate", "participant", "respondent", "student", "learner", "test_taker", "user"),
        (*_with_ids("subject", "subj"), "pid"),
        ("id",),
    ),
    "item": (_with_ids("item"), (*_with_ids("question", "problem", "task"), "item_name", "item_code", "qid")),
    "correct": (
        ("correct",),
        ("is_correct", "accuracy", "acc"),
        ("score", "item_score", "points"),
        ("resp", "response", "answer"),
    ),
    "seconds": (
        ("seconds",),
        _with_units("rt"),
        (*_with_units("response_time", "resp_time", "reaction_time", "latency"), "milliseconds", "ms", "secs"),
        _with_units("time", "duration", "elapsed", "elapsed_time", "time_taken", "time_spent"),
    ),
    "time_limit": (_with_units("time_limit"), _with_units("limit")),
    "timeout": (("timeout",), ("timed_out", "is_timeout")),
}


def named_milliseconds(column: str) -> bool:
    """Whether the column's name says that its unit is milliseconds."""
    return (
        re.search(r"(?i)(\b|_|rt|time|limit|latency|duration)(ms|msec|millis|milliseconds)(\b|_)", column) is not None
    )


def time_limits(table: Table, column: str) -> NDArray[np.float64]:
    """Limits in seconds, NaN where there is none."""
    limits = table.numbers(column, words={"inf": np.nan})
    table.refuse(limits <= 0, column, "is not a time limit; leave the cell blank for none")
    return limits / 1000 if named_milliseconds(column) else limits
