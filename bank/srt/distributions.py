"""The distributions of one response, as functions that broadcast like numpy's.

Each answer earns a credit for every unit of residual time, and the share of time left given the answer is a tilted
uniform. So every quantity in the paper is a mixture over answers, and one form serves plain and weighted rules, an
item's own time slope and a non-decision time. Equation numbers are those of Maris and van der Maas (2012).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tempocat.bank.items import Item
from tempocat.bank.models import draw, information_parts, log_probability, parameters
from tempocat.bank.models.times import residual_distribution
from tempocat.compiled import Floats, Ints, Records, compiled
from tempocat.errors import DataError


class Information(NamedTuple):
    """Fisher information on ability from the two independent parts of a response. Their sum is the total."""

    accuracy: Floats
    pseudo_time: Floats


class TradeOff(NamedTuple):
    seconds: Floats
    accuracy: Floats


class Sample(NamedTuple):
    answer: Ints
    seconds: Floats


class _Mixture(NamedTuple):
    """Arrays whose last axis is the answer: its chance, then the distribution of the residual given that answer."""

    log_chance: Floats
    log_density: Floats
    below: Floats
    mean: Floats
    variance: Floats

    def average(self, values: Floats) -> Floats:
        return np.asarray(np.sum(np.exp(self.log_chance) * values, axis=-1))[()]


def joint_density(item: Item, ability: ArrayLike, answer: ArrayLike, seconds: ArrayLike) -> Floats:
    """The density, per second, of giving `answer` after `seconds` (eq. 10)."""
    mixture = _mixture(item, ability, _residual(item, seconds)[..., None])
    return np.exp(_pick(mixture.log_chance + mixture.log_density, answer)) / _span(item)


def response_function(item: Item, ability: ArrayLike, answer: ArrayLike = 1) -> Floats:
    """The chance of `answer` at any time (eq. 12 and 53)."""
    return np.exp(_pick(_mixture(item, ability).log_chance, answer))


def time_density(item: Item, ability: ArrayLike, seconds: ArrayLike, answer: ArrayLike | None = None) -> Floats:
    """The density of the response time (eq. 13), or of the time given `answer` (eq. 23)."""
    mixture = _mixture(item, ability, _residual(item, seconds)[..., None])
    return _given(mixture, np.exp(mixture.log_density), answer) / _span(item)


def time_cdf(item: Item, ability: ArrayLike, seconds: ArrayLike, answer: ArrayLike | None = None) -> Floats:
    """The chance of having answered by `seconds`, overall or given `answer`."""
    mixture = _mixture(item, ability, _residual(item, seconds)[..., None])
    return _given(mixture, 1.0 - mixture.below, answer)


def expected_time(item: Item, ability: ArrayLike, answer: ArrayLike | None = None) -> Floats:
    """The mean response time in seconds (eq. 15), or the mean given `answer` (eq. 24 and 25)."""
    mixture = _mixture(item, ability)
    return item.non_decision_time + _span(item) * _given(mixture, 1.0 - mixture.mean, answer)


def conditional_accuracy(item: Item, ability: ArrayLike, seconds: ArrayLike, answer: ArrayLike = 1) -> Floats:
    """The chance of `answer` given the time it took (eq. 20). NaN at a time that cannot occur."""
    mixture = _mixture(item, ability, _residual(item, seconds)[..., None])
    joint = mixture.log_chance + mixture.log_density
    with np.errstate(invalid="ignore"):
        return np.exp(_pick(joint - np.logaddexp.reduce(joint, axis=-1, keepdims=True), answer))


def with_time_limit(item: Item, time_limit: float) -> Item:
    """The item under another limit, as the paper predicts it: slopes grow with the time left to decide."""
    changed = replace(item, time_limit=time_limit)
    factor = _span(changed) / _span(item)
    slopes = {name: getattr(item, name) for name in ("discrimination", "time_slope", "time_intercept")}
    return replace(changed, **{name: factor * value for name, value in slopes.items() if value is not None})


def trade_off(item: Item, ability: ArrayLike, time_limit: ArrayLike, answer: ArrayLike = 1) -> TradeOff:
    """The mean time, and the chance of `answer`, if the item were given under `time_limit` (eq. 17)."""
    abilities, limits, answers = np.broadcast_arrays(ability, time_limit, answer)
    seconds, accuracy = np.empty(limits.shape), np.empty(limits.shape)
    for limit in np.unique(limits):
        retimed = with_time_limit(item, float(limit))
        where = limits == limit
        seconds[where] = expected_time(retimed, abilities[where])
        accuracy[where] = response_function(retimed, abilities[where], answers[where])
    return TradeOff(seconds[()], accuracy[()])


def item_score(item: Item, answer: ArrayLike, seconds: ArrayLike) -> Floats:
    """The answer's credit times the share of time left (eq. 2 and 52): from −1 to 1 under the plain rule."""
    return _pick(_credits(item), answer) * np.clip(_residual(item, seconds), 0.0, 1.0)


def score_density(item: Item, ability: ArrayLike, score: ArrayLike) -> Floats:
    """The density of the score (eq. 30). An answer without credit is a point mass at 0, which only the CDF shows."""
    credits = _credits(item)
    residual = _residual_for_score(item, score)
    mixture = _mixture(item, ability, residual)
    counted = (credits > 0) | ((credits < 0) & (residual != 0))  # rewards and penalties meet at 0; count it once
    return mixture.average(np.exp(mixture.log_density) * counted / np.where(credits, np.abs(credits), 1.0))


