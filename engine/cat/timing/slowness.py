"""Telling an examinee who is slow on every item from one who stalls.

Both hand in late misses, and neither's times are scored. But a staller misses at one set moment and hands in known
answers at the usual time. Only a staller gets the verdict.
"""

from math import sqrt

from tempocat.bank.ability.time_windows import is_timed, share_left
from tempocat.bank.models import best_category, scored_on_time
from tempocat.bank.models.times import residual_distribution
from tempocat.compiled import Records, kernel

# Misses look deliberate if this share of them leaves less than this share of the limit.
_MOST, _LAST_MOMENT = 0.8, 0.1
_LATE_MISSES, _LAST_QUARTER = 0.95, 0.25
_SURELY_SLOW = 2.3  # standard errors by which the right answers must then come late
_SET_MOMENT = 0.07  # an SD of the share of the limit that is left, under which misses are timed by the clock
_ENOUGH = 6  # misses, to show that


@kernel
def is_merely_slow(items: Records, responses: Records, ability: float) -> bool:
    """Whether a slow pace explains the late misses among these scored `RESPONSE` rows, for this ability."""
    handed_in = misses = at_last_moment = in_last_quarter = 0
    delay = variance = left = squares = 0.0
    for response in responses:
        item = items[response.item]
        if not scored_on_time(item):
            continue
        share = share_left(item, response) if is_timed(item, response) else 0.0
        if response.category != best_category(item):
            misses += 1
            at_last_moment += share < _LAST_MOMENT
            in_last_quarter += share < _LAST_QUARTER
            handed_in += is_timed(item, response)
            left += share
            squares += share * share
        elif share >= _LAST_MOMENT:  # a later one may be a staller's lucky guess
            usual = residual_distribution(item, response.category, share, ability)
            delay += usual.mean + _LAST_MOMENT / 2 - share
            variance += usual.variance
    if handed_in >= _ENOUGH and squares / handed_in - (left / handed_in) ** 2 < _SET_MOMENT**2:
        return False
    deliberate = at_last_moment >= _MOST * misses or in_last_quarter >= _LATE_MISSES * misses
    return not deliberate or delay > _SURELY_SLOW * sqrt(variance)
