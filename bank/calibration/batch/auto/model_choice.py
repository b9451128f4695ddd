"""`auto`: choosing among the 3PL, plain SRT, SRT with its own time slopes, and a discounted or zero weight on time.

Guessing comes first, since a model without it is wrong about low scorers. SRT stands if it describes the times and the
data do not contradict it. Then the model with its own time slopes stands, unless they contradict that too. A joint fit
of a wrong time model bends the accuracy parameters, so the last resort takes them from the 2PL.
"""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
import polars as pl

from tempocat.bank.calibration.batch.auto.forecast import Gain, forecast_scores
from tempocat.bank.calibration.batch.auto.guessing import case_against_guessing, case_for_guessing, try_guessing
from tempocat.bank.calibration.batch.auto.time_weight import LEAST_WEIGHT, dependence, fit_time_weight
from tempocat.bank.calibration.batch.estimates import rows_of
from tempocat.bank.calibration.batch.families import Family, Solution, Solver
from tempocat.compiled import Floats, Records

_MUCH_GUESSING = 0.08  # less than this on average is no reason to give up the times
_CLEARLY_LOWER = 10.0  # AIC


@dataclass(frozen=True, slots=True, eq=False)
class ModelChoice:
    """The model that a bank is to have, and why."""

    solution: Solution
    name: str
    time_weight: float
    times: Records | None
    """The time parameters, unless the items are plain SRT or scored on accuracy alone."""
    reason: str


class ModelComparison:
    """The candidates fitted to one set of responses, and how well each forecasts each person's answers."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.solutions: dict[Family, Solution] = {}
        self._scores: dict[Family, Floats] = {}

    def fitted(self, family: Family, priors: bool = True) -> Solution:
        """A family's fit. Those with priors are cached for comparison, and one without them is not."""
        if not priors:
            return self.solver.solve(family, priors=False)
        if family not in self.solutions:
            self.solutions[family] = self.solver.solve(family)
        return self.solutions[family]

    def scores(self, family: Family) -> Floats:
        """Each person's log score under a family's forecasts."""
        if family not in self._scores:
            self._scores[family] = _forecast(self.fitted(family))
        return self._scores[family]

    def gain(self, family: Family) -> Gain:
        """How much better a family forecasts answers than the 2PL does."""
        return Gain.between(self.scores(family), self.scores(Family.TWO_PL))

    def table(self) -> pl.DataFrame:
        rows = [comparison_row(each) for each in self.solutions.values()]
        if len(rows) > 1:
            for row, gain in zip(rows, map(self.gain, self.solutions), strict=True):
                row |= {"forecast_gain": gain.mean, "gain_se": gain.standard_error}
        return pl.DataFrame(rows)


def comparison_row(solution: Solution) -> dict[str, str | float]:
    return {
        "model": solution.family.value,
        "time_weight": solution.time_weight,
        "log_likelihood": solution.fit.evaluation.log_likelihood,
        "parameters": solution.parameters,
        "aic": solution.aic,
    }


def as_fitted(solution: Solution, reason: str) -> ModelChoice:
    """The choice of a solution just as it is, without a discount on time."""
    times = rows_of(solution) if solution.family is Family.SRT_TIME else None
    return ModelChoice(solution, solution.family.value, solution.time_weight, times, reason)


def choose(comparison: ModelComparison, priors: bool, why_untimed: str = "") -> ModelChoice:
    """The model that `auto` prefers. Without `priors`, it is then fitted again by plain maximum likelihood.

    `why_untimed` is the reason, if there are no times to use.
    """
    two_pl = comparison.fitted(Family.TWO_PL)
    guessing = not_guessing = ""
    if three_pl := try_guessing(comparison.solver, two_pl):
        comparison.solutions[Family.THREE_PL] = three_pl
        guessing = case_for_guessing(three_pl, two_pl)
        if guessing and (not_guessing := case_against_guessing(three_pl, two_pl)):
            guessing = ""
    if why_untimed:
        choice = as_fitted(two_pl if guessing else comparison.fitted(Family.TWO_PL, priors), why_untimed)
    elif three_pl and guessing and three_pl.guessing >= _MUCH_GUESSING:
        choice = as_fitted(two_pl, "Time is not used, since no model of time allows for guessing.")
    else:
        choice = _choose_time_model(comparison, priors)
    if not_guessing:
        return replace(choice, reason=f"{not_guessing} {choice.reason}")
    if choice.time_weight or not guessing:
        return choice
    three_pl = comparison.fitted(Family.THREE_PL, priors)
    return as_fitted(replace(three_pl, inputs=three_pl.inputs.on_accuracy()), f"{guessing} {choice.reason}")


def _choose_time_model(comparison: ModelComparison, priors: bool) -> ModelChoice:
    solver = comparison.solver
    srt, free = comparison.fitted(Family.SRT), comparison.fitted(Family.SRT_TIME)
    correlation = dependence(free.fit, solver.inputs.has_time_slope)
    misfit = srt.aic - free.aic
    extra = max(free.parameters - srt.parameters, 0.0)
    if any(item.time_slope is not None for item in solver.inputs.items):
        against = "The anchors are not plain SRT: they have their own time slopes."
    elif correlation:
        against = (
            f"Times do not follow SRT: right and wrong answers alike come {'sooner' if correlation > 0 else 'later'} "
            f"than it expects (accuracy and pseudo-time correlate {correlation:+.2f} at one ability, not 0)."
        )
    elif misfit > _CLEARLY_LOWER + 3 * sqrt(2 * extra):
        against = f"Times do not follow plain SRT: giving them their own slopes lowers AIC by {misfit:,.0f}."
    elif (loss := Gain.between(_forecast(srt, timed=False), comparison.scores(Family.SRT))).exceeds(2.0):
        against = f"Plain SRT forecasts answers better without its times, by {loss}."
    elif srt.aic > comparison.fitted(Family.TWO_PL).aic - _CLEARLY_LOWER:
        against = "Plain SRT does not describe the times clearly better than a model in which they ignore ability."
    else:
        reason = f"Times follow SRT: giving them their own slopes does not clearly fit better (AIC {-misfit:+,.0f})."
        return as_fitted(comparison.fitted(Family.SRT, priors), reason)

    accuracy = comparison.fitted(Family.TWO_PL, priors)
    weight_fit = fit_time_weight(solver.inputs.sample, solver.inputs.items, rows_of(accuracy), solver.on_step)
    undiscounted = not correlation and weight_fit.weight == weight_fit.fitted and free.time_weight >= LEAST_WEIGHT
    if undiscounted and (gain := comparison.gain(Family.SRT_TIME)).exceeds(0.0):
        reason = f"{against} With their own slopes, times cost the forecast of answers nothing: the gain is {gain}."
        return as_fitted(comparison.fitted(Family.SRT_TIME, priors), reason)
    name = Family.SRT_TIME if weight_fit.weight else Family.TWO_PL
    reason = f"{against} {weight_fit.reason()}"
    if weight_fit.weight:
        reason += " The discriminations and difficulties are the 2PL's."
    return ModelChoice(accuracy, name.value, weight_fit.weight, weight_fit.rows, reason)


def _forecast(solution: Solution, timed: bool = True) -> Floats:
    return np.asarray(forecast_scores(solution.inputs.sample, rows_of(solution), *solution.population, timed))
