"""Responses whose people or scores are not what they seem at first sight."""

import csv

import numpy as np
import polars as pl
import pytest

import tempocat
from tempocat.bank.files import read_bank, read_responses
from tempocat.bank.items import Item
from tempocat.errors import DataError

BANK = [Item(f"q{number}", 1.2, number - 2.0) for number in (1, 2, 3)]
GRADED = [Item(f"q{number}", 3, steps=(0.2, 0.9, 1.6, 2.3), model="grm") for number in (1, 2, 3, 4)]
MILD = ["id,q1,q2,q3,q4", "p1,1,1,1,1", "p2,1,2,1,2"]
MOODLE = [
    "Last name,First name,Email address,State,Time taken,Grade/3.00,Q. 1 /1.00,Q. 2 /2.00",
    "Lee,Ann,a@example.org,Finished,2 mins,3.00,1.00,2.00",
    "Lee,Ann,b@example.org,Finished,1 min,0.00,0.00,-",
    "Roy,Bo,c@example.org,In progress,-,-,-,-",
    "Overall average,,,,,1.50,0.50,1.00",
]


def matrix(responses):
    """Each person's answers by item."""
    found = {person: {} for person in responses.persons}
    for person, item, answer in zip(responses.person, responses.item, responses.answer, strict=True):
        found[responses.persons[person]][responses.items[item]] = answer
    return found


def test_a_blank_row_is_a_person_who_gets_the_prior(saved):
    frame = pl.DataFrame({name: [1, None, 0, None] for name in ("q1", "q2", "q3")})
    for source in (saved("q1,q2,q3", "1,1,1", ",,", "", "0,0,0", ",,", ""), frame, frame.to_numpy()):
        scores = tempocat.score(BANK, source)
        assert scores["person"].to_list() == ["1", "2", "3", "4"]
        assert scores.select("ability", "standard_error").row(1) == pytest.approx((0, 1), abs=1e-6)
        assert scores["ability"][0] == pytest.approx(-scores["ability"][2])
    assert read_responses(saved("id,q1", "a,", ",", "b,1")).persons == ["a", "b"]
    assert read_responses(saved("id,item,correct", "a,q,9", "b,q,1"), missing=[9]).persons == ["a", "b"]
    assert read_responses(saved("q1", "1", "", "0", "", "")).persons == ["1", "2", "3"]


@pytest.mark.parametrize(("first", "second"), [("A\u00a0B", "A B"), ("Zoe\u0308", "Zo\u00eb")])
def test_ids_that_look_the_same_are_one(saved, first, second):
    path = saved("person,item,correct", f"{first},x,1", f"{second},{first},0")
    assert matrix(read_responses(path, matrix_items=["x", second])) == {first: {"x": 1, second: 0}}
    with pytest.raises(DataError, match="again"):
        read_responses(saved("id,x", f"{first},1", f"{second},0"))


def test_categories_from_one(saved):
    scores = tempocat.score(GRADED, saved(*MILD, "p4,5,5,5,5"), lowest=1)["ability"]
    assert (scores[0], scores[2]) == pytest.approx((-0.959, 2.811), abs=1e-3)


@pytest.mark.parametrize(
    ("lines", "options"), [(MILD, {}), ([*MILD, "p4,5,5,5,5"], {}), ([*MILD, "p4,5,5,5,5"], {"missing": [5]})]
)
def test_categories_from_one_are_refused_with_advice_that_erases_nothing(saved, lines, options):
    with pytest.raises(DataError, match="--lowest 1") as refusal:
        tempocat.score(GRADED, saved(*lines), **options)
    assert "--missing" not in str(refusal.value)


def test_scores_without_a_zero_can_be_confirmed_and_a_real_score_is_not_called_a_code(saved):
    assert read_responses(saved(*MILD), usual_categories=5, lowest=0).answer.min() == 1
    with pytest.raises(DataError, match="needs a partial-credit item") as refusal:
        read_responses(saved("id,q1,q2", "a,0,1", "b,2,3"))
    assert "--missing" not in str(refusal.value)


def test_an_answer_key_is_not_taken_for_the_scores(saved):
    path = saved("id,item,correct,choice,accuracy", "a,x,0,0,1", "a,y,1,0,0", "b,x,0,1,0", "b,y,1,1,1")
    with pytest.raises(DataError, match=r"answer key.*--correct accuracy"):
        read_responses(path)
    assert read_responses(path, key="correct", correct="choice").answer.tolist() == [1, 0, 0, 1]
    with pytest.raises(DataError, match="--key correct --correct choice"):
        read_responses(saved("id,item,correct,choice", "a,x,B,B", "a,y,C,A"))


