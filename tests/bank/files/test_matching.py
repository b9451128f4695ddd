"""Responses whose items, people or categories could be taken for others."""

import pytest

from tempocat import score
from tempocat.bank.files import read_responses
from tempocat.errors import DataError

IDS = ["Q1", "Q2", "Q3"]
MOODLE = ["Email address,Q. 1 /1.00,Q. 2 /2.00", "a@example.org,1.00,1.00", "b@example.org,Requires grading,2.00"]


def read(path, **options):
    return read_responses(path, matrix_items=IDS, known_only=True, **options)


def test_an_id_in_another_case_is_matched_or_named(saved, caplog):
    assert read(saved("id,q1,Q2,X1", "a,0,1,1"), other_items="ignore").items == ["Q1", "Q2"]
    long = saved("person,item,correct", "a,q1,1", "a,Q2,0", "a,A,0")
    with pytest.raises(DataError, match="'q1' is not the bank's 'Q1'"):
        read(long)
    read(long, other_items="ignore")
    assert "'q1' is not the bank's 'Q1'" in caplog.text


def test_matching_by_position_against_the_ids_is_refused_or_named(saved, caplog):
    with pytest.raises(DataError, match=r"reads column 'Q3' as item 'Q1'.*Leave the option out"):
        read(saved("id,Q3,Q1,Q2", "a,1,0,0"), match="position")
    assert read(saved("id,Q0,Q1,Q2", "a,1,0,0"), match="position").items == IDS
    assert "reads column 'Q1' as item 'Q2'" in caplog.text


def test_a_bank_in_another_order_only_warns_without_a_header(saved, caplog):
    assert read_responses(saved("1,0,1"), matrix_items=IDS[::-1], header=False).items == IDS[::-1]
    assert "Check that the two are in the same order" in caplog.text


def test_a_key_is_noticed_whatever_the_choices_are_called(saved):
    rows = [f"p{person},Q{item},{item % 2},{person % 2}" for person in range(6) for item in (1, 2)]
    with pytest.raises(DataError, match="--key correct --correct pressed"):
        read(saved("person,item,correct,pressed", *rows))


def test_a_row_of_zeros_does_not_hide_categories_from_one(saved):
    path = saved("id,Q1,Q2,Q3", *(f"p{number},1,2,{1 + number % 4}" for number in range(8)), "absent,0,0,0")
    with pytest.raises(DataError, match="--lowest 1 --missing 0"):
        read(path, usual_categories=5)
    assert read(path, usual_categories=5, lowest=1, missing=[0]).answer[:3].tolist() == [0, 1, 0]
    assert len(read(path, usual_categories=5, lowest=0)) == 27
    with pytest.raises(DataError, match=r"--lowest 1.*--missing 0"):
        read(saved("id,Q1,Q2,Q3", "a,1,2,5", "b,2,0,1", "c,5,5,4"), usual_categories=5)


def test_an_empty_line_among_numbered_people_is_named(saved, caplog):
    read(saved("Q1,Q2,Q3", "1,0,1", "1,1,0", "", ""))
    assert not caplog.text
    assert read(saved("Q1,Q2,Q3", "1,0,1", "", "1,1,0")).persons == ["1", "2"]
    assert "line 3 is empty" in caplog.text


def test_moodle_by_position_and_with_an_unmarked_answer(saved, caplog):
    responses = read_responses(saved(*MOODLE), {"Q2": 3}, matrix_items=IDS[:2], known_only=True, match="position")
    assert (responses.items, responses.answer.tolist()) == (IDS[:2], [1, 1, 2])
    assert "line 3: an answer still requires grading" in caplog.text


def test_a_banks_options_are_keywords_of_score():
    responses = {"person": ["a"], "Q1": [2]}
    named = score({"item": ["Q1"], "a": [1], "xsi": [0.5]}, responses, scaling=2, bank_column=["b=xsi"], lowest=1)
    assert named.equals(score({"item": ["Q1"], "a": [2], "b": [0.5]}, responses, lowest=1))


@pytest.mark.parametrize("pattern", ["iraw.{}", "2024 Q{} /1.00"])
def test_matching_by_position_refuses_a_list_that_was_sorted_as_text(pattern, saved, caplog):
    def matched(columns, ids):
        path = saved(",".join(["person", *map(pattern.format, columns)]), "a" + ",1" * 12)
        return read_responses(path, matrix_items=[f"i{number}" for number in ids], match="position").items

    numbers = list(range(1, 13))
    as_text = sorted(numbers, key=str)
    with_a_gap = sorted([*range(1, 12), 13], key=str)
    with pytest.raises(DataError, match="as item 'i2', since the columns have been sorted as text"):
        matched(as_text, numbers)
    with pytest.raises(DataError, match="as item 'i10', since the bank's items have been sorted as text"):
        matched(numbers, as_text)
    for columns, ids in (
        (as_text, range(12)),
        (as_text, range(1001, 1013)),
        (range(12), as_text),
        (with_a_gap, range(101, 113)),
    ):
        with pytest.raises(DataError, match="sorted as text"):
            matched(columns, ids)
    assert matched(numbers, sorted(range(5, 120, 10), key=str))[0] == "i105"  # a bank's own ids, in any order
    assert matched(as_text, as_text)[1] == "i10" and matched(numbers, range(101, 113))[1] == "i102"
    assert not caplog.text
    for ids in (numbers[::-1], [*numbers[-2::-1], 99]):
        with pytest.raises(DataError, match=r"seems to be item 'i1'. Put the bank's rows in the order of the columns"):
            matched(numbers, ids)


@pytest.mark.parametrize("spelling", ["{:.18e}", "{:.2E}", "{:+d}"])
def test_a_column_of_scores_is_no_remark_however_its_numbers_are_spelt(spelling, saved):
    rows = [f"{person},{spelling.format(score)},1" for person, score in (("a", 1), ("b", 0))]
    responses = read_responses(saved("person,Q1,Q2", *rows))
    assert responses.items == ["Q1", "Q2"] and responses.answer.tolist() == [1, 1, 0, 1]


def test_matching_by_position_refuses_sections_that_were_sorted_as_text():
    names = [f"{section}{number}" for section in "AB" for number in range(1, 12)]
    ids = [f"item {name.lower()}" for name in names]
    table = {name: [1] for name in sorted(names)}
    with pytest.raises(DataError, match="column 'A10' as item 'item a2'"):
        read_responses(table, matrix_items=ids, match="position")
    assert read_responses(table, matrix_items=sorted(ids), match="position").items[1] == "item a10"


def test_a_bank_sorted_as_text_is_refused_for_a_file_without_a_header(tmp_path):
    (tmp_path / "scores.csv").write_text("1,0," * 5 + "1,0\n")
    with pytest.raises(DataError, match="sorted as text"):
        read_responses(tmp_path / "scores.csv", matrix_items=sorted(f"i{n}" for n in range(1, 13)), header=False)


@pytest.mark.parametrize(
    ("heading", "ids"), [("F. {}", ["i3", "i1", "i4", "i2"]), ("Q{}", ["alg3", "geo1", "num4", "alg2"])]
)
def test_question_numbers_are_not_taken_for_the_numbers_in_ids(heading, ids):
    table = {heading.format(number): [1] for number in range(1, 5)}
    assert read_responses(table, matrix_items=ids, match="position").items == ids
