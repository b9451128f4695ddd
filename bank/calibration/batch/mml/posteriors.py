"""Each person's posterior on a grid of z, and what the posteriors add up to: the E step.

A grid fills four or more whole `Lanes`. Most of it lies in a posterior's negligible tails, so whatever follows from a
posterior is worked out only between its `low` and `high` nodes.
"""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tempocat.compiled import Floats, Ints, inline_kernel, kernel
from tempocat.compiled.lanes import (
    WIDTH,
    add_to,
    any_above,
    exponential,
    filled,
    highest,
    if_above,
    load,
    maximum,
    store,
    total,
)

_NEGLIGIBLE = -25.0  # a log posterior this far below its peak counts as 0


class Evidence(NamedTuple):
    """A sample under one set of curves.

    Person p's log posterior is the log prior, plus `tilt[p]`·z + `bend[p]`·z², plus the rows of `table` that are
    listed in `row[starts[p]:starts[p + 1]]`.
    """

    nodes: Floats
    log_prior: Floats
    tilt: Floats
    bend: Floats
    starts: Ints
    row: NDArray[np.uint32]
    table: Floats


class Posteriors(NamedTuple):
    """The mean and variance of each person's posterior for z, and one draw from it."""

    mean: Floats
    variance: Floats
    draw: Floats


class Summary(NamedTuple):
    """One person's posterior."""

    mean: float
    variance: float
    log_normaliser: float
    low: int
    high: int
    """It is 0 outside the nodes `low:high`, which fill whole lanes."""


@inline_kernel
def posterior(evidence: Evidence, person: int, out: Floats) -> Summary:
    """Fill `out` with a person's posterior."""
    peak = _fill_log_posterior(evidence, person, out)
    low = len(out)
    high = 0
    for start in range(0, len(out), WIDTH):
        if any_above(load(out, start) - peak, _NEGLIGIBLE):
            low = min(low, start)
            high = start + WIDTH
    mass, first, second = filled(0.0), filled(0.0), filled(0.0)
    for start in range(low, high, WIDTH):
        log_weight = load(out, start) - peak
        weight = if_above(log_weight, _NEGLIGIBLE, exponential(log_weight), 0.0)
        store(out, start, weight)
        z = load(evidence.nodes, start)
        mass += weight
        first += weight * z
        second += weight * z * z
    scale = 1 / total(mass)
    for start in range(0, len(out), WIDTH):
        store(out, start, load(out, start) * scale if low <= start < high else filled(0.0))
    mean = total(first) * scale
    return Summary(mean, max(total(second) * scale - mean * mean, 0.0), peak + log(total(mass)), low, high)


@inline_kernel
def _fill_log_posterior(evidence: Evidence, person: int, out: Floats) -> float:
    """Fill `out` with the sum of the log prior and the person's curves. Returns its peak."""
    rows = evidence.row[evidence.starts[person] : evidence.starts[person + 1]]
    for block in range(0, len(out), 4 * WIDTH):  # four sums at a time; the last block may overlap the one before
        start = min(block, len(out) - 4 * WIDTH)
        a, b, c, d = filled(0.0), filled(0.0), filled(0.0), filled(0.0)
        for row in rows:
            curve = evidence.table[row]
            a += load(curve, start)
            b += load(curve, start + WIDTH)
            c += load(curve, start + 2 * WIDTH)
            d += load(curve, start + 3 * WIDTH)
        store(out, start, a)
        store(out, start + WIDTH, b)
        store(out, start + 2 * WIDTH, c)
        store(out, start + 3 * WIDTH, d)
    peak = filled(-np.inf)
    for start in range(0, len(out), WIDTH):
        z = load(evidence.nodes, start)
        own = (evidence.tilt[person] + evidence.bend[person] * z) * z
        log_weight = load(out, start) + load(evidence.log_prior, start) + own
        store(out, start, log_weight)
        peak = maximum(log_weight, peak)
    return highest(peak)


@kernel
def fill_posteriors(evidence: Evidence, out: Floats) -> None:
    for person in range(len(out)):
        posterior(evidence, person, out[person])


@kernel
def summarise_posteriors(evidence: Evidence, weights: Floats, out: Posteriors) -> None:
    """Fill `out`, whose `draw` holds each person's quantile on entry."""
    for person in range(len(out.draw)):
        found = posterior(evidence, person, weights)
        out.mean[person] = found.mean
        out.variance[person] = found.variance
        node = 0
        left = out.draw[person]
        while left >= weights[node] and node + 1 < len(weights):
            node, left = node + 1, left - weights[node]
        out.draw[person] = evidence.nodes[node]


@kernel
def add_expected_counts(evidence: Evidence, weights: Floats, counts: Floats, means: Floats, variances: Floats) -> float:
    """The E step: add each posterior to the person's rows of `counts`, and fill in its moments.

    Returns the marginal log-likelihood, without the time intercepts' term.
    """
    log_likelihood = 0.0
    for person in range(len(means)):
        found = posterior(evidence, person, weights)
        means[person] = found.mean
        variances[person] = found.variance
        log_likelihood += found.log_normaliser
        rows = evidence.row[evidence.starts[person] : evidence.starts[person + 1]]
        for start in range(found.low, found.high, WIDTH):
            mass = load(weights, start)
            for row in rows:
                add_to(counts[row], start, mass)
    return log_likelihood
