"""A three-scale bank and its examinees, with the joint posterior integrated on a three-dimensional grid."""

from dataclasses import replace

import numpy as np

from tempocat.bank.models import draw, parameters

NAMES = ("maths", "reading", "science")
CORRELATIONS = np.array([[1.0, 0.5, 0.8], [0.5, 1.0, 0.6], [0.8, 0.6, 1.0]])


def on_scales(items, names=NAMES):
    """The items, dealt out to the scales in turn."""
    return [replace(item, attributes={"scale": names[n % len(names)]}) for n, item in enumerate(items)]


def table(matrix, names=NAMES):
    return {name: dict(zip(names, row, strict=True)) for name, row in zip(names, matrix.tolist(), strict=True)}


def abilities_of(count, generator, correlations=CORRELATIONS):
    return generator.normal(size=(count, len(correlations))) @ np.linalg.cholesky(correlations).T


def sit(manager, person, abilities, truth, generator, **conditions):
    """One whole test. `truth` has the items by id."""
    step = manager.start(person, **conditions)
    while step.item:
        item = truth[step.item.id]
        ability = abilities[NAMES.index(item.attributes["scale"])]
        category, seconds = draw(parameters([item])[0], ability, *generator.random(2))
        step = manager.respond(step.session, item.id, category, seconds if item.time_limit else None)
    return manager.result(step.session)


def exact_moments(responses, items, correlations=CORRELATIONS):
    """The posterior's mean and covariance, for logistic, 3PL and plain SRT items."""
    nodes = np.linspace(-5.0, 5.0, 67) + 1e-7
    points = np.stack(np.meshgrid(nodes, nodes, nodes, indexing="ij"), axis=-1).reshape(-1, 3)
    likelihoods = np.ones((3, len(nodes)))
    for response in filter(lambda response: response.scored, responses):
        item = items[response.item]
        x = item.discrimination * (nodes - item.difficulty)
        if item.time_limit:
            score = (2 * response.answer - 1) * (1 - response.seconds / item.time_limit)
            factor = x * np.exp(score * x) / np.sinh(x)
        else:
            right = item.guessing + (1 - item.guessing) / (1 + np.exp(-x))
            factor = right if response.answer else 1 - right
        likelihoods[NAMES.index(item.attributes["scale"])] *= factor
    prior = np.exp(-((points @ np.linalg.inv(correlations)) * points).sum(axis=1) / 2)
    weights = prior * np.einsum("i,j,k->ijk", *likelihoods).ravel()
    return np.average(points, axis=0, weights=weights), np.cov(points.T, aweights=weights, ddof=0)
