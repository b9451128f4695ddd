"""Five sequential tests of each item, as kernels. Each is Page's CUSUM, kept as a product of likelihood ratios.

Every ratio has a mean of 1 for a sound item, which bounds the false alarms whoever sits the test:

- A *score* is weighed over the examinee's final posterior. That is the likelihood ratio of the whole session, in which
  the choice of items cancels. The posterior is moved to the population as it is now, which may not be the prior.
- A *time* is taken relative to the examinee's pace on their other items, and placed among the item's earlier times in
  its stratum: the same ability band, and right or not. These places are independent and uniform whatever the law of
  the times, and their mean is the probabilistic index.
"""

from math import exp, isnan, log, nan

import numpy as np

from tempocat.bank.models import SKIP, WEIGHTED, evidence, information, probability
from tempocat.bank.posterior import HERMITE_POINTS
from tempocat.compiled import Record, Records, kernel

EASIER, HARDER, FASTER, SLOWER, KNOWN = range(5)
BANDS, BINS, RECENT = 14, 32, 256

SITTING = np.dtype(
    [
        ("first", np.int64),  # its answers are `length` rows from this one
        ("length", np.int64),
        ("at", np.float64),  # Unix seconds, or NaN
        ("prior_mean", np.float64),
        ("prior_sd", np.float64),
        ("ability", np.float64),
        ("standard_error", np.float64),
        ("weights", np.float64, (len(HERMITE_POINTS),)),  # of the posterior's quadrature
    ],
    align=True,
)
ANSWER = np.dtype(
    [("item", np.int32), ("revision", np.int32), ("answer", np.int8), ("seconds", np.float64)], align=True
)
MARK = np.dtype(
    [
        ("session", np.int64),
        ("at", np.float64),
        ("responses", np.int64),
        ("placed", np.int64),
        ("right", np.float64),
        ("expected", np.float64),  # the sum of the model's chances of a right answer
        ("slope", np.float64),  # and of their derivatives in ability
    ],
    align=True,
)
"""A point in an item's life, with its totals up to there."""
TRACK = np.dtype(
    [
        ("step", np.float64),  # the change in difficulty that is looked for
        ("tolerance", np.float64),  # how far off the bank's difficulty may have been from the start
        ("offset", np.float64),  # how much easier than the bank says the item has been, within the tolerance
        ("information", np.float64),  # on the offset
        ("timed", np.int64),
        ("pace", np.float64),  # the mean of its relative log times
        ("origin", np.float64),  # the log time in the middle of the bins
        ("alarmed", np.bool_),
        ("now", MARK),
        ("odds", np.float64, (5,)),
        ("starts", MARK, (5,)),  # where each test's odds last stood at 1
        ("began", MARK),
        ("raised", MARK),
        ("test", np.int64),  # the one that raised the alarm
        ("recent", np.uint16, (RECENT,)),  # a ring of the latest cells
        ("baseline", np.uint16, (2 * BANDS * BINS,)),  # how many times fell in each cell: a stratum's bin
    ],
    align=True,
)
CROWD = np.dtype(
    [
        ("sessions", np.int64),
        ("mean", np.float64),  # of ability, in each examinee's prior SDs from their prior mean
        ("variance", np.float64),
        ("abilities", np.float64, (len(HERMITE_POINTS),)),  # scratch space, as is `weights`
        ("weights", np.float64, (len(HERMITE_POINTS),)),
    ],
    align=True,
)

_BAND_WIDTH = 0.5  # prior SDs
_BIN_WIDTH = 0.2  # log seconds
_WARM_UP = 20  # times that fix an item's origin
_TILT = 0.75  # of the places' density under a change of speed: an index of 0.625
_KNOWERS = 0.3
_LUCK = 0.2  # the least chance of a right answer, since people guess even where the model says that they do not
_MEMORY = 50  # sessions over which the population is tracked
_FULL = 2**16 - 1


@kernel
def observe(tracks: Records, crowds: Records, sittings: Records, answers: Records, items: Records, limit: float) -> int:
    """Take in these sessions in order, and count the items whose odds of a change pass the `limit`."""
    crowd, alarms = crowds[0], 0
    for number in range(len(sittings)):
        sitting = sittings[number]
        own, band = answers[sitting.first : sitting.first + sitting.length], _locate(crowd, sitting)
        total, count = 0.0, 0
        for answer in own:
            lag = _lag(tracks[answer.item], _log_time(items[answer.revision], answer))
            if not isnan(lag):
                total, count = total + lag, count + 1
        crowd.sessions += 1
        for answer in own:
            track, item = tracks[answer.item], items[answer.revision]
            time = _log_time(item, answer)
            lag = _lag(track, time)
            if not isnan(lag):
                time -= (total - lag) / max(count - 1, 1)
            elif count:
                time -= total / count
            track.now.session, track.now.at = crowd.sessions, sitting.at
            category = evidence(item, answer.answer, answer.seconds, False)[0]
            alarms += _weigh(track, item, crowd, category, band, time, limit)
    return alarms


@kernel
def _locate(crowd: Record, sitting: Record) -> int:
    """Lay out the posterior under the present population, follow that by online EM, and return the ability band."""
    total = first = second = 0.0
    for point in range(len(HERMITE_POINTS)):
        crowd.abilities[point] = sitting.ability + sitting.standard_error * HERMITE_POINTS[point]
        z = (crowd.abilities[point] - sitting.prior_mean) / sitting.prior_sd
        gap = z - crowd.mean
        weight = sitting.weights[point] * exp(min(max((z * z - gap * gap / crowd.variance) / 2, -200.0), 200.0))
        crowd.weights[point] = weight
        total, first, second = total + weight, first + weight * gap, second + weight * gap * gap
    for point in range(len(HERMITE_POINTS)):
        crowd.weights[point] /= total
    band = (crowd.mean + first / total) / _BAND_WIDTH + BANDS / 2
    crowd.mean += first / total / _MEMORY
    crowd.variance = max(crowd.variance + (second / total - crowd.variance) / (2 * _MEMORY), 0.1)
    return int(min(max(band, 0.0), BANDS - 1.0))


