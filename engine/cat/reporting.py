"""From a finished session's two posteriors to what is reported: a verdict, an estimate with its error, and a score.

Invariants:
- The estimate uses time only if the bank version lets time count and the verdict is `VALID`, and only within
  the bound of `time_bound`. A run of guesses changes the verdict, and keeps the times in. That is for SRT:
  log-normal times enter under low stakes alone, and then always.
- The level is how many cut scores the estimate reaches, so a session that may not pass has no estimate at the cut.
- A score is at or above a cut's mark on the reporting scale exactly when the estimate reaches that cut.
"""

from collections.abc import Sequence
from math import ceil, inf, isnan, nan, sqrt

import numpy as np

from tempocat.bank.ability.pace import too_many_guesses
from tempocat.bank.monitoring.straight_lines import is_straight_line
from tempocat.compiled import Floats, Record, Records, kernel
from tempocat.engine.cat.rules import RANDOM_FORM
from tempocat.engine.cat.state import ENDED, EXPIRED, OUT_OF_TIME, TOO_SHORT
from tempocat.engine.cat.timing.effort import lacks_effort
from tempocat.engine.cat.timing.excuses import has_own_times, is_excused
from tempocat.engine.cat.timing.time_bound import bounded_estimate
from tempocat.engine.cat.validity import (
    CUT_SHORT,
    INCOMPLETE,
    NO_ANSWERS,
    PROVISIONAL,
    RAPID_GUESSING,
    STRAIGHT_LINING,
    VALID,
    judge,
)
from tempocat.engine.config.schema import Score

_CURTAILMENT = 2.576  # standard errors: the items not reached would have undone 1 such pass in 200
_JUST_UNDER = 0.01  # standard errors
_LEAST_INFORMATION = 1.0  # in units of the prior's precision, so that no distance from its mean is more than doubled


@kernel
def report(session: Record, rules: Record, items: Records, responses: Records) -> None:
    """Fill in `validity`, `estimate` and `estimate_error`, from both posteriors and the scored `RESPONSE` rows.

    `note_guessing_run` must have come before the posteriors.
    """
    flag = judge(items, responses, session.ability, session.accuracy_ability)
    session.validity = flag
    # Log-normal times must not move a high-stakes score, as they would by taking SRT's times out of it.
    moves_score = rules.time_counts and not rules.low_stakes and abs(session.ability - session.accuracy_ability) > 1e-9
    if session.validity == VALID and not moves_score and lacks_effort(session, rules, items, responses):
        session.validity = RAPID_GUESSING
    if session.stop in (EXPIRED, ENDED):
        session.validity = INCOMPLETE
    elif session.shortfall == TOO_SHORT:
        session.validity = CUT_SHORT
    elif rules.rule == RANDOM_FORM and session.validity != NO_ANSWERS:
        session.validity = PROVISIONAL
    choose_estimate(session, rules, items, responses)
    if session.validity == flag and is_excused(flag, items, responses, session.accuracy_ability, rules.time_counts):
        # Its estimate stays that from accuracy.
        session.validity = RAPID_GUESSING if lacks_effort(session, rules, items, responses) else VALID
    gave_up = session.validity == VALID and session.gave_up
    if gave_up and (not has_own_times(items, responses) or lacks_effort(session, rules, items, responses)):
        session.validity = RAPID_GUESSING  # its estimate stays too: without the guesses' times it would be higher
    if session.validity == VALID and is_straight_line(items, responses):
        session.validity = STRAIGHT_LINING
        choose_estimate(session, rules, items, responses)


@kernel
def choose_estimate(session: Record, rules: Record, items: Records, responses: Records) -> None:
    """Fill in `estimate` and `estimate_error` from the posterior that the session's `validity` allows, if any."""
    if session.validity in (NO_ANSWERS, INCOMPLETE, CUT_SHORT):
        session.estimate, session.estimate_error = nan, nan
    elif rests_on_message(session):
        session.estimate, session.estimate_error = session.ability, session.standard_error
    elif not (rules.time_counts and session.validity == VALID):
        session.estimate, session.estimate_error = session.accuracy_ability, session.accuracy_error
    else:
        session.estimate, session.estimate_error = bounded_estimate(session, items, responses)


