"""Buyske's published values, and the report that sets the simulated ones beside them."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tempocat.reports import COLOURS, Plot, Report, Section, draw

SRT = "Proposed, under SRT"
TESTED = ("Standard", "Proposed", "D-optimal", "Standard with stopping")
"""The designs of Table 3 and the figures."""
POPULATIONS = ("N(0, 1)", "0", "2")

_TOLERANCE = 0.04  # of a mean number of responses
_TABLE_3 = {
    "Perfect": ((-0.003, 0.24), (-0.012, 0.24), (0.006, 0.26)),
    "Standard": ((-0.009, 0.26), (-0.002, 0.25), (0.062, 0.27)),
    "Proposed": ((-0.013, 0.25), (0.00007, 0.25), (0.018, 0.26)),
    "D-optimal": ((-0.009, 0.25), (-0.0002, 0.25), (0.052, 0.26)),
    "Standard with stopping": ((-0.003, 0.25), (-0.010, 0.25), (0.038, 0.27)),
}
_PUBLISHED = {
    "table-1": pl.DataFrame(
        [(1.0, 0.76, 0.80), (2.0, 1.27, 0.78), (4.0, 2.26, 0.75), (6.0, 3.26, 0.73), (8.0, 4.25, 0.72)],
        ["nu", "paper_constant", "paper_design_point"],
        orient="row",
    ),
    "table-2": pl.DataFrame(
        [
            ("Standard", -3.4, 1.5, 400, 0.0),
            ("Proposed", -3.4, 1.3, 263, 2.1),
            ("D-optimal", -3.5, 1.4, 291, 17.0),
            ("Standard with stopping", -3.2, 1.5, 352, 202.0),
            ("Proposed with jitter", -3.4, 1.3, 276, 12.0),
            ("D-optimal with jitter", -3.5, 1.4, 305, 21.0),
        ],
        ["design", "paper_log_criterion", "paper_log_criterion_sd", "paper_responses", "paper_responses_sd"],
        orient="row",
    ),
    "table-3": pl.DataFrame(
        [
            (design, population, *cell)
            for design, row in _TABLE_3.items()
            for population, cell in zip(POPULATIONS, row, strict=True)
        ],
        ["design", "population", "paper_bias", "paper_rmse"],
        orient="row",
    ),
}
_HEADINGS = {
    "nu": "ν",
    "constant": "Constant",
    "design_point": "Upper design point",
    "srt_design_point": "Under SRT",
    "design": "Design",
    "log_criterion": "Mean log criterion",
    "log_criterion_sd": "Its SD",
    "responses": "Mean responses",
    "responses_sd": "Their SD",
    "responses_median": "Their median",
    "population": "Ability",
    "bias": "Bias",
    "bias_se": "Its standard error",
    "rmse": "RMSE",
}
_DECIMALS = {
    "nu": 1,
    "log_criterion": 2,
    "log_criterion_sd": 2,
    "responses": 1,
    "responses_sd": 1,
    "responses_median": 0,
}
_BRACKETS = "In every table the published value follows in brackets."
_CALIBRATION = (
    "Abilities are known, and placed where the design wants them. The criterion here has each item's squared errors "
    "in place of its variances. The paper has no row for SRT."
)
_TESTS = (
    "The same examinees take an adaptive test on each design's estimates, and are scored by maximum likelihood. The "
    "paper gives neither its bank's size nor its selection rule, so compare the designs with each other first. "
    "Standard errors are for this one bank; another seed moves a bias by more."
)


def beside(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """The table with the published values, in columns that begin with `paper_`."""
    keys = [column for column in _PUBLISHED[name].columns if not column.startswith("paper_")]
    return table.join(_PUBLISHED[name], keys, "left", maintain_order="left")


def figures(items: pl.DataFrame, scores: pl.DataFrame) -> list[Plot]:
    """Figures 1 to 4, in order."""
    a, b, ability = pl.col("true_discrimination"), pl.col("true_difficulty"), pl.col("true_ability")
    error = (pl.col("difficulty") - b).alias("Error in difficulty")
    loss = pl.col("criterion").log()
    a = a.alias("Discrimination")
    b = b.alias("Difficulty")
    scores = scores.filter(population=POPULATIONS[0])
    missed = (pl.col("ability") - ability).alias("Error in ability")
    return [
        _panels("Figure 1. Errors in difficulty, by discrimination.", items, a, error),
        _panels("Figure 2. Errors in difficulty, by difficulty.", items, b, error),
        _panels("Figure 3. The criterion by difficulty. Smaller is better.", items, b, loss.alias("Log criterion")),
        _panels("Figure 4. Errors in ability after calibration.", scores, ability.alias("Ability"), missed),
    ]


def _panels(caption: str, rows: pl.DataFrame, x: pl.Expr, y: pl.Expr) -> Plot:
    points = rows.filter(pl.col("design").is_in(TESTED)).select("design", x=x, y=y)
    with draw(caption, columns=4, height=2.6) as plot:
        for axes in plot.axes[1:]:
            axes.sharey(plot.axes[0])
            axes.tick_params(labelleft=False)
        for axes, design, colour in zip(plot.axes, TESTED, COLOURS, strict=False):
            shown = points.filter(design=design)
            axes.scatter(shown["x"], shown["y"], s=4, color=colour, alpha=0.5, linewidths=0, rasterized=True)
            axes.set(title=design, xlabel=x.meta.output_name())
        plot.axes[0].set_ylabel(y.meta.output_name())
    return plot


def report(tables: Mapping[str, pl.DataFrame], plots: list[Plot], max_responses: int) -> Report:
    sizes = tables["table-2"]
    needed, paper = (dict(sizes.select("design", name).iter_rows()) for name in ("responses", "paper_responses"))
    missed = [design for design, size in paper.items() if size and abs(needed[design] / size - 1) > _TOLERANCE]
    verdict = "".join(f" “{design}” does not: {needed[design]:,.0f} against {paper[design]}." for design in missed)
    capped = [
        f"{design}: {share:.1%} of items were cut off at {max_responses:,} responses."
        for design, share in sizes.filter(pl.col("unfinished") > 0).select("design", "unfinished").iter_rows()
    ]
    return Report(
        "Optimal design for item calibration",
        f"Buyske's design calibrates an item in {needed['Proposed']:,.0f} responses, where the standard one takes "
        f"{needed['Standard']:,.0f}. With response times it takes {needed[SRT]:,.0f}. Of the paper's 6 designs, "
        f"{6 - len(missed)} come within {_TOLERANCE:.0%} of their published number of responses.{verdict}",
        {
            f"Responses, proposed design (paper: {paper['Proposed']})": needed["Proposed"],
            f"Responses, D-optimal design (paper: {paper['D-optimal']})": needed["D-optimal"],
            "Responses, proposed design under SRT": needed[SRT],
        },
        [
            Section("Table 1. The criterion and its design points", [_BRACKETS, _shown(tables["table-1"])]),
            Section("Table 2. Calibration", [_CALIBRATION, _shown(sizes), *capped, *plots[:3]]),
            Section("Table 3. Abilities from the calibrated items", [_TESTS, _shown(tables["table-3"]), plots[3]]),
        ],
    )


def _shown(table: pl.DataFrame) -> pl.DataFrame:
    """Each value with the published one in brackets."""

    def cell(row: Mapping[str, str | float | None], name: str) -> str:
        if isinstance(value := row[name], str):
            return value
        paper = row.get(f"paper_{name}")
        decimals = _DECIMALS.get(name, 3)
        brackets = "" if paper is None else f" ({np.format_float_positional(float(paper), trim='-')})"
        return f"{value:.{decimals}f}{brackets}".replace("-", "−")

    names = [name for name in table.columns if name in _HEADINGS]
    return pl.DataFrame([{_HEADINGS[name]: cell(row, name) for name in names} for row in table.to_dicts()])
