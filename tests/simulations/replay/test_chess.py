import io

import numpy as np
import polars as pl
import pytest
from scipy import stats

import tempocat

NAMES = "responses", "persons"


def config(folder, bank, more=""):
    (folder / "chess.toml").write_text(
        f'bank = "{bank.as_posix()}"\nstop.max_items = 40\ntime.weight = "fixed"\n{more}'
    )
    return folder / "chess.toml"


def test_chess_through_redis_gives_the_reference_scores(cli, shared, tmp_path, real_redis, redis_url):
    exam = config(tmp_path, shared / "reference/chess_bank.csv")
    run = cli("replay", exam, shared / "data/chess/responses.csv", "--store", redis_url)
    assert run.returncode == 0, run.stderr
    scores, expected = pl.read_csv(io.StringIO(run.stdout)), pl.read_csv(shared / "reference/chess_scores.csv")
    assert scores.columns == ["person", "ability", "standard_error", "score", "validity", "items"]
    assert scores["person"].equals(expected["person"])
    assert (scores["items"] == 40).all()
    for column in ("ability", "standard_error"):
        np.testing.assert_allclose(scores[column], expected[column], atol=1e-4, rtol=0)


def test_blanked_items_are_calibrated_and_the_store_keeps_them(cli, shared, tmp_path, redis_url):
    batch = pl.read_csv(shared / "reference/chess_bank.csv")
    blank = pl.int_range(pl.len()) % 4 == 3
    batch.with_columns(pl.when(~blank).then(pl.col("discrimination", "difficulty"))).write_csv(tmp_path / "bank.csv")
    exam = config(tmp_path, tmp_path / "bank.csv", 'time.timeouts = "zero"\npretest.per_session = 10')
    assert cli("replay", exam, shared / "data/chess/responses.csv", "--store", redis_url).returncode == 0
    learnt = pl.read_csv(io.StringIO(cli("bank", "export", exam, "--store", redis_url).stdout))
    assert learnt.filter(~blank)["difficulty"].equals(batch.filter(~blank)["difficulty"])
    learnt, free = learnt.filter(blank), pl.read_csv(shared / "reference/chess_mml.csv").filter(blank)
    expected = free["free_discrimination"], -free["free_intercept"] / free["free_discrimination"]
    for name, values in zip(("discrimination", "difficulty"), expected, strict=True):
        assert ((learnt[name] - values).abs() < 3 * learnt[f"{name}_se"]).all()


def test_agreement_with_elo_ends_at_that_of_batch_scores(cli, shared, tmp_path):
    bank, log, persons = shared / "reference/chess_bank.csv", *(shared / f"data/chess/{name}.csv" for name in NAMES)
    run = cli("replay", config(tmp_path, bank), log, "--criterion", persons, "--out", tmp_path / "out")
    assert (run.returncode, run.stdout) == (0, "")
    agreement, elo = pl.read_csv(tmp_path / "out/agreement.csv"), pl.read_csv(persons).drop_nulls()
    assert agreement["items"].to_list() == [*range(1, 41)] * 2
    without = tempocat.score(bank, log, accuracy_only=True).cast({"person": pl.Int64})
    for scoring, scores in ("with time", pl.read_csv(shared / "reference/chess_scores.csv")), ("without time", without):
        expected = stats.pearsonr(*scores.join(elo, "person").select("ability", "elo_z"))
        found = agreement.filter(scoring=scoring, items=40).select("correlation", "ci_low", "ci_high").row(0)
        assert found == pytest.approx((expected.statistic, *expected.confidence_interval()), abs=1e-5)
    assert "Agreement with elo_z" in (tmp_path / "out/report.html").read_text("utf-8")
