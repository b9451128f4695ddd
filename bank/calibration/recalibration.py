"""Batch calibration on a live test's log: checking the weight on time, and calibrating a bank from nothing.

Each function is pure: the same log and bank give the same answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from tempocat.bank.calibration.batch.auto.time_weight import TimeWeightFit, fit_time_weight, weight_of
from tempocat.bank.calibration.batch.estimates import with_time
from tempocat.bank.calibration.batch.inputs import CalibrationInputs, is_usable, uncalibrated
from tempocat.bank.calibration.batch.one_scale import fit_scale
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.calibration.batch.screening.clickers import has_ability_beyond_clicking
from tempocat.bank.calibration.batch.screening.rises import rises
from tempocat.bank.items import Item, Status
from tempocat.bank.models import has_time_slope, parameters
from tempocat.bank.notes import Cause, Note, cause_of
from tempocat.bank.responses import Responses
from tempocat.compiled import Floats

_FEWEST_SESSIONS = 20
_FEWEST_TIMES = 200
_CRITICAL_Z = 3.5  # standard errors; a test is reviewed many times, and a false alarm changes scores
_COMMON_ABILITY = 4.0  # standard errors; high, because a cold start tests it many times
_RISING = 2.5  # standard errors, which under 1% of flat items reach
_PATIENCE = 8  # times the responses needed, after which a cold start ends on however few sound items
_NOISE = Note.of(
    Cause.NO_COMMON_ABILITY,
    "answers to different items show no common ability, so check the keys, the marking and the examinees",
)


@dataclass(frozen=True, slots=True)
class TimeReview:
    """A change to a bank's time parameters, and the reason for it."""

    items: list[Item]
    """Every production or calibrated SRT item, with a new `time_slope` and `time_intercept` and nothing else."""
    weight: float
    """The time slopes as a share of the accuracy slopes."""
    reason: str


def review_time_weight(log: Responses, items: Sequence[Item], *, timeouts_zero: bool) -> TimeReview | None:
    """Revised items if the log clearly contradicts how far the bank trusts time, and otherwise None.

    Each session's responses must be in the order they were given. Those to pretest items are ignored.
    """
    items = [item for item in items if is_usable(item)]
    if not items or len(log.persons) < _FEWEST_SESSIONS:
        return None
    sample = ResponseSample.of(log, items, timeouts_zero)
    rows = parameters(items)
    if (times := sample.by_item(sample.residual > 0)[has_time_slope(rows)].sum()) < _FEWEST_TIMES:
        return None
    weight_fit = fit_time_weight(sample, items, rows)
    present = weight_of(rows)
    if not (
        contradiction := _contradiction(weight_fit, present, any(item.time_slope is not None for item in items), times)
    ):
        return None
    revised = [
        with_time(item, row)
        for item, row in zip(items, weight_fit.rows, strict=True)
        if item.has_time_slope and item.status is not Status.RETIRED
    ]
    change = f"The weight on time goes from {present:.2f} to {weight_fit.weight:.2f}."
    return TimeReview(revised, weight_fit.weight, f"{change} In {sample.persons:,} sessions, {contradiction}.")


def _contradiction(weight_fit: TimeWeightFit, present: float, learnt: bool, times: float) -> str:
    """How the log contradicts the `present` weight on time, or nothing if it does not.

    A weight that was only assumed is dropped if its model misfits. A `learnt` one changes only if forecasts gain.
    """
    gain = weight_fit.gain_on_present
    shift = abs(weight_fit.weight - present)
    slack = 0.08 if learnt else 0.2  # errors in a true SRT bank's estimates alone lower its weight by up to 0.15
    if shift > slack and gain.exceeds(_CRITICAL_Z):
        return f"that forecasts answers better by {gain}"
    if learnt and (weight_fit.dependence or not gain.exceeds(0.0)):
        return ""
    if weight_fit.dependence and shift > 0.2:
        pace = "sooner" if weight_fit.dependence > 0 else "later"
        return f"right and wrong answers alike came {pace} than SRT expects, so time was not evidence of its own"
    # Both errors treat abilities as known, so they are widened. A pseudo-time's variance is about 1/12.
    if shift > slack and abs(weight_fit.fitted - present) > max(slack, 1.5 * _CRITICAL_Z * weight_fit.standard_error):
        return f"times followed ability with a weight of {weight_fit.fitted:.2f} ± {weight_fit.standard_error:.2f}"
    if present > slack and abs(weight_fit.level) > max(0.3, 1.5 * _CRITICAL_Z * sqrt(12 / times)):
        return f"times spoke for {'more' if weight_fit.level > 0 else 'less'} ability than the answers did"
    return ""


