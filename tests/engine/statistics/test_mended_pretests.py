"""A pretest item whose key or scale is mended in the bank file forgets the answers that it had under the slip."""

from dataclasses import replace

import numpy as np
import pytest
from exams import bank, by_id, exam, opened, reply, take

from tempocat import ConfigError, Item, Operations, replay
from tempocat.engine.scoring.dif import reshaped

KNOWN = [replace(item, attributes={"scale": "ab"[n % 2]}) for n, item in enumerate(bank(20, limit=None))]
TRUTH = by_id([*KNOWN, Item("new", 1.5, 0.0)])
SETTINGS = {"stop": {"max_items": 4}}


def files(**attributes):
    return [*KNOWN, Item("new", attributes={"scale": "a", "key": "B"} | attributes)]


@pytest.mark.parametrize(
    ("edit", "kept"), [({"key": "A"}, False), ({"scale": "b"}, False), ({"key": "b "}, True), ({"topic": "sums"}, True)]
)
def test_only_answers_that_still_mean_the_same_are_kept(edit, kept, sqlite_path, tmp_path):
    generator = np.random.default_rng(0)
    with opened(files(), sqlite_path, **SETTINGS) as manager:
        for person in range(12):
            take(manager, str(person), generator.normal(), TRUTH, generator, groups={"language": "other"})
        step = manager.start("under way")
        while "new" not in [response.item for response in manager.result(step.session).responses]:
            step = manager.respond(step.session, step.item.id, *reply(TRUTH[step.item.id], 0.3, generator))
        assert step.item
        earlier = manager.items("new")[0].calibration_responses
        assert earlier >= 10
    with opened(files(**edit), sqlite_path, **SETTINGS) as manager:
        take(manager, "under way", 0.3, TRUTH, generator)
        manager.tend()
        assert manager.items("new")[0].calibration_responses == (earlier + 1) * kept
        for person in range(12, 17):
            take(manager, str(person), generator.normal(), TRUTH, generator, groups={"language": "other"})
        assert manager.items("new")[0].calibration_responses >= (earlier + 1) * kept + 4
        with manager.statistics() as statistics:
            assert statistics.fairness.counts["new"].sum() == 12 * kept + 5
        first = manager.load_session(manager.session_of("0", 1))
        assert reshaped(first, manager.version_history.pool) == (set() if kept else {"new"})
        Operations(manager).export_responses(export := tmp_path / "responses.csv")
    assert len(replay(exam(files(), **SETTINGS), export).scores) == 18  # though an export leaves out the keys


def test_mending_most_keys_of_a_cold_start_needs_force(sqlite_path):
    def keyed(key):
        return [Item(f"q{number}", attributes={"key": key}) for number in range(6)]

    opened(keyed("A"), sqlite_path, **SETTINGS).close()
    with pytest.raises(ConfigError, match="6 items have another key or scale"):
        opened(keyed("B"), sqlite_path, **SETTINGS)
