"""Response times in a batch calibration: rapid guesses are left out before the fit, and items get times after it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from tempocat.bank.calibration.batch.inputs import is_usable
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.times.learning import RapidGuesses, find_rapid_guesses, learn_times, may_take_times
from tempocat.bank.calibration.times.srt_guesses import find_srt_guesses
from tempocat.bank.items import Item
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags


def screen_times(batch: Responses, items: Sequence[Item], is_srt: bool) -> tuple[RapidGuesses | None, Flags]:
    """The items' log-normal times, unless the model `is_srt`; and by response, whether it is a rapid guess.

    Where the times are like SRT's, one quick answer is valid, and only runs of them are guesses.
    """
    runs = find_srt_guesses(batch, items)
    if is_srt:
        return None, runs
    if runs.any() and (others := find_rapid_guesses(batch.only(~runs), items)) and others.like_srt:
        return others, runs
    guesses = find_rapid_guesses(batch, items)
    return guesses, guesses.rapid if guesses else runs


def with_item_times(fit: FittedBank, guesses: RapidGuesses, anchors: Collection[str]) -> FittedBank:
    """The fit, with log-normal times that have no loadings. Anchors stay as they are."""
    items = [
        item
        if item.id in anchors or not may_take_times(item) or (guesses.like_srt and item.scored_on_time)
        else replace(item, times=guesses.times.get(item.id))
        for item in fit.items
    ]
    return replace(fit, items=items)


def with_loadings(fit: FittedBank, batch: Responses, anchors: Collection[str]) -> FittedBank:
    """The fit, with times that enter a low-stakes score as far as held-out forecasts support.

    An anchor keeps the times that it has, unless these responses clearly contradict them.
    """
    usable = [item if item.id in anchors else replace(item, times=None) for item in fit.items if is_usable(item)]
    learnt = learn_times(batch, usable, "low", *fit.population, sparing=True)
    if learnt is None:
        return fit
    changed = {item.id: item for item in learnt.items}
    items = [changed.get(item.id, item) for item in fit.items]
    if any(item.scored_on_time for item in items if is_usable(item)):
        return replace(fit, items=items, reason=f"{fit.reason} {learnt.reason}")
    in_place = " They take the place of the weight on time." * bool(fit.time_weight)
    items = [item.on_accuracy_alone() for item in items]
    errors = {name: values for name, values in fit.estimates.errors.items() if not name.startswith("time_")}
    return replace(
        fit,
        items=items,
        model=fit.model.replace("srt-time", "2pl"),
        time_weight=0.0,
        reason=f"{fit.reason} {learnt.reason}{in_place}",
        estimates=replace(fit.estimates, errors=errors),
    )
