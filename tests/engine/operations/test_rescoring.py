"""Corrected scores, against posteriors by brute force."""

from dataclasses import replace

import exact
import exams
import numpy as np
import pytest
import records
from records import TRUTH, fill, go_on

from tempocat import ConflictError, DataError, Item, Operations, UnknownItemError, UnknownSessionError
from tempocat.service.pages.questions import is_right


@pytest.fixture(scope="module")
def bad():
    """The item that everyone meets."""
    return records.first_item()


def posterior(responses, marks=lambda response: response.answer, bank=TRUTH, **prior):
    rows = exact.rows([marks(each) for each in responses], [1 - each.seconds / 30 for each in responses])
    return pytest.approx(exact.posterior([bank[each.item] for each in responses], rows, **prior), abs=1e-4)


def figures(result):
    return result.ability, result.standard_error


def scored(result, but=None):
    return [response for response in result.responses if not response.pretest and response.item != but]


def test_a_rekeyed_item_is_marked_by_choice_and_the_earlier_score_stays(store_address, bad):
    with records.opened(store_address) as exam:
        before = fill(exam, miskeyed=bad)
        changes = Operations(exam).rekey(bad, "A", reason="ticket 7")
        affected = {session for session, result in before.items() if result.responses[0].choice != "C"}
        assert {change.session for change in changes} == affected != set(before)
        for session, old in before.items():
            new = exam.result(session)
            assert figures(new) == posterior(scored(old), lambda response: response.choice == "A")
            assert new.responses[0].correct == (old.responses[0].choice == "A")
            assert (new.earlier, new.reason) == (((old,), "ticket 7") if session in affected else ((), None))
        for change in changes:
            assert (change.earlier_score, change.score) == (
                before[change.session].score,
                exam.result(change.session).score,
            )
        assert exam.start("latecomer").item.id != bad


def test_several_keys_are_each_right(bad):
    exam = records.opened()
    before = fill(exam)
    Operations(exam).rekey(bad, ["A", "C"])
    for session, old in before.items():
        right = posterior(scored(old), lambda each: each.choice == "A" or (each.item, each.choice) == (bad, "C"))
        assert figures(exam.result(session)) == right


def test_corrections_replace_each_other_and_repeating_one_changes_nothing(bad):
    exam = records.opened()
    before, operations = fill(exam), Operations(exam)
    assert len(operations.reverse(bad)) == 20
    assert operations.reverse(bad) == []
    for session, old in before.items():
        assert figures(exam.result(session)) == posterior(scored(old), lambda each: each.answer ^ (each.item == bad))
    assert len(operations.drop(bad)) == 20
    for session, old in before.items():
        new = exam.result(session)
        assert figures(new) == posterior(scored(old, but=bad))
        assert new.responses[0] == replace(old.responses[0], scored=False)
    operations.undo(bad)
    for session, old in before.items():
        new = exam.result(session)
        assert replace(new, earlier=(), reason=None, rescored_at=None) == old
        assert [result.reason for result in new.earlier] == [None, "reversed", "dropped"]


def test_open_sessions_are_corrected_as_they_close_on_a_worker_that_was_not_told(shared_address, bad):
    with records.opened(shared_address) as worker, records.opened(shared_address) as office:
        past, on_it = go_on(worker, "past", 6), go_on(worker, "on it", 0)
        operations = Operations(office)
        assert operations.touched(bad) == sorted([past.session, on_it.session])
        assert operations.drop(bad) == []
        for person, items in ("past", 5), ("on it", 6):
            step = go_on(worker, person)
            result = office.result(step.session)
            assert len(scored(result, but=bad)) == items
            assert figures(step) == figures(result) == posterior(scored(result, but=bad))
            last = result.responses[-1]
            assert office.respond(step.session, last.item, last.answer, last.seconds) == step


def test_an_item_that_comes_back_mended_is_not_reversed_again(bad):
    exam = records.opened()
    operations = Operations(exam)
    fill(exam, range(3))
    operations.reverse(bad)
    exam.approve(bad)
    later = fill(exam, range(3, 6))
    assert operations.reverse(bad) == []
    for session, result in later.items():
        assert (result.responses[0].item, exam.result(session).earlier) == (bad, ())
        assert figures(exam.result(session)) == posterior(scored(result))


def test_skips_and_timeouts_need_no_choice_and_earn_nothing(bad):
    exam = records.opened()
    for person, correct, seconds in ("skips", None, 3.0), ("late", False, 30.0):
        exam.respond(exam.start(person).session, bad, correct, seconds)
        go_on(exam, person)
    assert Operations(exam).rekey(bad, "A") == Operations(exam).reverse(bad) == []


