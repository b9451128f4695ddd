"""Log-normal response times (van der Linden, 2007; Bolsinova and Tijmstra, 2018), as kernels on a `TIMES` row.

    log seconds = intensity + loading·θ − speed_sd·z + spread·ε,    with z and ε standard normal

The intensity and the loading may differ between right and wrong answers, and z is the person's speed. Given the
answers, the times are linear and normal in θ and z. So a person's times add up to five sums, which a `PACE` row holds,
and with z integrated out they are a normal factor in θ. A timeout is censored at the limit.

A person is either engaged or guessing rapidly, and mostly stays as on the item before (a hidden Markov model).
An answer is judged from its time and the earlier times, and never from whether it is right.
"""

from math import erfc, exp, log, pi, sqrt

import numpy as np

from tempocat.bank.item_times import TIME_COLUMNS, ItemTimes
from tempocat.compiled import Flags, Floats, Record, Records, inline_kernel, kernel

TIMES = np.dtype([(name, np.float64) for name in (*TIME_COLUMNS, "mean_seconds")])
"""The fields of `ItemTimes`, and the mean time of a right answer at ability 0 and speed 0. All zero is no times."""

PACE = np.dtype(
    [
        # The precision matrix of θ and z from the times alone, and its product with their means.
        ("ability_precision", np.float64),
        ("cross_precision", np.float64),
        ("speed_precision", np.float64),
        ("ability_shift", np.float64),
        ("speed_shift", np.float64),
        ("disturbance", np.float64),  # the largest of the items so far
        ("guessing", np.float64),  # the chance that the last answer was a rapid guess
    ]
)

_START_GUESSING = 0.0005  # the chance that an engaged person guesses rapidly on the next item
_KEEP_GUESSING = 0.9  # and that one who has just guessed does so again
_GUESS_DENSITY = 0.4  # of log seconds. It is level, but fades out towards `rapid_seconds`
_FASTEST = log(3.0)  # nobody is taken to be engaged at more than three times the usual speed, or three SDs of speed
_UNKNOWN_SPREAD = 1.0  # of an item that borrows its times from another
_LONGEST = 5.0  # SDs of log seconds among all people, past which a time holds a break or is in the wrong unit
_FARTHEST = 6.0  # SDs between a forecast and a limit, past which the normal tail would underflow


def times_row(times: ItemTimes | None) -> tuple[float, ...]:
    """The values of a `TIMES` row."""
    if times is None:
        return (0.0,) * (len(TIME_COLUMNS) + 1)
    return *times.columns().values(), exp(times.time_intensity + times.time_spread**2 / 2)


def item_times(row: Record) -> ItemTimes | None:
    """The reverse of `times_row`, to six decimals."""
    return ItemTimes(*(round(float(row[name]), 6) for name in TIME_COLUMNS)) if row["time_spread"] else None


def expected_log_seconds(times: Records, right: Flags, abilities: Floats) -> Floats:
    """At the usual speed, for arrays with an entry a response."""
    if_right = times["time_intensity"] + times["time_loading"] * abilities
    return np.asarray(if_right + ~right * (times["wrong_intensity"] + times["wrong_loading"] * abilities))


@inline_kernel
def has_times(times: Record) -> bool:
    return bool(times.time_spread > 0.0)


@inline_kernel
def reset(pace: Record) -> None:
    """For a person of whom nothing is known yet."""
    pace.ability_precision = pace.cross_precision = pace.speed_precision = 0.0
    pace.ability_shift = pace.speed_shift = 0.0
    pace.disturbance = pace.guessing = 0.0


@inline_kernel
def terms(times: Record, right: bool) -> tuple[float, float]:
    """The intensity and the loading of a right answer, or of any other."""
    if right:
        return times.time_intensity, times.time_loading
    return times.time_intensity + times.wrong_intensity, times.time_loading + times.wrong_loading


@inline_kernel
def forecast(pace: Record, times: Record, right: bool, mean: float, sd: float) -> tuple[float, float]:
    """The mean and variance of the person's expected log seconds on an item. `mean` and `sd` are a belief about θ."""
    intensity, loading = terms(times, right)
    on_ability, on_speed = pace.ability_precision + 1.0 / (sd * sd), pace.speed_precision + 1.0
    cross = pace.cross_precision
    determinant = on_ability * on_speed - cross * cross
    by_ability = (on_speed * loading + cross * times.speed_sd) / determinant
    by_speed = -(cross * loading + on_ability * times.speed_sd) / determinant
    expected = intensity + by_ability * (pace.ability_shift + mean / (sd * sd)) + by_speed * pace.speed_shift
    return expected, by_ability * loading - by_speed * times.speed_sd


