"""Learners who come back week after week, and a filter that is told how they grow."""

from dataclasses import replace

import exams
import numpy as np

WEEK = 7 * 86_400
RATE, RATE_SD, DRIFT = 0.127, 0.05, 0.1
SETTINGS = {"stop": {"max_items": 8}, "time": {"weight": "fixed"}, "learners": {"track": True}}
ITEMS = [replace(item, difficulty=1 + 1.8 * item.difficulty) for item in exams.bank(400)]
TRUTH = exams.by_id(ITEMS)


class Clock:
    def __init__(self):
        self.now = 1.8e9

    def __call__(self):
        return self.now


def abilities(count, weeks, generator, rate=RATE):
    """By week and learner. Each grows at their own rate."""
    steps = generator.normal(rate, RATE_SD, count) + generator.normal(0, DRIFT, (weeks, count))
    steps[0] = generator.normal(size=count)
    return steps.cumsum(axis=0)


def practise(exam, clock, true, items, generator):
    """Each learner's attempt in each week, as results by week and learner."""
    truth = exams.by_id(items)
    results = []
    for week in true:
        results.append([])
        for number, ability in enumerate(week):
            results[-1].append(exams.take(exam, f"child{number}", ability, truth, generator, attempt="next"))
            clock.now += WEEK / len(week)
            if number % 10 == 9:
                exam.tend()
    return results


def column(results, name):
    return np.array([[getattr(result, name) for result in week] for week in results])


def told_filter(results, items, rate=RATE):
    """Posterior means by week and learner, on a grid of ability and rate, from the SRT density written out."""
    truth = exams.by_id(items)
    grid = np.linspace(-5, 9, 281)
    rates = rate + RATE_SD * np.linspace(-3, 3, 13)
    moves = np.exp(-0.5 * ((grid[None, None] - grid[None, :, None] - rates[:, None, None]) / DRIFT) ** 2)
    start = np.exp(-0.5 * ((rates[:, None] - rate) / RATE_SD) ** 2 - 0.5 * grid**2)
    belief = np.repeat(start[:, None], len(results[0]), axis=1)
    means = []
    for week in results:
        for number, result in enumerate(week):
            for response in result.responses:
                if response.scored:
                    belief[:, number] *= likelihood(truth[response.item], response, grid)
        belief /= belief.sum(axis=(0, 2), keepdims=True)
        means.append(belief.sum(axis=0) @ grid)
        belief = belief @ moves
    return np.array(means)


def signed_residual(item, response):
    return (2 * response.answer - 1) * (1 - response.seconds / item.time_limit)


def likelihood(item, response, grid):
    x = item.discrimination * (grid - item.difficulty) + 1e-12
    if item.time_limit is None:
        return 1 / (1 + np.exp(-x if response.answer else x))
    return x * np.exp(x * signed_residual(item, response)) / np.sinh(x)


def opened(clock, store="memory", items=ITEMS, **settings):
    return exams.opened(items, store, clock=clock, **SETTINGS | settings)


def weeks(exam, clock, abilities, generator, person="ann"):
    results = []
    for ability in abilities:
        results.append(exams.take(exam, person, ability, TRUTH, generator, attempt="next"))
        clock.now += WEEK
    return results


def finish(exam, step, ability, generator):
    while step.item:
        step = exam.respond(step.session, step.item.id, *exams.reply(TRUTH[step.item.id], ability, generator))
    return exam.result(step.session)
