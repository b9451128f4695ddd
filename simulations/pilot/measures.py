"""What a run is judged by. Sums are numpy's, whose order is fixed, so a seed gives the same digits on any worker."""

from collections.abc import Sequence
from math import inf, isfinite
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from tempocat.bank.ability.precision import Z_95
from tempocat.compiled import Floats, Ints
from tempocat.engine.config.schema import Config
from tempocat.simulations.pilot.scales import of_scales

Values = dict[str, float | None]

_UNDECIDED = pl.col("needs_review")


class Measure(NamedTuple):
    label: str
    unit: Literal["", "share", "count", "items", "seconds"] = ""
    signed: bool = False

    @property
    def range(self) -> tuple[float, float]:
        return (-inf, inf) if self.signed else (0.0, 1.0 if self.unit == "share" else inf)


MEASURES = {
    "examinees": Measure("Examinees", "count"),
    "completed": Measure("Tests completed", "share"),
    "rmse": Measure("RMSE"),
    "bias": Measure("Bias", signed=True),
    "coverage": Measure("Coverage of 95% intervals", "share"),
    "correlation": Measure("Correlation with true ability", signed=True),
    "reported_rmse": Measure("RMSE of the reported ability"),
    "mean_standard_error": Measure("Mean standard error"),
    "reliability": Measure("Marginal reliability"),
    "scale_rmse": Measure("RMSE on a scale"),
    "scale_coverage": Measure("Coverage on a scale", "share"),
    "scale_standard_error": Measure("Mean standard error on a scale"),
    "gain": Measure("Measured gain", signed=True),
    "true_gain": Measure("True gain", signed=True),
    "mean_items": Measure("Mean scored items", "items"),
    "mean_seconds": Measure("Mean duration", "seconds"),
    "long_seconds": Measure("Duration, 95th percentile", "seconds"),
    "out_of_time": Measure("Ran out of time", "share"),
    "flagged": Measure("Sessions flagged", "share"),
    "pass_rate": Measure("Pass rate", "share"),
    "classification_accuracy": Measure("Classified correctly", "share"),
    "false_pass": Measure("Placed too high", "share"),
    "false_fail": Measure("Placed too low", "share"),
    "group_gap": Measure("Widest gap in bias between groups"),
    "max_exposure": Measure("Highest exposure rate", "share"),
    "unused": Measure("Production items never used", "share"),
    "overlap": Measure("Overlap of two tests", "share"),
    "violations": Measure("Tests that break a content rule", "share"),
    "pretest_items": Measure("Pretest items", "count"),
    "pretest_finished": Measure("Pretest items finished", "share"),
    "pretest_rejected": Measure("Pretest items rejected", "share"),
    "pretest_undecided": Measure("Pretest items left for review", "share"),
    "responses_per_item": Measure("Responses for a finished item", "count"),
    "responses_needed": Measure("Responses until all finish", "count"),
    "examinees_needed": Measure("Examinees until all finish", "count"),
    "days_needed": Measure("Days until all finish", "items"),
    "slope_error": Measure("Mean error of calibrated slopes", "share", signed=True),
    "difficulty_rmse": Measure("RMSE of calibrated difficulties"),
}
_GAINS = pl.col("ability", "true_ability").last() - pl.col("ability", "true_ability").first()
COMPLETED = ~pl.col("stop_reason").is_in(["expired", "ended"])
_BAND_WIDTH, _BANDS = 0.5, 6  # in prior SDs, and how many on each side of the middle one


