"""From a table's columns to a model's response, blocks and terms."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tempocat.compiled import Flags, Floats, Ints
from tempocat.errors import DataError
from tempocat.latency.labels import labels, sorted_levels
from tempocat.tables import Table
from tempocat.tables.table import factorise

log = logging.getLogger(__name__)

MOST_TERMS = 100
_NUMBER = r"^[-+−($€£]*[\d.,]*\d[\d.,]*([eE][-+]?\d+)?\s?[-)%€]?$"
"""With the ways of accountants, so that such a column is refused as numbers and not taken for labels."""


@dataclass(frozen=True)
class PairTerm:
    """A numeric covariate, or one level of a factor against the factor's first."""

    name: str
    fewest_rows: int
    """On the smaller side of the comparison. For a number, the rows that differ from the commonest value."""
    levels: tuple[str, str] | None = None


@dataclass(frozen=True)
class PairDesign:
    """The complete rows. `matrix` is rows × terms, and `block` numbers the blocks from 0."""

    response: Floats
    block: Ints
    terms: list[PairTerm]
    matrix: Floats


def read_design(
    table: Table, response: str, group: str, within: Sequence[str], covariates: Sequence[str], factors: Sequence[str]
) -> PairDesign:
    """Leave out rows with a missing value, as R does. Raises `DataError` for a term that cannot be estimated."""
    response, group = table.require(response), table.require(group)
    within, covariates, factors = ([table.require(name) for name in names] for names in (within, covariates, factors))
    covariates += [name for name in factors if name not in (group, *covariates)]
    used = [response, group, *within, *covariates]
    for name in used:
        if used.count(name) > 1:
            raise DataError(f"{table.name}: column {name!r} is given twice, and can play only one part in a model")
    numeric = [response, *(name for name in covariates if name not in factors and _is_numeric(table, name))]
    frame = pl.DataFrame(
        pl.Series(name, table.numbers(name), nan_to_null=True) if name in numeric else labels(table, name)
        for name in used
    )
    frame = _complete(table, frame)
    block = np.zeros(frame.height, np.int64)
    for name in within:
        levels, codes = factorise(frame[name])
        block = np.unique(block * len(levels) + codes, return_inverse=True)[1]
    expanded = [each for name in (group, *covariates) for each in _expand(table, frame[name])]
    if len(expanded) > MOST_TERMS:
        raise DataError(f"{table.name}: the model has {len(expanded)} terms, and at most {MOST_TERMS} can be fitted")
    terms, columns = zip(*expanded, strict=True)
    design = PairDesign(frame[response].to_numpy(writable=True), block, list(terms), np.column_stack(columns))
    _check_estimable(table, design, within)
    return design


def _is_numeric(table: Table, column: str) -> bool:
    """A column of numbers with a stray word among them is numeric, and the word is then refused."""
    if table.frame[column].dtype.is_numeric():
        return True
    distinct = labels(table, column).drop_nulls().unique()
    return 2 * distinct.str.contains(_NUMBER).sum() > len(distinct)


def _complete(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    complete = frame.drop_nulls()
    lacking = " or ".join(repr(column.name) for column in frame if column.has_nulls())
    if complete.is_empty():
        raise DataError(f"{table.name} has no rows" + (f" that do not lack {lacking}" if lacking else ""))
    if left_out := frame.height - complete.height:
        log.warning("%s: %s of %s rows lack %s and are left out", table.name, left_out, frame.height, lacking)
    return complete


def _expand(table: Table, column: pl.Series) -> list[tuple[PairTerm, Floats]]:
    name = column.name
    if column.min() == column.max():
        raise DataError(f"{table.name}: column {name!r} is {column[0]!r} in every complete row, so nothing is compared")
    counts = column.value_counts(name=f"{name} rows")
    if column.dtype.is_numeric():
        return [(PairTerm(name, len(column) - int(counts.to_series(1).to_numpy().max())), column.to_numpy())]
    if counts.height > MOST_TERMS:
        raise DataError(
            f"{table.name}: column {name!r} has {counts.height:,} labels, and a factor has at most {MOST_TERMS}. "
            "Give a measurement as a covariate, and labels such as persons as blocks to compare within"
        )
    first, *rest = sorted_levels(column)
    rows = dict(counts.iter_rows())
    return [
        (
            PairTerm(f"{name}[{level}]" if rest[1:] else name, min(rows[first], rows[level]), (first, level)),
            (column == level).to_numpy().astype(float),
        )
        for level in rest
    ]


def _check_estimable(table: Table, design: PairDesign, within: Sequence[str]) -> None:
    """Only differences inside a block are compared, so each term needs some that earlier terms do not explain."""
    member = np.empty(design.block.max() + 1, np.int64)
    member[design.block] = np.arange(len(design.block))
    differences = design.matrix - design.matrix[member[design.block]]
    size = np.abs(differences).max(axis=0)
    if not size.all():
        raise DataError(
            f"{table.name}: {design.terms[size.argmin()].name!r} never varies among rows with the same "
            f"{' and '.join(map(repr, within))}, so comparisons within those blocks say nothing about it"
        )
    differences /= size
    unexplained = np.zeros(len(size))
    diagonal = np.abs(np.diag(np.linalg.qr(differences, mode="r")))
    unexplained[: len(diagonal)] = diagonal
    repeats: Flags = unexplained < 1e-6 * np.linalg.norm(differences, axis=0)
    if repeats.any():
        raise DataError(
            f"{table.name}: {design.terms[repeats.argmax()].name!r} follows from the terms before it, "
            "so their effects cannot be told apart. Leave one out"
        )
