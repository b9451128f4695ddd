"""CSV and TSV files, read a block at a time so that memory does not depend on how much text a file has."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from tempocat.errors import DataError
from tempocat.tables.header import SEARCHED_ROWS, find_header
from tempocat.tables.table import Table, is_unnamed, unnamed
from tempocat.tables.writing import unescaped

BLOCK_CHARACTERS = 1_000_000
_SAMPLE_CHARACTERS = 100_000
_SEPARATORS = "\t;,|"


def read_delimited(path: Path, header: bool | None) -> Iterator[Table]:
    """The file's rows in blocks, every cell as text. There is always a first block.

    An empty line is no row, unless the table has one column and more rows follow.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from _blocks(str(path), file, header)
    except UnicodeDecodeError:
        raise DataError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8", or as an .xlsx workbook') from None
    except csv.Error as error:
        raise DataError(f"{path} is not a CSV or TSV file, or a quote in it is never closed: {error}") from None


def _blocks(name: str, file: TextIO, header: bool | None) -> Iterator[Table]:
    text = _next_block(file)
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(text, candidate))
    rows = list(islice(csv.reader(io.StringIO(text), delimiter=separator), SEARCHED_ROWS))
    names, above = find_header(name, rows, header)
    columns = pl.Series(names).to_frame().select(unescaped(pl.first())).to_series().to_list()
    line = 1 + sum(1 + "".join(row).count("\n") for row in rows[:above])
    text = "".join(text.split("\n", line - 1)[line - 1 :])
    if above and _has_row_names(text, rows[above - 1], rows[above:]):
        columns = [unnamed(0), *columns]
    while True:
        following = _next_block(file)
        table = _parse(name, text if text.endswith("\n") or not text else text + "\n", separator, columns, line)
        if _ends_within_a_row(text, separator, columns):
            table = replace(table, unfinished_line=int(table.lines[-1]))
        if table.frame[:, 0].is_null().any() or (table.frame[:, 0].str.strip_chars() == "").any():
            written = pl.Series([text]).str.split("\n")[0].str.strip_chars(" \r") != ""
            if len(columns) == 1:
                written = written.reverse().cum_max().reverse() | bool(following)
            table = table.filter(written.gather(table.lines - line))
        yield table
        if not following:
            return
        line += text.count("\n")
        text = following


def _next_block(file: TextIO) -> str:
    """Whole lines, which end outside any quoted cell."""
    lines = [file.read(BLOCK_CHARACTERS), file.readline()]
    quotes = sum(line.count('"') for line in lines)
    while quotes % 2 and (line := file.readline()):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines)


def _has_row_names(text: str, header: list[str], rows: list[list[str]]) -> bool:
    """R's `write.table` starts each row with its name in quotes, and gives that column no cell in the header."""
    rows = [row for row in rows if row]
    one_more = all(len(row) == len(header) + 1 and row[-1].strip() for row in rows)
    named = len({row[0] for row in rows}) == len(rows) and text.startswith('"')
    return one_more and named and all(cell.strip() for cell in header)


def _ends_within_a_row(text: str, separator: str, columns: list[str]) -> bool:
    """Whether the text stops, without a line end, in a row that lacks cells.

    People leave out the blank cells at the end of a row, so a row as short as an earlier one is taken to be whole.
    """
    if not text.rpartition("\n")[2].strip():
        return False
    *earlier, last = map(len, csv.reader(io.StringIO(text), delimiter=separator))
    named = [position for position, column in enumerate(columns) if not is_unnamed(column)]
    return last <= max(named, default=0) and last not in earlier


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows this separator splits into one number of cells, and that number."""
    rows = islice(csv.reader(io.StringIO(text[:_SAMPLE_CHARACTERS]), delimiter=separator), SEARCHED_ROWS)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _parse(name: str, text: str, separator: str, columns: list[str], first_line: int) -> Table:
    # Spare columns tell harmless separators at the end of a line from a cell too many.
    most = pl.Series([text]).str.split("\n")[0].str.count_matches(separator, literal=True).max()
    spares = [unnamed(position) for position in range(len(columns), max(most, len(columns)) + 1)]
    try:
        frame = pl.read_csv(
            (separator * (len(columns) + len(spares) - 1) + "\n" + text).encode(),
            has_header=False,
            separator=separator,
            schema=dict.fromkeys([*columns, *spares], pl.String),
            truncate_ragged_lines=True,
        )[1:]
    except pl.exceptions.ComputeError:
        raise _quoting_error(name, text, separator, first_line) from None
    lines = np.arange(first_line, first_line + frame.height, dtype=np.int32)
    if text.count("\n") != frame.height:
        breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        lines[1:] += breaks.cum_sum().to_numpy()[:-1].astype(np.int32)
    if "'" in text:
        frame = frame.select(unescaped(pl.all()))
    table = Table(name, frame, lines, "line")
    fault = (
        f"lies beyond the header's {len(columns)} columns. A cell that holds {separator!r} needs quotes around it. "
        f"If each row starts with its name, as R writes them, put one {separator!r} before the header"
    )
    for spare in spares:
        table.refuse(frame[spare].str.strip_chars() != "", spare, fault)
    return Table(name, frame.drop(spares), lines, "line", decimal_comma=separator == ";")


def _quoting_error(name: str, text: str, separator: str, first_line: int) -> DataError:
    if '" ' in text and separator not in text:
        return DataError(f"{name} has spaces between its cells. Save it with commas or tabs: in R, with write.csv")
    odd = next((number for number, line in enumerate(text.split("\n")) if line.count('"') % 2), 0)
    return DataError(
        f'{name}, line {first_line + odd} or later: a quote (") is out of place. '
        "A cell that holds one needs quotes around it, and the inner quote doubled"
    )
