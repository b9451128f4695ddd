"""The report on a study of DIF: the items to review, their evidence, and what the clock does to each group."""

from math import ceil, isnan

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tempocat.bank.fairness.mantel import LARGE_DELTA, LARGE_EFFECT, MODERATE_EFFECT
from tempocat.bank.fairness.results import DifResults
from tempocat.reports import COLOURS, GREY, Block, Plot, Report, Section, draw

_MOST_CURVES = 12
_POINTS_A_CURVE = 8
_FEW_RESPONSES = 100
_CATEGORIES = {"A": ("A: negligible", GREY), "B": ("B: moderate", COLOURS[4]), "C": ("C: large", COLOURS[1])}
_ITEM_HEADINGS = {
    "item": "Item",
    "category": "Category",
    "favours": "Favours",
    "delta": "Delta",
    "effect_size": "Effect size",
    "p_value": "p",
    "reference_responses": "Reference n",
    "focal_responses": "Focal n",
    "time_pi": "Focal slower",
}
_GROUP_HEADINGS = {
    "group": "Group",
    "value": "Value",
    "people": "People",
    "median_seconds": "Median seconds",
    "timeout_rate": "Share of timeouts",
    "timeout_cost": "Cost of timeouts",
    "speed_cost": "Added if times count",
    "clock_cost": "Cost as scored",
    "clock_cost_se": "Its standard error",
}


def dif_report(results: DifResults) -> Report:
    items = results.items
    figures: dict[str, str | float] = {
        "Items with large DIF": items.filter(category="C").height,
        "With moderate DIF": items.filter(category="B").height,
        "Focal examinees": results.groups["people"][1],
        "Reference examinees": results.groups["people"][0],
        "Focal group's ability": f"{results.ability_gap:+.2f} SD".replace("-", "−"),
    }
    sections = [_to_review(results), *_times(results), _every_item(results), _method(results)]
    return Report(f"Differential item functioning by {results.group}", results.summary, figures, sections)


def _to_review(results: DifResults) -> Section:
    flagged = results.items.filter(pl.col("category").is_in(["B", "C"]))
    flagged = flagged.sort("category", pl.col("effect_size").abs(), descending=True)
    blocks: list[Block] = ["No item has moderate or large DIF."]
    if flagged.height:
        advice = (
            "Equally able members of the two groups score differently on these items. That is not yet proof of bias: "
            "ask people who know the subject whether the cause is part of what the test should measure. "
            "Start with category C."
        )
        blocks = [advice, _headed(flagged, _ITEM_HEADINGS), _curves(results, flagged.head(_MOST_CURVES))]
    smaller = pl.min_horizontal("reference_responses", "focal_responses")
    if few := results.items.filter(smaller < _FEW_RESPONSES).height:
        blocks.append(
            f"{few:,} of the items have under {_FEW_RESPONSES} responses in one of the groups. "
            "With so few, even large DIF is often missed, so category A does not clear them."
        )
    return Section("Items to review", blocks)


def _curves(results: DifResults, flagged: pl.DataFrame) -> Plot:
    caption = f"Mean score by {results.matched_on}, in bands of about equal size. Without DIF the two lines coincide."
    with draw(caption, rows=ceil(flagged.height / 3), columns=3, height=2.1) as plot:
        for axes, (item, category) in zip(plot.axes, flagged.select("item", "category").rows(), strict=False):
            _draw_curves(axes, results.curves.filter(item=item))
            axes.set(title=f"{item[:28]} ({category})", xticks=[], xlabel="Ability, low to high")
        plot.axes[0].legend()
        for axes in plot.axes[::3]:
            axes.set_ylabel("Mean score")
        for axes in plot.axes[flagged.height :]:
            axes.set_visible(False)
    return plot


