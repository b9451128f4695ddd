"""The runs of rapid guesses in a batch of responses to items with time limits, before any item is calibrated.

Under SRT the hardest and the easiest items are answered quickly too. So each item gets a rough difficulty from its
share of right answers, and a run must beat the model under that.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from tempocat.bank.ability.guessing_runs import mark_runs
from tempocat.bank.calibration.times.learning import patterns_of
from tempocat.bank.items import Item
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags

_ROUGH_SLOPE = 1.5
_SAMPLED_PERSONS = 1000
# Up to 1% of honest people seem to have a run. To leave theirs out would only bias the items.
_FEWEST_RUNS, _LEAST_SHARE = 3, 0.01


def find_srt_guesses(batch: Responses, items: Sequence[Item]) -> Flags:
    """By response, whether it is such a guess. `items` are the batch's. A person's responses are in the order given."""
    found = np.zeros(len(batch), np.bool_)
    stride = len(batch.persons) // _SAMPLED_PERSONS
    for scale in {item.scale for item in items if item.has_time_slope}:  # a weak scale is no run
        limited = np.array([item.has_time_slope and item.scale == scale for item in items])
        if stride < 2 or _runs(_sampled(batch, stride), items, limited).any():
            found |= _runs(batch, items, limited)
    return found


def _sampled(batch: Responses, stride: int) -> Responses:
    is_sampled = np.random.default_rng(0).random(len(batch.persons)) < 1 / stride
    return batch.only(is_sampled.take(batch.person))


def _runs(batch: Responses, items: Sequence[Item], limited: Flags) -> Flags:
    right, answers = (np.bincount(each, minlength=len(items)) for each in (batch.item[batch.answer == 1], batch.item))
    difficulties = -logit((right + 1) / (answers + 2))
    rough = [
        Item(item.id, _ROUGH_SLOPE, difficulty, item.time_limit, non_decision_time=item.non_decision_time)
        for item, difficulty, has_limit in zip(items, difficulties.tolist(), limited, strict=True)
        if has_limit
    ]
    patterns = patterns_of(batch, rough)
    rapid = np.zeros(len(patterns.rows), np.bool_)
    mark_runs(*patterns, 0.0, 1.0, rapid)
    found = np.zeros(len(batch), np.bool_)
    persons = np.count_nonzero(np.diff(patterns.starts))
    if np.count_nonzero(patterns.per_person(rapid)) >= max(_FEWEST_RUNS, _LEAST_SHARE * persons):
        read = np.flatnonzero(limited[batch.item])
        found[read[np.argsort(batch.person[read], kind="stable")]] = rapid
        found &= (np.bincount(batch.item[~found], minlength=len(items)) > 0)[batch.item]  # no item is left with none
    return found
