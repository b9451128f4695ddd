"""docs/exam.md, followed on the real responses that it speaks of."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl

PAGE = (Path(__file__).parents[2] / "docs/exam.md").read_text("utf-8")


def test_from_the_raw_file_to_the_boards_report(shared, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source, name in {"wide_original": "responses", "items": "items", "persons": "persons"}.items():
        shutil.copy(shared / f"data/credential/{source}.csv", f"{name}.csv")
    Path("exam.toml").write_text(re.search(r'title="exam.toml"\n(.*?)```', PAGE, re.DOTALL)[1], "utf-8")
    for line in "".join(re.findall(r"```sh run\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        done = cli(*shlex.split(line)[1:])
        assert done.returncode == 0, done.stderr

    production = (pl.read_csv("bank.csv")["status"] == "production").to_numpy()
    assert (production[:170].sum(), production[170:].sum()) == (157, 0)
    right = pl.read_csv("responses.csv").select(f"iraw.{n + 1}" for n in np.flatnonzero(production)).to_numpy()
    alpha = 157 / 156 * (1 - right.var(axis=0).sum() / right.sum(axis=1).var())
    board, scores = Path("board.html").read_text("utf-8"), pl.read_csv("scores.csv")
    assert abs(float(re.search(r"Reliability is (0\.\d+)", board)[1]) - alpha) < 0.02
    assert f"and {scores['passed'].mean():.0%} passed" in board and f"{scores['passed'].mean():.0%} pass," in PAGE
    assert f"Your score is {scores.filter(person=17)['score'][0]:.0f}," in Path("candidate-17.html").read_text("utf-8")
