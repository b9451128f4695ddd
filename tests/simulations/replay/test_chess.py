import io

import numpy as np
import polars as pl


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
