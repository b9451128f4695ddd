"""New estimates make no item count that a person has not approved."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cohorts import cohort

from tempocat import Item, calibrate, score
from tempocat.bank.calibration.batch.approval import is_rejected_by_hand
from tempocat.bank.calibration.batch.screening.verdicts import MISKEYED
from tempocat.bank.files import bank_table

ANSWERS = cohort(600, 12, bank=(np.full(12, 1.5), np.linspace(-1, 1, 12))).correct
DOUBT = "needs review: large DIF"


@pytest.mark.parametrize("features", [[], ["half"]])
def test_decisions_outlast_new_estimates(features, caplog):
    bank = [Item(str(number), 9.0, 0.0, attributes={"half": "ab"[number % 2]}) for number in range(12)]
    bank[:6] = [
        replace(bank[0], status="calibrated", note=DOUBT),
        replace(bank[1], status="rejected"),
        replace(bank[2], status="rejected", note=f"{MISKEYED}. The panel agrees"),
        replace(bank[3], status="rejected", note=MISKEYED),
        replace(bank[4], status="pretest"),
        replace(bank[5], status="retired", discrimination=None, difficulty=None),
    ]
    items = bank
    for _ in range(2):
        items = calibrate(ANSWERS, "2pl", bank=bank_table(items), features=features).items
        statuses = ["calibrated", "rejected", "rejected", "calibrated", "calibrated", "retired", *["production"] * 6]
        assert [item.status for item in items] == statuses
        assert [item.note for item in items[:4]] == [DOUBT, "", bank[2].note, ""]
    assert items[0].discrimination == pytest.approx(1.5, abs=0.5)
    np.testing.assert_allclose(score(items, ANSWERS)["ability"], score(items[6:], ANSWERS[:, 6:])["ability"])
    for said in ("stay calibrated (1): 0.", "become calibrated (2): 3, 4.", "by hand, and stay so (2): 1, 2."):
        assert said in caplog.text


def test_a_rejection_in_the_anchors_bank_stays():
    anchors = [Item("1", 1.5, -1.0), Item("2", 1.5, -0.8, status="rejected", note="leaked")]
    items = calibrate(ANSWERS, "2pl", anchors=anchors).items
    assert [item.status for item in items[:3]] == ["production", "rejected", "production"]


def test_field_test_items_wait_under_features_too():
    bank = pl.DataFrame({"item": list("abcdefghijkl"), "status": ["pretest"] + ["scored"] * 11, "half": ["x", "y"] * 6})
    items = calibrate(ANSWERS, "2pl", bank=bank, features=["half"]).items
    assert [item.status for item in items[:2]] == ["calibrated", "production"]


def test_calibration_knows_its_own_rejections():
    answers = cohort(3000, 12).correct
    flat = np.random.default_rng(5).random(3000) < 0.5
    items = calibrate(np.column_stack([answers[:, 1:], 1 - answers[:, 0], answers[:, 3], flat]), "2pl").items[-3:]
    assert {item.status for item in items} == {"rejected"} and not any(map(is_rejected_by_hand, items))


@pytest.mark.parametrize("note", [DOUBT, ""])
def test_the_wait_for_approval_outlasts_a_sample_that_is_too_small_for_the_item(note):
    bank = [Item(str(number), 1.0, 0.0) for number in range(12)]
    bank[0] = replace(bank[0], status="calibrated", note=note)
    few = ANSWERS.astype(float)
    few[10:, 0] = np.nan
    bank = calibrate(few, "2pl", bank=bank_table(bank)).items
    again = calibrate(ANSWERS, "2pl", bank=bank_table(bank)).items[0]
    assert again.status == "calibrated" and again.note.startswith(note or "needs review")
