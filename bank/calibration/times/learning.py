"""Log-normal times for a bank's items, from a file of responses or from a live test's log.

An item that is scored by the SRT rule has no log-normal times, and none of its answers is a rapid guess.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from statistics import fmean, median, pvariance
from typing import NamedTuple

import numpy as np

from tempocat.bank.ability.patterns import ResponsePatterns, on_standard_clock
from tempocat.bank.calibration.times.choice import TimeChoice, choose_times
from tempocat.bank.calibration.times.fitting import Variant
from tempocat.bank.calibration.times.rapid_guesses import Screening, rapid_responses, screen, thinned
from tempocat.bank.item_times import ItemTimes
from tempocat.bank.items import Item, Status
from tempocat.bank.models import parameters
from tempocat.bank.models.lognormal import item_times
from tempocat.bank.responses import Responses, Stakes
from tempocat.compiled import Flags, Ints, Records

_MISFIT = 3.0  # the mean squared z of the intensities' changes, which is about 1 if only noise moves them
_SPREAD_CHANGE = 1.25
_SPEED_CHANGE = 0.25  # log seconds: a `speed_sd` that is too wide by this lets guesses pass for a quick pace
_FEWEST_TO_REPLACE = 10  # responses


class RapidGuesses(NamedTuple):
    """The screening of a batch of responses."""

    times: dict[str, ItemTimes]
    """By item id, without loadings."""
    rapid: Flags
    """By response, in the batch's order."""
    like_srt: bool
    """The times are spread as SRT has them."""


class LearntTimes(NamedTuple):
    items: list[Item]
    """Those that change."""
    reason: str


def may_take_times(item: Item) -> bool:
    """Whether a calibrated item may have log-normal times. An SRT item may once the plain rule has been refuted."""
    return not item.scored_on_time or item.time_slope is not None


def find_rapid_guesses(batch: Responses, items: Sequence[Item]) -> RapidGuesses | None:
    """`items` are the batch's, and need no parameters. None without enough times. Weighted SRT items take no part."""
    if not (batch.seconds > 0).any():
        return None
    eligible = np.array([not item.has_credits for item in items])
    sample = batch.only(thinned(batch.person, batch.item))
    if (screening := screen(patterns_of(sample, items), eligible)) is None:
        return None
    rapid = np.zeros(len(batch), np.bool_)
    if screening.times["rapid_seconds"].any():
        followed = _of_quick_persons(batch, items, screening.times)
        order = np.flatnonzero(followed)[np.argsort(batch.person[followed], kind="stable")]
        rapid[order] = rapid_responses(patterns_of(batch.only(followed), items), screening.times)
        rapid &= (np.bincount(batch.item[~rapid], minlength=len(items)) > 0)[batch.item]  # no item is left with none
    rows = zip(items, map(item_times, screening.times), strict=True)
    return RapidGuesses({item.id: times for item, times in rows if times}, rapid, screening.like_srt)


def _of_quick_persons(batch: Responses, items: Sequence[Item], times: Records) -> Flags:
    """The responses of those who gave any answer quickly enough for it to be a rapid guess."""
    seconds = on_standard_clock(batch, parameters(items)["time_limit"])[1]
    is_quick = np.zeros(len(batch.persons), np.bool_)
    is_quick[batch.person[seconds < times["rapid_seconds"].take(batch.item)]] = True
    return is_quick.take(batch.person)


def learn_times(
    batch: Responses, items: Sequence[Item], stakes: Stakes, mean: float, sd: float, sparing: bool = False
) -> LearntTimes | None:
    """Times for those of the calibrated `items` that take them, on the scale where people have this `mean` and `sd`.

    Responses to other items are ignored. If `sparing`, the times that the items have are kept unless the responses
    clearly contradict them. None if no item changes.
    """
    eligible = np.array([may_take_times(item) for item in items], np.bool_)
    if not (eligible.any() and (batch.seconds > 0).any()):
        return None
    patterns = patterns_of(batch, items)
    if (screening := screen(patterns, eligible, patterns.items["difficulty"])) is None:
        return None
    if screening.like_srt and any(item.scored_on_time for item in items):
        return None
    choice = choose_times(patterns, screening, mean, sd) if stakes == "low" else None
    times = choice.times if choice else screening.times
    changing = eligible
    if sparing:
        changing = eligible & _to_replace(patterns, screening, times, choice, mean)
    has_loadings = choice is not None and choice.variant is not Variant.NONE
    changed = [
        replace(item.on_accuracy_alone() if has_loadings else item, times=item_times(row))  # or time would count twice
        for item, row, changes in zip(items, times, changing, strict=True)
        if changes
    ]
    return LearntTimes(changed, choice.reason if choice else "") if changed else None


def usual_times(items: Sequence[Item]) -> ItemTimes | None:
    """Times for a new item of this bank, until it has its own. None if no production item has any."""
    known = [item.times for item in items if item.times and item.status is Status.PRODUCTION]
    if not known:
        return None
    intensities = [times.time_intensity + times.wrong_intensity / 2 for times in known]
    return ItemTimes(
        time_intensity=fmean(intensities),
        time_spread=sqrt(fmean(times.time_spread**2 for times in known) + pvariance(intensities)),
        speed_sd=median(times.speed_sd for times in known),
        rapid_seconds=median(times.rapid_seconds for times in known),
        time_loading=fmean(times.time_loading + times.wrong_loading / 2 for times in known),
        time_disturbance=max(times.time_disturbance for times in known),
    )


def patterns_of(batch: Responses, items: Sequence[Item]) -> ResponsePatterns:
    """Every person's responses to these items, which may be more or fewer than the batch names."""
    places = {item.id: place for place, item in enumerate(items)}
    item: Ints = np.array([places.get(name, -1) for name in batch.items])[batch.item]
    renumbered = replace(batch, items=list(places), item=item.clip(0).astype(np.int32))
    owners = np.where(item >= 0, batch.person, -1)
    return ResponsePatterns.of(renumbered, items, owners, np.zeros(len(batch.persons), np.bool_))


def _to_replace(
    patterns: ResponsePatterns, screening: Screening, new: Records, choice: TimeChoice | None, mean: float
) -> Flags:
    """Items without times always get them. The others do if the new ones forecast answers or times clearly better."""
    old = patterns.items["times"]
    known = old["time_spread"] > 0
    hides_guesses = known.any() and np.median(old["speed_sd"][known]) > new["speed_sd"].max() + _SPEED_CHANGE
    if hides_guesses or (choice and choice.gain_on_present.exceeds(2.0)):
        return np.ones(len(old), np.bool_)
    counts = np.bincount(patterns.rows["item"][screening.engaged & (patterns.rows["seconds"] > 0)], minlength=len(old))
    compared = known & (counts >= _FEWEST_TO_REPLACE) & (new["time_spread"] > 0)
    if not compared.any():
        return np.asarray(~known)

    def intensities(times: Records) -> Records:
        loadings = times["time_loading"] + times["wrong_loading"] / 2
        return np.asarray(times["time_intensity"] + times["wrong_intensity"] / 2 + loadings * mean)

    old, new = old[compared], new[compared]
    misfit = (counts[compared] * ((intensities(new) - intensities(old)) / new["time_spread"]) ** 2).mean()
    change = abs(np.median(np.log(new["time_spread"] / old["time_spread"])))
    return np.asarray(~known | (compared & (misfit > _MISFIT or change > np.log(_SPREAD_CHANGE))))