@pytest.mark.parametrize(
    ("header", "options", "items"),
    [
        ("X[1],X[2],T[1],T[2]", {}, ["X[1]", "X[2]"]),
        ("X[a],X[b],T[a],T[b]", {"correct": "X[*]", "seconds": "T[*]"}, ["X[a]", "X[b]"]),
        ("Q1a,Q1b,RT1a,RT1b", {}, ["Q1a", "Q1b"]),
    ],
)
def test_ids_stay_as_typed(saved, header, options, items):
    responses = read_responses(saved(header, "1,0,2.5,4"), **options)
    assert (responses.items, responses.seconds.tolist()) == (items, [2.5, 4])


def test_a_moodle_export(saved):
    first, second = "Q. 1 /1.00", "Q. 2 /2.00"
    expected = {"a@example.org": {first: 1, second: 1}, "b@example.org": {first: 0, second: 0}, "c@example.org": {}}
    assert matrix(read_responses(saved(*MOODLE))) == matrix(read_responses(saved(*MOODLE), correct="Q*")) == expected
    partial = saved(*MOODLE[:2], "Roy,Bo,c@example.org,Finished,1 min,1.00,0.00,1.00")
    with pytest.raises(DataError, match=r"line 3.*--partial-marks"):
        read_responses(partial)
    assert read_responses(partial, partial_marks="wrong").answer.tolist() == [1, 1, 0, 0]
    assert read_responses(partial, {second: 3}).answer.tolist() == [1, 2, 0, 1]


@pytest.mark.parametrize("closing", ["Gesamtdurchschnitt,,,,,1.50,0.50,1.00", "Source: spring quiz"])
def test_a_closing_average_or_note_is_no_person(saved, closing):
    assert len(read_responses(saved(*MOODLE[:-1], closing)).persons) == 3
    assert read_responses(saved("id,q1", "a,1", "van Dam,", "Total,1", "Source: spring quiz")).persons == [
        "a",
        "van Dam",
    ]


def test_timestamps_are_not_offered_as_milliseconds(saved):
    with pytest.raises(DataError, match="looks like a timestamp"):
        read_responses(saved("id,item,correct,time", "a,q,1,1700000000"))


def test_a_long_file_without_a_header(saved):
    path = saved("ann,q1,1", "ann,q2,0")
    with pytest.raises(DataError, match="no header"):
        read_responses(path)
    assert matrix(read_responses(path, header=False, person="1", item="2", correct="3")) == {"ann": {"q1": 1, "q2": 0}}


def test_a_covariate_is_no_item(saved):
    with pytest.raises(DataError, match="--ignore gender"):
        read_responses(saved("id,gender,q1", "a,1,0"))


@pytest.mark.parametrize("lines", [["0,0,1", "1,0,1"], ["1,0,", "1,0,1"]])
def test_a_file_without_a_header(saved, lines):
    with pytest.raises(DataError, match=r"no header.*--no-header"):
        read_responses(saved(*lines))
    expected = tempocat.score(BANK, np.genfromtxt(lines, delimiter=","))
    assert tempocat.score(BANK, saved(*lines), header=False).equals(expected)


@pytest.mark.parametrize("lines", [["id,q1,essay", "a,1,7", "b,,3"], ["id,item,score", "a,q1,1", "b,essay,7.5"]])
def test_a_bank_of_one_domain_offers_to_leave_the_other_items_out(saved, lines):
    with pytest.raises(DataError, match="--other-items ignore"):
        tempocat.score(BANK, saved(*lines))
    expected = tempocat.score(BANK, {"id": ["a", "b"], "q1": [1, None]})
    assert tempocat.score(BANK, saved(*lines), other_items="ignore").equals(expected)


@pytest.mark.parametrize(
    ("bank", "responses", "options"),
    [
        ("bank_fatigue/itempool_fatigue_95.csv", "bank_fatigue/resp_fatigue_95.csv", {"header": False}),
        ("promis_anxiety/bank_original.csv", "promis_anxiety/responses.csv", {"match": "position", "lowest": 1}),
    ],
)
def test_promis_responses_score_as_numerical_integration_does(shared, bank, responses, options):
    items, path = read_bank(shared / "data" / bank), shared / "data" / responses
    lowest = options.get("lowest", 0)
    with path.open() as file:
        answers = np.array([row[lowest:] for row in csv.reader(file)][lowest:], int) - lowest
    grid = np.linspace(-8, 8, 1601)
    logs = np.tile(-(grid**2) / 2, (len(answers), 1))
    for item, column in zip(items, answers.T, strict=True):
        above = 1 / (1 + np.exp(-item.discrimination * np.subtract.outer(grid, item.steps).T))
        logs += np.log(-np.diff(above, axis=0, prepend=1, append=0) + 1e-300)[column]
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    expected = weights @ grid / weights.sum(axis=1)
    assert tempocat.score(items, path, **options)["ability"].to_numpy() == pytest.approx(expected, abs=1e-3)
