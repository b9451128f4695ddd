"""Writing tables, whole or not at all, so that a spreadsheet never runs a user's text as a formula."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from tempocat.errors import DataError
from tempocat.outputs import drafted
from tempocat.tables.forks import claim_polars
from tempocat.tables.printing import print_utf8

# A spreadsheet takes a cell for a formula by its first character, and an apostrophe before it makes it text (OWASP,
# "CSV injection"). Text that already looks escaped gets one more, so that reading undoes exactly what writing did.
_FORMULA = r"'*[=+\-@\t\r]"
_PLAIN_NUMBER = r"^-\d+(\.\d+)?$"
_PERSONAL = frozenset({"person", "session"})
_SHEET_ROWS = 1_048_575
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767


def escaped(text: pl.Expr) -> pl.Expr:
    """The text, with an apostrophe before whatever a spreadsheet would run as a formula."""
    risky = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(_PLAIN_NUMBER)
    return pl.when(risky).then("'" + text).otherwise(text).name.keep()


def unescaped(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^'({_FORMULA})", "${1}")


def write_table(frame: pl.DataFrame, out: str | Path | None = None, *, private: bool = False) -> None:
    """Write CSV to standard output, or CSV, TSV, xlsx or Parquet to `out` by its suffix. NaN is written as a blank.

    A file appears complete or not at all, and an earlier one survives a failure. Only its owner can read it if it is
    `private`, or has a column that names examinees. Otherwise it keeps the permissions of the file that it replaces.
    """
    write_blocks([frame], out, private=private)


def write_blocks(blocks: Iterable[pl.DataFrame], out: str | Path | None = None, *, private: bool = False) -> None:
    """As `write_table`, for a table in one or more blocks of rows. Only a workbook is held in memory whole."""
    claim_polars()
    frames: Iterator[pl.DataFrame] = (block.fill_nan(None) for block in blocks)
    if out is None:
        for number, block in enumerate(frames):
            print_utf8(_as_text(block).write_csv(include_header=not number))
        return
    out = Path(out)
    first = next(frames)
    frames = chain([first], frames)
    with drafted(out, private or not _PERSONAL.isdisjoint(first.columns)) as file:
        match out.suffix.lower():
            case ".parquet" | ".pq":
                _write_parquet(frames, file)
            case ".xlsx":
                _write_sheet(pl.concat(frames), out, file)
            case ".xls" | ".xlsm" | ".ods":
                raise DataError(f"cannot write {out}: a workbook is written as .xlsx")
            case suffix:
                separator = "\t" if suffix == ".tsv" else ","
                for number, block in enumerate(frames):
                    _as_text(block).write_csv(file, separator=separator, include_header=not number)


def _write_parquet(blocks: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """polars cannot append to a Parquet file, but it streams several into one."""
    head = list(islice(blocks, 2))
    if len(head) == 1:
        head[0].write_parquet(file)
        return
    with TemporaryDirectory() as folder:
        for number, block in enumerate(chain(head, blocks)):
            block.write_parquet(Path(folder, f"{number:09}.parquet"))
        pl.scan_parquet(sorted(Path(folder).iterdir()), glob=False).sink_parquet(file)


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    names = pl.DataFrame({"name": frame.columns}).select(escaped(pl.col("name"))).to_series()
    frame = frame.with_columns(escaped(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)))
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _write_sheet(frame: pl.DataFrame, out: Path, file: BinaryIO) -> None:
    import xlsxwriter

    if frame.height > _SHEET_ROWS:
        raise DataError(f"cannot write {out}: a sheet holds {_SHEET_ROWS:,} rows, not {frame.height:,}. Use .csv")
    if frame.width > _SHEET_COLUMNS:
        raise DataError(f"cannot write {out}: a sheet holds {_SHEET_COLUMNS:,} columns, not {frame.width:,}. Use .csv")
    options = {"remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)
        sheet.add_write_handler(float, _write_float)
        for number, row in enumerate([frame.columns, *frame.iter_rows()]):
            if sheet.write_row(number, 0, row):  # it cut a text short, and left out the rest of the row
                lengths = [len(str(cell).encode("utf-16-le")) // 2 for cell in row]
                length, column = max(zip(lengths, frame.columns, strict=True))
                raise DataError(
                    f"cannot write {out}: row {number + 1} has {length:,} characters in column {column[:60]!r}, and a "
                    f"cell holds {_CELL_CHARACTERS:,} (an emoji counts as two). Use .csv or .parquet"
                )


def _write_float(sheet: Any, row: int, column: int, value: float, *_: object) -> Any:
    """A sheet has no infinite numbers, so one is written as the text that a CSV file would hold."""
    return sheet.write_number(row, column, value) if isfinite(value) else sheet.write_string(row, column, str(value))
