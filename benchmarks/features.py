"""How well an item's features forecast the answers to it, on real puzzles that are held out of the calibration."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

import tempocat
from benchmarks.measure import SHARED, print_table
from tempocat import Item
from tempocat.compiled import Floats, Ints

DATA = SHARED / "data/mars_calibration"
DESIGN = ("n_elements", "n_rules", "distractor")
FOLDS = 8
_NODES = np.linspace(-4, 4, 41)


def main() -> None:
    if not DATA.is_dir():
        print(f"Skipped: there is no {DATA}")
        return
    cases = ((), 0), ((), 10), ((*DESIGN, "template"), 0)
    print_table(
        "Log loss of the answers to a held-out item of mars_calibration, after n responses, under the 2PL",
        ["Prior", "n", "Log loss"],
        (
            [", ".join(names) or "The bank's", n, "{:.3f} ({:.3f})".format(*log_losses(DATA, names, n))]
            for names, n in cases
        ),
    )


def log_losses(data: Path, features: Sequence[str], seen: int, folds: Sequence[int] = range(FOLDS)) -> list[float]:
    """Each fold's items keep only `seen` responses. The rest are forecast, in two ways.

    The first takes abilities from the persons' answers to other folds. The second takes each person's ability as known,
    at its estimate from all their answers. That flatters every prior alike, since it has seen the answer.
    """
    table = pl.read_csv(data / "items.csv").select("item", "template", *DESIGN)
    bank = [Item(row.pop("item"), attributes=row | {"constant": "same"}) for row in table.to_dicts()]
    responses = pl.read_csv(data / "responses.csv").select("person", "item", "correct")
    fold_of = dict(zip(table["item"], np.random.default_rng(0).permutation(len(table)) % FOLDS, strict=True))
    own_fold = responses["item"].replace_strict(fold_of).to_numpy()
    order = responses.select(pl.int_range(pl.len()).shuffle(0).over("item")).to_series().to_numpy()
    person = responses["person"].rank("dense").to_numpy() - 1
    whole = tempocat.calibrate(responses, "2pl")
    abilities = _posteriors(_chances(whole.items, responses, _NODES), person, person.max() + 1) @ _NODES
    losses = []
    for fold in folds:
        kept = (own_fold != fold) | (order < seen)
        found = tempocat.calibrate(responses.filter(kept), "2pl", bank=bank, features=features or ["constant"])
        chances = _chances(found.items, responses, _NODES)
        weights = _posteriors(chances[own_fold != fold], person[own_fold != fold], len(abilities))
        forecast = (weights[person] * chances).sum(axis=1)
        given_ability = _chances(found.items, responses, abilities[person, None])[:, 0]
        losses.append(-np.log([forecast[~kept], given_ability[~kept]]))
    return list(np.hstack(losses).mean(axis=1))


def _chances(items: Sequence[Item], responses: pl.DataFrame, abilities: Floats) -> Floats:
    """(responses, abilities): the chance of the answer that was given."""
    values = {item.id: (item.discrimination or 0.0, item.difficulty or 0.0) for item in items}
    a, b = np.array([values[name] for name in responses["item"]]).T[:, :, None]
    sign = 1 - 2 * responses["correct"].to_numpy()[:, None]
    return np.asarray(1 / (1 + np.exp(sign * a * (abilities - b))))


def _posteriors(chances: Floats, person: Ints, persons: int) -> Floats:
    logs = np.tile(-(_NODES**2) / 2, (persons, 1))
    np.add.at(logs, person, np.log(chances))
    return np.asarray(np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True))


if __name__ == "__main__":
    main()
