"""Whether an item's answers still rise with ability, once persons who may have clicked at random are allowed for.

Such persons score low and miss easy items, so an easy flat item seems to rise. On a short test few of them can be
told from weak examinees, and a fit bends until it explains them: the 3PL most of all. So the sample is fitted again as
a mixture, by EM. A share of the persons are right by luck alone, and the rest follow a 3PL whose items share one
guessing parameter. That fit serves only to judge items, and none of its estimates is published.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from tempocat.bank.calibration.batch.families import SLOPE_SPREAD, Solution
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.calibration.batch.screening.rises import rises
from tempocat.bank.calibration.batch.screening.verdicts import shows_one_ability
from tempocat.bank.calibration.engagement import CLICKING_LUCK
from tempocat.bank.models.coefficients import GUESSING, INTERCEPT, SLOPE
from tempocat.compiled import Floats, Ints, inline_kernel, vector_kernel

_NODES = np.linspace(-4.0, 4.0, 23)  # of z; the tables have one more column, for clicking
_NARROWEST = 0.2  # the SD of a prior that the nodes can still carry
_LINE = np.vander(_NODES, 2)
_PRIOR_PRECISION = np.array([SLOPE_SPREAD, 2.0]) ** -2  # of an item's slope and intercept, about the bank's means
_FIRST_SHARE, _LEAST_FIRST_GUESSING = 0.1, 0.02  # EM can move neither from 0
_HARMLESS_SHARE = 0.003  # of the persons: so few clickers give a flat item a slope of about 0.04
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_LUCK_WORTH = 50.0  # answers that `CLICKING_LUCK` counts for
_BEST_LUCK = 0.5  # two options
_MOST_STEPS, _SETTLED = 100, 0.01  # EM ends when a step adds less than this to the log posterior
_PARAMETERS = 2  # that clickers add: their share and their luck
_COMMON_SLOPES = (0.25, 0.5, 1.0)  # that are tried against a slope of 0
_BEYOND_CLICKING = 4.0  # the log likelihood that one of them must add; high, because a cold start tests it many times
_FIXED = 1e9  # a prior precision
_ENOUGH = 1000  # responses to a typical item; more would only make the mixture slower to fit


@dataclass(frozen=True, slots=True, eq=False)
class EarnestRises:
    """Each item's slope and its error, as `rises` gives them, but among the persons who were in earnest."""

    slope: Floats
    error: Floats
    one_ability: bool
    """Whether those persons show a common ability."""


@dataclass(frozen=True, slots=True, eq=False)
class _Mixture:
    lines: Floats
    """(items, 2): the slope and the intercept of each item's logit in z."""
    guessing: float
    share: float
    """Of the persons, who click at random."""
    luck: float
    intercepts_only: bool = False
    """Whether the slopes and guessing stay as they are."""

    def known(self) -> Floats:
        """(items, nodes): the chance of a right answer without guessing."""
        return np.asarray(np.clip(expit(self.lines @ _LINE.T), 1e-9, 1 - 1e-9))

    def chances(self) -> Floats:
        """(items, 2, nodes + 1): of a wrong and a right answer, at each node and then from a clicker."""
        right = self.guessing + (1 - self.guessing) * self.known()
        right = np.column_stack([right, np.full(len(right), self.luck)])
        return np.stack([1 - right, right], axis=1)

    def priors(self, weights: Floats) -> Floats:
        """The rows of `_node_weights`, with one more column for clicking."""
        return np.column_stack([(1 - self.share) * weights, np.full(len(weights), self.share)])


def rises_among_the_earnest(solution: Solution) -> EarnestRises | None:
    """For a scale of right-or-wrong items. None unless the sample is likelier to have clickers than not, by AIC."""
    sample = solution.inputs.sample
    persons = _enough_persons(sample)
    coefficients = solution.fit.coefficients
    guessing = max(float(expit(coefficients[:, GUESSING]).mean()), _LEAST_FIRST_GUESSING)
    start = _Mixture(coefficients[:, [SLOPE, INTERCEPT]], guessing, _FIRST_SHARE, CLICKING_LUCK)
    mixture, with_clickers = _fitted(start, sample, persons)
    if mixture.share < _HARMLESS_SHARE:
        return None
    _, without = _fitted(replace(start, share=0.0), sample, persons)
    belief = expit(with_clickers - without - _PARAMETERS)  # the mixture's Akaike weight
    if belief < 0.5:
        return None
    plain = rises(solution, np.ones(sample.item_count, bool))
    slope, error = belief * np.array(_rises(mixture, sample)) + (1 - belief) * np.array(plain)
    common = shows_one_ability(slope, error, sample.counts) and has_ability_beyond_clicking(sample)
    return EarnestRises(slope, error, bool(common or solution.inputs.anchored.any()))


