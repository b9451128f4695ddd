"""The response models written straight from their definitions, and posteriors by brute force."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from tempocat.bank.ability.posterior import RESPONSE
from tempocat.bank.items import Item

EVERY_MODEL = [
    Item("2pl", 1.4, 0.3),
    Item("3pl", 1.8, -0.4, guessing=0.2),
    Item("4pl", 2.1, 0.6, 30.0, guessing=0.15, upper=0.92),
    Item("srt", 1.7, 0.3, 20.0),
    Item("non-decision time", 0.9, -1.0, 20.0, non_decision_time=4.0),
    Item("own time slope", 1.2, 0.3, 30.0, time_slope=0.3, time_intercept=0.8),
    Item("cisrt", 1.2, -0.5, 10.0, credits=(0, 1)),
    Item("option credits", 1.1, 0.3, 30.0, credits=(0.5, 2, -1, -0.25), non_decision_time=1.0),
    Item("gpcm", 0.9, steps=(-1.0, 0.8, 0.2)),
    Item("grm", 1.5, steps=(-1.2, 0.1, 0.9, 2.0), model="grm"),
]


def _log_area(z):
    """The log of the integral of exp(r·z) over r from 0 to 1."""
    size = np.maximum(abs(z), 1e-100)
    return np.maximum(z, 0) + np.log(-np.expm1(-size) / size)


def chances(item, ability):
    """(category, *ability's shape)."""
    a, x = item.discrimination, item.discrimination * (np.asarray(ability) - item.difficulty)
    if item.model == "wsrt":
        return softmax([_log_area(credit * x) for credit in item.credits], axis=0)
    if item.model == "gpcm":
        return softmax(np.cumsum([0 * x, *(a * (ability - step) for step in item.steps)], axis=0), axis=0)
    if item.model == "grm":
        return -np.diff([0 * x + 1, *(expit(a * (ability - step)) for step in item.steps), 0 * x], axis=0)
    span = item.upper - item.guessing
    return np.array([1 - item.upper + span * expit(-x), item.guessing + span * expit(x)])


def log_density(item, category, residual, ability):
    """Of the category and the share of time left; with a NaN residual, of the category alone."""
    x = item.discrimination * (ability - item.difficulty)
    if np.isnan(residual):
        return np.log(np.maximum(chances(item, ability)[category], 1e-300))
    if item.time_slope is not None:
        y = item.time_slope * ability + item.time_intercept
        return np.log(chances(item, ability)[category]) + y * (residual if category else 1 - residual) - _log_area(y)
    credits = item.credits or (-1, 1)
    return credits[category] * residual * x - logsumexp([_log_area(credit * x) for credit in credits], axis=0)


def rows(categories, residuals):
    """`RESPONSE` rows for a test that gave its items in order."""
    table = np.zeros(len(categories), RESPONSE)
    table["item"], table["category"], table["residual"] = np.arange(len(table)), categories, residuals
    return table


def log_likelihood(items, responses, abilities):
    terms = (log_density(items[row["item"]], row["category"], row["residual"], abilities) for row in responses)
    return sum(terms, np.zeros_like(abilities))


def posterior(items, responses, mean=0.0, sd=1.0, bounds=None):
    """The mean and SD by the midpoint rule on 4,000 cells."""
    edges = np.linspace(*(bounds or (mean - 20 * sd, mean + 20 * sd)), 4001)
    grid = (edges[1:] + edges[:-1]) / 2
    weights = softmax(log_likelihood(items, responses, grid) - ((grid - mean) / sd) ** 2 / 2)
    return weights @ grid, np.sqrt(weights @ (grid - weights @ grid) ** 2)
