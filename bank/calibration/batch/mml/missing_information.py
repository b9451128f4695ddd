"""The information that is lost by not knowing abilities: the posterior variance of each person's score vector.

That variance is a sum over the score's parts along polynomials in z that are orthonormal under the posterior. The first
two carry all but a trace of it unless the posterior is wide beside the steepest item's curve. The polynomials are taken
in pairs, called p and q.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.calibration.batch.mml.fitting import PosteriorMode
from tempocat.bank.calibration.batch.mml.likelihood import ResponseIndex
from tempocat.bank.calibration.batch.mml.posteriors import Evidence, Summary, posterior
from tempocat.bank.calibration.batch.mml.score_products import Scores, subtract_products
from tempocat.bank.models.coefficients import BY_GUESSING, BY_THRESHOLDS, BY_Y, SLOPE, THRESHOLDS, Curves
from tempocat.compiled import Flags, Floats, Ints, aligned_zeros, inline_kernel, kernel
from tempocat.compiled.lanes import WIDTH, Lanes, add_to, filled, load, store, total

_MOST_PAIRS = 5
_PERSONS_AT_ONCE = 256


class _Terms(NamedTuple):
    """A design as the kernels read it."""

    loadings: Floats
    """(items, coefficients, terms): the item's own terms, then the shared, then zeros that fill the last lanes."""
    shared: int
    """The number of shared terms."""
    own: Ints
    """(items, own terms): their places in the parameter vector."""
    deviates: Flags
    """The items on which any own term has a loading."""


class _Scratch(NamedTuple):
    """Room for one person. An array with two rows has one for p and one for q."""

    mass: Floats
    """The posterior."""
    polynomials: Floats
    """(2, nodes), in the end multiplied by the posterior."""
    by_term: Floats
    """(2, terms): the parts of the responses' scores, summed in the order of `loadings`."""


def own_places(fit: PosteriorMode) -> Ints:
    """Where each item's deviations lie in the parameter vector."""
    return fit.design.split(np.arange(len(fit.vector), dtype=float))[1].astype(np.int64)


def negated_missing_information(fit: PosteriorMode, between_items: bool) -> Floats:
    """Minus the information that is lost, as a lower triangle.

    Without `between_items`, a row has columns only for the shared terms and its own item's terms.
    """
    likelihood = fit.likelihood
    design = fit.design
    own = own_places(fit)
    loadings = np.concatenate([design.own, design.shared], axis=2)
    information = np.zeros((len(fit.vector), len(fit.vector) if between_items else loadings.shape[2]))
    loadings = np.ascontiguousarray(np.pad(loadings, ((0, 0), (0, 0), (0, -loadings.shape[2] % WIDTH))))
    terms = _Terms(loadings, len(design.terms), own, np.asarray(design.own.any(axis=(1, 2))))
    longest = terms.shared + int(np.diff(likelihood.sample.starts).max()) * own.shape[1] + loadings.shape[2]
    scratch = _Scratch(
        mass=aligned_zeros((fit.nodes,), float),
        polynomials=aligned_zeros((2, fit.nodes), float),
        by_term=aligned_zeros((2, loadings.shape[2]), float),
    )
    room = Scores.empty(_PERSONS_AT_ONCE, longest)
    curves = fit.evaluation.curves
    model = likelihood.index, curves, likelihood.evidence(curves), likelihood.sample.item, terms
    steepness = abs(fit.coefficients[:, SLOPE]) * np.sqrt(np.maximum(likelihood.step_counts, 1))
    width = np.sqrt(fit.evaluation.expected.variance.mean()) * steepness.max()  # in logits
    for pair in range(min(int(1 + width**3), _MOST_PAIRS)):  # found to keep the errors within about 1%
        for first in range(0, likelihood.sample.persons, _PERSONS_AT_ONCE):
            scores = room.first(likelihood.sample.persons - first)
            _fill_scores(*model, first, 2 * pair + 2, scratch, scores)
            subtract_products(scores, terms.shared, information)
    return information


