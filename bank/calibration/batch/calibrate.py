"""`calibrate`: from responses to a bank."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import exp
from pathlib import Path
from typing import Unpack

import numpy as np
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
    NonDecisionTime,
    is_usable,
    items_to_calibrate,
    uncalibrated,
)
from tempocat.bank.calibration.batch.pairs import DependentPair, dependent_pairs, with_pairs_noted, without_repeats
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.files import FileFormats, ResponseFormat, ResponseSource, read_bank, read_responses, split_formats
from tempocat.bank.files.responses.attributes import read_attributes
from tempocat.bank.files.responses.matrices import numbered
from tempocat.bank.items import MAX_CATEGORIES, Item, Model, Status
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses, Timeouts, check_timeouts
from tempocat.errors import DataError
from tempocat.tables import Source

log = logging.getLogger(__name__)

MODELS = ("auto", *(family.value for family in Family), "rasch", "cisrt", "wsrt")


@dataclass(frozen=True, eq=False)
class Calibration(FittedBank):
    """What `calibrate` returns: a bank, and how it came about."""

    def write_report(self, path: str | Path) -> None:
        """One self-contained HTML page on the model, the test and each item's fit."""
        from tempocat.bank.calibration.batch.report import report

        report(self).write(path)


def calibrate(
    responses: ResponseSource,
    model: str = "auto",
    *,
    bank: Source | Sequence[Item] | None = None,
    anchors: Source | Sequence[Item] | None = None,
    attributes: Sequence[str] = (),
    credits: Sequence[float] = (),
    non_decision_time: NonDecisionTime = None,
    priors: bool = True,
    timeouts: Timeouts = "wrong",
    progress: Progress | None = None,
    **formats: Unpack[FileFormats],
) -> Calibration:
    """Estimate a bank from a file, a data frame, or a persons × items matrix with `seconds=` a matrix of times.

    `bank` supplies limits, scoring rules and attributes; its parameters are not used. A matrix's columns are its
    items, in order, or else "1", "2" and so on. The calibrated items of `anchors` are held fixed and set the scale.
    `attributes` are columns of a long table to copy into the bank, each as `COLUMN` or `NAME=COLUMN`.
    `credits` and `non_decision_time` hold for items that `bank` gives none.
    Raises `DataError` for a disconnected design, and for a model that the data cannot support.
    """
    model = str(model).lower()
    _check(model, timeouts, credits, non_decision_time)
    model = "1pl" if model == "rasch" else model
    credits = (0.0, 1.0) if model == "cisrt" else tuple(credits)
    bank_format, options = split_formats(formats)
    given = read_bank(anchors, **bank_format) if anchors is not None else []
    fixed = {item.id: item for item in given if is_usable(item)}
    listed = read_bank(bank, **bank_format) if bank is not None else _columns(responses)
    known = {item.id: item for item in (*listed, *given)} | {item.id: item for item in listed if bank is not None}
    categories = {name: item.categories for name, item in (known | fixed).items() if name in fixed or item.credits}
    columns = [item.id for item in listed] or None
    batch = read_responses(responses, categories, usual_categories=len(credits) or 2, matrix_items=columns, **options)
    if anchors is not None and fixed.keys().isdisjoint(batch.items):
        raise DataError("no calibrated item of the anchors has responses, so nothing ties the new items to their scale")
    items = items_to_calibrate(batch, known, fixed, credits, non_decision_time)
    copied = _attributes(responses, attributes, options)
    has_times = bool((batch.seconds > 0).any())
    inputs = CalibrationInputs.of(batch, items, timeouts == "zero")
    del batch
    found = calibrate_inputs(inputs, model, priors, has_times, progress)
    _warn(found)
    items = _whole_bank(found.items, known, fixed)
    return replace(
        found,
        items=[
            replace(item, attributes={**item.attributes, **copied[item.id]}) if item.id in copied else item
            for item in items
        ],
    )


def calibrate_inputs(
    inputs: CalibrationInputs, model: str, priors: bool = True, has_times: bool = True, progress: Progress | None = None
) -> Calibration:
    """Choose and fit the model, and fit it again for as long as items turn out to repeat others."""
    on_step = _step_counter(progress, 120 if model == "auto" and inputs.timed.any() else 25)
    repeats: list[DependentPair] = []
    while True:
        choice, table = _choose_model(without_repeats(inputs, repeats), model, priors, has_times, on_step)
        pairs, more = dependent_pairs(choice.solution)
        if not more:
            break
        repeats += more
    found = estimates(choice.solution, choice.times, priors)
    found = replace(found, items=with_pairs_noted(inputs, found.items, pairs, repeats))
    if progress:
        progress(100, 100)
    return Calibration(
        items=found.items,
        model=choice.name,
        time_weight=choice.time_weight,
        reason=choice.reason,
        comparison=table,
        solution=choice.solution,
        estimates=found,
        inputs=inputs,
        pairs=repeats + pairs,
    )