def _draw_curves(axes: Axes, cells: pl.DataFrame) -> None:
    """Strata are joined into bands. A group's point lies at its own mean stratum, so that the bands add no gap."""
    size = pl.col("responses")
    cells = cells.with_columns(so_far=size.cum_sum())
    band = ((pl.max("so_far").over("stratum") - 1) * _POINTS_A_CURVE // size.sum()).alias("band")
    means = [((pl.col(name) * size).sum() / size.sum()).alias(name) for name in ("stratum", "mean_score")]
    points = cells.with_columns(band).group_by("focal", "band").agg(*means, size.sum()).filter(size >= 3).sort("band")
    for focal, label in (False, "Reference"), (True, "Focal"):
        own = points.filter(focal=focal)
        axes.plot(own["stratum"], own["mean_score"], marker="o", color=COLOURS[focal], label=label)


def _times(results: DifResults) -> list[Section]:
    if not (sentences := results.time_sentences()):
        return []
    blocks: list[Block] = [" ".join(sentences), _headed(results.groups, _GROUP_HEADINGS)]
    if results.groups["clock_cost"].count():
        blocks.append(
            "A cost is in units of ability: how far a group's mean falls below the mean from its answers alone, with "
            "timeouts left out. Being hurried into wrong answers is not counted. Timeouts show here, "
            "and not as DIF."
        )
    if not isnan(results.times.pi):
        caption = "Each item's chance that a focal examinee is slower than an equally able reference examinee."
        with draw(caption, height=2.2) as plot:
            plot.axes[0].hist(results.items["time_pi"].drop_nulls(), np.linspace(0, 1, 51).tolist())
            plot.axes[0].axvline(0.5, color=GREY)
            plot.axes[0].set(xlabel="Probabilistic index; 0.5 is no difference", ylabel="Items")
        blocks.append(plot)
    return [Section("Times and the clock", blocks)]


def _every_item(results: DifResults) -> Section:
    items = results.items.with_row_index("number", 1)
    with draw("Each item's delta. Below 0 it is harder for the focal group than ability explains.") as plot:
        axes = plot.axes[0]
        for category, (label, colour) in _CATEGORIES.items():
            own = items.filter(category=category)
            axes.plot(own["number"], own["delta"].clip(-8, 8), "o", color=colour, label=label)
        for delta in -LARGE_DELTA, LARGE_DELTA:
            axes.axhline(delta, color=GREY, linestyle=":")
        axes.set(xlabel="Item, in the order of the table", ylabel="Delta")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    return Section("Every item", [plot, _headed(results.items, _ITEM_HEADINGS)])


def _method(results: DifResults) -> Section:
    left_out = results.items.filter(~pl.col("anchor")).height
    purification = "Flagged items were taken out of the match" if results.purified else "The match was not purified"
    notes = [
        f"Examinees are matched on the {results.matched_on}. {purification}; it rests on "
        f"{results.items.height - left_out:,} items, and on the item being studied. Timeouts are left out.",
        "Right-or-wrong items: the Mantel–Haenszel test, with ETS's categories. B needs a significant delta of at "
        "least 1 either way, and C one of at least 1.5 that is significantly beyond 1.",
        f"Partial-credit items: Mantel's test. B needs an effect size beyond {MODERATE_EFFECT} with p under 0.05, and "
        f"C one beyond {LARGE_EFFECT} that is significantly beyond {MODERATE_EFFECT}, with p under 0.01. "
        "The effect size is the gap in mean score, in SDs of the item. Where an item is most of its own match, "
        "as on a very short scale, that gap is always small, so delta decides.",
        "A bias that all items share cannot be told from a difference in ability.",
    ]
    if results.by_model:
        notes.insert(
            1,
            "Each group had its own prior, which chose its items and can part a sound item's curves. So the measures "
            "below come from the item's difficulty in each group under the bank's model, with a Wald test.",
        )
    return Section("Method", [notes])


def _headed(table: pl.DataFrame, headings: dict[str, str]) -> pl.DataFrame:
    """The columns that have a value, under headings for people."""
    return table.select(pl.col(name).alias(heading) for name, heading in headings.items() if table[name].count())
