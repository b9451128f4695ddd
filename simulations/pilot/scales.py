"""Several scales in a simulation: examinees' correlated abilities, and how well each scale was measured."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tempocat.bank.ability.precision import Z_95
from tempocat.bank.scales import is_possible
from tempocat.compiled import Floats
from tempocat.engine.config.schema import Config, ScaleSettings
from tempocat.engine.operations.scale_columns import scale_column, scales_of
from tempocat.errors import ConfigError
from tempocat.simulations.pilot.settings import Distribution, Population


def true_correlations(population: Population, config: Config, scales: Sequence[str]) -> Floats:
    """Those of the population, or else those that the test assumes. Raises `ConfigError`."""
    given = population.correlations
    if given is None:
        return config.scales.matrix(scales)
    if isinstance(given, dict) and (lacking := [name for name in scales if name not in given]):
        raise ConfigError(f"population.correlations lacks the bank's scale {lacking[0]!r}")
    matrix = ScaleSettings(correlations=given).matrix(scales)
    if not is_possible(matrix):
        raise ConfigError(f"population.correlations: {len(scales)} scales cannot all correlate {given}")
    return matrix


def correlated(distribution: Distribution, correlations: Floats, generator: np.random.Generator, count: int) -> Floats:
    """Abilities by examinee and scale. Each scale has the `distribution`, and a normal copula joins them."""
    from scipy.special import ndtr

    normal = generator.standard_normal((count, len(correlations))) @ np.linalg.cholesky(correlations).T
    return distribution.quantiles(ndtr(normal).clip(2.0**-54, 1 - 2.0**-53).ravel()).reshape(normal.shape)


def true_columns(abilities: Floats, config: Config, scales: Sequence[str]) -> dict[str, Floats]:
    """Each scale's true ability and, if each must reach the cut scores, the lowest of those that must."""
    columns = {scale_column(scale, "true_ability"): own for scale, own in zip(scales, abilities.T, strict=True)}
    if any(deciding := [config.decides_on(scale) for scale in scales]):
        columns["true_lowest_ability"] = abilities[:, deciding].min(axis=1)
    return columns


def by_scale(completed: pl.DataFrame) -> pl.DataFrame:
    """The measures of each scale's ability, in a table of the examinees who completed their test."""
    rows = []
    for scale in scales_of(completed) if len(completed) else ():
        ability, error, items = (
            completed[scale_column(scale, field)].to_numpy() for field in ("ability", "standard_error", "items")
        )
        row: dict[str, Any] = {"scale": scale, "mean_items": items.mean(), "mean_standard_error": error.mean()}
        row["reliability"] = ability.var() / (ability.var() + np.mean(error**2))
        if (column := scale_column(scale, "true_ability")) in completed.columns:
            miss = ability - completed[column].to_numpy()
            row |= {
                "rmse": np.sqrt(np.mean(miss**2)),
                "bias": miss.mean(),
                "coverage": np.mean(abs(miss) <= Z_95 * error),
            }
        rows.append(row)
    return pl.DataFrame(rows)


def of_scales(completed: pl.DataFrame) -> dict[str, float | None]:
    """The measures that sum up `by_scale`. There are none for a one-scale test."""
    table = by_scale(completed)
    if not len(table):
        return {}
    values: dict[str, float | None] = {"scale_standard_error": float(table["mean_standard_error"].to_numpy().mean())}
    if "rmse" in table.columns:
        values["scale_rmse"] = float(np.sqrt(np.mean(table["rmse"].to_numpy() ** 2)))
        values["scale_coverage"] = float(table["coverage"].to_numpy().mean())
    return values
