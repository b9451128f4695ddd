"""Archiving and erasing, against a twin test on which neither was done."""

import shutil
from pathlib import Path

import pytest
import records
from records import fill, go_on

from tempocat import ArchivedError, Operations, StoreError, UnknownSessionError
from tempocat.engine.operations import Log
from tempocat.engine.session.events import session_id
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS


def still():
    return 1e9


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive.sqlite"


def test_an_archived_test_goes_on_like_one_that_is_not_and_loses_nothing(shared_address, archive, monkeypatch):
    monkeypatch.setattr("tempocat.engine.formats.versions.secrets.token_bytes", bytes)  # so the two get the same nonces
    twin = records.opened(clock=still)
    for first in 0, 10, 20:
        with records.opened(shared_address, clock=still) as exam:
            for each in exam, twin:
                fill(each, range(first, first + 10))
                go_on(each, "slow", 2)
                each.tend()
            assert Operations(exam).archive(archive) == 10
            kept = exam._store.dump()
            assert [len(kept.series[name].entries) for name in (SNAPSHOTS, *CHANGE_LOGS)] == [1] + [0] * 16
            assert sum(len(events) > 16 for events in kept.sessions.values()) == 1
    with records.opened(shared_address, clock=still) as exam:
        assert go_on(exam, "person-3", attempt=2) == go_on(twin, "person-3", attempt=2)
        assert exam.items() == twin.items()
        assert Operations(exam).log.contents()[:3] == twin._store.dump()[:3]


def test_an_archived_attempt_cannot_start_again(store_address, archive):
    with records.opened(store_address) as exam:
        [(session, result)] = fill(exam, [0]).items()
        operations = Operations(exam)
        operations.archive(archive)
        for call in (
            lambda: exam.start("person-0"),
            lambda: exam.result(session),
            lambda: exam.respond(session, "i0", 1),
        ):
            with pytest.raises(ArchivedError, match="next attempt"):
                call()
        assert operations.result(session) == result


def test_recent_sessions_stay(archive):
    now = [0.0]
    exam = records.opened(clock=lambda: now[0])
    fill(exam, range(3))
    now[0] = 100.0
    recent = fill(exam, range(3, 5))
    assert Operations(exam).archive(archive, older_than=50) == 3
    assert {session: exam.result(session) for session in recent} == recent
    assert Operations(exam).archive() == 2


def test_archived_sessions_are_rescored_and_the_archive_can_be_read_alone(archive):
    exam, twin, bad = records.opened(clock=still), records.opened(clock=still), records.first_item()
    fill(exam), fill(twin), twin.tend()
    Operations(exam).archive(archive)
    assert Operations(exam).drop(bad) == Operations(twin).drop(bad) != []
    with Log.open(records.EXAM, archive) as log:
        assert list(log.results()) == list(Operations(twin).log.results())


@pytest.mark.parametrize("step", ["put", "replace", "trim"])
def test_a_run_that_is_cut_off_loses_nothing(archive, monkeypatch, step):
    exam = records.opened()
    results = fill(exam)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(exam._store, step, lambda *_: 1 / 0)
        Operations(exam).archive(archive)
    assert {result.session: result for result in Operations(exam).log.results()} == results
    Operations(exam).archive(archive)
    with Log.open(records.EXAM, archive) as log:
        assert {result.session: result for result in log.results()} == results


def test_a_session_rescored_or_erased_while_it_is_being_archived_stays_so(archive, monkeypatch):
    exam = records.opened()
    fill(exam, range(3))
    replace = exam._store.replace

    def interrupted(replacements):
        monkeypatch.undo()
        Operations(exam).drop(records.first_item())
        exam._store.remove([session_id("person-0", 1)])
        return replace(replacements)

    monkeypatch.setattr(exam._store, "replace", interrupted)
    assert Operations(exam).archive(archive) == 0
    assert Operations(exam).archive(archive) == 2
    with Log.open(records.EXAM, archive) as log:
        assert [result.reason for result in log.results()] == ["dropped"] * 2


