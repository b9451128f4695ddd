"""Generated items, and the true parameters of any bank."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import exp
from statistics import median
from typing import Any

import numpy as np

from tempocat.bank.calibration.features import CalibratedItems, FeatureTable, feature_priors, given_values
from tempocat.bank.calibration.online.item_prior import ItemPrior
from tempocat.bank.items import MAX_DISCRIMINATION, Item, Status
from tempocat.bank.models import allows_guessing, parameters
from tempocat.engine.config.schema import Config, PriorSettings
from tempocat.errors import DataError
from tempocat.simulations.pilot.settings import Bank, Distribution, Scenario
from tempocat.simulations.pilot.streams import Streams

_STEP_SPREAD = 1.0  # a generated item's outer steps lie this many prior SDs from its difficulty

USUAL_SLOPES = 0.5, 2.5
"""The range of generated discriminations, for one prior SD of ability."""


def generated(bank: Bank, config: Config, read: Sequence[Item], streams: Streams) -> list[Item]:
    """The production items that `bank` asks for, and then its blank ones."""
    count = bank.items or 0
    prior = config.prior
    drawn = _parameters("item", count, bank, prior, streams)
    items = []
    for item, (a, b) in zip(_blank("item", count, bank, read, streams), drawn, strict=True):
        items.append(replace(_with_curve(item, a, b, prior), status=Status.PRODUCTION))
    items += _blank("new", bank.pretest, bank, read, streams)
    for name in sorted({item.id for item in items} & {item.id for item in read}):
        raise DataError(f"bank.pretest adds an item {name!r}, and the bank has one of that name")
    return items


def on_accuracy(items: Sequence[Item]) -> list[Item]:
    """The same items, with their limits, scored without regard to time."""
    if any(item.has_credits for item in items):
        raise DataError("bank.use_time = false does not go with wsrt items, which have no model without time")
    return [item.on_accuracy_alone() for item in items]


def true_items(
    items: Sequence[Item], known: Sequence[Item], scenario: Scenario, config: Config, streams: Streams
) -> list[Item]:
    """Each item's true parameters: those in `known`, or else the bank's with an error added, or else generated."""
    truth = scenario.truth
    prior = config.prior
    given = _matched(items, known)
    blank = sum(item.discrimination is None for item in items)
    miskeyed = iter(streams.shares("miskeyed", len(items)) < truth.miskeyed)
    errors = streams.generator("errors").standard_normal((len(items), 2))
    errors *= truth.discrimination_error, truth.difficulty_error
    weights = [
        item.time_slope / item.discrimination for item in items if item.time_slope is not None and item.discrimination
    ]
    usual_weight = median(weights) if weights else None
    production = np.flatnonzero([item.status is Status.PRODUCTION for item in items])
    expected = ItemPrior.of(parameters(items), production, prior.mean, prior.sd, trusts_time=True)
    times = [item.times for item in items if item.times]  # a new item takes as long as one of these, at random
    lenders = iter(streams.shares("times", len(items) * bool(times)))
    drawn_values = _parameters("new", blank, scenario.bank, prior, streams)
    if config.pretest.features:
        drawn_values = _following_features(drawn_values, items, expected, scenario.bank, config, streams)
    new = iter(drawn_values)
    true = []
    for item, (log_ratio, shift) in zip(_with_asymptotes(items, expected), errors.tolist(), strict=True):
        pretest = item.status is Status.PRETEST
        drawn = next(new) if item.discrimination is None else None
        if item.id in given:
            item = given[item.id]
        elif drawn:
            slope = expected.common_slope if item.has_fixed_slope else drawn[0]
            item = _weighted(_with_curve(item, slope, drawn[1], prior), usual_weight)
        elif log_ratio or shift:
            item = _moved(item, exp(log_ratio), shift)
        item = _weighted(item, truth.time_weight)
        if pretest and times and not item.times:
            item = replace(item, times=times[int(next(lenders) * len(times))])
        true.append(_miskeyed(item) if pretest and next(miskeyed) else item)
    return true


def _following_features(
    drawn: list[tuple[float, float]],
    items: Sequence[Item],
    expected: ItemPrior,
    bank: Bank,
    config: Config,
    streams: Streams,
) -> list[tuple[float, float]]:
    """The blank items' slopes and difficulties, drawn from what the production items say of their features.

    Those `drawn` already stand where the features say nothing, or `bank` gives a distribution.
    """
    table = FeatureTable(config.pretest.features)
    table.extend([item.attributes for item in items])
    production = np.flatnonzero([item.status is Status.PRODUCTION for item in items])
    no_starts = np.full((len(items), 2), np.nan)
    known = CalibratedItems(
        production, given_values([items[n] for n in production.tolist()]), no_starts[production], np.zeros(2)
    )
    priors = feature_priors(table, known, no_starts, expected.normals, config.prior.sd)
    blank = np.flatnonzero([item.discrimination is None for item in items])
    values = streams.generator("features").normal(priors.mean[blank], np.sqrt(priors.variance[blank]))
    values[:, 0] = np.exp(values[:, 0]).clip(max=MAX_DISCRIMINATION)
    follows = (priors.mean[blank] != expected.normals.mean) & [not bank.discrimination, not bank.difficulty]
    return [(a, b) for a, b in np.where(follows, values, np.reshape(drawn, (-1, 2))).tolist()]


def _with_curve(item: Item, a: float, b: float, prior: PriorSettings) -> Item:
    """A blank item with this slope and difficulty, and with evenly spaced steps if it has partial credit."""
    steps: tuple[float, ...] = ()
    if item.is_partial_credit:
        offsets = prior.sd * _STEP_SPREAD * np.linspace(-1, 1, item.categories - 1) * (item.categories > 2)
        steps = tuple((b + offsets).tolist())
    return replace(item, discrimination=a, difficulty=b, steps=steps)


def _miskeyed(item: Item) -> Item:
    """The item as it behaves if its key is wrong, or if it has partial credit and is worded the other way round."""
    return replace(item, reversed=not item.reversed) if item.is_partial_credit else _moved(item, -1.0, 0.0)


def _with_asymptotes(items: Sequence[Item], expected: ItemPrior) -> list[Item]:
    """Give pretest items the bank's guessing, if it has any, as the engine assumes."""
    rows = parameters(items)
    found = list(items)
    for place, item in enumerate(items):
        if expected.has_asymptotes and item.status is Status.PRETEST:
            expected.adapt(row := rows[place], item, rows, items)
            if allows_guessing(row):
                asymptotes = {"guessing": float(row["guessing"]), "upper": float(row["upper"])}
                found[place] = replace(item.on_accuracy_alone(), **asymptotes)  # type: ignore[arg-type]
    return found


