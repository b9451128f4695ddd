"""Which people's responses deserve a look, and why. It is evidence for a person to weigh, and changes no score.

Each of four signs is a z, which is about standard normal for honest people: speed, unexpectedly fast right answers,
person fit and effort. People are ranked by speed, which is the usual mark of knowing items beforehand. Any other sign
counts only when it is far out, so that its noise does not disturb that order. Straight-lining is a verdict, and
counts as a sign that is far out.
"""

from dataclasses import dataclass
from math import exp, isnan, sqrt

import numpy as np
from scipy.special import xlogy

from tempocat.bank.ability.guessing_runs import mark_runs
from tempocat.bank.ability.pace import efforts, follow_all, guessed, right_rows, too_many_guesses
from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.calibration.times.fitting import TimeSample
from tempocat.bank.calibration.times.rapid_guesses import screen, with_times
from tempocat.bank.models import log_probability, scored_on_time
from tempocat.bank.models.lognormal import expected_log_seconds
from tempocat.compiled import Flags, Floats, Ints, Records, kernel

_NOTABLE_SPEED = 2.58  # 1 honest person in 200
_FAR_OUT = 3.5  # 1 in 4,000
_STRAIGHT_LINE = 5.0  # as a z
_FAST = -2.0  # SDs of log seconds from the person's own pace
_SPREAD_WEIGHT = 10.0  # slow answers that the items' own spreads count for in a person's
_USUAL_FAST = 0.023  # the share of right answers that fast, if the people here show no more
_USUAL_RAPID = 0.002  # the share of rapid guesses among an engaged person's answers, on real tests


@dataclass(frozen=True, slots=True)
class Signs:
    """One person's signs. A figure is None if there are no times or answers to base it on."""

    priority: float
    """What people are ranked by, in SDs."""
    reasons: str
    """In plain words. It is empty if nothing stands out."""
    speed: float | None
    """In SDs. Positive is faster than others on the same items."""
    time_ratio: float | None
    """Their times, as a multiple of the usual ones."""
    fast_right: int | None
    """How many right answers were unexpectedly fast, for their own pace."""
    person_fit: float | None
    """The standardised log likelihood lz (Drasgow, Levine and Williams, 1985). Negative is misfit."""
    effort: float | None


def signs_of(
    patterns: ResponsePatterns, scored: Flags, abilities: Floats, straight: Flags, mean: float, sd: float
) -> list[Signs]:
    """For each person, given their ability and whether they are a `straight`-liner, in a normal population.

    Person fit reads the items that are `scored`, and the times of all count. An item without log-normal times gets them
    from these responses, if there are enough.
    """
    count, owners = len(abilities), patterns.owners
    by_srt = scored & scored_on_time(patterns.items) & (patterns.items["times"]["time_spread"] == 0)
    patterns = _with_missing_times(patterns)
    rapid = follow_all(*patterns, np.full((count, 2), (mean, sd), np.float64)).rapid
    if by_srt.any():
        in_run = np.zeros(np.count_nonzero(kept := by_srt[patterns.rows["item"]]), np.bool_)
        mark_runs(*patterns.only(kept), float(mean), float(sd), in_run)
        rapid[kept] |= in_run
    rows, times = patterns.rows, patterns.items["times"]
    guesses = guessed(rapid, right_rows(patterns.items, rows), owners)
    sample = TimeSample.of(patterns, (times["time_spread"] > 0)[rows["item"]] & ~guesses)
    slowness, speeds, fast_right, fast_z = _time_signs(sample, times, abilities)
    fits = np.empty(count)
    _person_fits(*patterns.only(scored[rows["item"]] & ~guesses), abilities, fits)
    answers, guess_counts = np.diff(patterns.starts), np.bincount(owners[guesses], minlength=count)
    shares = efforts(patterns, rapid)
    lacking = too_many_guesses(guess_counts, answers)
    guess_z = lacking * np.maximum(_excess(guess_counts, _USUAL_RAPID * answers), _FAR_OUT)

    found = []
    for person in range(count):
        speed, fit = float(speeds[person]), float(fits[person])
        others = {
            "chose one option throughout, though some items are reversed": _STRAIGHT_LINE * straight[person],
            f"{fast_right[person]} right answers came unexpectedly fast": fast_z[person],
            f"missed easy items or solved hard ones (lz {fit:.1f})": -fit,
            f"{guess_counts[person]} of {answers[person]} answers were rapid guesses": guess_z[person],
        }
        others = {reason: z for reason, z in others.items() if z >= _FAR_OUT}
        priority = 0.0 if isnan(speed) else speed
        if others:
            priority = sqrt(max(priority, 0.0) ** 2 + sum(z * z for z in others.values()))
        reasons = [f"took {exp(slowness[person]):.0%} of the usual time"] if speed >= _NOTABLE_SPEED else []
        timed = not isnan(speed)
        found.append(
            Signs(
                priority=priority,
                reasons="; ".join([*reasons, *others]),
                speed=speed if timed else None,
                time_ratio=exp(slowness[person]) if timed else None,
                fast_right=int(fast_right[person]) if timed else None,
                person_fit=None if isnan(fit) else fit,
                effort=None if isnan(shares[person]) else float(shares[person]),
            )
        )
    return found


