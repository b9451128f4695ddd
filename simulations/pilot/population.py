"""The stream of examinees: who they are, when they come, and how they behave."""

from collections.abc import Iterator, Sequence

import numpy as np

from tempocat.compiled import Floats, Records
from tempocat.engine.config.schema import Config
from tempocat.simulations.examinees import BEHAVIOURS, examinees, set_abilities
from tempocat.simulations.pilot.scales import correlated, true_correlations
from tempocat.simulations.pilot.settings import Distribution, Population
from tempocat.simulations.pilot.streams import Streams, shares

DAY = 86_400.0
_CHUNK = 4096


def stream(
    population: Population, count: int, config: Config, streams: Streams, scales: Sequence[str] = ()
) -> Iterator[Records]:
    """Generate `count` `EXAMINEE` rows in order of arrival, a few thousand at a time."""
    distribution = population.ability or Distribution(normal=(config.prior.mean, config.prior.sd))
    ability, own, behaviour, dropout, gaps = map(streams.generator, ("ability", "own", "behaviour", "dropout", "gaps"))
    first_key, leak = streams.generator("keys").integers(2**62, size=2).tolist()
    membership = streams.generator("groups")
    last_day = 0.0
    for first in range(0, count, _CHUNK):
        size = min(_CHUNK, count - first)
        shift = population.shift * _shifted((first + np.arange(size) + 0.5) / count, *population.shift_between)
        rows = examinees(shift, own, first_key + first)
        if scales:
            correlations = true_correlations(population, config, scales)
            set_abilities(rows, correlated(distribution, correlations, ability, size) + shift[:, None])
        else:
            rows["ability"] += distribution.quantiles(shares(ability, size))
        rows["usual_seconds"], rows["leak"], rows["leak_share"] = population.seconds, leak, population.leaked_items
        if population.groups:
            _assign_groups(rows, population, membership)
        if any(population.misbehaving):
            kinds = np.searchsorted(np.cumsum(population.misbehaving), behaviour.random(size), side="right")
            rows["behaviour"] = (kinds + 1) % len(BEHAVIOURS)
        if population.dropout:
            whether, when = dropout.random((size, 2)).T
            rows["leaves_at"] = (whether < population.dropout) * (1 + when * config.stop.shortest).astype(int)
        if population.per_day:
            days = last_day - np.cumsum(np.log(shares(gaps, size))) / population.per_day  # a Poisson process
            rows["arrival"] = DAY * (days // 1 + days % 1 * population.hours_a_day / 24)
            last_day = days[-1]
        yield rows


def _assign_groups(rows: Records, population: Population, generator: np.random.Generator) -> None:
    groups = list(population.groups.values())
    drawn = np.searchsorted(np.cumsum([group.share for group in groups]), generator.random(len(rows)), side="right")
    rows["group"] = (drawn + 1) % (len(groups) + 1)
    for number, group in enumerate(groups, 1):
        members = rows["group"] == number
        rows["ability"][members] += group.shift
        rows["slowness"][members] = group.slowness
        rows["dif"][members] = group.dif
        rows["dif_share"][members] = group.dif_items


def _shifted(progress: Floats, start: float, end: float) -> Floats:
    """The share of the population's shift that has happened at these points of the stream."""
    return ((progress - start) / max(end - start, 1e-12)).clip(0, 1)
