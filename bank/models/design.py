"""What a response tells about an item's own parameters, for calibrating pretest items and routing examinees to them.

Every item has a slope and a difficulty. A partial-credit item with m steps also has m − 1 *offsets*, which say how its
steps lie about its difficulty. A step's threshold, a·(step − difficulty), is in logits. The thresholds sum to 0, and
the offsets are their coordinates in the orthonormal basis `CONTRASTS`.
"""

from math import exp, log, sqrt

import numpy as np

from tempocat.bank.items import MAX_CATEGORIES
from tempocat.bank.models.coefficients import threshold_score
from tempocat.bank.models.credits import category_slope
from tempocat.bank.models.rows import has_ordered_steps, is_partial_credit
from tempocat.bank.models.special import logistic, tilted_variance
from tempocat.compiled import Floats, Record, inline_kernel, kernel

_FURTHEST_LOGIT = 30.0
MAX_OFFSETS = MAX_CATEGORIES - 2
CONTRASTS = np.array(
    [np.r_[[-1] * n, n, [0] * (MAX_OFFSETS - n)] / sqrt(n * (n + 1)) for n in range(1, MAX_OFFSETS + 1)]
)
"""(offset, step): Helmert's contrasts, each of one step with those before it, so they serve any number of steps."""


@kernel
def peak_logit(guessing: float) -> float:
    """The x at which an item with guessing is most informative (Birnbaum, 1968)."""
    return log((1.0 + sqrt(1.0 + 8.0 * guessing)) / 2.0)


@inline_kernel
def logit_information(x: float, guessing: float, time_weight: float) -> float:
    """A right-or-wrong item's Fisher information on x. Time follows y = time_weight·x: a weight of 0 leaves it out."""
    chance = logistic(x)
    information = chance * (1.0 - chance)
    if guessing:
        known = (1.0 - guessing) * chance
        information *= known / (guessing + known)
    if time_weight:
        information += time_weight * time_weight * tilted_variance(time_weight * x)
    return information


@inline_kernel
def offset_count(item: Record) -> int:
    """How many parameters the item's accuracy has beyond its slope and difficulty."""
    return int(item.categories - 2 if is_partial_credit(item) else 0)


def offsets_of(item: Record) -> Floats:
    """The offsets of a `PARAMETERS` row."""
    count = offset_count(item)
    return np.asarray(CONTRASTS[:count, : count + 1] @ item["levels"][1 : count + 2] * item["discrimination"])


def steps_of(item: Record) -> tuple[float, ...]:
    """The steps of a `PARAMETERS` row, on the ability scale. Only a partial-credit item has any."""
    return tuple((item["difficulty"] + item["levels"][1 : item["categories"]]).tolist()) * bool(is_partial_credit(item))


@kernel
def set_offsets(item: Record, offsets: Floats, least_gap: float) -> None:
    """Give a row that has its slope these offsets.

    Where steps must rise, thresholds are first pushed `least_gap` logits apart, and `offsets` is changed to match.
    """
    steps = offset_count(item) + 1
    previous = -np.inf
    total = 0.0
    for step in range(steps):
        threshold = 0.0
        for offset in range(steps - 1):
            threshold += CONTRASTS[offset, step] * offsets[offset]
        if has_ordered_steps(item):
            threshold = previous = max(threshold, previous + least_gap)
        item.levels[step + 1] = threshold
        total += threshold
    for offset in range(steps - 1):
        offsets[offset] = 0.0
        for step in range(steps):
            offsets[offset] += CONTRASTS[offset, step] * item.levels[step + 1]
    for step in range(steps):
        item.levels[step + 1] = (item.levels[step + 1] - total / steps) / item.discrimination


@kernel
def offset_scores(item: Record, ability: float, chances: Floats, by_x: Floats, by_offset: Floats) -> None:
    """For each category of a partial-credit item, fill in its probability and the derivatives of its log.

    `by_x` is indexed by category, and `by_offset` by category and offset.
    """
    x = item.discrimination * (ability - item.difficulty)
    _fill_chances(item, x, chances)
    for category in range(item.categories):
        by_x[category] = 0.0
        by_offset[category, :] = 0.0
        for step in range(item.categories - 1):
            score = threshold_score(item, category, step + 1, x, chances)
            if score != 0.0:
                by_x[category] -= score
                for offset in range(item.categories - 2):
                    by_offset[category, offset] += CONTRASTS[offset, step] * score


@kernel
def _fill_chances(item: Record, x: float, chances: Floats) -> None:
    """Every category's probability at once, with one exponential for each step."""
    chances[0] = total = 1.0
    for step in range(1, item.categories):
        logit = min(max(x - item.discrimination * item.levels[step], -_FURTHEST_LOGIT), _FURTHEST_LOGIT)
        if has_ordered_steps(item):
            chances[step] = logistic(logit)
            chances[step - 1] = max(chances[step - 1] - chances[step], 1e-16)
        else:
            chances[step] = chances[step - 1] * exp(logit)
            total += chances[step]
    for category in range(item.categories):
        chances[category] /= total


@kernel
def null_scores(item: Record, shares: Floats, scores: Floats) -> None:
    """Fill in what multiplies x in each category's log odds near a slope of 0, where the categories have these shares.

    Under the graded model that is twice the category's mid-rank, up to a constant.
    """
    below = 0.0
    for category in range(item.categories):
        scores[category] = 2 * below + shares[category] if has_ordered_steps(item) else category_slope(item, category)
        below += shares[category]
