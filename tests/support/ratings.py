"""Generated answers to partial-credit items. The models are written out here, apart from the product's."""

import numpy as np
from scipy.special import expit, softmax


def chances(model, discrimination, steps, abilities):
    """(abilities, categories): the graded model of Samejima, or the generalised partial-credit model of Muraki."""
    logits = discrimination * (np.asarray(abilities)[:, None] - np.asarray(steps))
    if model == "grm":
        return -np.diff(expit(logits), prepend=1.0, append=0.0)
    return softmax(np.cumsum(np.pad(logits, ((0, 0), (1, 0))), axis=1), axis=1)


def rating_bank(generator, categories):
    """A discrimination and steps for each of these numbers of categories."""
    return [
        (generator.uniform(0.8, 2.2), generator.normal(0, 0.5) + 0.7 * (np.arange(1, count) - count / 2))
        for count in categories
    ]


def ratings(model, bank, abilities, generator):
    """A persons × items matrix of categories from 0."""
    below = [np.cumsum(chances(model, *item, abilities), axis=1)[:, :-1] for item in bank]
    return np.column_stack([(generator.random((len(each), 1)) > each).sum(axis=1) for each in below]).astype(float)
