"""The workload that peers are compared on, and mirt, the fastest of them: 30 items by information, scored by EAP."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.measure import seconds
from tempocat import Item
from tests.support.exams import bank as bank

LENGTH = 30


def mirt_engine(items: Sequence[Item], **options: Any) -> Any:
    import mirt

    model = mirt.models.TwoParameterLogistic(n_items=len(items))
    model.set_parameters(
        discrimination=np.array([item.discrimination for item in items]),
        difficulty=np.array([item.difficulty for item in items]),
    )
    model._is_fitted = True
    settings = {"item_selection": "MFI", "scoring_method": "EAP", "se_threshold": 1e-9, "max_items": LENGTH}
    return mirt.cat.CATEngine(model, n_quadpts=61, **settings | options)


def mirt_batch_rate(items: Sequence[Item]) -> float:
    """Examinees per CPU-second."""
    engine, abilities = mirt_engine(items), np.random.default_rng(0).normal(size=max(500_000 // len(items), 50))
    return len(abilities) / seconds(lambda: engine.run_batch_simulation(abilities))


def mirt_step_seconds(items: Sequence[Item], examinees: int = 10, **options: Any) -> float:
    """The median time from an answer to the next item."""
    engine, generator, times = mirt_engine(items, **options), np.random.default_rng(0), []
    for ability in generator.normal(size=examinees):
        engine.reset()
        state = engine.get_current_state()
        while not state.is_complete:
            item = items[state.next_item]
            correct = int(generator.logistic() < item.discrimination * (ability - item.difficulty))
            start = time.perf_counter()
            state = engine.administer_item(correct)
            times.append(time.perf_counter() - start)
    return float(np.median(times))
