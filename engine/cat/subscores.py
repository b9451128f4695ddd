"""Subscores of a one-scale test: an estimate from the items that have each value of an attribute, and from no other.

They are worked out from a session's responses when they are asked for, so nothing is stored and no step is slowed.
"""

from collections.abc import Callable
from math import nan

import numpy as np

from tempocat.bank.ability.estimators import EAP, Estimator
from tempocat.compiled import Flags, Floats, Ints, Record, Records, kernel
from tempocat.engine.cat.reporting import reported
from tempocat.engine.cat.timing.time_bound import trusted_share
from tempocat.engine.cat.validity import VALID, judge
from tempocat.engine.config.schema import Score

SUBSCORE = np.dtype(
    [*((name, np.float64) for name in ("ability", "standard_error", "score", "score_error")), ("items", np.int64)]
)
Estimate = Callable[[bool, int, tuple[float, float]], Floats]
"""Each session's estimate and error, as (sessions, 2): with time or not, by an `Estimator.code`, within bounds."""


def subscore_column(name: str, figure: str) -> str:
    """The heading of one `SUBSCORE` field in a table of results."""
    return f"subscore_{name}_{figure}"


@kernel
def times_stand(session: Record, items: Records, responses: Records) -> bool:
    """Whether a session's total rests on its SRT times in full, in a test where time counts."""
    valid = judge(items, responses, session.ability, session.accuracy_ability) == VALID
    return bool(valid and trusted_share(session, items, responses) == 1.0)


def subscore_rows(estimate: Estimate, items: Ints, has_score: Flags, on_time: Flags, scale: Score) -> Records:
    """A `SUBSCORE` row for each session, of one value of the attribute, of which it had so many `items`.

    As for the total, `ability` is the posterior mean, and `score` is by the config's estimator and on its scale. It
    uses time where the total rests `on_time`. It is NaN without items, or where the session has no score.
    """
    rows = np.empty(len(items), SUBSCORE)
    means = estimate(True, EAP, (nan, nan))
    method, bounds = Estimator(scale.estimator).code, scale.bounds or (nan, nan)
    found = estimate(False, method, bounds)
    if on_time.any():
        found[on_time] = estimate(True, method, bounds)[on_time]
    found[~has_score | (items == 0)] = nan
    rows["ability"], rows["standard_error"] = means.T
    rows["score"] = reported(scale, found[:, 0])
    rows["score_error"] = scale.slope * found[:, 1]
    rows["items"] = items
    return rows
