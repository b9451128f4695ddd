"""Which of an item's categories earns most."""

from tempocat.bank.models import WEIGHTED
from tempocat.compiled import Record, kernel


@kernel
def best_category(item: Record) -> int:
    """The highest, unless a weighted rule gives another more credit."""
    best = item.categories - 1
    if item.model == WEIGHTED:
        for category in range(item.categories):
            if item.levels[category] > item.levels[best]:
                best = category
    return int(best)
