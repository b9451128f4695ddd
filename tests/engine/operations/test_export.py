import os

import polars as pl
import pytest
import records
from records import fill, go_on

import tempocat
from tempocat import Operations
from tempocat.engine.config.schema import Exam
from tempocat.engine.operations import log
from tempocat.tables import write_table

READERS = {"csv": pl.read_csv, "parquet": pl.read_parquet, "xlsx": pl.read_excel}


@pytest.mark.parametrize("suffix", READERS)
def test_exports_agree_with_results_and_with_scoring_the_file(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "BATCH", 4)
    exam, bad = records.opened(), records.first_item()
    operations, sessions = Operations(exam), list(fill(exam, range(6)))
    operations.archive(tmp_path / "archive")
    sessions += [*fill(exam, range(6, 10))]
    operations.reverse(bad)
    sessions += [go_on(exam, "open", 1).session]
    operations.export_responses(tmp_path / f"responses.{suffix}")
    operations.export_results(tmp_path / f"results.{suffix}")
    responses, results = (READERS[suffix](tmp_path / f"{name}.{suffix}") for name in ("responses", "results"))

    assert (results["session"].to_list(), responses.height) == (sorted(sessions), 71)
    assert responses.filter(pl.col("correct") != pl.col("sent"))["item"].to_list() == [bad] * 10
    rescored = tempocat.score(records.ITEMS, responses.filter(scored=1).select("person", "item", "correct", "seconds"))
    abilities = dict(rescored.select("person", "ability").rows())
    for row in results.iter_rows(named=True):
        result = operations.result(row["session"])
        assert row["ability"] == pytest.approx(abilities[row["person"]], abs=1e-4)
        assert row["score"] == pytest.approx(result.score)
        assert row["first_score"] == (None if row["person"] == "open" else pytest.approx(result.earlier[0].score))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_test_without_sessions_exports_its_header(suffix, tmp_path):
    Operations(records.opened()).export_responses(tmp_path / f"none.{suffix}")
    table = READERS[suffix](tmp_path / f"none.{suffix}")
    assert table.is_empty() and {"person", "item", "correct", "seconds"} < set(table.columns)


def test_a_persons_id_is_no_formula(capsys):
    exam = records.opened()
    go_on(exam, "=1+1")
    Operations(exam).export_results()
    assert ",'=1+1," in capsys.readouterr().out


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    return {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()}


def test_only_their_owner_can_read_exports_and_audits(tmp_path, usual_umask):
    exam, out = records.opened(), tmp_path / "out"
    [session], operations = fill(exam, range(1)), Operations(exam)
    out.mkdir()
    (out / "results.csv").write_text("an earlier export, which anyone could read")
    for suffix in READERS:
        operations.export_responses(out / f"responses.{suffix}")
        operations.export_results(out / f"results.{suffix}")
        operations.export_bank(out / f"bank.{suffix}")
    operations.backup(out / "backup.sqlite")
    audit = tempocat.audit(Exam(exam.config, []), session, store=out / "backup.sqlite")
    for suffix in ("txt", "csv"):
        audit.write(out / f"audit.{suffix}")
    assert len(modes(out)) == 12 and set(modes(out).values()) == {0o600}


def test_a_table_is_private_if_it_names_people_or_replaces_a_private_one(tmp_path, usual_umask):
    (tmp_path / "secret.csv").touch(0o640)
    for name, column in {"scores": "person", "items": "item", "secret": "item"}.items():
        write_table(pl.DataFrame({column: ["x"]}), tmp_path / f"{name}.csv")
    assert modes(tmp_path) == {"scores.csv": 0o600, "items.csv": 0o644, "secret.csv": 0o640}
