"""Which examinees would most improve the estimates of a partial-credit item."""

from math import log

import numpy as np

from tempocat.bank.calibration.online.state import (
    DIFFICULTY,
    GAIN_NODES,
    LOG_SLOPE,
    OFFSETS,
    criterion,
    parameter_count,
)
from tempocat.bank.models.design import offset_scores
from tempocat.compiled import Floats, Record, compiled

_MARGIN = 2.5  # logits that the table of gains reaches past the outermost step
_LOG_RANGE = 3.0  # of the table of gains
_USUAL_GAIN = 0.6  # where an average response lies in that table
_PRIOR_WORTH = 5  # responses


@compiled
def tabulate_gains(estimate: Record, item: Record, spread: float, gains: Floats) -> float:
    """Fill `gains` with the expected fall in the criterion from one response, on a log scale from 0 to 1.

    The fall is relative to that of the item's average response so far. So an item that lies far out, and is seldom
    served well, outbids the others for the few examinees who are near it.
    The nodes are evenly spaced in x = a(θ − b), from −reach to reach. Returns the reach.
    """
    size = parameter_count(item)
    a = item.discrimination
    reach = a * np.abs(item.levels[1 : item.categories]).max() + _MARGIN
    usual = criterion(estimate, item, spread) / (estimate.count + _PRIOR_WORTH)
    chances = np.zeros(size)
    scores = np.zeros((size, size))
    shift = np.zeros(size)
    for node in range(GAIN_NODES):
        x = reach * (2 * node / (GAIN_NODES - 1) - 1)
        offset_scores(item, item.difficulty + x / a, chances, scores[:, DIFFICULTY], scores[:, OFFSETS:])
        fall = leverage = 0.0
        for category in range(item.categories):
            score = scores[category]
            score[LOG_SLOPE] = score[DIFFICULTY] * x
            score[DIFFICULTY] *= -a
            for row in range(size):  # how far this answer would move each estimate
                shift[row] = 0.0
                for column in range(size):
                    shift[row] += estimate.covariance[row, column] * score[column]
                leverage += chances[category] * shift[row] * score[row]
            logits = (a * shift[DIFFICULTY]) ** 2
            for row in range(OFFSETS, size):
                logits += (shift[row] - estimate.point[row] * shift[LOG_SLOPE]) ** 2 / (item.categories - 1)
            fall += chances[category] * (shift[LOG_SLOPE] ** 2 + spread * logits)
        gain = log(max(fall / (1.0 + leverage) / usual, 1e-300))
        gains[node] = min(max(_USUAL_GAIN + gain / _LOG_RANGE, 0.0), 1.0)
    return float(reach)
