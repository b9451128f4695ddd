"""The two-group index and its uncertainty from one sweep over sorted values. No pair is ever formed.

A pair's outcome is 1 if its second value is the larger, ½ if the two tie, and 0 otherwise. The index is the mean
outcome, and every variance here follows from the row and column sums of the matrix of outcomes.
"""

import math

import numpy as np

from tempocat.compiled import Flags, Floats, Ints, Record, Records, compiled, kernel

TALLY = np.dtype(
    [
        ("pairs", "f8"),
        ("pi", "f8"),
        ("standard_error", "f8"),  # of the index itself
        ("ci_low", "f8"),
        ("ci_high", "f8"),
        ("p_value", "f8"),
        ("small_sample", "?"),  # which method gave the interval and the test
        ("meat", "f8"),  # Σ rowsum² + Σ colsum² − Σ U², where U = outcome − index
        ("neighbours", "f8"),  # ordered couples of different pairs that share a value
        ("degrees", "f8"),  # Satterthwaite's degrees of freedom for the meat
    ],
    align=True,
)

_MODEL_WEIGHT = 20.0
"""The degrees of freedom at which the small-sample variance trusts the data as much as its model."""
_ROUNDING = 1e-10


@compiled
def tally(values: Floats, second: Flags, block: Ints, owner: Ints, out: Records) -> None:
    """Fill the counts and the index of each comparison in `out`, which starts as zeros.

    Value i lies in `block[i]`, and block b belongs to the comparison `owner[b]`. A block's values must come in
    rising order, with no unequal value between two that tie. Blocks may be interleaved.
    """
    placements, sizes, ties = _place(values, second, block, len(owner))
    for b in range(len(owner)):
        m = sizes[b, 0]
        n = sizes[b, 1]
        result = out[owner[b]]
        result.pairs += m * n
        result.neighbours += m * n * (m + n - 2)
        result.degrees += m * n * (m**3 + n**3)
    for i in range(len(values)):
        out[owner[block[i]]].pi += placements[i] * second[i]
    for result in out:
        wins = result.pi
        result.pi = wins / result.pairs
        result.meat = -result.pi * (result.pairs - wins)
        result.degrees = (result.neighbours + 2 * result.pairs) ** 2 / result.degrees - 2
    for b in range(len(owner)):
        out[owner[b]].meat += ties[b] / 4
    for i in range(len(values)):
        result = out[owner[block[i]]]
        expected = sizes[block[i], 0] * result.pi if second[i] else sizes[block[i], 1] * (1 - result.pi)
        result.meat += (placements[i] - expected) ** 2


@compiled
def _place(values: Floats, second: Flags, block: Ints, blocks: int) -> tuple[Floats, Floats, Floats]:
    """Count how many of the other group each value exceeds (a tie is half), and each block's sizes and ties."""
    placements = np.empty(len(values))
    seen = np.zeros((blocks, 2))
    ties = np.zeros(blocks)
    start = 0
    while start < len(values):
        stop = tie_end(values, start, len(values))
        for i in range(start, stop):
            placements[i] = seen[block[i], 1 - second[i]]
        for i in range(start, stop):
            seen[block[i], 1 if second[i] else 0] += 1
        for i in range(start, stop):
            tied = seen[block[i], 1 - second[i]] - placements[i]
            placements[i] += tied / 2
            ties[block[i]] += tied / 2
        start = stop
    return placements, seen, ties


@kernel
def tie_end(values: Floats, start: int, limit: int) -> int:
    """Where the run of values equal to `values[start]` ends, at `limit` or before."""
    stop = start + 1
    while stop < limit and values[stop] == values[start]:
        stop += 1
    return stop


@kernel
def infer(out: Records, small_sample: bool, z: float) -> None:
    """Fill each tallied comparison's interval, of ±z standard errors, and its two-sided test of an index of ½."""
    for k in range(len(out)):
        result = out[k]
        if result.pairs == 0:
            result.standard_error = result.ci_low = result.ci_high = result.p_value = math.nan
        elif small_sample or result.meat < _ROUNDING * result.pairs:
            _score_interval(result, z)
        else:
            _wald_interval(result, z)


@kernel
def _wald_interval(result: Record, z: float) -> None:
    """The sandwich error on the logit scale (Thas and others, 2012)."""
    result.standard_error = math.sqrt(result.meat) / result.pairs
    logit = math.log(result.pi / (1 - result.pi))
    error = result.standard_error / (result.pi * (1 - result.pi))
    result.ci_low = 1 / (1 + math.exp(z * error - logit))
    result.ci_high = 1 / (1 + math.exp(-z * error - logit))
    result.p_value = math.erfc(abs(logit) / error / math.sqrt(2))


@kernel
def _score_interval(result: Record, z: float) -> None:
    """Every index that a score test does not reject, with a continuity correction of half a pair.

    As in Wilson's interval for a proportion, the variance is that of the index under test, so it does not vanish
    with the sample's. It comes from a model, scaled up to the unbiased estimate if that is larger, and otherwise
    down towards it as far as the sample can support.
    """
    scale = 1.0
    disjoint = result.pairs**2 - result.neighbours - result.pairs
    if 0 < result.pi < 1 and disjoint > 0:
        ratio = result.meat / disjoint / _model_variance(result, result.pi)
        weight = max(result.degrees, 0.0) * 4 * result.pi * (1 - result.pi)
        scale = max(ratio, (_MODEL_WEIGHT + weight * ratio) / (_MODEL_WEIGHT + weight))
    half = 0.5 / result.pairs
    result.small_sample = True
    result.standard_error = math.sqrt(scale * _model_variance(result, result.pi)) if 0 < result.pi < 1 else math.nan
    result.ci_low = _bound(result, max(result.pi - half, 0.0), 0.0, z * z * scale)
    result.ci_high = _bound(result, min(result.pi + half, 1.0), 1.0, z * z * scale)
    distance = max(abs(result.pi - 0.5) - half, 0.0)
    result.p_value = math.erfc(distance / math.sqrt(2 * scale * _model_variance(result, 0.5)))


@kernel
def _model_variance(result: Record, index: float) -> float:
    """Hanley and McNeil's variance, made symmetric in the groups as by Newcombe. At ½ it is Wilcoxon's."""
    correlation = ((1 - index) / (2 - index) + index / (1 + index)) / 2
    return float(index * (1 - index) * (result.pairs + correlation * result.neighbours) / result.pairs**2)


@kernel
def _bound(result: Record, estimate: float, outside: float, critical: float) -> float:
    """Bisect between the estimate and an end of the scale for the last index that the test accepts."""
    inside = estimate
    for _ in range(44):
        middle = (inside + outside) / 2
        if (middle - estimate) ** 2 <= critical * _model_variance(result, middle):
            inside = middle
        else:
            outside = middle
    return inside
