"""Accommodations, abandoned sessions and cheats, and what each does to scores and to calibration."""

import cheating
import numpy as np
import pytest
import sittings
from exams import bank, blanked, by_id, exam, opened, reply

from tempocat import Item
from tempocat.simulations.examinees import GUESSING, STALLING
from tempocat.simulations.simulator import Simulator

ITEMS = bank(150)


@pytest.mark.parametrize("conditions", [{"extra_time": 2.0}, {"untimed": True}])
@pytest.mark.parametrize("ability", [-1.0, 1.0])
def test_an_accommodation_does_not_bias_ability(conditions, ability):
    generator, truth, scores = np.random.default_rng(0), by_id(ITEMS), []
    with opened(ITEMS, stop={"max_items": 20}, prior={"sd": 3}) as manager:
        for person in range(40):
            step = manager.start(str(person), **conditions)
            while step.item:
                correct, seconds = reply(truth[step.item.id], ability, generator)
                step = manager.respond(step.session, step.item.id, correct, 2 * seconds)
            result = manager.result(step.session)
            assert result.validity == "valid"
            assert not any(response.timeout or (response.seconds or 0) > 30 for response in result.responses)
            scores.append(result.score)
    assert np.mean(scores) == pytest.approx(ability, abs=3 * np.std(scores) / np.sqrt(len(scores)))
    assert not any(word in repr(result) for word in conditions)


def test_abandoned_sessions_hold_pretest_places_only_until_they_expire():
    now, settings = [0.0], {"pretest": {"max_responses": 5}, "sessions": {"expire_after": 60}, "stop": {"max_items": 4}}

    def meets_the_new_item(person):
        step = manager.start(person)
        while step.item and step.item.id != "new":
            step = manager.respond(step.session, step.item.id, step.answered % 2, 12.0)
        manager.tend()
        return step.item is not None

    with opened([*ITEMS, Item("new", time_limit=30.0)], clock=lambda: now[0], **settings) as manager:
        assert [meets_the_new_item(person) for person in "abcdef"] == [True] * 5 + [False]
        now[0] += 60
        manager.tend()
        assert meets_the_new_item("g")
        assert manager.items()[-1].calibration_responses == 0


@pytest.mark.parametrize("cheat", cheating.CHEATS)
def test_a_live_cheat_gets_no_more_than_accuracy_alone_and_calibrates_nothing(cheat):
    generator, new = np.random.default_rng(0), Item("new", 1.0, 0.2, 30.0)
    truth = by_id([*ITEMS, new])
    with opened(ITEMS + blanked([new])) as manager:
        for ability in -2.5, -1.5, 0.0, 1.0:
            step = manager.start(str(ability))
            while step.item:
                honest = (np.array([value]) for value in reply(truth[step.item.id], ability, generator))
                correct, seconds = (value.item() for value in cheat(generator, *honest))
                step = manager.respond(step.session, step.item.id, correct, seconds)
            result = manager.result(step.session)
            assert result.score in (None, result.accuracy_ability)
        assert (manager.items()[-1].responses, manager.items()[-1].calibration_responses) == (4, 0)


def test_a_third_of_cheats_in_the_stream_leaves_calibration_unbiased():
    new, people = bank(180, 2, prefix="new"), sittings.people(30_000)
    people["behaviour"][::6], people["behaviour"][3::6] = GUESSING, STALLING
    simulator = Simulator(exam(ITEMS + blanked(new), pretest={"promote": "manual"}), ITEMS + new)
    list(simulator.run(people))
    pairs = [
        pair
        for pair in zip(simulator.version_history.items()[-180:], new, strict=True)
        if pair[0].status == "calibrated"
    ]
    assert len(pairs) >= 171
    assert np.mean([item.discrimination / true.discrimination for item, true in pairs]) == pytest.approx(1, abs=0.05)
    assert np.mean([item.difficulty - true.difficulty for item, true in pairs]) == pytest.approx(0, abs=0.04)
