"""When a pretest item is finished, and whether it is sound.

An item is promoted on two counts: its estimates are precise enough, and abler examinees surely do better on it. The
second is judged on the `trend` of its answers, because the estimate of log a cannot reach 0, so that a flat item can
look precise, and because a model with guessing cannot fall, so that a miskeyed item would look hard.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from tempocat.bank.calibration.engagement import CLICKING_LUCK, by_luck
from tempocat.bank.calibration.online.estimation import update
from tempocat.bank.calibration.online.state import DIFFICULTY, LOG_SLOPE, OFFSETS, criterion, slope_knowledge
from tempocat.bank.models import has_credits, is_right_or_wrong
from tempocat.bank.models.design import CONTRASTS, logit_information, null_scores, offset_count, peak_logit
from tempocat.compiled import Floats, Record, Records, compiled, kernel

RUNNING, CALIBRATED, MISKEYED, FLAT, UNDECIDED, MAYBE_FLAT = range(6)
"""The verdicts. An item that reaches the cap with no other is `UNDECIDED` if abler examinees surely do better on it,
and otherwise `MAYBE_FLAT`."""

_FEWEST_TO_REJECT = 30
_LOOK_EVERY = 10  # responses
_SURE = 3.5  # standard errors; the slope is looked at many times on the way
_SURE_ONCE = 2.7  # at the cap, which is one look; a higher bar would pass only the weak items that came out steep
_IF_EXPECTED = 0.6  # fewer, for as long as an item's responses agree with the slope that its features give
_FALLING = 2.0  # standard errors, to tell a miskeyed item from a flat one once it is rejected
# The one look at the cap rejects under 2% of the items whose slope is a quarter over the least allowed. It needs a
# standard error under half that least slope: with a larger one it would miss most flat items, and catch sound ones.
_SURE_AT_CAP = 2.1
_BARELY_SOUND = 1.25
_FLOOR = 0.4  # shares right: about what guessing gives, and what slips leave
_CEILING = 0.85
_DOUBTED = 0.6  # an item is in doubt if its prior keeps less than this share of its features' precision
_SECOND_LOOK = 1.15  # times the responses that it had at its last full fit
_FIXED_DESIGN = 26.0  # over the cutoff: the 400 responses that a field test without routing usually takes
_ALLOWANCE = 1.25  # times the best design's responses: what routing takes when it finds examinees at the design points
_DESIGN_LOGIT = 1.1  # of the design point 0.75
_PER_STEP = 0.2  # how much longer a field test is for each further step of an item
_ROUTED_SHARE = 0.53  # of a fixed design's responses, for partial credit: routed items are then as precise
_TAIL = 1.28  # SDs: an item for the furthest tenth of examinees is judged where that tail begins
_NODES = np.linspace(-2.0, 2.0, 9)  # in SDs of the examinees who will meet an item
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


class StoppingRule(NamedTuple):
    """When an item is finished."""

    cutoff: float
    spread: float
    """The constant c of the criterion."""
    max_responses: int
    min_discrimination: float
    """On the ability scale."""
    weak: float = -inf
    able: float = inf
    """Examinees whose mean lies outside these two are unlike those whom the test is for."""
    routed: bool = False
    """Whether examinees are chosen for their abilities."""


class Trend(NamedTuple):
    """The slope of the logit of an item's score on ability, by one Newton step from a slope of 0."""

    slope: float
    error: float
    influence: float
    """The most that any one response adds to the slope, or takes from it."""
    mean_ability: float
    mean_score: float
    """As a share of the highest category."""
    earnest_rise: float
    """In standard errors, if some examinees clicked at random, and without the most influential response."""


@compiled
def judge(
    estimate: Record, item: Record, observations: Records, rule: StoppingRule, mean: float, sd: float
) -> tuple[int, float]:
    """Update an `ESTIMATE`, and return its verdict and criterion. The examinees have this `mean` and `sd`."""
    update(estimate, item, observations, _is_due_a_second_look(estimate))
    reached = remaining_error(estimate, item, rule, mean, sd)
    at_cap = estimate.count >= rule.max_responses
    if not (at_cap or reached <= rule.cutoff or estimate.count % _LOOK_EVERY == 0):
        return RUNNING, reached
    if not at_cap and estimate.free_slope < rule.min_discrimination and estimate.count % _LOOK_EVERY:
        return RUNNING, reached  # it is unlikely to pass, and every look would cost a full fit
    found = trend(item, observations[: estimate.count])
    if _verdict(estimate, item, found, reached, rule, -inf, mean) == RUNNING:
        return RUNNING, reached
    update(estimate, item, observations, True)  # a verdict must survive a full fit
    reached = remaining_error(estimate, item, rule, mean, sd)
    return _verdict(estimate, item, found, reached, rule, estimate.free_slope, mean), reached


