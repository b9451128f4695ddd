"""Generated banks and examinees for the tests, with the SRT model written out apart from the product's."""

import numpy as np

from tempocat import Item, SessionManager
from tempocat.engine.config.schema import Config, Exam


def bank(count, seed=0, limit=30.0, prefix="i", declared=True):
    """a ~ U(0.5, 2.5) and b ~ N(0, 1): SRT items, which name their model if `declared`, or 2PL without a limit."""
    generator, model = np.random.default_rng(seed), "srt" if limit and declared else None
    drawn = [(generator.uniform(0.5, 2.5), generator.normal()) for _ in range(count)]
    return [Item(f"{prefix}{n}", a, b, limit, model=model) for n, (a, b) in enumerate(drawn)]


def blanked(items):
    return [Item(item.id, time_limit=item.time_limit, attributes=item.attributes) for item in items]


def exam(items, **settings):
    return Exam(Config.model_validate({"name": "exam", "store": {"disposable": True}} | settings), items)


def opened(items, store="memory", *, clock=None, background=False, **settings):
    return SessionManager.open(
        exam(items, **settings), store, background=background, **{"clock": clock} if clock else {}
    )


def reply(item, ability, generator):
    """`correct` and `seconds`, from a score drawn by inverting its distribution function."""
    x = item.discrimination * (ability - item.difficulty)
    score = np.log(np.exp(-x) + generator.uniform() * (np.exp(x) - np.exp(-x))) / x
    return bool(score > 0), item.time_limit and float((1 - abs(score)) * item.time_limit)


def take(manager, person, ability, truth, generator, **conditions):
    """One whole test. `truth` has the items by id."""
    step = manager.start(person, **conditions)
    while step.item:
        step = manager.respond(step.session, step.item.id, *reply(truth[step.item.id], ability, generator))
    return manager.result(step.session)


def by_id(items):
    return {item.id: item for item in items}
