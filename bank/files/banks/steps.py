"""The steps of partial-credit items as each tool writes them, brought to the ability scale."""

import logging
import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.bank.files.banks.columns import BankColumns, Numbers
from tempocat.bank.files.formats import Steps
from tempocat.errors import DataError
from tempocat.tables import Table
from tempocat.tables.table import NO_VALUE

log = logging.getLogger(__name__)

_IMPLIED_MODELS = {
    "step": "gpcm",
    "steps": "gpcm",  # PyPI's mirt
    "thresholds": "grm",
    "tau": "gpcm",
    "cb": "grm",  # PROMIS and Firestar
    "betaj": "grm",  # catR
    "deltaj": "gpcm",
    "b": "",  # R's mirt with IRTpars writes both models so
    "threshold": "",
    "d": "",
}
"""By the prefix of the numbered columns. Empty where the name does not tell."""
_ROUNDING = 0.011
"""How far a mean of steps can be from its true value when all were printed to two decimals."""


class Stepped(NamedTuple):
    steps: Numbers
    """Items × steps, padded with NaN."""
    model: NDArray[np.str_]


def read_steps(
    bank: BankColumns, slope: Numbers, location: Numbers, model: NDArray[np.str_], relation: Steps | None
) -> Stepped:
    """Each item's steps, and its model: the one that was given, or else the one that the columns imply."""
    table = bank.table
    steps = _located(table, "steps", _listed(bank, "steps"), slope, location, relation)
    for prefix, usual in _IMPLIED_MODELS.items():
        columns = bank.series(prefix)
        if not table.find(f"{prefix}1"):
            continue
        if prefix in ("b", "d") and table.find("discrimination") and not any(map(table.has_fractions, columns)):
            continue  # beside tempocat's own names, these are attributes unless they look like estimates
        values = bank.numbered(prefix)
        implied = np.full(len(table), usual)
        if prefix != "d" and table.find(f"{prefix}0") and not np.nan_to_num(values[:, 0]).any():
            values = values[:, 1:]  # some programs print a step of 0 for the lowest category, which has none
        if prefix in ("steps", "thresholds"):
            values = _without_padding(table, prefix, values)
        if prefix == "deltaj" and not table.find("alphaj"):
            implied = np.full(len(table), "pcm")
        if prefix == "d":
            values, implied = _read_d(bank, values, slope, location, relation)
        values = _located(table, prefix, values, slope, location, relation)
        present = _present(values)
        unsaid = "may be a step of a gpcm or a grm item. Say which with --item-model, or in a 'model' column"
        table.refuse(present & (model == "") & (implied == ""), columns[0], unsaid)
        table.refuse(present & _present(steps), columns[0], "is a step of an item that has others. Remove one set")
        width = max(steps.shape[1], values.shape[1])
        steps = np.where(present[:, None], _padded(values, width), _padded(steps, width))
        model = np.where((model == "") & present, implied, model)
    return Stepped(steps, model)


def _read_d(bank: BankColumns, values: Numbers, slope: Numbers, location: Numbers, relation: Steps | None) -> Stepped:
    """Columns d1, d2, …, and the models that they imply.

    Beside a location they are NAEP's and PARSCALE's offsets. Otherwise they are mirt's intercepts: a gpcm item's
    d0 = 0, d1, … are sums over its steps, and a graded item has no d0.
    """
    table = bank.table
    summed = ~np.isnan(bank.numbers("d0"))
    values = values[:, bool(table.find("d0")) :]
    scoring = bank.numbered("ak")
    if (np.abs(scoring - np.arange(scoring.shape[1])) > 0).any():
        raise DataError(
            f"{table.name} has nominal items (ak0, ak1, … are not 0, 1, …), which tempocat cannot score. "
            "Fit them as gpcm"
        )
    offsets = ~np.isnan(location) | (relation == "absolute")
    intercepts = np.where(summed[:, None], np.diff(values, prepend=0.0), values)
    values = np.where(offsets[:, None], values, -intercepts / np.where(slope == 0, 1.0, slope)[:, None])
    return Stepped(values, np.where(summed | offsets, "gpcm", "grm"))


