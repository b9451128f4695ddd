"""The figures on a cohort's reported scores. All are on the reporting scale, and of the examinees who have a score."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tempocat.bank.ability.precision import Z_95, ScoreSample, decisions
from tempocat.engine.reports.cohort import Cohort
from tempocat.engine.reports.wording import Scale

SMALLEST_GROUP = 5
"""A smaller group's figures would give away its members' results."""
UNKNOWN = "(not given)"
_BANDS, _FEWEST_IN_BAND = 20, 10
_FOUR_FIFTHS = 0.8
_DECISIONS = (
    "scale",
    "cut_score",
    "reached",
    "standard_error",
    "accuracy",
    "too_high",
    "too_low",
    "consistency",
    "kappa",
)
_GROUPS = {"grouping": pl.String, "group": pl.String, "examinees": pl.Int64, "decided": pl.Int64} | dict.fromkeys(
    ("mean", "sd", "pass_rate"), pl.Float64
)


class ScoreAnalysis:
    def __init__(self, cohort: Cohort) -> None:
        self._cohort = cohort
        self._has_score = ~np.isnan(cohort.examinees["score"])
        self._examinees = cohort.examinees[self._has_score]
        self.scores, self.errors = self._examinees["score"], self._examinees["score_error"]
        self._decided = ~np.isnan(self._examinees["level"])
        self._marks = Scale(cohort.config).marks

    def figures(self) -> dict[str, float]:
        """Those of decisions are left out without cut scores, and their accuracy where single scales decide."""
        sample = self._overall()
        figures = {
            "examinees": len(self.scores),
            "mean": self.scores.mean(),
            "sd": self.scores.std(ddof=1),
            "standard_error": np.sqrt(np.mean(self.errors**2)),
            "reliability": sample.reliability,
        }
        if self._decided.any():
            figures["pass_rate"] = np.mean(self._examinees["level"][self._decided] > 0)
        if self._decided.sum() > 1 and not self._deciding_scales():
            found = decisions(sample.only(self._decided), self._marks)
            figures |= {"accuracy": found.accuracy, "consistency": found.consistency, "kappa": found.kappa}
        return {name: float(value) for name, value in figures.items()}

    def tables(self) -> dict[str, pl.DataFrame]:
        tables = {"errors": self._errors(), "decisions": self._decisions(), "groups": self._groups()}
        return tables | ({"scales": self._scales()} if self._cohort.scales else {})

    def profile(self) -> dict[str, "ScoreAnalysis"]:
        """An analysis of each of several scales, unless their mean decides. Otherwise it need stand for nothing."""
        cohort, analyses = self._cohort, {}
        if self._marks and cohort.config.scales.decide == "mean":
            return {}
        for name, figures in cohort.scales.items():
            examinees = cohort.examinees.copy()
            examinees["score"], examinees["score_error"] = np.where(self._has_score, figures.T, np.nan)
            examinees["prior_mean"], examinees["prior_sd"] = cohort.priors(name).T
            examinees["level"] = np.nan
            if np.isfinite(examinees["score"]).sum() > 1:
                analyses[name] = ScoreAnalysis(replace(cohort, examinees=examinees, scales={}))
        return analyses

    def marks_on(self, name: str) -> Sequence[float]:
        """The cut scores that apply to one of several scales."""
        return self._marks if name in self._deciding_scales() else []

    def _sample(self, scale: str = "") -> ScoreSample:
        """The scores on one of several scales, or the sessions' own."""
        settings = self._cohort.config.score
        scores, errors = self._cohort.scales[scale][self._has_score].T if scale else (self.scores, self.errors)
        priors = settings.slope * self._cohort.priors(scale)[self._has_score] + (settings.intercept, 0.0)
        return ScoreSample.of(scores, errors, priors if settings.estimator in ("eap", "map") else None)

    def _overall(self) -> ScoreSample:
        """The sessions' own scores. Where scales had their own priors, each is made up from those scales."""
        sample = self._sample()
        if not self._cohort.scales:
            return sample
        deciding = self._deciding_scales()
        parts = [self._sample(name) for name in deciding or self._cohort.scales]
        if deciding:
            lowest = np.argmin([part.estimates for part in parts], axis=0)
            joined = ScoreSample(*np.take_along_axis(np.array(parts), lowest[None, None], axis=0)[0])
        else:
            joined = ScoreSample.mean_of(parts)
        apart = self._examinees["scales_apart"] & np.isfinite(joined).all(axis=0)
        return ScoreSample(*np.where(apart, joined, sample))._replace(estimates=self.scores)

    def _deciding_scales(self) -> list[str]:
        return [name for name in self._cohort.scales if self._marks and self._cohort.config.decides_on(name)]

    def _errors(self) -> pl.DataFrame:
        """The conditional standard error, in bands of scores that hold equally many examinees."""
        bands = np.array_split(np.argsort(self.scores), np.clip(len(self.scores) // _FEWEST_IN_BAND, 1, _BANDS))
        rows = [
            (
                self.scores[band].mean(),
                np.sqrt(np.mean(self.errors[band] ** 2)),
                *np.quantile(self.errors[band], (0.1, 0.9)),
            )
            for band in bands
        ]
        return pl.DataFrame(rows, ["score", "standard_error", "low", "high"], orient="row")

    def _decisions(self) -> pl.DataFrame:
        """A row for each cut score, and each scale that it applies to."""
        deciding = {name: self._cohort.scales[name][self._has_score].T for name in self._deciding_scales()}
        rows = []
        for name, (scores, errors) in (deciding or {"": (self.scores, self.errors)}).items():
            kept = self._decided & ~np.isnan(scores)
            sample = self._sample(name) if deciding else self._overall()
            for mark in self._marks if kept.sum() > 1 else ():
                found = decisions(sample.only(kept), [mark])
                nearest = np.argsort(abs(scores[kept] - mark))[: max(kept.sum() // _BANDS, _FEWEST_IN_BAND)]
                error = np.sqrt(np.mean(errors[kept][nearest] ** 2))
                rows.append((name, mark, np.mean(scores[kept] >= mark), error, found.accuracy, *found))
        return pl.DataFrame(rows, _DECISIONS, orient="row")

    def _scales(self) -> pl.DataFrame:
        rows = []
        for name, figures in self._cohort.scales.items():
            scores, errors = figures[self._has_score].T
            if (kept := ~np.isnan(scores)).sum() > 1:
                reliability = self._sample(name).only(kept).reliability
                error = np.sqrt(np.mean(errors[kept] ** 2))
                rows.append((name, scores[kept].mean(), scores[kept].std(ddof=1), error, reliability))
        return pl.DataFrame(rows, ["scale", "mean", "sd", "standard_error", "reliability"], orient="row")

    def _groups(self) -> pl.DataFrame:
        """A row a group, with Wilson's interval. `clearly_lower` is by the four-fifths rule, and beyond chance."""
        groupings: dict[str, Sequence[str]] = dict(self._cohort.groups)
        if (retakes := self._cohort.examinees["attempt"] > 1).any():
            groupings.setdefault("attempt", ["later" if retake else "first" for retake in retakes])
        scores = pl.DataFrame({"score": self.scores, "passed": np.sign(self._examinees["level"])}).fill_nan(None)
        parts = [pl.DataFrame(schema=_GROUPS)]
        for name, values in groupings.items():
            group = pl.Series("group", values, pl.String).filter(self._has_score).replace("", UNKNOWN)
            figures = (
                scores.with_columns(group)
                .group_by("group")
                .agg(
                    examinees=pl.len(),
                    decided=pl.count("passed"),
                    mean=pl.mean("score"),
                    sd=pl.std("score"),
                    pass_rate=pl.mean("passed"),
                )
            )
            figures = figures.sort(pl.col("group") == UNKNOWN, "group").with_columns(grouping=pl.lit(name))
            parts.append(figures.select(list(_GROUPS)).cast(pl.Schema(_GROUPS)))
        shown = pl.when(pl.col("examinees") >= SMALLEST_GROUP).then(pl.col("mean", "sd", "pass_rate"))
        rate, count = pl.col("pass_rate"), pl.col("decided")
        centre = (rate * count + Z_95**2 / 2) / (count + Z_95**2)
        margin = Z_95 * (rate * (1 - rate) * count + Z_95**2 / 4).sqrt() / (count + Z_95**2)
        table = pl.concat(parts).with_columns(shown).with_columns(low=centre - margin, high=centre + margin)
        named = (pl.col("group") != UNKNOWN) & (pl.col("grouping") != "attempt")
        apart = pl.col("high") < pl.col("low").filter(named).max().over("grouping")
        lower = named & apart & (rate < _FOUR_FIFTHS * rate.filter(named).max().over("grouping"))
        return table.with_columns(clearly_lower=lower.fill_null(False)).drop("decided")
