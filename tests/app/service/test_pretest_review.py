"""An item that its pretest leaves undecided is shown to an operator, who can approve it."""

import numpy as np
import polars as pl
import pytest
from exams import bank, by_id, take
from field_tests import true_item
from hosting import hosted

from tempocat import SessionManager
from tempocat.engine.config.schema import read_exam


@pytest.fixture
def config(tmp_path):
    """A test whose item `new` has reached the cap."""
    known, generator, path = bank(20, limit=None), np.random.default_rng(0), tmp_path / "exam.toml"
    rows = "".join(f"{item.id},{item.discrimination},{item.difficulty}\n" for item in known)
    (tmp_path / "items.csv").write_text(f"item,discrimination,difficulty\n{rows}new,,\n")
    path.write_text('bank = "items.csv"\n[stop]\nmax_items = 4\n[pretest]\nmax_responses = 20\n')
    with SessionManager.open(path, background=False) as manager:
        for person in range(25):
            take(manager, str(person), generator.normal(), by_id([*known, true_item("new", 1.5, 0.0)]), generator)
        manager.tend()
    return path


def test_by_the_commands(config, cli):
    def exported():
        return pl.read_csv(cli("bank", "export", config).stdout.encode()).row(-1, named=True)

    waiting = exported()
    assert (waiting["status"], waiting["note"][:12]) == ("calibrated", "needs review")
    assert cli("bank", "approve", config, "new").returncode == 0
    assert (exported()["status"], exported()["difficulty"]) == ("production", waiting["difficulty"])


def test_over_http(config):
    test = read_exam(config)
    settings = test.config.model_dump(include={"name", "stop", "pretest"})
    with hosted(test.items, config.with_suffix(".sqlite"), **settings) as service:
        [waiting] = service.admin.get("/overview").raise_for_status().json()["pretests"]
        assert (waiting["status"], waiting["note"][:12]) == ("calibrated", "needs review")
        [approved] = service.admin.post("/bank/approve", json={"items": ["new"]}).json()
    assert (approved["status"], approved["difficulty"]) == ("production", waiting["difficulty"])
