"""Splitting responses by scale, and fitting the scales: each alone where that is sound, and otherwise jointly."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from tempocat.bank.calibration.batch.correlations import correlation_table, estimate_correlations
from tempocat.bank.calibration.batch.inputs import CalibrationInputs, is_usable
from tempocat.bank.calibration.batch.joint.examinees import Examinees
from tempocat.bank.calibration.batch.joint.fitting import FEWEST_NEWCOMERS, fit_jointly
from tempocat.bank.calibration.batch.joint.selection import chosen_on_outside_evidence
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.items import Item
from tempocat.bank.responses import Responses
from tempocat.errors import DataError

log = logging.getLogger(__name__)

_NO_PRIORS = (
    "the export has retakes, and no columns prior_mean and prior_sd. If its test tracked learners, export it again: "
    "without their priors, the slopes come out far too low"
)
_JOINTLY = "The fit allows for what chose people's items: their priors, other scales or earlier attempts."
_BY_NEWCOMERS = "First attempts set the scale."
_BY_EVERYONE = (
    f"Under {FEWEST_NEWCOMERS} sessions are first attempts, so all set the scale: to keep it, give --anchors."
)
_FEW_RETAKES = 0.01  # of the responses


def inputs_by_scale(batch: Responses, items: list[Item], timeouts_zero: bool) -> dict[str, CalibrationInputs]:
    """Each scale's items and their responses, by its name. A bank without scales has one, named ""."""
    scales: dict[str, list[Item]] = {}
    for item in items:
        scales.setdefault(item.scale, []).append(item)
    if len(scales) == 1:
        return {items[0].scale: CalibrationInputs.of(batch, items, timeouts_zero)}
    if "" in scales:
        raise DataError(f"item {scales[''][0].id!r} has no scale, and other items have one. Give it one in the bank")
    if "scale" in scales:
        raise DataError("a scale cannot be called 'scale', which heads the first column of the correlations")
    inputs = {}
    for name, own in scales.items():
        try:
            inputs[name] = CalibrationInputs.of(batch, own, timeouts_zero)
        except DataError as error:
            lone = f". Its only item is {own[0].id!r}: check its spelling against {', '.join(scales)}" * (len(own) == 1)
            raise DataError(f"scale {name!r}: {error}{lone}") from None
    return inputs


def informative_examinees(batch: Responses, scales: Sequence[CalibrationInputs]) -> Examinees | None:
    """The examinees, if they are no one population or had their items chosen by more than one scale. Else None."""
    priors = batch.priors
    if batch.attempt is not None and (batch.attempt > 1).mean() >= _FEW_RETAKES:
        if priors is None:
            log.warning(_NO_PRIORS)
        return Examinees.of(batch, scales)
    if len(scales) == 1 and (priors is None or (priors[:, 0] == priors[0, 0]).all()):
        return None
    if all(each.sample.counts.min() >= each.sample.persons for each in scales):
        return None  # everyone answered everything
    examinees = Examinees.of(batch, scales)
    samples = [each.sample for each in scales]
    return examinees if chosen_on_outside_evidence(samples, examinees) else None


def fit_scales(
    batch: Responses,
    scales: Mapping[str, CalibrationInputs],
    examinees: Examinees | None,
    fit: Callable[[CalibrationInputs], FittedBank],
    timeouts_zero: bool,
    on_step: Callable[[], None] | None,
) -> tuple[dict[str, FittedBank], pl.DataFrame]:
    """The `fit` of each scale, and the table of their correlations. With `examinees`, they are fitted jointly."""
    if examinees is None:
        fits = {name: fit(inputs) for name, inputs in scales.items()}
        return fits, estimate_correlations(batch, fits, timeouts_zero)
    joint = fit_jointly(list(scales.values()), examinees, fit, on_step)
    fits = {}
    for name, each in zip(scales, joint.fits, strict=True):
        reason = f"{each.reason} {_JOINTLY}"
        if (examinees.attempts > 1).any() and not each.inputs.anchored.any():
            reason += f" {_BY_NEWCOMERS if joint.by_newcomers else _BY_EVERYONE}"
        fits[name] = replace(each, reason=reason)
    scored = [any(map(is_usable, each.items)) for each in joint.fits]
    persons = [own if has_items else own[:0] for own, has_items in zip(examinees.on_scale, scored, strict=True)]
    return fits, correlation_table(list(scales), persons, lambda *pair: float(joint.correlations[pair]))