def _with_missing_times(patterns: ResponsePatterns) -> ResponsePatterns:
    times = patterns.items["times"]
    missing = times["time_spread"] == 0
    if not missing[patterns.rows["item"]].any():
        return patterns
    screening = screen(patterns, np.ones(len(times), np.bool_), patterns.items["difficulty"])
    return with_times(patterns, np.where(missing, screening.times, times)) if screening else patterns


def _time_signs(sample: TimeSample, times: Records, abilities: Floats) -> tuple[Floats, Floats, Ints, Floats]:
    """For each person: the mean excess of log seconds, speed as a z, the count of fast right answers, and its z."""

    def total(values: Floats | Flags) -> Floats:
        return np.asarray(np.bincount(sample.person, values, len(abilities)), np.float64)

    own = times[sample.item]
    residuals = sample.log_seconds - expected_log_seconds(own, sample.right, abilities[sample.person])
    with np.errstate(invalid="ignore", divide="ignore"):  # a person without times gets NaN
        counts = total(np.ones(len(own)))
        slowness = total(residuals) / counts
        speeds = -slowness / np.sqrt(
            (total(own["speed_sd"]) / counts) ** 2 + total(own["time_spread"] ** 2) / counts**2
        )
        gaps = (residuals - slowness[sample.person]) / own["time_spread"]
        for _ in range(3):  # without the fast answers themselves, which would hide each other
            usual = gaps >= _FAST
            gaps = (residuals - (total(residuals * usual) / total(usual))[sample.person]) / own["time_spread"]
            # Some people's times vary more than others'. Their slower answers show by how much.
            slow = gaps > 0
            variances = (total(slow * gaps**2) + _SPREAD_WEIGHT) / (total(slow) + _SPREAD_WEIGHT)
            gaps /= np.sqrt(variances)[sample.person]
    fast = gaps < _FAST
    fast_right, right = total(fast & sample.right), total(sample.right)
    rate = max(fast_right.sum() / max(right.sum(), 1), _USUAL_FAST)
    expected = np.maximum(rate * right, 1e-9)
    # Counts vary more between honest people than Poisson's do. Those far out are capped, lest they excuse themselves.
    dispersion = max(np.minimum((fast_right - expected) ** 2 / expected, _FAR_OUT**2).mean(), 1.0)
    return slowness, speeds, fast_right.astype(np.int64), _excess(fast_right, expected) / sqrt(dispersion)


def _excess(counts: Floats | Ints, expected: Floats) -> Floats:
    """How far Poisson counts lie above their means, as the root of the deviance."""
    deviance = 2 * (xlogy(counts, counts / np.maximum(expected, 1e-9)) - counts + expected)
    return np.asarray((counts > expected) * np.sqrt(np.maximum(deviance, 0.0)))


@kernel
def _person_fits(items: Records, rows: Records, starts: Ints, abilities: Floats, fits: Floats) -> None:
    for person in range(len(fits)):
        surplus = variance = 0.0
        for row in rows[starts[person] : starts[person + 1]]:
            item = items[row.item]
            first = second = 0.0
            for category in range(item.categories):
                log_chance = log_probability(item, category, abilities[person])[0]
                first += exp(log_chance) * log_chance
                second += exp(log_chance) * log_chance * log_chance
            surplus += log_probability(item, row.category, abilities[person])[0] - first
            variance += second - first * first
        fits[person] = surplus / sqrt(variance) if variance > 1e-9 else np.nan
