"""A pretest item as users see it: with its estimates so far, or with its final ones and its verdict."""

from dataclasses import replace
from math import erfc, exp, inf, pi, sqrt
from typing import NamedTuple

import numpy as np

from tempocat.bank.calibration.online.estimation import update
from tempocat.bank.calibration.online.state import (
    DIFFICULTY,
    FIXED,
    LOG_SLOPE,
    OFFSETS,
    TIME_SHIFT,
)
from tempocat.bank.calibration.online.verdicts import CALIBRATED, FLAT, MAYBE_FLAT, MISKEYED, StoppingRule, rise_at_cap
from tempocat.bank.items import MAX_DISCRIMINATION, Item, Status
from tempocat.bank.models import scored_on_time
from tempocat.bank.models.design import steps_of
from tempocat.bank.notes import Cause, Note, cause_of, unchosen_options
from tempocat.compiled import Ints, Record, Records

_LOOSENING = 3.0  # of the prior's SDs, for the estimate of an item that has its verdict
_LOOSENING_IF_PRECISE = 10.0
_STOPPING_BIAS = 0.75  # the slope's relative bias, over Var(log a); both are measured by simulation
_ROUTING_BIAS = 0.75  # what routing adds to it
_ONE_SIDED = 0.025  # features let go of low slopes sooner than of high ones, which leaves their members this much low


class Corrections(NamedTuple):
    """What a fit leaves out."""

    stopping_bias: float = 0.0
    """The slope's relative bias from when its pretest ended, and from when its features were let go."""
    selection_bias: float = 0.0
    """And that from its having passed."""
    slope_pull: float = 0.0
    """How far its features have moved its slope. It is all error if the item defies them."""


_NONE = Corrections()


def needs_review(item: Item) -> bool:
    """Whether an item waits for a person because its pretest reached the cap without a verdict."""
    return item.status is Status.CALIBRATED and cause_of(item.note) is Cause.NEEDS_REVIEW


def slope_bias(rule: StoppingRule) -> float:
    """The relative bias of a promoted item's slope, over the variance of its log.

    Routing and stopping both end a pretest sooner when the slope has come out high.
    """
    return _STOPPING_BIAS + _ROUTING_BIAS * rule.routed


def fit_finally(estimate: Record, row: Record, observations: Records, verdict: int, rule: StoppingRule) -> Corrections:
    """Refit a finished item's `ESTIMATE` and row in place, and return what is still to be allowed for.

    The bank's prior steadies routing, but pulls steep slopes down and shallow ones up, so it is all but dropped. What
    the item's features add to it is kept.
    """
    selection = _selection_bias(*rise_at_cap(estimate, row, observations, rule)) if verdict == CALIBRATED else 0.0
    prior = estimate["prior_precision"]
    kept = (prior[:TIME_SHIFT] - estimate["bank_precision"]) * (estimate["feature_precision"] > 0)
    loosening = _LOOSENING_IF_PRECISE if verdict == CALIBRATED else _LOOSENING
    prior[:TIME_SHIFT] = np.maximum(prior[:TIME_SHIFT] / loosening**2, kept)
    prior[OFFSETS:] /= _LOOSENING**2
    estimate["feature_precision"] = 0.0
    update(estimate, row, observations, True)
    slope_pull = float(row["discrimination"] - estimate["free_slope"]) if kept[LOG_SLOPE] > 0 else 0.0
    if verdict != CALIBRATED:
        return Corrections(slope_pull=slope_pull)
    variance = float(estimate["covariance"][LOG_SLOPE, LOG_SLOPE])
    held = max(float(kept[LOG_SLOPE]), 0.0) * variance  # the features' weight in the slope
    variance *= 1 - held  # the part that comes from the responses' luck
    stopping = slope_bias(rule) * variance - _ONE_SIDED * held
    # No item is taken under the least slope that it has just been found to have.
    room = float(row["discrimination"]) / rule.min_discrimination - 1 - stopping if rule.min_discrimination else inf
    return Corrections(stopping, max(min(selection * variance, room), 0.0), slope_pull)


