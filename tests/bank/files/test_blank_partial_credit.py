"""Bank rows for partial-credit items that have no parameters yet."""

import pytest

from tempocat import DataError, Item
from tempocat.bank.files import bank_table, read_bank

HEADER = "item,discrimination,steps,model,categories\nold,1.5,[-1 0 1],grm,4\n"


def read(tmp_path, text):
    (tmp_path / "bank.csv").write_text(text)
    return read_bank(tmp_path / "bank.csv")


@pytest.mark.parametrize(("named", "model"), [("grm", "grm"), ("gpcm", "gpcm"), ("pcm", "pcm"), ("", "grm")])
def test_a_blank_row_keeps_its_model_and_categories_or_takes_the_banks_model(tmp_path, named, model):
    items = read(tmp_path, f"{HEADER}new,,,{named},5\n")
    assert (items[1].model, items[1].categories, items[1].status, items[1].attributes) == (model, 5, "pretest", {})
    assert read_bank(bank_table(items)) == items


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("new,,,grm,", "needs categories"),
        ("new,,,2pl,5", "right or wrong"),
        ("new,,,grm,4.5", "whole number"),
        ("new,,,grm,1", "2 or more"),
        ("new,,,grm,13", "limit is 12"),
        ("new,1.0,[-1 1],grm,5", "number of steps"),
    ],
)
def test_impossible_categories_are_refused_by_line(tmp_path, row, cause):
    with pytest.raises(DataError, match=f"line 3.*{cause}"):
        read(tmp_path, f"{HEADER}{row}\n")


def test_a_column_of_words_called_categories_is_an_attribute(tmp_path):
    assert read(tmp_path, "item,a,b,categories\nx,1,0,math\n")[0].attributes == {"categories": "math"}


def test_a_calibrated_pcm_item_is_a_gpcm_item():
    assert Item("x", 1.0, steps=(-1, 1), model="pcm") == Item("x", 1.0, steps=(-1, 1), model="gpcm")
