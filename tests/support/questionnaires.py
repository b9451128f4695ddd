"""Questionnaires with reversed items, and honest answers to them, drawn in plain numpy."""

import numpy as np

from tempocat import Item


def questions(count, scales=1, reversed_every=2, middle=0.5, centre=0.0, seed=0):
    """Graded items of five options, with a ~ U(1.2, 2.8). The middle option reaches `middle` to each side."""
    generator = np.random.default_rng(seed)
    steps = centre + np.array([-1 - middle, -middle, middle, 1 + middle])
    return [
        Item(
            f"q{n}",
            generator.uniform(1.2, 2.8),
            model="grm",
            steps=tuple(steps + generator.normal(0, 0.3)),
            reversed=bool(reversed_every) and n // scales % reversed_every == 1,
            attributes={"scale": f"s{n % scales}"} if scales > 1 else {},
        )
        for n in range(count)
    ]


def answers(items, abilities, seed=1):
    """Persons × items: the options as ticked, from 0. A person has the same ability on every scale."""
    generator, columns = np.random.default_rng(seed), []
    for item in items:
        feeling = abilities + generator.logistic(size=len(abilities)) / item.discrimination
        category = (feeling[:, None] > np.array(item.steps or [item.difficulty])).sum(axis=1)
        columns.append(item.categories - 1 - category if item.reversed else category)
    return np.column_stack(columns).astype(float)
