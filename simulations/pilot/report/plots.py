"""The plots of a pilot report. Each takes one arm or several, and an arm has one colour throughout."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import fill

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tempocat.reports import COLOURS, GREY, Plot, draw
from tempocat.simulations.pilot.measures import COMPLETED, MEASURES
from tempocat.simulations.pilot.report.evidence import Evidence
from tempocat.simulations.pilot.settings import Goal

_FEWEST_IN_BAND = 10
_LARGE_ENOUGH = pl.col("examinees") >= pl.col("examinees").max().clip(upper_bound=_FEWEST_IN_BAND)
_MOST_POINTS = 400  # of a curve


def forest(arms: Sequence[Evidence], names: Sequence[str], goals: Mapping[str, Goal]) -> Plot:
    caption = "Each arm's mean, with its 95% Monte Carlo interval." + " Dashed lines are goals." * bool(goals)
    columns = len(names) if len(names) < 4 else 2 if len(names) == 4 else 3
    rows = -(-len(names) // columns)
    labels = [fill(arm.name, 32, max_lines=2) for arm in arms]
    row_height = 0.32 if any("\n" in label for label in labels) else 0.24
    with draw(caption, rows=rows, columns=columns, height=0.8 + row_height * len(arms)) as plot:
        for number, (axes, name) in enumerate(zip(plot.axes, names, strict=False)):
            unit = MEASURES[name].unit
            scale = 1 / 60 if unit == "seconds" else 1.0
            for place, arm in enumerate(arms):
                if arm.value(name) is not None:
                    value, low, high = scale * np.array(arm.estimates[name], float)
                    colour = COLOURS[place if len(arms) <= len(COLOURS) else 0]
                    axes.plot([low, high], [place, place], [value], [place], "o", color=colour, markersize=5)
            for limit in (goals[name].min, goals[name].max) if name in goals else ():
                if limit is not None:
                    axes.axvline(scale * limit, color=GREY, linestyle="--")
            axes.set_yticks(range(len(arms)), labels if number % columns == 0 else [""] * len(arms))
            axes.set(ylim=(len(arms) - 0.5, -0.5), title=fill(MEASURES[name].label + ", minutes" * (scale != 1), 28))
            axes.tick_params(axis="y", length=0)
            axes.locator_params(axis="x", nbins=4)
            axes.xaxis.set_major_formatter(_percent if unit == "share" else "{x:,g}")
        for axes in plot.axes[len(names) :]:
            axes.remove()
    return plot


def by_ability(arms: Sequence[Evidence], names: Sequence[str], caption: str) -> Plot:
    """Plot measures against ability, with dotted lines at the cut scores.

    The caption gains the number of examinees in bands too small to draw.
    """
    caption += _left_out(arms)
    with draw(caption, columns=len(names), height=2.9) as plot:
        for axes, name in zip(plot.axes, names, strict=True):
            for arm, colour in zip(arms, COLOURS, strict=False):
                _line(axes, arm, name, colour)
            axes.set(title=MEASURES[name].label, xlabel=_ability(arms))
            if name in ("bias", "coverage"):
                axes.axhline(0.95 * (name == "coverage"), color=GREY, linestyle="--", linewidth=1)
            if MEASURES[name].unit == "share":
                axes.yaxis.set_major_formatter(_percent)
                axes.set_ylim(min(axes.get_ylim()[0], 0.8), 1.01)
            elif name != "bias":
                axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
            for cut in arms[0].config.stop.cut_scores:
                axes.axvline(cut, color=GREY, linestyle=":", linewidth=1)
        _legend(plot, arms)
    return plot


def growth(arms: Sequence[Evidence]) -> Plot:
    """Plot the mean ability and the RMSE by attempt."""
    error = ((pl.col("ability") - pl.col("true_ability")) ** 2).mean().sqrt().alias("rmse")
    with draw("By attempt. Dashed lines are the true mean.", columns=2, height=2.9) as plot:
        level, precision = plot.axes
        for arm, colour in zip(arms, COLOURS, strict=False):
            if "attempt" in arm.sample.columns:
                means = arm.sample.group_by("attempt").agg(pl.mean("ability", "true_ability"), error).sort("attempt")
                level.plot(means["attempt"], means["ability"], color=colour)
                level.plot(means["attempt"], means["true_ability"], color=colour, linestyle="--", linewidth=1)
                precision.plot(means["attempt"], means["rmse"], color=colour)
        level.set(title="Mean ability", xlabel="Attempt")
        precision.set(title="RMSE", xlabel="Attempt", ylim=(0, 1.08 * precision.get_ylim()[1]))
        for axes in plot.axes:
            axes.locator_params("x", integer=True)
        _legend(plot, arms)
    return plot


def lengths(arms: Sequence[Evidence]) -> Iterator[Plot]:
    """Plot the tests' lengths in items, where they differ, and in minutes, where there are times."""
    done = [arm.sample.filter(COMPLETED) for arm in arms]
    for column, unit, scale, caption in (
        ("items", "Scored items", 1, "The length of completed tests."),
        ("seconds", "Minutes", 60, "The duration of completed tests, with their pretest items."),
    ):
        if all(tests[column].n_unique() < 2 for tests in done):
            continue
        with draw(caption + _left_out(arms, "The left panel"), columns=2, height=2.7) as plot:
            means, spread = plot.axes
            for arm, tests, colour in zip(arms, done, COLOURS, strict=False):
                _line(means, arm, f"mean_{column}", colour, scale)
                _cumulative(spread, tests[column].drop_nulls().to_numpy() / scale, tests[column].count(), colour)
            means.set(title=f"{unit}, on average", xlabel=_ability(arms), ylim=(0, 1.08 * means.get_ylim()[1]))
            spread.set(title="Tests that are over", xlabel=unit)
            _legend(plot, arms)
        yield plot


