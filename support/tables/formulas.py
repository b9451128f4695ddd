"""Formulas that failed or were never calculated.

fastexcel reads them as blanks, which would pass for a pretest item, an item without a limit or one that was not given.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from tempocat.errors import DataError

_NOT_CALCULATED = "a formula has no stored result. Open the workbook in a spreadsheet, recalculate it and save it"
_FORMULA_OR_ERROR = re.compile(rb"""<(?:\w+:)?f[\s/>]|\st=["']e["']""")
# [MS-XLS] Formula (type 6), whose value starts with 2 for an error and ends in FFFF; and BoolErr (type 0x205).
# Both give the row first. A typed #N/A, code 0x2A, says that a value is missing.
_XLS_ERROR = re.compile(
    rb"\x06\x00..(..).\x00..\x02\x00[\x00\x07\x0f\x17\x1d\x24\x2a]\x00{3}\xff\xff"
    rb"|\x05\x02\x08\x00(..).\x00..[\x00\x07\x0f\x17\x1d\x24]\x01",
    re.DOTALL,
)


def refuse_unusable_formulas(path: Path, content: bytes, sheet: str) -> None:
    """`content` is the workbook's bytes. In an .xls file all sheets are searched, and in the others only `sheet`."""
    if not is_zipfile(io.BytesIO(content)):
        fault = next(_xls_faults(content), None)
    else:
        with ZipFile(io.BytesIO(content)) as archive:
            faults = _xlsx_faults if "xl/workbook.xml" in archive.namelist() else _ods_faults
            fault = next(faults(archive, sheet), None)
    if fault:
        raise DataError(f"{path}, {fault}")


def _failed(result: str | None) -> str:
    return f"a formula gives {result or 'an error'}. Correct it, or clear the cell if it has no value"


def _xlsx_faults(archive: ZipFile, sheet: str) -> Iterator[str]:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    markup = archive.read("xl/" + target.removeprefix("/").removeprefix("xl/"))
    if not _FORMULA_OR_ERROR.search(markup):
        return
    # XlsxWriter stores 0 for a formula whose result it was not given, and asks the spreadsheet to calculate on opening.
    zero_is_unknown = book.find(".//{*}calcPr[@fullCalcOnLoad='1']") is not None
    zeros = []
    for _, cell in ElementTree.iterparse(io.BytesIO(markup)):
        if cell.tag.rpartition("}")[2] != "c":
            continue
        has_formula = cell.find("{*}f") is not None
        result = cell.findtext("{*}v")
        kind = cell.get("t")
        place = f"cell {cell.get('r', 'without an address')}"
        if kind == "e" and (has_formula or result != "#N/A"):
            yield f"{place}: {_failed(result)}"
        elif has_formula and kind != "inlineStr" and (result is None or (not result and kind != "str")):
            yield f"{place}: {_NOT_CALCULATED}"
        elif has_formula and result == "0":
            zeros.append(place)
        elif has_formula:
            zero_is_unknown = False
        cell.clear()
    if zeros and zero_is_unknown:
        yield f"{zeros[0]}: {_NOT_CALCULATED}"


def _ods_faults(archive: ZipFile, sheet: str) -> Iterator[str]:
    if "content.xml" not in archive.namelist() or b":formula=" not in (markup := archive.read("content.xml")):
        return
    tables = ElementTree.fromstring(markup).iterfind(".//{*}table")
    number = 1
    for row in next(table for table in tables if _attributes(table).get("name") == sheet).iterfind(".//{*}table-row"):
        for cell in row:
            text = "".join(part for line in cell.iterfind("{*}p") for part in line.itertext())
            if "formula" not in (given := _attributes(cell)):
                continue
            if "error" in cell.attrib.values() or re.fullmatch(r"#[A-Z/0]+[!?]?|Err:\d+", text):
                yield f"row {number}: {_failed(text)}"
            elif "value-type" not in given and cell.find("{*}p") is None:
                yield f"row {number}: {_NOT_CALCULATED}"
        number += int(_attributes(row).get("number-rows-repeated", 1))


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def _xls_faults(content: bytes) -> Iterator[str]:
    for match in _XLS_ERROR.finditer(content):
        yield f"row {int.from_bytes(match[1] or match[2], 'little') + 1} of a sheet: {_failed(None)}"
