"""Batch calibration beside mirt: CPU time, peak memory and error.

`--full` adds ten million responses, and more commands.
"""

import json
import logging
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import FULL, command, print_table, python, seconds
from tests.support.cohorts import cohort, estimated, rmse

SIZES = [(300, 20, 20), (10_000, 50, 50), (50_000, 500, 30)]
"""People, items, and responses a person."""
USUAL, LARGEST = SIZES[1], (250_000, 1000, 40)
HEADER = ["Data", "Run", "CPU seconds", "Times mirt's speed", "Peak MB", "RMSE of a", "RMSE of b"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = (row for size in SIZES + [LARGEST] * FULL for row in _rows(size, Path(folder)))
        print_table("Calibration, on one thread. Only tempocat's runs include standard errors", HEADER, rows)
    print(python("-c", "from benchmarks.calibration import print_seeds; print_seeds()").output)
    header = ["Responses an item", "Model", "Bias of a", "Interval of a covers", "Interval of b covers"]
    print_table("Small samples", header, _coverage())
    header = ["People", "Items", "Flat ones", "Flat in production", "Sound in production"]
    print_table("Flat items (a = 0.01) among sound ones, 2,000 flat ones a row", header, _flat_items())
    header = ["People × items", "Answer at random", "Left out", "Mean slope, over the true one", "Its interval covers"]
    print_table("Persons who answer at random, 40 samples a row", header, _random_answerers())


def _random_answerers() -> Iterator[list[object]]:
    from tempocat import calibrate

    for (persons, items), share in product([(500, 10), (3000, 10), (1000, 40)], [0.1, 0.3]):
        generator, figures = np.random.default_rng(78), []
        for _ in range(40):
            made = cohort(persons, items, seed=generator.integers(2**32))
            made.correct[: int(share * persons)] = generator.random((int(share * persons), items)) < 0.25
            found = calibrate(made.correct)
            sound = [item.status == "production" for item in found.items]
            slopes, errors = estimated(found.items, "discrimination", "discrimination_se")[:, sound].astype(float)
            true = made.discrimination[sound]
            covered = np.mean(abs(slopes - true) < 1.96 * errors)
            figures.append([found.scales[""].disengaged / persons, slopes.mean() / true.mean(), covered])
        left_out, ratio, covered = np.mean(figures, axis=0)
        yield [f"{persons:,} × {items}", f"{share:.0%}", f"{left_out:.0%}", f"{ratio:.2f}", f"{covered:.0%}"]


def _flat_items() -> Iterator[list[object]]:
    from tempocat import calibrate

    logging.disable(logging.WARNING)
    generator = np.random.default_rng(77)
    for persons, items, flat in [(50, 20, 2), (100, 40, 2), (100, 40, 10), (300, 40, 10), (1000, 40, 10)]:
        promoted = []
        for _ in range(2000 // flat):
            bank = (
                np.append(np.full(flat, 0.01), generator.uniform(0.5, 2.5, items - flat)),
                generator.normal(size=items),
            )
            made = cohort(persons, items, bank=bank, seed=generator.integers(2**32))
            promoted.append([item.status == "production" for item in calibrate(made.correct, "2pl").items])
        shares = np.mean(promoted, axis=0)
        yield [persons, items, flat, f"{shares[:flat].mean():.1%}", f"{shares[flat:].mean():.0%}"]


def _coverage() -> Iterator[list[object]]:
    from tempocat import calibrate

    for (persons, items, length), model in product([(1500, 200, 15), (1500, 100, 20)], ["2pl", "srt"]):
        errors, widths = [], []
        for seed in range(100, 108):
            made = cohort(persons, items, length, seed=seed)
            found = calibrate(made.frame(), model).items
            errors.append(estimated(found) - made.truth(found))
            widths.append(1.96 * estimated(found, "discrimination_se", "difficulty_se"))
        covered = (f"{share:.0%}" for share in np.mean(abs(np.hstack(errors)) < np.hstack(widths), axis=1))
        yield [persons * length // items, model, f"{np.hstack(errors)[0].mean():.2f}", *covered]


def print_seeds() -> None:
    header = ["Seed", "mirt, seconds"]
    header += [column for model in ("2pl", "auto") for column in (f"{model}, seconds", "Times mirt's speed")]
    header += [f"RMSE of {name}, {run}" for run in ("mirt", "2pl", "auto") for name in "ab"]
    title = "10,000 × 50, where mirt's number of steps varies with the data. Only auto is given the times"
    print_table(title, header, _seeds())


def _seeds() -> Iterator[list[object]]:
    figures = []
    for seed in range(10):
        made = cohort(*USUAL[:2], seed=seed)
        scores, truth = made.correct.astype(np.int8), np.array([made.discrimination, made.difficulty])
        runs = [partial(_estimates, model, scores) for model in ("mirt", "2pl")]
        runs.append(partial(_estimates, "auto", scores, made.seconds.astype(np.float32)))
        errors = [rmse(run(), truth) for run in runs]
        figures.append([*(seconds(run, 2) for run in runs), *np.ravel(errors)])
    for label, (peer, two_pl, auto, *rest) in [*enumerate(figures), ("mean", np.mean(figures, axis=0))]:
        speeds = [cell for own in (two_pl, auto) for cell in (f"{own:.2f}", f"{peer / own:.1f}")]
        yield [label, f"{peer:.2f}", *speeds, *(f"{error:.4f}" for error in rest)]


def _rows(size: tuple[int, int, int], folder: Path) -> Iterator[list[object]]:
    persons, items, length = size
    made, peer = cohort(persons, items, length if length < items else None), np.nan
    made.frame().write_csv(folder / "responses.csv", float_precision=3)

    def row(run: str, cpu: float, megabytes: float, estimates: object) -> list[object]:
        errors = rmse(estimates, np.array([made.discrimination, made.difficulty]))
        ratio = "" if np.isnan(peer) else f"{peer / cpu:.1f}"
        data = f"{persons:,} × {items:,}, {length} each"
        return [data, run, f"{cpu:.2f}", ratio, f"{megabytes:.0f}", *(f"{error:.4f}" for error in errors)]

    if size != LARGEST:
        np.save(folder / "scores.npy", made.matrix(made.correct, np.int8(-1)))
        np.save(folder / "seconds.npy", made.matrix(made.seconds, np.float32("nan")))
        for model in ("mirt", "2pl", "srt", "auto"):
            cost = python("-c", f"from benchmarks.calibration import fit; fit({model!r}, {str(folder)!r})")
            cpu, estimates = json.loads(cost.output)
            peer = cpu if model == "mirt" else peer
            yield row("mirt, 2pl" if model == "mirt" else f"Python, {model}", cpu, cost.megabytes, estimates)
    peer = np.nan  # a command's time includes starting Python and reading the file, and mirt's does not
    for model in ("2pl", "srt", "auto") if FULL else ("2pl",):
        cost = command("calibrate", folder / "responses.csv", "--model", model, "--out", folder / "bank.csv")
        estimates = pl.read_csv(folder / "bank.csv").sort("item").select("discrimination", "difficulty").to_numpy().T
        yield row(f"command, {model}", cost.cpu_seconds, cost.megabytes, estimates)


def fit(model: str, folder: str) -> None:
    """Print the time that a matrix takes once the code is loaded, and the estimates."""
    scores = np.load(Path(folder) / "scores.npy")
    times = np.load(Path(folder) / "seconds.npy") if model in ("srt", "auto") else None
    _estimates(model, scores[:100, :100], None if times is None else times[:100, :100])
    found = []
    cpu = seconds(lambda: found.append(_estimates(model, scores, times)), repeats=3 if scores.size < 1e6 else 1)
    print(json.dumps([cpu, found[0].tolist()]))


def _estimates(model: str, scores: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
    """Each tool is imported here, so that neither counts in the other's memory."""
    if model == "mirt":
        import mirt

        options = {"n_quadpts": 61, "accelerate": "squarem", "compute_standard_errors": False}
        found = mirt.fit_mirt(scores, model="2PL", **options).model.parameters
        return np.array([found["discrimination"], found["difficulty"]])
    from tempocat import calibrate

    timing = {} if times is None else {"seconds": times, "time_limit": 30}
    return estimated(calibrate(scores, model, missing=[-1], **timing).items)


if __name__ == "__main__":
    main()
