"""How well abilities agree with an outside criterion, as a test grows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from tempocat.bank.ability.precision import Z_95
from tempocat.bank.files.responses.layouts import find_column
from tempocat.compiled import Floats
from tempocat.engine.session.events import History
from tempocat.errors import DataError
from tempocat.tables import Source, read_table
from tempocat.tables.names import id_key
from tempocat.tables.table import is_unnamed, spelt_alike

_FEWEST = 4  # Fisher's interval needs more than three


class Criterion(NamedTuple):
    name: str
    values: Floats
    """The criterion of each person in the log; NaN for one who has none."""


def read_criterion(source: Source, column: str | None, persons: Sequence[str], named: str | None) -> Criterion:
    """Read the criterion from a table with a row a person.

    `named` is the log's column of persons, which the table may share.
    """
    table = read_table(source)
    ids = (named and table.find(named)) or find_column(table, "person", {}) or table.require("person")
    others = [name for name in table.columns if name != ids and not is_unnamed(name)]
    if column is None and len(others) != 1:
        raise DataError(f"{table.name}: name the criterion's column with --criterion-column, from {others[:20]}")
    column = table.require(column) if column else others[0]
    names = spelt_alike(table.text(ids, required=True))
    table.refuse(~names.is_first_distinct(), ids, "has a row already")
    known = dict(zip(map(id_key, names), table.numbers(column), strict=True))
    values = np.array([known.get(id_key(person), np.nan) for person in persons])
    if len(found := values[~np.isnan(values)]) < _FEWEST or found.min() == found.max():
        raise DataError(
            f"{table.name}: column {column!r} has a value for {len(found):,} of the log's people, such as"
            f" {persons[0]!r}. A correlation needs at least {_FEWEST}, and not all the same"
        )
    return Criterion(column, values)


def noting_paths(histories: Iterable[History], criterion: Criterion, paths: list[Floats]) -> Iterator[History]:
    """Pass the sessions on. For each that has the criterion, `paths` gets its ability at first and after each item."""
    for history, value in zip(histories, criterion.values, strict=True):
        if history.closing and not np.isnan(value):
            before = [serving.ability for serving in history.servings if not serving.side]
            paths.append(np.array([*before, history.closing.ability]))
        yield history


def agreement(arms: Mapping[str, list[Floats]], criterion: Criterion) -> pl.DataFrame:
    """A row for each arm and length. Someone whose test was shorter keeps their last ability."""
    values = criterion.values[~np.isnan(criterion.values)]
    rows = []
    longest = max(len(path) for arm in arms.values() for path in arm)
    for scoring, arm in arms.items():
        flat = np.concatenate(arm)
        sizes = np.array([len(path) for path in arm])
        starts = np.cumsum(sizes) - sizes
        for length in range(1, longest):
            with np.errstate(all="ignore"):  # equal abilities have no correlation, and a perfect one no interval
                r = np.corrcoef(flat[starts + np.minimum(length, sizes - 1)], values)[0, 1]
                ends = np.tanh(np.arctanh(r) + np.array([-Z_95, Z_95]) / np.sqrt(len(values) - 3))
            rows.append((criterion.name, scoring, length, r, *ends, len(values)))
    schema = {"criterion": pl.String, "scoring": pl.String, "items": pl.Int64}
    schema |= {"correlation": pl.Float64, "ci_low": pl.Float64, "ci_high": pl.Float64, "persons": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)
