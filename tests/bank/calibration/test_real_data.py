"""`tempocat calibrate` on real responses, against reference values and criteria that it never sees."""

import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tempocat import calibrate


@pytest.fixture
def calibrated(cli):
    def run(*arguments):
        done = cli("calibrate", *arguments)
        assert done.returncode == 0, done.stderr
        return pl.read_csv(io.StringIO(done.stdout), schema_overrides={"item": pl.String})

    return run


@pytest.fixture
def validity(cli, shared, tmp_path):
    """The correlation of scores with a criterion, and what `calibrate` said."""

    def run(sample, scored, criterion, *options):
        said = cli("calibrate", shared / "data" / sample / "responses.csv", "--out", tmp_path / "bank.csv", *options)
        scores = cli("score", tmp_path / "bank.csv", shared / "data" / scored / "responses.csv").stdout
        both = pl.read_csv(io.StringIO(scores)).join(pl.read_csv(shared / "data" / scored / "persons.csv"), "person")
        return both.drop_nulls(criterion).select(pl.corr("ability", criterion)).item(), said.stderr

    return run


@pytest.mark.parametrize(("model", "prefix", "best"), [("srt-common", "common", -4069.774), ("srt", "free", -3821.850)])
def test_without_priors_it_is_plain_marginal_maximum_likelihood(calibrated, shared, model, prefix, best):
    path, reference = shared / "data/chess/responses.csv", pl.read_csv(shared / "reference/chess_mml.csv")
    bank = calibrated(path, "--model", model, "--no-priors", "--timeouts", "zero")
    assert bank["item"].to_list() == reference["item"].to_list()
    np.testing.assert_allclose(bank["discrimination"], reference[f"{prefix}_discrimination"], atol=1e-3)
    np.testing.assert_allclose(
        -bank["discrimination"] * bank["difficulty"], reference[f"{prefix}_intercept"], atol=1e-3
    )
    assert calibrate(path, model, priors=False, timeouts="zero").log_likelihood == pytest.approx(best, abs=1e-3)


def test_auto_predicts_elo_as_well_as_accuracy_does(validity):
    correlation, said = validity("chess", "chess", "elo_z")
    assert correlation >= 0.77 > validity("chess", "chess", "elo_z", "--model", "srt")[0]
    assert "Model: srt-time" in said
    assert "Times do not follow plain SRT" in said


def test_auto_gives_up_nothing_on_new_people(validity):
    data = "mars_calibration", "mars_shortform", "raven_correct"
    assert validity(*data)[0] >= validity(*data, "--model", "2pl")[0] - 0.01 > validity(*data, "--model", "srt")[0]


def test_the_wide_chess_file_gives_the_same_bank_once_its_codes_are_named(cli, calibrated, shared):
    wide = shared / "data/chess/wide_original.csv"
    refused = cli("calibrate", wide, "--time-limit", 30)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "--missing" in refused.stderr
    bank = calibrated(wide, "--time-limit", 30, "--missing", 9)
    assert_frame_equal(bank, calibrated(shared / "data/chess/responses.csv"), abs_tol=1e-6)


def test_the_original_mars_file_gives_the_same_bank(cli, calibrated, shared):
    folder = shared / "data/mars_calibration"
    assert "--item" in cli("calibrate", folder / "long_original.csv").stderr
    original = calibrated(folder / "long_original.csv", "--item", "item_id", "--time-limit", 30, "--model", "srt")
    tidy = calibrated(folder / "responses.csv", "--model", "srt")
    assert_frame_equal(original.with_columns(item="c" + pl.col("item")).sort("item"), tidy.sort("item"), abs_tol=1e-6)


def test_untimed_items_with_seeded_pretests_get_the_2pl(cli, shared):
    path = shared / "data/credential/wide_original.csv"
    done, scores = cli("calibrate", path), pl.read_csv(path, infer_schema_length=None)
    bank = pl.read_csv(io.StringIO(done.stdout))
    assert "Model: 2pl" in done.stderr
    assert "no time limits" in done.stderr
    assert bank["responses"].to_list() == [scores[item].count() for item in bank["item"]]
    nodes, weights = np.polynomial.hermite_e.hermegauss(31)
    logits = bank["discrimination"].to_numpy() * (nodes[:, None] - bank["difficulty"].to_numpy())
    implied = weights @ (1 / (1 + np.exp(-logits))) / weights.sum()
    np.testing.assert_allclose(implied[:170], [scores[item].mean() for item in bank["item"][:170]], atol=0.01)
