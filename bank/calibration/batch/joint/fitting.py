"""Fitting the scales in turn, each under every person's own prior: what the population and their other scales say.

The rounds alternate between the items and the population, and the scales exchange normal messages as they do in a live
test (expectation propagation; Minka, 2001). They end at the maximum of the joint marginal likelihood, which holds
however the items were chosen from those priors and answers.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tempocat.bank.calibration.batch.families import Family, Solution, Solver
from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.calibration.batch.joint.examinees import Examinees
from tempocat.bank.calibration.batch.joint.population import Beliefs, Messages, Population
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.batch.sample import PersonPriors
from tempocat.compiled import Floats, Ints

_MOST_CHOICES = 3  # of the models, after the first
_MOST_ROUNDS = 60
_ROUGHLY, _SETTLED = 0.01, 0.002  # the root mean square change in the persons' prior means and SDs
FEWEST_NEWCOMERS = 50  # for first attempts to set the scale, which then stays put as learners grow


class JointFit(NamedTuple):
    fits: list[FittedBank]
    correlations: Floats
    by_newcomers: bool
    """Whether the scale and the correlations are those of first attempts, among later ones."""


def fit_jointly(
    scales: Sequence[CalibrationInputs],
    examinees: Examinees,
    fit: Callable[[CalibrationInputs], FittedBank],
    on_step: Callable[[], None] | None = None,
) -> JointFit:
    """`fit` chooses a scale's model and screens its responses. That is done again once the priors have settled."""
    rounds = _Rounds(examinees, on_step)

    def under_priors() -> list[CalibrationInputs]:
        return [rounds.with_priors(inputs, scale, examinees.on_scale[scale]) for scale, inputs in enumerate(scales)]

    # Under priors that are still far out, slopes would turn negative and stay so. They are freed in two steps.
    for solve in (Solver.solve_at_usual_slope, Solver.solve):
        solutions = [solve(Solver(inputs, on_step), _one_slope_family(inputs)) for inputs in under_priors()]
        rounds.settle(solutions, solve, _ROUGHLY)
    fits = list(map(fit, under_priors()))
    for _ in range(_MOST_CHOICES):
        settled = rounds.settle([each.solution for each in fits], Solver.solve, _SETTLED)
        before = list(map(_choices, fits))
        fits = list(map(fit, under_priors()))
        if list(map(_choices, fits)) == before:
            break
    for each in fits:
        each.solution.fit.converged &= settled
    by_newcomers = not all(rounds.reference[own].all() for own in examinees.on_scale)
    return JointFit(fits, rounds.population.correlations(np.flatnonzero(rounds.reference)), by_newcomers)


def _one_slope_family(inputs: CalibrationInputs) -> Family:
    """Times that can count do, since they may have had a say in the choice of items."""
    timed = inputs.timed & (inputs.has_time_slope | inputs.has_credits)
    return Family.SRT_COMMON if timed.any() else Family.ONE_PL


def _choices(fit: FittedBank) -> tuple[str, int]:
    return fit.model, len(fit.solution.inputs.sample)


