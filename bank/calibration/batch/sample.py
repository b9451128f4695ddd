"""Responses as evidence: grouped by person, each reduced to a category and a residual time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.items import MAX_CATEGORIES, Item
from tempocat.bank.models import SKIP, evidence, parameters
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags, Floats, Ints, Records, kernel

_Value = TypeVar("_Value", bound=np.generic)


@dataclass(frozen=True, eq=False)
class PersonPriors:
    """A normal prior on z for each person of a sample. Over all of them, z is still standard."""

    persons: Ints
    """Their numbers in the whole file."""
    mean: Floats
    variance: Floats
    population: tuple[float, float] = (0.0, 1.0)
    """The mean and SD of their abilities on the bank's scale, unless anchors set that."""
    link_variances: tuple[float, float] = (0.0, 0.0)
    """What the priors' own errors add to the variance of the bank's origin, in z, and of the logarithm of its unit."""

    def take(self, kept: Flags | slice) -> Self:
        return replace(self, persons=self.persons[kept], mean=self.mean[kept], variance=self.variance[kept])


@dataclass(frozen=True, eq=False)
class ResponseSample:
    """Person p gave the responses `starts[p]:starts[p + 1]`, in that order, and everyone gave at least one."""

    item_count: int
    starts: Ints
    item: NDArray[np.int32]
    category: NDArray[np.int8]
    residual: Floats
    """The share of the time limit that was left; NaN where the time says nothing."""
    skipped: Flags
    """Skipped or timed out, as the screens of a live test have it."""
    priors: PersonPriors | None = None
    """None: everyone's z is standard normal."""

    @classmethod
    def of(cls, responses: Responses, items: Sequence[Item], timeouts_zero: bool) -> Self:
        """The responses to `items`, which `item` then indexes. A response's own limit overrides its item's."""
        places = {item.id: place for place, item in enumerate(items)}
        item = np.array([places.get(name, -1) for name in responses.items], dtype=np.int32).take(responses.item)
        order = np.argsort(responses.person, kind="stable")
        if (item < 0).any():
            order = order[item[order] >= 0]
        category = np.empty(len(order), np.int8)
        residual = np.empty(len(order))
        skipped = np.empty(len(order), bool)
        given = (item, responses.answer, responses.seconds, responses.time_limit)
        _to_evidence(parameters(items), order, *given, timeouts_zero, category, residual, skipped)
        person = responses.person[order]
        is_first = np.ones(len(order) + 1, bool)
        is_first[1:-1] = person[1:] != person[:-1]
        return cls(len(items), np.flatnonzero(is_first), item[order], category, residual, skipped)

    def __len__(self) -> int:
        return len(self.item)

    @property
    def persons(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def counts(self) -> Ints:
        """Each item's number of responses."""
        return np.asarray(self.category_counts.sum(axis=1))

    @cached_property
    def category_counts(self) -> Ints:
        """(items, `MAX_CATEGORIES`): each item's number of responses in each category."""
        counts = np.bincount(self.item * MAX_CATEGORIES + self.category, minlength=self.item_count * MAX_CATEGORIES)
        return counts.reshape(self.item_count, MAX_CATEGORIES)

    def by_item(self, values: Floats | Flags) -> Floats:
        """Sum `values`, which has an entry for each response, over each item's responses."""
        if values.shape != self.item.shape:  # the kernel checks no bounds
            raise ValueError(f"there are {len(self)} responses, and values of shape {values.shape}")
        sums = np.zeros(self.item_count)
        _add_by_item(self.item, np.ascontiguousarray(values, float), sums)
        return sums

    def scores(self, items: Sequence[Item]) -> Floats:
        """Each response's category or, where its item has credits, its credit on a range of 1."""
        scores = self.category.astype(float)
        for index, item in enumerate(items):
            if item.credits:
                own = self.item == index
                scores[own] = np.array(item.credits)[self.category[own]] / np.ptp(item.credits)
        return scores

    def centred(self, values: Floats) -> Floats:
        """Each response's entry of `values`, less the mean over its item's responses."""
        return np.asarray(values - (self.by_item(values) / np.maximum(self.counts, 1))[self.item])

    def by_response(self, values: NDArray[_Value]) -> NDArray[_Value]:
        """Repeat each person's entry of `values` for each of their responses."""
        return np.repeat(values, np.diff(self.starts))

    def latest(self, responses: int) -> Self:
        """The last persons, who between them gave about this many responses."""
        persons = slice(np.searchsorted(self.starts[1:], len(self) - responses, side="right"), None)
        starts = self.starts[persons]
        return self._part(starts - starts[0], slice(starts[0], None), persons)

    def where(self, kept: Flags) -> Self:
        """The flagged responses, without the persons who then have none."""
        starts = np.append(0, np.cumsum(kept))[self.starts]
        return self._part(np.unique(starts), kept, np.diff(starts) > 0)

    def _part(self, starts: Ints, kept: Flags | slice, persons: Flags | slice) -> Self:
        responses = self.item[kept], self.category[kept], self.residual[kept], self.skipped[kept]
        return type(self)(self.item_count, starts, *responses, self.priors.take(persons) if self.priors else None)

    def answered(self) -> tuple[Self, Ints]:
        """The sample renumbered to the items that have responses, and those items' old numbers."""
        used = self.counts > 0
        numbers = np.cumsum(used, dtype=np.int32) - 1
        return replace(self, item_count=int(used.sum()), item=numbers[self.item]), np.flatnonzero(used)

    def linked_groups(self) -> Ints:
        """A label for each item. Two items share one if a chain of shared examinees joins them."""
        labels = np.arange(self.item_count)
        _link(self.starts, self.item, labels)
        return labels


@kernel
def _add_by_item(item: NDArray[np.int32], values: Floats, sums: Floats) -> None:
    for response in range(len(item)):
        sums[np.uint32(item[response])] += values[response]


@kernel
def _link(starts: Ints, item: NDArray[np.int32], labels: Ints) -> None:
    """Union and find: each item's label starts as its own number, and ends as the lowest in its group."""
    for person in range(len(starts) - 1):
        root = _root(labels, item[starts[person]])
        for other in item[starts[person] : starts[person + 1]]:
            if labels[other] != root:
                other_root = _root(labels, other)
                labels[max(root, other_root)] = min(root, other_root)
                root = min(root, other_root)
    for one in range(len(labels)):
        labels[one] = labels[labels[one]]


@kernel
def _root(labels: Ints, item: int) -> int:
    """The item at the end of a chain of labels, which is halved on the way."""
    while labels[item] != item:
        labels[item] = labels[labels[item]]
        item = labels[item]
    return item


@kernel
def _to_evidence(
    items: Records,
    order: Ints,
    item: NDArray[np.int32],
    answer: NDArray[np.int8],
    seconds: Floats,
    time_limit: Floats,
    timeouts_zero: bool,
    category: NDArray[np.int8],
    residual: Floats,
    skipped: Flags,
) -> None:
    """Fill the last three arrays with what each response counts as, under the time limit that it had."""
    for place, response in enumerate(order):
        row = items[item[response]]
        own_limit = row.time_limit
        if time_limit[response] < np.inf:
            row.time_limit = time_limit[response]
        given: int = np.int64(answer[response])  # type: ignore[assignment]
        category[place], residual[place] = evidence(row, given, seconds[response], timeouts_zero)
        skipped[place] = given == SKIP or seconds[response] >= row.time_limit
        row.time_limit = own_limit
