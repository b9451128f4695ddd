"""A study of DIF: match the two groups, test each item, purify the match, and compare the times."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from tempocat.bank.ability.patterns import is_scored
from tempocat.bank.calibration.batch.calibrate import calibrate
from tempocat.bank.fairness.groups import Contrast
from tempocat.bank.fairness.mantel import ItemDif, item_dif
from tempocat.bank.fairness.matching import ExpectedTrueScore, Matching, Strata, TotalScore
from tempocat.bank.fairness.results import DifResults
from tempocat.bank.fairness.sample import FOCAL, REFERENCE, GroupedResponses
from tempocat.bank.fairness.shifts import tested_by_model
from tempocat.bank.fairness.times import ClockCost, clock_costs, compare_times
from tempocat.bank.items import Item
from tempocat.bank.models import SKIP
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags, Ints
from tempocat.errors import DataError

if TYPE_CHECKING:
    from tempocat.reports import Report

_MOST_PURIFICATIONS = 10


class ClockRules(NamedTuple):
    """How the test scores, which decides what its clock costs."""

    prior: tuple[float, float] = (0.0, 1.0)
    time_counts: bool = False
    timeouts_zero: bool = False


class DifStudy(DifResults):
    """The findings of `tempocat.dif`, which can also write their report."""

    def report(self) -> "Report":
        from tempocat.bank.fairness.report import dif_report  # matplotlib is slow to import

        return dif_report(self)

    def write_report(self, path: str | Path) -> None:
        """Write one self-contained HTML page."""
        self.report().write(path)


def study_dif(
    responses: Responses, items: list[Item], contrast: Contrast, rules: ClockRules, purify: bool = True
) -> DifStudy:
    """`items` are those of `responses.items`, with or without parameters. Raises `DataError` if they cannot match."""
    sample = GroupedResponses.of(responses, items, _categories(responses, items), contrast.members)
    for group, value in (REFERENCE, contrast.reference), (FOCAL, contrast.focal):
        if not (sample.group == group).any():
            raise DataError(f"nobody whose {contrast.name} is {value} has a response")
    has_bank = any(map(is_scored, items))
    by_total = sample.is_complete and not has_bank
    if not (has_bank or by_total):
        sample = _calibrated(sample)
    scored = _scored(sample)
    eligible = np.ones(len(items), bool) if by_total else np.bincount(sample.item, scored, len(items)) > 0
    if eligible.sum() < 2:
        raise DataError("DIF needs at least two items that measure ability, to match the groups on")
    matching = TotalScore(sample) if by_total else ExpectedTrueScore(sample)
    anchors, strata, found = _purified(sample, matching, eligible, _MOST_PURIFICATIONS if purify else 0)
    item_times, times = compare_times(sample, strata.stratum)
    has_clock = sample.timeout.any() or any(item.time_limit for item in items)
    costs = clock_costs(sample, scored, *rules) if has_clock and scored.any() else [ClockCost()] * 2
    table = _item_table(sample, found).with_columns(
        anchor=anchors, time_pi=item_times["pi"].copy(), time_p_value=item_times["p_value"].copy()
    )
    return DifStudy(
        group=contrast.name,
        items=table.fill_nan(None),
        groups=_group_table(sample, contrast, costs),
        times=times,
        ability_gap=strata.gap,
        matched_on="total score" if by_total else "expected true score",
        purified=purify,
        curves=_curves(sample, strata.stratum),
        by_model=strata.curves is not None,
    )


def _categories(responses: Responses, items: Sequence[Item]) -> Ints:
    """Each item's number of scores: the bank's, or more if the responses have more."""
    counts = np.array([item.categories for item in items])
    np.maximum.at(counts, responses.item, responses.answer + 1)
    return counts


def _scored(sample: GroupedResponses) -> Flags:
    """Which responses measure ability: those that counted in their test, to items with parameters."""
    counted = sample.responses.scored
    if counted is None:
        counted = np.array(list(map(is_scored, sample.items)))[sample.item]
    return counted & sample.has_parameters[sample.item]


def _calibrated(sample: GroupedResponses) -> GroupedResponses:
    """The sample with parameters fitted to both groups together, from the answers that were given in time."""
    plain = replace(
        sample.responses,
        answer=sample.score.astype(np.int8),
        seconds=np.full(len(sample.score), np.nan),
        time_limit=np.full(len(sample.score), np.inf),
        scored=None,
        attempt=None,
    )
    model = "gpcm" if sample.categories.max() > 2 else "2pl"
    scales = [Item(item.id, attributes={"scale": item.scale}) for item in sample.items if item.scale]
    try:
        calibration = calibrate(plain.only(~sample.timeout), model, bank=scales or None, mismatch="ignore")
    except DataError as error:
        raise DataError(f"not everyone answered every item, so give a --bank. None could be fitted: {error}") from None
    fitted = {item.id: item for item in calibration.items}
    items = [fitted.get(item.id, item) for item in sample.items]
    scored = replace(sample.responses, answer=np.where(sample.responses.answer < 0, SKIP, plain.answer).astype(np.int8))
    return replace(sample, items=items, responses=scored, category=sample.score)


def _purified(
    sample: GroupedResponses, matching: Matching, eligible: Flags, rounds: int
) -> tuple[Flags, Strata, list[ItemDif]]:
    """Take the items of category B and C out of the match, and test again, until the same items are found.

    At most half of the items leave it, those with the largest DIF first. Returns the anchors that were last used.
    """
    tried = [eligible]
    while True:
        strata = matching.strata(tried[-1])
        found = _test_items(sample, strata)
        if strata.curves:
            found = tested_by_model(sample, strata.curves, tried[-1], found)
        flagged = [number for number, item in enumerate(found) if eligible[number] and item.category in ("B", "C")]
        anchors = eligible.copy()
        anchors[sorted(flagged, key=lambda number: -found[number].size)[: eligible.sum() // 2]] = False
        if len(tried) > rounds or any((anchors == earlier).all() for earlier in tried):
            return tried[-1], strata, found
        tried.append(anchors)


def _test_items(sample: GroupedResponses, strata: Strata) -> list[ItemDif]:
    shape = int(strata.stratum.max()) + 1, int(strata.band.max()) + 1, 2, int(sample.categories.max())
    cells = np.ravel_multi_index((strata.stratum, strata.band, sample.group, sample.score), shape)
    found = []
    for rows, categories in zip(sample.answered_by_item, sample.categories, strict=True):
        counts = np.bincount(cells[rows], minlength=int(np.prod(shape))).reshape(-1, *shape[2:])
        found.append(item_dif(counts[:, :, :categories]))
    return found


def _item_table(sample: GroupedResponses, found: Sequence[ItemDif]) -> pl.DataFrame:
    schema = {name: pl.String if name == "category" else pl.Float64 for name in ItemDif._fields}
    table = pl.DataFrame(list(map(tuple, found)), schema, orient="row")
    cell = 2 * sample.item + sample.group
    counts = np.bincount(cell[~sample.timeout], minlength=2 * len(found))
    timeouts = np.bincount(cell[sample.timeout], minlength=2 * len(found))
    favoured = pl.when(pl.col("delta") < 0).then(pl.lit("reference")).otherwise(pl.lit("focal"))
    return table.select(
        pl.Series("item", sample.responses.items),
        pl.all(),
        favours=pl.when(pl.col("category") != "A").then(favoured),
        reference_responses=counts[REFERENCE::2],
        focal_responses=counts[FOCAL::2],
        reference_timeouts=timeouts[REFERENCE::2],
        focal_timeouts=timeouts[FOCAL::2],
    )


def _group_table(sample: GroupedResponses, contrast: Contrast, costs: Sequence[ClockCost]) -> pl.DataFrame:
    rows = []
    for group, value in (REFERENCE, contrast.reference), (FOCAL, contrast.focal):
        own = sample.group == group
        seconds = sample.seconds[own & ~np.isnan(sample.seconds)]
        rows.append(
            {
                "group": "focal" if group == FOCAL else "reference",
                "value": value,
                "people": len(np.unique(sample.responses.person[own])),
                "median_seconds": float(np.median(seconds)) if len(seconds) else np.nan,
                "timeout_rate": float(sample.timeout[own].mean()),
                "timeout_cost": costs[group].timeouts,
                "speed_cost": costs[group].speed,
                "clock_cost": costs[group].total,
                "clock_cost_se": costs[group].total_se,
            }
        )
    return pl.DataFrame(rows).fill_nan(None)


def _curves(sample: GroupedResponses, stratum: Ints) -> pl.DataFrame:
    columns = {"item": sample.item, "stratum": stratum, "focal": sample.group == FOCAL, "score": sample.score}
    cells = (
        pl.DataFrame(columns)
        .filter(~sample.timeout)
        .group_by("item", "stratum", "focal")
        .agg(responses=pl.len(), mean_score=pl.mean("score"))
    )
    cells = cells.sort("item", "stratum", "focal")
    return cells.with_columns(item=pl.Series(sample.responses.items).gather(cells["item"]))