def test_the_key_attribute_follows():
    exam = exams.opened([replace(item, attributes={"key": "B"}) for item in records.ITEMS])
    Operations(exam).rekey("i0", ["C", "A"])
    assert (exam.item("i0").attributes["key"], exam.item("i0").status) == ("A|C", "retired")
    Operations(exam).undo("i0")
    assert exam.item("i0").attributes["key"] == "B"


def test_refusals_change_nothing(bad):
    exam = records.opened()
    exam.add([Item("essay", 0.01, steps=(-1.0, 1.0))])
    fill(exam, range(5))
    running, operations = exam.start("no choice"), Operations(exam)
    exam.tend()
    before = exam._store.dump()
    for error, message, call in [
        (ConflictError, "nobody chose 'a'", lambda: operations.rekey(bad, "a")),
        (ConflictError, "partial credit", lambda: operations.reverse("essay")),
        (ConflictError, "has not been", lambda: operations.undo(bad)),
        (ConflictError, "still open", lambda: operations.rescore([running.session])),
        (DataError, "key must be", lambda: operations.rekey(bad, 2)),
        (DataError, "reason must be", lambda: operations.drop(bad, reason="")),
        (UnknownItemError, "nonesuch", lambda: operations.drop("nonesuch")),
        (UnknownItemError, "nonesuch", lambda: operations.touched("nonesuch")),
        (UnknownSessionError, "nonesuch", lambda: operations.rescore(["nonesuch"])),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert exam._store.dump() == before
    exam.respond(running.session, bad, True, 4.0)
    with pytest.raises(ConflictError, match="1 of its 6 answers came without `choice`"):
        operations.rekey(bad, "A")


def test_a_later_version_brings_its_parameters_prior_and_scale_and_keeps_corrections(sqlite_path, bad):
    with records.opened(sqlite_path) as exam:
        before = fill(exam, range(6))
        Operations(exam).drop(bad)
    shifted = [replace(item, difficulty=item.difficulty + 0.5, discrimination=1.1) for item in records.ITEMS]
    settings = {"stop": {"max_items": 2}, "prior": {"mean": 0.5, "sd": 1.2}, "score": {"slope": 100}}
    with exams.opened(shifted, sqlite_path, **settings) as exam:
        operations = Operations(exam)
        assert operations.rescore() == []
        assert len(operations.rescore(list(before)[:2])) == 2
        assert len(operations.rescore(everyone=True)) == 4
        for session, old in before.items():
            new = exam.result(session)
            assert figures(new) == posterior(scored(old, but=bad), bank=exams.by_id(shifted), mean=0.5, sd=1.2)
            assert new.score == pytest.approx(100 * (new.ability if new.validity == "valid" else new.accuracy_ability))
            assert new.version > old.version and new.earlier[0] == old


def test_early_examinees_are_rescored_after_a_cold_start():
    exam = exams.opened(exams.blanked(records.ITEMS), stop={"max_items": 10}, pretest={"cold_start_responses": 60})
    early, operations = fill(exam, range(20)), Operations(exam)
    assert {result.validity for result in early.values()} == {"provisional"}
    with pytest.raises(ConflictError, match="first calibration"):
        operations.rescore()
    fill(exam, range(20, 120))
    assert len(operations.rescore()) == 120
    bank = {item.id: item for item in exam.items() if item.status == "production"}
    for session, old in early.items():
        new = exam.result(session)
        assert new.validity != "provisional" and new.earlier == (old,)
        assert figures(new) == posterior([each for each in old.responses if each.item in bank], bank=bank)
    assert operations.rescore() == []


def test_rescoring_leaves_calibration_as_it_was(bad):
    exam = records.opened()
    fill(exam)
    before = [item for item in exam.items() if item.id != bad]
    Operations(exam).drop(bad)
    after = [item for item in exam.items() if item.id != bad]
    assert [(item.responses, item.calibration_responses) for item in after] == [
        (item.responses, item.calibration_responses) for item in before
    ]
    assert np.sum([item.calibration_responses for item in after]) > 0


def test_a_new_key_that_holds_a_bar_is_still_one_option():
    shown = {"prompt": "Which is never negative?", "options": r"x | \|x\|", "key": "x"}
    with exams.opened([Item("q", 1.0, 0.0, attributes=shown), Item("r", 1.0, 0.0)]) as exam:
        Operations(exam).rekey("q", "|x|")
        assert [is_right(exam.item("q"), option) for option in ("x", "|x|")] == [False, True]
        Operations(exam).undo("q")
        assert exam.item("q").attributes == shown
