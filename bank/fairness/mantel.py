"""Mantel–Haenszel statistics of one item, from its scores counted by group within strata of ability.

A right-or-wrong item gets the Mantel–Haenszel test, with a continuity correction, and the categories of ETS (Zieky,
1993). A partial-credit item gets Mantel's test (1963) and a standardised mean difference. Both get Liu and Agresti's
cumulative common odds ratio (1996), which with two categories is Mantel and Haenszel's.
"""

from math import erfc, inf, isfinite, log, nan, sqrt
from typing import Literal, NamedTuple

import numpy as np

from tempocat.compiled import Floats, Ints

Category = Literal["A", "B", "C"]
"""Negligible, moderate or large DIF."""

DELTA_PER_LOGIT = 2.35
MODERATE_DELTA, LARGE_DELTA = 1.0, 1.5
MODERATE_EFFECT, LARGE_EFFECT = 0.17, 0.25
_SIGNIFICANT = 0.05
_CLEARLY_SIGNIFICANT = 0.01
_ONE_SIDED_Z = 1.645
_LEAST_SHARE_WITHIN = 0.15  # of the variance of an item's score; on a long test even a steep item keeps 0.3


class ItemDif(NamedTuple):
    """One item's statistics. They are NaN, and the category None, if no stratum has both groups and two scores.

    The category alone is None for a partial-credit item that is most of its own match, and whose DIF is left open.
    """

    chi_square: float = nan
    p_value: float = nan
    odds_ratio: float = nan
    """The reference group's odds of a higher score, over the focal group's."""
    delta: float = nan
    """−2.35 log(odds ratio). Below 0 the item is harder for the focal group."""
    category: Category | None = None
    delta_se: float = nan
    """For right-or-wrong items only."""
    effect_size: float = nan
    """The focal group's mean score less that of equally able reference examinees, in SDs of the item's score."""

    @property
    def partial_credit(self) -> bool:
        return isfinite(self.delta) and not isfinite(self.delta_se)

    @property
    def size(self) -> float:
        """The DIF as a multiple of what counts as large, which compares items of both kinds."""
        return abs(self.effect_size) / LARGE_EFFECT if self.partial_credit else abs(self.delta) / LARGE_DELTA


def item_dif(counts: Floats | Ints) -> ItemDif:
    """`counts` is strata × 2 × categories, with the reference group first and the categories from the lowest."""
    counts = counts[(counts.sum(axis=2) > 0).all(axis=1)].astype(np.float64)
    scores = np.arange(counts.shape[2])
    sizes = counts.sum(axis=2)
    total = sizes.sum(axis=1)
    pooled = counts.sum(axis=1)
    means = pooled @ scores / total
    squares = (pooled * (scores - means[:, None]) ** 2).sum(axis=1)
    variance = float((sizes.prod(axis=1) * squares / (total * (total - 1))).sum())
    if variance < 1e-12:
        return ItemDif()
    excess = abs(float((counts[:, 1] @ scores - sizes[:, 1] * means).sum()))
    right_or_wrong = len(scores) == 2
    if right_or_wrong and excess >= 0.5:
        excess -= 0.5
    chi_square = excess**2 / variance
    p_value = erfc(sqrt(chi_square / 2))
    odds_ratio, log_error = _common_odds_ratio(counts)
    delta = -DELTA_PER_LOGIT * log(odds_ratio) if odds_ratio else inf
    effect_size = _standardised_difference(counts)
    category: Category | None
    if right_or_wrong:
        delta_se = DELTA_PER_LOGIT * log_error
        category = _category_by_delta(abs(delta), delta_se, p_value)
    else:
        delta_se = nan
        category = _category_by_effect(abs(effect_size), chi_square, p_value)
        all_squares = pooled.sum(axis=0) @ (scores - np.average(means, weights=total)) ** 2
        if category == "A" and squares.sum() < _LEAST_SHARE_WITHIN * all_squares:
            category = _category_in_own_match(abs(delta), chi_square, p_value)
    return ItemDif(chi_square, p_value, odds_ratio, delta, category, delta_se, effect_size)