def _parameters(kind: str, count: int, bank: Bank, prior: PriorSettings, streams: Streams) -> list[tuple[float, float]]:
    slopes = bank.discrimination or Distribution(uniform=(USUAL_SLOPES[0] / prior.sd, USUAL_SLOPES[1] / prior.sd))
    locations = bank.difficulty or Distribution(normal=(prior.mean, prior.sd))
    a = slopes.quantiles(streams.shares(f"{kind} discrimination", count))
    b = locations.quantiles(streams.shares(f"{kind} difficulty", count))
    # A normal distribution of slopes is common, and its tails would otherwise stop some replications and not others.
    if not 0 < slopes.quantiles(np.array([0.5]))[0] <= MAX_DISCRIMINATION:
        raise DataError(f"bank.discrimination should lie above 0, and at most at {MAX_DISCRIMINATION:g}")
    return list(zip(a.clip(0.01 / prior.sd, MAX_DISCRIMINATION).tolist(), b.tolist(), strict=True))


def _blank(kind: str, count: int, bank: Bank, read: Sequence[Item], streams: Streams) -> list[Item]:
    """Generate pretest items. Where `bank` does not describe them, they copy items of the file, chosen at random."""
    limits: list[float | None] = [None] * count
    guessing = [0.0] * count
    attributes = [dict[str, str]() for _ in range(count)]
    kinds: list[dict[str, Any]] = [{"model": bank.model, "categories": bank.categories} if bank.model else {}] * count
    if read:
        models = [read[place] for place in (streams.shares(f"{kind} model", count) * len(read)).astype(int)]
        limits, guessing = [item.time_limit for item in models], [item.guessing for item in models]
        kinds = [
            {"model": item.model, "categories": item.categories} if item.is_partial_credit else {} for item in models
        ]
        common = {name for name, values in _distinct(read).items() if 2 * values <= len(read)}
        attributes = [{name: text for name, text in item.attributes.items() if name in common} for item in models]
    if bank.time_limit:
        limits = bank.time_limit.quantiles(streams.shares(f"{kind} time_limit", count)).tolist()
    if bank.guessing:
        guessing = bank.guessing.quantiles(streams.shares(f"{kind} guessing", count)).clip(0).tolist()
    for name, weights in bank.attributes.items():
        ends = np.cumsum(list(weights.values()))
        values = list(weights)
        places = np.searchsorted(ends / ends[-1], streams.shares(f"{kind} attribute {name}", count))
        for own, place in zip(attributes, places, strict=True):
            own[name] = values[place]
    return [
        Item(f"{kind}{n + 1}", time_limit=limits[n], guessing=guessing[n], attributes=attributes[n], **kinds[n])
        for n in range(count)
    ]


