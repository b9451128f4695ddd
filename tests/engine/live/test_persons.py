"""Ids that look the same are one person's, in new sessions and in those stored under the id as it was typed."""

import pytest
from exams import bank, exam, opened

import tempocat
from tempocat import Operations, SessionManager
from tempocat.engine.live.persons import Spellings
from tempocat.engine.session.events import session_id

SPELLINGS = [("A\u00a0B", "A B"), ("Zoe\u0308", "Zo\u00eb"), ("ann\u00a0", "ann")]


def finish(manager, step):
    given = set()
    while step.item:
        given.add(step.item.id)
        step = manager.respond(step.session, step.item.id, True, 5.0)
    return given


@pytest.mark.parametrize(("typed", "plain"), SPELLINGS)
def test_another_spelling_resumes_the_session_and_remembers_its_items(typed, plain):
    with opened(bank(12), stop={"max_items": 4}) as manager:
        step = manager.start(typed)
        assert manager.start(plain).session == step.session
        assert not finish(manager, step) & finish(manager, manager.start(plain, 2))
        assert manager.result(step.session).person == typed


@pytest.mark.parametrize(("typed", "plain"), SPELLINGS[:2])
def test_a_session_stored_under_the_id_as_typed_stays_reachable(typed, plain, monkeypatch):
    with opened(bank(12), stop={"max_items": 4}) as manager:
        with monkeypatch.context() as as_format_1:
            as_format_1.setattr(SessionManager, "session_of", lambda _, person, attempt: session_id(person, attempt))
            step = manager.start(typed)
        assert manager.start(typed).session == manager.start(plain).session == session_id(typed, 1)
        assert not finish(manager, step) & finish(manager, manager.start(plain, 2))


@pytest.mark.parametrize(("typed", "plain"), SPELLINGS)
def test_any_spelling_is_audited_replayed_and_erased(typed, plain, tmp_path):
    settings, store = exam(bank(12), stop={"max_items": 4}), tmp_path / "exam.sqlite"
    with SessionManager.open(settings, store=store) as manager:
        finish(manager, manager.start(typed))
        operations = Operations(manager)
        operations.backup(tmp_path / "backup.sqlite")
        assert tempocat.audit(settings, plain, store=store)
        assert operations.erase(plain) == 1
    assert tempocat.replay(settings, tmp_path / "backup.sqlite").scores["person"].to_list() == [typed]


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize("typed", ["bob ", "  bob\t\n"])
def test_a_session_stored_under_an_id_with_spaces_around_it_is_that_persons(typed, archived, monkeypatch, tmp_path):
    settings, store = exam(bank(12), stop={"max_items": 4}), tmp_path / "exam.sqlite"
    with monkeypatch.context() as as_format_1:
        as_format_1.setattr(SessionManager, "session_of", lambda _, person, attempt: session_id(person, attempt))
        as_format_1.setattr(Spellings, "build", lambda *_: None)
        with SessionManager.open(settings, store) as manager:
            given = finish(manager, manager.start(typed))
            if archived:
                Operations(manager).archive(tmp_path / "archive.sqlite")
    with SessionManager.open(settings, store) as manager:
        assert manager.session_of("bob") == session_id(typed, 1)
        assert not given & finish(manager, manager.start("bob", 2))
        assert Operations(manager).erase("bob") == 2
        assert session_id(typed, 1)[:24] not in repr(manager._store.dump())
