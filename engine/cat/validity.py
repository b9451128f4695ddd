"""Whether a finished session can be scored on time.

Each way of gaming the clock is written down as a *rival* to the model: it says that a share of the right answers and
a share of the misses fall in a narrow window at one end of the time limit, and that the rest follow the model. A
session is flagged when some rival makes its times `DECISIVE` times as likely as the model does.

With one exception the comparison is conditional on the answers, so that ability counts against nobody. It
reads scored responses only, so leaving flagged sessions out does not select on what they did with pretest items.
"""

from enum import StrEnum
from math import log

from tempocat.bank.ability.time_windows import (
    NEARLY_ALL,
    WINDOWS,
    early_width,
    has_expired,
    is_early,
    is_timed,
    share_left,
)
from tempocat.bank.models import best_category, log_likelihood, probability, scored_on_time, time_density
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
    CUT_SHORT = "cut_short"
    """The clock or the bank ended the test too soon for a score, or for a pass. `judge` never returns it."""
    STRAIGHT_LINING = "straight_lining"
    """One option throughout, on items that are keyed in both directions. `judge` never returns it."""


VALIDITIES = tuple(Validity)
"""Indexed by the codes that the kernels use."""
VALID, NO_ANSWERS, RAPID_GUESSING, STALLING, PROVISIONAL, FEW_ANSWERS, INCOMPLETE, CUT_SHORT = range(8)
STRAIGHT_LINING = VALIDITIES.index(Validity.STRAIGHT_LINING)

DECISIVE = 1000.0
_ORDINARY_TIMEOUTS = 0.15  # the share of items on which an honest examinee may run out of time
# An able examinee has only two or three misses to show, so the rivals that rest on misses get most of the false
# alarms allowed. They start ahead by this factor if time raised the score.
_HEAD_START = 16.0
# The shares of misses and of right answers that come late, and the head start.
_STALLERS = (
    (NEARLY_ALL, 0.0, _HEAD_START),  # waits, and misses
    (NEARLY_ALL, 0.2, _HEAD_START / 2),  # waits, and guesses
    (NEARLY_ALL, NEARLY_ALL, 1.0),  # waits on every item
    (0.5, 0.2, 1.0),  # waits on the items that look hard
)
_LIFT = 0.1  # logits of the steepest item
_LUCK, _FEWEST_GUESSES = 0.25, 8
_GUESSING_ODDS = 8.0  # few honest sessions reach even these odds, as an adaptive test has them right half the time
_LATE = 0.45  # a miss with less of the limit left is late
# Selection cannot wait for a verdict, so it watches a cumulative sum of how far misses' residuals are under `_LATE`.
_SUSPICIOUS = 0.75  # two misses in the last 7% of the limit are enough
# A second sum is of how far they are under `_QUICK`, less so much for each right answer. It rises for one who guesses.
_QUICK, _RIGHT_ANSWER = 0.8, 0.4
_SUSPICIOUS_AN_ITEM = 0.04  # a short test acts on that sum sooner, since a lucky guess weighs more in it


@kernel
def judge(items: Records, responses: Records, ability: float, accuracy_alone: float) -> int:
    """The validity code of a session, from its scored `RESPONSE` rows and its posterior means with and without time."""
    answered = right = timed = 0
    steepest = 0.0
    for response in responses:
        item = items[response.item]
        answered += not has_expired(item, response)
        right += response.answer == best_category(item)
        timed += is_timed(item, response)
        steepest = max(steepest, item.discrimination)
    if not answered:
        return NO_ANSWERS
    if 4 * answered < len(responses):
        return FEW_ANSWERS
    gained = ability > accuracy_alone
    if timed and _guesses(items, responses, ability, timed, right == len(responses)):
        return RAPID_GUESSING
    if timed and _stalls(items, responses, ability, gained):
        return STALLING
    # This rival also fits weak, honest people, so it counts only where time has made a difference.
    lifted = timed > 0 and (ability - accuracy_alone) * steepest > _LIFT
    if lifted and _guesses_slowly(items, responses, ability):
        return STALLING
    if answered < len(responses) and _lets_misses_expire(items, responses, ability, gained):
        return STALLING
    return VALID


