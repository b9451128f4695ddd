"""Responses, long and wide, with the codes and units that people use."""

import csv

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from tempocat.bank.files import read_responses
from tempocat.bank.models import SKIP
from tempocat.bank.responses import usable_priors
from tempocat.commands.options import response_options
from tempocat.errors import DataError
from tempocat.tables import delimited, read_table, write_table

HEADER = "person,item,correct,seconds"
LONG = (HEADER, "007,Q1,1,2.5", "007,Q2,0,4", "7,Q2,1,12")
EXPECTED = [("007", "Q1", 1, 2.5), ("007", "Q2", 0, 4.0), ("7", "Q2", 1, 12.0)]


def listed(responses):
    """Tuples of person, item, answer and seconds, with None for no time."""
    columns = (responses.person, responses.item, responses.answer, responses.seconds)
    return [
        (responses.persons[person], responses.items[item], answer, None if np.isnan(seconds) else seconds)
        for person, item, answer, seconds in zip(*(column.tolist() for column in columns), strict=True)
    ]


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (LONG, {}),
        (["Subject,Question,Accuracy,RT (ms)", "007,Q1,TRUE,2500", "007,Q2,false,4000", "7,Q2,1.0,12000"], {}),
        ([HEADER, "007,Q1,1,2500", "007,Q2,0,4000", "7,Q2,1,12000"], {"time_unit": "ms"}),
        (["who,what,ok,took", *LONG[1:]], {"person": "who", "item": "what", "correct": "ok", "seconds": "took"}),
        ([*LONG, "7,Q1,9,-1", "8,Q1,M,M"], {"missing": [9, "m"]}),
        ([*LONG, "7,Q1,,"], {"missing": ["NA"]}),
        ([*LONG, "007,Q1,0,9"], {"repeats": "first"}),
        ([HEADER, "007,Q1,0,9", *LONG[1:]], {"repeats": "last"}),
        ([f"{HEADER},n", "7,Q2,1,12,10", "007,Q2,0,4,9", "007,Q1,1,2.5,1"], {"order": "n"}),
        (
            [f"{HEADER},at", "7,Q2,1,12,2024-01-02", "007,Q2,0,4,2024-01-01 09:00", "007,Q1,1,2.5,2024-01-01T10:00+02"],
            {"order": "at"},
        ),
        (["id,Q1,Q2,RT1,RT2", "007,1,0,2.5,4", "7,,1,,12"], {}),
        ([",Q1,Q2,q1_rt,q2_rt", "007,1,0,2.5,4", "7,NA,1,NA,12"], {}),
        (["id,Q1_score,Q1_time_ms,Q2_score,Q2_time_ms", "007,1,2500,0,4000", "7,9,-1,1,12000"], {"missing": [9]}),
        (["id,Q1,Q2,Q1_rt,Q2_rt,Remarks", "007,1,0,2.5,4,checked", "7,,1,,12,"], {}),
        (["id,age,Q1,Q2,Q1_rt,Q2_rt", "007,31,1,0,2.5,4", "7,45,,1,,12"], {"ignore": "age"}),
        (["id,age,Q1,Q2,D1,D2", "007,31,1,0,2.5,4", "7,45,,1,,12"], {"correct": "Q*", "seconds": "D*"}),
    ],
)
def test_every_layout_of_the_same_responses(saved, lines, options):
    assert listed(read_responses(saved(*lines), **options)) == EXPECTED


@pytest.mark.parametrize("suffix", [".tsv", ".xlsx", ".parquet"])
def test_every_kind_of_source(tmp_path, suffix):
    frame = pl.DataFrame(EXPECTED, HEADER.split(","), orient="row")
    write_table(frame, tmp_path / f"responses{suffix}")
    for source in (tmp_path / f"responses{suffix}", frame, frame.to_dict(as_series=False), read_responses(frame)):
        assert listed(read_responses(source)) == EXPECTED


def test_matrices_are_numbered_from_one():
    scores, seconds = np.array([[1, 0], [np.nan, 1]]), np.array([[2.5, 4], [np.nan, 12]])
    expected = [("1", "1", 1, 2.5), ("1", "2", 0, 4.0), ("2", "2", 1, 12.0)]
    assert listed(read_responses(scores, seconds=seconds)) == expected
    assert listed(read_responses([[1, 0], [-1, 1]], missing=[-1])) == [(*row[:3], None) for row in expected]
    with pytest.raises(DataError, match="of one shape"):
        read_responses(scores, seconds=seconds[:1])
    with pytest.raises(DataError, match="row 2, column 1: -1 is not a score"):
        read_responses([[1, 0], [-1, 1]])


