"""Examinees who are not really answering decide no pretest, though no time gives them away."""

import numpy as np
import pytest
from exams import opened
from scipy.special import expit

from tempocat import Item

KNOWN, FLAT, SOUND = 150, 10, 10


def pretested(behaviour, share, sessions=750, length=20):
    """The new items' states. The flat ones are 85% right at any ability, and the sound ones have a = 1 and b = −1.5."""
    generator = np.random.default_rng(0)
    slopes = np.concatenate([generator.uniform(0.8, 2, KNOWN), np.zeros(FLAT), np.ones(SOUND)])
    difficulties = generator.normal(0, 1.2, KNOWN)
    intercepts = np.concatenate([-slopes[:KNOWN] * difficulties, np.full(FLAT, 1.73), np.full(SOUND, 1.5)])
    items = [Item(str(n), slopes[n], difficulties[n]) if n < KNOWN else Item(str(n)) for n in range(len(slopes))]
    with opened(items, stop={"max_items": length}, pretest={"per_session": 20}) as manager:
        for person in range(sessions):
            knows = generator.random(len(items)) < expit(slopes * generator.normal() + intercepts)
            odd, gives_up = generator.random() < share, generator.integers(5, 30)
            step = manager.start(str(person))
            while step.item:
                answer = bool(knows[int(step.item.id)])
                if odd:
                    answer = behaviour(answer, step.answered >= gives_up, generator.random())
                step = manager.respond(step.session, step.item.id, answer)
            if person % 20 == 19:
                manager.tend()
        return manager.items()[KNOWN:]


def clicks(known, late, chance):
    return chance < 0.25


def quits(known, late, chance):
    return None if late else known


def skips(known, late, chance):
    return None if chance < 0.4 else known


def omits_what_is_not_known(known, late, chance):
    return known or None


@pytest.mark.parametrize(("behaviour", "share"), [(clicks, 0.05), (quits, 0.1), (skips, 0.1)])
def test_they_promote_no_flat_item_and_bend_no_sound_one(behaviour, share):
    items = pretested(behaviour, share)
    assert not [item.id for item in items[:FLAT] if item.status == "production"]
    assert np.mean([item.discrimination for item in items[FLAT:]]) == pytest.approx(1.0, abs=0.12)
    logits = [item.discrimination * (-1.0 - item.difficulty) for item in items[FLAT:]]  # where they were answered
    assert np.mean(logits) == pytest.approx(0.5, abs=0.12)  # three standard errors, as above


def test_many_clickers_on_a_short_test_promote_no_flat_item():
    items = pretested(clicks, 0.3, sessions=1500, length=8)
    assert not [item.id for item in items[:FLAT] if item.status == "production"]
    assert not [item.id for item in items[FLAT:] if item.status == "rejected"]


def test_where_everyone_omits_what_they_do_not_know_their_answers_are_used():
    items = pretested(omits_what_is_not_known, 1.0, sessions=200)
    assert sum(item.calibration_responses for item in items) > 0.85 * sum(item.responses for item in items)
