"""Items whose answers are all but copies of each other.

Copies can capture a fit: their slopes run away, ability comes to mean the answer to that one question, and every other
item bends to suit. Residuals from such a fit show nothing, so `alike_pairs` takes them from a regression on
each person's mean.
"""

import numpy as np

from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.compiled import Floats, Ints

_STEEP = 2.5  # logits for one SD of ability; copies that capture a fit are far steeper
_MOST_SUSPECTS = 30  # items; any further copies are found in the next fit
_ALIKE = 0.45  # the correlation of residuals
_CRITICAL_Z = 3.5
COPIED = 0.75
"""A correlation that sound items do not reach, even with slopes of 6."""


def alike_pairs(sample: ResponseSample, slopes: Floats) -> dict[tuple[int, int], float]:
    """The correlation of each pair that may be copies, among the items with steep `slopes`, by the items' positions."""
    suspects = np.argsort(-abs(slopes))[:_MOST_SUSPECTS]
    suspects = np.sort(suspects[abs(slopes[suspects]) > _STEEP])
    if len(suspects) < 2:
        return {}
    residuals, answered = _residuals(sample, suspects)
    squares = residuals**2
    products = residuals.T @ residuals
    variances = squares.T @ answered  # of the row's item, among those who answered the column's
    correlations = products / np.sqrt(variances * variances.T + 1e-12)
    beyond_chance = products > _CRITICAL_Z * np.sqrt(squares.T @ squares)
    rows, columns = np.nonzero(np.triu(beyond_chance & (correlations > _ALIKE), 1))
    return {
        (int(suspects[row]), int(suspects[column])): float(correlations[row, column])
        for row, column in zip(rows, columns, strict=True)
    }


def chance_of_agreeing(sample: ResponseSample, first: int, second: int, chances: Floats, places: Floats) -> float:
    """The chance that an independent `second` item differs from the `first` for as few persons as it does.

    `chances` are the second's, by category and node, and `places` has each person's ability in units of nodes.
    """
    responses = [np.flatnonzero(sample.item == item) for item in (first, second)]
    one, other = (np.searchsorted(sample.starts, own, side="right") - 1 for own in responses)
    persons, in_first, in_second = np.intersect1d(one, other, return_indices=True)
    answers = sample.category[responses[0][in_first]]
    differing = np.count_nonzero(answers != sample.category[responses[1][in_second]])
    by_count = np.eye(1, int(differing) + 1)[0]  # the chance of each number of differences so far
    for agrees in chances[answers, places[persons].round().astype(int)]:
        by_count = np.convolve(by_count, (agrees, 1.0 - agrees))[:-1]
    return float(by_count.sum())


def _residuals(sample: ResponseSample, items: Ints) -> tuple[Floats, Floats]:
    """Persons × `items`: the residual of each score on its person's mean score, or 0; and 1 where there is one."""
    deviations = (
        sample.category - (sample.by_item(sample.category.astype(float)) / np.maximum(sample.counts, 1))[sample.item]
    )
    level = sample.by_response(np.add.reduceat(deviations, sample.starts[:-1]) / np.diff(sample.starts))
    deviations -= level * (sample.by_item(deviations * level) / (sample.by_item(level**2) + 1e-12))[sample.item]
    wanted = np.flatnonzero(np.isin(range(sample.item_count), items).take(sample.item))
    cells = sample.by_response(np.arange(sample.persons))[wanted], np.searchsorted(items, sample.item[wanted])
    residuals, answered = np.zeros((2, sample.persons, len(items)))
    residuals[cells] = deviations[wanted]
    answered[cells] = 1.0
    return residuals, answered
