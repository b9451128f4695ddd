"""Nothing is lost on the way in or out: formulas without a result, long cells, and text outside the locale."""

import io
import struct
import sys
from zipfile import ZipFile

import polars as pl
import pytest
import xlsxwriter

from tempocat.errors import DataError
from tempocat.tables import read_table, write_table
from tempocat.tables.formulas import refuse_unusable_formulas


def with_formula(path, *result):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["item", "time_limit"])
        sheet.write(1, 0, "q")
        sheet.write_formula(1, 1, "=15*2", None, *result)
    return path


@pytest.mark.parametrize(("result", "fault"), [((), "no stored result"), (("",), "no stored"), (("#N/A",), "#N/A")])
def test_a_formula_without_a_usable_result_is_refused(tmp_path, result, fault):
    with pytest.raises(DataError, match=f"cell B2.*{fault}"):
        read_table(with_formula(tmp_path / "book.xlsx", *result))


def test_a_formulas_stored_result_is_read(tmp_path):
    assert read_table(with_formula(tmp_path / "book.xlsx", 30)).numbers("time_limit").tolist() == [30]


def test_failed_formulas_are_found_in_ods_and_xls(tmp_path):
    with ZipFile(ods := io.BytesIO(), "w") as archive:
        archive.writestr(
            "content.xml",
            '<d xmlns:t="t"><t:table t:name="S"><t:table-row t:number-rows-repeated="2"/><t:table-row>'
            '<t:table-cell t:formula="of:=1/0"><t:p>#DIV/0!</t:p></t:table-cell></t:table-row></t:table></d>',
        )
    xls = struct.pack("<5H", 6, 29, 2, 1, 15) + bytes([2, 0, 7, 0, 0, 0, 255, 255])
    for content in (ods.getvalue(), xls):
        with pytest.raises(DataError, match=r"row 3.*a formula gives"):
            refuse_unusable_formulas(tmp_path, content, "S")


def test_a_format_that_is_not_read_is_named(tmp_path):
    (tmp_path / "data.sav").write_bytes(b"$FL2\xff")
    with pytest.raises(DataError, match=r"SPSS.*export it as CSV"):
        read_table(tmp_path / "data.sav")


def test_a_cell_too_long_for_a_sheet_is_refused(tmp_path):
    with pytest.raises(DataError, match="row 2 has 32,768 characters in column 'text'"):
        write_table(pl.DataFrame({"text": ["x" * 32_768], "key": ["b"]}), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_standard_output_is_utf8_in_any_locale(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding="cp1252"))
    write_table(pl.DataFrame({"person": ["Łódź"]}))
    assert written.getvalue().decode() == "person\nŁódź\n"
