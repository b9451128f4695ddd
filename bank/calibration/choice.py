"""`auto`: choosing among plain SRT, SRT with its own time slopes, and a discounted or zero weight on time.

SRT stands unless the data contradict it. Then the model with its own time slopes stands, unless they contradict that
too. A joint fit of a wrong time model bends the accuracy parameters, so the last resort takes them from the 2PL.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
import polars as pl

from tempocat.bank.calibration.estimates import rows_of
from tempocat.bank.calibration.families import Family, Solution, Solver
from tempocat.bank.calibration.forecast import Gain, forecast_scores
from tempocat.bank.calibration.weighing import LEAST_WEIGHT, dependence, weigh
from tempocat.bank.items import Model
from tempocat.compiled import Floats, Records

CANDIDATES = (Family.TWO_PL, Family.SRT, Family.SRT_TIME)


@dataclass(frozen=True, slots=True, eq=False)
class Choice:
    solution: Solution
    name: str
    time_weight: float
    times: Records | None
    """The time parameters, unless the items are plain SRT or scored on accuracy alone."""
    reason: str


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    """The candidates fitted to one study, and how well each forecast each person's answers."""

    solutions: dict[Family, Solution]
    scores: dict[Family, Floats]

    @classmethod
    def of(cls, solver: Solver) -> "Comparison":
        solutions = {family: solver.solve(family) for family in CANDIDATES}
        return cls(solutions, {family: _forecast(solution) for family, solution in solutions.items()})

    def gain(self, family: Family, rival: Family = Family.TWO_PL) -> Gain:
        return Gain.between(self.scores[family], self.scores[rival])

    def table(self) -> pl.DataFrame:
        return pl.DataFrame(
            summary(each) | {"forecast_gain": self.gain(family).mean, "gain_se": self.gain(family).standard_error}
            for family, each in self.solutions.items()
        )


def summary(solution: Solution) -> dict[str, str | float]:
    return {
        "model": solution.family.value,
        "time_weight": solution.time_weight,
        "log_likelihood": solution.fit.evaluation.log_likelihood,
        "parameters": solution.parameters,
        "aic": solution.aic,
    }


def as_fitted(solution: Solution, reason: str) -> Choice:
    times = rows_of(solution) if solution.family is Family.SRT_TIME else None
    return Choice(solution, solution.family.value, solution.time_weight, times, reason)


def choose(solver: Solver, comparison: Comparison, priors: bool) -> Choice:
    """The choice is made with priors. Without `priors`, the chosen model is then fitted again."""
    srt, free = comparison.solutions[Family.SRT], comparison.solutions[Family.SRT_TIME]

    def final(family: Family) -> Solution:
        return comparison.solutions[family] if priors else solver.solve(family, priors=False)

    correlation = dependence(free.fit, solver.study.with_model(Model.SRT))
    misfit, extra = srt.aic - free.aic, max(free.parameters - srt.parameters, 0.0)
    if any(item.time_slope is not None for item in solver.study.items):
        against = "The anchors are not plain SRT: they have their own time slopes."
    elif correlation:
        against = (
            f"Times do not follow SRT: right and wrong answers alike come {'sooner' if correlation > 0 else 'later'} "
            f"than it expects (accuracy and pseudo-time correlate {correlation:+.2f} at one ability, not 0)."
        )
    elif misfit > 10 + 3 * sqrt(2 * extra):
        against = f"Times do not follow plain SRT: giving them their own slopes lowers AIC by {misfit:,.0f}."
    elif (loss := Gain.between(_forecast(srt, timed=False), comparison.scores[Family.SRT])).exceeds(2.0):
        against = f"Plain SRT forecasts answers better without its times, by {loss}."
    else:
        reason = f"Times follow SRT: giving them their own slopes does not clearly fit better (AIC {-misfit:+,.0f})."
        return as_fitted(final(Family.SRT), reason)

    accuracy = final(Family.TWO_PL)
    weighing = weigh(solver.study.sample, solver.study.items, rows_of(accuracy), solver.on_step)
    undiscounted = not correlation and weighing.weight == weighing.fitted and free.time_weight >= LEAST_WEIGHT
    if undiscounted and (gain := comparison.gain(Family.SRT_TIME)).exceeds(0.0):
        reason = f"{against} With those slopes, time costs the forecast of answers nothing: the gain is {gain}."
        return as_fitted(final(Family.SRT_TIME), reason)
    name = Family.SRT_TIME if weighing.weight else Family.TWO_PL
    return Choice(accuracy, name.value, weighing.weight, weighing.rows, f"{against} {weighing.reason()}")


def _forecast(solution: Solution, timed: bool = True) -> Floats:
    return np.asarray(forecast_scores(solution.study.sample, rows_of(solution), *solution.population, timed))