def _choose_model(
    inputs: CalibrationInputs, model: str, priors: bool, has_times: bool, on_step: Callable[[], None] | None
) -> tuple[ModelChoice, pl.DataFrame]:
    """The model that the caller named or that `auto` prefers, and a row for each model that was fitted."""
    timed, weighted = inputs.timed, inputs.has_credits
    lack = "no time limits; add a time_limit column or give --time-limit" if has_times else "no times"
    if has_times and any(item.time_limit for item in inputs.items):
        lack = "no times within their limits"
    if model == "auto" and (timed & inputs.has_time_slope).any():
        comparison = ModelComparison(Solver(inputs, on_step))
        return choose(comparison, priors), comparison.table()
    if model == "auto" and not weighted.any():
        comparison = ModelComparison(Solver(inputs.on_accuracy(), on_step))
        return choose(comparison, priors, f"Time cannot be used, since the responses have {lack}."), comparison.table()

    if model == "wsrt" and not weighted.any():
        raise DataError("the wsrt model needs credits: give --credits, or a --bank with a credits column")
    name = "wsrt" if model == "auto" else model
    family = Family.SRT if name in ("cisrt", "wsrt") else Family(name)
    if family.uses_time and not timed.any():
        raise DataError(f"the {name} model uses time, and the responses have {lack}")
    solution = Solver(inputs if family.uses_time else inputs.on_accuracy(), on_step).solve(family, priors)
    reason = "The items' credits set the rule." if model == "auto" else "It was asked for."
    if model == "auto":
        scores = (forecast_scores(inputs.sample, rows_of(solution), *solution.population, on) for on in (False, True))
        if (loss := Gain.between(*scores)).exceeds(2.0):
            reason += f" But it forecasts answers better without its times, by {loss}: calibrate without credits."
    return replace(as_fitted(solution, reason), name=name), pl.DataFrame([comparison_row(solution) | {"model": name}])


def _warn(found: Calibration) -> None:
    """Log what the caller should look at: no convergence, items not in production, and dependent pairs."""

    def listed(names: list[str]) -> str:
        return ", ".join(names[:10]) + ", …" * (len(names) > 10)

    if not found.converged:
        log.warning("the estimates did not fully converge; the data may be too few for this model")
    for status, verb in ((Status.REJECTED, "rejected"), (Status.PRETEST, "left for pretesting")):
        if names := [item.id for item in found.items if item.status is status]:
            message = "%s %d of %d items: %s. The bank's notes say why"
            log.warning(message, verb, len(names), len(found.items), listed(names))
    if pairs := [f"{first} and {second}" for first, second, _ in found.dependent_pairs]:
        log.warning("locally dependent items, whose answers agree more than ability explains: %s", listed(pairs))


def _check(model: str, timeouts: str, credits: Sequence[float], non_decision_time: NonDecisionTime) -> None:
    if model not in MODELS:
        raise DataError(f"model is {model!r}; it must be one of {', '.join(MODELS)}")
    check_timeouts(timeouts)
    if len(credits) and model not in ("auto", "wsrt", "srt-common"):
        raise DataError(f"credits belong to the wsrt model, not to {model}")
    if len(credits) and not 2 <= len(credits) <= MAX_CATEGORIES:
        raise DataError(f"credits are {list(credits)}; give one for each score from 0 up, from 2 to {MAX_CATEGORIES}")
    if isinstance(non_decision_time, str) and non_decision_time != "estimate":
        raise DataError(f"non_decision_time is {non_decision_time!r}; it must be a number of seconds, or estimate")


def _attributes(responses: ResponseSource, wanted: Sequence[str], options: ResponseFormat) -> dict[str, dict[str, str]]:
    if not wanted:
        return {}
    if isinstance(responses, np.ndarray | list | Responses):
        raise DataError("only a long table of responses has item attributes: give them in a bank")
    return read_attributes(responses, [wanted] if isinstance(wanted, str) else wanted, options)


def _columns(responses: ResponseSource) -> list[Item]:
    """An item for each column of a matrix, so that the bank lines up with it even if a column is blank."""
    first_row = responses[0] if isinstance(responses, np.ndarray | list) and len(responses) else ()
    return [Item(name) for name in numbered(np.size(first_row))]


def _whole_bank(found: list[Item], known: Mapping[str, Item], anchors: Mapping[str, Item]) -> list[Item]:
    """The known items in their order, then the new. One without responses is on this scale only if it is an anchor."""
    bank = dict(known)
    answered = {item.id: item for item in found}
    untimed = not any(item.scored_on_time for item in found)
    for name, item in (known | answered).items():  # type: ignore[operator]
        if name in answered:
            withdrawn = name in known and known[name].status is Status.RETIRED
            bank[name] = replace(item, status=Status.RETIRED, note=known[name].note) if withdrawn else item
        elif name in anchors:
            bank[name] = anchors[name]
        elif is_usable(item) and item.status is not Status.RETIRED:
            bank[name] = replace(uncalibrated(item), note="it has no responses, so it is not on this scale")
        if untimed and name not in anchors and bank[name].model is Model.SRT and bank[name].discrimination is None:
            bank[name] = replace(bank[name], model=Model.LOGISTIC)  # these data give no support to SRT
    return list(bank.values())


def _step_counter(progress: Progress | None, usual_steps: int) -> Callable[[], None] | None:
    """A callback for each pass over the responses. Their number is not known, so the bar slows down as it fills."""
    if progress is None:
        return None
    steps = count(1)
    return lambda: progress(int(99 * (1 - exp(-2 * next(steps) / usual_steps))), 100)
