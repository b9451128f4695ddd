"""Right-or-wrong answers as a mixture of two kinds of persons, fitted by EM.

A share of the persons are *clickers*, who are right by luck alone. The rest are in *earnest*, and follow a 3PL whose
items share one guessing parameter. The fit serves to tell the two apart, and none of its estimates is published.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from tempocat.bank.calibration.batch.families import SLOPE_SPREAD
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.calibration.engagement import CLICKING_LUCK
from tempocat.compiled import Floats, Ints, inline_kernel, vector_kernel

HARMLESS_SHARE = 0.003
"""Of the persons: so few clickers give a flat item a slope of about 0.04."""

_NODES = np.linspace(-4.0, 4.0, 23)  # of z; the tables have one more column, for clicking
_NARROWEST = 0.2  # the SD of a prior that the nodes can still carry
_PRIOR_PRECISION = np.array([SLOPE_SPREAD, 2.0]) ** -2  # of an item's slope and intercept, about the bank's means
_LARGEST_SHARE = 0.6
_LUCK_WORTH = 50.0  # answers that `CLICKING_LUCK` counts for
_WORST_LUCK, _BEST_LUCK = 0.15, 0.5  # about six options, and two; any less would take in honest persons at a floor
_MOST_CYCLES, _SETTLED = 40, 0.02  # the search ends when a cycle adds less than this to the log posterior
_LONGEST_LEAP = 16.0  # steps of EM
_FIXED = 1e9  # a prior precision


@dataclass(frozen=True, slots=True, eq=False)
class Mixture:
    lines: Floats
    """(items, 2): the slope and the intercept of each item's logit in z."""
    guessing: float
    """Of the earnest, on every item. A fit leaves a 0 here or in `share` as it is."""
    share: float
    """Of the persons, who click at random."""
    luck: float
    intercepts_only: bool = False
    """Whether the slopes and guessing stay as they are."""
    lower_tail: float = 0.0
    """How far the earnest are skewed to the left: their ability is z − lower_tail·z²/2, where z is negative."""

    @property
    def design(self) -> Floats:
        """(nodes, 2): what a slope and an intercept multiply."""
        return np.vander(_NODES - self.lower_tail * np.minimum(_NODES, 0.0) ** 2 / 2, 2)

    def known(self) -> Floats:
        """(items, nodes): the chance of a right answer without guessing."""
        return np.asarray(np.clip(expit(self.lines @ self.design.T), 1e-9, 1 - 1e-9))

    def chances(self) -> Floats:
        """(items, 2, nodes + 1): of a wrong and a right answer, at each node and then from a clicker."""
        right = self.guessing + (1 - self.guessing) * self.known()
        right = np.column_stack([right, np.full(len(right), self.luck)])
        return np.stack([1 - right, right], axis=1)

    def priors(self, weights: Floats) -> Floats:
        """The rows of `_node_weights`, with one more column for clicking."""
        return np.column_stack([(1 - self.share) * weights, np.full(len(weights), self.share)])

    def vector(self) -> Floats:
        return np.append([self.guessing, self.share, self.luck], self.lines)

    def towards(self, vector: Floats) -> Self:
        """The mixture with these parameters, as far as they are possible and near enough for a search to come back."""
        guessing = float(np.clip(vector[0], self.guessing / 4, _BEST_LUCK * bool(self.guessing)))
        share = float(np.clip(vector[1], self.share / 4, _LARGEST_SHARE * bool(self.share)))
        luck = float(np.clip(vector[2], _WORST_LUCK, _BEST_LUCK))
        return replace(self, lines=vector[3:].reshape(-1, 2), guessing=guessing, share=share, luck=luck)


class MixtureFit(NamedTuple):
    mixture: Mixture
    log_posterior: float


def fit_mixture(start: Mixture, sample: ResponseSample, persons: Ints) -> MixtureFit:
    """The mode that EM reaches on these `persons`. A share of clickers that dwindles to a harmless size ends it.

    EM creeps where clickers and guessing can stand in for each other, so each cycle leaps along its last two steps
    (Varadhan and Roland's SQUAREM).
    """
    weights = _node_weights(sample)

    def step(mixture: Mixture) -> MixtureFit:
        """The next mixture, and the log posterior of this one."""
        log_likelihood, counts, clicking = _expectations(mixture, sample, weights, persons)
        penalty = ((mixture.lines - mixture.lines.mean(axis=0)) ** 2 @ _PRIOR_PRECISION).sum() / 2
        return MixtureFit(_improved(mixture, counts, float(clicking.mean())), float(log_likelihood - penalty))

    best = MixtureFit(start, -np.inf)
    for _ in range(_MOST_CYCLES):
        before, best = best, step(best.mixture)
        if abs(best.log_posterior - before.log_posterior) < _SETTLED or 0.0 < best.mixture.share < HARMLESS_SHARE:
            break
        origin, middle = before.mixture.vector(), best.mixture.vector()
        best = step(best.mixture)
        first, bend = middle - origin, best.mixture.vector() - 2 * middle + origin
        length = np.clip(np.sqrt(first @ first / (bend @ bend + 1e-300)), 1.0, _LONGEST_LEAP)
        leap = step(best.mixture.towards(origin + 2 * length * first + length**2 * bend))
        if leap.log_posterior > best.log_posterior:
            best = leap
    return best


