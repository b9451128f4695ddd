"""Whether an adaptive test chose its items by people's times as well as their answers.

A fit may ignore how items were chosen only if it sees all that they were chosen by. If a quick right answer brought a
harder item than a slow one, able people fail more often than their answers alone explain, and a model without times
finds slopes that are too low, by up to a half.
"""

from itertools import pairwise

import numpy as np

from tempocat.bank.calibration.batch.families import Solution
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.models.coefficients import INTERCEPT, SLOPE
from tempocat.compiled import Floats, Ints

_FIRST_STEPS = 4  # of a test, at which persons are compared, not counting those that lead everyone to the same item
_MOST_BOOKLETS = 12
_LEAST_CORRELATION, _CRITICAL_Z = 0.2, 4.0
_LEAST_SLOPE, _FURTHEST = 0.3, 3.0  # bounds on what a difficulty is worked out from, and on it, in SDs


def times_chose_items(sample: ResponseSample, solution: Solution) -> bool:
    """Whether, among persons who had so far given the same answers to the same items, better times led to harder items.

    The `solution` gives the difficulties, and need not be a good one. Each person's responses must be in their order.
    """
    lengths = np.diff(sample.starts)
    if sample.counts.min() >= sample.persons or np.isnan(sample.residual).all():
        return False  # everyone answered everything, or nobody has times
    if _are_few_booklets(sample):
        return False  # abler groups may have been given harder booklets, and are quicker too
    slopes, intercepts = solution.fit.coefficients[:, [SLOPE, INTERCEPT]].T
    difficulty = np.clip(-intercepts / np.maximum(slopes, _LEAST_SLOPE), -_FURTHEST, _FURTHEST)
    persons = np.arange(sample.persons)
    history, score = np.zeros(sample.persons, np.int64), np.zeros(sample.persons)
    steps = 0
    for position in range(lengths.max() - 1):
        goes_on = lengths[persons] > position + 1
        persons, history, score = persons[goes_on], history[goes_on], score[goes_on]
        latest = sample.starts[persons] + position
        right = sample.category[latest] > 0
        history = np.unique(2 * (history * sample.item_count + sample.item[latest]) + right, return_inverse=True)[1]
        score += np.where(right, 1.0, -1.0) * np.nan_to_num(sample.residual[latest])
        times, harder = _centred(score, history), _centred(difficulty[sample.item[latest + 1]], history)
        if sample.priors:  # these may have chosen items too, and they go with the times
            prior = _centred(sample.priors.mean[persons], history)
            times, harder = (each - prior * (each @ prior) / (prior @ prior + 1e-9) for each in (times, harder))
        scale = np.linalg.norm(times) * np.linalg.norm(harder)
        if times @ harder > max(_LEAST_CORRELATION * scale, _CRITICAL_Z * np.linalg.norm(times * harder), 1e-6):
            return True
        steps += bool(scale > 1e-6)
        if steps == _FIRST_STEPS or history.max() + 1 == len(persons):
            break
    return False


def _are_few_booklets(sample: ResponseSample) -> bool:
    """Whether everyone had one of a few sequences of items."""
    booklets = set()
    for first, end in pairwise(sample.starts):
        booklets.add(sample.item[first:end].tobytes())
        if len(booklets) > _MOST_BOOKLETS:
            return False
    return True


def _centred(values: Floats, group: Ints) -> Floats:
    """Each value less the mean of those in its group."""
    return np.asarray(values - (np.bincount(group, values) / np.bincount(group))[group])
