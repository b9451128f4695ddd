"""What `calibrate` takes, what it refuses, and data at the edges."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cohorts import cohort, estimated

from tempocat import DataError, Item, calibrate, score
from tempocat.bank.calibration.batch.calibrate import MODELS
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.files import read_bank, read_responses
from tempocat.tables import write_table


@pytest.fixture
def made():
    return cohort(300, 8)


@pytest.fixture
def path(made, tmp_path):
    made.frame().write_csv(tmp_path / "responses.csv")
    return tmp_path / "responses.csv"


def test_every_kind_of_source_gives_one_bank(made, tmp_path):
    frame, expected = made.frame(), estimated(calibrate(made.frame(), "srt").items)
    sources = [
        pd.DataFrame(frame.to_dict(as_series=False)),
        frame.sample(fraction=1, shuffle=True, seed=0).sort("item"),
    ]
    for suffix in ("csv", "tsv", "xlsx", "parquet"):
        write_table(frame, tmp_path / f"responses.{suffix}")
        sources.append(tmp_path / f"responses.{suffix}")
    for source in sources:
        np.testing.assert_allclose(estimated(calibrate(source, "srt").items), expected, atol=1e-6)
    matrix = calibrate(made.correct, "srt", seconds=1000 * made.seconds, time_unit="ms", time_limit=30)
    np.testing.assert_allclose(estimated(matrix.items), expected, atol=1e-6)


def test_a_bank_lines_up_with_the_columns_of_its_sparse_matrix():
    made = cohort(1500, 12, 6)
    matrix = np.insert(made.matrix(made.correct), 3, np.nan, axis=1)
    items = calibrate(matrix).items
    assert [item.id for item in items] == [str(number) for number in range(1, 14)]
    assert items[3].status == "pretest"
    by_id = score(calibrate(made.frame(), "2pl").items, made.frame())
    np.testing.assert_allclose(score(items, matrix)["ability"], by_id["ability"], atol=1e-3)


def test_a_given_bank_lends_its_limits_and_attributes_and_not_its_parameters(made):
    bank = [Item(name, 9.0, 9.0, 30.0, attributes={"topic": name}) for name in "hgfedcba"]
    items = calibrate(made.correct, "srt", seconds=made.seconds, bank=bank).items
    assert [(item.id, item.attributes["topic"]) for item in items] == [(name, name) for name in "hgfedcba"]
    np.testing.assert_allclose(estimated(items), estimated(calibrate(made.frame(), "srt").items))


@pytest.mark.parametrize("model", [model for model in MODELS if model not in ("wsrt", "rasch")])
@pytest.mark.parametrize("priors", ["--priors", "--no-priors"])
def test_items_that_everyone_gets_right_or_wrong(cli, made, tmp_path, model, priors):
    made.correct[:, 0], made.correct[:, 1] = True, False
    made.frame().write_csv(tmp_path / "responses.csv")
    cli("calibrate", tmp_path / "responses.csv", "--model", model, priors, "--out", tmp_path / "bank.csv")
    easy, hard, *_ = items = read_bank(tmp_path / "bank.csv")
    assert np.isfinite(estimated(items, "discrimination", "difficulty", "discrimination_se", "difficulty_se")).all()
    assert -15 < easy.difficulty < 0 < hard.difficulty
    assert hard.difficulty < 15 or model == "cisrt"  # whose chance of a right answer falls only as 1/|x|
    assert "everyone gave the same answer" in easy.note
    assert easy.status == hard.status == "pretest"


def test_a_miskeyed_item_is_rejected_aloud(made, caplog):
    made.correct[:, 2] ^= True
    items = calibrate(made.frame()).items
    assert [(item.id, item.note[:15]) for item in items if item.status == "rejected"] == [("2", "likely miskeyed")]
    assert "rejected 1 of 8 items: 2" in caplog.text


def test_a_disconnected_design_is_refused(cli, made, tmp_path):
    made.frame().filter((pl.col("person") < 200) == (pl.col("item") < 5)).write_csv(tmp_path / "responses.csv")
    done = cli("calibrate", tmp_path / "responses.csv", "--out", tmp_path / "bank.csv")
    assert done.returncode == 1
    assert "disconnected: the items fall into 2 groups" in done.stderr
    assert "'5', '6', '7'" in done.stderr
    assert not (tmp_path / "bank.csv").exists()


def test_the_command_takes_anchors_on_the_normal_metric(cli, path, tmp_path):
    (tmp_path / "old.csv").write_text("item,a,b\n0,1,-0.7\n1,0.6,-1.2\n")
    cli("calibrate", path, "--anchors", tmp_path / "old.csv", "--scaling", 1.702, "--out", tmp_path / "new.csv")
    items = read_bank(tmp_path / "new.csv")
    assert len(items) == 8
    np.testing.assert_allclose(estimated(items[:2]), [[1.702, 0.6 * 1.702], [-0.7, -1.2]])


def test_the_command_takes_credits_and_a_non_decision_time(cli, path, tmp_path):
    cli("calibrate", path, "--credits=-2,1", "--non-decision-time", 0.5, "--out", tmp_path / "bank.csv")
    assert {(item.credits, item.non_decision_time) for item in read_bank(tmp_path / "bank.csv")} == {((-2, 1), 0.5)}
    assert "'x' is not a number" in cli("calibrate", path, "--credits", "x").stderr


@pytest.mark.parametrize(
    ("dropped", "options", "message"),
    [
        ([], {"model": "4pl"}, "must be one of auto"),
        ([], {"timeouts": "skip"}, "wrong or zero"),
        ([], {"model": "wsrt"}, "needs credits"),
        ([], {"model": "2pl", "credits": [0, 1]}, "credits belong to"),
        ([], {"credits": [1]}, "credits"),
        ([], {"non_decision_time": 40}, "between 0 and the time limit"),
        ([], {"anchors": [Item("other", 1.0, 0.0)]}, "nothing ties the new items"),
        (["seconds"], {"model": "srt"}, "have no times"),
        (["time_limit"], {"model": "srt"}, "no time limits"),
    ],
)
def test_refusals(made, dropped, options, message):
    with pytest.raises(DataError, match=message):
        calibrate(made.frame().drop(dropped), **options)


def test_one_response_a_person_is_refused():
    with pytest.raises(DataError, match="answers several items"):
        calibrate(cohort(100, 5, 1).frame())


def test_progress_only_rises(made):
    steps = []
    calibrate(made.frame(), progress=lambda done, total: steps.append(done / total))
    assert steps == sorted(steps)
    assert steps[0] < 0.1 < steps[len(steps) // 2] < steps[-1] == 1


@pytest.mark.parametrize(("of_item", "of_responses"), [(30.0, {}), (None, {"time_limit": 30})])
def test_a_timeout_is_an_omission_wherever_the_limit_is_given(of_item, of_responses):
    responses = read_responses([[np.nan], [1], [0]], seconds=[[30], [31], [5]], **of_responses)
    assert ResponseSample.of(responses, [Item("1", time_limit=of_item)], False).skipped.tolist() == [True, True, False]
