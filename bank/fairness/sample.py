"""The responses of two groups, arranged for a study of DIF."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tempocat.bank.ability.patterns import on_standard_clock
from tempocat.bank.items import Item
from tempocat.bank.marks import score_table
from tempocat.bank.models import SKIP
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags, Floats, Ints

REFERENCE, FOCAL, NEITHER = 0, 1, -1
_NEARLY_THE_LIMIT = 0.98


@dataclass(frozen=True, eq=False)
class GroupedResponses:
    """Each array has an entry for each response, except where it says otherwise.

    Ability is matched scale by scale, so a *profile* is one person's responses on one scale.
    """

    responses: Responses
    items: list[Item]
    """In the order of `responses.items`. One that has no parameters gives only its id and its time limit."""
    categories: Ints
    """For each item, how many scores it has."""
    group: Ints
    """`REFERENCE` or `FOCAL`."""
    score: Ints
    """The category, or under a weighted rule the rank of its credit. It is 0 for a timeout, which the statistics of
    DIF leave out, since it says more of the clock."""
    category: Ints
    """The category that the item's model knows the response as: the worst for a skip or a timeout."""
    seconds: Floats
    """On the item's own clock, and the limit for a timeout. NaN for a skip, or without a time."""
    timeout: Flags
    profile: Ints
    profile_group: Ints
    profile_scale: Ints
    """For each profile, its group and its scale's number."""

    @classmethod
    def of(cls, responses: Responses, items: list[Item], categories: Ints, groups: Ints) -> Self:
        """`groups` has an entry for each person. Those of `NEITHER` group are left out, as is a second response.

        A skipped right-or-wrong item is wrong, and a skipped partial-credit item is left out.
        """
        responses, items = _turned_round(responses, items, categories)
        scores = score_table(items)
        categories = np.array([own[:count].max() + 1 for own, count in zip(scores, categories, strict=True)])
        limits = np.array([item.time_limit or np.inf for item in items])
        answer, seconds = on_standard_clock(responses, limits)
        limit = np.where(np.isfinite(limits[responses.item]), limits[responses.item], responses.time_limit)
        ran_out = (answer == SKIP) & np.isfinite(limit) & ~(seconds < _NEARLY_THE_LIMIT * limit)
        timeout = ran_out | (seconds >= limit)
        skipped = (answer == SKIP) & ~timeout
        usable = (groups[responses.person] != NEITHER) & ~(skipped & (categories[responses.item] > 2))
        usable &= _is_first(responses)
        kept = responses.only(usable)
        category = np.where(timeout | skipped, scores.argmin(axis=1)[responses.item], answer)[usable]
        scales = np.unique([item.scale for item in items], return_inverse=True)[1]
        scale_count = int(scales.max()) + 1
        keys, profile = np.unique(kept.person.astype(np.int64) * scale_count + scales[kept.item], return_inverse=True)
        return cls(
            responses=kept,
            items=items,
            categories=categories,
            group=groups[kept.person],
            score=scores[kept.item, category],
            category=category,
            seconds=np.where(timeout, limit, np.where(skipped | (seconds <= 0), np.nan, seconds))[usable],
            timeout=timeout[usable],
            profile=profile,
            profile_group=groups[keys // scale_count],
            profile_scale=keys % scale_count,
        )

    @cached_property
    def item(self) -> Ints:
        return self.responses.item.astype(np.int64)

    @cached_property
    def answered_by_item(self) -> list[Ints]:
        """For each item, the positions of its responses that are not timeouts."""
        rows = np.flatnonzero(~self.timeout)
        ends = np.bincount(self.item[rows], minlength=len(self.items)).cumsum()
        return np.split(rows[self.item[rows].argsort(kind="stable")], ends[:-1])

    @cached_property
    def is_complete(self) -> bool:
        """Whether everyone answered every item in time."""
        return int((~self.timeout).sum()) == len(np.unique(self.responses.person)) * len(self.items)

    @property
    def has_parameters(self) -> Flags:
        """For each item, whether the bank gives it a slope above 0."""
        return np.array([(item.discrimination or 0) > 0 for item in self.items])


def _turned_round(responses: Responses, items: list[Item], categories: Ints) -> tuple[Responses, list[Item]]:
    """The responses and items as if no item were reversed, so that a higher score always means more of the ability."""
    turned = np.array([item.reversed for item in items])[responses.item] & (responses.answer >= 0)
    answer = np.where(turned, categories[responses.item] - 1 - responses.answer, responses.answer).astype(np.int8)
    return replace(responses, answer=answer), [replace(item, reversed=False) for item in items]


def _is_first(responses: Responses) -> Flags:
    """Whether each response is its person's first to its item, in their first attempt."""
    first = np.zeros(len(responses), bool)
    in_first_attempt = np.ones(len(responses), bool)
    if responses.attempt is not None:
        earliest = np.full(len(responses.persons), np.iinfo(np.int32).max)
        np.minimum.at(earliest, responses.person, responses.attempt)
        in_first_attempt = responses.attempt == earliest[responses.person]
    rows = np.flatnonzero(in_first_attempt)
    pairs = responses.person[rows].astype(np.int64) * len(responses.items) + responses.item[rows]
    first[rows[np.unique(pairs, return_index=True)[1]]] = True
    return first
