"""Finding the header among a file's first rows, and making a table of the cells under it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tempocat.errors import DataError
from tempocat.tables.names import name_key
from tempocat.tables.table import NO_VALUE, Table, unnamed

SEARCHED_ROWS = 40
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


def find_header(name: str, rows: Sequence[Sequence[str | None]], header: bool | None) -> tuple[list[str], int]:
    """The columns' names, and how many of a file's first `rows` come before its data.

    Without a `header` the columns are numbered from 1. With None, a header that looks like data is refused.
    """
    if header is False:
        _header_position(name, rows)  # refuses an empty file
        return [str(number + 1) for number in range(max(map(len, rows)))], 0
    position = _header_position(name, rows)
    if header is None and (_looks_like_data(rows[position]) or _recurs(rows[position], rows[position + 1 :])):
        raise DataError(
            f"{name} seems to have no header: its first row holds numbers where names belong. Add a row of column "
            "names, or read responses and IRAP trials with --no-header. If that row is their header, give --header"
        )
    return column_names(name, rows[position]), position + 1


def _recurs(row: Sequence[str | None], below: Sequence[Sequence[str | None]]) -> bool:
    """Whether the row has a number, and text that comes again in its column, as a long table's first person does."""
    cells = {(place, cell) for place, cell in enumerate(row) if cell and cell.strip().lower() not in NO_VALUE}
    texts = {(place, cell) for place, cell in cells if not _NUMBER.fullmatch(cell.strip())}
    return texts != cells and any(other != row and texts & set(enumerate(other)) for other in below)


def _looks_like_data(row: Sequence[str | None]) -> bool:
    """Whether a row is mostly numbers that cannot be item ids: they repeat, are negative or are out of order."""
    cells = [cell.strip() for cell in row if cell and cell.strip().lower() not in NO_VALUE]
    numbers = [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]
    written = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    if len(numbers) < 2 or 2 * len(numbers) < len(cells):
        return False
    if len(set(written)) < len(written) or min(numbers) < 0:
        return True
    return numbers != sorted(numbers) and (0 in numbers or any(number % 1 for number in numbers))


def _header_position(name: str, rows: Sequence[Sequence[str | None]]) -> int:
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
            raise DataError(f"{name} has {count} columns named {column!r}. Rename or remove all but one")
    return names


def tidied(table: Table, indented: Sequence[str] = ()) -> Table:
    """The table with its text stripped, blanks and NaN as null, and durations in seconds.

    In the columns with the `indented` names, the first line of a cell keeps its indentation.
    """
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String).str.strip_chars()
    frame = table.frame.with_columns(
        pl.when(text != "").then(text),
        pl.col(pl.Float32, pl.Float64).fill_nan(None),
        pl.selectors.duration().dt.total_seconds(fractional=True),
    )
    for column in table.columns if indented else ():
        if name_key(column) in indented and frame[column].dtype == pl.String:
            typed = table.frame[column].cast(pl.String).str.strip_chars_end().str.replace(r"^\s*\n", "")
            # One space before a single line is the space that people type after a comma.
            typed = typed.str.replace(r"^ (\S[^\n]*)$", "${1}")
            frame = frame.with_columns(typed.zip_with(frame[column].is_not_null(), frame[column]))
    return replace(table, frame=frame)
