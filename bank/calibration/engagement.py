"""Which examinees were not really answering, and so must not calibrate items. No response time is needed.

Someone who clicks at random, gives up part-way or skips much of a test scores low, and also misses the easiest items.
A few such people make a flat item seem to measure ability, and make every sound one look harder.

Each is a rival to the model: from some item on, the answers are right by luck alone. The share of examinees whom the
rivals explain is learnt as a mixture weight, so that where everyone answers in earnest hardly anyone is left out.
"""

from math import lgamma, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.ability.normal_belief import forecast_and_update
from tempocat.bank.calibration.online.clickers import CLICKER_SHARE, SHARE_COUNT
from tempocat.bank.models import probability
from tempocat.compiled import Flags, Floats, Ints, Record, Records, compiled, kernel, predicate

ENGAGEMENT = np.dtype(
    [
        ("sessions", np.int64),
        ("disengaged", np.float64),  # the share of sessions that the rivals explain
        ("omitted", np.float64),  # the mean share of a session's scored items that are skipped or timed out
        ("clickers", CLICKER_SHARE, (SHARE_COUNT,)),
    ]
)
"""What a live test has learnt of its examinees."""

CLICKING_LUCK = 0.25
"""The chance that a click at random is right."""
_LUCKS = np.array([0.02, CLICKING_LUCK, 0.5])  # the chance of a right answer: giving up, four options, and two
_FROM_THE_START = 0.5  # the prior chance that someone who is disengaged was so from the first item
_FEWEST, _MOST = 0.003, 0.15  # shares of the examinees; more would be a bank that misfits
_DOUBT = 0.1  # the posterior odds of disengagement at which a session is left out
_SLIPS = 0.02  # the least chance of any answer, under estimates that may still be far off
_FREE_OMISSIONS = 2.0  # beyond twice the usual number
_PRIOR_WORTH, _MEMORY = 20, 500  # sessions
_PERSONS_AT_ONCE = 8  # they take turns, so that the processor need not wait for each one's last update
DECISIVE = 10.0
"""The log likelihood that a rival must add to a finished sample's."""


def all_engaged() -> Records:
    """One `ENGAGEMENT` row, before any session."""
    engagement = np.zeros(1, ENGAGEMENT)
    engagement["disengaged"] = 0.02
    return engagement


@compiled
def earnest_forecasts(items: Records, item: Ints, category: Ints, starts: Ints, means: Floats, sds: Floats) -> Floats:
    """The chance of each answer from someone who is in earnest.

    Person p gave the responses `starts[p]:starts[p + 1]`, in that order, and has a normal prior of this mean and SD.
    The model forecasts each answer from those before it, by a normal approximation of the posterior.
    """
    forecasts = np.empty(len(item))
    means, sds = means.copy(), sds.copy()
    for first in range(0, len(means), _PERSONS_AT_ONCE):
        end = min(first + _PERSONS_AT_ONCE, len(means))
        longest = 0
        for person in range(first, end):
            longest = max(longest, starts[person + 1] - starts[person])
        for position in range(longest):
            for person in range(first, end):
                response = starts[person] + position
                if response < starts[person + 1]:
                    forecasts[response], means[person], sds[person] = forecast_and_update(
                        items[item[response]], category[response], means[person], sds[person]
                    )
    return forecasts


@compiled
def odds_against_forecasts(
    items: Records, item: NDArray[np.integer], category: NDArray[np.integer], starts: Ints, forecasts: Floats
) -> Floats:
    """For each person, how much likelier their answers are if they stopped answering at some point than if not."""
    odds = np.ones(len(starts) - 1)
    rivals = np.empty(len(_LUCKS))
    for person in range(len(odds)):
        first, count = starts[person], starts[person + 1] - starts[person]
        rivals[:] = 0.0
        for position in range(count):
            row, answer = items[item[first + position]], category[first + position]
            stops_here = (1.0 - _FROM_THE_START) / count + _FROM_THE_START * (position == 0)
            for rival in range(len(_LUCKS)):
                ratio = by_luck(row, answer, _LUCKS[rival]) / forecasts[first + position]
                rivals[rival] = min((rivals[rival] + stops_here) * ratio, 1e100)
        if count:
            odds[person] = rivals.mean()
    return odds


