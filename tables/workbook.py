"""One sheet of an Excel or OpenDocument workbook, every cell as text."""

import io
import logging
import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

import fastexcel
import numpy as np
import polars as pl

from tempocat.errors import DataError
from tempocat.tables.header import SEARCHED_ROWS, column_names, header_position
from tempocat.tables.table import Table

log = logging.getLogger(__name__)

_FAILED_FORMULA = re.compile(rb'<c r="(\w+)"[^>]* t="e"[^>]*>(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)?<v>(?!#N/A)([^<]*)')


def read_sheet(path: Path, sheet: str | None) -> Table:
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
    _refuse_failed_formulas(path, content, chosen.name)
    position = header_position(str(path), cells.head(SEARCHED_ROWS).rows())
    cells.columns = column_names(str(path), cells.row(position))
    return Table(str(path), cells[position + 1 :], np.arange(position + 2, cells.height + 1, dtype=np.int32))


def _holds_table(sheet: fastexcel.ExcelSheet) -> bool:
    return sheet.visible == "visible" and sheet.width > 1


def _refuse_failed_formulas(path: Path, content: bytes, sheet: str) -> None:
    """fastexcel reads #DIV/0! as a blank, which would pass for a pretest item or an item that was not given."""
    if not is_zipfile(io.BytesIO(content)):
        return
    with ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        entries = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        entry = next(entry for entry in entries if entry.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        failed = _FAILED_FORMULA.search(archive.read("xl/" + target.removeprefix("/").removeprefix("xl/")))
    if failed:
        raise DataError(f"{path}, cell {failed[1].decode()}: a formula gives {failed[2].decode()}. Mend or clear it")
