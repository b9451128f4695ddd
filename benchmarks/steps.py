"""Generated examinees through a live manager. It imports no more than a worker does, so that memory can be measured."""

import resource
import sys
import time
from collections.abc import Sequence
from functools import cache

import numpy as np

from tempocat import Item, SessionManager
from tempocat.bank.models import draw, parameters


def step_seconds(exam: SessionManager, truth: Sequence[Item], people: range) -> list[float]:
    """How long each `respond` took, in whole tests of generated examinees."""
    generator, times = np.random.default_rng(people.start), []
    by_id = {item.id: item for item in truth}
    row_of = cache(lambda name: parameters([by_id[name]])[0])  # most of a large bank is never served
    for person in people:
        step, ability = exam.start(str(person)), generator.normal()
        while step.item:
            correct, taken = draw(row_of(step.item.id), ability, generator.random(), generator.random())
            start = time.perf_counter()
            step = exam.respond(step.session, step.item.id, correct, taken if step.item.time_limit else None)
            times.append(time.perf_counter() - start)
    return times


def serve(config: str, store: str) -> None:
    """Print the peak MB after 1,000 sessions, and after 5,000."""
    with SessionManager.open(config, store) as exam:
        items = exam.version_history.items()
        for first in range(0, 5000, 1000):
            step_seconds(exam, items, range(first, first + 1000))
            if first in (0, 4000):
                print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000)


if __name__ == "__main__":
    serve(*sys.argv[1:])
