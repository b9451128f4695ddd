"""The models that can be calibrated, each as the terms of a `Design`.

A family says which slopes, time parameters and guessing are estimated. A partial-credit item keeps its own model, GRM
or GPCM, in any family: it has thresholds, and no time parameters or guessing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy.special import expit, logit

from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.calibration.batch.mml.design import Design, Term, anchoring, loading, widened
from tempocat.bank.calibration.batch.mml.fitting import PosteriorMode, fit
from tempocat.bank.calibration.batch.mml.likelihood import PSEUDO_COUNT, Likelihood
from tempocat.bank.calibration.batch.mml.thresholds import threshold_terms
from tempocat.bank.models import parameters
from tempocat.bank.models.coefficients import (
    GUESSING,
    INTERCEPT,
    SLOPE,
    THRESHOLDS,
    TIME_INTERCEPT,
    TIME_SLOPE,
    marginal_step_logits,
    step_counts,
)
from tempocat.compiled import Flags, Floats

USUAL_SLOPE, SLOPE_SPREAD = 1.2, 0.6  # the prior mean and SD of a slope, until the data give better
_HELD = 1e-3  # the prior SD of a parameter that is held, over its mean
_WEAK, _MANY_WEAK = 0.4, 0.2  # a slope, and a share of the responses
_CLEARLY_LOWER = 2.0  # AIC
_STEEPEST = 12.0  # logits for one SD of ability; maximum likelihood goes beyond it only on its way to infinity


class Family(StrEnum):
    SRT = "srt"
    SRT_COMMON = "srt-common"
    SRT_TIME = "srt-time"
    ONE_PL = "1pl"
    TWO_PL = "2pl"
    THREE_PL = "3pl"

    @property
    def uses_time(self) -> bool:
        return self in (Family.SRT, Family.SRT_COMMON, Family.SRT_TIME)


@dataclass(frozen=True, slots=True, eq=False)
class Solution:
    """A family of models, fitted to one set of responses."""

    inputs: CalibrationInputs
    family: Family
    fit: PosteriorMode
    needs_prior: Flags
    """Items that needed a prior in a fit without priors."""

    @property
    def population(self) -> tuple[float, float]:
        """The mean and SD of ability on the bank's scale."""
        if self.inputs.anchored.any():
            return float(self.fit.vector[1]), float(self.fit.vector[0])
        return self.inputs.sample.priors.population if self.inputs.sample.priors else (0.0, 1.0)

    @property
    def time_weight(self) -> float:
        """The time slopes as a share of the accuracy slopes, by least squares over the SRT items."""
        slope, time_slope = self.fit.coefficients[self.inputs.has_time_slope][:, [SLOPE, TIME_SLOPE]].T
        return float(slope @ time_slope / (slope @ slope)) if len(slope) else float(self.family.uses_time)

    @property
    def guessing(self) -> float:
        """The mean guessing parameter of the items for which it is estimated."""
        return float(expit(self.fit.coefficients[self.inputs.may_guess, GUESSING]).mean())

    @property
    def parameters(self) -> float:
        """How many parameters the data decide: one that a prior holds back counts for less than 1."""
        return float(sum(part.sum() for part in self.fit.determined()))

    @property
    def aic(self) -> float:
        return 2 * (self.parameters - self.fit.evaluation.log_likelihood)


class Solver:
    """Fits families to one set of responses. `on_step` is called at each pass over the responses."""

    def __init__(self, inputs: CalibrationInputs, on_step: Callable[[], None] | None = None) -> None:
        self.inputs, self.on_step = inputs, on_step
        self._likelihood = Likelihood(inputs.sample, inputs.items)
        self._latest: Floats | None = None
        """The coefficients of the last fit that used time."""

    def solve(self, family: Family, priors: bool = True) -> Solution:
        """Fit a family. One that does not use time gives any times a distribution that is independent of ability."""
        # The time parameters' priors are centred on a share of the accuracy parameters, which a first fit finds.
        if family is not Family.SRT_TIME:
            return self._solve(family, float(family.uses_time), priors)
        return self._solve(family, self._solve(family, 0.5, True).time_weight, priors)

    def solve_at_usual_slope(self, family: Family) -> Solution:
        """Fit a family whose items share a slope, with that slope held at its prior mean, as is the anchors' unit."""
        design = _design(self.inputs, family, float(family.uses_time))
        terms = [replace(term, sd=_HELD * term.mean) if term.loading[:, SLOPE].any() else term for term in design.terms]
        start = _first_deviations(self.inputs, design)
        best = fit(self._likelihood, replace(design, terms=terms), start, on_step=self.on_step)
        return Solution(self.inputs, family, best, np.zeros(len(self.inputs.items), bool))

    def _solve(self, family: Family, time_weight: float, priors: bool) -> Solution:
        design = _design(self.inputs, family, time_weight)
        warm = self._latest if priors and family is Family.SRT_TIME else None
        start = _first_deviations(self.inputs, design) if warm is None else _nearest_deviations(design, warm)
        solution = self._solve_from(start, design, family, priors)
        if _may_have_collapsed(solution):
            ordered = self.solve_at_usual_slope(Family.SRT_COMMON if family.uses_time else Family.ONE_PL)
            again = self._solve_from(_nearest_deviations(design, ordered.fit.coefficients), design, family, priors)
            solution = again if again.aic < solution.aic - _CLEARLY_LOWER else solution
        if family.uses_time:
            self._latest = solution.fit.coefficients
        return solution

    def _solve_from(self, start: Floats, design: Design, family: Family, priors: bool) -> Solution:
        free = ~self.inputs.anchored
        needs_prior = self.inputs.constant & (not priors)
        while True:
            best = fit(self._likelihood, design, start, None if priors else ~needs_prior, self.on_step)
            runaway = free & ~needs_prior & (abs(best.coefficients[:, [SLOPE, TIME_SLOPE]]).max(axis=1) > _STEEPEST)
            if priors or not runaway.any():
                return Solution(self.inputs, family, best, needs_prior)
            needs_prior |= runaway