@kernel
def rests_on_time(session: Record, rules: Record) -> bool:
    """Whether the estimate that `report` has just filled in is the posterior mean with time."""
    if rests_on_message(session):
        return True
    may_rest_on_time = session.validity in (VALID, RAPID_GUESSING)  # the latter after a run of guesses
    return bool(rules.time_counts and may_rest_on_time and session.estimate == session.ability)


@kernel
def rests_on_message(session: Record) -> bool:
    """Whether log-normal times are in the posterior, and no SRT time is. Such a low-stakes score is not guarded."""
    return bool(session.has_message and not session.has_times)


@kernel
def replace_estimate(session: Record, rules: Record, estimate: float, error: float) -> None:
    """Put another estimator's estimate in place of `report`'s. It uses the times exactly if `rests_on_time`."""
    if not rests_on_time(session, rules):
        estimate += session.estimate - session.accuracy_ability  # what the bound leaves of time's rise
    session.estimate, session.estimate_error = estimate, error


@kernel
def guard_against_rushing(session: Record, rules: Record, cut_count: int, fewest: int) -> None:
    """If low stakes have left out too many rapid guesses, treat their items as not reached.

    With fewer than `fewest` other answers there is no score, which would be little but the prior's mean.
    `cut_count` is the rules' own, or 0 for a scale that the cuts do not apply to.
    """
    if not session.left_out or isnan(session.estimate):
        return
    counted = session.scored - session.left_out
    if counted and not too_many_guesses(session.left_out, session.scored):
        return
    if counted < max(fewest, 1):
        session.estimate, session.estimate_error = nan, nan
        mark_cut_short(session)
    else:
        _hold_under_cuts(session, rules, cut_count, session.left_out / session.scored, session.estimate)


@kernel
def guard_against_quitting(session: Record, rules: Record, cut_count: int) -> None:
    """If the clock ended the test, take away what running it out could gain: a lucky pass, and the prior's pull."""
    if session.shortfall == OUT_OF_TIME and not isnan(session.estimate):
        not_reached = max(1.0 - session.scored / rules.max_items, 0.0)
        _hold_under_cuts(session, rules, cut_count, not_reached, _without_extra_pull(session, rules))


@kernel
def guard_session(session: Record, rules: Record, cut_count: int) -> None:
    """Both guards, for a whole session. Only a test with cut scores asks for its minimum of answers."""
    guard_against_rushing(session, rules, cut_count, rules.fewest_out_of_items if rules.cut_count else 1)
    guard_against_quitting(session, rules, cut_count)


@kernel
def mark_cut_short(session: Record) -> None:
    """Say why a score or a pass is withheld, unless the verdict already blames the guesses that were left out."""
    if not (session.left_out and session.validity == RAPID_GUESSING):
        session.validity = CUT_SHORT


@kernel
def _hold_under_cuts(session: Record, rules: Record, cut_count: int, not_reached: float, wanted: float) -> None:
    """Make `wanted` the estimate, but above each cut that the present one reaches clearly, and just under any other.

    A cut is reached clearly if it is with the config's confidence, or by more than the share of items that were
    `not_reached` could well have undone (stochastic curtailment).
    """
    margin = session.estimate_error * min(rules.critical_value, _CURTAILMENT * sqrt(not_reached))
    highest, lowest = inf, -inf
    for cut in rules.cut_scores[:cut_count]:
        if session.estimate - cut >= margin:
            lowest = max(lowest, cut)
        elif session.estimate >= cut:
            highest = min(highest, cut - _JUST_UNDER * session.estimate_error)
            mark_cut_short(session)
    session.estimate = min(max(wanted, lowest), highest)


@kernel
def _without_extra_pull(session: Record, rules: Record) -> float:
    """The estimate, lowered until the prior raises it no more than it would have on a whole test."""
    if not rules.uses_prior or session.estimate >= session.prior_mean:
        return float(session.estimate)
    # Precisions are in units of the prior's.
    information = max((session.prior_sd / session.estimate_error) ** 2 - 1.0, _LEAST_INFORMATION)
    whole = information * rules.max_items / max(session.scored, 1)
    if rules.standard_error > 0.0:
        whole = min(whole, (session.prior_sd / rules.standard_error) ** 2 - 1.0)
    whole = max(whole, information)
    stretch = (1.0 + 1.0 / information) / (1.0 + 1.0 / whole)
    return float(session.prior_mean + stretch * (session.estimate - session.prior_mean))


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
