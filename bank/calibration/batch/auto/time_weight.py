"""How far time can be trusted, with the items' accuracy parameters held fixed.

The *time weight* is the time slope as a share of the accuracy slope: 1 is plain SRT, and 0 is accuracy alone. Where
times follow the time model, the likelihood gives the weight. Where they do not, the likelihood overstates it, and time
keeps only as much weight as clearly improves the forecasts of accuracy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.calibration.batch.auto.forecast import Gain, forecast_scores
from tempocat.bank.calibration.batch.mml.design import Design, Term, anchoring, loading
from tempocat.bank.calibration.batch.mml.fitting import PosteriorMode, fit
from tempocat.bank.calibration.batch.mml.likelihood import Likelihood, ResponseIndex
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.items import Item
from tempocat.bank.models import has_time_slope
from tempocat.bank.models.coefficients import BY_Y, TIME_INTERCEPT, TIME_SLOPE, accuracy_residual
from tempocat.compiled import Flags, Floats, Ints, Records, kernel

_SHARES = (1.0, 0.7, 0.45, 0.25, 0.1)
LEAST_WEIGHT = 0.05
_TOLERATED_DEPENDENCE = 0.06
_ENOUGH_RESPONSES = 200_000


@dataclass(frozen=True, slots=True, eq=False)
class TimeWeightFit:
    """The weight that time should have, and the evidence for it."""

    fitted: float
    standard_error: float
    """The weight that fits the times best, and its error if abilities were known, which is somewhat too small."""
    level: float
    """By how many logits the average response's pseudo-time lies above what the items as given expect."""
    dependence: float
    """The correlation of accuracy with pseudo-time at a given ability; 0 if it is slight or could be chance."""
    weight: float
    """The weight to use."""
    rows: Records
    """The items under that weight."""
    gain: Gain
    """How much better answers are forecast with the best weight above 0 than from accuracy alone."""
    gain_on_present: Gain
    """How much better they are forecast with `weight` than with the items as they were given."""

    def reason(self) -> str:
        if self.weight:
            return f"With a weight of {self.weight:.2f}, time improves the forecast of answers by {self.gain}."
        if self.fitted < LEAST_WEIGHT:
            return f"Abler people's times are no better than others' (their fitted weight is {self.fitted:.2f})."
        return f"At no weight does time clearly improve the forecast of answers (at best by {self.gain})."


def fit_time_weight(
    sample: ResponseSample, items: Sequence[Item], rows: Records, on_step: Callable[[], None] | None = None
) -> TimeWeightFit:
    """Fit the weight on time for `items`, whose parameters are in `rows`. Unanswered items get the shared weight."""
    seen_sample, seen = sample.answered()
    design = _design(rows, seen)
    best = fit(Likelihood(seen_sample, [items[index] for index in seen]), design.take(seen), on_step=on_step)
    (sd, mean) = best.vector[:2]
    refitted = _refitted(rows, design, best, seen)
    fitted = weight_of(refitted)
    error = float(np.sqrt(best.covariance_given_abilities().shared[2, 2]) / abs(sd))
    correlation = dependence(best, has_time_slope(rows[seen]))
    pivots = _typical_abilities(sample, mean + sd * best.evaluation.expected.mean, rows["difficulty"])
    moved = (refitted["time_slope"] - rows["time_slope"]) * pivots + refitted["time_intercept"] - rows["time_intercept"]
    level = float(moved @ sample.counts / len(sample))

    # A negative weight would pay people for being slow.
    shares = [share for share in _SHARES if share * fitted >= LEAST_WEIGHT]
    scores = {share: forecast_scores(sample, _discounted(refitted, share, pivots), mean, sd) for share in (0, *shares)}
    present = forecast_scores(sample, rows, mean, sd)
    share = max(shares, key=lambda share: scores[share].sum(), default=0)
    critical_z = 2.0
    if share and not correlation and fitted > 4 * error and not Gain.between(scores[share], scores[1]).exceeds(2.0):
        share, critical_z = 1, 0.0  # times follow the model, so they need only do no harm
    gain = Gain.between(scores[share], scores[0])
    share *= gain.exceeds(critical_z)
    chosen = _discounted(refitted, share, pivots)
    on_present = Gain.between(scores[share], present)
    return TimeWeightFit(fitted, error, level, correlation, share * fitted + 0.0, chosen, gain, on_present)


