"""The probabilistic index and its models by forming every pair: slow, plain, and independent of the product."""

import numpy as np
from scipy import optimize, special, stats


def outcomes(first, second):
    return (np.sign(np.subtract.outer(second, first)) + 1) / 2


def model(response, design, block=None, link="logit"):
    """Coefficients and sandwich errors, with a numerical derivative and an explicit table of overlapping pairs."""
    i, j = np.triu_indices(len(response), 1)
    if block is not None:
        i, j = i[block[i] == block[j]], j[block[i] == block[j]]
    outcome, difference = (np.sign(response[j] - response[i]) + 1) / 2, design[j] - design[i]

    def contributions(coefficients):
        linear = difference @ coefficients
        if link == "logit":
            return difference * (outcome - special.expit(linear))[:, None]
        weight = np.exp(stats.norm.logpdf(linear) - special.log_ndtr(linear) - special.log_ndtr(-linear))
        return difference * (weight * (outcome - special.ndtr(linear)))[:, None]

    def score(coefficients):
        return contributions(coefficients).sum(axis=0)

    solution = optimize.root(score, np.zeros(design.shape[1]), tol=1e-13).x
    slopes = np.array([(score(solution + h) - score(solution - h)) / 2e-5 for h in 1e-5 * np.eye(len(solution))])
    overlap = (i[:, None] == i) | (i[:, None] == j) | (j[:, None] == i) | (j[:, None] == j)
    bread, each = np.linalg.inv(slopes), contributions(solution)
    return solution, np.sqrt(np.diag(bread @ each.T @ overlap @ each @ bread.T))
