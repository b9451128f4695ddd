"""A SQLite store's files: their locks, their modes, their loss, and what erasure leaves in them."""

import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import records

import tempocat
from tempocat import ConfigError, DataError, Operations, SessionManager, StoreError, StoreUnavailableError
from tempocat.bank.files import read_bank
from tempocat.errors.paths import is_database
from tempocat.stores.sqlite import database

SUFFIXES = ("", "-wal", "-shm")
COUNT = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); print(*db.execute(sys.argv[2]).fetchone()); db.close()"


def sessions_seen_by_another_process(path):
    command = [sys.executable, "-S", "-c", COUNT, path, "SELECT count(*) FROM sessions"]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


def modes(path):
    return [stat.S_IMODE(Path(path + suffix).stat().st_mode) for suffix in SUFFIXES]


def replay(path):
    tempocat.replay(records.EXAM, path)


def take_for_a_config(path):
    with pytest.raises(ConfigError, match="SQLite store"):
        SessionManager.open(path)


def take_for_a_table(path):
    with pytest.raises(DataError, match="SQLite store"):
        read_bank(path)


def export_over(path):
    with records.opened(path) as exam, pytest.raises(DataError, match="SQLite store"):
        Operations(exam).export_results(path)


@pytest.mark.parametrize("slip", [replay, take_for_a_config, take_for_a_table, export_over])
def test_naming_the_live_store_in_the_serving_process_keeps_its_locks(tmp_path, slip):
    sqlite_path = tmp_path / "exam.db"
    with records.opened(sqlite_path) as exam:
        records.fill(exam, range(2))
        slip(sqlite_path)
        assert sessions_seen_by_another_process(sqlite_path) == 2
        records.fill(exam, range(2, 5))
        assert sessions_seen_by_another_process(sqlite_path) == 5


def test_a_worker_whose_host_dropped_the_locks_acknowledges_nothing_that_others_cannot_see(sqlite_path):
    with records.opened(sqlite_path) as exam:
        exam.start("ann")
        Path(sqlite_path).read_bytes()
        assert sessions_seen_by_another_process(sqlite_path) == 1
        try:
            exam.start("ben")
        except StoreError as error:
            assert "-wal" in str(error)
        else:  # a recent SQLite keeps its locks
            assert sessions_seen_by_another_process(sqlite_path) == 2


@pytest.mark.parametrize("content", [b"", b"a", b"person,item,correct\n1,a,1\n" * 100])
def test_a_table_is_no_database(tmp_path, content):
    (path := tmp_path / "log #1?.csv").write_bytes(content)
    assert not is_database(path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffixes", [SUFFIXES, [""], ["-wal"], ["-shm"]])
def test_nothing_is_acknowledged_once_a_file_is_deleted_and_a_backup_saves_the_rest(tmp_path, sqlite_path, suffixes):
    with records.opened(sqlite_path) as exam:
        step = records.go_on(exam, "ann", 2)
        for suffix in suffixes:
            Path(sqlite_path + suffix).unlink()
        for call in (lambda: exam.respond(step.session, step.item.id, True, 5.0), exam._store.probe):
            with pytest.raises(StoreError, match="deleted"):
                call()
        Operations(exam).backup(tmp_path / "saved")
    Operations.restore(records.EXAM, tmp_path / "saved", tmp_path / "restored")
    with records.opened(tmp_path / "restored") as exam:
        assert exam.resume(step.session) == step


def test_a_store_that_is_moved_away_and_back_goes_on(tmp_path, sqlite_path):
    with records.opened(sqlite_path) as exam:
        Path(sqlite_path).rename(tmp_path / "away")
        with pytest.raises(StoreError, match="moved"):
            exam.start("ann")
        exam._store.close()  # as before a fork
        with pytest.raises(StoreError, match="moved"):
            exam.start("ann")
        assert not Path(sqlite_path).exists()
        (tmp_path / "away").rename(sqlite_path)
        exam._store.probe()


def test_the_check_for_writing_fails_while_another_holds_the_lock(sqlite_path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.05)
    with records.opened(sqlite_path) as exam, closing(sqlite3.connect(sqlite_path)) as other:
        size = Path(sqlite_path + "-wal").stat().st_size
        exam._store.probe()
        assert Path(sqlite_path + "-wal").stat().st_size > size
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailableError):
            exam._store.probe()


def test_erasure_does_not_succeed_while_the_id_is_in_the_log(sqlite_path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.2)
    with records.opened(sqlite_path) as exam:
        records.go_on(exam, "ann-onymous")
        with closing(sqlite3.connect(sqlite_path)) as reader:
            reader.executescript("BEGIN; SELECT count(*) FROM sessions")
            with pytest.raises(StoreUnavailableError, match="-wal"):
                Operations(exam).erase("ann-onymous")
        Operations(exam).erase("ann-onymous")
        search = subprocess.run(["grep", "-q", "ann-onymous", *(sqlite_path + suffix for suffix in SUFFIXES)])
        assert search.returncode == 1


@pytest.mark.parametrize(("given", "kept"), [(0o644, 0o600), (0o640, 0o600), (0o660, 0o660), (0o664, 0o660)])
def test_only_its_owner_and_a_group_that_may_write_can_read_a_store(sqlite_path, given, kept):
    with records.opened(sqlite_path):
        assert modes(sqlite_path) == [0o600] * 3
        for suffix in SUFFIXES:
            Path(sqlite_path + suffix).chmod(given)
        with records.opened(sqlite_path):
            assert modes(sqlite_path) == [kept] * 3