@kernel
def guess_chance(pace: Record, times: Record, seconds: float, mean: float, sd: float, borrowed: bool) -> float:
    """The chance that the next answer is a rapid guess. `borrowed` says that `times` are another item's."""
    if seconds >= times.rapid_seconds:
        return 0.0
    spread = max(times.time_spread, _UNKNOWN_SPREAD) if borrowed else times.time_spread
    engaged = 0.0
    for right in (False, True):  # whichever answer explains the time better
        expected, variance = forecast(pace, times, right, mean, sd)
        intensity, loading = terms(times, right)
        between_people = sqrt(times.speed_sd**2 + (loading * sd) ** 2)
        expected = max(expected, intensity + loading * mean - max(_FASTEST, 3.0 * between_people))
        variance = spread * spread + 2.0 * variance  # doubled, as real speeds have long tails
        gap = min(log(seconds) - expected, 0.0)
        engaged = max(engaged, exp(-gap * gap / (2.0 * variance)) / sqrt(2.0 * pi * variance))
    before = _START_GUESSING + pace.guessing * (_KEEP_GUESSING - _START_GUESSING)
    guessing = before * _GUESS_DENSITY / (1.0 + (1.5 * seconds / times.rapid_seconds) ** 4)
    return float(guessing / (guessing + (1.0 - before) * engaged))


@inline_kernel
def add_time(pace: Record, times: Record, right: bool, seconds: float, mean: float, sd: float) -> None:
    """Take in the time of an engaged answer, unless it is too long to say anything of the person's pace."""
    intensity, loading = terms(times, right)
    variance = times.time_spread**2 + times.speed_sd**2 + (loading * sd) ** 2
    if log(seconds) < intensity + loading * mean + _LONGEST * sqrt(variance):
        _add(pace, times, right, log(seconds), times.time_spread**2)


@kernel
def add_timeout(pace: Record, times: Record, limit: float, mean: float, sd: float) -> None:
    """Take in a time that is only known to be past the limit, as the one that moves the belief's moments alike."""
    expected, variance = forecast(pace, times, False, mean, sd)
    total = variance + times.time_spread**2
    gap = min(max((log(limit) - expected) / sqrt(total), -_FARTHEST), _FARTHEST)
    hazard = sqrt(2.0 / pi) * exp(-gap * gap / 2.0) / erfc(gap / sqrt(2.0))
    narrowing = hazard * (hazard - gap)
    _add(pace, times, False, expected + sqrt(total) * hazard / narrowing, total / narrowing - variance)


@inline_kernel
def _add(pace: Record, times: Record, right: bool, log_seconds: float, variance: float) -> None:
    intensity, loading = terms(times, right)
    by_ability, by_speed = loading / variance, -times.speed_sd / variance
    pace.ability_precision += by_ability * loading
    pace.cross_precision += by_speed * loading
    pace.speed_precision -= by_speed * times.speed_sd
    pace.ability_shift += by_ability * (log_seconds - intensity)
    pace.speed_shift += by_speed * (log_seconds - intensity)
    pace.disturbance = max(pace.disturbance, times.time_disturbance)


@inline_kernel
def ability_message(pace: Record) -> tuple[float, float]:
    """The precision and shift of the factor exp(shift·θ − precision·θ²/2) that the times put on ability."""
    share = pace.cross_precision / (pace.speed_precision + 1.0)
    precision = max(pace.ability_precision - share * pace.cross_precision, 0.0)
    damping = 1.0 + precision * pace.disturbance**2
    return precision / damping, (pace.ability_shift - share * pace.speed_shift) / damping


@inline_kernel
def speed(pace: Record, ability: float) -> float:
    """The posterior mean of z for a person of this ability. Positive is fast."""
    return float((pace.speed_shift - pace.cross_precision * ability) / (pace.speed_precision + 1.0))


@inline_kernel
def mean_seconds(times: Record, ability: float) -> float:
    """The mean time at the usual speed, without a limit. Right and wrong count alike, as on an adaptive test."""
    if times.time_loading == 0.0 and times.wrong_intensity == 0.0:
        return float(times.mean_seconds)
    gap = times.wrong_intensity + times.wrong_loading * ability
    return float(times.mean_seconds * exp(times.time_loading * ability + gap / 2))


@kernel
def draw_seconds(times: Record, right: bool, ability: float, z: float, noise: float) -> float:
    """A time from the person's speed `z` and a standard normal `noise`. It may be past the item's limit."""
    intensity, loading = terms(times, right)
    return exp(intensity + loading * ability - times.speed_sd * z + times.time_spread * noise)
