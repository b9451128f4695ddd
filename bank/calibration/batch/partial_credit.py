"""Which items have more than two categories, how many they have, and which model suits them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tempocat.bank.answers import refuse_scores_without_option
from tempocat.bank.calibration.batch.auto.model_choice import comparison_row
from tempocat.bank.calibration.batch.families import Family, Solver
from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.files.responses.cells import SCORE_HINT
from tempocat.bank.items import MAX_CATEGORIES, Item, Model
from tempocat.bank.responses import Responses
from tempocat.errors import DataError

PARTIAL_CREDIT_FAMILIES = {"grm": Family.TWO_PL, "gpcm": Family.TWO_PL, "pcm": Family.ONE_PL}
"""For each name that `calibrate` takes, the family that estimates the slopes."""

_RARE_TOP = 0.15  # of an item's answers; the category above so rare a one may well go unused
_RARE_RIGHT = 0.05  # the same for an item with only two scores, which may simply be hard
_LEAST_THIRD_SCORE = 0.1  # of the answers to some item


class PartialCreditChoice(NamedTuple):
    """The inputs with a model for each partial-credit item, and the reason for it."""

    inputs: CalibrationInputs
    reason: str
    rows: list[dict[str, str | float]]
    """A row of the model comparison for each candidate."""


def with_categories(
    responses: Responses, items: Sequence[Item], model: str, usual: int | None
) -> tuple[list[Item], set[str]]:
    """The items with their categories and partial-credit models, and the ids of those whose model `auto` must choose.

    A blank item that names no categories gets the `usual` number, or without that as many as its responses show.
    """
    undeclared = {item.id for item in items if item.discrimination is None and item.is_right_or_wrong}
    counts = dict.fromkeys(undeclared, usual) if usual else _count_categories(responses, undeclared, model == "auto")
    refuse_scores_without_option(responses, [item for item in items if item.id in undeclared])
    items = [
        as_partial_credit(item, model, counts.get(item.id, item.categories))
        if item.discrimination is None and not item.has_credits
        else item
        for item in items
    ]
    return items, {name for name, count in counts.items() if count > 2 and model == "auto"}


def _count_categories(responses: Responses, names: Collection[str], may_be_codes: bool) -> dict[str, int]:
    """How many categories each of the named items has, judged by its highest score.

    Where most items share one answer scale, an item whose answers thin out before its end is taken to share it too.
    With `may_be_codes`, raises `DataError` if a score of 2 is so rare that it may be a code for a missing answer.
    """
    cells = responses.item * (MAX_CATEGORIES + 1) + responses.answer + 1  # skips fall in the first column
    counts = np.bincount(cells, minlength=len(responses.items) * (MAX_CATEGORIES + 1)).reshape(-1, MAX_CATEGORIES + 1)
    places = [place for place, name in enumerate(responses.items) if name in names]
    counts = counts[places, 1:]
    found = ((counts > 0) * np.arange(1, MAX_CATEGORIES + 1)).max(axis=1, initial=2)
    most = found.max(initial=2)
    top_share = counts[np.arange(len(found)), found - 1] / np.maximum(counts.sum(axis=1), 1)
    if may_be_codes and most == 3 and top_share[found == 3].max() < _LEAST_THIRD_SCORE:
        raise DataError(
            f"item {responses.items[places[found.argmax()]]!r} has a third score, which is rare in every item. "
            f"{SCORE_HINT}. If it is a score, give --model grm or gpcm"
        )
    if most > 2:
        rare = top_share < np.where(found > 2, _RARE_TOP, _RARE_RIGHT)
        peers = np.where(found > 2, np.count_nonzero(found > 2), len(found))
        found[rare & (2 * np.count_nonzero(found == most) > peers)] = most
    return {responses.items[place]: int(count) for place, count in zip(places, found, strict=True)}


def as_partial_credit(item: Item, model: str, categories: int) -> Item:
    """A blank item with this many categories, under `model` if that is a partial-credit one. Two stay as they are."""
    if categories == 2 and not item.is_partial_credit:
        return item
    usual = item.model if item.is_partial_credit else Model.GRM
    named = Model(model) if model in PARTIAL_CREDIT_FAMILIES else usual
    return replace(item, model=named, categories=categories, non_decision_time=0.0)


def choose_model(
    inputs: CalibrationInputs, undecided: Collection[str], on_step: Callable[[], None] | None
) -> PartialCreditChoice:
    """Fit the `undecided` items as graded and as generalised partial-credit items, and keep the lower AIC."""
    candidates = {}
    for model in (Model.GRM, Model.GPCM):
        items = [replace(item, model=model) if item.id in undecided else item for item in inputs.items]
        candidates[model.value] = replace(inputs, items=items)
    fits = {name: Solver(each.on_accuracy(), on_step).solve(Family.TWO_PL) for name, each in candidates.items()}
    best, other = sorted(fits, key=lambda name: fits[name].aic)
    reason = (
        f"{len(undecided):,} of {len(inputs.items):,} items have more than two categories, and {best} describes "
        f"them with an AIC {fits[other].aic - fits[best].aic:,.0f} lower than {other}'s."
    )
    rows = [comparison_row(fit) | {"model": name} for name, fit in fits.items()]
    return PartialCreditChoice(candidates[best], reason, rows)


def model_name(family: str, items: Sequence[Item]) -> str:
    """The name for a bank whose slopes came from this family: `2pl`, `grm` or `3pl+gpcm`, say."""
    estimated = {item.model.value for item in items if item.is_partial_credit and item.discrimination is None}
    implied = {PARTIAL_CREDIT_FAMILIES[name] for name in estimated} == {family}
    names = {"gpcm" if name == "pcm" and family != Family.ONE_PL else name for name in estimated}
    return "+".join([family] * (not implied) + sorted(names))
