"""The posterior mean of a design's parameters, under priors whose widths are learnt from the bank itself.

The mean is found as the mode of a posterior that is corrected for its skew. Without priors it is the plain maximum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf

import numpy as np

from tempocat.bank.calibration.batch.mml.design import Design, stacked
from tempocat.bank.calibration.batch.mml.lbfgs import LBFGS
from tempocat.bank.calibration.batch.mml.likelihood import Likelihood
from tempocat.bank.models.coefficients import (
    ACCURACY,
    GUESSING,
    INTERCEPT,
    SLOPE,
    THRESHOLDS,
    TIME,
    TIME_INTERCEPT,
    TIME_SLOPE,
    Curves,
)
from tempocat.compiled import Flags, Floats

_VAGUE = 300.0  # a prior SD that moves no identified estimate by 1e-4, and keeps the others finite
_GUESS_WEIGHT = 3.0  # a term's first guess at its spread counts as this many items
_MOST_ROUNDS = 30
_LONGEST_STEP = 3.0  # logits
_DIFFERENCE_STEP = 1e-5
_FEWEST_FOR_SKEW = 20  # responses
_WIDEST_SLOPES = 2.0  # their prior SD; any wider, and it would follow a slope that runs away
_WIDEST_GUESSING = 1.5  # logits; the likelihood is level towards no guessing, so a wider prior widens without end
_SWING = 0.5  # a change in the skew that undoes more than this share of the last one has overshot
_COUNTED_TWICE = 0.5  # of the skew's effect on the slopes; in simulation this share leaves them unbiased
_CONVERGED = 0.05  # posterior SDs
_SAME_PRECISION = 0.05  # as a share of itself


@dataclass(frozen=True, slots=True, eq=False)
class ParameterPrior:
    """Independent normal priors on the parameter vector, and on z."""

    mean: Floats
    precision: Floats
    ability_precision: float = 1.0
    skew: Floats | float = 0.0
    """What is added to the log posterior's gradient, so that its maximum lies at the posterior mean."""


@dataclass(frozen=True, slots=True, eq=False)
class Covariance:
    """The blocks of the parameters' covariance that concern one item at a time, as in `Design.blocks`."""

    shared: Floats
    cross: Floats
    own: Floats

    def is_positive(self) -> bool:
        return bool((np.linalg.eigvalsh(self.shared) > 0).all() and (np.linalg.eigvalsh(self.own) > 0).all())


class SchurComplement:
    """The inverse of an information matrix in which items meet only in the shared parameters (a Schur complement)."""

    def __init__(self, design: Design, prior: ParameterPrior, shared: Floats, cross: Floats, own: Floats) -> None:
        shared_precision, own_precision = design.split(prior.precision)
        self._split = design.split
        self.given_shared = np.linalg.inv(own + own_precision[:, :, None] * np.eye(own.shape[1]))
        """The covariance of each item's deviations, if the shared parameters were known."""
        self._response = self.given_shared @ cross
        absorbed = stacked(cross).T @ stacked(self._response)
        self._shared = np.linalg.inv(shared + np.diag(shared_precision) - absorbed)

    def solve(self, gradient: Floats) -> Floats:
        shared, own = self._split(gradient)
        step = self._shared @ (shared - own.ravel() @ stacked(self._response))
        return np.append(step, np.einsum("ijk,ik->ij", self.given_shared, own) - self._response @ step)

    def covariance(self) -> Covariance:
        cross = -self._response @ self._shared
        return Covariance(np.asarray(self._shared), cross, self.given_shared - cross @ self._response.swapaxes(1, 2))


