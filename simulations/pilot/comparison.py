"""Arms' measures and their differences, with 95% Monte Carlo intervals.

Replications are independent, and arms share each one's random numbers, so a difference is taken within a replication
and Student's t applies across them. A lone replication is split into groups of examinees instead, which says nothing
about measures of the whole bank.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import inf, sqrt
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from tempocat.compiled import Floats
from tempocat.latency import compare
from tempocat.simulations.pilot.measures import COMPLETED, MEASURES
from tempocat.simulations.pilot.report.evidence import Estimate, by_arm
from tempocat.simulations.pilot.runs import Run
from tempocat.simulations.pilot.settings import Goal

Runs = Mapping[str, Sequence[Run]]
"""Each arm's replications, with the baseline arm first."""

_TIMES = {
    "response": pl.col("seconds") / (pl.col("items") + pl.col("pretest_items")),
    "test": pl.col("seconds"),
}


def measured(runs: Runs) -> pl.DataFrame:
    """Each arm's measures, with intervals. A measure that any replication lacks has no value."""
    rows = []
    for arm, own in runs.items():
        for name in _names(own):
            lowest, highest = MEASURES[name].range
            value, low, high = _estimate(*_samples(own, name))
            rows.append((arm, name, value, low and max(low, lowest), high and min(high, highest)))
    return _table(rows, ("arm", "measure"), Estimate._fields)


def differences(runs: Runs) -> pl.DataFrame:
    """Each arm's measures less the baseline's, with intervals."""
    (baseline, base), *others = runs.items()
    rows = []
    for arm, own in others:
        for name in (name for name in _names(own) if name in _names(base)):
            (values, units), (base_values, base_units) = _samples(own, name), _samples(base, name)
            paired = units - base_units if len(units) == len(base_units) else units[:0]
            rows.append((arm, baseline, name, *_estimate(values - base_values, paired)))
    return _table(rows, ("arm", "baseline", "measure"), ("difference", "ci_low", "ci_high"))


def replications(runs: Runs) -> pl.DataFrame:
    rows = [
        {"arm": arm, "replication": number} | {name: run.summary.get(name) for name in _names(own)}
        for arm, own in runs.items()
        for number, run in enumerate(own, 1)
    ]
    return pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})


def times(runs: Runs) -> pl.DataFrame:
    """The probabilistic index: the chance that someone in an arm takes longer than someone in the baseline.

    An examinee is one observation, by their mean time for a response and by their time for the whole test. With one
    replication the interval is that of independent samples, which is too wide when arms share their examinees.
    """
    (baseline, base), *others = runs.items()
    found: dict[tuple[str, str], list[Estimate]] = {}
    for number, base_run in enumerate(base if others else ()):
        first = _times(base_run)
        for arm, own in others:
            for column in _times(own[number]):
                if column.count() and first[column.name].count():
                    index = compare(first[column.name].to_numpy(), column.to_numpy())
                    found.setdefault((arm, column.name), []).append(Estimate(index.pi, index.ci_low, index.ci_high))
    rows = []
    for (arm, time), each in found.items():
        indices = np.array([index.value for index in each])
        value, low, high = each[0] if len(each) == 1 else _estimate(indices, indices)
        rows.append((arm, baseline, time, value, low and max(low, 0.0), high and min(high, 1.0)))
    return _table(rows, ("arm", "baseline", "time"), ("pi", "ci_low", "ci_high"))


def verdicts(measures: pl.DataFrame, goals: Mapping[str, Goal]) -> pl.DataFrame:
    """Judge each arm against each goal: "met" or "missed" when the whole interval says so, and otherwise "unsure"."""
    estimates = by_arm(measures)
    rows = []
    for arm, own in estimates.items():
        for name, goal in goals.items():
            value, low, high = own.get(name, Estimate(None))
            floor = -inf if goal.min is None else goal.min
            ceiling = inf if goal.max is None else goal.max
            if value is None:
                verdict = "missed" if name in own else "not measured"
            else:
                low, high = (value, value) if low is None or high is None else (low, high)
                inside = floor <= low and high <= ceiling
                outside = high < floor or low > ceiling
                verdict = "met" if inside else "missed" if outside else "unsure"
            rows.append((arm, name, verdict, value, goal.min, goal.max))
    return _table(rows, ("arm", "measure", "verdict"), ("value", "min", "max"))


def pooled(groups: pl.DataFrame, key: str) -> pl.DataFrame:
    """Tables by ability or behaviour from several replications, as if from one."""
    rows = []
    for (value,), group in groups.sort(key, maintain_order=True).group_by(key, maintain_order=True):
        counts = group["examinees"].to_numpy()
        row = {key: value, "examinees": int(counts.sum())}
        for column in group.drop(key, "examinees"):
            values = column.cast(pl.Float64).to_numpy()
            power = 2 if column.name == "rmse" else 1
            known = ~np.isnan(values)
            mean = np.average(values[known] ** power, weights=counts[known]) if known.any() else np.nan
            row[column.name] = float(mean ** (1 / power))
        rows.append(row)
    return pl.DataFrame(rows).fill_nan(None) if rows else groups


def _names(runs: Sequence[Run]) -> Iterator[str]:
    return (name for name in MEASURES if any(name in run.summary for run in runs))


def _samples(runs: Sequence[Run], name: str) -> tuple[Floats, Floats]:
    """A measure in each replication, and in each of the independent units that its error is judged by."""
    values = np.array([run.summary.get(name) for run in runs], float)
    if len(runs) > 1:
        return values, values
    return values, np.array([fold.get(name) for fold in runs[0].folds if name != "examinees"], float)


def _estimate(values: Floats, units: Floats) -> Estimate:
    if np.isnan(value := float(values.mean())):
        return Estimate(None)
    if len(units) < 2 or np.isnan(units).any():
        return Estimate(value)
    margin = float(stdtrit(len(units) - 1, 0.975) * units.std(ddof=1)) / sqrt(len(units))
    return Estimate(value, value - margin, value + margin)


def _times(run: Run) -> pl.DataFrame:
    return run.table("examinees").filter(COMPLETED).select(**_TIMES).collect()


def _table(rows: Sequence[tuple[Any, ...]], texts: Sequence[str], numbers: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(rows, dict.fromkeys(texts, pl.String) | dict.fromkeys(numbers, pl.Float64), orient="row")
