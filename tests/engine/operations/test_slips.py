"""An operator's slips are refused, and there is a way on from each."""

import shutil

import pytest
from exams import bank, opened

from tempocat import ConfigError, ConflictError, Operations, StoreError, UnknownSessionError


def finish(manager, step):
    while step.item:
        step = manager.respond(step.session, step.item.id, True, 5.0, choice="A")
    return step


@pytest.mark.parametrize(("name", "keys"), [("drop", ()), ("reverse", ()), ("rekey", ("A",))])
def test_a_correction_needs_force_to_leave_too_few_items(name, keys):
    items = bank(12)
    with opened(items, stop={"max_items": 10}) as manager:
        correct = getattr(Operations(manager), name)
        for item in items[:2]:
            correct(item.id, *keys)
        with pytest.raises(ConfigError, match="only 9 items"):
            correct(items[2].id, *keys)
        assert finish(manager, manager.start("ada")).answered == 10
        correct(items[2].id, *keys, force=True)
        assert manager.item(items[2].id).status == "retired"


def test_nothing_is_archived_into_an_old_copy_of_the_archive(tmp_path):
    archive, old, latest = (tmp_path / name for name in ("archive", "old", "latest"))
    with opened(bank(12), stop={"max_items": 4}) as manager:
        operations = Operations(manager)
        late = manager.start("late")
        finish(manager, manager.start("ada"))
        finish(manager, manager.start("bob"))
        # The same snapshots are in both copies, so only the sessions tell them apart.
        assert operations.archive(archive, older_than=1000) == 0
        shutil.copy(archive, old)
        assert operations.archive() == 2
        shutil.copy(archive, latest)
        shutil.copy(old, archive)
        finish(manager, late)
        with pytest.raises(StoreError, match="old copy"):
            operations.archive()
        assert manager.result(late.session).score is not None
        shutil.copy(latest, archive)
        assert operations.archive() == 1


def test_an_expired_session_is_reopened_by_its_person_even_from_the_archive(tmp_path):
    now = [1.7e9]
    with opened(bank(12), clock=lambda: now[0], stop={"max_items": 4}) as manager:
        operations = Operations(manager)
        finish(manager, manager.start("bob"))
        step = manager.start("ada")
        step = manager.respond(step.session, step.item.id, True, 5.0)
        now[0] += manager.config.sessions.expire_after + 1
        manager.tend()
        assert operations.archive(tmp_path / "archive") == 2
        with pytest.raises(ConflictError, match="did not expire"):
            operations.reopen("bob")
        with pytest.raises(UnknownSessionError, match="no attempt 2"):
            operations.reopen("ada", 2)
        with pytest.raises(ConflictError, match="`tempocat reopen`"):
            manager.reopen(step.session)
        assert operations.reopen("ada") == step
        finish(manager, step)
        result = manager.result(step.session)
        assert result.score is not None
        assert operations.archive() == 1
        assert operations.result(step.session) == result
        assert operations.backup(tmp_path / "backup") == 2
