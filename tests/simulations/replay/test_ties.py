"""A log replays on another machine, though an evenly spaced Rasch bank ties items but for rounding."""

import numpy as np
import pytest
from exams import exam, opened

import tempocat
from tempocat import Item, MismatchError, Operations
from tempocat.bank.ability.posterior import GRID, NODES
from tempocat.engine.cat import selection
from tempocat.engine.session import transitions

DIFFICULTIES = {"a": -0.75, "b": -0.25, "twin of b": -0.25, "c": 0.25, "twin of c": 0.25, "d": 0.75}
ITEMS = [Item(name, 1.0, difficulty) for name, difficulty in DIFFICULTIES.items()]
SETTINGS = {"selection": {"rule": "posterior_information"}, "stop": {"max_items": 3}}


def test_the_compiled_sum_has_the_bits_of_the_same_sum_in_python():
    """Python neither reorders nor fuses, so this holds on every processor or on none."""
    grid, generator = np.zeros(1, GRID).view(np.recarray)[0], np.random.default_rng(0)
    grid.on_lattice = True
    with opened(ITEMS, **SETTINGS) as manager:
        tables = manager.version_history.pool.tables
        for _ in range(50):
            grid.weights[:] = generator.uniform(size=NODES)
            compiled = selection._posterior_information(grid, tables, 0, False)
            assert compiled == selection._posterior_information.py_func(grid, tables, 0, False)


@pytest.mark.parametrize(("first", "replays"), [("b", True), ("c", True), ("a", False), ("twin", False)])
def test_either_side_of_a_tie_replays_and_no_other_item(first, replays, tmp_path, monkeypatch):
    decide = transitions.decide

    def otherwise(history, *given):
        decided = decide(history, *given)
        if history.servings:
            return decided
        return decided._replace(revision=decided.revision + 1 if first == "twin" else list(DIFFICULTIES).index(first))

    with opened(ITEMS, **SETTINGS) as manager, monkeypatch.context() as patch:
        patch.setattr(transitions, "decide", otherwise)
        step = manager.start("ada")
        while step.item:
            step = manager.respond(step.session, step.item.id, True)
        Operations(manager).backup(tmp_path / "backup.sqlite")
    if replays:
        assert tempocat.replay(exam(ITEMS, **SETTINGS), tmp_path / "backup.sqlite").scores.height == 1
    else:
        with pytest.raises(MismatchError, match="after 0 answers the log has item"):
            tempocat.replay(exam(ITEMS, **SETTINGS), tmp_path / "backup.sqlite")