def score_cdf(item: Item, ability: ArrayLike, score: ArrayLike) -> Floats:
    """The chance of scoring `score` or less (eq. 31)."""
    credits = _credits(item)
    mixture = _mixture(item, ability, _residual_for_score(item, score))
    reached = np.heaviside(np.asarray(score, dtype=float), 1.0)[..., None]
    return mixture.average(np.select([credits > 0, credits < 0], [mixture.below, 1.0 - mixture.below], reached))


def expected_score(item: Item, ability: ArrayLike) -> Floats:
    """The mean score (eq. 32)."""
    mixture = _mixture(item, ability)
    if item.credits:
        return mixture.average(_credits(item) * mixture.mean)
    # Gains and losses cancel near the difficulty, so the mean is summed from the two parts of eq. 27, each odd.
    row = _row(item)[0]
    abilities = np.asarray(ability, dtype=float)
    x = row["discrimination"] * (abilities - row["difficulty"])
    y = row["time_slope"] * abilities + row["time_intercept"]
    return np.asarray(np.tanh(x / 2) / 2 + np.where(np.abs(y) < 3e-5, y / 12, mixture.mean[..., 1] - 0.5))[()]


def score_variance(item: Item, ability: ArrayLike) -> Floats:
    """The variance of the score (eq. 35)."""
    credits = _credits(item)
    mixture = _mixture(item, ability)
    gap = credits * mixture.mean - mixture.average(credits * mixture.mean)[..., None]
    return mixture.average(credits**2 * mixture.variance + gap**2)


def information(item: Item, ability: ArrayLike) -> Information:
    """The information in the answer (eq. 37), and what the time adds to it (eq. 38)."""
    abilities = np.asarray(ability, dtype=float)
    return Information(*_information(_row(item), abilities.flatten()).reshape(2, *abilities.shape))


def sample(item: Item, ability: ArrayLike, seed: int | np.random.Generator | None = None) -> Sample:
    """One response for each entry of `ability`, by inverting the distribution functions."""
    abilities = np.asarray(ability, dtype=float)
    if not np.isfinite(abilities).all():
        raise DataError("every ability must be a finite number")
    uniforms = np.random.default_rng(seed).random((abilities.size, 2))
    answer, seconds = _draw(_row(item), abilities.flatten(), uniforms)
    return Sample(answer.reshape(abilities.shape)[()], seconds.reshape(abilities.shape)[()])


def _row(item: Item) -> Records:
    if not item.scored_on_time or item.discrimination is None:
        raise DataError(f"item {item.id!r} must have a discrimination and a difficulty, and be scored on time")
    return parameters([item])


def _span(item: Item) -> float:
    """The seconds left to decide in."""
    return float(_row(item)["time_limit"][0] - item.non_decision_time)


def _credits(item: Item) -> Floats:
    return np.array(item.credits or (-1, 1), dtype=float)


def _residual(item: Item, seconds: ArrayLike) -> Floats:
    return np.asarray(1.0 - (np.asarray(seconds, dtype=float) - item.non_decision_time) / _span(item))


def _residual_for_score(item: Item, score: ArrayLike) -> Floats:
    """For each answer, the residual that would earn `score`."""
    credits = _credits(item)
    return np.asarray(np.asarray(score, dtype=float)[..., None] / np.where(credits, credits, 1.0))


def _pick(by_answer: Floats, answer: ArrayLike) -> Floats:
    chosen = np.asarray(answer)[..., None] == np.arange(by_answer.shape[-1])
    if not chosen.any(axis=-1).all():
        raise DataError(f"every answer to this item must be a whole number from 0 to {by_answer.shape[-1] - 1}")
    return np.asarray(np.where(chosen, by_answer, 0.0).sum(axis=-1))[()]


def _given(mixture: _Mixture, by_answer: Floats, answer: ArrayLike | None) -> Floats:
    return mixture.average(by_answer) if answer is None else _pick(by_answer, answer)


def _mixture(item: Item, ability: ArrayLike, residual: ArrayLike = 0.0) -> _Mixture:
    abilities, residuals, answers = np.broadcast_arrays(
        np.asarray(ability, dtype=float)[..., None], residual, np.arange(item.categories)
    )
    table = _tabulate(_row(item), abilities.flatten(), answers.flatten(), residuals.flatten())
    return _Mixture(*table.reshape(len(table), *answers.shape))


@compiled
def _tabulate(row: Records, abilities: Floats, answers: Ints, residuals: Floats) -> Floats:
    item = row[0]
    table = np.empty((5, len(abilities)))
    for n, ability in enumerate(abilities):
        table[0, n] = log_probability(item, answers[n], ability)[0]
        table[1, n], table[2, n], table[3, n], table[4, n] = residual_distribution(
            item, answers[n], residuals[n], ability
        )
    return table


@compiled
def _information(row: Records, abilities: Floats) -> Floats:
    item = row[0]
    parts = np.empty((2, len(abilities)))
    for n, ability in enumerate(abilities):
        accuracy, time = information_parts(item, ability)
        parts[0, n], parts[1, n] = item.discrimination**2 * accuracy, item.time_slope**2 * time
    return parts


@compiled
def _draw(row: Records, abilities: Floats, uniforms: Floats) -> tuple[Ints, Floats]:
    answers = np.empty(len(abilities), np.int64)
    seconds = np.empty(len(abilities))
    for n, ability in enumerate(abilities):
        answers[n], seconds[n] = draw(row[0], ability, uniforms[n, 0], uniforms[n, 1])
    return answers, seconds
