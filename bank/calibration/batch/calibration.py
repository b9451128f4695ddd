"""`Calibration`: what `calibrate` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import polars as pl

from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.files import bank_table
from tempocat.bank.items import Item
from tempocat.errors import DataError
from tempocat.tables.forks import fork_safe


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """A bank, and how it came about. With several scales, `scales[name]` has the same figures for each."""

    items: list[Item]
    scales: dict[str, FittedBank]
    """The fit of each scale, by its name. A bank without scales has one, named ""."""
    correlations: pl.DataFrame
    """Between the scales' abilities: a square table whose first column is `scale`."""

    @classmethod
    def of(cls, items: list[Item], fits: Mapping[str, FittedBank], correlations: pl.DataFrame) -> Self:
        """Each fit is given its share of the whole bank, which has items without responses too."""
        scales = {}
        for name, fit in fits.items():
            answered = {item.id for item in fit.items}
            own = [item for item in items if len(fits) == 1 or item.id in answered or item.scale == name]
            scales[name] = replace(fit, items=own)
        return cls(items, scales, correlations)

    def __repr__(self) -> str:
        return f"Calibration(model={self.model!r}, time_weight={self.time_weight!r}, reason={self.reason!r})"

    @property
    def model(self) -> str:
        """The model's name. Scales that differ in it give a list with commas."""
        return ", ".join(dict.fromkeys(fit.model for fit in self.scales.values()))

    @property
    def reason(self) -> str:
        """Why this model, in plain words."""
        return self._by_scale({name: fit.reason for name, fit in self.scales.items()})

    @property
    def description(self) -> str:
        """What the bank's parameters are, in plain words."""
        return self._by_scale({name: fit.description for name, fit in self.scales.items()})

    @property
    def time_weight(self) -> float:
        """The time slopes as a share of the accuracy slopes, averaged over the scales: 1 under plain SRT."""
        return sum(fit.time_weight for fit in self.scales.values()) / len(self.scales)

    @property
    def comparison(self) -> pl.DataFrame:
        """A row for each model that was fitted, and with several scales a column `scale`."""
        return self._comparison()

    @fork_safe
    def _comparison(self) -> pl.DataFrame:
        tables = [fit.comparison.select(pl.lit(name).alias("scale"), pl.all()) for name, fit in self.scales.items()]
        return pl.concat(tables, how="diagonal") if len(tables) > 1 else tables[0].drop("scale")

    @property
    def population(self) -> tuple[float, float]:
        """The mean and SD of ability: 0 and 1, unless anchors or first attempts set the scale.

        Raises `DataError` if scales differ in them.
        """
        first, *others = {fit.population for fit in self.scales.values()}
        if others:
            raise DataError("each scale has a population of its own: see scales[name].population")
        return first

    @property
    def log_likelihood(self) -> float:
        """Marginal over ability, and summed over the scales. A time counts as the density of its score from −1 to 1."""
        return sum(fit.log_likelihood for fit in self.scales.values())

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.scales.values())

    @property
    def dependent_pairs(self) -> list[tuple[str, str, float]]:
        """The ids of items whose answers agree more than ability explains, and the correlation of their residuals."""
        return [pair for fit in self.scales.values() for pair in fit.dependent_pairs]

    @fork_safe
    def table(self) -> pl.DataFrame:
        """The bank in the bank format, with standard errors and each item's number of responses."""
        figures = pl.concat([fit.figures() for fit in self.scales.values()], how="diagonal")
        ids = pl.DataFrame({"item": [item.id for item in self.items]})
        figures = ids.join(figures, "item", "left", maintain_order="left").drop("item")
        return bank_table(self.items, figures.with_columns(pl.col("responses").fill_null(0)).to_dict(as_series=False))

    @fork_safe
    def write_report(self, path: str | Path) -> None:
        """One self-contained HTML page on the model, the test and each item's fit."""
        from tempocat.bank.calibration.batch.diagnostics.report import report

        report(self.scales, self.correlations).write(path)

    def _by_scale(self, sentences: Mapping[str, str]) -> str:
        """What all scales have in common, or else each one's own text after its name."""
        first, *others = set(sentences.values())
        return " ".join(f"{name}: {text}" for name, text in sentences.items()) if others else first
