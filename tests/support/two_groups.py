"""Responses of two groups, generated apart from the product. Every second person is in the focal group, b."""

import numpy as np
import polars as pl

GAP = 0.7
LIMIT = 30.0
GRID = np.linspace(-5, 5, 61)


def persons(count):
    return {"person": [str(number + 1) for number in range(count)], "group": ["a", "b"] * (count // 2)}


def slopes_and_difficulties(count, generator):
    return generator.uniform(0.7, 2.2, count), generator.normal(0, 0.9, count)


def dense(a, b, shifts, count, generator, steps=(0,), gap=GAP):
    """Persons × items, under the graded model. `shifts` make items harder for the focal group, who are `gap` weaker."""
    focal = np.arange(count) % 2
    ability = generator.normal(size=count) - gap * focal
    latent = ability[:, None] - b - focal[:, None] * shifts + generator.logistic(size=(count, len(a))) / a
    return sum(latent > step for step in steps).astype(float)


def adaptive(a, b, shifts, count, length, generator):
    """As `dense`, with NaN but for `length` items, each chosen among the most informative at the posterior mean."""
    whole = dense(a, b, shifts, count, generator)
    given = np.zeros(whole.shape, bool)
    curves = 1 / (1 + np.exp(-a[:, None] * (GRID - b[:, None])))
    posterior = np.tile(np.exp(-(GRID**2) / 2), (count, 1))
    everyone = np.arange(count)
    for _ in range(length):
        chance = 1 / (1 + np.exp(-a * ((posterior @ GRID / posterior.sum(axis=1))[:, None] - b)))
        item = (a**2 * chance * (1 - chance) * generator.uniform(0.1, 1, whole.shape) * ~given).argmax(axis=1)
        given[everyone, item] = True
        posterior *= np.where(whole[everyone, item, None], curves[item], 1 - curves[item])
    return np.where(given, whole, np.nan)


def timed(a, b, count, slowness, generator):
    """A long table of equally able groups, and the mean ability that each loses because timeouts count as wrong."""
    scores = dense(a, b, 0 * a, count, generator, gap=0)
    focal = np.arange(count) % 2
    seconds = 13 * np.exp(generator.normal(0, 0.5, scores.shape)) * slowness ** focal[:, None]
    in_time = scores * (seconds < LIMIT)
    curves = 1 / (1 + np.exp(-a[:, None] * (GRID - b[:, None])))

    def means(right):
        posterior = np.exp(right @ np.log(curves) + (1 - right) @ np.log(1 - curves) - GRID**2 / 2)
        return posterior @ GRID / posterior.sum(axis=1)

    lost = means(scores) - means(in_time)
    person, item = (index.ravel() for index in np.indices(scores.shape))
    columns = {"person": person + 1, "group": np.where(person % 2, "b", "a"), "item": item + 1}
    table = pl.DataFrame(columns | {"correct": in_time.ravel(), "seconds": np.minimum(seconds, LIMIT).ravel()})
    return table, [lost[focal == group].mean() for group in (0, 1)]
