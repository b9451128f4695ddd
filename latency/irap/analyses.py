"""The paper's analyses of a sample: reliability, and how far outliers and general speed move the two scores."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from tempocat.compiled import Floats
from tempocat.latency.irap.effects import Scoring, effects
from tempocat.latency.irap.trials import OVERALL, Trials

OUTLIER_SDS = 2.5
_SCORE = ["person", "trial_type"]
_Z95 = 1.959963984540054


@dataclass(frozen=True)
class Analyses:
    """`people` has a row for each score. The other tables have one for each trial type, and one overall."""

    people: pl.DataFrame
    """`pi` and `d`; each again with `_odd`, `_even` and `_trimmed`; `point_biserial`, `speed` and `difference`."""
    effects: pl.DataFrame
    means: pl.DataFrame
    """For `pi` and `d`: the sample's mean, with Student's interval and a two-sided test of no effect."""
    reliability: pl.DataFrame
    shapes: pl.DataFrame
    outliers: pl.DataFrame
    speed: pl.DataFrame


def analyse(trials: Trials, scoring: Scoring) -> Analyses:
    """Compute the report's tables. A figure is null if it needs more people, or more spread, than there is."""
    people = _people(trials, scoring)
    sides = _sides(trials)
    names = pl.DataFrame({"trial_type": [*trials.trial_types, OVERALL]})

    def by_type(frame: pl.DataFrame, **figures: pl.Expr) -> pl.DataFrame:
        found = frame.group_by("trial_type").agg(**figures).fill_nan(None)
        return names.join(found, on="trial_type", maintain_order="left")

    pi, d = pl.col("pi"), pl.col("d")
    significant = pl.col("p_value") < 1 - scoring.level
    outliers = by_type(people, **_moved("pi"), **_moved("d"))
    gaps = [_correlation_gap(people.filter(trial_type=name)) for name in outliers["trial_type"]]
    return Analyses(
        people.with_columns(person=pl.Series(trials.persons).gather(people["person"])),
        by_type(
            people,
            people=pi.count(),
            pi_mean=pi.mean(),
            pi_sd=pi.std(),
            d_mean=d.mean(),
            d_sd=d.std(),
            above=(significant & (pi > 0.5)).sum(),
            below=(significant & (pi < 0.5)).sum(),
            r=_correlation(pi, d),
            opposite=((pi - 0.5) * d < 0).sum(),
        ),
        _means(by_type(people, **_moments("pi"), **_moments("d")), scoring.level),
        by_type(people, **_halves("pi"), **_halves("d")),
        by_type(sides, **_shapes()),
        outliers.hstack(pl.DataFrame(gaps, dict.fromkeys(["gap", "gap_low", "gap_high"], pl.Float64), orient="row")),
        by_type(
            people,
            difference=_correlation(pl.col("difference").abs(), pl.col("speed")),
            d=_correlation(d, pl.col("speed")),
            pi=_correlation(pi, pl.col("speed")),
            d_size=_correlation(d.abs(), pl.col("speed")),
            pi_size=_correlation((pi - 0.5).abs(), pl.col("speed")),
        ),
    )


def _people(trials: Trials, scoring: Scoring) -> pl.DataFrame:
    people = effects(trials, scoring)
    subsets = {"_odd": pl.col("odd"), "_even": ~pl.col("odd"), "_trimmed": ~_is_outlier()}
    for suffix, keep in subsets.items():
        again = effects(trials.filter(keep), scoring).select(*_SCORE, "pi", "d")
        people = people.join(again, on=_SCORE, how="left", suffix=suffix, maintain_order="left")
    seconds, inconsistent = pl.col("seconds"), pl.col("inconsistent")
    difference = seconds.filter(inconsistent).mean() - seconds.filter(~inconsistent).mean()
    speed = trials.frame.group_by("person").agg(speed=seconds.mean())
    return people.join(_for_each_score(trials, [], difference=difference), on=_SCORE, maintain_order="left").join(
        speed, on="person", maintain_order="left"
    )


def _moments(name: str) -> dict[str, pl.Expr]:
    score = pl.col(name)
    return {f"{name}_count": score.count(), f"{name}_mean": score.mean(), f"{name}_sd": score.std()}


def _means(summary: pl.DataFrame, level: float) -> pl.DataFrame:
    from scipy.special import stdtr, stdtrit

    columns: dict[str, Floats] = {}
    for name, no_effect in (("pi", 0.5), ("d", 0.0)):
        count, mean, sd = summary.select(f"{name}_count", f"{name}_mean", f"{name}_sd").cast(pl.Float64).to_numpy().T
        error = np.where(sd > 1e-12, sd, np.nan) / np.sqrt(count)
        half = error * stdtrit(count - 1, (1 + level) / 2)
        p_value = 2 * stdtr(count - 1, -abs(mean - no_effect) / error)
        columns |= {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half, f"{name}_p_value": p_value}
    return summary.select("trial_type").with_columns(**columns).fill_nan(None)


