"""The time of an answer from the test page, when an outage may have held it or its question up.

The server's clock gives the seconds from serving to arrival, and the browser says for how many of them the examinee had
the question. The gap is the delay. A browser can lie, so its figure is never scored: the most that it obtains is that
an answer counts on accuracy alone, within an allowance for each session. Every delay is recorded, excused or not.
"""

from math import inf
from typing import NamedTuple

from tempocat.engine.config.schema import SessionSettings
from tempocat.engine.session.events import History

LEAST_DELAY = 2.0
"""Seconds. A smaller gap is an ordinary round trip."""


class Timing(NamedTuple):
    """An answer's time and delay, in seconds, as `SessionManager.respond` takes them."""

    seconds: float | None
    delay: float = 0.0


def allowance(history: History, rules: SessionSettings) -> float:
    """The longest delay, in seconds, that this session's next answer is excused."""
    excused = [answer.delay for answer in history.answers if answer.delay and answer.seconds is None]
    return max(rules.max_delay_seconds - sum(excused), 0.0) if len(excused) < rules.max_delays else 0.0


def timing(elapsed: float, claimed: float | None, limit: float | None, allowed: float) -> Timing:
    """Work out an answer's timing from the seconds on the server's clock and on the browser's.

    A timeout has the `limit` as its time.
    """
    limit = limit or inf
    charged = min(elapsed, limit)
    if claimed is None or claimed >= limit:
        return Timing(charged)
    delay = elapsed - claimed
    if delay < LEAST_DELAY and elapsed < limit:
        return Timing(charged)
    return Timing(None if delay <= allowed else charged, delay)
