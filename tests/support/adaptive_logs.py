"""Logs of adaptive tests that choose items by more than one scale's answers. Nothing of the engine makes them."""

from typing import NamedTuple

import numpy as np
import polars as pl
from cohorts import LIMIT, answers
from scipy.special import expit, softmax

from tempocat import Item


class Truth(NamedTuple):
    scale: np.ndarray
    slope: np.ndarray
    difficulty: np.ndarray
    guessing: float = 0.0

    @classmethod
    def of(cls, generator, scales, items, guessing=0.0):
        count = scales * items
        return cls(np.arange(count) % scales, generator.uniform(1, 2.2, count), generator.normal(size=count), guessing)

    def blank(self):
        return [Item(str(number), attributes={"scale": f"s{scale}"}) for number, scale in enumerate(self.scale)]


def equal_correlations(scales, correlation):
    return correlation + (1 - correlation) * np.eye(scales)


def sit(generator, truth, abilities, means, covariances, length, shifts=None, given=None):
    """One test each, which takes the scales in turn and picks one of the three most informative items.

    `shifts` says how much harder each person finds each item, and `given` marks those they have had.
    Returns the log, and the means and covariances of a Kalman filter after it.
    """
    persons = np.arange(len(abilities))
    given = np.zeros((len(persons), len(truth.slope)), bool) if given is None else given
    steps = []
    priors = means, np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    for position in range(length):
        scale = position % abilities.shape[1]
        chances = expit(truth.slope * (means[:, [scale]] - truth.difficulty))
        information = truth.slope**2 * chances * (1 - chances)
        ranked = np.argsort(-np.where(given | (truth.scale != scale), -1, information), axis=1)
        item = ranked[persons, generator.integers(3, size=len(persons))]
        given[persons, item] = True
        slope = truth.slope[item]
        difficulty = truth.difficulty[item] + (0 if shifts is None else shifts[persons, item])
        knows = generator.random(len(persons)) < expit(slope * (abilities[:, scale] - difficulty))
        correct = knows | (generator.random(len(persons)) < truth.guessing)
        expected = truth.guessing + (1 - truth.guessing) * chances[persons, item]
        column = covariances[:, scale]
        gain = column / (1 + information[persons, item] * column[:, scale])[:, None]
        means = means + gain * (slope * (correct - expected))[:, None]
        covariances = covariances - information[persons, item, None, None] * gain[:, :, None] * column[:, None]
        cells = {"person": persons, "position": position + 1, "item": item, "correct": correct.astype(int)}
        steps.append(pl.DataFrame(cells).with_columns(prior_mean=priors[0][:, scale], prior_sd=priors[1][:, scale]))
    return pl.concat(steps), means, covariances


def battery(generator, truth, correlations, persons, length):
    """A test of correlated scales, without the columns of priors."""
    abilities = generator.multivariate_normal(np.zeros(len(correlations)), correlations, persons)
    covariances = np.tile(correlations, (persons, 1, 1))
    return sit(generator, truth, abilities, 0 * abilities, covariances, length)[0].drop("prior_mean", "prior_sd")


def learners(generator, truth, correlations, persons, length, attempts):
    """Each attempt starts from the last one's result. Learners grow, and the test does not know it."""
    abilities = generator.multivariate_normal(np.zeros(len(correlations)), correlations, persons)
    means = 0 * abilities
    covariances = np.tile(correlations, (persons, 1, 1))
    logs = []
    for attempt in range(1, attempts + 1):
        log, means, covariances = sit(generator, truth, abilities, means, covariances, length)
        logs.append(log.with_columns(session=pl.col("person") * 100 + attempt, attempt=attempt))
        covariances = (covariances + 0.05) * np.eye(len(correlations))
        abilities = abilities + generator.normal(0.12, 0.1, abilities.shape)
    return pl.concat(logs)


def retakes(generator, truth, persons, length, growth, who):
    """Four attempts that each start afresh, on new items. `who` says from the last result who comes back."""
    abilities = generator.normal(size=(persons, 1))
    given = np.zeros((persons, len(truth.slope)), bool)
    taking = np.ones(persons, bool)
    logs = []
    for attempt in range(1, 5):
        log, means, _ = sit(generator, truth, abilities, 0 * abilities, np.ones((persons, 1, 1)), length, given=given)
        log = log.filter(pl.col("person").is_in(np.flatnonzero(taking).tolist()))
        logs.append(log.with_columns(session=pl.col("person") * 100 + attempt, attempt=attempt))
        taking &= who(means[:, 0])
        abilities = abilities + growth
    return pl.concat(logs)


def recovery(found, truth, fewest=200):
    """Over the items with enough responses: mean slope over the true one, coverage, and the share in production."""
    table = found.table().filter(pl.col("responses") >= fewest)
    sound = table.filter(pl.col("status") == "production")
    numbers = sound["item"].cast(pl.Int64).to_numpy()
    covered = [
        abs(sound[name].to_numpy() - true[numbers]) < 1.96 * sound[f"{name}_se"].to_numpy()
        for name, true in (("discrimination", truth.slope), ("difficulty", truth.difficulty))
    ]
    return sound["discrimination"].mean() / truth.slope[numbers].mean(), np.mean(covered), len(sound) / len(table)


def timed_test(generator, truth, persons, length, on_times, weight=1.0, haste=0.0):
    """A test of one scale that picks one of the three most informative items, by its SRT score if `on_times`.

    Times have this `weight`, and persons differ by the SD `haste` in the logarithm of their seconds.
    """
    abilities, paces = generator.normal(size=(2, persons))
    nodes = np.linspace(-4, 4, 41) + 1e-3
    log_posteriors = np.tile(-(nodes**2) / 2, (persons, 1))
    given = np.zeros((persons, len(truth.slope)), bool)
    steps = []
    for _ in range(length):
        chances = expit(truth.slope * ((softmax(log_posteriors, axis=1) @ nodes)[:, None] - truth.difficulty))
        ranked = np.argsort(-np.where(given, -1, truth.slope**2 * chances * (1 - chances)), axis=1)
        item = ranked[np.arange(persons), generator.integers(3, size=persons)]
        given[np.arange(persons), item] = True
        correct, seconds = answers(truth.slope[item] * (abilities - truth.difficulty[item]), generator, weight)
        seconds = LIMIT * (seconds / LIMIT) ** np.exp(haste * paces)
        x = truth.slope[item, None] * (nodes - truth.difficulty[item, None])
        sign = np.where(correct, 1, -1)[:, None]
        by_srt = sign * (1 - seconds[:, None] / LIMIT) * x - np.log(np.sinh(x) / x)
        log_posteriors += by_srt if on_times else np.log(expit(sign * x))
        cells = {"person": np.arange(persons), "item": item, "correct": correct.astype(int), "seconds": seconds}
        steps.append(pl.DataFrame(cells).with_columns(time_limit=LIMIT))
    return pl.concat(steps)