def of_examinees(examinees: pl.DataFrame, config: Config) -> Values:
    """The measures of a table of examinees. One that does not apply is left out.

    Drop-outs count only in `examinees` and `completed`.
    """
    done = examinees.get_column("stop_reason").to_frame().select(COMPLETED).to_series()
    values: Values = {"examinees": len(examinees), "completed": _mean(done.to_numpy())}
    if not done.any():
        return values
    table = examinees if done.all() else examinees.filter(done)
    ability, error, reported = (table[name].to_numpy() for name in ("ability", "standard_error", "reported_ability"))
    true = table["true_ability"].to_numpy() if "true_ability" in table.columns else None
    true_score = true
    if true is not None and true_score is not None:
        values["rmse"] = _root_mean_square(ability - true)
        values["bias"] = _mean(ability - true)
        if "true_lowest_ability" in table.columns:  # what the score stands for, when each of several scales must pass
            true_score = table["true_lowest_ability"].to_numpy()
        reported_error = table["score_error"].to_numpy() / config.score.slope
        values["coverage"] = _mean((np.abs(reported - true_score) <= Z_95 * reported_error)[~np.isnan(reported)])
        if np.ptp(true) and np.ptp(ability):
            values["correlation"] = float(np.mean((true - true.mean()) * ability) / (true.std() * ability.std()))
        values["reported_rmse"] = _root_mean_square((reported - true_score)[~np.isnan(reported)])
        if "group" in table.columns:
            values["group_gap"] = _widest_gap(reported - true_score, table["group"].to_physical().to_numpy())
    if true is not None and "attempt" in table.columns:
        gains = table.group_by("person", maintain_order=True).agg(_GAINS)
        values["gain"] = _mean(gains["ability"].to_numpy())
        values["true_gain"] = _mean(gains["true_ability"].to_numpy())
    values["mean_standard_error"] = _mean(error)
    values["reliability"] = float(ability.var() / (ability.var() + np.mean(error**2)))
    values |= of_scales(table)
    values["mean_items"] = _mean(table["items"].to_numpy())
    if len(seconds := table["seconds"].drop_nulls().to_numpy()):
        values["mean_seconds"] = _mean(seconds)
        values["long_seconds"] = float(np.quantile(seconds, 0.95))
    if config.stop.max_seconds:
        values["out_of_time"] = _mean((table["stop_reason"] == "max_seconds").to_numpy())
    values["flagged"] = _mean((~table["validity"].is_in(["valid", "provisional"])).to_numpy())
    decided = (table["validity"] != "provisional").to_numpy()
    return values | _classification(
        reported[decided], None if true_score is None else true_score[decided], config.stop.cut_scores
    )


def of_items(items: pl.DataFrame, examinees: int) -> Values:
    rates = items["exposure_rate"].to_numpy()
    values: Values = {"max_exposure": float(rates.max())}
    values["unused"] = _mean(rates[(items["status"] == "production").to_numpy()] == 0)
    if examinees > 1 and rates.any():  # the items that two examinees share, over the length, averaged over all pairs
        values["overlap"] = float((rates * (rates * examinees - 1)).sum() / ((examinees - 1) * rates.sum()))
    return values | _pretesting(items.filter("pretested"))


def by_ability(examinees: pl.DataFrame, config: Config) -> pl.DataFrame:
    """The measures in bands of ability, half a prior SD wide. The outer bands take in all beyond them.

    Bands are of true ability, where that is known.
    """
    prior = config.prior
    column = "true_ability" if "true_ability" in examinees.columns else "ability"
    steps = ((pl.col(column) - prior.mean) / (_BAND_WIDTH * prior.sd)).round().clip(-_BANDS, _BANDS) + 0.0
    return _by(examinees, config, (prior.mean + _BAND_WIDTH * prior.sd * steps).alias("ability"))


def by_behaviour(examinees: pl.DataFrame, config: Config) -> pl.DataFrame:
    """The measures by kind of examinee. Bias and RMSE are those of the reported ability, after any flag."""
    if "behaviour" not in examinees.columns:
        return pl.DataFrame(schema={"behaviour": pl.String, "examinees": pl.Int64})
    scored = examinees.with_columns(ability=pl.coalesce("reported_ability", "ability"))
    return _by(scored, config, pl.col("behaviour")).drop("coverage", strict=False)


def by_group(examinees: pl.DataFrame, config: Config) -> pl.DataFrame:
    """The measures by simulated group. Bias and RMSE are those of the reported ability."""
    if "group" not in examinees.columns:
        return pl.DataFrame(schema={"group": pl.String, "examinees": pl.Int64})
    scored = examinees.with_columns(ability=pl.coalesce("reported_ability", "ability"))
    return _by(scored, config, pl.col("group"))


