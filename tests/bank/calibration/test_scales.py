"""Calibration of a bank with several scales, and the correlations between them."""

import numpy as np
import polars as pl
import pytest
from ratings import rating_bank, ratings
from typer.testing import CliRunner

from tempocat import DataError, Item, calibrate
from tempocat.bank.files import read_bank
from tempocat.cli import app

TRUTH = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]])
BANK = [Item(f"{scale}{number}", attributes={"scale": scale}) for scale in "xyz" for number in range(4)]


def answers(persons):
    generator = np.random.default_rng(0)
    abilities = generator.multivariate_normal(np.zeros(3), TRUTH, persons).T
    return np.hstack([ratings("grm", rating_bank(generator, [2, 4, 5, 5]), each, generator) for each in abilities])


def test_correlations_are_those_of_the_true_abilities_however_short_the_scales():
    given = answers(4000)
    given[:500, :4] = given[700:900, 4:8] = np.nan
    found = calibrate(given, "grm", bank=BANK)
    assert found.correlations.columns == ["scale", "x", "y", "z"]
    np.testing.assert_allclose(found.correlations.drop("scale"), TRUTH, atol=0.05)
    alone = calibrate(given[:, 8:], "grm")
    np.testing.assert_allclose([i.difficulty for i in found.items[8:]], [i.difficulty for i in alone.items], atol=1e-6)


def test_scales_that_nobody_answered_together_are_uncorrelated_and_the_table_stays_valid(caplog):
    given = answers(1000)
    given[:500, :4] = given[500:, 8:] = np.nan
    matrix = calibrate(given, "grm", bank=BANK).correlations.drop("scale").to_numpy()
    assert matrix[0, 2] == 0 and np.linalg.eigvalsh(matrix)[0] > 0
    assert "both x and z" in caplog.text


def test_an_item_without_a_scale_is_refused():
    with pytest.raises(DataError, match="item 'new' has no scale"):
        calibrate(answers(100), "grm", bank=[*BANK[:-1], Item("new")])


def test_the_command_matches_mirts_correlations_on_bfi(shared, tmp_path):
    data = shared / "data/bfi"
    outputs = [f"--{name}={tmp_path / file}" for name, file in (("out", "b.csv"), ("correlations", "c.csv"))]
    arguments = [str(data / "responses.csv"), "--bank", str(data / "items.csv"), "--lowest=1", "--model=grm"]
    ran = CliRunner().invoke(app, ["calibrate", *arguments, *outputs, f"--report={tmp_path / 'r.html'}"])
    assert ran.exit_code == 0, ran.output
    matrix = pl.read_csv(tmp_path / "c.csv").drop("scale").to_numpy()
    np.testing.assert_allclose(matrix[[0, 0, 1], [1, 2, 2]], [0.375, 0.697, 0.359], atol=0.03)
    items = read_bank(tmp_path / "b.csv")
    assert sum(item.reversed for item in items) == 7 and {item.status for item in items} == {"production"}
    joint = pl.read_csv(shared / "reference/bfi_three_scales.csv")
    np.testing.assert_allclose([item.discrimination for item in items[:15]], joint["discrimination"], rtol=0.2)
    assert "openness: Observed against expected" in (tmp_path / "r.html").read_text()