def has_ability_beyond_clicking(sample: ResponseSample) -> bool:
    """Whether right-or-wrong answers show more of a common ability than clickers among flat items would give them.

    All items get the same slope, since free slopes would find some dimension in any noise.
    """
    persons = _enough_persons(sample)
    intercepts = logit((sample.category_counts[:, 1] + 0.5) / (sample.counts + 1))

    def log_posterior(slope: float) -> float:
        lines = np.column_stack([np.full(len(intercepts), slope), intercepts])
        return _fitted(_Mixture(lines, 0.0, _FIRST_SHARE, CLICKING_LUCK, intercepts_only=True), sample, persons)[1]

    flat = log_posterior(0.0)
    return any(log_posterior(slope) > flat + _BEYOND_CLICKING for slope in _COMMON_SLOPES)


def _node_weights(sample: ResponseSample) -> Floats:
    """The prior of z on the nodes: a row for each person if they have priors of their own, or else one for all."""
    mean, variance = (sample.priors.mean, sample.priors.variance) if sample.priors else (np.zeros(1), np.ones(1))
    log_density = -((_NODES - mean[:, None]) ** 2) / (2 * np.maximum(variance, _NARROWEST**2)[:, None])
    return np.asarray(softmax(log_density, axis=1))


def _enough_persons(sample: ResponseSample) -> Ints:
    """Persons who between them give `_ENOUGH` responses. The golden ratio spreads them over a file in any order."""
    share = _ENOUGH / max(float(np.median(sample.counts)), _ENOUGH)
    return np.flatnonzero(np.arange(sample.persons) * _GOLDEN_RATIO % 1.0 < share)


def _fitted(mixture: _Mixture, sample: ResponseSample, persons: Ints) -> tuple[_Mixture, float]:
    """The mode that EM reaches from this `mixture` on these `persons`, and its log posterior.

    A share of 0 stays 0. One that dwindles to a harmless size ends the search.
    """
    responses = sample.starts, sample.item, sample.category
    weights = _node_weights(sample)
    before = -np.inf
    for _ in range(_MOST_STEPS):
        chances = mixture.chances()
        counts = np.zeros_like(chances)
        scratch, totals = np.zeros((2, len(_NODES) + 1))
        value = _add_expected_counts(persons, *responses, chances, mixture.priors(weights), scratch, counts, totals)
        value -= ((mixture.lines - mixture.lines.mean(axis=0)) ** 2 @ _PRIOR_PRECISION).sum() / 2
        mixture = _improved(mixture, counts, totals)
        if abs(value - before) < _SETTLED or 0.0 < mixture.share < _HARMLESS_SHARE:
            break
        before = value
    return mixture, value


def _improved(mixture: _Mixture, counts: Floats, totals: Floats) -> _Mixture:
    """The M step, from the expected `counts` of answers and `totals` of persons. The curves take one Newton step."""
    known, guessing = mixture.known(), mixture.guessing
    chance = guessing + (1 - guessing) * known
    answers = counts[:, :, :-1].sum(axis=1)
    variance = chance * (1 - chance)
    surplus = (counts[:, 1, :-1] - answers * chance) / variance
    weight = answers / variance
    by_logit, by_guessing = (1 - guessing) * known * (1 - known), 1 - known
    gradient = (surplus * by_logit) @ _LINE - _PRIOR_PRECISION * (mixture.lines - mixture.lines.mean(axis=0))
    squares = (_LINE[:, :, None] * _LINE[:, None, :]).reshape(-1, 4)
    information = ((weight * by_logit**2) @ squares).reshape(-1, 2, 2) + np.diag(_PRIOR_PRECISION)
    information[:, 0, 0] += _FIXED * mixture.intercepts_only
    cross = (weight * by_logit * by_guessing) @ _LINE
    step, response = np.linalg.solve(information, np.stack([gradient, cross], axis=2)).transpose(2, 0, 1)
    # Guessing trades off against every curve, so it moves together with them (a Schur complement).
    change = ((surplus * by_guessing).sum() - (cross * step).sum()) / (
        (weight * by_guessing**2).sum() - (cross * response).sum()
    )
    change = 0.0 if mixture.intercepts_only else np.clip(change, -guessing / 2, min(0.05, _BEST_LUCK - guessing))
    clicks = counts[:, :, -1].sum(axis=0)
    return replace(
        mixture,
        lines=mixture.lines + np.clip(step - change * response, -1.0, 1.0),
        guessing=guessing + change,
        share=totals[-1] / totals.sum(),
        luck=min((clicks[1] + _LUCK_WORTH * CLICKING_LUCK) / (clicks.sum() + _LUCK_WORTH), _BEST_LUCK),
    )


