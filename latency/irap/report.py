"""The report on an IRAP study: its effects, how far they can be trusted, and who was left out."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tempocat.latency.irap.analyses import OUTLIER_SDS, Analyses
from tempocat.latency.irap.results import IrapResults
from tempocat.latency.irap.trials import OVERALL
from tempocat.reports import COLOURS, GREY, Block, Plot, Report, Section, draw

_TITLE = "IRAP scores"
_FEWEST_PEOPLE = 3
_NAMES = {"d": "D", "pi": "PI"}


def irap_report(study: IrapResults) -> Report:
    scored = study.scores["person"].n_unique()
    read = len(study.trials.persons)
    pairs = study.exclusions.drop_nulls("block_pair").n_unique(["person", "block_pair"])
    figures: dict[str, str | float] = {
        "People scored": scored,
        "People excluded": read - scored,
        "Block pairs left out": pairs,
    }
    closing = [_exclusions(study), _method(study)]
    if not scored:
        return Report(_TITLE, "Nobody could be scored. The reasons are below.", figures, closing)
    analyses = study.analyses
    overall = analyses.effects.row(-1, named=True)
    figures |= {"Mean PI": overall["pi_mean"], "Mean D": overall["d_mean"]}
    lead = (
        f"An inconsistent trial took longer than a consistent one in {overall['pi_mean']:.0%} of comparisons, on "
        f"average; 50% would be no effect. At the {100 * (1 - study.scoring.level):.3g}% level, "
        f"{overall['above']:,} of {scored:,} scored were significantly faster on consistent trials, "
        f"and {overall['below']:,} on inconsistent ones."
    )
    sections = [_effects(analyses)]
    if scored >= _FEWEST_PEOPLE:
        figures["Odd/even α of PI"] = analyses.reliability["pi_alpha"][-1]
        sections += [
            _means(analyses, study.scoring.level),
            _agreement(analyses),
            _reliability(analyses),
            _outliers(analyses),
            _speed(analyses),
        ]
    else:
        lead += f" Reliability and the other analyses of a sample need at least {_FEWEST_PEOPLE} people."
    headings = {"pi": "PI", "ci_low": "Interval from", "ci_high": "to", "p_value": "p", "d": "D"}
    scores = _headed(study.scores, keys=("person", "trial_type"), **headings, pairs="Block pairs", trials="Trials")
    return Report(_TITLE, lead, figures, [*sections, *closing, Section("Each person's scores", [scores])])


def _effects(analyses: Analyses) -> Section:
    table = _headed(
        analyses.effects,
        people="People",
        pi_mean="Mean PI",
        pi_sd="SD of PI",
        d_mean="Mean D",
        d_sd="SD of D",
        above="Significantly over 0.5",
        below="Significantly under 0.5",
    )
    names = analyses.effects["trial_type"].to_list()
    with draw("Each point is a person. The bar is the mean, and the grey line is no effect.", height=2.8) as plot:
        (axes,) = plot.axes
        for place, name in enumerate(names):
            scores = analyses.people.filter(trial_type=name)["pi"].drop_nulls()
            spread = np.arange(len(scores)) * 0.618 % 1 - 0.5  # evenly, by the golden ratio
            _points(axes, pl.Series(place + 0.4 * spread), scores)
        axes.hlines(analyses.effects["pi_mean"], np.arange(len(names)) - 0.3, np.arange(len(names)) + 0.3, COLOURS[1])
        axes.axhline(0.5, color=GREY, linewidth=1)
        axes.set_xticks(range(len(names)), names, rotation=90 * (sum(map(len, names)) > 90))
        axes.set(xlabel="Trial type", ylabel="PI", ylim=(-0.02, 1.02))
        axes.grid(axis="x", visible=False)
    return Section("Effects", [table, plot])


def _means(analyses: Analyses, level: float) -> Section:
    text = (
        f"The sample's means, with Student's {100 * level:g}% intervals and two-sided t tests of no effect: 0.5 for "
        "PI, and 0 for D. They are not adjusted for the number of trial types."
    )
    headings = {"": "Mean {}", "_low": "{} from", "_high": "{} to", "_p_value": "p of {}"}
    named = {
        score + part: form.format(name) for score, name in reversed(_NAMES.items()) for part, form in headings.items()
    }
    return Section("Is there an effect in the sample?", [text, _headed(analyses.means, keys=("trial_type",), **named)])


def _agreement(analyses: Analyses) -> Section:
    people = _plotted(analyses, "d")
    with draw(f"{_each_point(people)} The orange line is the linear trend.", columns=2) as plot:
        for axes, column, label in zip(plot.axes, ("pi", "point_biserial"), ("PI", "Point-biserial r"), strict=True):
            _points(axes, people["d"], people[column], trend=True)
            axes.set(xlabel="D", ylabel=label)
    text = (
        "D is a point-biserial correlation between latency and kind of block, on another scale: r = D √(n₁n₂ / (N² − "
        "N)), where n₁ and n₂ count the trials of each kind and N is their sum. PI uses only the order of the "
        "latencies, so one slow trial can make the two scores point opposite ways."
    )
    table = _headed(analyses.effects, r="Correlation of PI and D", opposite="People whose PI and D point opposite ways")
    return Section("PI against D", [text, table, *_unless_empty(plot)])


def _reliability(analyses: Analyses) -> Section:
    people = _plotted(analyses, "pi_odd", "pi_even")
    with draw(f"{_each_point(people)} The grey line marks equal halves.", columns=2) as plot:
        for axes, (score, name) in zip(plot.axes, _NAMES.items(), strict=True):
            _points(axes, people[f"{score}_odd"], people[f"{score}_even"], equal=True)
            axes.set(xlabel=f"{name}, odd trials", ylabel=f"{name}, even trials")
    table = _headed(
        analyses.reliability,
        pi_alpha="Cronbach's α, PI",
        d_alpha="Cronbach's α, D",
        pi_spearman_brown="Spearman–Brown, PI",
        d_spearman_brown="Spearman–Brown, D",
    )
    text = (
        "Each score is computed twice: from the odd and from the even trials of each block. The less the halves agree, "
        "the less a score says about the person. A value near or below zero means that they do not agree at all."
    )
    return Section("Reliability", [text, table, *_unless_empty(plot)])


def _outliers(analyses: Analyses) -> Section:
    people = _plotted(analyses, "pi_trimmed")
    caption = f"{_each_point(people)} The solid line marks no change, and the dotted ones a change of one SD."
    with draw(caption, columns=2) as plot:
        for axes, (score, name) in zip(plot.axes, _NAMES.items(), strict=True):
            _points(axes, people[score], people[f"{score}_trimmed"], equal=True, band=True)
            axes.set(xlabel=f"{name}, all trials", ylabel=f"{name}, without outliers")
    shapes = _headed(
        analyses.shapes,
        skewed_consistent="Skewed, consistent",
        skewed_inconsistent="Skewed, inconsistent",
        unequal_variances="Unequal variances",
        outlier_consistent="Any outlier, consistent",
        outlier_inconsistent="Any outlier, inconsistent",
        outlying_trials="Trials that are outliers",
    )
    blocks: list[Block] = [
        f"An outlier lies {OUTLIER_SDS} SDs or more from the mean of a person's trials of that type and kind of block. "
        "The scores keep outliers; here they are removed to see how far each score moves.",
        *_unless_empty(plot),
        *(_changes(analyses, score, name) for score, name in _NAMES.items()),
        "A positive difference between the two correlations means that PI is the steadier score.",
        _headed(analyses.outliers, gap="PI's correlation less D's", gap_low="95% interval from", gap_high="to"),
        "The shares of people whose latencies have a skewness over 1, whose two kinds of block differ in variance "
        "(F test at 5%), and who have an outlier; and the share of trials that are outliers:",
        shapes,
    ]
    return Section("Sensitivity to outliers", blocks)


def _changes(analyses: Analyses, score: str, name: str) -> pl.DataFrame:
    headings = {
        "r": f"Correlation of {name} with and without",
        "mean_change": "Mean change",
        "sd_change": "SD of change",
        "max_change": "Largest change",
        "sd": f"SD of {name}",
        "beyond_sd": "People moved over one SD",
    }
    return _headed(
        analyses.outliers, keys=("trial_type",), **{f"{score}_{key}": text for key, text in headings.items()}
    )


def _speed(analyses: Analyses) -> Section:
    people = _plotted(analyses, "difference").with_columns(pl.col("difference").abs())
    with draw(f"{_each_point(people)} The orange line is the linear trend.", columns=3, height=2.6) as plot:
        for axes, (column, label) in zip(
            plot.axes, ({"difference": "Size of difference (s)"} | _NAMES).items(), strict=True
        ):
            _points(axes, people["speed"], people[column], trend=True)
            axes.set(xlabel="Mean latency (s)", ylabel=label)
    correlations = analyses.speed.with_columns(pl.col(pl.Float64).round(3) + 0.0)
    table = _headed(
        correlations, difference="Size of difference", d="D", pi="PI", d_size="Size of D", pi_size="Size of PI − 0.5"
    )
    text = (
        "Slow people tend to show larger differences in seconds between the two kinds of block, which a standardised "
        "score should undo. The table gives correlations with each person's mean latency. A size ignores the direction."
    )
    return Section("Sensitivity to general speed", [text, table, *_unless_empty(plot)])


def _exclusions(study: IrapResults) -> Section:
    if study.exclusions.is_empty():
        return Section("Exclusions", ["Nobody was excluded, and no block pair was left out."])
    table = study.exclusions.with_columns(pl.col("block_pair").fill_null("all"))
    return Section("Exclusions", [_headed(table, keys=("person", "block_pair", "reason"))])


def _method(study: IrapResults) -> Section:
    scoring, criteria = study.scoring, study.criteria
    scope = {
        "person": "over all test trials, or the person is excluded",
        "block": "in every test block, or the person is excluded",
        "pair": "in both blocks of a pair, or the pair is left out",
    }[criteria.by]
    points = [
        "Only test blocks are scored. Trials with errors are kept.",
        "PI is the share of comparisons in which the inconsistent trial took longer, ties as half. It trims nothing.",
        "D is the mean inconsistent less the mean consistent latency, over the SD of both together. It leaves out "
        "latencies over 10 s.",
        "Block pairs are pooled: every consistent trial is compared with every inconsistent one."
        if scoring.pool_pairs
        else "Trials are compared only within their block pair. PI pools those comparisons, and D is the pairs' mean.",
        "The overall score takes all trial types together.",
        f"Intervals are {100 * scoring.level:g}% {scoring.method} intervals, and tests are two-sided.",
        f"People with 10% or more of their latencies under 300 ms are {'kept' if criteria.keep_fast else 'excluded'}.",
    ]
    if not (scoring.pool_pairs or criteria.keep_short):
        points.append("A block pair is left out if one of its blocks is missing or was cut short.")
    if criteria.min_accuracy is not None:
        points.append(f"Accuracy must be at least {100 * criteria.min_accuracy:g}% {scope}.")
    if criteria.max_latency is not None:
        points.append(f"The median latency must be at most {criteria.max_latency:g} s {scope}.")
    source = "The scores and analyses follow De Schryver, Hussey, De Neve, Cartwright and Barnes-Holmes on the PI-IRAP."
    return Section("Method", [points, source])


def _headed(frame: pl.DataFrame, /, *, keys: tuple[str, ...] = ("trial_type",), **headings: str) -> pl.DataFrame:
    """The key columns and the named ones, under headings for people."""
    names = {key: key.replace("_", " ").capitalize() for key in keys} | headings
    return frame.select(pl.col(column).alias(heading) for column, heading in names.items())


def _plotted(analyses: Analyses, *needed: str) -> pl.DataFrame:
    """The scores of trial types, as in the paper's figures, or the overall ones if none has the `needed` columns."""
    typed = analyses.people.filter(pl.col("trial_type") != OVERALL)
    return typed if typed.drop_nulls(needed).height else analyses.people.filter(trial_type=OVERALL)


