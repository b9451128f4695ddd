"""Calibration of partial-credit items beside mirt, on the PROMIS anxiety responses, and its error in small samples."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import product

import mirt
import numpy as np
import polars as pl

from benchmarks.measure import SHARED, print_table, seconds
from tempocat import calibrate
from tests.support.ratings import rating_bank, ratings


def main() -> None:
    logging.disable(logging.WARNING)
    if SHARED.exists():
        header = ["Model", "mirt, seconds", "tempocat, seconds", "Times mirt's speed", "Largest gap to R's mirt"]
        print_table("PROMIS anxiety, 766 × 29, without priors. Only tempocat gives standard errors", header, _speed())
    header = ["Model", "People", "Bias of a", "Bias of steps", "Interval of a covers", "Intervals of steps cover"]
    print_table("20 generated items of five categories, 20 samples", header, _recovery())


def _speed() -> Iterator[list[object]]:
    answers = pl.read_csv(SHARED / "data/promis_anxiety/responses.csv").drop("person").to_numpy() - 1
    reference = pl.read_csv(SHARED / "reference/promis_anxiety_mml.csv")
    for model in ("grm", "gpcm"):
        found = [[item.discrimination, *item.steps] for item in calibrate(answers, model, priors=False).items]
        gap = abs(found - reference.filter(model=model)[:, 2:7].to_numpy()).max()
        options = {"n_categories": 5, "n_quadpts": 61, "compute_standard_errors": False}
        peer = seconds(partial(mirt.fit_mirt, answers, model=model.upper(), **options), 3)
        own = seconds(partial(calibrate, answers, model, priors=False), 3)
        yield [model, f"{peer:.2f}", f"{own:.2f}", f"{peer / own:.0f}", f"{gap:.4f}"]


def _recovery() -> Iterator[list[object]]:
    for model, persons in product(("grm", "gpcm"), (250, 1000)):
        errors, widths = [], []
        for seed in range(20):
            generator = np.random.default_rng(seed)
            bank = rating_bank(generator, [5] * 20)
            found = calibrate(ratings(model, bank, generator.normal(size=persons), generator), model, categories=5)
            for item, (slope, steps), listed in zip(found.items, bank, found.table()["steps_se"], strict=True):
                errors.append(np.subtract([item.discrimination, *item.steps], [slope, *steps]))
                widths.append([item.discrimination_se, *map(float, listed.strip("[]").split())])
        bias = np.mean(errors, axis=0)
        covered = np.mean(np.abs(errors) < 1.96 * np.array(widths), axis=0)
        yield [
            model,
            persons,
            f"{bias[0]:.2f}",
            f"{bias[1:].mean():.2f}",
            f"{covered[0]:.0%}",
            f"{covered[1:].mean():.0%}",
        ]


if __name__ == "__main__":
    main()
