"""A pretest item whose key or scale is mended in the bank file forgets the answers that it had under the slip."""

from dataclasses import replace

import numpy as np
import pytest
from exams import bank, by_id, exam, opened, reply, take

from tempocat import Item, Operations, replay

KNOWN = [replace(item, attributes={"scale": "ab"[n % 2]}) for n, item in enumerate(bank(20, limit=None))]
TRUTH = by_id([*KNOWN, Item("new", 1.5, 0.0)])
SETTINGS = {"stop": {"max_items": 4}}


def files(**attributes):
    return [*KNOWN, Item("new", attributes={"scale": "a", "key": "B"} | attributes)]


@pytest.mark.parametrize(
    ("edit", "kept"), [({"key": "A"}, 0), ({"scale": "b"}, 0), ({"key": "b "}, 13), ({"topic": "sums"}, 13)]
)
def test_only_answers_that_still_mean_the_same_are_kept(edit, kept, sqlite_path, tmp_path):
    generator = np.random.default_rng(0)
    with opened(files(), sqlite_path, **SETTINGS) as manager:
        for person in range(12):
            take(manager, str(person), generator.normal(), TRUTH, generator)
        step = manager.start("under way")
        while "new" not in [response.item for response in manager.result(step.session).responses]:
            step = manager.respond(step.session, step.item.id, *reply(TRUTH[step.item.id], 0.0, generator))
        assert step.item
    with opened(files(**edit), sqlite_path, **SETTINGS) as manager:
        for person in ["under way", *range(12, 17)]:
            take(manager, str(person), generator.normal(), TRUTH, generator)
        manager.tend()
        assert manager.items("new")[0].calibration_responses == kept + 5
        Operations(manager).export_responses(export := tmp_path / "responses.csv")
    assert len(replay(exam(files(), **SETTINGS), export).scores) == 18  # though an export leaves out the keys