@kernel
def _is_due_a_second_look(estimate: Record) -> bool:
    """Whether to ask again, by a full fit, if an item follows its features. One in doubt runs much longer."""
    doubted = estimate.prior_precision[LOG_SLOPE] < _DOUBTED * estimate.feature_precision[LOG_SLOPE]
    return bool(doubted and estimate.count >= max(_SECOND_LOOK * estimate.refitted, estimate.refitted + _LOOK_EVERY))


@kernel
def _verdict(
    estimate: Record, item: Record, found: Trend, reached: float, rule: StoppingRule, slope: float, mean: float
) -> int:
    """`slope` is the model's, without a prior. Before a full fit it is −inf, so that no verdict is missed."""
    least, at_cap = rule.min_discrimination, estimate.count >= rule.max_responses
    sure = _SURE_ONCE if at_cap else _SURE - _IF_EXPECTED * slope_knowledge(estimate, rule.cutoff)
    rises = _rise(found) > sure
    finished = rises and reached <= rule.cutoff
    if finished and slope >= least:
        return CALIBRATED
    last_look = at_cap and rule.weak <= mean <= rule.able  # among unusual examinees, a person decides
    too_low = slope + (_SURE_AT_CAP if last_look else _SURE) * estimate.free_slope_se < least
    if finished and too_low:
        return FLAT
    if estimate.count >= _FEWEST_TO_REJECT and _is_clearly_under(least, item, found, rule, last_look):
        if found.slope + _FALLING * found.error < 0.0:
            return MISKEYED
        if not rises or too_low:  # one step understates a steep slope
            return FLAT
    if not at_cap:
        return RUNNING
    return UNDECIDED if rises else MAYBE_FLAT


@compiled
def rise_at_cap(estimate: Record, item: Record, observations: Records, rule: StoppingRule) -> tuple[float, float]:
    """The rise that an item's answers would show if they went on alike to the cap, and the least that passes there."""
    found = trend(item, observations[: estimate.count])
    return _rise(found) * sqrt(rule.max_responses / estimate.count), _SURE_ONCE


@kernel
def _rise(found: Trend) -> float:
    """In standard errors, by the more doubtful of the two tests."""
    return min((found.slope - found.influence) / found.error, found.earnest_rise)


@kernel
def _is_clearly_under(least: float, item: Record, found: Trend, rule: StoppingRule, last_look: bool) -> bool:
    """Whether the trend shows a slope under the `least`."""
    # A sound item that is far too hard for a weak group is flat among them, or even falls as distractors draw them.
    too_hard = found.mean_ability < rule.weak and found.mean_score < _FLOOR
    too_easy = found.mean_ability > rule.able and found.mean_score > _CEILING
    if not has_credits(item) and (too_hard or too_easy):
        return False
    if item.guessing:  # it flattens the trend, the more so the harder the item is
        least *= max(1.0 - item.guessing / found.mean_score, 0.0) / (1.0 - item.guessing)
    slope = found.slope + found.influence
    if last_look and 2 * found.error < rule.min_discrimination:
        return slope < least and slope + _SURE_AT_CAP * found.error < _BARELY_SOUND * least
    return slope + _SURE * found.error < least


@kernel
def remaining_error(estimate: Record, item: Record, rule: StoppingRule, mean: float, sd: float) -> float:
    """Buyske's criterion, or the error for the examinees who will meet the item, if that is less.

    The criterion assumes examinees at the design points. An item that has had `_enough_responses` without
    meeting it lacks them, and from then on only its error among the examinees that there are holds it back.
    """
    ideal = _typical_error(estimate, item, rule)
    responses = min(_enough_responses(estimate, item, rule), rule.max_responses)
    floor = rule.cutoff * (responses / estimate.count)
    if ideal <= floor or 2 * estimate.count < responses:
        return ideal
    return min(ideal, max(floor, _served_error(estimate, item, rule.spread, mean, sd)))


@kernel
def _typical_error(estimate: Record, item: Record, rule: StoppingRule) -> float:
    """Buyske's criterion, which is relaxed as far as the item's features tell its slope.

    Designs are compared by the mean log of the real error. With parts s and d for the slope and the difficulty, that is
    the same for all items with the same (√s + √d)²/2. This is about s + d, unless one part is much the smaller.
    """
    total = criterion(estimate, item, rule.spread)
    if offset_count(item) or not estimate.feature_precision[LOG_SLOPE]:
        return total
    known = min((estimate.feature_precision[LOG_SLOPE] - estimate.bank_precision[LOG_SLOPE]) * rule.cutoff / 4, 1.0)
    slope = estimate.covariance[LOG_SLOPE, LOG_SLOPE]
    return float(total - known * (sqrt(max(total - slope, 0.0)) - sqrt(slope)) ** 2 / 2)


