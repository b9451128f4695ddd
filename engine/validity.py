"""Whether a finished session can be scored on time.

Each way of gaming the clock is written down as a *rival* to the model: it says that a share of the right answers and
a share of the misses fall in a narrow window at one end of the time limit, and that the rest follow the model. A
session is flagged when some rival makes its times `_DECISIVE` times as likely as the model does.

The comparison is conditional on the answers, so neither ability nor the order of selection counts against anyone. It
reads scored responses only, so leaving flagged sessions out does not select on what they did with pretest items.
"""

from enum import StrEnum

import numpy as np

from tempocat.bank.models import SKIP, WEIGHTED, probability, scored_on_time, time_factor
from tempocat.bank.special import tilted_density
from tempocat.compiled import Record, Records, compiled, kernel


class Validity(StrEnum):
    VALID = "valid"
    NO_ANSWERS = "no_answers"
    RAPID_GUESSING = "rapid_guessing"
    STALLING = "stalling"
    PROVISIONAL = "provisional"


VALIDITIES = tuple(Validity)
"""Indexed by the codes that the kernels use."""
VALID, NO_ANSWERS, RAPID_GUESSING, STALLING, PROVISIONAL = range(len(Validity))

_DECISIVE = 1000.0
_WINDOWS = 0.25 / 1.5 ** np.arange(8)  # shares of the limit, down to 1.5%
_LONGEST_GLANCE = 24.0  # seconds; a longer limit does not widen what counts as "at once"
_ORDINARY_TIMEOUTS = 0.15  # the share of items on which an honest examinee may run out of time
_NEARLY_ALL = 0.98
# The shares of misses and of right answers that come late, and a head start for when time raised the score. An able
# examinee has only two or three misses to show, so the rivals that rest on them get most of the false alarms allowed.
_STALLERS = (
    (_NEARLY_ALL, 0.0, 8.0),  # waits, and misses
    (_NEARLY_ALL, 0.2, 8.0),  # waits, and guesses
    (_NEARLY_ALL, _NEARLY_ALL, 1.0),  # waits on every item
    (0.5, 0.2, 1.0),  # waits on the items that look hard
)
_LATE_WINDOW = np.tile(_WINDOWS, len(_STALLERS))
_LATE_MISSES, _LATE_RIGHT, _HEAD_START = np.repeat(np.transpose(_STALLERS), len(_WINDOWS), axis=1)


@compiled
def judge(items: Records, responses: Records, ability: float, accuracy_alone: float) -> int:
    """The validity code of a session, from its scored `RESPONSE` rows and its posterior means with and without time."""
    late = _HEAD_START.copy() if ability > accuracy_alone else np.ones(len(_HEAD_START))
    rapid, expired = np.ones(len(_WINDOWS)), 1.0
    answered = right = 0
    for response in responses:
        item, answer, seconds = items[response.item], response.answer, response.seconds
        if answer == SKIP or seconds >= item.time_limit:
            if scored_on_time(item):
                expired *= _odds(_NEARLY_ALL, True, 1.0 / _timeouts_among_misses(item, ability))
            continue
        answered += 1
        correct = answer == _best_answer(item)
        right += correct
        if not scored_on_time(item) or not seconds > 0.0:
            continue
        span = item.time_limit - item.non_decision_time
        residual = min((item.time_limit - seconds) / span, 1.0)
        surprise = 1.0 / _time_density(item, answer, residual, ability)
        for rival in range(len(late)):
            share, window = _LATE_RIGHT[rival] if correct else _LATE_MISSES[rival], _LATE_WINDOW[rival]
            late[rival] *= _odds(share, residual <= window, surprise / window)
        for rival, window in enumerate(_WINDOWS):
            window *= min(_LONGEST_GLANCE / span, 1.0)
            rapid[rival] *= _odds(_NEARLY_ALL, 1.0 - residual <= window, surprise / window)
        if not correct:
            expired *= 1.0 - _NEARLY_ALL
    if not answered:
        return NO_ANSWERS
    # Fast and always right, or fast and always wrong, is what the model expects of someone far outside the bank.
    if 0 < right < answered and rapid.max() > _DECISIVE:
        return RAPID_GUESSING
    return STALLING if max(late.max(), expired) > _DECISIVE else VALID


@kernel
def reported_ability(validity: int, with_time: float, accuracy_alone: float) -> float:
    """The estimate that a verdict lets stand. NaN is no score."""
    if validity == NO_ANSWERS:
        return np.nan
    return with_time if validity == VALID else accuracy_alone


@kernel
def _odds(share: float, in_window: bool, density_ratio: float) -> float:
    """One response's likelihood under a rival over its likelihood under the model."""
    return 1.0 - share + (share * density_ratio if in_window else 0.0)


@kernel
def _best_answer(item: Record) -> int:
    best = item.categories - 1
    if item.model == WEIGHTED:
        for category in range(item.categories):
            if item.levels[category] > item.levels[best]:
                best = category
    return int(best)


@kernel
def _time_density(item: Record, answer: int, residual: float, ability: float) -> float:
    u, credit = time_factor(item, answer, residual)
    return max(tilted_density(credit * (item.time_slope * ability + item.time_intercept), u), 1e-12)


@kernel
def _timeouts_among_misses(item: Record, ability: float) -> float:
    """The chance that an honest examinee's miss is a timeout. On an easy item, little else explains a miss."""
    wrong = (1.0 - _ORDINARY_TIMEOUTS) * (1.0 - probability(item, _best_answer(item), ability))
    return _ORDINARY_TIMEOUTS / (_ORDINARY_TIMEOUTS + wrong)
