"""What an item's categories are worth. Under a weighted rule they are options in any order, each with its credit."""

from collections.abc import Sequence

import numpy as np

from tempocat.bank.items import MAX_CATEGORIES, Item
from tempocat.compiled import Floats, Ints


def score_table(items: Sequence[Item]) -> Ints:
    """Items × categories: ordered scores from 0. Options with the same credit have the same score."""
    scores = np.tile(np.arange(MAX_CATEGORIES), (len(items), 1))
    for own, item in zip(scores, items, strict=True):
        if item.has_credits:
            own[: item.categories] = np.unique(item.credits, return_inverse=True)[1]
    return scores


def mark_table(items: Sequence[Item]) -> Floats:
    """Items × categories: the share of full marks, from 0 for the worst category to 1 for the best."""
    marks = np.zeros((len(items), MAX_CATEGORIES))
    for own, item in zip(marks, items, strict=True):
        worth = np.array(item.credits or range(item.categories))
        own[: item.categories] = (worth - worth.min()) / np.ptp(worth)
    return marks
