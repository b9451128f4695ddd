"""Configs as Windows, word processors and people write them."""

import re

import pytest

from tempocat.engine.config.schema import read_config, read_exam
from tempocat.errors import ConfigError, TempocatError

TEXT = 'name = "Prüfung"\nbank = "items.csv"\n\n[stop]\nstandard_error = 0.3\n'


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_a_mark_and_line_ends_change_nothing(tmp_path, encoding, newline):
    (path := tmp_path / "exam.toml").write_text(TEXT, encoding, newline=newline)
    config, _ = read_config(path)
    assert (config.name, config.bank, config.stop.standard_error) == ("Prüfung", "items.csv", 0.3)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (path := tmp_path / "exam.toml").write_text(TEXT, encoding)
    with pytest.raises(ConfigError, match="save it with the encoding UTF-8"):
        read_config(path)


@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bank = “items.csv”", "in `bank = “items.csv”`. Use straight quotes"),
        ("bank = items.csv", 'Put text in "quotes"'),
        ('bank: "items.csv"', "Write key = value"),
        ('bank\xa0= "items.csv"', "special space"),
        (r'bank = "C:\Users\items.csv"', "not a backslash"),
        (r'bank = "data\new.csv"', "not a backslash"),
        ("[stop]\nstandard_error = 0,3  # the board’s choice", "decimal point"),
        ("[stop]\nstandard_error = .3", "Put a 0 before"),
        ("[exposure]\nmax_rate = 20%", "as a fraction"),
        ("[monitor]\nenabled = False", "lower case"),
        ("[Stop]\nmax_items = 3", "Stop: unknown key (did you mean stop?)"),
        ("max_items = 3", "did you mean max_items, under [stop]?"),
        ("[selection]\nmax_rate = 0.3", "did you mean max_rate, under [exposure]?"),
        ('[stop]\nbank = "items.csv"', "did you mean bank, above the first [section]?"),
        ("[[content.count]]\nexacly = 3", "did you mean exactly?"),
    ],
)
def test_a_slip_is_named_with_its_fix(tmp_path, text, end, message):
    (path := tmp_path / "exam.toml").write_text(text + end, "utf-8")
    with pytest.raises(TempocatError, match=re.escape(message)):
        read_exam(path)