@kernel
def clicking_odds(items: Records, item: Ints, category: Ints, forecasts: Floats) -> float:
    """How much likelier one person's answers are if they clicked at random throughout than if they were in earnest."""
    odds = 1.0
    for position in range(len(item)):
        odds = min(
            odds * by_luck(items[item[position]], category[position], CLICKING_LUCK) / forecasts[position], 1e100
        )
    return odds


@compiled
def skipping_log_odds(items: Records, item: Ints, category: Ints, skipped: Flags, mean: float, sd: float) -> float:
    """How much likelier one person's responses are if they skip at random than if they skip only what they would miss.

    Either way their rate of skipping is their own, with a uniform prior.
    """
    log_odds = 0.0
    misses = skips = 0
    answered_mean, answered_sd = mean, sd
    for position in range(len(item)):
        row, answer = items[item[position]], category[position]
        forecast, mean, sd = forecast_and_update(row, answer, mean, sd)
        log_odds -= log(forecast)
        misses += answer == 0
        if skipped[position]:
            skips += 1
        else:
            forecast, answered_mean, answered_sd = forecast_and_update(row, answer, answered_mean, answered_sd)
            log_odds += log(forecast)
    among_all = lgamma(len(item) - skips + 1) - lgamma(len(item) + 2)
    among_misses = lgamma(max(misses - skips, 0) + 1) - lgamma(misses + 2)
    return log_odds + among_all - among_misses


@predicate
def omits_much(omitted: Any, items: Any, usual_share: float) -> Any:
    """Whether so many omissions among so many items are far more than the usual share."""
    return omitted > 2.0 * usual_share * items + _FREE_OMISSIONS


@kernel
def clicking_ratio(item: Record, category: int, ability: float) -> float:
    """How much likelier an answer is as a click at random than from someone of this ability."""
    return by_luck(item, category, CLICKING_LUCK) / max(probability(item, category, ability), _SLIPS)


@kernel
def by_luck(item: Record, category: int, luck: float) -> float:
    """The chance of an answer from someone who is not trying.

    Among more than two categories it is even, since a run of lowest answers is usual on a questionnaire.
    """
    if item.categories > 2:
        return float(1.0 / item.categories)
    return float(luck if category else 1.0 - luck)


@kernel
def screen_sessions(
    engagement: Records, odds: Floats, omitted: Ints, scored: Ints, usable: Flags, doubts: Floats
) -> None:
    """Mark as not `usable` the sessions that were disengaged or omitted far more than is usual, and learn from all.

    The `odds` of all rivals and the counts are of scored responses alone, so the choice does not select on pretest
    answers. `doubts` gets each one's chance of not having been in earnest: 1 if it omitted much or was not usable.
    """
    known = engagement[0]
    for number in range(len(odds)):
        doubts[number] = 1.0
        if not usable[number]:
            continue
        posterior_odds = odds[number] * _prior_odds(known)
        omits = omits_much(omitted[number], scored[number], known.omitted)
        usable[number] = posterior_odds < _DOUBT and not omits
        chance = posterior_odds / (1.0 + posterior_odds)
        doubts[number] = 1.0 if omits else chance
        known.sessions += 1
        rate = 1.0 / min(known.sessions + _PRIOR_WORTH, _MEMORY)
        known.disengaged += rate * (chance - known.disengaged)
        known.omitted += rate * (omitted[number] / max(scored[number], 1) - known.omitted)


@kernel
def _prior_odds(known: Record) -> float:
    share = min(max(known.disengaged, _FEWEST), _MOST)
    return float(share / (1.0 - share))


def disengaged_persons(odds: Floats) -> Flags:
    """Those to leave out of a finished sample: nobody, unless the sample as a whole shows that some were disengaged."""
    shares = np.geomspace(_FEWEST, _MOST, 12)
    gains = [np.log1p(share * (odds - 1.0)).sum() for share in shares]
    share = shares[np.argmax(gains)]
    return np.asarray((odds * share / (1.0 - share) > 1.0) & (max(gains) > DECISIVE))
