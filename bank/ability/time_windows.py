"""Where in its time limit an answer to an SRT item fell. Items are `PARAMETERS` rows, and responses `RESPONSE` rows.

Someone who guesses at once, or who waits out the clock, puts their answers in a narrow window at one end of the limit.
"""

from tempocat.bank.ability.posterior import LEFT_OUT
from tempocat.bank.models import SKIP, scored_on_time
from tempocat.compiled import Record, kernel

WINDOWS = tuple(0.25 / 1.5**step for step in range(9))  # shares of the limit, down to 1%
GLANCE = 4.0  # seconds: the widest window for "at once", unless that is over a quarter or under a tenth of the limit
NEARLY_ALL = 0.98  # the share of such answers that fall in the window


@kernel
def has_expired(item: Record, response: Record) -> bool:
    """Whether it is a skip or a timeout."""
    return bool((response.answer == SKIP) | (response.seconds >= item.time_limit))


@kernel
def is_timed(item: Record, response: Record) -> bool:
    """Whether the response was handed in within the limit, with a time that its item's model scores, and counts."""
    is_scored = scored_on_time(item) & (response.category != LEFT_OUT)
    return bool(is_scored & (response.seconds > 0.0) & (not has_expired(item, response)))


@kernel
def share_left(item: Record, response: Record) -> float:
    """Unlike the residual that is scored, this takes an answer inside the non-decision time for an instant one."""
    return float(min((item.time_limit - response.seconds) / (item.time_limit - item.non_decision_time), 1.0))


@kernel
def is_early(item: Record, response: Record, window: float) -> bool:
    """Whether a response `is_timed`, and lies in this one of the `WINDOWS` at the start of the limit."""
    return bool(is_timed(item, response) & (1.0 - share_left(item, response) <= early_width(item, window)))


@kernel
def is_at_once(item: Record, seconds: float) -> bool:
    """Whether an answer to an item that is scored on time lies in the widest window that a guesser is judged by."""
    return bool(
        scored_on_time(item)
        and 0.0
        < seconds
        <= item.non_decision_time + early_width(item, WINDOWS[0]) * (item.time_limit - item.non_decision_time)
    )


@kernel
def early_width(item: Record, window: float) -> float:
    """The share of the item's limit that one of the `WINDOWS` takes at its start."""
    return float(window * min(max(GLANCE / item.time_limit, 0.1) / WINDOWS[0], 1.0))