def modelled_dif(expected: Floats, z: float) -> ItemDif:
    """The same measures from counts that a model expects, laid out as for `item_dif`, and that model's own test."""
    odds_ratio, _ = _common_odds_ratio(expected)
    delta, effect_size = -DELTA_PER_LOGIT * log(odds_ratio), _standardised_difference(expected)
    p_value = erfc(abs(z) / sqrt(2))
    if expected.shape[2] == 2:
        delta_se = abs(delta / z) if z else inf
        category = _category_by_delta(abs(delta), delta_se, p_value)
    else:
        delta_se = nan
        category = _category_by_effect(abs(effect_size), z**2, p_value)
    return ItemDif(z**2, p_value, odds_ratio, delta, category, delta_se, effect_size)


def _common_odds_ratio(counts: Floats) -> tuple[float, float]:
    """The odds ratio, and the standard error of its log if there are two categories (Robins, Breslow and Greenland)."""
    sizes = counts.sum(axis=2, keepdims=True)
    total = sizes.sum(axis=1)
    low = counts.cumsum(axis=2)[:, :, :-1]
    high = sizes - low
    for_reference = high[:, 0] * low[:, 1] / total
    for_focal = low[:, 0] * high[:, 1] / total
    above, below = float(for_reference.sum()), float(for_focal.sum())
    if not (above and below):
        return inf if above else 0.0, inf
    concordant = (high[:, 0] + low[:, 1]) / total
    variance = ((concordant / above + (1 - concordant) / below) * (for_reference / above + for_focal / below)).sum() / 2
    return above / below, sqrt(variance)


def _standardised_difference(counts: Floats) -> float:
    """Strata are weighted by their focal examinees, and the SD is pooled within the two groups."""
    scores = np.arange(counts.shape[2])
    sizes = counts.sum(axis=2)
    means = counts @ scores / sizes
    difference = np.average(means[:, 1] - means[:, 0], weights=sizes[:, 1])
    by_group = counts.sum(axis=0)
    group_means = by_group @ scores / by_group.sum(axis=1)
    squares = float((by_group * (scores - group_means[:, None]) ** 2).sum())
    return float(difference) / sqrt(squares / (sizes.sum() - 2)) if squares > 0 else float(difference) * inf


def _category_by_delta(delta: float, error: float, p_value: float) -> Category:
    """C needs a delta of 1.5 that is significantly above 1. An infinite one has no error, so its test must be clear."""
    if p_value >= _SIGNIFICANT or delta < MODERATE_DELTA:
        return "A"
    surely_moderate = delta - _ONE_SIDED_Z * error > MODERATE_DELTA if delta < inf else p_value < _CLEARLY_SIGNIFICANT
    return "C" if delta >= LARGE_DELTA and surely_moderate else "B"


def _category_by_effect(effect: float, chi_square: float, p_value: float) -> Category:
    """NAEP's thresholds. As with delta, C must be significantly above the threshold of B, and its test must be clear.

    Otherwise a small sample would put one sound item in twenty there.
    """
    if p_value >= _SIGNIFICANT or effect <= MODERATE_EFFECT:
        return "A"
    surely_moderate = effect * (1 - _ONE_SIDED_Z / sqrt(chi_square)) > MODERATE_EFFECT
    return "C" if effect > LARGE_EFFECT and surely_moderate and p_value < _CLEARLY_SIGNIFICANT else "B"


def _category_in_own_match(delta: float, chi_square: float, p_value: float) -> Category | None:
    """For a partial-credit item whose score all but fixes the stratum, as on a scale of one to three items.

    Its effect size is then near 0 whatever its DIF, but its odds ratio does not shrink. So delta decides, with an error
    taken from the test, and the item is cleared only if delta is significantly short of large.
    """
    error = delta / sqrt(chi_square) if chi_square else inf
    category = _category_by_delta(delta, error, p_value)
    return category if category != "A" or delta + _ONE_SIDED_Z * error < LARGE_DELTA else None
