"""Whether a sample has persons who clicked at random, which to leave out, and which items rise among the others.

Such persons score low and miss easy items, so sound items seem steeper and harder, and an easy flat one seems to rise.
On a short test few of them can be told from weak examinees, and a fit bends until it explains them: the 3PL most of
all. Their share can still be estimated, by fitting the sample as a mixture.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from tempocat.bank.calibration.batch.families import Solution
from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.calibration.batch.screening.mixture import (
    HARMLESS_SHARE,
    Mixture,
    MixtureFit,
    by_other_responses,
    clicking_chances,
    fit_mixture,
)
from tempocat.bank.calibration.batch.screening.rises import rises
from tempocat.bank.calibration.batch.screening.verdicts import shows_one_ability
from tempocat.bank.calibration.engagement import CLICKING_LUCK
from tempocat.bank.models.coefficients import GUESSING, INTERCEPT, SLOPE
from tempocat.compiled import Flags, Floats, Ints

_FIRST_SHARE, _LEAST_FIRST_GUESSING = 0.1, 0.02  # EM can move neither from 0
_FEWEST = 2  # persons; one odd pattern says nothing of the others
_FEW, _MANY = 0.01, 0.05  # shares of the persons
_BEYOND_DOUBT = 0.9  # an Akaike weight
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_LOWER_TAILS = (0.5, 1.2)  # for a skewness of about −0.8 and −1.6
_PARAMETERS = 2  # that clickers add: their share and their luck
_COMMON_SLOPES = (0.25, 0.5, 1.0)  # that are tried against a slope of 0
_BEYOND_CLICKING = 4.0  # the log likelihood that one of them must add; high, because a cold start tests it many times
_ENOUGH_TO_LOOK, _ENOUGH_TO_COUNT = 1000, 10_000  # responses to a typical item; more would only be slower


@dataclass(frozen=True, slots=True, eq=False)
class Clickers:
    """The mixture that describes a sample best."""

    mixture: Mixture
    belief: float
    """Its Akaike weight against the best model without clickers."""
    beats_skew: bool
    """Whether its weight is also beyond doubt against a population without clickers that has a long lower tail."""

    @property
    def bend_the_fit(self) -> bool:
        """Whether to leave them out. A few must be beyond doubt, since a slight misfit of the model looks the same."""
        return self.beats_skew and self.mixture.share > (_FEW if self.belief > _BEYOND_DOUBT else _MANY)


@dataclass(frozen=True, slots=True, eq=False)
class EarnestRises:
    """Each item's slope and its error, as `rises` gives them, but among the persons who were in earnest."""

    slope: Floats
    error: Floats
    one_ability: bool
    """Whether those persons show a common ability."""


def find_clickers(solution: Solution) -> Clickers | None:
    """None unless the sample is likelier to have clickers than not, by AIC.

    Only right-or-wrong answers are looked at, and they must be most of the responses.
    """
    sample = _right_or_wrong(solution.inputs)[0]
    if 2 * len(sample) < len(solution.inputs.sample):
        return None
    coefficients = solution.fit.coefficients
    guessing = max(float(expit(coefficients[:, GUESSING]).mean()), _LEAST_FIRST_GUESSING)
    start = Mixture(coefficients[:, [SLOPE, INTERCEPT]], guessing, _FIRST_SHARE, CLICKING_LUCK)
    first_look = fit_mixture(start, sample, _enough_persons(sample, _ENOUGH_TO_LOOK)).mixture
    if first_look.share < HARMLESS_SHARE:
        return None
    persons = _enough_persons(sample, _ENOUGH_TO_COUNT)
    mixture, with_clickers = _with_or_without_guessing(first_look, sample, persons)
    if mixture.share < max(HARMLESS_SHARE, _FEWEST / sample.persons):
        return None
    plain, without = _with_or_without_guessing(replace(start, share=0.0), sample, persons)
    belief = float(expit(with_clickers - without - _PARAMETERS))
    if belief <= 0.5:
        return None
    skewed = replace(plain, guessing=max(plain.guessing, guessing))
    without = max(
        _with_or_without_guessing(replace(skewed, lower_tail=tail), sample, persons).log_posterior
        for tail in _LOWER_TAILS
    )
    return Clickers(mixture, belief, bool(expit(with_clickers - _PARAMETERS - (without - 1)) > _BEYOND_DOUBT))


