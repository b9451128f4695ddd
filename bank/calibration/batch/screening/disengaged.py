"""Leaving the persons who were not really answering out of a batch calibration, where they would bend it."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tempocat.bank.calibration.batch.estimates import rows_of
from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.calibration.engagement import disengaged_persons, disengagement_odds
from tempocat.compiled import Flags

_ROUNDS = 2  # the first fit has bent towards these persons, and so hides some of them
_MATTERS = 3.0  # standard errors of a slope


def without_disengaged(whole: FittedBank, fit: Callable[[CalibrationInputs], FittedBank]) -> FittedBank:
    """The bank as `fit` gives it without random clickers and quitters, or `whole` if they make no clear difference."""
    sample, screened = whole.inputs.sample, whole
    for _ in range(_ROUNDS):
        disengaged = _disengaged(screened, sample)
        if not disengaged.any():
            return whole
        screened = fit(replace(whole.inputs, sample=sample.where(~sample.by_response(disengaged))))
    if not _differ(whole, screened):
        return whole
    note = f"{disengaged.sum():,} of {sample.persons:,} persons are left out: they answered at random, or gave up."
    logging.getLogger(__name__).warning("%s Name the model to keep them.", note)
    return replace(screened, reason=f"{screened.reason} {note}")


def _disengaged(fitted: FittedBank, sample: ResponseSample) -> Flags:
    means, sds = (np.full(sample.persons, moment) for moment in fitted.population)
    responses = sample.item.astype(np.int64), sample.category.astype(np.int64), sample.starts
    return disengaged_persons(disengagement_odds(rows_of(fitted.solution), *responses, means, sds))


def _differ(whole: FittedBank, screened: FittedBank) -> bool:
    """Whether some item's slope moves by far more than its error. One that loses its estimate has fallen to 0."""
    return any(
        abs((after.discrimination or 0.0) - before.discrimination) > _MATTERS * before.discrimination_se
        for before, after in zip(whole.items, screened.items, strict=True)
        if before.discrimination and before.discrimination_se
    )
