"""How long an item will take, and fitting a test that has a total time to the examinee's own pace.

The time that is left, shared among the items still to come, gives a *budget* for the next item. An item that is
expected to take longer loses value, so a slow examinee gets shorter items, and anyone with time to spare the best.
"""

from math import exp, inf, isnan, sqrt

from tempocat.bank.models import expected_seconds
from tempocat.bank.models.lognormal import has_times, mean_seconds, speed
from tempocat.compiled import Record, inline_kernel, kernel

_CAUTION = 0.5  # SDs of the examinee's speed by which they are taken to be slower than they seem
_RESERVE = 1.0  # items' worth of time that is kept for bad luck
_HOPELESS = 0.3  # of the usual time: with a smaller budget the test cannot be finished


@inline_kernel
def item_seconds(item: Record, ability: float, rules: Record) -> float:
    """The time that an item is expected to take at the usual speed."""
    if has_times(item.times):
        return float(min(mean_seconds(item.times, ability), item.time_limit))
    seconds = expected_seconds(item, ability)
    if not isnan(seconds):
        return seconds
    if rules.has_times or item.time_limit == inf:
        return float(min(rules.usual_seconds, item.time_limit))
    return float(item.time_limit / 2)


@inline_kernel
def set_budget(session: Record, rules: Record) -> None:
    """Set the seconds, at the usual speed, that the session can afford for its next item. 0 is any."""
    session.budget = _budget(session, rules) if rules.is_paced and session.timed else 0.0


@inline_kernel
def affordability(session: Record, item: Record, ability: float, rules: Record) -> float:
    """What multiplies an item's value: 1 if it is within the budget, and less the further it is over."""
    if session.budget == 0.0:
        return 1.0
    share = min(session.budget / item_seconds(item, ability, rules), 1.0)
    if session.budget < _HOPELESS * rules.usual_seconds:  # then the most information a second is best
        return float(share)
    return float(share * share)


@kernel
def _budget(session: Record, rules: Record) -> float:
    to_come = float(rules.max_items - session.scored)
    gained = session.standard_error**-2 - session.prior_sd**-2
    if rules.standard_error > 0.0 and gained > 0.0:  # precision may end the test sooner
        lacking = rules.standard_error**-2 - session.standard_error**-2
        to_come = min(to_come, max(session.scored * lacking / gained, rules.shortest - session.scored, 1.0))
    if rules.seeded and rules.has_pretests:
        to_come += rules.per_session - session.pretested
    pace = session.pace
    cautious_speed = speed(pace, session.ability) - _CAUTION / sqrt(pace.speed_precision + 1.0)
    seconds_left = max(rules.max_seconds - session.elapsed, 1e-9)
    return float(seconds_left * exp(rules.speed_sd * cautious_speed) / (to_come + _RESERVE))