class _Rounds:
    """The population and the persons' priors, on scales of z that are standard over all who answered them."""

    def __init__(self, examinees: Examinees, on_step: Callable[[], None] | None) -> None:
        self._on_scale = examinees.on_scale
        self._on_step = on_step
        newcomers = examinees.attempts == 1
        enough = all(newcomers[own].sum() >= FEWEST_NEWCOMERS for own in examinees.on_scale)
        self.reference = newcomers | (not enough)
        """The persons whose abilities have a mean of 0 and an SD of 1 on the bank's scale."""
        self._previous = examinees.previous if enough else np.full(len(newcomers), -1)
        self.population = Population(examinees.prior_means, examinees.prior_sds, examinees.attempts)
        self._messages = Messages(*np.zeros((2, *examinees.prior_means.shape)))
        self._posteriors = self._priors = self.population.posteriors(self._messages)

    def settle(
        self, solutions: Sequence[Solution], solve: Callable[[Solver, Family], Solution], tolerance: float
    ) -> bool:
        """Refit these models, on the same responses, until the priors stop changing. Returns whether they did."""
        solutions = list(solutions)
        for _ in range(_MOST_ROUNDS):
            before = self._priors
            self._update(solutions)
            moves = self._priors.mean - before.mean, np.sqrt(self._priors.variance) - np.sqrt(before.variance)
            if np.mean(np.square(moves)) < tolerance**2:
                return True
            for scale, solution in enumerate(solutions):
                inputs = self.with_priors(solution.inputs, scale, _priors_of(solution).persons)
                solutions[scale] = solve(Solver(inputs, self._on_step), solution.family)
        return False

    def with_priors(self, inputs: CalibrationInputs, scale: int, persons: Ints) -> CalibrationInputs:
        """The inputs of one scale, whose sample has these `persons`, under their present priors."""
        mean, variance = (each[persons, scale] for each in self._priors)
        priors = PersonPriors(persons, mean, variance)
        if not inputs.anchored.any():
            reference = persons[self.reference[persons]]
            if len(reference) < len(persons):
                origin, unit = _moments(self._posteriors, reference, scale)
                priors = replace(priors, population=(-origin / unit, 1 / unit))
            priors = replace(priors, link_variances=self._link_variances(priors, reference, scale))
        return replace(inputs, sample=replace(inputs.sample, priors=priors))

    def _update(self, solutions: Sequence[Solution]) -> None:
        """Take the messages of these fits, refit the population, and give each person new priors."""
        for scale, solution in enumerate(solutions):
            persons = _priors_of(solution).persons
            for table, values in zip(self._messages, _messages(solution), strict=True):
                table[:, scale] = 0.0
                table[persons, scale] = values
        # A retake's population is that of the change since the attempt before. Retakes get other items, and would
        # otherwise have a unit of their own.
        before = np.where(self._previous[:, None] >= 0, self._posteriors.mean[self._previous], 0.0)
        of_change = self._messages._replace(shift=self._messages.shift - self._messages.precision * before)
        self.population.refit(of_change)
        change = self.population.posteriors(of_change)
        posteriors = change._replace(mean=before + change.mean)
        origin, unit = np.array([_moments(posteriors, own, scale) for scale, own in enumerate(self._on_scale)]).T
        self.population.rescale(origin, unit)
        precision, shift = self._messages
        self._messages = Messages(precision * unit**2, (shift - precision * origin) * unit)
        self._posteriors = Beliefs((posteriors.mean - origin) / unit, posteriors.variance / unit**2)
        self._priors = self._posteriors.without(self._messages)

    def _link_variances(self, priors: PersonPriors, reference: Ints, scale: int) -> tuple[float, float]:
        """What to add to the variances of the bank's origin and log unit.

        A fit takes the priors as known, and they then fix the scale more firmly than the `reference` persons can.
        """
        precision = self._messages.precision[:, scale] + 1e-9
        mean, sd = priors.population
        reliability = precision[reference] / (precision[reference] + sd**2)
        weight = 1 / (priors.variance + 1 / precision[priors.persons])
        on_unit = weight * (priors.mean + mean / sd) ** 2 + 2 * (weight * priors.variance) ** 2
        origin = 1 / (sd**2 * reliability.sum()) - 1 / weight.sum()
        unit = 1 / (2 * (reliability**2).sum()) - 1 / on_unit.sum()
        return float(np.clip(origin, 0, 1)), float(np.clip(unit, 0, 1))


def _priors_of(solution: Solution) -> PersonPriors:
    priors = solution.inputs.sample.priors
    assert priors is not None
    return priors


def _messages(solution: Solution) -> Messages:
    """Each person's posterior over their prior. One that is wider than the prior only moves it."""
    expected = solution.fit.evaluation.expected
    priors = _priors_of(solution)
    prior_precision = 1 / priors.variance + solution.fit.prior.ability_precision - 1
    precision = np.maximum(1 / np.maximum(expected.variance, 1e-4), prior_precision)
    return Messages(precision - prior_precision, expected.mean * precision - priors.mean / priors.variance)


def _moments(beliefs: Beliefs, persons: Ints, scale: int) -> tuple[float, float]:
    """The mean and SD of these persons' z."""
    mean, variance = (each[persons, scale] for each in beliefs)
    return float(mean.mean()), float(np.sqrt(mean.var() + variance.mean()))
