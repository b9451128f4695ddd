"""docs/questionnaire.md, followed on the real responses that it speaks of."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl

from tempocat import SessionManager

PAGE = (Path(__file__).parents[2] / "docs/questionnaire.md").read_text("utf-8")


def test_from_the_raw_file_to_a_running_questionnaire(shared, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shared / "data/promis_anxiety/responses.csv", "responses.csv")
    header, row = re.search(r"```csv\n(.+)\n(.+)", PAGE).groups()
    Path("questions.csv").write_text("\n".join([header, *(row.replace("R1", f"R{n}") for n in range(1, 30))]))
    for name, text in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', PAGE, re.DOTALL):
        Path(name).write_text(text, "utf-8")
    for line in "".join(re.findall(r"```sh run\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        done = cli(*shlex.split(line)[1:])
        assert done.returncode == 0, done.stderr

    assert pl.read_csv("items.csv").select("model", "status").rows() == [("grm", "production")] * 29
    scores = pl.read_csv("scores.csv")["score"]
    assert abs(scores.mean() - 50) < 0.5
    assert np.corrcoef(scores, pl.read_csv("replay/scores.csv")["score"])[0, 1] > 0.95
    with SessionManager.open("anxiety.toml") as questionnaire:
        step = questionnaire.start("ada")
        while step.item:
            step = questionnaire.respond(step.session, step.item.id, 2)
        assert sum(response.item in ("N1", "N2") for response in questionnaire.result(step.session).responses) == 1
