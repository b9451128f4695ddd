"""What a study of DIF found, as tables and in words."""

from dataclasses import dataclass, field
from math import isnan

import polars as pl

from tempocat.bank.fairness.times import TimeComparison


@dataclass(frozen=True, eq=False)
class DifResults:
    """docs/fairness.md describes the columns of the tables."""

    group: str
    """What the groups differ in."""
    items: pl.DataFrame = field(repr=False)
    groups: pl.DataFrame = field(repr=False)
    """A row for the reference group and one for the focal group, with what the clock costs each."""
    times: TimeComparison
    ability_gap: float
    """The focal group's mean ability less the reference group's, in SDs."""
    matched_on: str
    purified: bool
    curves: pl.DataFrame = field(repr=False)
    """`item, stratum, focal, responses, mean_score`: the evidence behind each item's statistics."""
    by_model: bool = False
    """Whether priors by group chose the items, so that the item model tested them in place of the strata."""

    def table(self) -> pl.DataFrame:
        """A row for each item."""
        return self.items

    @property
    def summary(self) -> str:
        """The findings in a few sentences."""
        return " ".join([self._of_items(), *self.time_sentences()])

    def label(self, focal: bool) -> str:
        return f"{self.group} = {self.groups['value'][int(focal)]}"

    def time_sentences(self) -> list[str]:
        """Nothing if the responses have no times."""
        sentences = []
        if not isnan(self.times.pi):
            chance = "" if self.times.p_value < 0.05 else ", which could be chance"
            sentences.append(
                f"On the same item and at equal ability, the focal group takes {self.times.ratio:.2f} times as long, "
                f"and is the slower in {self.times.pi:.0%} of pairs{chance}."
            )
        reference, focal = self.groups["clock_cost"]
        if focal is not None:
            sentences.append(
                f"The clock {_change(focal)} the focal group's mean ability by {abs(focal):.2f}, "
                f"and {_change(reference)} the reference group's by {abs(reference):.2f}."
            )
        return sentences

    def _of_items(self) -> str:
        large = self.items.filter(category="C")
        against = large.filter(pl.col("delta") < 0).height
        direction = f", {against:,} of them against the focal group" if large.height else ""
        untested = self.items["category"].null_count()
        return (
            f"Comparing {self.label(True)} (the focal group) with {self.label(False)}, large DIF (C) was found in "
            f"{large.height:,} of {self.items.height - untested:,} items{direction}, and moderate DIF (B) in "
            f"{self.items.filter(category='B').height:,}."
        ) + f" Another {untested:,} had too few responses, or too few items beside them, to be judged." * (untested > 0)


def _change(cost: float) -> str:
    return "raises" if cost <= -0.005 else "lowers"
