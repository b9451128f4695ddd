"""When a flag by the rivals of `validity` is no verdict on the examinee.

The rivals compare a session's times with the SRT model's. Where that is not how honest people use the clock, a flag
still keeps the times out of the score, but the session is not blamed and may calibrate items.
"""

from tempocat.bank.ability.pace import is_judged
from tempocat.bank.models import scored_on_time
from tempocat.compiled import Records, kernel
from tempocat.engine.cat.timing.slowness import is_merely_slow
from tempocat.engine.cat.validity import RAPID_GUESSING, STALLING, is_timed


@kernel
def is_excused(flag: int, items: Records, responses: Records, accuracy_ability: float) -> bool:
    """Whether the validity code that `judge` gave these scored `RESPONSE` rows should not be reported.

    Stalling needs something to gain, and more than a slow pace. Items that have log-normal times have a better
    judge of rapid guesses in those, than in a share of their limit.
    """
    if flag == STALLING:
        return not _time_has_weight(items, responses) or is_merely_slow(items, responses, accuracy_ability)
    return flag == RAPID_GUESSING and _most_have_own_times(items, responses)


@kernel
def _time_has_weight(items: Records, responses: Records) -> bool:
    weighed = 0
    for response in responses:
        weighed += scored_on_time(items[response.item]) and items[response.item].time_slope != 0.0
    return weighed > 0


@kernel
def _most_have_own_times(items: Records, responses: Records) -> bool:
    timed = judged = 0
    for response in responses:
        item = items[response.item]
        timed += is_timed(item, response)
        judged += is_timed(item, response) and is_judged(item, response.seconds)
    return 2 * judged > timed
