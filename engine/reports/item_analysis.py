"""Classical item statistics, in a form that also holds on an adaptive test, and Haberman's criterion for subscores.

An item is compared with each examinee's ability from the *other* scored items, on accuracy alone. On a fixed form that
is all but the rest score, and on an adaptive test total scores mean nothing.
"""

from math import nan, sqrt

import numpy as np
import polars as pl

from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.ability.precision import ScoreSample, added_values
from tempocat.bank.items import Status
from tempocat.bank.marks import mark_table
from tempocat.bank.models import SKIP
from tempocat.compiled import Floats
from tempocat.engine.config.subscores import subscore_names, subscore_of
from tempocat.engine.reports.cohort import NO_CHOICE, Cohort

FEWEST_FOR_FIGURES = 20
"""Responses or examinees."""
_CRITICAL_Z = 3.0
_MOST_OPTIONS = 8  # of one item; the rarer ones are pooled
OMITTED, OTHER = "(none)", "(other)"


class ItemAnalysis:
    """Of the examinees who have a score."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort = cohort
        responses, items = cohort.responses, cohort.items
        self._has_score = ~np.isnan(cohort.examinees["score"])
        kept = np.flatnonzero(self._has_score[responses.person])
        kept = kept[np.argsort(responses.person[kept], kind="stable")]  # the order of the patterns' rows
        owners = np.where(self._has_score[responses.person], responses.person, -1)
        everyone = len(cohort.examinees)
        self._patterns = ResponsePatterns.of(responses, items, owners, np.zeros(everyone, bool)).without_times()
        self._item = self._patterns.rows["item"]
        self._answers = responses.answer[kept]  # as given, even to a reversed item
        self._choices = cohort.choices[kept]
        assert responses.scored is not None
        self._scored = responses.scored[kept]
        has_parameters = np.array([(item.discrimination or 0.0) > 0.0 for item in items])
        self._counts = self._scored & has_parameters[self._item]
        rows = self._patterns.rows
        self._responses = pl.DataFrame(
            {
                "place": self._item,
                "earned": mark_table(items)[self._item, rows["category"]],
                "omitted": rows["answer"] == SKIP,
                "scored": self._scored,
                "rest": self._rest_abilities(),
            }
        )

    def items(self) -> pl.DataFrame:
        """A row for each item of the bank. `mean_score` is a share of full marks, and `exposure` of the examinees.

        `omitted` is the share of those who were given the item who skipped it, ran out of time or declined it.
        """
        bank = self._cohort.items
        enough = pl.len() >= FEWEST_FOR_FIGURES
        figures = self._responses.group_by("place").agg(
            responses=pl.len().cast(pl.Int64),
            exposure=pl.sum("scored") / max(int(self._has_score.sum()), 1),
            mean_score=pl.mean("earned"),
            point_biserial=pl.when(enough).then(pl.corr("earned", "rest")).fill_nan(None),
            omitted=pl.sum("omitted"),
        )
        described = pl.DataFrame(
            {
                "place": np.arange(len(bank)),
                "item": [item.id for item in bank],
                "status": [item.status.value for item in bank],
                "discrimination": pl.Series([item.discrimination for item in bank], dtype=pl.Float64),
                "difficulty": pl.Series([item.difficulty for item in bank], dtype=pl.Float64),
            }
        )
        table = described.join(figures, "place", how="left", maintain_order="left").drop("place")
        table = table.with_columns(pl.col("responses", "exposure", "omitted").fill_null(0))
        declined = pl.lit(nan if self._cohort.declined is None else pl.Series(self._cohort.declined))
        return table.with_columns(((pl.col("omitted") + declined) / (pl.col("responses") + declined)).fill_nan(None))

    def options(self) -> pl.DataFrame:
        """A row for each option of the items whose choices are on record, or each category of a partial-credit item.

        `point_biserial` is the correlation of picking it with ability, and `attracts_abler` marks a wrong option whose
        choosers are clearly abler than those who earned the marks.
        """
        picked = pl.Series([*self._cohort.options, None], dtype=pl.String).gather(self._choices)
        graded = pl.Series((self._patterns.items["categories"][self._item] > 2) & (self._choices == NO_CHOICE))
        option = pl.when(graded).then(pl.Series(self._answers).cast(pl.String)).otherwise(picked)
        table = self._responses.with_columns(option=pl.when("omitted").then(None).otherwise(option))
        table = table.filter(pl.col("option").is_not_null().any().over("place"))
        table = table.filter(pl.col("option").is_not_null() | pl.col("omitted"))
        table = table.with_columns(times=pl.len().over("place", "option"))
        rank = pl.struct(-pl.col("times").cast(pl.Int64), "option").rank("dense").over("place")
        option = (
            pl.when("omitted").then(pl.lit(OMITTED)).when(rank > _MOST_OPTIONS).then(pl.lit(OTHER)).otherwise("option")
        )
        rest, right = pl.col("rest"), pl.col("earned") == 1
        table = table.with_columns(
            option=option,
            total=pl.len().over("place"),
            above=((rest - rest.mean()) / rest.std(ddof=0)).over("place").fill_nan(None),
            right=right.sum().over("place"),
        ).with_columns(right_above=pl.col("above").filter(right).mean().over("place"))
        found = table.group_by("place", "option").agg(
            pl.first("total", "right", "right_above"), pl.mean("above", "earned"), responses=pl.len().cast(pl.Int64)
        )
        share = pl.col("responses") / pl.col("total")
        error = (1 / pl.col("responses") + 1 / pl.col("right")).sqrt()
        ids = pl.Series([item.id for item in self._cohort.items])
        found = found.sort("place", pl.col("option").is_in([OMITTED, OTHER]), "option")
        return found.select(
            item=ids.gather(found["place"]),
            option="option",
            right=pl.col("earned") > 0.99,
            responses="responses",
            share=share,
            point_biserial=pl.when(pl.col("total") >= FEWEST_FOR_FIGURES)
            .then(pl.col("above") * (share / (1 - share)).sqrt())
            .pipe(lambda value: pl.when(value.is_finite()).then(value)),
            attracts_abler=(pl.col("above") - pl.col("right_above") > _CRITICAL_Z * error).fill_null(False),
        )

    def subscores(self, attribute: str) -> pl.DataFrame:
        """A row for each value of the attribute, with means on the reporting scale, and Haberman's criterion."""
        items, scale, has_score = self._cohort.items, self._cohort.config.score, self._has_score
        labels = np.array([subscore_of(item, attribute) for item in items])
        priors = self._cohort.priors()
        samples, rows = [], []
        for name in [*subscore_names(items, attribute), ""]:  # the unlabelled items are part of the total too
            if not (own := self._counts & (labels == name)[self._item]).any():
                continue
            estimates, errors = self._patterns.only(own).estimates(priors)[has_score].T
            samples.append(ScoreSample.of(estimates, errors, priors[has_score]))
            mean = scale.slope * estimates.mean() + scale.intercept
            rows.append((name, own.sum() / has_score.sum(), mean, scale.slope * sqrt(np.mean(errors**2))))
        total = self._patterns.only(self._counts).estimates(priors)[has_score, 0]
        values = added_values(total, samples) if samples else []
        columns = ("subscore", "items", "mean", "standard_error", "prmse_subscore", "prmse_total", "adds_value")
        found = [(*row, *value, value.adds_value) for row, value in zip(rows, values, strict=True) if row[0]]
        return pl.DataFrame(found, columns, orient="row")

    def _rest_abilities(self) -> Floats:
        """For each response, the ability on its item's scale from the examinee's other scored responses."""
        scales = np.array([item.scale or "" for item in self._cohort.items])
        rest, owners = np.empty(len(self._item)), self._patterns.owners
        for scale in np.unique(scales):
            own = (scales == scale)[self._item]
            counted = self._patterns.only(self._counts & own)
            priors = self._cohort.priors(scale)
            rest[own] = counted.estimates(priors)[owners[own], 0]
            rest[self._counts & own] = counted.means_without_each(priors)
        return rest


def doubts(items: pl.DataFrame, options: pl.DataFrame) -> dict[str, str]:
    """For each item in use that the figures speak against, why."""
    in_use = items.filter(~pl.col("status").is_in([Status.RETIRED.value, Status.REJECTED.value]))
    z = pl.col("point_biserial") * pl.col("responses").sqrt()
    found = dict.fromkeys(in_use.filter(z < -_CRITICAL_Z)["item"], "abler examinees do worse on it")
    suspect = options.filter("attracts_abler", pl.col("item").is_in(in_use["item"].implode()))
    for item, option in suspect.select("item", "option").iter_rows():
        found[item] = "abler examinees leave it out" if option == OMITTED else f"abler examinees pick option {option}"
    return found
