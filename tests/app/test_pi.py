import io

import polars as pl
import pytest

TIMES = [1000, 1001, 2004, 1003, 1004, 2000, 2001, 2002, 2003, 1004]


@pytest.fixture
def times(tmp_path):
    path = tmp_path / "times.csv"
    ages = [31, 25, 40, 22, 58, 33, 47, 29, 36, 51]
    pl.DataFrame({"rt": TIMES, "arm": list("aaaaabbbbb"), "age": ages, "day": [1, 2] * 5}).write_csv(path)
    return path


def test_the_papers_example_with_its_direction_in_words(cli, times):
    result = cli("pi", times, "--response", "rt", "--group", "arm")
    table = pl.read_csv(io.StringIO(result.stdout))
    assert table.columns == ["term", "coefficient", "standard_error", "pi", "ci_low", "ci_high", "p_value"]
    assert table.select("term", "pi").row(0) == ("arm", pytest.approx(0.78))
    assert "larger for 'b' than for 'a'" in result.stderr


def test_within_pairs_only_rows_of_one_block(cli, times):
    result = cli("pi", times, "--response", "rt", "--group", "arm", "--within", "day", "--link", "probit")
    assert pl.read_csv(io.StringIO(result.stdout))["pi"][0] == pytest.approx(10 / 12)


def test_the_groups_row_is_first(cli, times, tmp_path):
    options = ["--covariate", "age", "--factor", "day", "--out", tmp_path / "model.csv"]
    assert cli("pi", times, "--response", "rt", "--group", "arm", *options).stdout == ""
    assert pl.read_csv(tmp_path / "model.csv")["term"].to_list() == ["arm", "age", "day"]


def test_a_missing_column_is_one_message(cli, times):
    result = cli("pi", times, "--response", "seconds", "--group", "arm")
    assert (result.returncode, result.stdout) == (1, "")
    assert "no 'seconds' column; its columns are rt, arm, age, day" in result.stderr