def _located(
    table: Table, prefix: str, values: Numbers, slope: Numbers, location: Numbers, relation: Steps | None
) -> Numbers:
    """Put steps on the ability scale by combining them with the location beside them.

    Without a `relation`, one is inferred only if the numbers rule out the others. Otherwise raises `DataError`.
    """
    both = _present(values) & ~np.isnan(location)
    if relation in ("added", "subtracted") and _present(values).any() and np.isnan(location).all():
        raise DataError(
            f"{table.name}: --steps {relation} needs the items' locations. Name them with --bank-column "
            "difficulty=COLUMN, or leave the option out"
        )
    if not both.any():
        return values
    if relation is None:
        mean = np.nanmean(values[both], axis=1)
        off_location = np.abs(mean - location[both]).max()
        off_centre = np.abs(mean).max()
        rasch = (np.nan_to_num(slope[both], nan=1.0) == 1).all()
        if prefix == "d" and (off_centre <= _ROUNDING or table.find("naep_id")):
            relation = "subtracted"
        elif off_location <= min(_ROUNDING, off_centre + 1e-6):
            relation = "absolute"
        elif off_centre <= _ROUNDING and rasch:
            relation = "added"
        else:
            raise DataError(
                f"{table.place(int(both.argmax()))}: the item has both a location and steps. Give --steps added if "
                "a step lies at the location plus its value (Facets, Winsteps, ConQuest), --steps subtracted if at "
                "the location minus it (NAEP, PARSCALE), or --steps absolute if the steps are abilities already"
            )
    if relation == "absolute":
        return values
    return np.where(both[:, None], location[:, None] + (values if relation == "added" else -values), values)


def _without_padding(table: Table, prefix: str, values: Numbers) -> Numbers:
    """PyPI's mirt fills the row of an item with fewer categories up with zeros. An estimate is never exactly 0."""
    padding = np.logical_and.accumulate(np.nan_to_num(values[:, ::-1]) == 0, axis=1)[:, ::-1] & (values == 0)
    padding[:, 0] = False
    if padding.any():
        log.warning("%s: zeros that end a row of %s_1, … are read as mirt's padding, not as steps", table.name, prefix)
    return np.where(padding, np.nan, values)


def _present(values: Numbers) -> NDArray[np.bool_]:
    """Which items have at least one of these values."""
    return np.asarray(~np.isnan(values).all(axis=1))


def _padded(values: Numbers, width: int) -> Numbers:
    return np.pad(values, ((0, 0), (0, width - values.shape[1])), constant_values=np.nan)


def _listed(bank: BankColumns, name: str) -> Numbers:
    lists = number_lists(bank, name)
    width = max(map(len, lists))
    return np.array([row + (np.nan,) * (width - len(row)) for row in lists]).reshape(len(lists), width)


def number_lists(bank: BankColumns, name: str) -> list[tuple[float, ...]]:
    """A column whose cells list numbers, such as `[-0.5 1.2]` or `-0.5, 1.2`."""
    table = bank.table
    if not (column := bank.take(name)):
        return [()] * len(table)
    cells = table.frame[column]
    if cells.dtype == pl.List:
        cells = cells.cast(pl.List(pl.String)).list.join(" ")
    lists = []
    for row, cell in enumerate(cells.cast(pl.String).fill_null("")):
        text = "" if cell.lower() in NO_VALUE else re.sub(r",\s|[;|()\[\]]", " ", cell).strip()
        # A comma that is left marks decimals if something else parts the numbers, or if the whole file's commas do.
        text = text.replace(",", "." if table.decimal_comma or " " in text else " ")
        try:
            lists.append(tuple(map(float, text.split())))
        except ValueError:
            raise table.error(row, column, "is not a list of numbers such as [-0.5 1.2]") from None
        if not np.isfinite(lists[-1]).all():
            raise table.error(row, column, "must list finite numbers")
    return lists