def _refitted(rows: Records, design: Design, best: PosteriorMode, seen: Ints) -> Records:
    """The rows with the time parameters of a fit to those that were `seen`."""
    (shared, own) = best.design.split(best.vector)
    deviations = np.zeros(len(rows))
    rows = rows.copy()
    deviations[seen] = own[:, 0]
    coefficients = design.coefficients(np.append(shared, deviations))
    (sd, mean) = shared[:2]
    rows["time_slope"] = coefficients[:, TIME_SLOPE] / sd
    rows["time_intercept"] = coefficients[:, TIME_INTERCEPT] - rows["time_slope"] * mean
    return rows


def weight_of(rows: Records) -> float:
    """The SRT rows' time slopes as a share of their accuracy slopes, by least squares."""
    slope, time_slope = (rows[name][has_time_slope(rows)] for name in ("discrimination", "time_slope"))
    return float(slope @ time_slope / (slope @ slope)) if len(slope) else 0.0


def dependence(best: PosteriorMode, srt: Flags) -> float:
    """The correlation of accuracy with pseudo-time at a given ability, or 0 if it is slight or could be chance.

    The model has none. People who are quick whether right or wrong make it positive, and then time only counts each
    answer twice.
    """
    sample, expected, curves = best.likelihood.sample, best.evaluation.expected, best.evaluation.curves
    persons = sample.latest(_ENOUGH_RESPONSES).persons
    mean, sd = expected.mean[-persons:], np.sqrt(expected.variance[-persons:])
    responses = sample.starts[-persons - 1 :], sample.item, sample.category, best.likelihood.index
    model = srt, best.coefficients, curves.derivative[BY_Y]
    sums = np.zeros(3)
    for z in (mean - sd, mean + sd):
        nodes = np.rint(np.interp(z, curves.nodes, np.arange(best.nodes))).astype(np.int64)
        count = _add_residual_products(*responses, *model, z, nodes, sums)
    correlation = float(sums[0] / np.sqrt(sums[1] * sums[2] + 1e-300))
    return correlation if abs(correlation) > max(_TOLERATED_DEPENDENCE, 4.5 / np.sqrt(count + 1)) else 0.0


@kernel
def _add_residual_products(
    starts: Ints,
    item: NDArray[np.int32],
    right: NDArray[np.int8],
    index: ResponseIndex,
    srt: Flags,
    coefficients: Floats,
    by_y: Floats,
    z: Floats,
    nodes: Ints,
    sums: Floats,
) -> int:
    """Add to `sums` the products of the residuals of accuracy and pseudo-time, and the squares of each.

    Each person is taken to be at their `z`, which is nearest their entry in `nodes`. Returns the number of responses.
    """
    count = 0
    for person in range(len(z)):
        for response in range(np.uint64(starts[person]), np.uint64(starts[person + 1])):
            own = np.uint32(item[response])
            if srt[own] and index.cell[response] % 2:  # it has a time
                accuracy = accuracy_residual(coefficients, own, right[response], z[person])
                time = index.time_statistic[response] + by_y[own, 0, nodes[person]]
                sums[0] += accuracy * time
                sums[1] += accuracy * accuracy
                sums[2] += time * time
                count += 1
    return count


def _design(rows: Records, seen: Ints) -> Design:
    """Terms for the population's SD and mean, a change in the weight on time, and changes in the time intercepts."""
    srt = has_time_slope(rows)
    (sd, mean), offset = anchoring(rows, np.ones(len(rows), bool), np.ones(len(rows)))
    slope = rows["discrimination"] * srt
    origin = np.median(rows["difficulty"][seen])
    changes = [
        Term(loading(slope, TIME_SLOPE), 0.0, sd.mean),
        Term(loading(slope, TIME_INTERCEPT), 0.0, sd.mean),
        Term(loading(slope * (origin - rows["difficulty"]), TIME_INTERCEPT), 0.0, 1.0),
        Term(loading(srt, TIME_INTERCEPT), 0.0, 3.0, spread=0.4),
    ]
    return Design.of([sd, mean, *changes], offset)


def _discounted(rows: Records, share: float, pivots: Floats) -> Records:
    """The items with this share of their time slopes. At its pivot ability, an item's times are as they were."""
    rows = rows.copy()
    removed = rows["time_slope"] * (1 - share) * has_time_slope(rows)
    rows["time_slope"] -= removed
    rows["time_intercept"] += removed * pivots
    return rows


def _typical_abilities(sample: ResponseSample, abilities: Floats, difficulties: Floats) -> Floats:
    """The mean ability of those who answered each item, drawn a little to its difficulty, where the next will be."""
    centre = np.clip(difficulties, abilities.min(), abilities.max())
    return np.asarray((sample.by_item(sample.by_response(abilities)) + centre) / (sample.counts + 1))