@kernel
def watch_for_stalling(session: Record, item: Record, response: Record, rules: Record) -> None:
    """Take in a scored response, and set whether the misses so far are late enough to keep times out of selection.

    Late misses cost little, so they would lead to hard items, on which a lucky guess counts for much on accuracy too.
    """
    if is_timed(item, response):
        if response.answer == best_category(item):
            session.guessing = max(session.guessing - _RIGHT_ANSWER, 0.0)
        else:
            session.lateness = max(session.lateness + _LATE - share_left(item, response), 0.0)
            session.guessing = max(session.guessing + _QUICK - share_left(item, response), 0.0)
    elif scored_on_time(item) and has_expired(item, response):
        session.lateness += _LATE
    too_much_guessing = session.guessing > min(_SUSPICIOUS, _SUSPICIOUS_AN_ITEM * rules.max_items)
    session.stalling = session.has_times and (session.lateness > _SUSPICIOUS or too_much_guessing)


@kernel
def _guesses(items: Records, responses: Records, ability: float, timed: int, faultless: bool) -> bool:
    # Quick and always right is how the ablest look, so only the narrow windows count against them.
    for step in range(2 if faultless else 0, len(WINDOWS)):
        inside = 0
        for response in responses:
            item = items[response.item]
            inside += is_early(item, response, WINDOWS[step])
        if 2 * inside < timed:
            break
        if _odds(items, responses, ability, True, WINDOWS[step], NEARLY_ALL, NEARLY_ALL) > DECISIVE:
            return True
    return False


@kernel
def _stalls(items: Records, responses: Records, ability: float, gained: bool) -> bool:
    for window in WINDOWS:
        misses = inside = 0
        for response in responses:
            item = items[response.item]
            missed = is_timed(item, response) & (response.answer != best_category(item))
            misses += missed
            inside += missed & (share_left(item, response) <= window)
        if 5 * inside < 2 * misses:  # fewer than any rival expects, which is where most sessions end
            break
        for late_misses, late_right, head_start in _STALLERS:
            if inside < 0.7 * late_misses * misses:
                continue
            odds = _odds(items, responses, ability, False, window, late_misses, late_right)
            if odds * (head_start if gained else 1.0) > DECISIVE:
                return True
    return False


@kernel
def _guesses_slowly(items: Records, responses: Records, ability: float) -> bool:
    """This rival guesses among four options at any moment. It alone explains the answers as well as their times."""
    timed = right = 0
    for response in responses:
        item = items[response.item]
        timed += is_timed(item, response)
        right += is_timed(item, response) & (response.answer == best_category(item))
    if timed < _FEWEST_GUESSES or 2 * right >= timed:
        return False
    log_odds = 0.0
    for response in responses:
        item = items[response.item]
        if is_timed(item, response):
            chance = _LUCK if response.answer == best_category(item) else (1.0 - _LUCK) / (item.categories - 1)
            own = ability + response.offset
            log_odds += log(chance) - log_likelihood(item, response.answer, share_left(item, response), own)
    return log_odds > log(_GUESSING_ODDS)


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
        if has_expired(item, response):
            wrong = (1.0 - _ORDINARY_TIMEOUTS) * (
                1.0 - probability(item, best_category(item), ability + response.offset)
            )
            odds *= NEARLY_ALL * (_ORDINARY_TIMEOUTS + wrong) / _ORDINARY_TIMEOUTS
            timed_out |= response.seconds >= item.time_limit
        elif response.answer != best_category(item):
            odds, missed = odds * (1.0 - NEARLY_ALL), True
    return odds > DECISIVE or (gained and timed_out and not missed)


@kernel
def _odds(
    items: Records, responses: Records, ability: float, early: bool, window: float, of_misses: float, of_right: float
) -> float:
    """How much likelier the times are than under the model, if these shares of the answers fall in the window."""
    odds = 1.0
    for response in responses:
        item = items[response.item]
        if not is_timed(item, response):
            continue
        share = of_right if response.answer == best_category(item) else of_misses
        residual, width = share_left(item, response), early_width(item, window) if early else window
        ratio = 1.0 - share
        if (1.0 - residual if early else residual) <= width:
            ratio += share / (width * residual_density(item, response, ability))
        odds *= ratio
    return odds


@kernel
def residual_density(item: Record, response: Record, ability: float) -> float:
    """Of the residual under the model, given the answer."""
    return max(time_density(item, response.answer, share_left(item, response), ability + response.offset), 1e-12)
