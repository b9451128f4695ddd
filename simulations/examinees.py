"""Generated examinees, and how they answer."""

from math import cos, exp, isnan, log, pi, sqrt

import numpy as np

from tempocat.bank.models import SKIP, best_category, draw, evidence, turned
from tempocat.bank.models.lognormal import draw_seconds, has_times
from tempocat.bank.scales import MAX_SCALES
from tempocat.compiled import Floats, Record, Records, inline_kernel, kernel
from tempocat.engine.cat.draws import ANSWER, TIME, derive, uniform

BEHAVIOURS = ("model", "cautious", "guessing", "stalling", "lognormal", "leaked")
MODEL, CAUTIOUS, GUESSING, STALLING, LOGNORMAL, LEAKED = range(len(BEHAVIOURS))

EXAMINEE = np.dtype(
    [
        ("key", np.int64),  # stands for the person's id: the engine's draws for the session derive from it
        ("seed", np.int64),  # the examinee's own draws
        ("ability", np.float64),
        # With zeros in the rest, an examinee follows the model, stays to the end, and has the test to themselves.
        ("behaviour", np.int32),
        ("leaves_at", np.int32),  # walks out when this scored item, counted from 1, is next
        ("usual_seconds", np.float64),  # on an item whose model says nothing about time
        ("arrival", np.float64),  # seconds after the test opened
        ("leak", np.int64),  # with `leak_share`, says which items have leaked: the same ones for all who share it
        ("leak_share", np.float64),
        ("group", np.int64),  # a number that the simulation gives a name
        ("slowness", np.float64),  # multiplies every time, unless it is 0
        ("dif", np.float64),  # how much harder some items are for this examinee
        ("dif_share", np.float64),  # of the items; with `leak`, it says which
        ("offsets", np.float64, (MAX_SCALES,)),  # by scale: how far the ability on it lies above `ability`
    ]
)

_LUCK = 0.25  # a blind guess among four options, unless the item has its own lower asymptote
_LOG_SD = 0.5  # of log-normal times, whose median is a third of the limit


def examinees(abilities: Floats, generator: np.random.Generator, first: int = 0) -> Records:
    """`EXAMINEE` rows, numbered from `first`."""
    rows = np.zeros(len(abilities), EXAMINEE)
    rows["key"] = first + np.arange(len(rows))
    rows["ability"] = abilities
    rows["seed"] = generator.integers(2**63, size=len(rows))
    return rows


def set_abilities(rows: Records, abilities: Floats) -> None:
    """Give `EXAMINEE` rows an ability on each scale, from an array by examinee and scale. `ability` is their mean."""
    rows["ability"] = abilities.mean(axis=1)
    rows["offsets"][:, : abilities.shape[1]] = abilities - rows["ability"][:, None]


@kernel
def has_dif(examinee: Record, number: int) -> bool:
    """Whether the item of this number is among those that are harder for the examinee's group."""
    return bool(uniform(examinee.leak, TIME, number) < examinee.dif_share)


@inline_kernel
def answer(examinee: Record, item: Record, number: int, scale: int = 0) -> tuple[int, float, float]:
    """Draw an examinee's response to the item with these true parameters.

    Returns the answer, its seconds (NaN for none) and the seconds spent. The draw depends on the item's `number` and
    not on when it comes, so the arms of a study share it.
    """
    first, second = uniform(examinee.seed, ANSWER, number), uniform(examinee.seed, TIME, number)
    ability = examinee.ability + examinee.offsets[scale]
    if examinee.dif and has_dif(examinee, number):
        ability -= examinee.dif
    category, seconds = draw(item, ability, first, second)
    if has_times(item.times):
        seconds = _log_normal_seconds(examinee, item, number, category, scale)
    elif isnan(seconds) and examinee.usual_seconds:
        # Log-logistic with shape 4. It stays under any limit, since the item's model knows no timeouts.
        usual = min(examinee.usual_seconds, item.time_limit / 2)
        seconds = min(usual * sqrt(sqrt(second / (1.0 - second))), 0.99 * item.time_limit)
    if examinee.slowness:
        seconds *= examinee.slowness
    if examinee.behaviour != MODEL:
        category, seconds = _misbehave(examinee, item, number, category, seconds)
    return turned(item, category), seconds, 0.0 if isnan(seconds) else min(seconds, item.time_limit)


@kernel
def _log_normal_seconds(examinee: Record, item: Record, number: int, category: int, scale: int) -> float:
    """Only the lowest category can be a timeout, since the item's calibration counted timeouts as that."""
    own = derive(examinee.seed, TIME, -1)
    ability = examinee.ability + examinee.offsets[scale] + item.times.time_disturbance * _normal(own, -2)
    right = category == best_category(item)
    seconds = draw_seconds(item.times, right, ability, _normal(own, -1), _normal(own, number))
    return float(min(seconds, 0.99 * item.time_limit if category else item.time_limit))


@kernel
def _normal(seed: int, number: int) -> float:
    """A standard normal draw, by the method of Box and Muller."""
    return sqrt(-2 * log(uniform(seed, ANSWER, number))) * cos(2 * pi * uniform(seed, TIME, number))


@kernel
def _misbehave(examinee: Record, item: Record, number: int, category: int, seconds: float) -> tuple[int, float]:
    """The answer and time that a guesser or staller hands in, in place of those that the model gave."""
    seed = derive(examinee.seed, ANSWER, -1)
    first, second = uniform(seed, ANSWER, number), uniform(seed, TIME, number)
    limit = item.time_limit
    limited = item.time_limit < np.inf
    worst, best = evidence(item, SKIP, 0.0, False)[0], best_category(item)  # a skip earns least
    guess = best if first < (item.guessing or _LUCK) else worst
    moment = (0.02 + 0.06 * second) * min(limit, 30.0)
    if examinee.behaviour == CAUTIOUS:
        return category, (seconds + limit) / 2 if limited else 1.5 * seconds
    if examinee.behaviour == GUESSING:
        return guess, moment
    if examinee.behaviour == STALLING and limited and category != best:
        return guess, limit - moment
    if examinee.behaviour == LOGNORMAL and limited:
        return category, limit / 3 * exp(_LOG_SD * sqrt(-2 * log(first)) * cos(2 * pi * second))
    if examinee.behaviour == LEAKED and uniform(examinee.leak, ANSWER, number) < examinee.leak_share:
        return best, 3 * moment
    return category, seconds
