"""A backup that another operation overlaps restores into a test on which everything still works."""

import pytest
import records

import tempocat
from tempocat import Operations
from tempocat.engine.operations import backup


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
