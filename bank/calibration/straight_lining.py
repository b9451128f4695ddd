"""Straight-liners: respondents who tick the same option on every rating item, whatever it asks.

They seem to lie at one end of the scale, and give that end's answer to a flat or a reversed item too. So a few of them
make the flat item look sound, and flatten the reversed one. Unless some of their items are reversed, their answers are
also those of an honest person at the floor or the ceiling.
"""

from math import isnan, nan

import numpy as np

from tempocat.bank.models import has_credits, probability
from tempocat.bank.models.credits import turned
from tempocat.compiled import Flags, Floats, Ints, Records, compiled, kernel

_LEAST_PATTERNS = 16  # ways to answer the ratings after the first; with fewer, most honest people would agree too
_NODES = np.linspace(-6.0, 6.0, 49)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


@kernel
def same_option(items: Records, item: Ints, category: Ints, skipped: Flags, yes_no: bool) -> float:
    """The option that one person ticked throughout, from 0 for the first to 1 for the last, or NaN.

    Ratings must be at least half of the answers. Two-category items count only if they are `yes_no` questions.
    """
    answers = ratings = first = 0
    patterns, place = 1.0, nan
    same_number = same_place = True
    for position in range(len(item)):
        row = items[item[position]]
        answers += not skipped[position]
        if skipped[position] or has_credits(row) or (row.categories == 2 and not yes_no):
            continue
        option = turned(row, category[position])
        if ratings:
            patterns *= row.categories
        else:
            first, place = option, option / (row.categories - 1)
        ratings += 1
        same_number &= option == first
        same_place &= option / (row.categories - 1) == place  # the last of five options, and the last of seven
        if not (same_number or same_place):
            return nan
    return place if patterns >= _LEAST_PATTERNS and 2 * ratings >= answers else nan


@kernel
def honest_chance(items: Records, item: Ints, category: Ints, skipped: Flags, mean: float, sd: float) -> float:
    """The chance of one person's answers under the model, in a normal population."""
    total = 0.0
    for node in range(len(_NODES)):
        chance = _WEIGHTS[node]
        for position in range(len(item)):
            if not skipped[position]:
                chance *= probability(items[item[position]], category[position], mean + sd * _NODES[node])
        total += chance
    return total


@compiled
def straight_lines(
    items: Records, item: Ints, category: Ints, skipped: Flags, starts: Ints, yes_no: bool, mean: float, sd: float
) -> tuple[Floats, Floats]:
    """Each person's `same_option` and, where there is one, `honest_chance`. Person p gave `starts[p]:starts[p + 1]`."""
    options = np.empty(len(starts) - 1)
    chances = np.ones(len(options))
    for person in range(len(options)):
        own = slice(starts[person], starts[person + 1])
        options[person] = same_option(items, item[own], category[own], skipped[own], yes_no)
        if not isnan(options[person]):
            chances[person] = honest_chance(items, item[own], category[own], skipped[own], mean, sd)
    return options, chances
