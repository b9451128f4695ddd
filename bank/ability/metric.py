"""Whether a bank's parameters and a prior on ability are on one metric, on which every score is finite.

A bank in other units than the prior, such as T-scores under N(0, 1), gives scores that look like any others and mean
nothing. The tests here use medians, so a few extreme items do not fail a bank.
"""

from collections.abc import Sequence
from statistics import median, quantiles

from tempocat.bank.items import Item

MAX_LOGITS = 1e5
"""How far from the prior mean an item may lie. Much further, and its likelihood is lost in rounding."""
MAX_TIME_WEIGHT = 1e3
"""The largest credit, and the most that the time's tilt may change over one prior SD."""
PRIOR_OPTIONS = "--prior-mean {mean} --prior-sd {sd}"
"""The `setting` of `metric_error` for a command."""

_REACH_IN_SDS = 3.0  # hardly anyone is expected further than this from the prior mean
_REACH_IN_LOGITS = 1.5  # an item says little about abilities further than this from its difficulty
_WIDEST_SPREAD = 5.0  # of the difficulties, in prior SDs
_FLATTEST = 0.1  # logits for a prior SD
_IQR_IN_SDS = 1.349


def unbounded_item(items: Sequence[Item], mean: float, sd: float) -> str | None:
    """Why one of these calibrated items cannot give a finite score under the prior N(mean, sd²), if any cannot."""
    for item in items:
        for location in item.steps or (item.difficulty or 0.0,):
            if abs(location - mean) * max(item.discrimination or 0.0, 1 / sd) > MAX_LOGITS:
                return f"item {item.id!r}: a difficulty of {location:g} is too far from every ability to give a score"
        if any(abs(credit) > MAX_TIME_WEIGHT for credit in item.credits):
            return f"item {item.id!r}: credits must lie within ±{MAX_TIME_WEIGHT:g} to give a score"
        slope, intercept = item.time_slope or 0.0, item.time_intercept or 0.0
        if abs(slope) * sd > MAX_TIME_WEIGHT or abs(slope * mean + intercept) > MAX_LOGITS:
            given = f"a time_slope of {slope:g} and a time_intercept of {intercept:g}"
            return f"item {item.id!r}: {given} are too large to give a score"
    return None


def fitting_prior(items: Sequence[Item], mean: float, sd: float) -> tuple[float, float] | None:
    """A prior mean and SD that suit these calibrated items, if they lie far outside N(mean, sd²). Otherwise None."""
    if not items:
        return None
    difficulties = [item.difficulty or 0.0 for item in items]
    centre = median(difficulties)
    slope = median(item.discrimination or 0.0 for item in items)
    low, _, high = quantiles(difficulties, method="inclusive") if len(items) > 1 else [centre] * 3
    spread = (high - low) / _IQR_IN_SDS
    off_centre = abs(centre - mean) > _REACH_IN_SDS * sd + _REACH_IN_LOGITS / slope
    too_wide = spread > _WIDEST_SPREAD * sd and slope * sd < _FLATTEST
    return (centre, max(spread, 1 / slope)) if off_centre or too_wide else None


def metric_error(items: Sequence[Item], mean: float, sd: float, setting: str) -> str | None:
    """Why these calibrated items cannot be scored under the prior, if they cannot.

    `setting` is how the caller's user sets a prior, as a format with the fields `mean` and `sd`.
    """
    if not (abs(mean) <= 1e6 and 1e-6 <= sd <= 1e6):
        return f"the prior has mean {mean} and SD {sd}; the mean must be within ±1e6, and the SD from 1e-6 to 1e6"
    if (fitting := fitting_prior(items, mean, sd)) is None:
        return unbounded_item(items, mean, sd)
    difficulties = [item.difficulty or 0.0 for item in items]
    advice = setting.format(mean=f"{fitting[0]:.3g}", sd=f"{fitting[1]:.2g}")
    return (
        f"the bank's difficulties run from {min(difficulties):.3g} to {max(difficulties):.3g}, far outside the prior of"
        f" {mean:g} ± {sd:g}. Give the mean and SD of ability in the bank's units; its items suggest {advice}"
    )
