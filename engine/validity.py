"""Whether a finished session can be scored on time.

Each way of gaming the clock is written down as a *rival* to the model: it says that a share of the right answers and
a share of the misses fall in a narrow window at one end of the time limit, and that the rest follow the model. A
session is flagged when some rival makes its times `_DECISIVE` times as likely as the model does.

The comparison is conditional on the answers, so neither ability nor the order of selection counts against anyone. It
reads scored responses only, so leaving flagged sessions out does not select on what they did with pretest items.
"""

from enum import StrEnum
from math import nan

from tempocat.bank.credits import best_category
from tempocat.bank.models import SKIP, probability, scored_on_time, time_factor
from tempocat.bank.special import tilted_density
from tempocat.compiled import Record, Records, kernel


class Validity(StrEnum):
    VALID = "valid"
    NO_ANSWERS = "no_answers"
    RAPID_GUESSING = "rapid_guessing"
    STALLING = "stalling"
    PROVISIONAL = "provisional"
    """The bank is not calibrated yet. `judge` never returns it."""
    FEW_ANSWERS = "few_answers"
    INCOMPLETE = "incomplete"
    """The session is still open, has expired or was ended early. `judge` never returns it."""


VALIDITIES = tuple(Validity)
"""Indexed by the codes that the kernels use."""
VALID, NO_ANSWERS, RAPID_GUESSING, STALLING, PROVISIONAL, FEW_ANSWERS, INCOMPLETE = range(len(Validity))

_DECISIVE = 1000.0
_WINDOWS = tuple(0.25 / 1.5**step for step in range(9))  # shares of the limit, down to 1%
_GLANCE = 4.0  # seconds: the widest window for "at once", unless that is over a quarter or under a tenth of the limit
_ORDINARY_TIMEOUTS = 0.15  # the share of items on which an honest examinee may run out of time
_NEARLY_ALL = 0.98
# An able examinee has only two or three misses to show, so the rivals that rest on misses get most of the false
# alarms allowed. They start ahead by this factor if time raised the score.
_HEAD_START = 16.0
# The shares of misses and of right answers that come late, and the head start.
_STALLERS = (
    (_NEARLY_ALL, 0.0, _HEAD_START),  # waits, and misses
    (_NEARLY_ALL, 0.2, _HEAD_START / 2),  # waits, and guesses
    (_NEARLY_ALL, _NEARLY_ALL, 1.0),  # waits on every item
    (0.5, 0.2, 1.0),  # waits on the items that look hard
)


@kernel
def judge(items: Records, responses: Records, ability: float, accuracy_alone: float) -> int:
    """The validity code of a session, from its scored `RESPONSE` rows and its posterior means with and without time."""
    answered = right = timed = 0
    for response in responses:
        item = items[response.item]
        answered += not _expired(item, response)
        right += response.answer == best_category(item)
        timed += _timed(item, response)
    if not answered:
        return NO_ANSWERS
    if 4 * answered < len(responses):
        return FEW_ANSWERS
    gained = ability > accuracy_alone
    if timed and _guesses(items, responses, ability, timed, right == len(responses)):
        return RAPID_GUESSING
    if timed and _stalls(items, responses, ability, gained):
        return STALLING
    if answered < len(responses) and _lets_misses_expire(items, responses, ability, gained):
        return STALLING
    return VALID


@kernel
def reported_ability(validity: int, with_time: float, accuracy_alone: float) -> float:
    """The estimate that a verdict lets stand. NaN is no score."""
    if validity in (NO_ANSWERS, INCOMPLETE):
        return nan
    return with_time if validity == VALID else accuracy_alone


@kernel
def _guesses(items: Records, responses: Records, ability: float, timed: int, faultless: bool) -> bool:
    # Quick and always right is how the ablest look, so only the narrow windows count against them.
    for step in range(2 if faultless else 0, len(_WINDOWS)):
        inside = 0
        for response in responses:
            item = items[response.item]
            inside += _timed(item, response) & (1.0 - _residual(item, response) <= _early(item, _WINDOWS[step]))
        if 2 * inside < timed:
            break
        if _odds(items, responses, ability, True, _WINDOWS[step], _NEARLY_ALL, _NEARLY_ALL) > _DECISIVE:
            return True
    return False


@kernel
def _stalls(items: Records, responses: Records, ability: float, gained: bool) -> bool:
    for window in _WINDOWS:
        misses = inside = 0
        for response in responses:
            item = items[response.item]
            missed = _timed(item, response) & (response.answer != best_category(item))
            misses += missed
            inside += missed & (_residual(item, response) <= window)
        if 5 * inside < 2 * misses:  # fewer than any rival expects, which is where most sessions end
            break
        for late_misses, late_right, head_start in _STALLERS:
            if inside < 0.7 * late_misses * misses:
                continue
            odds = _odds(items, responses, ability, False, window, late_misses, late_right)
            if odds * (head_start if gained else 1.0) > _DECISIVE:
                return True
    return False


@kernel
def _lets_misses_expire(items: Records, responses: Records, ability: float, gained: bool) -> bool:
    """The model has no timeouts, so this rival meets an honest examinee who has an ordinary share of them.

    Time never raises the score of someone who ran out the clock and handed in no miss, however short the test.
    """
    odds, timed_out, missed = _HEAD_START if gained else 1.0, False, False
    for response in responses:
        item = items[response.item]
        if not scored_on_time(item):
            continue
        if _expired(item, response):
            wrong = (1.0 - _ORDINARY_TIMEOUTS) * (1.0 - probability(item, best_category(item), ability))
            odds *= _NEARLY_ALL * (_ORDINARY_TIMEOUTS + wrong) / _ORDINARY_TIMEOUTS
            timed_out |= response.seconds >= item.time_limit
        elif response.answer != best_category(item):
            odds, missed = odds * (1.0 - _NEARLY_ALL), True
    return odds > _DECISIVE or (gained and timed_out and not missed)


@kernel
def _odds(
    items: Records, responses: Records, ability: float, early: bool, window: float, of_misses: float, of_right: float
) -> float:
    """How much likelier the times are than under the model, if these shares of the answers fall in the window."""
    odds = 1.0
    for response in responses:
        item = items[response.item]
        if not _timed(item, response):
            continue
        share = of_right if response.answer == best_category(item) else of_misses
        residual, width = _residual(item, response), _early(item, window) if early else window
        ratio = 1.0 - share
        if (1.0 - residual if early else residual) <= width:
            u, credit = time_factor(item, response.answer, residual)
            density = tilted_density(credit * (item.time_slope * ability + item.time_intercept), u)
            ratio += share / (width * max(density, 1e-12))
        odds *= ratio
    return odds


@kernel
def _expired(item: Record, response: Record) -> bool:
    return bool((response.answer == SKIP) | (response.seconds >= item.time_limit))


@kernel
def _timed(item: Record, response: Record) -> bool:
    return bool(scored_on_time(item) & (response.seconds > 0.0) & (not _expired(item, response)))


@kernel
def _residual(item: Record, response: Record) -> float:
    """Unlike the residual that is scored, this takes an answer inside the non-decision time for an instant one."""
    return float(min((item.time_limit - response.seconds) / (item.time_limit - item.non_decision_time), 1.0))


@kernel
def _early(item: Record, window: float) -> float:
    return float(window * min(max(_GLANCE / item.time_limit, 0.1) / _WINDOWS[0], 1.0))
