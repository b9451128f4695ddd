"""Five sequential tests for drift in each item: it has become easier, harder, faster or slower, or it has leaked.

Each is Page's CUSUM, kept as a product of likelihood ratios. Every ratio has a mean of 1 for a sound item, which bounds
the false alarms whoever takes the test:

- The ratio of a *score* is averaged over the examinee's final posterior. That is the likelihood ratio of the whole
  session, in which the choice of items cancels. The posterior is reweighted for the current population.
- A *time* is taken relative to the examinee's speed on their other items, and ranked among the item's earlier times in
  its stratum: the same ability band, and right or not. These ranks are independent and uniform however the times are
  distributed, and their mean is the probabilistic index.
"""

from math import isnan, log, nan

import numpy as np

from tempocat.bank.ability.posterior import HERMITE_POINTS
from tempocat.bank.models import SKIP, best_category, evidence, information, probability
from tempocat.compiled import Record, Records, kernel

TESTS = 5
EASIER, HARDER, FASTER, SLOWER, KNOWN = range(TESTS)
"""The tests. `KNOWN` looks for preknowledge: a share of examinees who answer right, and fast."""
BANDS = 14  # of ability
BINS = 32  # of log time, in each stratum
RECENT = 256  # times that an item keeps, to describe a change

MONITORED_SESSION = np.dtype(
    [
        ("number", np.int64),  # from 1; `DriftDetectors` fills it in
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
"""A finished session, with its final posterior."""
ANSWER = np.dtype(
    [("item", np.int32), ("revision", np.int32), ("answer", np.int8), ("seconds", np.float64)], align=True
)
"""One scored response of a session."""
MARK = np.dtype(
    [
        ("session", np.int64),
        ("at", np.float64),
        ("responses", np.int64),
        ("placed", np.int64),  # how many of their times were ranked
        ("right", np.float64),
        ("expected", np.float64),  # the sum of the model's chances of a right answer
        ("slope", np.float64),  # and of their derivatives in ability
    ],
    align=True,
)
"""A position in an item's stream of responses, with the running totals up to it."""
TRACK = np.dtype(
    [
        ("step", np.float64),  # the change in difficulty that is looked for
        ("tolerance", np.float64),  # how far off the bank's difficulty may have been from the start
        ("offset", np.float64),  # how much easier than the bank says the item has been, within the tolerance
        ("information", np.float64),  # on the offset
        ("timed", np.int64),  # how many times `pace` averages
        ("pace", np.float64),  # the mean of its relative log times
        ("origin", np.float64),  # the log time in the middle of the bins
        ("alarmed", np.bool_),
        ("now", MARK),
        ("odds", np.float64, (2 * TESTS,)),  # each test's statistic, then a discounted copy of each
        ("starts", MARK, (2 * TESTS,)),  # where those odds last stood at 1
        ("began", MARK),
        ("raised", MARK),
        ("test", np.int64),  # the one that raised the alarm
        ("recent", np.uint16, (RECENT,)),  # a ring of the latest cells
        ("baseline", np.uint16, (2 * BANDS * BINS,)),  # how many times fell in each cell: a stratum's bin
    ],
    align=True,
)
"""The state of all five tests for one item."""

_BAND_WIDTH = 0.5  # prior SDs
_BIN_WIDTH = 0.2  # log seconds
_WARM_UP = 20  # times that fix an item's origin
_TILT = 0.75  # of the ranks' density under a change of speed: an index of 0.625
_PREKNOWLEDGE_SHARE = 0.3  # of examinees, under the hypothesis of a leak
_LEAST_CHANCE = 0.2  # the least chance of a right answer, since people guess even where the model says that they do not
_LEAK_DISCOUNT = 0.995  # or else the odds of a leak would creep up for ever on an item that everyone gets right
_FADING = 0.95  # discount for each response: only an abrupt change keeps discounted odds high, and they date it better
_MAX_COUNT = 2**16 - 1


@kernel
def observe(
    tracks: Records, sessions: Records, answers: Records, items: Records, prior: tuple[float, float], limit: float
) -> int:
    """Update the items' `tracks` with these sessions in order, and count the items whose odds pass the `limit`.

    `items` are `PARAMETERS` rows by revision, and `prior` is the mean and SD of the test's prior.
    """
    alarms = 0
    for session in sessions:
        own = answers[session.first : session.first + session.length]
        total = 0.0
        count = 0
        band = int(min(max((session.ability - prior[0]) / prior[1] / _BAND_WIDTH + BANDS / 2, 0.0), BANDS - 1.0))
        for answer in own:
            residual = _time_residual(tracks[answer.item], _log_time(items[answer.revision], answer))
            if not isnan(residual):
                total += residual
                count += 1
        for answer in own:
            track, item = tracks[answer.item], items[answer.revision]
            time = _log_time(item, answer)
            residual = _time_residual(track, time)
            if not isnan(residual):
                time -= (total - residual) / max(count - 1, 1)
            elif count:
                time -= total / count
            track.now.session, track.now.at = session.number, session.at
            category = evidence(item, answer.answer, answer.seconds, False)[0]
            alarms += _update_tests(track, item, session, category, band, time, limit)
    return alarms


@kernel
def _log_time(item: Record, answer: Record) -> float:
    """NaN for a skip, a timeout or a response without a time."""
    return log(answer.seconds) if answer.answer != SKIP and 0.0 < answer.seconds < item.time_limit else nan


@kernel
def _time_residual(track: Record, log_time: float) -> float:
    """How far a log time lies above the item's mean. NaN while that mean is unknown, or the item has an alarm."""
    return float(log_time - track.pace) if track.timed >= _WARM_UP and not track.alarmed else nan


@kernel
def _update_tests(
    track: Record, item: Record, session: Record, category: int, band: int, time: float, limit: float
) -> bool:
    """Update the item's tests with one response, and say whether it raises the alarm."""
    best = best_category(item)
    right = category == best
    for test in range(len(track.odds)):
        if track.odds[test] <= 1.0:
            track.odds[test] = 1.0
            _copy(track.now, track.starts[test])
    _add_to_totals(track.now, item, session, best, right, track.step)
    low, high = _rank_time(track, 2 * band + right, time)
    if track.alarmed:
        return False
    easier, harder, chance = _score_ratios(track, item, session, category)
    fast_density = ((1.0 - low) ** 4 - (1.0 - high) ** 4) / (high - low)  # the density of the rank, under preknowledge
    tilt = _TILT * (1.0 - low - high)
    known = 1.0 - _PREKNOWLEDGE_SHARE + _PREKNOWLEDGE_SHARE * right * fast_density / max(chance, _LEAST_CHANCE)
    for test, ratio in enumerate((easier, harder, 1.0 + tilt, 1.0 - tilt, _LEAK_DISCOUNT * known)):
        track.odds[test] *= ratio
        track.odds[TESTS + test] *= _FADING * ratio
        if track.odds[test] > limit:
            _raise_alarm(track, test, track.odds[TESTS + test] ** 3 > limit)
            return True
    return False


@kernel
def _add_to_totals(now: Record, item: Record, session: Record, best: int, right: bool, step: float) -> None:
    """Add one response to a `MARK`'s observed and expected totals."""
    mean = square = 0.0
    for point in range(len(HERMITE_POINTS)):
        weight = session.weights[point]
        ability = session.ability + session.standard_error * HERMITE_POINTS[point]
        now.expected += weight * probability(item, best, ability)
        mean += weight * ability
        square += weight * ability * ability
    slope = (probability(item, best, mean + step / 2) - probability(item, best, mean - step / 2)) / step
    # The posterior includes this response, which hides a change by the item's share of the information.
    now.slope += slope * max(1.0 - information(item, mean, True) * (square - mean * mean), 0.2)
    now.responses += 1
    now.right += right


@kernel
def _score_ratios(track: Record, item: Record, session: Record, category: int) -> tuple[float, float, float]:
    """The likelihood ratios of an easier and a harder item, and this category's chance given the other responses."""
    easier = same = harder = inverse = 0.0
    for point in range(len(HERMITE_POINTS)):
        ability = session.ability + session.standard_error * HERMITE_POINTS[point]
        weight = session.weights[point] / max(probability(item, category, ability), 1e-200)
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
def _rank_time(track: Record, stratum: int, time: float) -> tuple[float, float]:
    """Record a relative log time, and return its rank among the earlier ones, from 0 for the fastest to 1.

    Times in one bin are tied, so the rank is an interval. It is (0, 1) when the time says nothing.
    """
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
    counts = track.baseline[stratum * BINS : (stratum + 1) * BINS]
    below = 0
    total = 1
    for other in range(BINS):
        below += counts[other] * (other < own)
        total += counts[other]
    counts[own] += 1
    span = below / total, (below + counts[own]) / total
    if total == _MAX_COUNT:
        for other in range(BINS):
            counts[other] //= 2
    return span


@kernel
def _raise_alarm(track: Record, test: int, abrupt: bool) -> None:
    """Record the alarm, and take the times since the change began out of the baseline."""
    track.alarmed, track.test = True, test
    _copy(track.starts[TESTS * abrupt + test], track.began)
    _copy(track.now, track.raised)
    for position in range(max(track.began.placed, track.now.placed - RECENT), track.now.placed):
        cell = track.recent[position % RECENT]
        track.baseline[cell] -= track.baseline[cell] > 0


@kernel
def _copy(source: Record, to: Record) -> None:
    to.session = source.session
    to.at = source.at
    to.responses = source.responses
    to.placed = source.placed
    to.right = source.right
    to.expected = source.expected
    to.slope = source.slope
