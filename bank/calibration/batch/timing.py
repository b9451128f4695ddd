"""Log-normal times in a batch calibration: rapid guesses are left out before the fit, and items get times after it."""

from collections.abc import Collection
from dataclasses import replace

from tempocat.bank.calibration.batch.inputs import is_usable
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.times.learning import RapidGuesses, learn_times, may_take_times
from tempocat.bank.responses import Responses


def with_item_times(
    fit: FittedBank, guesses: RapidGuesses, anchors: Collection[str], left_out: dict[str, int]
) -> FittedBank:
    """The fit, with log-normal times that have no loadings, and the counts of rapid guesses that were `left_out`.

    Anchors stay as they are.
    """
    items = [
        item
        if item.id in anchors or not may_take_times(item) or (guesses.like_srt and item.scored_on_time)
        else replace(item, times=guesses.times.get(item.id))
        for item in fit.items
    ]
    return replace(fit, items=items, rapid_guesses=left_out)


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
