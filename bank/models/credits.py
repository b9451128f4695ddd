"""What each of an item's categories earns, and which category and residual an answer counts as."""

from math import nan

from tempocat.bank.models.rows import has_credits, scored_on_time
from tempocat.compiled import Record, inline_kernel

SKIP = -1
"""The answer of someone who gave none."""


@inline_kernel
def category_credit(item: Record, category: int) -> float:
    """What the category earns: its number, unless a weighted rule gives it a credit."""
    return float(item.levels[category] if has_credits(item) else category)


@inline_kernel
def category_slope(item: Record, category: int) -> float:
    """What multiplies x in the log odds of this category, near x = 0."""
    return float(item.levels[category] / 2 if has_credits(item) else category)


@inline_kernel
def best_category(item: Record) -> int:
    """The highest category, unless a weighted rule gives another more credit."""
    best = item.categories - 1
    if has_credits(item):
        for category in range(item.categories):
            if item.levels[category] > item.levels[best]:
                best = category
    return int(best)


@inline_kernel
def worst_category(item: Record) -> int:
    """The lowest category, unless a weighted rule gives another less credit."""
    worst = 0
    if has_credits(item):
        for category in range(item.categories):
            if item.levels[category] < item.levels[worst]:
                worst = category
    return worst


@inline_kernel
def turned(item: Record, answer: int) -> int:
    """The category of an answer, or the answer for a category. They differ only if the item is reversed."""
    return int(item.categories - 1 - answer if item.reversed and answer >= 0 else answer)


@inline_kernel
def evidence(item: Record, answer: int, seconds: float, timeouts_zero: bool) -> tuple[int, float]:
    """The category and residual that an answer counts as. `seconds` is NaN or 0 where there is no time.

    A reversed item's answer is turned round. A skip or a timeout is the worst category. Its time says nothing, or with
    `timeouts_zero` it scores zero, as in Maris and van der Maas.
    """
    if answer == SKIP or seconds >= item.time_limit:
        return worst_category(item), 0.0 if timeouts_zero and scored_on_time(item) else nan
    if scored_on_time(item) and seconds > item.non_decision_time:
        return turned(item, answer), (item.time_limit - seconds) / (item.time_limit - item.non_decision_time)
    return turned(item, answer), nan
