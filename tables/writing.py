"""Writing tables, whole or not at all, so that a spreadsheet never runs a user's text as a formula."""

import os
import sys
from math import isfinite
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from tempocat.errors import DataError

# A spreadsheet takes a cell for a formula by its first character, and an apostrophe before it makes it text (OWASP,
# "CSV injection"). Text that already looks escaped gets one more, so that reading undoes exactly what writing did.
_FORMULA = r"'*[=+\-@\t\r]"
_PLAIN_NUMBER = r"^-\d+(\.\d+)?$"
_SHEET_ROWS = 1_048_575


def escaped(text: pl.Expr) -> pl.Expr:
    risky = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(_PLAIN_NUMBER)
    return pl.when(risky).then("'" + text).otherwise(text).name.keep()


def unescaped(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^'({_FORMULA})", "${1}")


def write_table(frame: pl.DataFrame, out: str | Path | None = None) -> None:
    """Write CSV to standard output, or CSV, TSV, xlsx or Parquet to `out` by its suffix. NaN is written as a blank.

    A file appears complete or not at all, and an earlier one survives a failure.
    """
    frame = frame.fill_nan(None)
    if out is None:
        sys.stdout.write(_as_text(frame).write_csv())
        return
    out = Path(out)
    target = out.resolve()
    # A device or a pipe cannot be replaced, only written to.
    draft = target if out.exists() and not out.is_file() else target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with (out if draft == target else draft).open("wb") as file:
            _write(frame, out, file)
        if draft != target:
            draft.replace(target)
    except OSError as error:
        raise DataError(f"cannot write {out}: {error.strerror or error}") from None
    finally:
        if draft != target and draft.exists():
            draft.unlink()


def _write(frame: pl.DataFrame, out: Path, file: BinaryIO) -> None:
    match out.suffix.lower():
        case ".parquet" | ".pq":
            frame.write_parquet(file)
        case ".xlsx":
            _write_sheet(frame, out, file)
        case ".xls" | ".xlsm" | ".ods":
            raise DataError(f"cannot write {out}: a workbook is written as .xlsx")
        case suffix:
            _as_text(frame).write_csv(file, separator="\t" if suffix == ".tsv" else ",")


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    names = pl.DataFrame({"name": frame.columns}).select(escaped(pl.col("name"))).to_series()
    frame = frame.with_columns(escaped(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)))
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _write_sheet(frame: pl.DataFrame, out: Path, file: BinaryIO) -> None:
    import xlsxwriter

    if frame.height > _SHEET_ROWS:
        raise DataError(f"cannot write {out}: a sheet holds {_SHEET_ROWS:,} rows, not {frame.height:,}. Use .csv")
    options = {"remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)
        sheet.add_write_handler(float, _write_float)
        for number, row in enumerate([frame.columns, *frame.iter_rows()]):
            sheet.write_row(number, 0, row)


def _write_float(sheet: Any, row: int, column: int, value: float, *_: object) -> Any:
    """A sheet has no infinite numbers, so one is written as the text that a CSV file would hold."""
    return sheet.write_number(row, column, value) if isfinite(value) else sheet.write_string(row, column, str(value))