def _is_outlier() -> pl.Expr:
    """Whether a latency is an outlier among its person's trials of one trial type and one kind of block.

    Block pairs are pooled for this, since one block is too short to show an outlier.
    """
    seconds = pl.col("seconds")
    far = ((seconds - seconds.mean()).abs() >= OUTLIER_SDS * seconds.std()) & (seconds.std() > 1e-12)
    return far.over("person", "trial_type", "inconsistent").fill_null(False)


def _for_each_score(trials: Trials, keys: list[str], /, **figures: pl.Expr) -> pl.DataFrame:
    """Aggregate the trials behind each score, split further by `keys`."""
    overall = trials.frame.group_by("person", *keys).agg(**figures).with_columns(trial_type=pl.lit(OVERALL))
    if not trials.trial_types:
        return overall
    typed = trials.frame.group_by(*_SCORE, *keys).agg(**figures)
    typed = typed.with_columns(trial_type=pl.Series(trials.trial_types).gather(typed["trial_type"]))
    return pl.concat([typed, overall], how="diagonal")


def _sides(trials: Trials) -> pl.DataFrame:
    """The shape of each score's consistent and inconsistent latencies, and an F test of their variances."""
    from scipy.special import fdtr

    seconds = pl.col("seconds")
    marked = Trials(trials.persons, trials.trial_types, trials.frame.with_columns(outlier=_is_outlier()))
    sides = _for_each_score(
        marked, ["inconsistent"], trials=pl.len(), skew=seconds.skew(), var=seconds.var(), outliers=pl.sum("outlier")
    )
    both = sides.filter(inconsistent=False).join(sides.filter(inconsistent=True), on=_SCORE, suffix="_other")
    below = fdtr(*(both[name].to_numpy() - 1.0 for name in ("trials", "trials_other")), both["var"] / both["var_other"])
    return both.with_columns(unequal=np.abs(np.asarray(below) - 0.5) > 0.475)


def _shapes() -> dict[str, pl.Expr]:
    return {
        "skewed_consistent": (pl.col("skew").fill_nan(0) > 1).mean(),
        "skewed_inconsistent": (pl.col("skew_other").fill_nan(0) > 1).mean(),
        "unequal_variances": pl.mean("unequal"),
        "outlier_consistent": (pl.col("outliers") > 0).mean(),
        "outlier_inconsistent": (pl.col("outliers_other") > 0).mean(),
        "outlying_trials": (pl.sum("outliers") + pl.sum("outliers_other"))
        / (pl.sum("trials") + pl.sum("trials_other")),
    }


def _correlation(one: pl.Expr, other: pl.Expr) -> pl.Expr:
    """Pearson's correlation among the people who have both values, if there are three or more."""
    return pl.when((one + other).count() >= 3).then(pl.corr(one, other))


def _halves(score: str) -> dict[str, pl.Expr]:
    odd, even = pl.col(f"{score}_odd"), pl.col(f"{score}_even")
    total = odd + even
    parts = odd.filter(total.is_not_null()).var() + even.filter(total.is_not_null()).var()
    r = _correlation(odd, even)
    alpha = pl.when(r.is_not_null() & (total.var() > 0)).then(2 * (1 - parts / total.var()))
    return {f"{score}_alpha": alpha, f"{score}_spearman_brown": pl.when(r > -1).then(2 * r / (1 + r))}


def _moved(score: str) -> dict[str, pl.Expr]:
    full = pl.col(score)
    trimmed = pl.col(f"{score}_trimmed")
    change = (full - trimmed).abs()
    return {
        f"{score}_r": _correlation(full, trimmed),
        f"{score}_mean_change": change.mean(),
        f"{score}_sd_change": change.std(),
        f"{score}_max_change": change.max(),
        f"{score}_sd": full.std(),
        f"{score}_beyond_sd": (change > full.std()).sum(),
    }


def _correlation_gap(people: pl.DataFrame) -> tuple[float | None, float | None, float | None]:
    """r(PI, trimmed PI) − r(D, trimmed D), and Zou's 95% interval for two correlations in one sample."""
    scores = people.select("pi", "pi_trimmed", "d", "d_trimmed").drop_nulls().to_numpy()
    if len(scores) < 4 or not np.ptp(scores, axis=0).all():
        return None, None, None
    r = np.corrcoef(scores.T)
    first, second = float(r[0, 1]), float(r[2, 3])
    if max(abs(first), abs(second)) > 1 - 1e-12:
        return first - second, None, None
    covariance = (
        first * second * (r[:2, 2:] ** 2).sum() / 2
        + r[0, 2] * r[1, 3]
        + r[0, 3] * r[1, 2]
        - first * (r[0, 2] * r[0, 3] + r[1, 2] * r[1, 3])
        - second * (r[0, 2] * r[1, 2] + r[0, 3] * r[1, 3])
    )
    linked = covariance / ((1 - first**2) * (1 - second**2))

    def reach(side: int) -> float:
        step = side * _Z95 / math.sqrt(len(scores) - 3)
        one = math.tanh(math.atanh(first) + step) - first
        other = second - math.tanh(math.atanh(second) - step)
        return math.sqrt(max(one**2 + other**2 - 2 * linked * one * other, 0.0))

    return first - second, first - second - reach(-1), first - second + reach(1)
