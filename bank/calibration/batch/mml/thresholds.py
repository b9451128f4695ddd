"""The thresholds of partial-credit items, as terms of a `Design`.

An item's intercept gives the mean of its step logits. Its thresholds are the rest, written as orthogonal polynomials in
the step's number: their spacing, their curvature and so on. Items with different numbers of categories share these
terms, so each item is drawn towards the bank's usual spacing, and not towards steps that coincide.
"""

import numpy as np

from tempocat.bank.calibration.batch.mml.design import Term
from tempocat.bank.models.coefficients import THRESHOLDS
from tempocat.compiled import Ints


def threshold_terms(steps: Ints) -> list[Term]:
    """A term for each degree from 1. `steps` has the number of steps to estimate for each item."""
    loadings = np.zeros((max(steps.max() - 1, 0), len(steps), THRESHOLDS + steps.max()))
    for count in np.unique(steps[steps > 1]):
        basis, triangle = np.linalg.qr(np.vander(np.linspace(-1, 1, count), increasing=True))
        basis *= np.sign(triangle.diagonal()) * np.sqrt(count)  # each with a mean square of 1, and rising at its end
        loadings[: count - 1, steps == count, THRESHOLDS : THRESHOLDS + count] = basis.T[1:, None, :]
    spacing = [Term(each, 1.0, 3.0, spread=1.0) for each in loadings[:1]]
    return spacing + [Term(each, 0.0, 1.0, spread=0.5) for each in loadings[1:]]
