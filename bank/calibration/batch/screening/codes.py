"""Refusing a calibration that took a code, such as 6 for "not applicable", for an end option of its ratings.

Where nobody says how many options the items have, the highest answer does. A code then passes for an option, and every
slope comes out too low. Only the fit can show it: those who give a code are no more extreme than anyone else.
"""

from collections.abc import Collection, Iterable

import numpy as np

from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.mismatch.codes import stray_code
from tempocat.bank.mismatch.sample import Sample
from tempocat.bank.responses import Responses
from tempocat.errors import DataError

_MOST_ANSWERS = 15_000  # of a scale; enough to show a code that matters


def refuse_stray_code(fits: Iterable[FittedBank], declared: Collection[str], name: str, lowest: int) -> None:
    """Raise `DataError` if an end option seems to be a code, in the file called `name` that counts from `lowest`.

    A scale is not checked if all its ratings are among the `declared` items, whose number of options was given.
    """
    for fit in fits:
        if all(item.categories == 2 or item.id in declared for item in fit.items):
            continue
        sample = Sample.of(_as_ticked(fit), fit.items)
        if sample is None:
            continue
        if fault := stray_code(sample, sample.forecasts(sample.fit(sample.option)), lowest, calibrating=True):
            raise DataError(f"{name}: {fault}. If it is a real option, give --mismatch ignore")


def _as_ticked(fit: FittedBank) -> Responses:
    """The options that were chosen by persons throughout the fit's sample, which lacks those who ticked at random."""
    sample = fit.inputs.sample
    chosen = np.random.default_rng(0).random(sample.persons) < _MOST_ANSWERS / len(sample)
    sample = sample.where(sample.by_response(chosen) & ~sample.skipped)
    lasts = np.array([item.categories - 1 for item in fit.items], np.int8)
    is_reversed = np.array([item.reversed for item in fit.items])[sample.item]
    return Responses(
        persons=[str(person) for person in range(sample.persons)],
        items=[item.id for item in fit.items],
        person=sample.by_response(np.arange(sample.persons, dtype=np.int32)),
        item=sample.item,
        answer=np.where(is_reversed, lasts[sample.item] - sample.category, sample.category),
        seconds=np.full(len(sample), np.nan),
        time_limit=np.full(len(sample), np.inf),
    )
