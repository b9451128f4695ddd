"""The commands that work on a live test."""

import polars as pl
import pytest
import records

from tempocat import SessionManager
from tempocat.bank.files import bank_table, read_bank
from tempocat.tables import write_table


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(bank_table(records.EXAM.items), "items.csv")
    (tmp_path / "exam.toml").write_text('bank = "items.csv"\n[stop]\nmax_items = 6\n[pretest]\nper_session = 1')
    return "exam.toml"


def table(done):
    assert done.returncode == 0, done.stderr
    return pl.read_csv(done.stdout.encode())


@pytest.mark.parametrize("line", ["bank export {}", "bank drop {} i0", "export results {}", "store backup {} copy"])
def test_no_store_is_created_by_accident(cli, config, tmp_path, line):
    done = cli(*line.format(config).split())
    assert done.returncode == 1 and "no store at exam.sqlite" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["exam.toml", "items.csv"]


def test_the_bank_changes_by_commands_and_by_files_only_when_they_are_published(cli, config, tmp_path):
    cli("bank", "publish", config)
    write_table(bank_table(records.EXAM.items[1:]), "items.csv")
    (tmp_path / "more.csv").write_text("item,discrimination,difficulty,status\n007,1,0,calibrated\n008,,,\n")
    for line in (
        "add {} more.csv",
        "approve {} 007",
        "reject {} 008",
        "retire {} i1 i2",
        "withdraw {} i3 --reason leaked",
    ):
        done = cli("bank", *line.format(config).split())
        assert done.returncode == 0 and "The store is exam.sqlite" in done.stderr
    assert "has not been calibrated" in cli("bank", "approve", config, "new").stderr
    cli("bank", "export", config, "--out", "now.csv")
    now = {item.id: item for item in read_bank("now.csv")}
    statuses = [now[name].status for name in ("i0", "007", "008", "i1", "i2", "i3")]
    assert statuses == ["production", "production", "rejected", "retired", "retired", "retired"]
    assert now["i3"].note == "leaked" and now["i0"] == records.ITEMS[0]
    cli("bank", "publish", config)
    assert table(cli("bank", "export", config)).filter(item="i0")["status"].item() == "retired"


def test_from_a_miskeyed_item_to_another_store(cli, config):
    bad = records.first_item()
    with SessionManager.open(config) as exam:
        records.fill(exam, range(8), miskeyed=bad)
    assert "Archived 8" in cli("store", "archive", config, "old.sqlite").stderr
    before = table(cli("bank", "touched", config, bad))
    assert 0 < table(cli("bank", "rekey", config, bad, "A", "--force")).height <= before.height == 8
    for command in "drop", "reverse", "undo":
        assert table(cli("bank", command, config, bad)).height == 8
    assert table(cli("rescore", config, "--everyone")).is_empty()
    assert "Erased 1" in cli("store", "erase", config, "person-0").stderr
    assert "Nothing was erased" in cli("store", "erase", config, "person-0").stderr
    results = table(cli("export", "results", config))
    assert results["score"].equals(before.filter(pl.col("person") != "person-0")["score"])
    cli("store", "backup", config, "backup")
    cli("store", "restore", config, "backup", "--store", "restored.sqlite", "--archive", "restored-old.sqlite")
    cli("store", "move", config, "--store", "restored.sqlite", "--to", "moved.sqlite")
    assert table(cli("export", "results", config, "--store", "moved.sqlite")).equals(results)
    assert table(cli("export", "responses", config, "--store", "backup")).height == 7 * 7
