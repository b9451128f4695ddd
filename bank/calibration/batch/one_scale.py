"""Choosing and fitting the model of one scale."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import polars as pl

from tempocat.bank.calibration.batch.auto.forecast import Gain, forecast_scores
from tempocat.bank.calibration.batch.auto.model_choice import (
    ModelChoice,
    ModelComparison,
    as_fitted,
    choose,
    comparison_row,
)
from tempocat.bank.calibration.batch.estimates import estimates, rows_of
from tempocat.bank.calibration.batch.families import Family, Solver
from tempocat.bank.calibration.batch.inputs import (
    CalibrationInputs,
)
from tempocat.bank.calibration.batch.partial_credit import PARTIAL_CREDIT_FAMILIES, choose_model, model_name
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.batch.screening.disengaged import with_straight_liners_noted, without_disengaged
from tempocat.bank.calibration.batch.screening.pairs import (
    DependentPair,
    dependent_pairs,
    with_pairs_noted,
    without_repeats,
)
from tempocat.bank.calibration.batch.timed_selection import times_chose_items
from tempocat.errors import DataError


def fit_scale(
    inputs: CalibrationInputs,
    model: str,
    priors: bool = True,
    has_times: bool = True,
    undecided: Collection[str] = (),
    on_step: Callable[[], None] | None = None,
) -> FittedBank:
    """Choose and fit the model. `undecided` has the ids of partial-credit items whose model is to be chosen too.

    `auto` leaves out persons who were not really answering. A named model keeps them, and warns of straight-liners.
    """
    fit = partial(_fit, model=model, priors=priors, has_times=has_times, undecided=undecided, on_step=on_step)
    screen = without_disengaged if model == "auto" else with_straight_liners_noted
    return screen(fit(inputs), fit)


def _fit(
    inputs: CalibrationInputs,
    model: str,
    priors: bool,
    has_times: bool,
    undecided: Collection[str],
    on_step: Callable[[], None] | None,
) -> FittedBank:
    """Fit again for as long as items turn out to repeat others."""
    partial_credit = None
    if undecided := {item.id for item in inputs.items if item.id in undecided}:
        partial_credit = choose_model(inputs, undecided, on_step)
        inputs = partial_credit.inputs
    repeats: list[DependentPair] = []
    while True:
        choice, table = _choose_model(without_repeats(inputs, repeats), model, priors, has_times, on_step)
        pairs, more = dependent_pairs(choice.solution)
        if not more:
            break
        repeats += more
    choice = _checked_against_selection(choice, inputs, model)
    found = estimates(choice.solution, choice.times, priors)
    found = replace(found, items=with_pairs_noted(inputs, found.items, pairs, repeats))
    if partial_credit:
        candidates = pl.DataFrame(partial_credit.rows)
        if inputs.may_guess.any():  # there was also a choice to make for right-or-wrong items
            table = pl.concat([candidates, table], how="diagonal")
            choice = replace(choice, reason=f"{partial_credit.reason} {choice.reason}")
        else:
            table = candidates
            choice = replace(choice, reason=partial_credit.reason)
    return FittedBank(
        items=found.items,
        model=model_name(choice.name, inputs.items),
        time_weight=choice.time_weight,
        reason=choice.reason,
        comparison=table,
        solution=choice.solution,
        estimates=found,
        inputs=inputs,
        pairs=repeats + pairs,
    )


def _checked_against_selection(choice: ModelChoice, inputs: CalibrationInputs, model: str) -> ModelChoice:
    """Raises `DataError` if a named model ignores the times by which items were chosen. `auto` has weighed them."""
    solution = choice.solution
    if solution.family.uses_time or not times_chose_items(inputs.sample, solution):
        return choice
    if model != "auto":
        raise DataError(
            f"the {model} model ignores times, and this test chose its items by them, so the slopes would come out too "
            "low. Leave out --model, or give srt-time, whose discriminations and difficulties are those of the 2PL. "
            "If the forms were fixed, leave out the column of times"
        )
    if choice.time_weight or solution.family is Family.THREE_PL:
        return replace(choice, reason=f"{choice.reason} Times chose the items, so these slopes may be somewhat low.")
    return choice


def _choose_model(
    inputs: CalibrationInputs, model: str, priors: bool, has_times: bool, on_step: Callable[[], None] | None
) -> tuple[ModelChoice, pl.DataFrame]:
    """The model that the caller named or that `auto` prefers, and a row for each model that was fitted."""
    timed, weighted = inputs.timed, inputs.has_credits
    lack = "no time limits; add a time_limit column or give --time-limit" if has_times else "no times"
    if has_times and any(item.time_limit for item in inputs.items):
        lack = "no times within their limits"
    estimated = [item for item in inputs.items if item.discrimination is None]
    if model == "auto" and estimated and all(item.has_fixed_slope for item in estimated):
        solution = Solver(inputs.on_accuracy(), on_step).solve(Family.ONE_PL, priors)
        return as_fitted(solution, "The bank names it."), pl.DataFrame([comparison_row(solution) | {"model": "pcm"}])
    if model == "auto" and (timed & inputs.has_time_slope).any():
        comparison = ModelComparison(Solver(inputs, on_step))
        return choose(comparison, priors), comparison.table()
    if model == "auto" and not weighted.any():
        comparison = ModelComparison(Solver(inputs.on_accuracy(), on_step))
        why = f"Time cannot be used by the SRT rule, since the responses have {lack}."
        if inputs.is_partial_credit.all():
            why = "The bank names it."
        return choose(comparison, priors, why), comparison.table()

    if model == "wsrt" and not weighted.any():
        raise DataError("the wsrt model needs credits: give --credits, or a --bank with a credits column")
    name = "wsrt" if model == "auto" else model
    family = Family.SRT if name in ("cisrt", "wsrt") else PARTIAL_CREDIT_FAMILIES.get(name) or Family(name)
    if family.uses_time and not timed.any():
        raise DataError(f"the {name} model uses time, and the responses have {lack}")
    solution = Solver(inputs if family.uses_time else inputs.on_accuracy(), on_step).solve(family, priors)
    reason = "The items' credits set the rule." if model == "auto" else "It was asked for."
    if model == "auto":
        scores = (forecast_scores(inputs.sample, rows_of(solution), *solution.population, on) for on in (False, True))
        if (loss := Gain.between(*scores)).exceeds(2.0):
            reason += f" But it forecasts answers better without its times, by {loss}: calibrate without credits."
    choice = replace(as_fitted(solution, reason), name=family.value if name in PARTIAL_CREDIT_FAMILIES else name)
    return choice, pl.DataFrame([comparison_row(solution) | {"model": model_name(choice.name, inputs.items)}])