class PosteriorMode:
    """The log posterior and its gradient at one parameter vector. `fit` returns the one at the mode."""

    def __init__(
        self, likelihood: Likelihood, design: Design, prior: ParameterPrior, nodes: int, vector: Floats
    ) -> None:
        self.likelihood, self.design, self.prior, self.nodes, self.vector = likelihood, design, prior, nodes, vector
        self.coefficients = design.coefficients(vector)
        self.evaluation = likelihood.evaluate(self.coefficients, nodes, prior.ability_precision)
        penalty = prior.precision * (vector - prior.mean)
        self.value = float(self.evaluation.log_likelihood + (prior.skew - penalty / 2) @ (vector - prior.mean))
        self.value += self.evaluation.pseudo_log_likelihood
        self.gradient = design.gradient(self.evaluation.gradient) + prior.skew - penalty
        self.converged = False

    @cached_property
    def schur_complement(self) -> SchurComplement:
        return SchurComplement(self.design, self.prior, *self.design.blocks(self.evaluation.information))

    @cached_property
    def _reliability(self) -> float:
        """The share of the variance of z that the posterior means carry, taken to be at least 0.2."""
        return float(max(1 - self.evaluation.expected.variance.mean(), 0.2))

    @cached_property
    def _scale_directions(self) -> Floats:
        """The directions in which the parameters move with the origin and the unit of z, each one standard error long.

        EM steps as if abilities were known, so it barely moves along them. Only the prior on z fixes them.
        """
        expected = self.evaluation.expected
        slopes = [SLOPE, TIME_SLOPE]
        reliability = self._reliability
        directions = []
        for moved, information in (([INTERCEPT, TIME_INTERCEPT], reliability), (slopes, 2 * reliability**2)):
            change = np.zeros_like(self.coefficients)
            change[:, moved] = self.coefficients[:, slopes]
            gradient = self.design.gradient(np.einsum("icd,id->ic", self.evaluation.information, change))
            direction = self.schur_complement.solve(gradient)
            directions.append(
                direction / np.sqrt(information * len(expected.mean) + direction**2 @ self.prior.precision)
            )
        return np.array(directions)

    def solve(self, gradient: Floats) -> Floats:
        return self.schur_complement.solve(gradient) + self._scale_directions @ gradient @ self._scale_directions

    def safe_share(self, step: Floats) -> float:
        """The share of a step that moves no coefficient by more than `_LONGEST_STEP`, and leaves the models valid."""
        change = self.design.change(step)
        share = float(_LONGEST_STEP / max(abs(change).max(), _LONGEST_STEP))
        return min(share, self.likelihood.feasible_share(self.coefficients, change))

    def covariance_given_abilities(self) -> Covariance:
        return self.schur_complement.covariance()

    @cached_property
    def rough_covariance(self) -> Covariance:
        """A cheap approximation to the observed covariance: information on slopes goes as the squared reliability."""
        shares = np.ones(self.coefficients.shape[1])
        shares[[SLOPE, TIME_SLOPE]] = self._reliability
        information = self.evaluation.information * np.outer(shares, shares)
        return SchurComplement(self.design, self.prior, *self.design.blocks(information)).covariance()

    def determined(self) -> tuple[Floats, Floats]:
        """For each shared parameter and each deviation, the share of it that the data decide, and not the prior."""
        covariance = self.rough_covariance
        (shared, own) = self.design.split(self.prior.precision)
        return 1 - shared * covariance.shared.diagonal(), 1 - own * covariance.own.diagonal(axis1=1, axis2=2)


def fit(
    likelihood: Likelihood,
    design: Design,
    deviations: Floats | None = None,
    vague: Flags | None = None,
    on_step: Callable[[], None] | None = None,
) -> PosteriorMode:
    """Maximise from the prior means and these deviations, re-estimating the priors and the grid until none changes.

    `vague` asks for plain maximum likelihood. It flags the items that need no prior; the others keep a fixed one.
    If the priors never settle, the result is the round that changed them least, and it is not `converged`.
    """

    def objective(prior: ParameterPrior, nodes: int, vector: Floats) -> PosteriorMode:
        if on_step:
            on_step()
        return PosteriorMode(likelihood, design, prior, nodes, vector)

    prior = _first_prior(design, vague)
    optimiser = LBFGS()
    vector = prior.mean if deviations is None else np.append(design.split(prior.mean)[0], deviations)
    nodes = likelihood.nodes_needed(design.coefficients(vector))
    final_tolerance = 1e-3 if vague is None else 1e-8
    damping = _SkewDamping(len(vector))
    least_change = inf
    for tolerance in [1.0] + [final_tolerance] * _MOST_ROUNDS:
        best, at_mode = optimiser.maximise(partial(objective, prior, nodes), vector, tolerance)
        prior = _learnt_prior(best) if vague is None else prior
        vector = best.vector
        nodes = max(nodes, likelihood.nodes_needed(best.coefficients))
        is_final = tolerance == final_tolerance
        change = _prior_change(best, prior) if is_final and at_mode and nodes == best.nodes else inf
        if change <= least_change:
            steadiest, least_change = best, change
        if change < 1 or (is_final and not at_mode):
            break
        prior = damping.applied(best, prior)
    steadiest.converged = least_change < 1
    return steadiest


class _SkewDamping:
    """Takes a smaller share of each change in the skew, once the changes swing to and fro.

    They do where guessing is near 0: a little more of it brings a skew that pushes it far down, and the reverse.
    """

    def __init__(self, parameters: int) -> None:
        self._share = 1.0
        self._last_change = np.zeros(parameters)

    def applied(self, best: PosteriorMode, learnt: ParameterPrior) -> ParameterPrior:
        """The prior to follow that of `best`."""
        change = np.zeros(len(best.vector)) + learnt.skew - best.prior.skew
        last_step = best.solve(self._last_change)
        if change @ last_step < -_SWING * (self._last_change @ last_step):
            self._share /= 2
        self._last_change = change
        return replace(learnt, skew=learnt.skew - (1 - self._share) * change)


