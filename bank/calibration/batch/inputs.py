"""What a calibration starts from: the items' rules, their responses, and which of them are anchors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl

from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.items import Item, Model, Status
from tempocat.bank.models import SKIP
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags, Floats
from tempocat.errors import DataError

NonDecisionTime = float | Literal["estimate"] | None


@dataclass(frozen=True, eq=False)
class CalibrationInputs:
    """Items and their responses. An anchor has its parameters, and any other item has none."""

    items: list[Item]
    sample: ResponseSample

    @classmethod
    def of(cls, responses: Responses, items: list[Item], timeouts_zero: bool) -> Self:
        """Raises `DataError` unless the responses can put all these items on one scale."""
        sample = ResponseSample.of(responses, items, timeouts_zero)
        if sample.persons < 2 or len(sample) == sample.persons:
            raise DataError(
                f"there are {len(sample):,} responses by {sample.persons:,} people. "
                "Calibration needs many people, each of whom answers several items"
            )
        inputs = cls(items, sample)
        inputs._require_one_scale()
        return inputs

    @property
    def anchored(self) -> Flags:
        return np.array([item.discrimination is not None for item in self.items])

    @cached_property
    def constant(self) -> Flags:
        """The items to be estimated to which everyone gave the same answer."""
        return np.asarray((np.count_nonzero(self.sample.category_counts, axis=1) == 1) & ~self.anchored)

    @cached_property
    def timed(self) -> Flags:
        """The items with an answer whose time can be used."""
        return np.bincount(self.sample.item[self.sample.residual > 0], minlength=len(self.items)) > 0

    @property
    def has_time_slope(self) -> Flags:
        """The SRT items, whose times may have a slope and intercept of their own."""
        return np.array([item.has_time_slope for item in self.items])

    @property
    def has_credits(self) -> Flags:
        """The items under a weighted rule."""
        return np.array([item.has_credits for item in self.items])

    @property
    def is_partial_credit(self) -> Flags:
        return np.array([item.is_partial_credit for item in self.items])

    @property
    def may_guess(self) -> Flags:
        """The items whose guessing the 3PL would estimate."""
        return ~self.anchored & ~self.is_partial_credit

    def on_accuracy(self) -> "CalibrationInputs":
        """These inputs without times. Items keep their limits, since an answer past the limit is still wrong."""
        items = []
        for item in self.items:
            estimated = item.discrimination is None and not item.is_partial_credit
            if item.credits and estimated and item.credits != (min(item.credits), max(item.credits)):
                raise DataError(f"item {item.id!r} has a credit for each option, which only the wsrt model can use")
            items.append(replace(item, model=Model.LOGISTIC, credits=()) if estimated else item)
        return CalibrationInputs(items, replace(self.sample, residual=np.full(len(self.sample), np.nan)))

    def _require_one_scale(self) -> None:
        labels = self.sample.linked_groups()
        linked = set(labels[self.anchored]) or {np.bincount(labels).argmax()}
        if not (apart := sorted(set(labels) - linked)):
            return
        groups = [[self.items[index].id for index in np.flatnonzero(labels == label)] for label in apart[:3]]
        shown = "; ".join(", ".join(map(repr, group[:4])) + ", …" * (len(group) > 4) for group in groups)
        raise DataError(
            f"the design is disconnected: the items fall into {len(linked) + len(apart):,} groups that share no "
            f"examinee, so they cannot be put on one scale. Nothing links these to "
            f"{'an anchor' if self.anchored.any() else 'the largest group'}: {shown}. "
            "Give the forms some items in common, anchor each group, or calibrate the groups separately"
        )


def uncalibrated(item: Item) -> Item:
    """The item's limit, categories, scoring rule and attributes, without anything that was estimated."""
    return Item(
        item.id,
        time_limit=item.time_limit,
        non_decision_time=item.non_decision_time,
        credits=item.credits,
        model=item.model if item.is_partial_credit else None,  # type: ignore[arg-type]
        categories=item.categories,
        reversed=item.reversed,
        attributes=item.attributes,
    )


def is_usable(item: Item) -> bool:
    """Whether the item has parameters that can define a scale."""
    return (item.discrimination or 0.0) > 0.0 and item.status not in (Status.PRETEST, Status.REJECTED)


def items_to_calibrate(
    responses: Responses,
    known: Mapping[str, Item],
    anchors: Mapping[str, Item],
    credits: Sequence[float],
    non_decision_time: NonDecisionTime,
) -> list[Item]:
    """An item for each in `responses`, blank unless it is an anchor. `known` overrides the other arguments."""
    limits = _usual_limits(responses)
    delays = _earliest_times(responses) if non_decision_time == "estimate" else None
    items = []
    for index, name in enumerate(responses.items):
        if name in anchors:
            items.append(anchors[name])
            continue
        item = uncalibrated(known.get(name) or Item(name))
        limit = item.time_limit or limits.get(index)
        if item.is_partial_credit:
            items.append(replace(item, time_limit=limit))
            continue
        rule = item.credits or tuple(map(float, credits))
        if rule and not limit:
            raise DataError(f"item {name!r} has credits and no time limit; add a time_limit column or --time-limit")
        delay = item.non_decision_time or float(non_decision_time or 0.0 if delays is None else delays[index])
        model = Model.WEIGHTED if rule else Model.SRT if limit else Model.LOGISTIC
        items.append(replace(item, time_limit=limit, credits=rule, non_decision_time=delay * bool(limit), model=model))
    return items


def _usual_limits(responses: Responses) -> dict[int, float]:
    """The commonest limit of each item that has one. The others are accommodations."""
    if (responses.time_limit == (first := float(responses.time_limit[0]))).all():
        return dict.fromkeys(range(len(responses.items)), first) if np.isfinite(first) else {}
    given = pl.LazyFrame({"item": responses.item, "limit": responses.time_limit}).filter(pl.col("limit").is_finite())
    counts = given.group_by("item", "limit").len().sort("len", -pl.col("limit")).collect(engine="streaming")
    return dict(zip(counts["item"], counts["limit"], strict=True))


def _earliest_times(responses: Responses) -> Floats:
    """Where each item's times begin: the shortest, less the gap to the next (Robson and Whitlock, 1964)."""
    timed = (responses.answer != SKIP) & (responses.seconds > 0) & (responses.seconds < responses.time_limit)
    item, seconds = responses.item[timed], responses.seconds[timed]
    first, second = np.full((2, len(responses.items)), np.inf)
    np.minimum.at(first, item, seconds)
    np.minimum.at(second, item, np.where(seconds > first[item], seconds, np.inf))
    return np.asarray(np.maximum(2 * np.nan_to_num(first, posinf=0.0) - second, 0.0))
