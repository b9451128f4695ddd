"""Five sequential tests of each item, as kernels. Each is Page's CUSUM, kept as a product of likelihood ratios.

Every ratio has a mean of 1 for a sound item, which bounds the false alarms whoever sits the test:

- A *score* is weighed over the examinee's final posterior. That is the likelihood ratio of the whole session, in which
  the choice of items cancels. The posterior's weights are those of the population as it is now.
- A *time* is taken relative to the examinee's pace on their other items, and placed among the item's earlier times in
  its stratum: the same ability band, and right or not. These places are independent and uniform whatever the law of
  the times, and their mean is the probabilistic index.
"""

from math import isnan, log, nan

import numpy as np

from tempocat.bank.ability.posterior import HERMITE_POINTS
from tempocat.bank.models import SKIP, best_category, evidence, information, probability
from tempocat.compiled import Record, Records, kernel

TESTS = 5
EASIER, HARDER, FASTER, SLOWER, KNOWN = range(TESTS)
BANDS, BINS, RECENT = 14, 32, 256

SITTING = np.dtype(
    [
        ("number", np.int64),  # from 1; the watch fills it in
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
        ("odds", np.float64, (2 * TESTS,)),  # each test's, and then each one's fading copy
        ("starts", MARK, (2 * TESTS,)),  # where those odds last stood at 1
        ("began", MARK),
        ("raised", MARK),
        ("test", np.int64),  # the one that raised the alarm
        ("recent", np.uint16, (RECENT,)),  # a ring of the latest cells
        ("baseline", np.uint16, (2 * BANDS * BINS,)),  # how many times fell in each cell: a stratum's bin
    ],
    align=True,
)

_BAND_WIDTH = 0.5  # prior SDs
_BIN_WIDTH = 0.2  # log seconds
_WARM_UP = 20  # times that fix an item's origin
_TILT = 0.75  # of the places' density under a change of speed: an index of 0.625
_KNOWERS = 0.3
_LUCK = 0.2  # the least chance of a right answer, since people guess even where the model says that they do not
_DOUBT = 0.995  # or else the odds of a leak would creep up for ever on an item that everyone gets right
_FADING = 0.95  # a response: only an abrupt change keeps such odds up, and they date it better
_FULL = 2**16 - 1


@kernel
def observe(
    tracks: Records, sittings: Records, answers: Records, items: Records, prior: tuple[float, float], limit: float
) -> int:
    """Take in these sessions in order, and count the items whose odds of a change pass the `limit`."""
    alarms = 0
    for sitting in sittings:
        own, total, count = answers[sitting.first : sitting.first + sitting.length], 0.0, 0
        band = int(min(max((sitting.ability - prior[0]) / prior[1] / _BAND_WIDTH + BANDS / 2, 0.0), BANDS - 1.0))
        for answer in own:
            lag = _lag(tracks[answer.item], _log_time(items[answer.revision], answer))
            if not isnan(lag):
                total, count = total + lag, count + 1
        for answer in own:
            track, item = tracks[answer.item], items[answer.revision]
            time = _log_time(item, answer)
            lag = _lag(track, time)
            if not isnan(lag):
                time -= (total - lag) / max(count - 1, 1)
            elif count:
                time -= total / count
            track.now.session, track.now.at = sitting.number, sitting.at
            category = evidence(item, answer.answer, answer.seconds, False)[0]
            alarms += _weigh(track, item, sitting, category, band, time, limit)
    return alarms


@kernel
def _log_time(item: Record, answer: Record) -> float:
    return log(answer.seconds) if answer.answer != SKIP and 0.0 < answer.seconds < item.time_limit else nan


@kernel
def _lag(track: Record, log_time: float) -> float:
    """What this time says of the examinee's pace, or NaN for nothing."""
    return float(log_time - track.pace) if track.timed >= _WARM_UP and not track.alarmed else nan


@kernel
def _weigh(track: Record, item: Record, sitting: Record, category: int, band: int, time: float, limit: float) -> bool:
    """Take in one response, and say whether it raises the alarm."""
    best = best_category(item)
    right = category == best
    for test in range(len(track.odds)):
        if track.odds[test] <= 1.0:
            track.odds[test] = 1.0
            _copy(track.now, track.starts[test])
    _count(track.now, item, sitting, best, right, track.step)
    low, high = _place(track, 2 * band + right, time)
    if track.alarmed:
        return False
    easier, harder, chance = _score_ratios(track, item, sitting, category)
    haste = ((1.0 - low) ** 4 - (1.0 - high) ** 4) / (high - low)  # the density of a knower's place
    tilt, known = _TILT * (1.0 - low - high), 1.0 - _KNOWERS + _KNOWERS * right * haste / max(chance, _LUCK)
    for test, ratio in enumerate((easier, harder, 1.0 + tilt, 1.0 - tilt, _DOUBT * known)):
        track.odds[test] *= ratio
        track.odds[TESTS + test] *= _FADING * ratio
        if track.odds[test] > limit:
            _raise(track, test, track.odds[TESTS + test] ** 3 > limit)
            return True
    return False


@kernel
def _count(now: Record, item: Record, sitting: Record, best: int, right: bool, step: float) -> None:
    mean = square = 0.0
    for point in range(len(HERMITE_POINTS)):
        weight, ability = sitting.weights[point], sitting.ability + sitting.standard_error * HERMITE_POINTS[point]
        now.expected += weight * probability(item, best, ability)
        mean, square = mean + weight * ability, square + weight * ability * ability
    slope = (probability(item, best, mean + step / 2) - probability(item, best, mean - step / 2)) / step
    # The posterior has followed this very response by the item's share of the information.
    now.slope += slope * max(1.0 - information(item, mean, True) * (square - mean * mean), 0.2)
    now.responses += 1
    now.right += right


@kernel
def _score_ratios(track: Record, item: Record, sitting: Record, category: int) -> tuple[float, float, float]:
    """The likelihood ratios of an easier and a harder item, and this category's chance given the other responses."""
    easier = same = harder = inverse = 0.0
    for point in range(len(HERMITE_POINTS)):
        ability = sitting.ability + sitting.standard_error * HERMITE_POINTS[point]
        weight = sitting.weights[point] / max(probability(item, category, ability), 1e-200)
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
def _raise(track: Record, test: int, abrupt: bool) -> None:
    """From here on the baseline is what came before the change."""
    track.alarmed, track.test = True, test
    _copy(track.starts[TESTS * abrupt + test], track.began)
    _copy(track.now, track.raised)
    for position in range(max(track.began.placed, track.now.placed - RECENT), track.now.placed):
        cell = track.recent[position % RECENT]
        track.baseline[cell] -= track.baseline[cell] > 0


@kernel
def _copy(mark: Record, to: Record) -> None:
    to.session, to.at, to.responses, to.placed = mark.session, mark.at, mark.responses, mark.placed
    to.right, to.expected, to.slope = mark.right, mark.expected, mark.slope
