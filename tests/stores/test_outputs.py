"""No output replaces a store."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest

from tempocat.errors import DataError
from tempocat.outputs import write_text
from tempocat.tables import write_table


@pytest.mark.parametrize(
    "write", [lambda out: write_table(pl.DataFrame({"a": [1]}), out), lambda out: write_text(out, "a")]
)
def test_a_closed_database_is_not_written_over(tmp_path, write):
    path = tmp_path / "exam.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE sessions (id)")
    before = path.read_bytes()
    with pytest.raises(DataError, match="SQLite database"):
        write(path)
    assert path.read_bytes() == before


def test_private_text_stays_private_over_an_older_file(tmp_path):
    path = tmp_path / "audit.txt"
    path.write_text("old")
    path.chmod(0o644)
    write_text(path, "new", private=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_an_earlier_report_survives_a_failure(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_text(path, "new \udc80")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
