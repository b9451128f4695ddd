"""Items as users build them in Python."""

from dataclasses import replace

import numpy as np
import pytest
from exams import opened

from tempocat import DataError, Item
from tempocat.bank.files import bank_table, read_bank


@pytest.mark.parametrize("steps", [[-1, 2], np.array([-1.0, 2.0])])
def test_steps_may_be_any_sequence(steps):
    assert Item("essay", 1.0, steps=steps) == Item("essay", 1.0, 0.5, steps=(-1.0, 2.0))


def test_a_number_is_the_same_attribute_as_its_text():
    items = [Item(f"i{n}", 1.0, n / 10, attributes={"level": n % 2, "author": None}) for n in range(8)]
    assert read_bank(bank_table(items)) == items
    with opened(items, stop={"max_items": 2}, content={"shares": {"level": {"0": 100}}}) as exam:
        assert exam.item(exam.start("ann").item.id).attributes == {"level": "0"}


@pytest.mark.parametrize(
    "fields", [{"difficulty": "0.5"}, {"guessing": None}, {"steps": "12"}, {"credits": 1}, {"attributes": ["algebra"]}]
)
def test_a_field_of_the_wrong_type_names_the_item(fields):
    with pytest.raises(DataError, match="item 'q'"):
        Item("q", **{"discrimination": 1.0, "difficulty": 0.0} | fields)


def test_a_reason_that_is_not_text_changes_nothing():
    with opened([Item("a", 1.0, 0.0), Item("b", 1.0, 0.0)]) as exam:
        for change in (exam.retire, exam.withdraw):
            with pytest.raises(DataError, match="must be text"):
                change("a", reason=None)
        assert exam.item("a").status == "production"


def test_the_limit_itself_is_a_timeout():
    item = Item("q", time_limit=30)
    assert [item.is_timeout(seconds) for seconds in (None, 29.999, 30)] == [False, False, True]
    assert not Item("q").is_timeout(1e9)


def test_categories_must_agree_with_the_steps_that_are_given_with_them():
    for fields in ({"steps": (0, 1)}, {"difficulty": 0.0, "time_limit": 30, "credits": (0, 1, 2)}):
        assert Item("q", 1.0, **fields, categories=3).categories == 3
        with pytest.raises(DataError, match=r"categories is 5, but its \w+ make 3"):
            Item("q", 1.0, **fields, categories=5)
    graded = replace(Item("q", 1.0, 0.0), model="grm", steps=(0, 1))
    assert (graded.categories, replace(graded, steps=(0, 1, 2)).categories) == (3, 4)
