"""Finding the header among a file's first rows, and making a table of the cells under it."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from tempocat.errors import DataError
from tempocat.tables.table import Table, unnamed

SEARCHED_ROWS = 40


def header_position(name: str, rows: Sequence[Sequence[str | None]]) -> int:
    """The first row that is more than half as full as the fullest: titles and notes above a header are short."""
    filled = list(map(_filled, rows))
    if not any(filled):
        raise DataError(f"{name} is empty")
    return next(position for position, count in enumerate(filled) if 2 * count > max(filled))


def _filled(row: Sequence[str | None]) -> int:
    """How many cells have text. R and pandas leave the first blank above their row names, so there it counts too."""
    texts = [bool(cell and cell.strip()) for cell in row]
    return len(texts) if len(texts) > 1 and all(texts[1:]) else sum(texts)


def column_names(name: str, header: Sequence[str | None]) -> list[str]:
    names = [" ".join((cell or "").split()) or unnamed(position) for position, cell in enumerate(header)]
    for column, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{name} has {count} columns named {column!r}")
    return names


def tidied(table: Table) -> Table:
    """The table with its text stripped, blanks and NaN as null, durations in seconds, and without empty rows."""
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String).str.strip_chars()
    frame = table.frame.with_columns(
        pl.when(text != "").then(text),
        pl.col(pl.Float32, pl.Float64).fill_nan(None),
        pl.selectors.duration().dt.total_seconds(fractional=True),
    )
    table = Table(table.name, frame, table.lines, table.line_word, table.decimal_comma)
    return table.filter(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