def clicking_chances(mixture: Mixture, sample: ResponseSample) -> Floats:
    """Each person's posterior probability of being a clicker."""
    return _expectations(mixture, sample, _node_weights(sample), np.arange(sample.persons))[2]


def by_other_responses(mixture: Mixture, sample: ResponseSample) -> tuple[Floats, Floats]:
    """For each response, by its person's other ones: the chance that they were in earnest, and if so their mean z."""
    earnest, ability = np.empty((2, len(sample)))
    responses = sample.starts, sample.item, sample.category
    priors = mixture.priors(_node_weights(sample))
    _fill_from_the_rest(*responses, mixture.chances(), priors, np.empty(len(_NODES) + 1), earnest, ability)
    return earnest, ability


def _node_weights(sample: ResponseSample) -> Floats:
    """The prior of z on the nodes: a row for each person if they have priors of their own, or else one for all."""
    mean, variance = (sample.priors.mean, sample.priors.variance) if sample.priors else (np.zeros(1), np.ones(1))
    log_density = -((_NODES - mean[:, None]) ** 2) / (2 * np.maximum(variance, _NARROWEST**2)[:, None])
    return np.asarray(softmax(log_density, axis=1))


def _expectations(
    mixture: Mixture, sample: ResponseSample, weights: Floats, persons: Ints
) -> tuple[float, Floats, Floats]:
    """The log likelihood of the `persons`, the expected counts of their answers, and each one's chance of clicking."""
    chances = mixture.chances()
    counts, clicking = np.zeros_like(chances), np.empty(len(persons))
    model = chances, mixture.priors(weights), np.empty(len(_NODES) + 1)
    responses = sample.starts, sample.item, sample.category
    return _add_expected_counts(persons, *responses, *model, counts, clicking), counts, clicking


def _improved(mixture: Mixture, counts: Floats, share: float) -> Mixture:
    """The M step, from the expected `counts` of answers and `share` of clickers. The curves take one Newton step."""
    known, guessing, design = mixture.known(), mixture.guessing, mixture.design
    chance = guessing + (1 - guessing) * known
    answers = counts[:, :, :-1].sum(axis=1)
    variance = chance * (1 - chance)
    surplus = (counts[:, 1, :-1] - answers * chance) / variance
    weight = answers / variance
    by_logit, by_guessing = (1 - guessing) * known * (1 - known), 1 - known
    gradient = (surplus * by_logit) @ design - _PRIOR_PRECISION * (mixture.lines - mixture.lines.mean(axis=0))
    squares = (design[:, :, None] * design[:, None, :]).reshape(-1, 4)
    information = ((weight * by_logit**2) @ squares).reshape(-1, 2, 2) + np.diag(_PRIOR_PRECISION)
    information[:, 0, 0] += _FIXED * mixture.intercepts_only
    cross = (weight * by_logit * by_guessing) @ design
    step, response = np.linalg.solve(information, np.stack([gradient, cross], axis=2)).transpose(2, 0, 1)
    # Guessing trades off against every curve, so it moves together with them (a Schur complement).
    change = ((surplus * by_guessing).sum() - (cross * step).sum()) / (
        (weight * by_guessing**2).sum() - (cross * response).sum()
    )
    change = np.clip(change, -guessing / 2, min(0.05, _BEST_LUCK - guessing)) if guessing else 0.0
    clicks = counts[:, :, -1].sum(axis=0)
    luck = (clicks[1] + _LUCK_WORTH * CLICKING_LUCK) / (clicks.sum() + _LUCK_WORTH)
    return replace(
        mixture,
        lines=mixture.lines + np.clip(step - change * response, -1.0, 1.0),
        guessing=guessing + change,
        share=min(share, _LARGEST_SHARE),
        luck=min(max(luck, _WORST_LUCK), _BEST_LUCK),
    )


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
                out[node] *= 1.0 / total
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
    clicking: Floats,
) -> float:
    """The E step: add each posterior to the `counts` of its answers, and put its last entry in `clicking`.

    Returns the log likelihood.
    """
    log_likelihood = 0.0
    for place, person in enumerate(persons):
        first, end = starts[person], starts[person + 1]
        prior = priors[min(person, len(priors) - 1)]
        for node in range(len(prior)):
            posterior[node] = prior[node]
        log_likelihood += _fill_posterior(item[first:end], answer[first:end], chances, posterior)
        clicking[place] = posterior[-1]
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
