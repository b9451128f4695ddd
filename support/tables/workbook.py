"""One sheet of an Excel or OpenDocument workbook, every cell as text."""

import logging
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from tempocat.errors import DataError
from tempocat.tables.formulas import refuse_unusable_formulas
from tempocat.tables.header import SEARCHED_ROWS, find_header
from tempocat.tables.table import Table

log = logging.getLogger(__name__)


def read_sheet(path: Path, sheet: str | None, header: bool | None) -> Table:
    """The named sheet, or else the first visible one with several columns: a cover or a note has just one."""
    content = path.read_bytes()
    try:
        book = fastexcel.read_excel(content)
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"{path} has no sheet {sheet!r}; its sheets are {', '.join(book.sheet_names)}")
        names = book.sheet_names if sheet is None else [sheet]
        sheets = (book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names)
        first = chosen = next(sheets)
        if not _holds_table(first):
            chosen = next(filter(_holds_table, sheets), first)
        cells = pl.DataFrame(chosen)
    except fastexcel.FastExcelError as error:
        raise DataError(f"{path} is not a workbook that can be read: {str(error).splitlines()[0]}") from None
    if len(names) > 1:
        log.warning("%s has the sheets %s; reading %r", path, ", ".join(names), chosen.name)
    refuse_unusable_formulas(path, content, chosen.name)
    cells.columns, above = find_header(str(path), cells.head(SEARCHED_ROWS).rows(), header)
    return Table(str(path), cells[above:], np.arange(above + 1, cells.height + 1, dtype=np.int32))


def _holds_table(sheet: fastexcel.ExcelSheet) -> bool:
    return sheet.visible == "visible" and sheet.width > 1
