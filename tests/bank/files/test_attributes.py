"""Item attributes out of a long table of responses."""

import polars as pl
import pytest

from tempocat.bank.files.responses.attributes import read_attributes
from tempocat.errors import DataError

LONG = pl.DataFrame(
    {
        "person": ["ann", "ann", "bo", "bo"],
        "item_id": ["007", "8", "007", "8"],
        "item": [1, 1, 1, 1],
        "Topic": [None, "shape", "number", "shape"],
        "correct": [1, 0, 1, 1],
    }
)


def test_columns_are_copied_as_text_and_may_be_renamed():
    found = read_attributes(LONG, ["topic", "family=item"], {"item": "item_id"})
    assert found == {"007": {"topic": "number", "family": "1"}, "8": {"topic": "shape", "family": "1"}}


@pytest.mark.parametrize(
    ("wanted", "options", "message"),
    [
        ("person", {"item": "item_id"}, "row 3, column 'person': 'bo' is no attribute of item '007'"),
        ("item", {"item": "item_id"}, "as in family=item"),
        ("steps=topic", {"item": "item_id"}, "attribute called 'steps'"),
        ("level", {"item": "item_id"}, "no 'level' column"),
        ("topic", {}, "with 2 and 1 different values"),
        ("topic", {"layout": "wide", "ignore": ["item", "item_id"]}, "a row for each person"),
    ],
)
def test_what_is_no_attribute_is_refused(wanted, options, message):
    with pytest.raises(DataError, match=message):
        read_attributes(LONG, [wanted], options)