def _selection_bias(expected: float, needed: float) -> float:
    """What a slope's relative bias gains, over the variance of its log, from the item's having passed at all.

    A weak item passes only if it comes out steep. Its chance of that is Φ(`expected` − `needed`), in standard errors of
    its rise at the cap. This is the derivative of the chance's log in log a, and so gives one Newton step on the
    likelihood given that it passed. It is 0 for an item that would pass in any case.
    """
    margin = max(expected - needed, 0.0)
    return expected * sqrt(2 / pi) * exp(-(margin**2) / 2) / erfc(-margin / sqrt(2))


def with_estimates(item: Item, estimate: Record, row: Record, corrections: Corrections = _NONE) -> Item:
    """The item with the values of an `ESTIMATE` and its `PARAMETERS` row, and with these `corrections`."""
    log_a, b, time_shift = estimate["point"][:OFFSETS].tolist()
    covariance = estimate["covariance"]
    bias = corrections.stopping_bias + corrections.selection_bias
    slope_variance = exp(2 * log_a) * covariance[LOG_SLOPE, LOG_SLOPE] + corrections.slope_pull**2
    a = float(np.exp(estimate["prior_mean"][LOG_SLOPE])) if item.has_fixed_slope else exp(log_a) / (1 + bias)
    if not item.is_partial_credit:  # the curve turns about its examinees, among whom its height is known
        b -= corrections.selection_bias * covariance[LOG_SLOPE, DIFFICULTY] / covariance[LOG_SLOPE, LOG_SLOPE]
    # Far from its examinees, b is a ratio with the slope below, whose variance has this second-order term.
    b_variance = covariance[DIFFICULTY, DIFFICULTY] + 8 * covariance[LOG_SLOPE, DIFFICULTY] ** 2
    time_slope = float(estimate["time_weight"]) * a
    own_time = estimate["prior_precision"][TIME_SHIFT] != FIXED
    return replace(
        item if scored_on_time(row) else item.on_accuracy_alone(),
        guessing=float(row["guessing"]),
        upper=float(row["upper"]),
        discrimination=min(round(a, 14) if item.has_fixed_slope else a, MAX_DISCRIMINATION),
        difficulty=b,
        steps=steps_of(row),
        time_slope=time_slope if own_time else None,
        time_intercept=time_shift - time_slope * b if own_time else None,
        discrimination_se=None if item.has_fixed_slope else sqrt(slope_variance),
        difficulty_se=sqrt(b_variance),
    )


def with_verdict(
    item: Item, estimate: Record, verdict: int, categories: Ints, reached: float, cutoff: float, passed: Status
) -> Item:
    """The item with the status and note of its verdict, given its responses' `categories` and the criterion `reached`.

    One that met the criterion becomes `passed`. One that is undecided at the cap becomes calibrated, and so waits.
    The note of one that did not pass has the free slope of its `ESTIMATE`, since its discrimination cannot reach 0.
    """
    count, counts = len(categories), np.bincount(categories, minlength=item.categories).tolist()
    unchosen = unchosen_options(counts, item.reversed) if item.is_partial_credit else ""
    caveat = unchosen and f"; {unchosen}"
    if verdict == CALIBRATED:
        return replace(item, status=passed, note=f"calibrated on {count} responses{caveat}")
    slope, error = float(estimate["free_slope"]), float(estimate["free_slope_se"])
    own = f"; its own slope is {slope:z.2f} ± {error:.2f}" if error else ""
    if verdict == MISKEYED:
        fault = "miskeyed or reversed" if item.is_partial_credit else "miskeyed"
        note = f"likely {fault}: abler examinees did worse, in {count} responses{own}"
        return replace(item, status=Status.REJECTED, note=note)
    if verdict == FLAT:
        note = f"flat: it hardly told abilities apart, in {count} responses{own}"
        return replace(item, status=Status.REJECTED, note=note)
    imprecise = reached > cutoff and verdict != MAYBE_FLAT
    doubt = f"its criterion is still {reached:.3f}" if imprecise else "it may be flat"
    note = Note.of(Cause.NEEDS_REVIEW, f"needs review: {doubt}, at the cap of {count} responses{own}{caveat}")
    return replace(item, status=Status.CALIBRATED, note=note)
