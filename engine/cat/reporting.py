"""From a finished session's two posteriors to what is reported: a verdict, an estimate with its error, and a score.

Invariants:
- The estimate uses time only if the bank version lets time count and the verdict is `VALID`.
- The level is how many cut scores the estimate reaches, so a session that may not pass has no estimate at the cut.
- A score is at or above a cut's mark on the reporting scale exactly when the estimate reaches that cut.
"""

from collections.abc import Sequence
from math import ceil, nan, sqrt

import numpy as np

from tempocat.compiled import Floats, Record, Records, kernel
from tempocat.engine.cat.rules import RANDOM_FORM
from tempocat.engine.cat.state import EXPIRED, OUT_OF_TIME, TOO_SHORT
from tempocat.engine.cat.validity import CUT_SHORT, INCOMPLETE, NO_ANSWERS, PROVISIONAL, VALID, judge
from tempocat.engine.config.schema import Score

_CURTAILMENT = 2.576  # standard errors: the items not reached would have undone 1 such pass in 200
_JUST_UNDER = 0.01  # standard errors


@kernel
def report(session: Record, rules: Record, items: Records, responses: Records) -> None:
    """Fill in `validity`, `estimate` and `estimate_error`, from both posteriors and the scored `RESPONSE` rows."""
    session.validity = judge(items, responses, session.ability, session.accuracy_ability)
    if session.stop >= EXPIRED:
        session.validity = INCOMPLETE
    elif session.shortfall == TOO_SHORT:
        session.validity = CUT_SHORT
    elif rules.rule == RANDOM_FORM and session.validity != NO_ANSWERS:
        session.validity = PROVISIONAL
    if session.validity in (NO_ANSWERS, INCOMPLETE, CUT_SHORT):
        session.estimate, session.estimate_error = nan, nan
    elif rests_on_time(session, rules):
        session.estimate, session.estimate_error = session.ability, session.standard_error
    else:
        session.estimate, session.estimate_error = session.accuracy_ability, session.accuracy_error


@kernel
def rests_on_time(session: Record, rules: Record) -> bool:
    """Whether the reported estimate uses the response times."""
    return bool(rules.time_counts and session.validity == VALID)


@kernel
def withhold_unclear_pass(session: Record, rules: Record) -> None:
    """If the clock ended the test, hold its estimate just under the lowest cut that it reaches, but not clearly.

    A cut is reached clearly if it is with the config's confidence, or by more than the remaining items could well have
    undone (stochastic curtailment). Without this rule it would pay to run out the clock while ahead.
    """
    if session.shortfall != OUT_OF_TIME:
        return
    not_reached = max(1.0 - session.scored / rules.max_items, 0.0)
    margin = session.estimate_error * min(rules.critical_value, _CURTAILMENT * sqrt(not_reached))
    estimate = session.estimate
    for cut in range(rules.cut_count):
        if 0.0 <= estimate - rules.cut_scores[cut] < margin:
            session.estimate = min(session.estimate, rules.cut_scores[cut] - _JUST_UNDER * session.estimate_error)
            session.validity = CUT_SHORT


def reported(scale: Score, estimates: Floats, cuts: Sequence[float] = ()) -> Floats:
    """Estimates on the reporting scale. Rounding takes none across the mark of one of the `cuts`. NaN stays NaN."""
    scores = scale.slope * estimates + scale.intercept
    if scale.range:
        scores = scores.clip(*scale.range)
    if scale.decimals is None:
        return scores
    rounded = scores.round(scale.decimals)
    unit = 10.0**-scale.decimals
    for cut in cuts:
        mark = scale.slope * cut + scale.intercept
        if scale.range and not scale.range[0] < mark <= scale.range[1]:
            continue
        lowest_pass = unit * ceil(round(mark / unit, 6))  # the inner rounding undoes that of binary fractions
        rounded = np.where(estimates >= cut, rounded.clip(min=lowest_pass), rounded.clip(max=lowest_pass - unit))
    return rounded.round(scale.decimals) + 0.0  # never −0