def exposure(arms: Sequence[Evidence]) -> Plot:
    caption = "The share of examinees who were scored on each item."
    caption += " A dashed line is the cap." * any(arm.config.exposure.max_rate < 1 for arm in arms)
    caption += " The right panel is the first replication." * (len(arms[0].items) > 1)
    with draw(caption, columns=2, height=2.9) as plot:
        ranked, placed = plot.axes
        for arm, colour in zip(arms, COLOURS, strict=False):
            rates = np.mean([np.sort(items["exposure_rate"].to_numpy())[::-1] for items in arm.items], axis=0)
            ranks = np.unique(np.geomspace(1, len(rates), _MOST_POINTS).round().astype(int))
            ranked.plot(ranks, rates[ranks - 1], color=colour)
            used = arm.items[0].filter(pl.col("exposure_rate") > 0)
            placed.scatter(used["difficulty"], used["exposure_rate"], 9, colour, alpha=0.6, lw=0, rasterized=True)
            if arm.config.exposure.max_rate < 1:
                ranked.axhline(arm.config.exposure.max_rate, color=GREY, linestyle="--", linewidth=1)
        ranked.set(title="Exposure, from the most used item down", xlabel="Items")
        placed.set(title="Exposure of the items that were used", xlabel="Difficulty")
        for axes in plot.axes:
            axes.set_ylim(bottom=0)
            axes.yaxis.set_major_formatter(_percent)
        _legend(plot, arms)
    return plot


def pretesting(arms: Sequence[Evidence]) -> Plot:
    axes_labels = {"finished_after": "Examinees", "finished_day": "Days", "pretest_responses": "Responses to the item"}
    columns = [name for name in axes_labels if any(name in arm.items[0].columns for arm in arms)]
    with draw("Pretest items that have finished: calibrated or rejected.", columns=len(columns), height=2.9) as plot:
        for axes, column in zip(plot.axes, columns, strict=True):
            for arm, colour in zip(arms, COLOURS, strict=False):
                tried = pl.concat(arm.items).filter("pretested")
                if column in tried.columns:
                    values = tried.drop_nulls("finished_after")[column].to_numpy()
                    _cumulative(axes, values, len(tried), colour)
            axes.set(xlabel=axes_labels[column])
        plot.axes[0].set_title("Pretest items finished")
        _legend(plot, arms)
    return plot


def recovery(arms: Sequence[Evidence]) -> Plot:
    with draw("Calibrated items against their true parameters.", columns=2, height=3.2) as plot:
        for axes, name in zip(plot.axes, ("discrimination", "difficulty"), strict=True):
            for arm, colour in zip(arms, COLOURS, strict=False):
                passed = pl.concat(arm.items).filter("pretested", pl.col("status").is_in(["production", "calibrated"]))
                points = passed[f"true_{name}"], passed[name]
                axes.scatter(*points, 10, colour, alpha=0.6, lw=0, rasterized=True)
            axes.axline((middle := sum(axes.get_xlim()) / 2, middle), slope=1, color=GREY, linewidth=1)
            axes.set(title=f"Estimated {name}", xlabel=f"True {name}")
        _legend(plot, arms)
    return plot


def _line(axes: Axes, arm: Evidence, name: str, colour: str, scale: float = 1) -> None:
    bands = arm.by_ability
    if name in bands.columns:
        bands = bands.filter(_LARGE_ENOUGH)
        axes.plot(bands["ability"], bands[name] / scale, "o-", color=colour, markersize=3)


def _left_out(arms: Sequence[Evidence], subject: str = "The plot") -> str:
    """A sentence on the examinees whom `_line` does not draw, if there are any."""
    count = sum(int(arm.by_ability.filter(~_LARGE_ENOUGH)["examinees"].sum()) for arm in arms)
    who = f"{count:,} examinee{'s' * (count > 1)}" + " of all the arms together" * (len(arms) > 1)
    return f" {subject} leaves out {who}, in bands of fewer than {_FEWEST_IN_BAND}." * bool(count)


def _ability(arms: Sequence[Evidence]) -> str:
    return "True ability" if "true_ability" in arms[0].sample.columns else "Estimated ability"


def _percent(share: float, _: object) -> str:
    return f"{100 * share:.4g}%"


def _cumulative(axes: Axes, values: np.ndarray, total: int, colour: str) -> None:
    """Plot the share of `total` that is at or below each value."""
    if len(values):
        places = np.unique(np.linspace(0, len(values) - 1, _MOST_POINTS).round().astype(int))
        steps = np.append(0, np.sort(values)[places]), np.append(0, places + 1) / total
        axes.step(*steps, where="post", color=colour)
    axes.set_ylim(0, 1.02)
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_major_formatter(_percent)


def _legend(plot: Plot, arms: Sequence[Evidence]) -> None:
    if len(arms) > 1:
        handles = [Line2D([], [], color=colour, linewidth=3) for colour in COLOURS[: len(arms)]]
        labels = [fill(arm.name, 60, max_lines=1) for arm in arms]
        columns = max(1, min(len(arms), 110 // (max(map(len, labels)) + 8)))
        plot.figure.legend(handles, labels, loc="outside lower center", ncols=columns)
