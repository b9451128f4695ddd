"""Examinees who come back, and whose ability moves between their attempts."""

from typing import NamedTuple

import numpy as np

from tempocat.compiled import Ints, Records
from tempocat.simulations.pilot.population import DAY
from tempocat.simulations.pilot.settings import Population
from tempocat.simulations.pilot.streams import Streams


class Visits(NamedTuple):
    """Attempts in order of arrival."""

    examinees: Records
    """An `EXAMINEE` row for each, with the ability at that moment."""
    persons: Ints
    """Counted from 1, as `attempts` are."""
    attempts: Ints


def visits(firsts: Records, population: Population, streams: Streams) -> Visits:
    """Every attempt of the learners whose first attempts are the `EXAMINEE` rows `firsts`.

    Without `per_day`, they begin evenly over the first usual gap between attempts.
    """
    count, attempts = len(firsts), population.attempts
    shape = count, attempts - 1
    days = population.days_between.quantiles(streams.shares("days between", count * (attempts - 1))).reshape(shape)
    days = days.clip(min=0)
    weekly = population.growth_per_week.quantiles(streams.shares("growth per week", count))
    each = population.growth_per_attempt.quantiles(streams.shares("growth per attempt", count))
    drift = population.weekly_drift * np.sqrt(days / 7) * streams.generator("drift").normal(size=shape)
    rows = np.repeat(firsts, attempts).reshape(count, attempts)
    rows["ability"][:, 1:] += np.cumsum(weekly[:, None] * days / 7 + each[:, None] + drift, axis=1)
    rows["seed"][:, 1:] = streams.generator("later attempts").integers(2**63, size=shape)
    if not population.per_day and attempts > 1:
        rows["arrival"] = DAY * np.median(days) * np.arange(count)[:, None] / count
    rows["arrival"][:, 1:] += DAY * np.cumsum(days, axis=1)
    order = np.argsort(rows["arrival"], axis=None, kind="stable")
    return Visits(rows.ravel()[order], order // attempts + 1, order % attempts + 1)