def _widest_gap(errors: Floats, groups: Ints) -> float | None:
    """The highest mean error of a group less the lowest, among those who have a score."""
    scored = ~np.isnan(errors)
    biases = [errors[scored & (groups == group)].mean() for group in np.unique(groups[scored])]
    return float(np.ptp(biases)) if len(biases) > 1 else None


def _by(examinees: pl.DataFrame, config: Config, key: pl.Expr) -> pl.DataFrame:
    keys = examinees.select(pl.when(COMPLETED).then(key).alias(key.meta.output_name())).to_series()
    wanted = ("examinees", "bias", "rmse", "coverage", "mean_standard_error", "mean_items", "mean_seconds", "flagged")
    rows = []
    for value in keys.drop_nulls().unique().sort():
        values = of_examinees(examinees.filter(keys == value), config)
        names = [name for name in (*wanted, "pass_rate", "classification_accuracy") if name in values]
        rows.append({keys.name: value} | {name: values[name] for name in names})
    return pl.DataFrame(rows) if rows else pl.DataFrame(schema={keys.name: keys.dtype, "examinees": pl.Int64})


def _classification(reported: Floats, true: Floats | None, cuts: Sequence[float]) -> Values:
    if not cuts:
        return {}
    level = np.searchsorted(sorted(cuts), np.nan_to_num(reported, nan=-inf), side="right")  # no score is no pass
    if true is None:
        return {"pass_rate": _mean(level > 0)}
    over = level - np.searchsorted(sorted(cuts), true, side="right")
    shares = {
        "pass_rate": level > 0,
        "classification_accuracy": over == 0,
        "false_pass": over > 0,
        "false_fail": over < 0,
    }
    return {name: _mean(flags) for name, flags in shares.items()}


def _pretesting(items: pl.DataFrame) -> Values:
    """The measures of pretesting. Those of what all items needed are None while any item is unfinished."""
    if not len(items):
        return {}
    finished = items.drop_nulls("finished_after")
    needed: dict[str, Any] = {
        "responses_needed": items["pretest_responses"].sum(),
        "examinees_needed": finished["finished_after"].max(),
    } | ({"days_needed": finished["finished_day"].max()} if "finished_day" in items.columns else {})
    values: Values = {
        "pretest_items": len(items),
        "pretest_finished": len(finished) / len(items),
        "pretest_rejected": _mean((items["status"] == "rejected").to_numpy()),
        "pretest_undecided": _mean(items.select(_UNDECIDED).to_series().to_numpy()),
        "responses_per_item": _mean(finished["pretest_responses"].to_numpy()),
        **{name: value if len(finished) == len(items) else None for name, value in needed.items()},
    }
    if "true_difficulty" in items.columns:
        passed = finished.filter(pl.col("status").is_in(["production", "calibrated"]), ~_UNDECIDED)
        values["slope_error"] = _mean((passed["discrimination"] / passed["true_discrimination"] - 1).to_numpy())
        values["difficulty_rmse"] = _root_mean_square((passed["difficulty"] - passed["true_difficulty"]).to_numpy())
    return values


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) and isfinite(values.mean()) else None


def _root_mean_square(values: Floats) -> float | None:
    return float(np.sqrt(np.mean(values**2))) if len(values) else None


def written(name: str, value: float | None, signed: bool = False) -> str:
    """A measure's value for a reader."""
    if value is None or not isfinite(value):
        return "–"
    unit = MEASURES[name].unit
    sign = "+" if signed else ""
    if unit == "seconds":
        text = f"{value / 60:{sign},.1f} min" if abs(value) >= 90 else f"{value:{sign}.0f} s"
    else:
        text = format(value, sign + {"": "z.3f", "share": "z.1%", "count": "z,.0f", "items": "z,.1f"}[unit])
    return text.replace("-", "−")
