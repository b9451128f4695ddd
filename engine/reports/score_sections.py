"""The sections of the board's report that are about examinees: scores, precision, decisions, groups and profiles."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tempocat.engine.reports.score_analysis import SMALLEST_GROUP, ScoreAnalysis
from tempocat.engine.reports.wording import Scale, number, percent
from tempocat.reports import COLOURS, Block, Section, draw, numerals

_PERCENTILES = {"Lowest": 0, "10%": 10, "25%": 25, "Median": 50, "75%": 75, "90%": 90, "Highest": 100}
_BINS = 30
two_places = partial(number, places=2)


def sections(
    analysis: ScoreAnalysis, scale: Scale, figures: Mapping[str, float], tables: Mapping[str, pl.DataFrame]
) -> Iterator[Section]:
    if profile := analysis.profile():
        yield Section("Scales", [_scales(tables["scales"], scale)])
    else:
        yield Section("Score distribution", _distribution(analysis, scale, scale.marks, figures))
        yield Section("Reliability and conditional error", _precision(tables["errors"], scale, scale.marks, figures))
    means = {}
    for name, own in profile.items():
        marks, own_figures, own_tables = analysis.marks_on(name), own.figures(), own.tables()
        precision = _precision(own_tables["errors"], scale, marks, own_figures)
        yield Section(f"Scale: {name}", [*_distribution(own, scale, marks, own_figures), *precision])
        means[f"Mean: {name}"] = own_tables["groups"]
    if len(tables["decisions"]):
        yield Section("Decision accuracy and consistency", _decisions(tables["decisions"], scale, figures))
    if "pass_rate" in figures or len(tables["groups"]):
        title = "Pass rates by group" if "pass_rate" in figures else "Scores by group"
        yield Section(title, _groups(tables["groups"], scale, "pass_rate" in figures, means))
    if "scales" in tables and not profile:
        yield Section("Scales", [_scales(tables["scales"], scale)])
    if "subscores" in tables:
        yield Section("Subscores", _subscores(tables["subscores"], scale))


def written(column: pl.Series, write: Callable[[float], str]) -> pl.Series:
    """A column of numbers as text, with a dash for a missing one."""
    return numerals(["–" if value is None else write(value) for value in column])


def _distribution(
    analysis: ScoreAnalysis, scale: Scale, marks: Sequence[float], figures: Mapping[str, float]
) -> list[Block]:
    scores = analysis.scores
    width = scale.whole_units(np.ptp(scores) / min(_BINS, 2 * np.sqrt(len(scores))) or 1.0)
    origin = scale.whole_units(marks[0]) if marks else 0.0  # no bar straddles the pass mark
    places, counts = np.unique(np.floor(np.round((scores - origin) / width, 9)), return_counts=True)
    with draw(
        "How many examinees got each score." + " A dashed line is a cut score." * bool(marks), height=2.5
    ) as plot:
        plot.axes[0].bar(origin + places * width, counts, width, align="edge", edgecolor="white", linewidth=0.5)
        plot.axes[0].set(xlabel="Score", ylabel="Examinees")
        _draw_marks(plot.axes[0], marks)
    row = {name: scale.figure(figures[name.lower()]) for name in ("Mean", "SD")}
    row |= {name: scale.text(np.percentile(scores, at, method="nearest")) for name, at in _PERCENTILES.items()}
    return [plot, pl.DataFrame({name: numerals([value]) for name, value in row.items()})]


def _precision(errors: pl.DataFrame, scale: Scale, marks: Sequence[float], figures: Mapping[str, float]) -> list[Block]:
    text = (
        f"Reliability is {two_places(figures['reliability'])}: that share of the variance of the scores comes from "
        f"real differences between examinees. The typical standard error is {scale.figure(figures['standard_error'])}."
    )
    with draw("The standard error at each score. The band holds four examinees in five.", height=2.3) as plot:
        axes = plot.axes[0]
        axes.fill_between(errors["score"], errors["low"], errors["high"], alpha=0.18, linewidth=0)
        axes.plot(errors["score"], errors["standard_error"], marker="o")
        axes.set(xlabel="Score", ylabel="Standard error", ylim=(0, 1.15 * axes.get_ylim()[1]))
        _draw_marks(axes, marks)
    return [text, plot]


def _draw_marks(axes: Axes, marks: Sequence[float]) -> None:
    for mark in marks:
        axes.axvline(mark, color=COLOURS[1], linestyle="--")


def _decisions(decisions: pl.DataFrame, scale: Scale, figures: Mapping[str, float]) -> list[Block]:
    table = {"Scale": decisions["scale"]} if decisions["scale"][0] else {}
    table |= {
        "Cut score": written(decisions["cut_score"], scale.mark_text),
        "Reached it": written(decisions["reached"], percent),
        "Standard error there": written(decisions["standard_error"], scale.figure),
        "Accuracy": written(decisions["accuracy"], percent),
        "False passes": written(decisions["too_high"], percent),
        "False fails": written(decisions["too_low"], percent),
        "Consistency": written(decisions["consistency"], percent),
        "Kappa": written(decisions["kappa"], two_places),
    }
    text = (
        "Accuracy is the share of examinees whose decision agrees with their true ability. Consistency is the share "
        "who would get the same decision on two independent tests, and kappa is that beyond chance. All are estimated "
        "from the scores and their errors, and take the item parameters as right."
    )
    if len(decisions) > 1 and "accuracy" in figures:
        text += (
            f" Over all levels together, accuracy is {percent(figures['accuracy'])}"
            f" and consistency {percent(figures['consistency'])}."
        )
    return [pl.DataFrame(table), text]


def _groups(groups: pl.DataFrame, scale: Scale, decides: bool, by_scale: Mapping[str, pl.DataFrame]) -> list[Block]:
    """`by_scale` has, by column heading, the groups on each scale of a profile, whose means replace the overall one."""
    if not len(groups):
        return ["No examinee's groups are known. Give them when a session starts, or with --persons and --group."]
    table = {
        "By": groups["grouping"],
        "Group": groups["group"],
        "Examinees": groups["examinees"],
    }
    if not by_scale:
        table |= {"Mean": written(groups["mean"], scale.figure), "SD": written(groups["sd"], scale.figure)}
    for heading, own in by_scale.items():
        aligned = groups.select("grouping", "group").join(own, ["grouping", "group"], "left", maintain_order="left")
        table[heading] = written(aligned["mean"], scale.figure)
    if decides:
        ends = groups.select("low", "high").iter_rows()
        table["Passed"] = written(groups["pass_rate"], percent)
        table["95% interval"] = numerals(
            ["–" if low is None else f"{abs(low):.0%} to {high:.0%}" for low, high in ends]
        )
    blocks: list[Block] = [pl.DataFrame(table)]
    if (groups["examinees"] < SMALLEST_GROUP).any():
        blocks.append(f"A group of fewer than {SMALLEST_GROUP} has no figures, which would give its members away.")
    return blocks


def _scales(scales: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    headings = {"Mean": "mean", "SD": "sd", "Standard error": "standard_error"}
    table = {heading: written(scales[name], scale.figure) for heading, name in headings.items()}
    return pl.DataFrame({"Scale": scales["scale"], **table, "Reliability": written(scales["reliability"], two_places)})


def _subscores(subscores: pl.DataFrame, scale: Scale) -> list[Block]:
    table = {
        "Subscore": subscores["subscore"],
        "Items a test": written(subscores["items"], partial(number, places=1)),
        "Mean": written(subscores["mean"], scale.figure),
        "Standard error": written(subscores["standard_error"], scale.figure),
        "PRMSE of the subscore": written(subscores["prmse_subscore"], two_places),
        "PRMSE of the total": written(subscores["prmse_total"], two_places),
        "Adds value": subscores["adds_value"],
    }
    text = (
        "By Haberman's criterion, a subscore adds value if it predicts an examinee's true standing in its area "
        "better than the total score does. PRMSE is the share of that standing's variance that each explains, from the "
        "answers alone. A subscore's is its reliability."
    )
    return [pl.DataFrame(table), text]