@kernel
def _log_time(item: Record, answer: Record) -> float:
    return log(answer.seconds) if answer.answer != SKIP and 0.0 < answer.seconds < item.time_limit else nan


@kernel
def _lag(track: Record, log_time: float) -> float:
    """What this time says of the examinee's pace, or NaN for nothing."""
    return float(log_time - track.pace) if track.timed >= _WARM_UP and not track.alarmed else nan


@kernel
def _weigh(track: Record, item: Record, crowd: Record, category: int, band: int, time: float, limit: float) -> bool:
    """Take in one response, and say whether it raises the alarm."""
    best = np.argmax(item.levels[: item.categories]) if item.model == WEIGHTED else item.categories - 1
    right = category == best
    for test in range(len(track.odds)):
        if track.odds[test] <= 1.0:
            track.odds[test] = 1.0
            _copy(track.now, track.starts[test])
    _count(track.now, item, crowd, best, right, track.step)
    low, high = _place(track, 2 * band + right, time)
    if track.alarmed:
        return False
    easier, harder, chance = _score_ratios(track, item, crowd, category)
    haste = ((1.0 - low) ** 4 - (1.0 - high) ** 4) / (high - low)  # the density of a knower's place
    track.odds[EASIER] *= easier
    track.odds[HARDER] *= harder
    track.odds[FASTER] *= 1.0 + _TILT * (1.0 - low - high)
    track.odds[SLOWER] *= 1.0 - _TILT * (1.0 - low - high)
    track.odds[KNOWN] *= 1.0 - _KNOWERS + _KNOWERS * right * haste / max(chance, _LUCK)
    for test in range(len(track.odds)):
        if track.odds[test] > limit:
            _raise(track, test)
            return True
    return False


@kernel
def _count(now: Record, item: Record, crowd: Record, best: int, right: bool, step: float) -> None:
    mean = square = 0.0
    for point in range(len(HERMITE_POINTS)):
        weight, ability = crowd.weights[point], crowd.abilities[point]
        now.expected += weight * probability(item, best, ability)
        mean, square = mean + weight * ability, square + weight * ability * ability
    slope = (probability(item, best, mean + step / 2) - probability(item, best, mean - step / 2)) / step
    # The posterior has followed this very response by the item's share of the information.
    now.slope += slope * max(1.0 - information(item, mean, True) * (square - mean * mean), 0.2)
    now.responses += 1
    now.right += right


@kernel
def _score_ratios(track: Record, item: Record, crowd: Record, category: int) -> tuple[float, float, float]:
    """The likelihood ratios of an easier and a harder item, and this category's chance given the other responses."""
    easier = same = harder = inverse = 0.0
    for point in range(len(HERMITE_POINTS)):
        ability = crowd.abilities[point]
        weight = crowd.weights[point] / max(probability(item, category, ability), 1e-200)
        inverse += weight
        easier += weight * probability(item, category, ability + track.offset + track.step)
        same += weight * probability(item, category, ability + track.offset)
        harder += weight * probability(item, category, ability + track.offset - track.step)
    if same == 0.0:
        return 1.0, 1.0, 0.0
    score = (easier - harder) / (2 * track.step * same)
    track.information += score * score
    learnt = track.offset + score / (track.information + (1.5 / track.tolerance) ** 2)
    track.offset = min(max(learnt, -track.tolerance), track.tolerance)
    return easier / same, harder / same, same / inverse


@kernel
def _place(track: Record, stratum: int, time: float) -> tuple[float, float]:
    """File a relative log time, and return the span of its place among the earlier ones, from 0 for the fastest."""
    if isnan(time):
        return 0.0, 1.0
    if not track.alarmed:
        track.timed += 1
        track.pace += (time - track.pace) / track.timed
    if track.timed <= _WARM_UP:
        track.origin = track.pace
        return 0.0, 1.0
    own = int(min(max((time - track.origin) / _BIN_WIDTH + BINS / 2 + 0.5, 0.0), BINS - 1.0))
    track.recent[track.now.placed % RECENT] = stratum * BINS + own
    track.now.placed += 1
    if track.alarmed:
        return 0.0, 1.0
    counts, below, total = track.baseline[stratum * BINS : (stratum + 1) * BINS], 0, 1
    for other in range(BINS):
        below, total = below + counts[other] * (other < own), total + counts[other]
    counts[own] += 1
    span = below / total, (below + counts[own]) / total
    if total == _FULL:
        for other in range(BINS):
            counts[other] //= 2
    return span


@kernel
def _raise(track: Record, test: int) -> None:
    """From here on the baseline is what came before the change."""
    track.alarmed, track.test = True, test
    _copy(track.starts[test], track.began)
    _copy(track.now, track.raised)
    for position in range(max(track.began.placed, track.now.placed - RECENT), track.now.placed):
        cell = track.recent[position % RECENT]
        track.baseline[cell] -= track.baseline[cell] > 0


@kernel
def _copy(mark: Record, to: Record) -> None:
    to.session, to.at, to.responses, to.placed = mark.session, mark.at, mark.responses, mark.placed
    to.right, to.expected, to.slope = mark.right, mark.expected, mark.slope
