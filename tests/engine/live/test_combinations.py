"""Features in combination: a rule that holds in a plain test must hold beside scales, learners and corrections."""

from contextlib import closing

import numpy as np
import pytest
from exams import bank, blanked, by_id, exam, opened, reply, take
from learning import Clock
from several_scales import on_scales

from tempocat import Item, Operations, SessionManager, audit, score
from tempocat.engine.live.attempts import record_key
from tempocat.stores import open_store

ITEMS = bank(24)
WHOLE_BANK = {"stop": {"max_items": 24}}


def slowly(manager, **conditions):
    """An able examinee who reads for 24 of each item's 30 seconds, and then answers as the model says."""
    generator = np.random.default_rng(1)
    replies = {item.id: reply(item, 1.0, generator) for item in ITEMS}
    step = manager.start("slow", **conditions)
    while step.item:
        correct, seconds = replies[step.item.id]
        step = manager.respond(step.session, step.item.id, correct, 24 + seconds / 5)
    return manager.result(step.session)


def test_a_slow_examinee_is_scored_on_accuracy_on_several_scales_as_on_one():
    for items in (ITEMS, on_scales(ITEMS)):
        with opened(items, **WHOLE_BANK) as manager:
            result = slowly(manager)
        assert result.validity == "valid" and result.ability < result.accuracy_ability - 0.5
        assert result.score == pytest.approx(result.accuracy_ability)


def test_a_slow_learner_goes_on_from_the_score_and_not_from_the_times_that_it_left_out():
    starts = []
    for untimed in (False, True):
        with opened(ITEMS, clock=Clock(), learners={"track": True}, **WHOLE_BANK) as manager:
            slowly(manager, untimed=untimed)
            starts.append(manager.start("slow", "next").ability)
    assert starts[0] == pytest.approx(starts[1], abs=1e-3)


def test_a_correction_reaches_a_learners_attempt_that_no_record_lists(tmp_path):
    """Format 1 kept no record of a person, and a host could number attempts as it liked."""
    items = bank(40)
    with opened(items, tmp_path / "s.sqlite", stop={"max_items": 8}, learners={"track": True}) as manager:
        before = take(manager, "ann", 0.0, by_id(items), np.random.default_rng(0), attempt=2026)
        with closing(open_store(tmp_path / "s.sqlite", "exam")) as store:
            store.remove([record_key("ann")])
        changes = Operations(manager).drop(before.responses[0].item)
        assert [change.session for change in changes] == [before.session]
        assert not manager.result(before.session).responses[0].scored


def test_a_provisional_result_has_no_level_in_a_scored_export_or_an_audit(tmp_path):
    config = exam(blanked(ITEMS), stop={"max_items": 8, "cut_scores": [-2.0]})
    with SessionManager.open(config, tmp_path / "s.sqlite", background=False) as manager:
        result = take(manager, "ann", 1.0, by_id(ITEMS), np.random.default_rng(0))
        Operations(manager).export_responses(tmp_path / "log.csv")
    assert (result.validity, result.level) == ("provisional", None)
    assert score(config, tmp_path / "log.csv").select("level", "passed").row(0) == (None, None)
    assert "cut scores" not in str(audit(config, "ann", tmp_path / "s.sqlite"))


def test_effort_leaves_out_an_item_that_was_dropped():
    times = {"time_intensity": 3.0, "time_spread": 0.4, "speed_sd": 0.3, "rapid_seconds": 3.0}
    items = [Item(item.id, item.discrimination, item.difficulty, times=times) for item in ITEMS]
    with opened(items, stop={"max_items": 10}) as manager:
        step = manager.start("ann")
        while step.item:
            step = manager.respond(step.session, step.item.id, step.answered % 2, 0.7 if step.answered == 4 else 20.0)
        before = manager.result(step.session)
        Operations(manager).drop(before.responses[4].item)
        assert (before.effort, manager.result(step.session).effort) == (0.9, 1.0)
