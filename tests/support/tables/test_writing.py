"""Exports are whole, run no formula, and read back as they were."""

import csv
import io
from zipfile import ZipFile

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tempocat.errors import DataError
from tempocat.tables import read_table, write_table, writing

IDS = ["007", "=1+1", "+49", "-x", "-1", "@me", "'=quoted", "'plain", "{=SUM(1)}", 'a,"b"', "é;|", "two\nlines", "NA"]
FRAME = pl.DataFrame({"id": IDS, "=size": [-1.5, float("nan"), *range(len(IDS) - 2)]}, strict=False)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_an_export_reads_back_as_it_was(tmp_path, suffix):
    write_table(FRAME, str(tmp_path / f"out{suffix}"))
    table = read_table(tmp_path / f"out{suffix}")
    assert table.text("id").to_list() == IDS
    assert pl.Series(table.numbers("=size")).equals(FRAME["=size"])
    assert [file.name for file in tmp_path.iterdir()] == [f"out{suffix}"]


@given(st.lists(st.text("'=+-@1a,;\"\n", min_size=1).filter(lambda text: text == text.strip()), min_size=1))
def test_any_text_reads_back(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    write_table(pl.DataFrame({"id": ids, "n": range(len(ids))}), path)
    assert read_table(path).text("id").to_list() == ids


def test_a_spreadsheet_sees_no_formula_and_numbers_stay_numbers(tmp_path, capsys):
    write_table(FRAME)
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out)))
    assert [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))] == ["-1.5", "-1"]
    assert rows[2] == ["'=1+1", ""]
    write_table(FRAME.with_columns(limit=float("inf")), tmp_path / "out.xlsx")
    with ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")


def test_a_failure_leaves_the_earlier_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_SHEET_ROWS", 3)
    (tmp_path / "out.xlsx").write_text("earlier")
    for name, message in [("out.xlsx", "holds 3 rows"), ("out.xls", "as .xlsx"), ("no/out.csv", "No such file")]:
        with pytest.raises(DataError, match=message):
            write_table(FRAME, tmp_path / name)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.xlsx": "earlier"}
