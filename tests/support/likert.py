"""Partial-credit items and their respondents, with the models written out apart from the product's."""

import numpy as np

from tempocat import Item


def chances(model, slope, steps, abilities):
    """The probability of each category, along a new last axis."""
    logits = slope * (np.asarray(abilities)[..., None] - np.asarray(steps))
    edge = np.zeros_like(logits[..., :1])
    if model == "grm":
        return -np.diff(np.concatenate([edge + 1, 1 / (1 + np.exp(-logits)), edge], axis=-1))
    weights = np.exp(np.concatenate([edge, logits.cumsum(axis=-1)], axis=-1))
    return weights / weights.sum(axis=-1, keepdims=True)


def rating_items(count, model, seed=0, prefix="r"):
    """Four categories, with a ~ U(1, 2.5) unless it is PCM, and steps 0.8 apart about N(0, 1)."""
    generator = np.random.default_rng(seed)
    slopes = np.ones(count) if model == "pcm" else generator.uniform(1, 2.5, count)
    steps = generator.normal(size=(count, 1)) + np.array([-0.8, 0.0, 0.8])
    return [Item(f"{prefix}{n}", slopes[n], steps=steps[n], model=model) for n in range(count)]


def rate(manager, truth, people, generator):
    """Each of the `people` takes the whole test. `truth` has the items by id."""
    for person in people:
        step, ability = manager.start(str(person)), generator.normal()
        while step.item:
            item = truth[step.item.id]
            shares = chances(item.model, item.discrimination, item.steps, ability)
            step = manager.respond(step.session, item.id, int((generator.random() > shares.cumsum()).sum()))
        if person % 10 == 0:
            manager.tend()
    manager.tend()