def cold_start(
    log: Responses,
    items: Sequence[Item],
    *,
    needed: int,
    minimum: int,
    length: int = 2,
    timeouts_zero: bool,
    mean: float = 0.0,
    sd: float = 1.0,
) -> list[Item] | None:
    """Calibrate once `minimum` pretest items have `needed` responses each in one connected design; until then None.

    Returns the items that change, on the scale where the examinees have this `mean` and `sd`. Those whose slopes are
    surely positive are in production, and one whose slope is in doubt stays a pretest item. So it also waits until
    the sound ones are a majority, and fill a test of this `length`. If the answers are noise, the items come back as
    pretest items with a note that says so, once.
    """
    counts = dict(zip(log.items, np.bincount(log.item, minlength=len(log.items)).tolist(), strict=True))
    pretest = [item for item in items if item.status is Status.PRETEST and counts.get(item.id)]
    ready = np.array([counts[item.id] >= needed for item in pretest])
    if ready.sum() < max(minimum, 2):
        return None
    # Items with fewer responses take part too: they link the forms, and tell more about the examinees.
    sample = ResponseSample.of(log, pretest, timeouts_zero)
    labels = sample.linked_groups()
    linked = labels == np.bincount(labels[ready]).argmax()
    if (ready & linked).sum() < max(minimum, 2):
        return None
    if _is_noise(sample, pretest):
        return [replace(item, note=_NOISE) for item in pretest if cause_of(item.note) is not _NOISE.cause] or None
    inputs = CalibrationInputs.of(log, [_blank(pretest[index]) for index in np.flatnonzero(linked)], timeouts_zero)
    found = fit_scale(inputs, "auto")
    ready = ready[linked]
    statuses = np.array([item.status for item in found.items])
    rise, rise_error = rises(found.solution, ready)
    rejected = ready & (statuses == Status.REJECTED)
    sound = ready & (statuses == Status.PRODUCTION) & (rise > _RISING * rise_error)
    hopeful = np.count_nonzero(ready & ~rejected)
    overdue = np.median(sample.counts) >= _PATIENCE * needed
    if sound.sum() < (2 if overdue else max(min(length, hopeful), hopeful / 2, 2)):
        return None
    decided = {found.items[index].id: found.items[index] for index in np.flatnonzero(sound | rejected)}
    cleared = [
        replace(item, note="") for item in pretest if cause_of(item.note) is _NOISE.cause and item.id not in decided
    ]
    return [item.rescaled(mean, sd) for item in decided.values()] + cleared


def _is_noise(sample: ResponseSample, items: Sequence[Item]) -> bool:
    """Whether one person's answers are no more alike than chance, or some persons' clicking at random, explains."""
    ranges = np.array([1 if item.credits else item.categories - 1 for item in items])
    if _common_ability(sample, sample.centred(sample.scores(items) / ranges[sample.item])) < _COMMON_ABILITY:
        return True
    return all(item.categories == 2 for item in items) and not has_ability_beyond_clicking(sample)


def _common_ability(sample: ResponseSample, scores: Floats) -> float:
    """How many standard errors more alike one person's answers are than they would be by chance.

    A fitted model cannot tell: it finds some dimension in any noise. This is the sum, over each person's pairs of
    items, of the products of their centred `scores`.
    """
    first, second, fourth = (np.add.reduceat(scores**power, sample.starts[:-1]) for power in (1, 2, 4))
    return float((first**2 - second).sum() / sqrt(max(2 * (second**2 - fourth).sum(), 1e-12)))


def _blank(item: Item) -> Item:
    """The item without its estimates, and with its model: one that is scored on accuracy alone stays so."""
    return replace(uncalibrated(item), model=item.model)
