"""How far log-normal times may enter a low-stakes score: as far as they forecast the answers of people left out.

Every answer is forecast from the person's earlier answers and times, under a fit of the times to other people. So
times earn a place only by what they say of the ability that accuracy measures, however the items were chosen.
"""

from math import log
from typing import NamedTuple

import numpy as np

from tempocat.bank.ability.normal_belief import forecast_and_update
from tempocat.bank.ability.pace import follow, with_message
from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.calibration.batch.auto.forecast import Gain
from tempocat.bank.calibration.times.fitting import TimeSample, Variant, fit_times
from tempocat.bank.calibration.times.rapid_guesses import Screening, thinned, with_times
from tempocat.bank.models.lognormal import PACE, reset
from tempocat.compiled import Floats, Ints, Record, Records, kernel

_FOLDS = 5
_DISTURBANCES = (0.0, 0.35, 0.7, 1.4)  # in SDs of ability


class TimeChoice(NamedTuple):
    times: Records
    """A `TIMES` row an item."""
    variant: Variant
    gain: Gain
    """Of the best variant with loadings over accuracy alone, whether or not it was chosen."""
    gain_on_present: Gain
    """Of the chosen times over those that the items had."""

    @property
    def reason(self) -> str:
        if self.variant is Variant.NONE:
            return f"Times stay out of low-stakes scores: at best they change held-out forecasts by {self.gain}."
        return f"Times enter low-stakes scores, with {self.variant}: held-out forecasts gain {self.gain}."


def choose_times(patterns: ResponsePatterns, screening: Screening, mean: float, sd: float) -> TimeChoice:
    """`patterns` has calibrated items, on the scale where the people have this `mean` and `sd`."""
    patterns = patterns.only(screening.engaged & thinned(patterns.owners, patterns.rows["item"])).without_times()
    timed = screening.times["time_spread"] > 0
    sample = TimeSample.of(patterns, timed[patterns.rows["item"]])
    count = len(patterns.starts) - 1
    abilities = patterns.estimates(np.full((count, 2), (mean, sd)))

    def fitted(sample: TimeSample, variant: Variant) -> Records:
        times = fit_times(sample, patterns.items["difficulty"], variant, abilities)
        times[~timed] = 0
        return times

    present = np.flatnonzero(np.diff(patterns.starts))
    folds = np.zeros(count, np.int64)
    folds[present] = np.arange(len(present)) % _FOLDS
    candidates = [(variant, disturbance) for variant in list(Variant)[1:] for disturbance in _DISTURBANCES]
    scores = {candidate: np.zeros(count) for candidate in candidates}
    for variant in list(Variant)[1:]:
        for fold in range(_FOLDS):
            times = fitted(sample.only(folds[sample.person] != fold), variant)
            for disturbance in _DISTURBANCES:
                times["time_disturbance"] = disturbance * sd
                _score(with_times(patterns, times), present[fold::_FOLDS], mean, sd, scores[variant, disturbance])
    on_accuracy = np.zeros(count)
    _score(with_times(patterns, np.zeros_like(screening.times)), present, mean, sd, on_accuracy)
    as_they_are = np.zeros(count)
    _score(patterns, present, mean, sd, as_they_are)
    variant, disturbance = _preferred({each: found[present] for each, found in scores.items()}, on_accuracy[present])
    gain = Gain.between(scores[variant, disturbance][present], on_accuracy[present])
    if gain.mean <= 0:  # no margin is needed: loadings that are noise are shrunk, and move a score very little
        return TimeChoice(screening.times, Variant.NONE, gain, Gain.between(on_accuracy[present], as_they_are[present]))
    times = fitted(sample, variant)
    times["time_disturbance"] = timed * disturbance * sd
    times["rapid_seconds"] = screening.times["rapid_seconds"]
    return TimeChoice(times, variant, gain, Gain.between(scores[variant, disturbance][present], as_they_are[present]))


def _preferred(scores: dict[tuple[Variant, float], Floats], on_accuracy: Floats) -> tuple[Variant, float]:
    """The candidate that forecasts best; or the fullest variant, if it clearly gains and is within an error of that.

    Its terms are shrunk, so it loses little where they are noise, and near ties would otherwise be settled by chance.
    """
    ranked = sorted(scores, key=lambda candidate: -scores[candidate].sum())
    fullest = next(candidate for candidate in ranked if candidate[0] is Variant.BY_ANSWER)
    is_behind = Gain.between(scores[ranked[0]], scores[fullest]).exceeds(1.0)
    return fullest if Gain.between(scores[fullest], on_accuracy).exceeds(2.0) and not is_behind else ranked[0]


def _score(patterns: ResponsePatterns, people: Ints, mean: float, sd: float, scores: Floats) -> None:
    """Fill in, for each of the `people`, the summed log probability that was forecast for their answers."""
    _forecast(*patterns, people, float(mean), float(sd), np.zeros(1, PACE)[0], scores)


@kernel
def _forecast(
    items: Records,
    rows: Records,
    starts: Ints,
    people: Ints,
    prior_mean: float,
    prior_sd: float,
    pace: Record,
    scores: Floats,
) -> None:
    for person in people:
        reset(pace)
        mean, sd = prior_mean, prior_sd  # from the answers alone
        for row in rows[starts[person] : starts[person + 1]]:
            item = items[row.item]
            timed_mean, timed_sd = with_message(pace, mean, sd)
            scores[person] += log(forecast_and_update(item, row.category, timed_mean, timed_sd)[0])
            _, mean, sd = forecast_and_update(item, row.category, mean, sd)
            follow(pace, item, row.answer, row.seconds, prior_mean, prior_sd)
