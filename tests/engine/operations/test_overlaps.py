"""Operations that overlap lose nothing, and leave nothing that was erased."""

import pytest
import records

import tempocat
from tempocat import Operations, StoreError
from tempocat.engine.operations import archiving, backup


def archive_more(exam):
    records.fill(exam, range(6, 9))
    Operations(exam).archive()


def correct(exam):
    Operations(exam).reverse(records.first_item())


def erase(exam):
    Operations(exam).erase("person-0")


@pytest.mark.parametrize("meanwhile", [archive_more, correct, erase])
def test_a_backup_is_of_one_moment(shared_address, tmp_path, monkeypatch, meanwhile):
    with records.opened(shared_address) as exam:
        results = records.fill(exam, range(3))
        Operations(exam).archive(tmp_path / "archive")
        results |= records.fill(exam, range(3, 6))
        dump = backup.copy_of

        def overlapped(store):
            contents = dump(store)
            meanwhile(exam)
            return contents

        monkeypatch.setattr(backup, "copy_of", overlapped)
        Operations(exam).backup(tmp_path / "backup")
    if meanwhile is erase:
        del results[next(iter(results))]

    Operations.restore(records.EXAM, tmp_path / "backup", tmp_path / "copy", tmp_path / "copy-archive")
    with records.opened(tmp_path / "copy") as exam:
        operations = Operations(exam)
        assert {result.session: result for result in operations.log.results()} == results
        assert {change.session for change in operations.drop(records.first_item())} == set(results)
        operations.archive()
        if meanwhile is not erase:
            assert "replays exactly" in " ".join(tempocat.replay(records.EXAM, tmp_path / "copy").findings)


def once_before(monkeypatch, owner, name, meanwhile):
    original = getattr(owner, name)

    def overlapped(*arguments):
        monkeypatch.setattr(owner, name, original)
        meanwhile()
        return original(*arguments)

    monkeypatch.setattr(owner, name, overlapped)


@pytest.mark.parametrize("moment", ["_move", "catch_up"])
def test_archiving_while_another_archive_takes_over_loses_no_session(shared_address, tmp_path, monkeypatch, moment):
    with records.opened(shared_address) as exam:
        results = records.fill(exam, range(3))
        Operations(exam).archive(tmp_path / "old")
        results |= records.fill(exam, range(3, 6))
        once_before(monkeypatch, archiving, moment, lambda: Operations(exam).archive(tmp_path / "new", older_than=99))
        with pytest.raises(StoreError, match="another archive"):
            Operations(exam).archive()
        (tmp_path / "old").unlink()
        assert {result.session: result for result in Operations(exam).log.results()} == results


def test_a_correction_while_another_archive_takes_over_is_not_lost(shared_address, tmp_path, monkeypatch):
    with records.opened(shared_address) as exam:
        records.fill(exam, range(3))
        Operations(exam).archive(tmp_path / "old")
        take_over = archiving._take_over

        def overlapped(*arguments):
            taken = take_over(*arguments)
            correct(exam)
            return taken

        with monkeypatch.context() as patch, pytest.raises(StoreError, match="another archive"):
            patch.setattr(archiving, "_take_over", overlapped)
            Operations(exam).archive(tmp_path / "new")
        Operations(exam).archive(tmp_path / "new")
        assert [result.reason for result in Operations(exam).log.results()] == ["reversed"] * 3


def test_an_erasure_during_archiving_leaves_no_trace(shared_address, tmp_path, monkeypatch):
    with records.opened(shared_address) as exam:
        Operations(exam).archive(tmp_path / "archive")
        erased, *kept = records.fill(exam, range(3))
        extend = archiving.SqliteStore.extend

        def overlapped(archive, series, first, entries):
            if erased.encode() in b"".join(entries):
                erase(exam)
            extend(archive, series, first, entries)

        monkeypatch.setattr(archiving.SqliteStore, "extend", overlapped)
        assert Operations(exam).archive() == len(kept)
    content = (tmp_path / "archive").read_bytes()
    assert (erased.encode() in content, kept[0].encode() in content) == (False, True)