def test_a_matrix_has_one_column_for_an_item():
    with pytest.raises(DataError, match="more than one column for item 'a'"):
        read_responses(np.eye(3), matrix_items=["a", "b", "a"])


def test_numpys_matrix_class_is_read_as_an_array():
    scores, seconds = np.eye(2), np.array([[2.5, 4], [3, 12]])
    found = read_responses(scores.view(np.matrix), seconds=seconds.view(np.matrix))
    assert listed(found) == listed(read_responses(scores, seconds=seconds))


def test_a_limit_that_many_times_exceed_is_not_taken_in_silence(caplog):
    read_responses([[1, 0], [1, 1]], seconds=[[5, 40], [20, 8]], time_limit=30)
    assert "25% of the times are well past their limit" in caplog.text


def test_items_keep_the_order_of_their_columns(saved):
    assert read_responses([[None, 1], [0, None]]).items == ["1", "2"]
    assert read_responses(np.ma.masked_equal([[9, 1], [0, 9]], 9), matrix_items=["z", "y"]).items == ["z", "y"]
    assert read_responses(np.eye(2, dtype=bool)).answer.tolist() == [1, 0, 0, 1]
    assert read_responses(saved("id,z,y", "p,,1", "q,0,")).items == ["z", "y"]


def test_blanks_are_skips_unless_they_are_declared_not_given(saved, caplog):
    path = saved(f"{HEADER},timeout", "p,a,1,30,1", "p,b,,3,0", "p,c,.,,0", "p,d,,30,yes")
    assert listed(read_responses(path, missing=["."])) == [
        ("p", i, SKIP, t) for i, t in zip("abd", (30, 3, 30), strict=True)
    ]
    assert "without a score: 1 (the first on line 3)" in caplog.text
    assert read_responses(path, missing=["NA"]).items == ["a", "d"]
    assert listed(read_responses(saved("id,Q1,Q2,RT1,RT2", "p,,,3,"))) == [("p", "Q1", SKIP, 3)]


@pytest.mark.parametrize(
    ("lines", "options", "limits"),
    [
        (LONG, {}, [np.inf] * 3),
        (LONG, {"time_limit": 30}, [30] * 3),
        ([f"{HEADER},time_limit", "p,a,1,2,20", "p,b,1,2,", "p,c,1,2,inf"], {"time_limit": 30}, [20, 30, 30]),
        (["person,item,correct,rt,time_limit", "p,a,1,800,1000"], {"time_unit": "ms"}, [1]),
        (["person,item,correct,rt_ms,limit_ms", "p,a,1,300,500"], {}, [0.5]),
        (["id,Q1,RT1,time_limit", "p,1,3,30", "q,1,3,45"], {}, [30, 45]),
    ],
)
def test_time_limits(saved, lines, options, limits):
    assert read_responses(saved(*lines), **options).time_limit.tolist() == limits


def test_partial_credit_needs_the_banks_word(saved):
    path = saved(HEADER, "p,essay,3,", "p,short,1,")
    assert read_responses(path, {"essay": 4}).answer.tolist() == [3, 1]
    with pytest.raises(DataError, match="line 2: 3 is not a score of item 'essay', whose scores run from 0 to 2"):
        read_responses(path, {"essay": 3})


