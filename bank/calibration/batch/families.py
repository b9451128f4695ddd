"""The models that can be calibrated, each as the terms of a `Design`."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.special import expit, logit

from tempocat.bank.calibration.batch.design import Design, Term, anchoring, loading
from tempocat.bank.calibration.batch.fitting import PosteriorMode, fit
from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.calibration.batch.likelihood import (
    GUESSING,
    INTERCEPT,
    SLOPE,
    TIME_INTERCEPT,
    TIME_SLOPE,
    Likelihood,
)
from tempocat.bank.items import Model
from tempocat.bank.models import parameters
from tempocat.compiled import Flags, Floats

USUAL_SLOPE, SLOPE_SPREAD = 1.2, 0.6  # before the bank says otherwise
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
    """A family fitted to a study."""

    study: CalibrationInputs
    family: Family
    fit: PosteriorMode
    restrained: Flags
    """Items that needed a prior in a fit without priors."""

    @property
    def population(self) -> tuple[float, float]:
        """The mean and SD of ability on the bank's scale."""
        return (float(self.fit.vector[1]), float(self.fit.vector[0])) if self.study.anchored.any() else (0.0, 1.0)

    @property
    def time_weight(self) -> float:
        """The time slopes as a share of the accuracy slopes, by least squares over the SRT items."""
        slope, time_slope = self.fit.coefficients[self.study.with_model(Model.SRT)][:, [SLOPE, TIME_SLOPE]].T
        return float(slope @ time_slope / (slope @ slope)) if len(slope) else float(self.family.uses_time)

    @property
    def guessing(self) -> float:
        """The mean over the estimated items."""
        return float(expit(self.fit.coefficients[~self.study.anchored, GUESSING]).mean())

    @property
    def parameters(self) -> float:
        """How many parameters the data decide: one that a prior holds back counts for less than 1."""
        return float(sum(part.sum() for part in self.fit.determined()))

    @property
    def aic(self) -> float:
        return 2 * (self.parameters - self.fit.evaluation.log_likelihood)


class Solver:
    """Fits families to one study. `on_step` is called at each pass over the responses."""

    def __init__(self, study: CalibrationInputs, on_step: Callable[[], None] | None = None) -> None:
        self.study, self.on_step = study, on_step
        self._likelihood = Likelihood(study.sample, study.items)
        self._latest: Floats | None = None
        """The coefficients of the last fit that used time."""

    def solve(self, family: Family, priors: bool = True) -> Solution:
        """An accuracy family gives any times in the study a distribution that has nothing to do with ability."""
        # The time parameters' priors are centred on a share of the accuracy parameters, which a first fit finds.
        if family is not Family.SRT_TIME:
            return self._solve(family, float(family.uses_time), priors)
        return self._solve(family, self._solve(family, 0.5, True).time_weight, priors)

    def _solve(self, family: Family, tie: float, priors: bool) -> Solution:
        design, free = _design(self.study, family, tie), ~self.study.anchored
        warm = self._latest if priors and family is Family.SRT_TIME else None
        start = _first_deviations(self.study, design) if warm is None else _nearest_deviations(design, warm)
        restrained = self.study.unanimous & (not priors)
        while True:
            best = fit(self._likelihood, design, start, None if priors else ~restrained, self.on_step)
            runaway = free & ~restrained & (abs(best.coefficients[:, [SLOPE, TIME_SLOPE]]).max(axis=1) > _STEEPEST)
            if priors or not runaway.any():
                self._latest = best.coefficients if family.uses_time else self._latest
                return Solution(self.study, family, best, restrained)
            restrained |= runaway


def _design(study: CalibrationInputs, family: Family, tie: float) -> Design:
    """With a `tie` of 1 and no time terms this is plain SRT. Items under a weighted rule always have y = x."""
    free, srt, weighted = ~study.anchored, study.with_model(Model.SRT), study.with_model(Model.WEIGHTED)
    given_time = np.array([item.time_slope is not None for item in study.items])
    plain = family in (Family.SRT, Family.SRT_COMMON)
    fixed_time = ~free & (weighted | (srt & (plain | (given_time & family.uses_time))))
    own_time = srt & ~fixed_time & (not plain) & bool(np.isfinite(study.sample.residual).any())
    terms, offset = anchoring(parameters(study.items), ~free, fixed_time + tie * (own_time & ~free))

    on_time = free * (weighted + tie * srt)
    common = family in (Family.SRT_COMMON, Family.ONE_PL)
    terms.append(Term(loading(free, INTERCEPT) + loading(on_time, TIME_INTERCEPT), 0.0, 3.0, spread=2.0))
    # Left free, the slope of an item that everyone gets right would sink to 0, and its difficulty run off.
    slopes, held = loading(free, SLOPE) + loading(on_time, TIME_SLOPE), study.unanimous[:, None] * (not common)
    offset += USUAL_SLOPE * slopes * held
    terms.append(Term(slopes * ~held, USUAL_SLOPE, 1.0, None if common else SLOPE_SPREAD))
    if family is Family.THREE_PL:
        offset[free, GUESSING] = 0.0
        usual = np.median([item.guessing for item in study.items if item.guessing] or 0.2)
        terms.append(Term(loading(free, GUESSING), float(logit(usual)), 0.5, spread=0.6))
    if own_time.any():
        terms.append(Term(loading(own_time, TIME_INTERCEPT), 0.0, 3.0, spread=0.4))
    if own_time.any() and family is Family.SRT_TIME:
        terms.append(Term(loading(own_time, TIME_SLOPE), 0.0, 1.0, spread=0.2))
    return Design.of(terms, offset)


def _nearest_deviations(design: Design, coefficients: Floats) -> Floats:
    """Those that come closest to these coefficients, with the shared parameters at their prior means."""
    centre = design.offset + design.shared @ np.array([term.mean for term in design.terms])
    gaps = coefficients[:, :GUESSING] - centre[:, :GUESSING]
    return np.asarray(np.einsum("ikc,ic->ik", np.linalg.pinv(design.own[:, :GUESSING]), gaps))


def _first_deviations(study: CalibrationInputs, design: Design) -> Floats:
    """Intercepts from the share of right answers, which saves the first few steps."""
    sample, deviations = study.sample, np.zeros((len(study.items), design.own.shape[2]))
    right = (sample.by_item(sample.category > 0) + 0.5) / (sample.counts + 1)
    deviations[:, 0] = 1.25 * logit(right) * ~(study.anchored | study.with_model(Model.WEIGHTED))
    return deviations