def _distinct(items: Sequence[Item]) -> Counter[str]:
    """How many values each attribute takes. One that is nearly unique, such as a stem, is not worth copying."""
    return Counter(name for name, _ in {pair for item in items for pair in item.attributes.items()})


def _matched(items: Sequence[Item], known: Sequence[Item]) -> dict[str, Item]:
    """The `known` parameters by id. The bank's own time limits stand, since it is the engine that sets them."""
    bank = {item.id: item for item in items}
    matched = {}
    for true in known:
        if true.id not in bank or true.discrimination is None:
            continue
        if true.categories != (item := bank[true.id]).categories:
            raise DataError(f"item {true.id!r} has {true.categories} categories in the truth, and not in the bank")
        untimed_2pl = true.allows_guessing and (true.time_limit, true.guessing, true.upper) == (None, 0, 1)
        limit = item.time_limit or true.time_limit
        model = item.model if item.has_time_slope and untimed_2pl else true.model
        matched[true.id] = replace(true, time_limit=limit, model=model, times=true.times or item.times)
    if known and not matched:
        raise DataError("the file of true parameters has none for any item of the bank: do the ids match?")
    return matched


def _weighted(item: Item, weight: float | None) -> Item:
    if weight is None or not item.has_time_slope:
        return item
    assert item.discrimination is not None and item.difficulty is not None
    slope = weight * item.discrimination
    return replace(item, time_slope=slope, time_intercept=-slope * item.difficulty)


def _moved(item: Item, ratio: float, shift: float) -> Item:
    """A copy of the item, with its slopes multiplied and its location shifted. Only a retired one may slope down."""
    assert item.discrimination is not None and item.difficulty is not None
    time: tuple[float | None, float | None] = None, None
    if item.time_slope is not None and item.time_intercept is not None:
        slope = ratio * item.time_slope
        at_difficulty = item.time_slope * item.difficulty + item.time_intercept
        time = slope, at_difficulty - slope * (item.difficulty + shift)
    return replace(
        item,
        discrimination=ratio * item.discrimination,
        difficulty=item.difficulty + shift,
        steps=tuple(step + shift for step in item.steps),
        time_slope=time[0],
        time_intercept=time[1],
        status=Status.RETIRED,
    )
