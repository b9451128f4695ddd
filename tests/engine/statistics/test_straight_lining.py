"""Respondents who tick one option throughout bend no new rating item, though no scored item is reversed."""

from dataclasses import replace

import numpy as np
import pytest
from exams import opened

from tempocat import Item

STEPS = np.array([-0.3, 0.5, 1.3, 2.1])  # as in a symptom scale, where many honest people are at the floor
SLOPE, KNOWN, EACH = 2.2, 24, 4


def pretested(new, rating, share=0.0, option=0, sessions=1200, length=12, steps=STEPS, scales=1, **settings):
    """The states of the `new` items. `rating(id, category)` is the option that an honest person ticks on one."""
    generator = np.random.default_rng(0)
    truth = {str(n): (generator.uniform(2, 3.5), steps + generator.normal(0.2, 0.4)) for n in range(KNOWN)}
    known = [
        Item(name, slope, model="grm", steps=tuple(own)) if len(own) > 1 else Item(name, slope, own[0])
        for name, (slope, own) in truth.items()
    ]
    stop = {"min_items": min(4, length), "max_items": length, "standard_error": 0.3}
    items = known + new
    if scales > 1:
        items = [replace(item, attributes={"scale": f"s{n % scales}"}) for n, item in enumerate(items)]
    with opened(items, stop=stop, pretest={"per_session": len(new)}, **settings) as manager:
        for person in range(sessions):
            ability, ticks = generator.normal(), generator.random() < share
            step = manager.start(str(person))
            while step.item:
                slope, own = truth.get(step.item.id, (SLOPE, steps))
                at = generator.normal() if step.item.id.startswith("flat") else ability
                category = int((generator.logistic() < slope * (at - own)).sum())
                answer = category if step.item.id in truth else rating(step.item.id, category)
                step = manager.respond(step.session, step.item.id, option if ticks else answer)
            if person % 20 == 19:
                manager.tend()
                if all(item.status != "pretest" for item in manager.version_history.items()):
                    break
        return manager.items()[KNOWN:]


def ratings(kind):
    return [Item(f"{kind}{n}", model="grm", categories=5, reversed=kind == "reversed") for n in range(EACH)]


def as_worded(name, category):
    return 4 - category if name.startswith("reversed") else category


@pytest.mark.parametrize(
    ("share", "option", "scales"), [(0.0, 0, 1), (0.03, 4, 1), (0.05, 0, 1), (0.08, 2, 1), (0.03, 4, 2)]
)
def test_they_promote_no_flat_item_and_flatten_no_reversed_one(share, option, scales):
    items = pretested(ratings("flat") + ratings("reversed"), as_worded, share, option, scales=scales)
    assert not [item.id for item in items[:EACH] if item.status == "production"]
    assert np.mean([item.discrimination for item in items[:EACH]]) < 0.2
    assert [item.status for item in items[EACH:]] == ["production"] * EACH
    assert np.mean([item.discrimination for item in items[EACH:]]) == pytest.approx(SLOPE, abs=0.3)  # three errors


def test_those_who_say_yes_to_everything_promote_no_flat_question():
    new = [Item(f"flat{n}") for n in range(EACH)]
    items = pretested(new, as_worded, 0.05, 1, steps=np.array([0.8]), score={"skips": "missing"})
    assert not [item.id for item in items if item.status == "production"]


@pytest.mark.parametrize(("length", "least_share"), [(2, 0.95), (12, 0.7)])
def test_most_honest_answers_are_used_and_all_where_the_test_is_too_short_to_tell(length, least_share):
    items = pretested(ratings("sound"), as_worded, sessions=100, length=length)
    assert sum(item.calibration_responses for item in items) > least_share * sum(item.responses for item in items)


def test_the_note_names_the_options_that_nobody_chose():
    answers = {"all": (0, 1, 2, 3, 4), "no-middle": (0, 1, 1, 3, 4), "reversed": (4, 3, 2, 1, 1)}
    new = [Item(name, model="grm", categories=5, reversed=name == "reversed") for name in answers]
    whole, no_middle, no_first = pretested(new, lambda name, category: answers[name][category])
    assert whole.note == f"calibrated on {whole.calibration_responses} responses"
    assert no_middle.note.endswith("responses; nobody chose option 3 of 5, so the steps there are rough")
    assert "nobody chose option 1 of 5" in no_first.note
