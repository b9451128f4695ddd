"""What a report shows of one arm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from tempocat.engine.config.schema import Config
from tempocat.simulations.pilot.measures import written

SAMPLE = 20_000
"""The most examinees that a plot of their distribution draws on."""


class Estimate(NamedTuple):
    """A measure, with its 95% Monte Carlo interval where there is one."""

    value: float | None
    ci_low: float | None = None
    ci_high: float | None = None


@dataclass(frozen=True)
class Evidence:
    name: str
    config: Config
    estimates: Mapping[str, Estimate]
    sample: pl.DataFrame
    """A sample of the examinees, taken evenly along the stream."""
    items: Sequence[pl.DataFrame]
    """The table of items of each replication."""
    by_ability: pl.DataFrame
    by_behaviour: pl.DataFrame
    by_group: pl.DataFrame
    rules_broken: Mapping[str, int]

    def value(self, measure: str) -> float | None:
        return self.estimates[measure].value if measure in self.estimates else None

    def text(self, measure: str) -> str:
        return written(measure, self.value(measure))

    @property
    def assumes_pace(self) -> bool:
        """Whether its times were generated, and for items whose models say nothing about time."""
        timed = "true_seconds" in self.items[0].columns or self.items[0]["model"].is_in(["srt", "wsrt"]).any()
        return "true_ability" in self.sample.columns and not timed


def by_arm(table: pl.DataFrame) -> dict[str, dict[str, Estimate]]:
    """Measures, differences or times, by arm and name."""
    found: dict[str, dict[str, Estimate]] = {}
    for arm, name, *numbers in table.drop("baseline", strict=False).iter_rows():
        found.setdefault(arm, {})[name] = Estimate(*numbers)
    return found
