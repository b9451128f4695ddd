"""The score test of a slope of 0: whether an item's scores rise with the ability that the other responses show.

A fitted slope over its error is a poor test in a small sample. A steep item's error is wide, and under the 3PL a slope
trades off against guessing. This test rests on neither, and it holds on adaptive data.
"""

from math import exp

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.calibration.batch.families import Solution
from tempocat.bank.calibration.batch.mml.likelihood import ResponseIndex
from tempocat.bank.calibration.batch.mml.posteriors import Evidence, posterior
from tempocat.bank.models.coefficients import Curves
from tempocat.compiled import Flags, Floats, aligned_zeros, vector_kernel

_MOST_LOG_RATIO = 300.0  # so that dividing by a likelihood cannot overflow


def rises(solution: Solution, wanted: Flags) -> tuple[Floats, Floats]:
    """Each item's slope, by one Newton step from 0, and its standard error if it is 0. Only the `wanted` are valid.

    Slopes are in logits for one SD of ability. They understate steep items.
    """
    sample, likelihood = solution.inputs.sample, solution.fit.likelihood
    curves = solution.fit.evaluation.curves
    rest = np.zeros(len(sample))
    weights = aligned_zeros(curves.nodes.shape, float)
    _fill_rest_abilities(likelihood.index, curves, likelihood.evidence(curves), sample.item, wanted, weights, rest)
    scores, rest = sample.centred(sample.scores(solution.inputs.items)), sample.centred(rest)
    counts = np.maximum(sample.counts, 1)
    information = np.maximum(sample.by_item(scores**2) * sample.by_item(rest**2) / counts, 1e-6)
    return sample.by_item(scores * rest) / information, information**-0.5


@vector_kernel
def _fill_rest_abilities(
    index: ResponseIndex,
    curves: Curves,
    evidence: Evidence,
    item: NDArray[np.int32],
    wanted: Flags,
    weights: Floats,
    rest: Floats,
) -> None:
    """For each response to a `wanted` item, the posterior mean of the person's z without that response."""
    for person in range(len(index.starts) - 1):
        has_posterior = False
        for response in range(index.starts[person], index.starts[person + 1]):
            if not wanted[item[response]]:
                continue
            if not has_posterior:
                posterior(evidence, person, weights)
                has_posterior = True
            cell = index.cell[response]
            tilt = index.time_statistic[response] * curves.time_slope[cell] if len(index.time_statistic) else 0.0
            total = first = 0.0
            for node in range(len(weights)):
                if weights[node]:
                    log_density = curves.log_density[cell, node] + tilt * curves.nodes[node]
                    weight = weights[node] * exp(min(-log_density, _MOST_LOG_RATIO))
                    total += weight
                    first += weight * curves.nodes[node]
            rest[response] = first / total
