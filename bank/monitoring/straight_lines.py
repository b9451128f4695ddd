"""Straight-lining: one option throughout a questionnaire, though its items are keyed in both directions.

An honest respondent can do that too, in the middle of a short scale. So a line counts only if it is unlikely even at
the abilities that suit it best. The model then flags no kind of honest respondent more often than `_UNLIKELY`.

Without a reversed item there is no verdict, since "never" to every symptom is an honest answer. Calibration is warier,
and may leave such people out: see `calibration/straight_lining.py`.
"""

from math import inf, log

import numpy as np

from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.models import SKIP, has_credits, log_probability, turned
from tempocat.compiled import Flags, Ints, Record, Records, kernel

_UNLIKELY = 0.005
_REACH = 12.0  # logits from an item's difficulty, beyond which its end category is all but certain
_HALVINGS = 24


def straight_liners(patterns: ResponsePatterns, scales: Ints) -> Flags:
    """For each person, whether their rows are a straight line. `scales` numbers the scale of each item."""
    found = np.zeros(len(patterns.starts) - 1, np.bool_)
    if patterns.items["reversed"].any():
        rows = patterns.rows.copy()
        rows["offset"] = scales[rows["item"]]
        _mark_each(patterns.items, rows, patterns.starts, found)
    return found


@kernel
def _mark_each(items: Records, rows: Records, starts: Ints, found: Flags) -> None:
    for person in range(len(found)):
        found[person] = is_straight_line(items, rows[starts[person] : starts[person + 1]])


@kernel
def is_straight_line(items: Records, responses: Records) -> bool:
    """Of one person's scored `RESPONSE` rows. Their `offset` serves only to tell the scales apart."""
    yes_no = has_reversed = False
    for response in responses:
        item = items[response.item]
        has_reversed |= item.reversed
        yes_no |= item.reversed and item.categories == 2  # otherwise two categories are right and wrong
    if not (has_reversed and _has_one_option(items, responses, yes_no)):
        return False
    log_chance = 0.0
    for position in range(len(responses)):
        is_first_of_scale = True
        for earlier in range(position):
            is_first_of_scale &= responses[earlier].offset != responses[position].offset
        if is_first_of_scale:
            log_chance += _highest_log_chance(items, responses, responses[position].offset, yes_no)
    return log_chance < log(_UNLIKELY)


@kernel
def _has_one_option(items: Records, responses: Records, yes_no: bool) -> bool:
    """Whether the ratings are most of the answers, are keyed both ways, and all have the same option."""
    answers = ratings = reversed_ratings = first = 0
    first_place = 0.0
    same_number = same_place = True
    for response in responses:
        item = items[response.item]
        answers += _is_answered(item, response)
        if _is_rating(item, response, yes_no):
            option = turned(item, response.answer)
            place = option / (item.categories - 1)  # the last of five options is in the place of the last of seven
            if not ratings:
                first, first_place = option, place
            ratings += 1
            reversed_ratings += item.reversed
            same_number &= option == first
            same_place &= place == first_place
    return (same_number or same_place) and 0 < reversed_ratings < ratings and 2 * ratings >= answers


@kernel
def _highest_log_chance(items: Records, responses: Records, offset: float, yes_no: bool) -> float:
    """Of the ratings on one scale, at any ability. Their log likelihood is concave, so bisection finds its top."""
    low, high = inf, -inf
    for response in responses:
        item = items[response.item]
        low = min(low, item.difficulty - _REACH / item.discrimination)
        high = max(high, item.difficulty + _REACH / item.discrimination)
    total = 0.0
    for _ in range(_HALVINGS):
        ability = (low + high) / 2
        total = slope = 0.0
        for response in responses:
            item = items[response.item]
            if response.offset == offset and _is_rating(item, response, yes_no):
                log_chance, derivative = log_probability(item, response.answer, ability)
                total += log_chance
                slope += item.discrimination * derivative
        low, high = (ability, high) if slope > 0.0 else (low, ability)
    return total


@kernel
def _is_rating(item: Record, response: Record, yes_no: bool) -> bool:
    return bool(_is_answered(item, response) and not has_credits(item) and (yes_no or item.categories > 2))


@kernel
def _is_answered(item: Record, response: Record) -> bool:
    return bool(response.answer != SKIP and not response.seconds >= item.time_limit)
