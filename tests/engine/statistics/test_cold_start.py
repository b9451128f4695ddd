"""A cold start promotes only items that measure something."""

import numpy as np
import pytest
from exams import bank, blanked, by_id, opened, take
from field_tests import true_item


def sit(manager, truth, people, generator):
    for person in people:
        take(manager, str(person), generator.normal(), by_id(truth), generator)
        if person % 10 == 0:
            manager.tend()
    return manager.items()


@pytest.mark.parametrize("limit", [None, 30.0])
def test_noise_promotes_nothing_and_says_so(limit, caplog):
    noise = [true_item(f"i{number}", 1e-4, 1e4 * (number % 3 - 1), limit) for number in range(20)]
    with opened(blanked(noise), stop={"max_items": 10}) as manager:
        items = sit(manager, noise, range(450), np.random.default_rng(0))
    assert all(item.status == "pretest" and "no common ability" in item.note for item in items)
    assert caplog.text.count("The cold start promotes nothing") == 1


def test_flat_items_among_sound_ones_are_not_promoted():
    truth = bank(24, limit=None) + [true_item(f"flat{number}", 0.01, 0.0) for number in range(12)]
    with opened(blanked(truth), stop={"max_items": 18}) as manager:
        items = sit(manager, truth, range(400), np.random.default_rng(1))
    assert sum(item.status == "production" for item in items[:24]) >= 18
    assert not any(item.status == "rejected" for item in items[:24])
    assert not any(item.status == "production" for item in items[24:])


def test_sound_answers_end_a_cold_start_that_began_with_noise():
    truth, generator = bank(12, limit=None), np.random.default_rng(2)
    with opened(blanked(truth), stop={"max_items": 8}, pretest={"cold_start_responses": 30}) as manager:
        assert all(
            item.note for item in sit(manager, [true_item(i.id, 1e-4, 0.0) for i in truth], range(70), generator)
        )
        items = sit(manager, truth, range(70, 400), generator)
    assert sum(item.status == "production" for item in items) >= 8
    assert not any("no common ability" in item.note for item in items)
