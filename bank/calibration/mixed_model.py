"""A linear model with several random effects, for observations whose own error variances are known.

Each term gives every row one level, and adds that level's effect times the row's multiplier. A term's effects are
normal about 0, with a variance that is estimated. The first term is the intercept, and is not shrunk.
"""

from math import log
from typing import NamedTuple

import numpy as np

from tempocat.compiled import Floats, Ints, compiled

_SWEEPS = 40
_FIRST_PRUNING = 15  # sweeps
_LEAST_EVIDENCE = 2.5  # log marginal likelihood that a term must add


class Normals(NamedTuple):
    """Independent normal distributions."""

    mean: Floats
    variance: Floats


class MixedFit(NamedTuple):
    mean: Floats
    """The forecast for each row. `mean_variance` is how uncertain that is."""
    mean_variance: Floats
    residual_variance: float
    terms: int
    """How many were kept, besides the intercept."""


@compiled
def fit_mixed_model(
    levels: Ints, multipliers: Floats, rows: Ints, observed: Normals, total: float, least: float
) -> MixedFit:
    """Fit the random effects by backfitting, and their variances by MacKay's (1992) fixed point.

    `levels` and `multipliers` are (terms, rows). A term with too little evidence is dropped.
    A multiplier of NaN is unknown, and is taken to have a mean of 0 and an SD of 1.
    `observed` belongs to these `rows`. The `total` variance starts the search, and `least` bounds the residual's.
    """
    count = len(levels)
    unknown = np.isnan(multipliers)
    multipliers = np.where(unknown, 0.0, multipliers)
    for row in rows:  # what these rows leave unknown is in the residual variance
        unknown[:, row] = False
    effects = np.zeros((count, levels.max() + 1))
    doubts = np.zeros(effects.shape)  # the effects' posterior variances
    variances = np.full(count, total / count)  # 0 for a term that has been dropped
    variances[0] = 1e6 * (total + observed.mean[0] ** 2)
    evidence = np.full(count, np.inf)
    residuals = observed.mean.copy()
    residual_variance = total / 2
    error = 0.0
    for sweep in range(_SWEEPS):
        weights = 1.0 / (residual_variance + observed.variance)
        uncertain = np.zeros(len(rows))
        weakest = int(evidence.argmin())
        if sweep >= _FIRST_PRUNING and evidence[weakest] < _LEAST_EVIDENCE:
            for index, row in enumerate(rows):
                residuals[index] += multipliers[weakest, row] * effects[weakest, levels[weakest, row]]
            effects[weakest] = doubts[weakest] = variances[weakest] = 0.0
            evidence[weakest] = np.inf
        for term in range(count):
            if not variances[term]:
                continue
            own = levels[term]
            size = own.max() + 1
            precisions = np.zeros(size)
            sums = np.zeros(size)
            for index, row in enumerate(rows):
                multiplier = multipliers[term, row]
                residuals[index] += multiplier * effects[term, own[row]]
                precisions[own[row]] += weights[index] * multiplier * multiplier
                sums[own[row]] += weights[index] * multiplier * residuals[index]
            squares = determined = gain = 0.0
            for level in range(size):
                doubts[term, level] = 1.0 / (precisions[level] + 1.0 / variances[term])
                effects[term, level] = sums[level] * doubts[term, level]
                if precisions[level]:
                    squares += effects[term, level] ** 2
                    determined += precisions[level] * doubts[term, level]
                    gain += (sums[level] * effects[term, level] + log(doubts[term, level] / variances[term])) / 2
            for index, row in enumerate(rows):
                residuals[index] -= multipliers[term, row] * effects[term, own[row]]
                uncertain[index] += multipliers[term, row] ** 2 * doubts[term, own[row]]
            if term:
                variances[term] = max(squares / max(determined, 1e-300), 1e-6 * total)
                evidence[term] = gain
        information = score = 0.0
        for index, weight in enumerate(weights):  # a step of Fisher scoring
            information += weight * weight
            score += weight * (weight * (residuals[index] ** 2 + uncertain[index]) - 1.0)
        residual_variance = max(residual_variance + score / information, residual_variance / 3, least)
        error = (2.0 / information) ** 0.5
    mean = np.zeros(levels.shape[1])
    mean_variance = np.zeros(levels.shape[1])
    for term in range(count):
        mean += multipliers[term] * effects[term][levels[term]]
        mean_variance += multipliers[term] ** 2 * doubts[term][levels[term]]
        mean_variance += unknown[term] * effects[term, 0] ** 2
        # Past the range in which a line was fitted, what it adds is as likely wrong as right.
        seen = multipliers[term][rows]
        beyond = np.maximum(multipliers[term] - seen.max(), 0.0) + np.maximum(seen.min() - multipliers[term], 0.0)
        mean_variance += (beyond * effects[term, 0]) ** 2
    # Too narrow a prior costs more than too wide a one, so the residual variance is taken one standard error high.
    return MixedFit(mean, mean_variance, residual_variance + error, int(np.count_nonzero(variances)) - 1)