def _prior_change(best: PosteriorMode, prior: ParameterPrior) -> float:
    """How far the next prior is from that of the fit. Below 1, it would hardly move the estimates."""
    skew = np.zeros(len(best.vector)) + prior.skew - best.prior.skew
    by_skew = np.sqrt(abs(skew @ best.solve(skew)) / len(best.design.own)) / _CONVERGED
    by_widths = abs(prior.precision / best.prior.precision - 1).max() / _SAME_PRECISION
    return float(max(by_skew, by_widths))


def _first_prior(design: Design, vague: Flags | None) -> ParameterPrior:
    shared = np.array([term.sd if vague is None or term.spread else _VAGUE * term.sd for term in design.terms])
    own = np.tile(_guessed_spreads(design), (len(design.own), 1))
    if vague is not None:
        own[vague] = _VAGUE
    return ParameterPrior(
        np.append([term.mean for term in design.terms], np.zeros(own.size)), np.append(shared, own) ** -2
    )


def _guessed_spreads(design: Design) -> Floats:
    return np.array([term.spread for term in design.terms if term.spread is not None])


def _learnt_prior(best: PosteriorMode) -> ParameterPrior:
    """Empirical Bayes by MacKay's update: a spread is the deviations' sum of squares over how many the data decide."""
    design = best.design
    determined = best.determined()[1].sum(axis=0)
    squares = (design.split(best.vector)[1] ** 2).sum(axis=0)
    precision = (determined + _GUESS_WEIGHT) / (squares + _GUESS_WEIGHT * _guessed_spreads(design) ** 2)
    for coefficient, widest in ((SLOPE, _WIDEST_SLOPES), (GUESSING, _WIDEST_GUESSING)):
        precision = np.maximum(precision, design.own[:, coefficient].any(axis=0) / widest**2)
    # At a joint mode, the priors on the slopes gain if all slopes shrink and abilities spread out to match, by a tenth
    # in a sparse bank. Integrating the slopes out would undo that by adding this much precision to each ability.
    on_slopes = design.own[:, [SLOPE, TIME_SLOPE]].any(axis=(0, 1))
    # The correction for skew widens the slopes too, and that part must not be counted twice.
    skew = _skew(best)
    slopes = [SLOPE, TIME_SLOPE]
    twice = _COUNTED_TWICE * (skew[:, slopes] * best.coefficients[:, slopes]).sum()
    widening = (squares * precision)[on_slopes].sum() - twice
    return replace(
        best.prior,
        precision=np.append(design.split(best.prior.precision)[0], np.tile(precision, len(design.own))),
        ability_precision=float(max(1 + widening / best.likelihood.sample.persons, 0.8)),
        skew=design.gradient(skew),
    )


def _skew(best: PosteriorMode) -> Floats:
    """The gradient of −½ log |information| in each item's coefficients: Laplace's step from a mode to a mean.

    Where the responses say less, the posterior is wider and holds more mass than its height shows. That is at steeper
    slopes and higher guessing, so in a small sample the modes of both are too low.
    """
    likelihood, evaluation, own = best.likelihood, best.evaluation, best.design.own
    covariance = own @ best.schur_complement.given_shared @ own.swapaxes(1, 2)
    deviating = np.asarray(own[:, :THRESHOLDS].any(axis=(0, 2)))
    on_time = np.zeros(own.shape[1], bool)
    on_time[TIME] = True

    def nudged(*coefficients: int) -> Curves:
        steps = np.zeros(own.shape[1])
        steps[list(coefficients)] = _DIFFERENCE_STEP
        return likelihood.curves(best.coefficients + steps, best.nodes)

    def rise(change: Floats) -> Floats:
        """The part of the gradient that comes from each row of a change in the information."""
        return np.asarray(-(covariance * change).sum(axis=2) / (2 * _DIFFERENCE_STEP))

    # The information from times depends only on y, and the rest only on x, so one nudge serves both lines. At each
    # node a slope moves its line z times as far as an intercept does, so that nudge serves the slopes too.
    counts, curves = evaluation.expected.counts, nudged(INTERCEPT, TIME_INTERCEPT)
    tilted = counts * curves.nodes
    by_intercept = rise(likelihood.information(curves, counts) - evaluation.information)
    by_slope = rise(likelihood.information(curves, tilted) - likelihood.information(evaluation.curves, tilted))
    gradient = np.zeros_like(best.coefficients)
    for line, rows in ((ACCURACY, ~on_time), (TIME, on_time)):
        gradient[:, line] = np.column_stack([by_slope @ rows, by_intercept @ rows]) * deviating[line]
    if deviating[GUESSING]:
        by_guessing = rise(likelihood.information(nudged(GUESSING), counts) - evaluation.information)
        gradient[:, GUESSING] = by_guessing.sum(axis=1)
    # Steps stay at their modes. Beside a rare category the expansion fails, and would shift the whole scale.
    gradient[likelihood.step_counts > 0, INTERCEPT] = 0.0
    # The expansion does not hold for an item with a handful of responses.
    return np.asarray(gradient * np.minimum(likelihood.sample.counts / _FEWEST_FOR_SKEW, 1)[:, None] ** 2)
