"""In a file, leaving a test early or leaving items out wins no pass."""

import numpy as np
import polars as pl
import pytest

import tempocat
from tempocat import DataError

LENGTH = 60
DIFFICULTIES = np.linspace(-1.5, 1.5, LENGTH)[np.arange(LENGTH) * 7 % LENGTH]


@pytest.fixture(params=[1, 2], ids=["one scale", "two scales"])
def config(request, tmp_path):
    """A fixed form, whose last item is field-tested."""
    items = {"item": [f"q{number}" for number in range(LENGTH)], "discrimination": 1.0, "difficulty": DIFFICULTIES}
    items["status"] = ["production"] * (LENGTH - 1) + ["calibrated"]
    items |= {"scale": ["a", "b"] * (LENGTH // 2)} if request.param == 2 else {}
    pl.DataFrame(items).write_csv(tmp_path / "bank.csv")
    scales = "[scales]\ncorrelations = 0.8\n" * (request.param == 2)
    (tmp_path / "exam.toml").write_text(f'bank = "bank.csv"\n[stop]\nmax_items = 70\ncut_scores = [0.0]\n{scales}')
    return tmp_path / "exam.toml"


def answers(ability, people=4000):
    return 1.0 * (np.random.default_rng(0).logistic(size=(people, LENGTH)) < ability - DIFFICULTIES)


@pytest.mark.parametrize("reached", [5, 12, 30, 55])
def test_leaving_early_raises_no_chance_of_passing(config, reached, caplog):
    scores = answers(-0.5)
    whole = tempocat.score(config, scores)
    assert "whole test" not in caplog.text and "cut_short" not in whole["validity"]
    scores[1:, reached:] = np.nan
    left = tempocat.score(config, scores)
    assert left["passed"].fill_null(0).mean() < whole["passed"].mean() + 0.02
    assert "fewer than the 59 answers of a whole test" in caplog.text


def test_someone_clearly_above_the_cut_passes_without_finishing(config):
    scores = answers(2.0, 200)
    scores[1:, 40:] = np.nan
    assert tempocat.score(config, scores)["passed"].mean() > 0.95


@pytest.mark.parametrize("as_table", [False, True])
def test_blanks_can_count_as_wrong(config, as_table):
    scores = answers(0.0, 50)
    scores[-1] = np.nan
    blanked = np.where((scores == 0) & (np.arange(LENGTH) % 2 == 1), np.nan, scores)
    if as_table:
        blanked = pl.DataFrame(blanked, [f"q{number}" for number in range(LENGTH)], nan_to_null=True)
    found, expected = tempocat.score(config, blanked, blanks="wrong"), tempocat.score(config, scores)
    assert found["score"].to_list() == pytest.approx(expected["score"].to_list())
    assert found["score"][-1] is None


def test_blanks_of_field_test_items_stay_not_given():
    scores = answers(np.random.default_rng(1).normal(size=(500, 1)), 500)[:, :20]
    scores[::2, -1] = scores[:10, 0] = np.nan
    listed = pl.DataFrame({"item": [f"q{number}" for number in range(20)], "status": ["scored"] * 19 + ["pretest"]})
    table = tempocat.calibrate(scores, "2pl", bank=listed, blanks="wrong").table()
    assert table["responses"].to_list() == [500] * 19 + [250]


def test_a_long_table_has_no_blanks_to_fill(config):
    with pytest.raises(DataError, match="a row for each response"):
        tempocat.score(config, pl.DataFrame({"person": ["a"], "item": ["q1"], "correct": [1]}), blanks="wrong")
