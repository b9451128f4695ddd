"""When a flag by the rivals of `validity` is no verdict on the examinee.

The rivals compare a session's times with the SRT model's. Where that is not how honest people use the clock, a flag
still keeps the times out of the score, but the session is not blamed and may calibrate items.
"""

from tempocat.bank.ability.pace import is_judged
from tempocat.bank.ability.time_windows import GLANCE, is_timed
from tempocat.bank.models import scored_on_time
from tempocat.compiled import Records, kernel
from tempocat.engine.cat.timing.slowness import is_merely_slow
from tempocat.engine.cat.validity import RAPID_GUESSING, STALLING

_AT_A_GLANCE, _UNDER_OWN_TIMES = 0.8, 0.9  # shares of the answers


@kernel
def is_excused(flag: int, items: Records, responses: Records, accuracy_ability: float, time_counts: bool) -> bool:
    """Whether the validity code that `judge` gave these scored `RESPONSE` rows should not be reported.

    Stalling needs something to gain, and more than a slow pace. Items that have log-normal times have a better
    judge of rapid guesses in those, than in a share of their limit. And until `time_counts`, nothing shows that
    people need much of a long limit, so only answers at a glance are guesses.
    """
    if flag == STALLING:
        return not _time_has_weight(items, responses) or is_merely_slow(items, responses, accuracy_ability)
    if flag != RAPID_GUESSING:
        return False
    if has_own_times(items, responses):
        return not _came_before_own_times(items, responses)
    return not (time_counts or _came_at_a_glance(items, responses))


@kernel
def has_own_times(items: Records, responses: Records) -> bool:
    """Whether most of the answers that are scored on time are to items with log-normal times too."""
    timed = judged = 0
    for response in responses:
        if is_timed(items[response.item], response):
            timed += 1
            judged += is_judged(items[response.item], response.seconds)
    return 2 * judged > timed


@kernel
def _came_before_own_times(items: Records, responses: Records) -> bool:
    """Whether the answers were all but always quick enough to be guesses, which passes for a pace when it is steady."""
    quick = 0
    for response in responses:
        quick += response.seconds < items[response.item].times.rapid_seconds
    return quick >= _UNDER_OWN_TIMES * len(responses)


@kernel
def _came_at_a_glance(items: Records, responses: Records) -> bool:
    timed = quick = 0
    for response in responses:
        if is_timed(items[response.item], response):
            timed += 1
            quick += response.seconds - items[response.item].non_decision_time <= GLANCE
    return quick >= _AT_A_GLANCE * timed


@kernel
def _time_has_weight(items: Records, responses: Records) -> bool:
    weighed = 0
    for response in responses:
        weighed += scored_on_time(items[response.item]) and items[response.item].time_slope != 0.0
    return weighed > 0