def _unless_empty(plot: Plot) -> list[Plot]:
    """Hide the panels that have no points, and leave out a plot of only such."""
    for axes in plot.axes:
        axes.set_visible(bool(np.size(axes.lines[0].get_xdata())))
    return [plot] if any(axes.get_visible() for axes in plot.axes) else []


def _each_point(people: pl.DataFrame) -> str:
    return "Each point is a person." if people["trial_type"][0] == OVERALL else "Each point is a person's trial type."


def _points(
    axes: Axes, across: pl.Series, up: pl.Series, trend: bool = False, equal: bool = False, band: bool = False
) -> None:
    x, y = pl.DataFrame({"x": across, "y": up}).drop_nulls().to_numpy().T
    many = len(x) > 1000
    axes.plot(x, y, "o", color=COLOURS[0], alpha=0.1 if many else 0.55, markeredgewidth=0, rasterized=many)
    if len(x) < 2 or not np.ptp(x):
        return
    ends = np.array([x.min(), x.max()])
    if trend:
        slope = np.cov(x, y)[0, 1] / x.var(ddof=1)
        axes.plot(ends, y.mean() + slope * (ends - x.mean()), color=COLOURS[1], linewidth=1.2)
    if equal:
        axes.plot(ends, ends, color=GREY, linewidth=1)
    if band:
        axes.plot(ends, ends[:, None] + x.std(ddof=1) * np.array([-1, 1]), ":", color=GREY, linewidth=1)