@kernel
def _fill_scores(
    index: ResponseIndex,
    curves: Curves,
    evidence: Evidence,
    items: NDArray[np.int32],
    terms: _Terms,
    first_person: int,
    degree: int,
    scratch: _Scratch,
    out: Scores,
) -> None:
    """From `first_person` on, the parts of each one's score along the polynomials of `degree` and one less."""
    own_terms = terms.own.shape[1]
    has_lines = degree == 2 and len(index.time_statistic) > 0  # a time statistic's score is a line in z
    for person in range(first_person, first_person + len(out.length)):
        score, place = out.parts[person - first_person], out.place[person - first_person]
        found = posterior(evidence, person, scratch.mass)
        _weigh_polynomials(curves.nodes, found, degree, scratch)
        sd = sqrt(found.variance)
        scratch.by_term[:] = 0.0
        length = terms.shared
        for response in range(np.uint64(index.starts[person]), np.uint64(index.starts[person + 1])):
            item = np.uint32(items[response])
            line = index.time_statistic[response] * sd if has_lines else 0.0
            for first in range(0, terms.loadings.shape[2], WIDTH):
                p, q = _project(curves, item, index.cell[response], line, terms.loadings[item], first, found, scratch)
                add_to(scratch.by_term[0], first, p)
                add_to(scratch.by_term[1], first, q)
                store(score[0], length + first, p)  # the next response overwrites all but the own terms
                store(score[1], length + first, q)
            if terms.deviates[item]:
                for term in range(own_terms):
                    place[length + term] = terms.own[item, term]
                length += own_terms
        for term in range(terms.shared):
            place[term] = term
            score[0, term] = scratch.by_term[0, own_terms + term]
            score[1, term] = scratch.by_term[1, own_terms + term]
        out.length[person - first_person] = length


@inline_kernel
def _weigh_polynomials(nodes: Floats, found: Summary, degree: int, scratch: _Scratch) -> None:
    """Build p and q by the three-term recurrence, up to a q of this degree, and multiply them by the posterior."""
    mass, p, q = scratch.mass, scratch.polynomials[0], scratch.polynomials[1]
    window = range(found.low, found.high, WIDTH)
    for start in window:
        store(p, start, filled(0.0))
        store(q, start, filled(1.0))
    norm = 0.0
    for _ in range(degree):
        moment, square = filled(0.0), filled(0.0)
        for start in window:
            moment += load(mass, start) * load(nodes, start) * load(q, start) * load(q, start)
        centre = total(moment)
        for start in window:
            following = (load(nodes, start) - centre) * load(q, start) - norm * load(p, start)
            square += load(mass, start) * following * following
            store(p, start, load(q, start))
            store(q, start, following)
        norm = sqrt(total(square) + 1e-12)
        for start in window:
            store(q, start, load(q, start) * (1 / norm))
    for start in window:
        store(p, start, load(p, start) * load(mass, start))
        store(q, start, load(q, start) * load(mass, start))


@inline_kernel
def _project(
    curves: Curves,
    item: np.uint32,
    cell: int,
    line: float,
    loadings: Floats,
    first: int,
    found: Summary,
    scratch: _Scratch,
) -> tuple[Lanes, Lanes]:
    """The parts along p and q of a response's score, for the terms from `first` on.

    `line` is the part of its time statistic along p.
    """
    derivatives = curves.derivative
    category = np.uint32(cell // 2 - item * derivatives.shape[2])
    along_p, along_q = filled(0.0), filled(0.0)
    for by in range(len(derivatives)):
        if (by == BY_Y and cell % 2 == 0) or (by == BY_GUESSING and derivatives[by, item, 0, 0] == 0.0):
            continue
        p, q, slope_p, slope_q = _parts(derivatives[by, item, category], curves.nodes, found, scratch.polynomials)
        if by < BY_GUESSING:  # x and y each have a slope and then an intercept
            along_p += load(loadings[2 * by], first) * (slope_p + line if by == BY_Y else slope_p)
            along_q += load(loadings[2 * by], first) * slope_q
        loading = load(loadings[2 * by + 1 if by < BY_GUESSING else THRESHOLDS + by - BY_THRESHOLDS], first)
        along_p += loading * p
        along_q += loading * q
    return along_p, along_q


@inline_kernel
def _parts(curve: Floats, nodes: Floats, found: Summary, polynomials: Floats) -> tuple[float, float, float, float]:
    """The parts of a curve along p and q, and those of the curve times z."""
    p, q, slope_p, slope_q = filled(0.0), filled(0.0), filled(0.0), filled(0.0)
    for start in range(found.low, found.high, WIDTH):
        with_p = load(curve, start) * load(polynomials[0], start)
        with_q = load(curve, start) * load(polynomials[1], start)
        p += with_p
        q += with_q
        slope_p += with_p * load(nodes, start)
        slope_q += with_q * load(nodes, start)
    return total(p), total(q), total(slope_p), total(slope_q)
