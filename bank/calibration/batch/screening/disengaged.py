"""Leaving the persons who were not really answering out of a batch calibration, where they would bend it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tempocat.bank.calibration.batch.estimates import rows_of
from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.calibration.engagement import (
    DECISIVE,
    disengaged_persons,
    disengagement_odds,
    omits_much,
    skipping_log_odds,
)
from tempocat.compiled import Flags, Records

SIGNS_OF_DISENGAGEMENT = "answered or skipped at random, or gave up"
_ROUNDS = 2  # the first fit has bent towards these persons, and so hides some of them
_MATTERS = 3.0  # standard errors of a slope


def without_disengaged(whole: FittedBank, fit: Callable[[CalibrationInputs], FittedBank]) -> FittedBank:
    """The bank as `fit` gives it without clickers, quitters and skippers, or `whole` if they make no difference."""
    sample, screened = whole.inputs.sample, whole
    for _ in range(_ROUNDS):
        disengaged = _disengaged(screened, sample)
        if not disengaged.any():
            return whole
        screened = fit(replace(whole.inputs, sample=sample.where(~sample.by_response(disengaged))))
    if not _differ(whole, screened):
        return whole
    note = f"{disengaged.sum():,} of {sample.persons:,} persons are left out: they {SIGNS_OF_DISENGAGEMENT}."
    return replace(screened, reason=f"{screened.reason} {note}", disengaged=int(disengaged.sum()))


def _disengaged(fitted: FittedBank, sample: ResponseSample) -> Flags:
    means, sds = (np.full(sample.persons, moment) for moment in fitted.population)
    responses = sample.item.astype(np.int64), sample.category.astype(np.int64), sample.starts
    items = rows_of(fitted.solution)
    by_luck = disengaged_persons(disengagement_odds(items, *responses, means, sds))
    return by_luck | _random_skippers(items, sample, *fitted.population)


def _random_skippers(items: Records, sample: ResponseSample, mean: float, sd: float) -> Flags:
    """Those who skip far more than is usual, if as a group they skip items that they could have solved.

    One such person can seldom be told from a weak one who skips what they do not know, and whose answers are sound.
    """
    skips = np.add.reduceat(sample.skipped, sample.starts[:-1], dtype=np.int64)
    frequent = omits_much(skips, np.diff(sample.starts), sample.skipped.mean())
    log_odds = 0.0
    for person in np.flatnonzero(frequent):
        own = slice(*sample.starts[person : person + 2])
        responses = sample.item[own].astype(np.int64), sample.category[own].astype(np.int64), sample.skipped[own]
        log_odds += skipping_log_odds(items, *responses, mean, sd)
    return np.asarray(frequent & (log_odds > DECISIVE))


def _differ(whole: FittedBank, screened: FittedBank) -> bool:
    """Whether some item's slope moves by far more than its error. One that loses its estimate has fallen to 0."""
    return any(
        abs((after.discrimination or 0.0) - before.discrimination) > _MATTERS * before.discrimination_se
        for before, after in zip(whole.items, screened.items, strict=True)
        if before.discrimination and before.discrimination_se
    )