@kernel
def _enough_responses(estimate: Record, item: Record, rule: StoppingRule) -> float:
    """The responses of a field test without routing, or a little more than the best design's if the item is routed."""
    responses = _FIXED_DESIGN * (1.0 + _PER_STEP * offset_count(item))
    if rule.routed and offset_count(item):
        responses *= _ROUTED_SHARE
    elif rule.routed and is_right_or_wrong(item):
        peak = peak_logit(item.guessing)
        below = logit_information(peak - _DESIGN_LOGIT, item.guessing, estimate.time_weight)
        above = logit_information(peak + _DESIGN_LOGIT, item.guessing, estimate.time_weight)
        unknown = 1.0 - slope_knowledge(estimate, rule.cutoff)
        responses = min(responses, _ALLOWANCE * (unknown / _DESIGN_LOGIT**2 + rule.spread) * 2 / (below + above))
    return responses / rule.cutoff


@kernel
def _served_error(estimate: Record, item: Record, spread: float, mean: float, sd: float) -> float:
    """c times the variance of x = a(θ − b), averaged over those who will be served the item, by its information.

    Selection picks examinees with x ~ N(0, 1/c) from the population. From an endless one, this is Buyske's criterion.
    Under partial credit it is the mean over the steps, each taken as an item of its own.
    """
    a, b, covariance = item.discrimination, item.difficulty, estimate.covariance
    steps = offset_count(item) + 1
    pull = spread * (a * sd) ** 2
    total = matched = 0.0
    for step in range(steps):
        location = b + item.levels[step + 1] * (steps > 1)
        centre = mean + sd * min(max((location - mean) / sd * pull / (1 + pull), -_TAIL), _TAIL)
        # The variance of the step's logit is a quadratic in x.
        linear = -2 * a * covariance[LOG_SLOPE, DIFFICULTY]
        constant = a * a * covariance[DIFFICULTY, DIFFICULTY]
        for offset in range(steps - 1):
            contrast, row = CONTRASTS[offset, step], covariance[OFFSETS + offset]
            linear -= 2 * contrast * row[LOG_SLOPE]
            constant += 2 * a * contrast * row[DIFFICULTY]
            for other in range(steps - 1):
                constant += contrast * CONTRASTS[other, step] * row[OFFSETS + other]
        for node in range(len(_NODES)):
            ability = centre + _NODES[node] * sd / sqrt(1 + pull)
            x = a * (ability - b)
            variance = x * x * covariance[LOG_SLOPE, LOG_SLOPE] + x * linear + constant
            total += _WEIGHTS[node] * logit_information(a * (ability - location), 0.0, 0.0) * variance
            matched += _WEIGHTS[node] * logit_information(_NODES[node] / sqrt(spread), 0.0, 0.0)
    return spread * total / matched


@compiled
def trend(item: Record, observations: Records) -> Trend:
    """The trend in `OBSERVATION` rows. Its error is infinite with nothing to compare, as when answers are alike."""
    shares = np.zeros(item.categories)
    ability = 0.0
    for seen in observations:
        ability += seen.mean / len(observations)
        shares[seen.category] += 1.0
    shares /= len(observations)
    values = np.zeros(item.categories)
    null_scores(item, shares, values)
    mean_value = score = 0.0
    for category in range(item.categories):
        mean_value += shares[category] * values[category]
        score += shares[category] * category / (item.categories - 1)
    abilities = scores = products = largest = 0.0
    for seen in observations:
        above, better = seen.mean - ability, values[seen.category] - mean_value
        abilities += above * above
        scores += better * better
        products += above * better
        largest = max(largest, abs(above * better))
    information = abilities * scores / len(observations)
    if information <= 0.0:
        return Trend(0.0, inf, 0.0, ability, score, 0.0)
    earnest_rise = _earnest_rise(item, observations, values)
    return Trend(products / information, 1 / sqrt(information), largest / information, ability, score, earnest_rise)


@kernel
def _earnest_rise(item: Record, observations: Records, values: Floats) -> float:
    """The score test of a slope of 0, where each answer may be a click at random. `values` score the categories.

    Some who click pass for weak examinees, and would make an easy flat item rise. So an answer counts as far as it was
    in earnest, and is compared with what a flat item and clicking would give between them. The doubts err on the high
    side, so this can hold an item back but is no ground to reject it.
    """
    clicked = 0.0
    for category in range(item.categories):
        clicked += by_luck(item, category, CLICKING_LUCK) * values[category]
    total, ability, lift = 1e-9, 0.0, 0.0
    for seen in observations:
        earnest = 1.0 - seen.doubt
        total += earnest * earnest
        ability += earnest * earnest * seen.mean
        lift += earnest * (values[seen.category] - clicked)
    ability /= total
    lift /= total
    levers = residuals = products = largest = 0.0
    for seen in observations:
        earnest = 1.0 - seen.doubt
        lever, residual = earnest * (seen.mean - ability), values[seen.category] - clicked - earnest * lift
        levers += lever * lever
        residuals += (earnest * residual) ** 2
        products += lever * residual
        largest = max(largest, abs(lever * residual))
    return (products - largest) / sqrt(max(levers * residuals / total, 1e-12))