def test_a_manager_that_was_catching_up_while_the_log_was_archived_ends_up_right(sqlite_path, archive, monkeypatch):
    with records.opened(sqlite_path) as exam, records.opened(sqlite_path) as behind:
        fill(exam)
        expected, load = exam.items(), behind._store.load

        def late(sessions):
            monkeypatch.undo()
            Operations(exam).archive(archive)
            return load(sessions)

        monkeypatch.setattr(behind._store, "load", late)
        assert behind.items() == expected
        assert archive.exists()


def test_a_missing_old_or_foreign_archive_is_never_passed_over(sqlite_path, archive, tmp_path):
    other = records.opened()
    Operations(other).archive(tmp_path / "foreign")
    with records.opened(sqlite_path) as exam:
        results = fill(exam, range(3))
        Operations(exam).archive(archive)
        shutil.copy(archive, tmp_path / "old")
        results |= fill(exam, range(3, 6))
        Operations(exam).archive()
        moved = archive.rename(tmp_path / "moved")
        for path, message in (None, "not at"), (tmp_path / "old", "old copy"), (tmp_path / "foreign", "not an archive"):
            with pytest.raises(StoreError, match=message):
                Operations(exam, path).export_results(tmp_path / "results.csv")
        for call in lambda: Operations(exam).drop("i0"), lambda: Operations(exam).erase("person-0"):
            with pytest.raises(StoreError, match="not at"):
                call()
        with pytest.raises(StoreError, match="not an archive"):
            Operations(exam, moved).archive(sqlite_path)
        assert exam.item("i0").status == "production" and not (tmp_path / "results.csv").exists()
        Operations(exam, moved).archive(tmp_path / "successor")
        moved.unlink()
        assert {result.session: result for result in Operations(exam).log.results()} == results
    with pytest.raises(StoreError, match="no test can run on its archive"):
        records.opened(tmp_path / "successor")


def test_an_erased_examinee_leaves_no_trace_and_changes_nobody_else(shared_address, archive, tmp_path):
    person = "ann@example.org"
    with records.opened(shared_address) as exam:
        others, operations = fill(exam, range(8)), Operations(exam)
        first = go_on(exam, person).session
        operations.archive(archive)
        go_on(exam, person, attempt=2)
        exam.end(go_on(exam, "witness", 3).session)
        go_on(exam, person, 3, attempt=3)
        before = exam.items()
        assert operations.erase(person) == 3
        assert operations.erase(person) == 0
        held = repr(exam._store.dump()).encode() + b"".join(map(Path.read_bytes, tmp_path.iterdir()))
        assert b"witness" in held and person.encode() not in held and first[:24].encode() not in held
        with pytest.raises(UnknownSessionError):
            exam.result(first)
        after = exam.items()
        assert [item.responses for item in after] == [item.responses for item in before]
    with records.opened(shared_address) as exam:
        assert exam.items() == after
        assert {session: Operations(exam).result(session) for session in others} == others
        assert exam.start(person).answered == 0


def test_a_session_leaves_the_store_only_once_the_archive_has_it(archive, monkeypatch):
    exam = records.opened()
    results = fill(exam, range(3))
    Operations(exam).archive(archive, older_than=1e6)  # so that the next run's first write is of these sessions
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("tempocat.stores.sqlite.store.SqliteStore.keep", lambda *_: 1 / 0)
        Operations(exam).archive(archive)
    assert {session: exam.result(session) for session in results} == results


def test_erasure_finds_a_person_under_another_spelling(archive):
    with records.opened() as exam:
        go_on(exam, "Zo\u00eb Li")
        Operations(exam).archive(archive)
        go_on(exam, "Zo\u00eb Li", attempt=2)
        assert Operations(exam).erase("Zoe\u0308\u00a0Li") == 2
        assert not list(Operations(exam).log.results())
