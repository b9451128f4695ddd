"""The fit of one scale, as the bank's table and the report read it."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tempocat.bank.calibration.batch.estimates import Estimates
from tempocat.bank.calibration.batch.families import Family, Solution
from tempocat.bank.calibration.batch.inputs import (
    CalibrationInputs,
)
from tempocat.bank.calibration.batch.screening.pairs import DependentPair
from tempocat.bank.files.banks.writer import number_list
from tempocat.bank.items import Item


@dataclass(frozen=True, eq=False)
class FittedBank:
    """Estimated items, the model that was chosen for them, and the fit that they come from."""

    items: list[Item] = field(repr=False)
    model: str
    time_weight: float
    """The time slopes as a share of the accuracy slopes: 1 under plain SRT, and 0 for accuracy alone."""
    reason: str
    """Why this model, in plain words."""
    comparison: pl.DataFrame = field(repr=False)
    """A row for each model that was fitted."""
    solution: Solution = field(repr=False)
    estimates: Estimates = field(repr=False)
    """The items that have responses, in the order of `inputs`."""
    inputs: CalibrationInputs = field(repr=False)
    """Every response. The solution's own inputs lack the answers to an item that repeats another."""
    pairs: list[DependentPair] = field(repr=False)
    rapid_guesses: dict[str, int] = field(repr=False, default_factory=dict)
    """By item id, how many of its responses were left out of `inputs`. It is empty if none were."""
    left_out: tuple[int, ...] = field(repr=False, default=())
    """The persons left out of `inputs` for not really answering, by their place among those who answered the scale."""

    @property
    def disengaged(self) -> int:
        """How many persons are `left_out`."""
        return len(self.left_out)

    @property
    def dependent_pairs(self) -> list[tuple[str, str, float]]:
        """The ids of items whose answers agree more than ability explains, and the correlation of their residuals."""
        items = self.inputs.items
        return [(items[pair.first].id, items[pair.second].id, pair.correlation) for pair in self.pairs]

    @property
    def with_unused_categories(self) -> list[str]:
        """The ids of the estimated partial-credit items that have a category which nobody chose."""
        used = np.count_nonzero(self.inputs.sample.category_counts, axis=1)
        estimated = self.inputs.is_partial_credit & ~self.inputs.anchored
        return [
            item.id
            for item, own, count in zip(self.inputs.items, estimated, used, strict=True)
            if own and count < item.categories
        ]

    @property
    def description(self) -> str:
        """What the bank's parameters are, in a sentence."""
        if not self.time_weight:
            return f"The model is {self.model}, on accuracy alone."
        if self.solution.family is Family.TWO_PL:
            return f"The bank has the 2PL's parameters, with time added at a weight of {self.time_weight:.2f}."
        return f"The model is {self.model}, with a weight on time of {self.time_weight:.2f}."

    @property
    def population(self) -> tuple[float, float]:
        """The mean and SD of ability: 0 and 1, unless anchors or first attempts set the scale."""
        return self.solution.population

    @property
    def log_likelihood(self) -> float:
        """Marginal over ability. A time counts as the density of its score from −1 to 1."""
        return self.solution.fit.evaluation.log_likelihood

    @property
    def converged(self) -> bool:
        return self.solution.fit.converged

    def figures(self) -> pl.DataFrame:
        """For each answered `item`, the standard errors that an `Item` has no field for, and its responses."""
        columns = {"item": [item.id for item in self.inputs.items], **self.estimates.errors}
        figures = pl.DataFrame(columns).fill_nan(None)
        if self.estimates.step_errors.size:
            lists = [number_list(tuple(row[~np.isnan(row)])) for row in self.estimates.step_errors]
            kept = [listed if item.steps else None for listed, item in zip(lists, self.estimates.items, strict=True)]
            figures = figures.with_columns(steps_se=pl.Series(kept, dtype=pl.String))
        left_out = np.array([self.rapid_guesses.get(item.id, 0) for item in self.inputs.items])
        figures = figures.with_columns(responses=self.inputs.sample.counts + left_out)
        return figures.with_columns(rapid_guesses=left_out) if self.rapid_guesses else figures