def _may_have_collapsed(solution: Solution) -> bool:
    """Whether this may be the false maximum of an adaptive log, at which many slopes are near 0.

    In such a log every item is answered rightly about half the time, so the starting values have them all equally
    hard. The slopes can fall before the items have found their order, which a fit at a fixed slope gives them.
    """
    counts = solution.inputs.sample.counts
    is_weak = solution.fit.coefficients[:, SLOPE] < _WEAK
    return bool(counts.min() < solution.inputs.sample.persons and counts @ is_weak > _MANY_WEAK * counts.sum())


def _design(inputs: CalibrationInputs, family: Family, time_weight: float) -> Design:
    """A family's terms, with time slopes centred on `time_weight` times the accuracy slopes.

    A weight of 1 without time terms is plain SRT. Items under a weighted rule always have y = x.
    """
    free = ~inputs.anchored
    srt = inputs.has_time_slope
    weighted = inputs.has_credits
    given_time = np.array([item.time_slope is not None for item in inputs.items])
    plain = family in (Family.SRT, Family.SRT_COMMON)
    fixed_time = ~free & (weighted | (srt & (plain | (given_time & family.uses_time))))
    own_time = srt & ~fixed_time & (not plain) & bool(np.isfinite(inputs.sample.residual).any())
    rows = parameters(inputs.items)
    terms, offset = anchoring(rows, ~free, fixed_time + time_weight * (own_time & ~free))

    on_time = free * (weighted + time_weight * srt)
    common = family in (Family.SRT_COMMON, Family.ONE_PL)
    terms.append(Term(loading(free, INTERCEPT) + loading(on_time, TIME_INTERCEPT), 0.0, 3.0, spread=2.0))
    # Left free, the slope of an item that everyone gets right would sink to 0, and its difficulty run off.
    slopes = loading(free, SLOPE) + loading(on_time, TIME_SLOPE)
    held = inputs.constant[:, None] * (not common)
    offset[:, :THRESHOLDS] += USUAL_SLOPE * slopes * held
    terms.append(Term(slopes * ~held, USUAL_SLOPE, 1.0, None if common else SLOPE_SPREAD))
    if family is Family.THREE_PL:
        offset[inputs.may_guess, GUESSING] = 0.0
        usual = np.median([item.guessing for item in inputs.items if item.guessing] or 0.2)
        terms.append(Term(loading(inputs.may_guess, GUESSING), float(logit(usual)), 0.5, spread=0.6))
    if own_time.any():
        terms.append(Term(loading(own_time, TIME_INTERCEPT), 0.0, 3.0, spread=0.4))
    if own_time.any() and family is Family.SRT_TIME:
        terms.append(Term(loading(own_time, TIME_SLOPE), 0.0, 1.0, spread=0.2))
    return Design.of(terms + threshold_terms(step_counts(rows) * free), offset)


def _nearest_deviations(design: Design, coefficients: Floats) -> Floats:
    """The deviations that come closest to these coefficients, with the shared parameters at their prior means."""
    centre = design.offset + design.shared @ np.array([term.mean for term in design.terms])
    finite = np.arange(centre.shape[1]) != GUESSING
    gaps = coefficients[:, finite] - centre[:, finite]
    return np.asarray(np.einsum("ikc,ic->ik", np.linalg.pinv(design.own[:, finite]), gaps))


def _first_deviations(inputs: CalibrationInputs, design: Design) -> Floats:
    """Starting values: intercepts and thresholds from the shares of the answers, which saves the first few steps."""
    sample = inputs.sample
    deviations = np.zeros((len(inputs.items), design.own.shape[2]))
    right = (sample.counts - sample.category_counts[:, 0] + 0.5) / (sample.counts + 1)
    deviations[:, 0] = 1.25 * logit(right) * ~(inputs.anchored | inputs.has_credits)
    if len(partial := np.flatnonzero(inputs.is_partial_credit & ~inputs.anchored)):
        start = widened(loading(np.full(len(partial), USUAL_SLOPE), SLOPE), design.offset.shape[1])
        for row, index in zip(start, partial, strict=True):
            item = inputs.items[index]
            counts = sample.category_counts[index, : item.categories].astype(float) + PSEUDO_COUNT
            logits = 1.25 * marginal_step_logits(item, counts)
            row[INTERCEPT] = logits.mean()
            row[THRESHOLDS : THRESHOLDS + len(logits)] = logits.mean() - logits
        deviations[partial] = _nearest_deviations(design.take(partial), start)
    return deviations
