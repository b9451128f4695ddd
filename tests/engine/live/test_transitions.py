"""What each call does to a session in each state."""

import pytest
from exams import bank, opened

from tempocat import Operations
from tempocat.engine.session.transitions import LEGAL, Action, AnswerRequest, State, state_of
from tempocat.errors import ConflictError, InvalidResponseError, UnknownSessionError


def test_every_state_and_action_is_in_the_table_and_a_finished_session_has_no_way_on():
    assert {state for state, _ in LEGAL} == set(State) - {State.FINISHED}
    assert {action for _, action in LEGAL} == set(Action)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("open", {"respond": "open", "end": "finished", "reopen": "open", "resume": "open"}),
        ("finished", {"respond": None, "end": "finished", "reopen": None, "resume": "finished"}),
        ("expired", {"respond": None, "end": "expired", "reopen": "open", "resume": "expired"}),
    ],
)
def test_each_call_in_each_state(state, expected):
    now = [1.7e9]
    with opened(bank(30), background=False, clock=lambda: now[0]) as manager:
        for call, after in expected.items():
            step = manager.start(call)
            if state == "finished":
                manager.end(step.session)
            if state == "expired":
                now[0] += manager.config.sessions.expire_after + 1
            assert state_of(manager.load_session(step.session)) == state
            arguments = (step.session, step.item.id, True) if call == "respond" else (step.session,)
            if after is None:
                with pytest.raises(ConflictError):
                    getattr(manager, call)(*arguments)
            else:
                getattr(manager, call)(*arguments)
            assert state_of(manager.load_session(step.session)) == (after or state)


def test_answers_together_each_get_what_they_would_alone():
    with opened(bank(30), background=False) as manager:
        ada, bob = manager.start("ada"), manager.start("bob")
        right = AnswerRequest(ada.session, ada.item.id, True, 5.0)
        requests = [
            right,
            right,
            right._replace(correct=False),
            AnswerRequest(bob.session, bob.item.id, "yes"),
            AnswerRequest([], bob.item.id, True),
            AnswerRequest(bob.session, bob.item.id, False),
        ]
        first, again, *refused, last = manager.respond_all(requests)
        assert first == again == manager.resume(ada.session)
        assert list(map(type, refused)) == [ConflictError, InvalidResponseError, UnknownSessionError]
        assert (first.answered, last.answered) == (1, 1)


@pytest.mark.parametrize("wrong", [{"delay": -1.0}, {"choice": 3}])
def test_a_last_answer_is_checked_as_any_other(wrong):
    with opened(bank(5), stop={"max_items": 1}) as manager:
        step = manager.start("ada")
        with pytest.raises(InvalidResponseError, match=next(iter(wrong))):
            manager.respond_if_last(AnswerRequest(step.session, step.item.id, True, 5.0, **wrong))
        assert manager.resume(step.session) == step


def test_a_session_that_is_archived_meanwhile_hides_no_other_open_one(tmp_path, monkeypatch):
    with opened(bank(9), tmp_path / "store", stop={"max_items": 2}) as manager:
        sessions = [manager.start(person).session for person in ("closes", "stays")]
        manager.end(sessions[0])
        assert Operations(manager).archive(tmp_path / "archive") == 1
        monkeypatch.setattr(manager._store, "overdue", lambda now, limit: sessions)
        assert manager.store_access().open_versions() == {0}
