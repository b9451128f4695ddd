"""Generated IRAP trials in the tidy layout."""

import itertools

import numpy as np
import polars as pl


def made_trials(people=4, seed=0):
    """Three test pairs of 20-trial blocks. People differ in speed and in their effect."""
    rng, rows = np.random.default_rng(seed), []
    for person in range(people):
        speed, effect = rng.normal(0.2, 0.1), rng.normal(0.1, 0.2)
        for pair, side in itertools.product((1, 2, 3), ("consistent", "inconsistent")):
            for trial, kind in enumerate(rng.permutation(20) % 4 + 1, 1):
                rt = round(0.4 + rng.lognormal(speed - 0.5 + effect * (side == "inconsistent"), 0.5), 2)
                rows.append((f"p{person}", "test", pair, side, int(kind), trial, rt, 1))
    names = ["person", "phase", "block_pair", "block_type", "trial_type", "trial", "rt", "correct"]
    return pl.DataFrame(rows, names, orient="row")


def changed(trials, column, value, *conditions, **equal):
    """The trials with `value` in the rows that meet the conditions."""
    return trials.with_columns(pl.when(*conditions, **equal).then(value).otherwise(column).alias(column))