def test_no_item_is_lost_to_its_name_or_to_a_code(saved, monkeypatch):
    assert read_responses(saved("id,heart,T_1,items", "p,1,0,1")).items == ["heart", "T_1", "items"]
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 10)
    forms = saved("id,a,b", *(f"p{number},1,M" for number in range(9)), "q,M,0")
    assert listed(read_responses(forms, missing=["M"]))[-1] == ("q", "b", 0, None)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER], "no responses"),
        ([*LONG, "7,Q1,9,3"], "line 5: 9 is not a score.*--missing"),
        ([*LONG, "7,Q1,-1,3"], "line 5.*not a score.*--missing"),
        ([*LONG, "7,Q1,0.5,3"], "line 5.*not a score"),
        ([*LONG, "7,Q1,B,3"], "line 5.*'B' is not a number"),
        ([*LONG, "7,Q1,1,-3"], "line 5.*below zero"),
        ([*LONG, "7,Q1,1,9999"], "line 5: the time 9999.*--missing-time"),
        ([*LONG, ",Q1,1,3"], "line 5, column 'person': a blank"),
        ([*LONG, "007,Q2,0,4"], "line 5: person '007' answers item 'Q2' again, after line 3.*--repeats"),
        (["id,Q1,Q2,RT1,RT2", "p,1,0,3,4", "q,1,x,3,4"], "line 3, column 'Q2': 'x' is not a number"),
        (["id,Q1,Q2,RT1,RT2", "p,1,0,3,-4", "q,1,0,3,4"], "line 2, column 'RT2': '-4' is a time below zero"),
        (["id,Q1"], "no responses"),
        (["id,Q1", "p,1", "p,0"], "line 3.*again"),
        ([HEADER, "p,a,1,2500"], "looks like milliseconds.*--time-unit"),
        ([f"{HEADER},time_limit", "p,a,1,150,2"], "looks like milliseconds"),
        (["person,item,item_id,correct", "p,a,1,1"], "Choose one with --item"),
        (["who,item,correct", "p,a,1"], "no 'person' column.*--person"),
        (["who,Q1", "ann,1"], "'ann' is not a number.*--person"),
        (["id,Q1_key,Q1_mark,Q1_rt", "p,1,0,3"], "Choose one with --correct"),
    ],
)
def test_nothing_doubtful_is_taken_in_silence(saved, lines, message):
    with pytest.raises(DataError, match=f"file.csv.*{message}"):
        read_responses(saved(*lines))


def test_a_command_passes_its_options_to_the_reader(saved):
    app, seen = typer.Typer(), []

    @app.command()
    @response_options
    def command(path: str, *, response_format: dict):
        seen.append(read_responses(path, **response_format))

    path = saved(*LONG, "7,Q1,9,3", "8,Q1,8,3")
    CliRunner().invoke(app, [str(path), "--missing", "9", "--missing", "8", "--time-limit", "30"])
    assert (listed(seen[0]), set(seen[0].time_limit)) == (EXPECTED, {30})


@pytest.mark.parametrize("name", ["chess", "mars_calibration", "mars_shortform"])
def test_tidy_files(shared, name, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50_000)
    with (shared / "data" / name / "responses.csv").open() as file:
        expected = [
            (row["person"], row["item"], SKIP if row["timeout"] == "1" else int(row["correct"]), float(row["rt"]))
            for row in csv.DictReader(file)
        ]
    assert listed(read_responses(file.name)) == expected


def test_the_wide_chess_file_matches_the_tidy_one(shared, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50_000)
    folder = shared / "data/chess"
    with pytest.raises(DataError, match="line 148: 9 is not a score"):
        read_responses(folder / "wide_original.csv")
    wide = read_responses(folder / "wide_original.csv", missing=[9], time_limit=30)
    wide.answer[wide.seconds >= wide.time_limit] = SKIP  # the source marks a timeout only by its time
    assert listed(wide) == listed(read_responses(folder / "responses.csv"))


def test_the_long_mars_file_matches_the_tidy_one(shared):
    folder = shared / "data/mars_calibration"
    original = listed(read_responses(folder / "long_original.csv", item="item_id"))
    renamed = [(who, f"c{item}", answer, 30 if answer == SKIP else took) for who, item, answer, took in original]
    assert renamed == listed(read_responses(folder / "responses.csv"))


def test_the_wide_credential_file_matches_its_totals(shared):
    responses = read_responses(shared / "data/credential/wide_original.csv")
    assert (len(responses.persons), len(responses.items), len(responses)) == (1636, 200, 294_480)
    assert (round(responses.answer.mean(), 3), np.median(responses.seconds)) == (0.723, 54)
    totals = read_table(shared / "data/credential/persons.csv").numbers("total_time")
    assert np.corrcoef(np.bincount(responses.person, responses.seconds), totals)[0, 1] > 0.99


def test_attempts_are_numbered_from_one():
    table = {"session": ["s"], "attempt": [0], "position": [1], "person": ["a"], "item": ["q"], "correct": [1]}
    with pytest.raises(DataError, match="numbered from 1"):
        read_responses(table)


def test_a_row_of_codes_and_blanks_has_no_skips():
    assert set(read_responses([[1, np.nan], [9, np.nan]], blanks="wrong", missing=[9]).person) == {0}


def test_a_code_among_equal_priors_is_unknown():
    table = {"person": list("abcd"), "item": ["q"] * 4, "correct": [1, 0, 1, 0], "prior_mean": [0, 0, 0, -99]}
    np.testing.assert_array_equal(usable_priors(read_responses(table))[:, 0], [0, 0, 0, np.nan])
    table["prior_mean"] = [450, 450, 550, 550]
    assert usable_priors(read_responses(table))[:, 0].tolist() == table["prior_mean"]
