"""Banks and examinees with log-normal times, drawn in plain numpy, apart from the product's model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tempocat import Item

SPEED_SD, SPREAD = 0.3, 0.5


def timed_bank(count, seed=0, loading=0.0, median=20.0):
    """2PL items without limits, whose median times vary about `median` by a factor of 1.5."""
    generator, items = np.random.default_rng(seed), []
    for number in range(count):
        intensity = np.log(median) + 0.4 * generator.normal()
        times = {
            "time_intensity": intensity,
            "time_spread": SPREAD,
            "speed_sd": SPEED_SD,
            "rapid_seconds": min(np.exp(intensity) / 3, 10),
            "time_loading": loading * generator.normal(1, 0.6),
        }
        items.append(Item(f"i{number}", generator.uniform(0.5, 2.5), generator.normal(), times=times))
    return items


def without_times(items):
    return [replace(item, times=None) for item in items]


class People(NamedTuple):
    """What each person would do on each item: `right` and `seconds` are persons × items."""

    abilities: np.ndarray
    right: np.ndarray
    seconds: np.ndarray

    def table(self, items):
        count, length = self.right.shape
        return pl.DataFrame(
            {
                "person": np.repeat([f"p{number}" for number in range(count)], length),
                "item": np.tile([item.id for item in items], count),
                "correct": self.right.ravel().astype(int),
                "seconds": self.seconds.ravel(),
            }
        )


def people(items, count, seed=1, pace=None, ability=None):
    """`pace` multiplies everyone's times, in place of a speed of their own. `ability` is likewise everyone's."""
    generator = np.random.default_rng(seed)
    abilities, shape = generator.normal(size=count), (count, len(items))
    if ability is not None:
        abilities[:] = ability
    slopes, difficulties = np.array([(item.discrimination, item.difficulty) for item in items]).T
    intensities, loadings = np.array([(item.times.time_intensity, item.times.time_loading) for item in items]).T
    right = generator.random(shape) < 1 / (1 + np.exp(-slopes * (abilities[:, None] - difficulties)))
    slowness = SPEED_SD * generator.normal(size=(count, 1)) if pace is None else np.log(pace)
    log_seconds = intensities + loadings * abilities[:, None] + slowness + SPREAD * generator.normal(size=shape)
    return People(abilities, right, np.exp(log_seconds))


def sit(manager, name, group, clicks_from=None, click_seconds=(0.5, 0.5), tend=False, seed=7):
    """Everyone's result. From answer number `clicks_from`, counted from 0, they guess among four options at once."""
    generator, results = np.random.default_rng(seed), []
    for number, (right, seconds) in enumerate(zip(group.right, group.seconds, strict=True)):
        step = manager.start(f"{name} {number}")
        while step.item:
            place = int(step.item.id[1:])
            reply = bool(right[place]), float(seconds[place])
            if clicks_from is not None and step.answered >= clicks_from:
                reply = bool(generator.random() < 0.25), float(generator.uniform(*click_seconds))
            step = manager.respond(step.session, step.item.id, *reply)
        results.append(manager.result(step.session))
        if tend and number % 10 == 9:
            manager.tend()
    return results


def errors(results, group):
    """Each score less the truth, and whether its 95% interval holds the truth."""
    scores, standard_errors = np.array([(result.score, result.score_error) for result in results]).T
    return scores - group.abilities, abs(scores - group.abilities) <= 1.96 * standard_errors
