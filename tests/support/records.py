"""A small test with finished sessions, for the operations to work on."""

import exams
import numpy as np

from tempocat import Item

ITEMS = exams.bank(14, seed=3)
NEW = [Item("new", 1.4, 0.2, 30.0), Item("newer", 1.1, -0.3, 30.0)]
TRUTH = exams.by_id(ITEMS + NEW)
SETTINGS = {
    "stop": {"max_items": 6},
    "pretest": {"per_session": 1},
    "time": {"weight": "fixed"},
    "score": {"slope": 10, "intercept": 50},
}
EXAM = exams.exam(ITEMS + exams.blanked(NEW), **SETTINGS)


def opened(store="memory", **options):
    return exams.opened(EXAM.items, store, **SETTINGS, **options)


def go_on(manager, person, answers=99, attempt=1, miskeyed=None):
    """Answer so many more items, alike on any store. "A" is right, but the host takes "B" for right on `miskeyed`."""
    step = manager.start(person, attempt)
    for _ in range(answers):
        if step.item:
            ability = np.random.default_rng(list(person.encode())).normal()
            generator = np.random.default_rng([step.answered, *person.encode()])
            right, seconds = exams.reply(TRUTH[step.item.id], ability, generator)
            choice = "A" if right else "BC"[generator.integers(2)]
            correct = choice == ("B" if step.item.id == miskeyed else "A")
            step = manager.respond(step.session, step.item.id, correct, seconds, choice=choice)
    return step


def fill(manager, people=range(20), **options):
    """The results by session."""
    sessions = [go_on(manager, f"person-{number}", **options).session for number in people]
    return {session: manager.result(session) for session in sessions}


def first_item():
    with opened() as manager:
        return manager.start("anyone").item.id