def _rises(mixture: _Mixture, sample: ResponseSample) -> tuple[Floats, Floats]:
    """The score test of a slope of 0, under which an answer is right with chance earnest·p + (1 − earnest)·luck."""
    earnest, ability = np.empty((2, len(sample)))
    responses = sample.starts, sample.item, sample.category
    priors = mixture.priors(_node_weights(sample))
    _fill_from_the_rest(*responses, mixture.chances(), priors, np.empty(len(_NODES) + 1), earnest, ability)
    above_luck = sample.category - mixture.luck
    weight = earnest**2
    total = np.maximum(sample.by_item(weight), 1e-9)
    lift = sample.by_item(earnest * above_luck) / total  # p − luck
    residual = above_luck - earnest * lift[sample.item]
    lever = earnest * (ability - (sample.by_item(weight * ability) / total)[sample.item])
    right = np.clip(mixture.luck + earnest * lift[sample.item], 0.005, 0.995)
    information = np.maximum(sample.by_item(lever**2 * right * (1 - right)), 1e-6)
    return sample.by_item(lever * residual) / information, information**-0.5


@inline_kernel
def _fill_posterior(item: NDArray[np.int32], answer: NDArray[np.int8], chances: Floats, out: Floats) -> float:
    """Turn the prior in `out` into the posterior after one person's responses. Returns their log likelihood."""
    log_likelihood = 0.0
    for position in range(len(item)):
        row = chances[item[position], answer[position]]
        for node in range(len(out)):
            out[node] *= row[node]
        if position % 16 == 15 or position == len(item) - 1:  # often enough that nothing underflows
            total = 0.0
            for node in range(len(out)):
                total += out[node]
            for node in range(len(out)):
                out[node] /= total
            log_likelihood += np.log(total)
    return log_likelihood


@vector_kernel
def _add_expected_counts(
    persons: Ints,
    starts: Ints,
    item: NDArray[np.int32],
    answer: NDArray[np.int8],
    chances: Floats,
    priors: Floats,
    posterior: Floats,
    counts: Floats,
    totals: Floats,
) -> float:
    """The E step: add each posterior to `totals`, and to the `counts` of its answers. Returns the log likelihood."""
    log_likelihood = 0.0
    for person in persons:
        first, end = starts[person], starts[person + 1]
        prior = priors[min(person, len(priors) - 1)]
        for node in range(len(prior)):
            posterior[node] = prior[node]
        log_likelihood += _fill_posterior(item[first:end], answer[first:end], chances, posterior)
        for node in range(len(prior)):
            totals[node] += posterior[node]
        for response in range(first, end):
            row = counts[item[response], answer[response]]
            for node in range(len(prior)):
                row[node] += posterior[node]
    return log_likelihood


@vector_kernel
def _fill_from_the_rest(
    starts: Ints,
    item: NDArray[np.int32],
    answer: NDArray[np.int8],
    chances: Floats,
    priors: Floats,
    posterior: Floats,
    earnest: Floats,
    ability: Floats,
) -> None:
    """For each response, by its person's other ones: the chance that they were `earnest`, and if so their mean z."""
    for person in range(len(starts) - 1):
        first, end = starts[person], starts[person + 1]
        prior = priors[min(person, len(priors) - 1)]
        for node in range(len(prior)):
            posterior[node] = prior[node]
        _fill_posterior(item[first:end], answer[first:end], chances, posterior)
        for response in range(first, end):
            row = chances[item[response], answer[response]]
            total, moment = 1e-300, 0.0
            for node in range(len(_NODES)):
                total += posterior[node] / row[node]
                moment += posterior[node] / row[node] * _NODES[node]
            earnest[response] = total / (total + posterior[-1] / row[-1])
            ability[response] = moment / total
