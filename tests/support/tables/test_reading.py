"""Tables as people, Windows and spreadsheets save them."""

import csv
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from tempocat.errors import DataError
from tempocat.tables import delimited, read_blocks, read_table, reading

CLEAN = "id,size,label\n007,1.25,é\n8,-0.5,x\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    failed = str(cell).startswith("#")
                    sheet.write(number, column, *(("=1/0", None, cell) if failed else (cell,)))
    return path


def assert_clean(table):
    assert table.text(table.require("id")).to_list() == ["007", "8"]
    assert table.numbers(table.require("size")).tolist() == [1.25, -0.5]
    assert table.text(table.require("label")).to_list() == ["é", "x"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("-", "−"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("x\n", "x,,,\n"),
        CLEAN.replace("id,size", '"ID"," Size"'),
        "Spring form,,\nExported on Monday\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_every_way_of_saving_gives_the_same_table(saved, text):
    assert_clean(read_table(saved(text)))


def test_frames_parquet_and_workbooks_give_the_same_table(tmp_path):
    columns = {"id": ["007", "8"], "size": [1.25, -0.5], "label": ["é", " x "]}
    pl.DataFrame(columns).write_parquet(tmp_path / "table.parquet")
    rows = [["Spring form"], [], list(columns), *zip(["007", 8], columns["size"], columns["label"], strict=True)]
    book = workbook(tmp_path / "table.xlsx", Cover=[["Exported on Monday"]], Data=rows)
    for source in (columns, pl.DataFrame(columns), tmp_path / "table.parquet", book):
        assert_clean(read_table(source))
    assert read_table(book).lines.tolist() == [4, 5]


def test_a_pandas_frame_keeps_its_index_and_its_blanks():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"n": pd.array([1, None], dtype="Int64"), "s": [None, "x"]}, pd.Index(["a", "b"], name="id"))
    assert read_table(frame).frame.to_dict(as_series=False) == {"id": ["a", "b"], "n": [1, None], "s": [None, "x"]}


def test_a_frames_whole_floats_are_ids_and_its_durations_are_seconds():
    table = read_table({"id": [7.0, 7.5], "took": [timedelta(milliseconds=1500), None]})
    assert table.text("id").to_list() == ["7", "7.5"]
    np.testing.assert_array_equal(table.numbers("took"), [1.5, np.nan])


def test_a_blank_above_row_names_does_not_hide_the_header(saved):
    assert read_table(saved(",Q1\nann,1\n")).frame.rows(named=True) == [{"(column 1)": "ann", "Q1": "1"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        ("a,b\n1,2\n1,2,3\n", "line 3.*'3' lies beyond the header's 2 columns"),
        ("a,b\n1,2\n1,2,,5\n", "line 3.*'5' lies beyond"),
        ('a,b\n1,2\n"x,2\n3,4\n', "line 3 or later: a quote"),
        ("a,b\nabout 1,2\n", "line 2, column 'a': 'about 1' is not a number"),
        ("a,b\ninf,2\n", "not a finite number"),
        ('a,b\n"1,234",2\n', "decimals or thousands"),
        ("a;b\n1,5;2\n1.200;2\n", "line 2.*has a comma, and other numbers in the column have a point"),
        ("x,b\n1,2\n", "no 'a' column; its columns are x, b"),
    ],
)
def test_a_fault_is_named_with_its_place(saved, text, message):
    with pytest.raises(DataError, match=f"table.csv.*{message}"):
        table = read_table(saved(text))
        table.numbers(table.require("a"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_as_the_cause(saved, encoding):
    with pytest.raises(DataError, match="not UTF-8"):
        read_table(saved(CLEAN, encoding))


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_file_that_is_absent_or_not_what_its_name_says(tmp_path, name):
    with pytest.raises(DataError, match=f"{name}: No such file"):
        read_table(tmp_path / name)
    (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    with pytest.raises(DataError, match=name):
        read_table(tmp_path / name)


def test_sheets_are_chosen_by_name_and_a_failed_formula_is_no_blank(tmp_path, caplog):
    book = workbook(tmp_path / "book.xlsx", A=[["x", "y"], [1, "NA"]], B=[["x", "y"], [2, "#DIV/0!"]])
    np.testing.assert_array_equal(read_table(book).numbers("y"), [np.nan])
    assert "sheets A, B; reading 'A'" in caplog.text
    with pytest.raises(DataError, match="cell B2: a formula gives #DIV/0!"):
        read_table(book, "B")
    with pytest.raises(DataError, match="no sheet 'C'; its sheets are A, B"):
        read_table(book, "C")


def test_blocks_join_up_and_lines_are_counted_through_quoted_breaks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50)
    monkeypatch.setattr(reading, "_BLOCK_CELLS", 14)
    rows = [(str(number), 'two\n"lines", here' if number % 3 else "one") for number in range(30)]
    with (tmp_path / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("n", "text"), *rows])
    table = read_table(tmp_path / "table.csv")
    assert table.frame.rows() == read_table(table.frame).frame.rows() == rows
    assert len(list(read_blocks(tmp_path / "table.csv"))) > 5
    lines = (tmp_path / "table.csv").read_text().splitlines()
    assert [lines[line - 1].split(",")[0] for line in table.lines] == [number for number, _ in rows]