def drawn_clickers(clickers: Clickers, inputs: CalibrationInputs) -> Flags:
    """Persons to leave out, so that the answers of the rest are distributed as those of the earnest.

    Of those who clicked with a chance of a third, every third one is drawn. Leaving out only the likely clickers would
    keep too many on a short test, and lose every weak examinee who looks like one.
    """
    sample, persons = _right_or_wrong(inputs)
    chances = np.zeros(len(persons))
    chances[persons] = clicking_chances(clickers.mixture, sample)
    order = np.argsort(chances, kind="stable")
    drawn = np.empty(len(persons), bool)
    drawn[order] = np.diff(np.rint(np.cumsum(chances[order])), prepend=0.0) > 0
    return drawn


def rises_among_the_earnest(clickers: Clickers, solution: Solution) -> EarnestRises:
    """From the `solution` for the whole sample, in which the `clickers` were found. All items are right or wrong."""
    sample, belief = solution.inputs.sample, clickers.belief
    plain = rises(solution, np.ones(sample.item_count, bool))
    slope, error = belief * np.array(_rises(clickers.mixture, sample)) + (1 - belief) * np.array(plain)
    common = shows_one_ability(slope, error, sample.counts) and has_ability_beyond_clicking(sample)
    return EarnestRises(slope, error, bool(common or solution.inputs.anchored.any()))


def has_ability_beyond_clicking(sample: ResponseSample) -> bool:
    """Whether right-or-wrong answers show more of a common ability than clickers among flat items would give them.

    All items get the same slope, since free slopes would find some dimension in any noise.
    """
    persons = _enough_persons(sample, _ENOUGH_TO_LOOK)
    intercepts = logit((sample.category_counts[:, 1] + 0.5) / (sample.counts + 1))

    def log_posterior(slope: float) -> float:
        lines = np.column_stack([np.full(len(intercepts), slope), intercepts])
        start = Mixture(lines, 0.0, _FIRST_SHARE, CLICKING_LUCK, intercepts_only=True)
        return fit_mixture(start, sample, persons).log_posterior

    flat = log_posterior(0.0)
    return any(log_posterior(slope) > flat + _BEYOND_CLICKING for slope in _COMMON_SLOPES)


def _right_or_wrong(inputs: CalibrationInputs) -> tuple[ResponseSample, Flags]:
    """The responses to items with two categories, and which persons gave any."""
    sample, wanted = inputs.sample, np.array([item.categories == 2 for item in inputs.items])
    if wanted.all():
        return sample, np.ones(sample.persons, bool)
    kept = wanted[sample.item]
    return sample.where(kept), np.logical_or.reduceat(kept, sample.starts[:-1])


def _with_or_without_guessing(start: Mixture, sample: ResponseSample, persons: Ints) -> MixtureFit:
    """Whichever fit has the lower AIC. The log posterior of one with guessing is less 1, for that parameter."""
    mixture, log_posterior = fit_mixture(start, sample, persons)
    plain = fit_mixture(replace(mixture, guessing=0.0), sample, persons)
    return plain if plain.log_posterior >= log_posterior - 1 else MixtureFit(mixture, log_posterior - 1)


def _enough_persons(sample: ResponseSample, responses: int) -> Ints:
    """Persons who give a typical item so many `responses`. The golden ratio spreads them over a file in any order."""
    share = responses / max(float(np.median(sample.counts)), responses)
    return np.flatnonzero(np.arange(sample.persons) * _GOLDEN_RATIO % 1.0 < share)


def _rises(mixture: Mixture, sample: ResponseSample) -> tuple[Floats, Floats]:
    """The score test of a slope of 0, under which an answer is right with chance earnest·p + (1 − earnest)·luck."""
    earnest, ability = by_other_responses(mixture, sample)
    above_luck = sample.category - mixture.luck
    weight = earnest**2
    total = np.maximum(sample.by_item(weight), 1e-9)
    lift = sample.by_item(earnest * above_luck) / total  # p − luck
    residual = above_luck - earnest * lift[sample.item]
    lever = earnest * (ability - (sample.by_item(weight * ability) / total)[sample.item])
    right = np.clip(mixture.luck + earnest * lift[sample.item], 0.005, 0.995)
    information = np.maximum(sample.by_item(lever**2 * right * (1 - right)), 1e-6)
    return sample.by_item(lever * residual) / information, information**-0.5
