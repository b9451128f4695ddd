"""A live test that calibrates new items on people who are more or less varied than its prior of N(0, 1) says."""

import numpy as np

from tempocat import Item, SessionManager
from tempocat.engine.config.schema import Config, Exam

SLOPE = 1.5
_WEEK = 7 * 86_400


def new_slopes(sds, people, track, seed):
    """The estimated slopes of 40 new items, and their errors. Everyone is tested in each week of `sds`."""
    generator, now = np.random.default_rng(seed), [1.8e9]
    known = {f"old{n}": b for n, b in enumerate(np.linspace(-2, 2, 60))}
    new = {f"new{n}": b for n, b in enumerate(np.linspace(-0.6, 0.6, 40))}
    items = [Item(name, SLOPE, b) for name, b in known.items()] + [Item(name) for name in new]
    difficulties, ranks = known | new, generator.normal(size=people)
    settings = {
        "name": "exam",
        "stop": {"max_items": 8},
        "pretest": {"per_session": 4, "at_a_time": 40, "promote": "manual"},
        "learners": {"track": track, "return_after": 86_400},
    }
    exam = Exam(Config.model_validate(settings), items)
    with SessionManager.open(exam, "memory", background=False, clock=lambda: now[0]) as manager:
        for sd in sds:
            for person, ability in enumerate(sd * ranks):
                now[0] += _WEEK / people
                step = manager.start(str(person), "next")
                while step.item:
                    right = generator.logistic() < SLOPE * (ability - difficulties[step.item.id])
                    step = manager.respond(step.session, step.item.id, bool(right))
                if person % 40 == 39:
                    manager.tend()
        return np.array([(item.discrimination, item.discrimination_se) for item in manager.items()[len(known) :]]).T
