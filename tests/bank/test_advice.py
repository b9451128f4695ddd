"""Refusals and warnings name the remedy that fits."""

import numpy as np
import pytest

from tempocat import DataError, Item, calibrate, score


def test_one_more_than_the_options_from_1_may_be_a_code():
    bank = [Item("q", 1.0, model="grm", steps=(-1.5, -0.5, 0.5, 1.5))]
    with pytest.raises(DataError, match="give --missing 6") as refusal:
        score(bank, {"person": list("abcdef"), "q": [1, 2, 3, 4, 5, 6]}, lowest=1)
    assert "--lowest" not in str(refusal.value) and "--missing 0" not in str(refusal.value)


def test_reversed_items_that_all_fall_may_be_recoded_already(caplog):
    generator = np.random.default_rng(0)
    ratings = np.digitize(2 * generator.normal(size=(400, 1)) + generator.logistic(size=(400, 7)), [-2, 0, 2])
    bank = [Item(str(number), reversed=number < 2) for number in range(7)]
    calibrate(np.column_stack([3 - ratings[:, :2], ratings[:, 2:]]), "grm", bank=bank)
    assert "recoded" not in caplog.text
    calibrate(ratings, "grm", bank=bank)
    assert "2 of the 2 reversed items" in caplog.text and "recoded already" in caplog.text


def test_with_nothing_to_score_the_statuses_are_named():
    bank = [Item("a", 1.0, 0.0, status="calibrated"), Item("b"), Item("c"), Item("unanswered", 1.0, 0.0)]
    with pytest.raises(DataError, match=r"2 pretest, 1 calibrated.*set its status in the bank to production"):
        score(bank, {"person": ["p"], "a": [1], "b": [0], "c": [1]})
