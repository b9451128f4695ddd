"""A calibration as one HTML page: the items that need a look, the choice of model, precision, and every item's fit."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tempocat.bank.calibration.batch import Calibration
from tempocat.bank.calibration.diagnosis import CHECKS, GROUPS, Diagnosis, diagnose, form_information
from tempocat.bank.calibration.estimates import MISKEYED
from tempocat.bank.calibration.families import Family
from tempocat.bank.items import Item, Status
from tempocat.compiled import Floats, Ints
from tempocat.reports import COLOURS, GREY, Block, Plot, Report, Section, draw

_MOST_DRAWN, _ITEMS_A_PLOT = 1000, 120
_PANELS_A_ROW = 9
_PANEL_WIDTH, _ROW_HEIGHT = GROUPS + 0.5, 1.4  # on the axes, where a group is 1 wide and a panel 1 high
_HEADINGS = {
    "model": "Model",
    "time_weight": "Weight on time",
    "log_likelihood": "Log-likelihood",
    "parameters": "Effective parameters",
    "aic": "AIC",
    "forecast_gain": "Forecast gain",
    "gain_se": "Its SE",
}


def report(found: Calibration) -> Report:
    sample, items = found.solution.study.sample, found.estimates.items
    diagnosis = diagnose(sample, items, *found.population)
    table = _item_table(items, sample.counts, diagnosis)
    flagged = table.filter(pl.col("Finding") != "")
    rejected = sum(item.status is Status.REJECTED for item in items)
    return Report(
        "Calibration",
        f"The model is {found.model}, with a weight on time of {found.time_weight:.2f}. "
        f"Of {len(items):,} items, {flagged.height or 'none'} need{'s' * (flagged.height == 1)} a look."
        + " The estimates did not fully converge."
        * (not found.converged),
        {
            "People": sample.persons,
            "Responses": len(sample),
            "Items": len(items),
            "Rejected": rejected,
            "Reliability": diagnosis.reliability,
        },
        [
            Section("Items to look at", _findings(flagged)),
            Section("Model comparison", _comparison(found)),
            Section("Reliability and test information", [_precision(found, diagnosis)]),
            Section("Observed against expected", _fits(table, diagnosis)),
            Section("All items", [table.drop("item", "Finding")]),
        ],
    )


def _item_table(items: Sequence[Item], responses: Ints, diagnosis: Diagnosis) -> pl.DataFrame:
    """A row an item: likely miskeys first, then other rejected items, then misfits from the worst down."""
    findings, severity = [[item.note] * bool(item.note) for item in items], np.zeros(len(items))
    for place in diagnosis.checks.filter("fall", "misfits", check="accuracy")["item"]:
        findings[place] = [MISKEYED]  # an anchor, or an item that shares its slope, has no estimate to show it
    misfits = diagnosis.checks.filter("misfits").select("item", "check", "gap", pl.col("observed") - pl.col("expected"))
    for place, check, gap, excess in misfits.iter_rows():
        finding = f"{check} is off by {gap:.0%}" + " of the limit" * (check == "time")
        if check == "time" and abs(excess) > gap / 2:
            finding += f": {'slower' if excess > 0 else 'faster'} than expected"
        findings[place].append(finding)
        severity[place] += gap
    severity += [10 * (MISKEYED in each) for each in findings]
    severity += [5 * (item.status is Status.REJECTED) for item in items]
    table = pl.DataFrame(
        {
            "Item": [item.id for item in items],
            "Status": [item.status.value for item in items],
            "Finding": ["; ".join(each) for each in findings],
            "Responses": responses,
            "Discrimination": pl.Series([item.discrimination for item in items], dtype=pl.Float64),
            "SE of a": pl.Series([item.discrimination_se for item in items], dtype=pl.Float64),
            "Difficulty": pl.Series([item.difficulty for item in items], dtype=pl.Float64),
            "SE of b": pl.Series([item.difficulty_se for item in items], dtype=pl.Float64),
        }
    ).with_row_index("item")
    limits = pl.Series([item.time_limit for item in items], dtype=pl.Float64)
    for check, heading, unit in (("accuracy", "Right", 1.0), ("time", "Seconds", limits)):
        means = table.join(diagnosis.checks.filter(check=check), "item", "left", maintain_order="left")
        if means["observed"].count():
            table = table.with_columns(
                (means["observed"] * unit).alias(heading), (means["expected"] * unit).alias(f"{heading}, expected")
            )
    return table.sort(pl.Series(-severity), pl.col("Finding") == "", maintain_order=True)


def _findings(flagged: pl.DataFrame) -> list[Block]:
    if flagged.is_empty():
        return ["No item looks miskeyed, and none departs clearly from the model."]
    return [
        "Likely miskeys come first. A rejected item is not served or scored. An item that only misfits stays in "
        "production: its gap is beyond chance, and the plots below show where it lies.",
        flagged.select("Item", "Status", "Discrimination", "Responses", "Finding"),
    ]


def _comparison(found: Calibration) -> list[Block]:
    blocks: list[Block] = [found.reason, found.comparison.rename(_HEADINGS, strict=False)]
    if found.comparison.height > 1:
        blocks.append(
            "A lower AIC describes answers and times better; the 2PL's row gives times a distribution that ignores "
            "ability. The forecast gain is how much better than the 2PL a model foretells whether each person's next "
            "answer is right, in log score a person."
        )
    if found.time_weight and found.solution.family is Family.TWO_PL:
        blocks.append(
            "The bank is none of these three fits, since times that break the model bend a joint fit. It has the 2PL's "
            f"discriminations and difficulties, and time parameters that give time a weight of {found.time_weight:.2f}."
        )
    return blocks


def _precision(found: Calibration, diagnosis: Diagnosis) -> Plot:
    (mean, sd), sample, items = found.population, found.solution.study.sample, found.estimates.items
    abilities = mean + sd * np.linspace(-3.5, 3.5, 71)
    caption = f"Reliability is {diagnosis.reliability:.3f}. Information is that of the average person's items."
    with draw(caption, columns=2) as plot:
        left, right = plot.axes
        for timed, label in [(False, "accuracy alone"), (True, "accuracy and time")][: 1 + bool(found.time_weight)]:
            left.plot(abilities, form_information(sample, items, abilities, timed), label=label)
        left.set(title="Test information", xlabel="Ability", ylim=0)
        left.legend()
        shown = slice(None, None, 1 + sample.persons // 5000)
        right.plot(diagnosis.abilities[shown], diagnosis.standard_errors[shown], ".", alpha=0.3, rasterized=True)
        right.set(title="Each person's standard error", xlabel="Ability", ylim=0)
    return plot


def _fits(table: pl.DataFrame, diagnosis: Diagnosis) -> list[Block]:
    checks = [check for check in CHECKS if check in diagnosis.checks["check"]]
    timed = (
        " The second shows their mean time, as a share of the limit. The third shows conditional accuracy: the share "
        "right from the fastest fifth of the answers to the slowest."
    )
    blocks: list[Block] = [
        "Dots are observed, with two standard errors either way, and lines are expected. Every panel runs from 0 to 1. "
        "An item's first panel shows the share right, from the least able fifth of those who answered it to the ablest."
        + timed
        * (len(checks) > 1)
    ]
    blocks += [_panels(part, diagnosis, checks) for part in table.head(_MOST_DRAWN).iter_slices(_ITEMS_A_PLOT)]
    return blocks + [f"The first {_MOST_DRAWN:,} items are drawn."] * (table.height > _MOST_DRAWN)


def _panels(part: pl.DataFrame, diagnosis: Diagnosis, checks: list[str]) -> Plot:
    """All panels lie on one pair of axes, since matplotlib takes a twentieth of a second for each pair."""
    across, width = _PANELS_A_ROW // len(checks), len(checks) * _PANEL_WIDTH + 1
    place = pl.int_range(pl.len())
    cards = part.with_columns(left=place % across * width, floor=-(place // across) * _ROW_HEIGHT)
    panel = pl.col("check").replace_strict(checks, range(len(checks)), return_dtype=pl.Int64)
    groups = diagnosis.groups.join(cards, "item", maintain_order="left")
    groups = groups.with_columns(pl.col("left") + panel * _PANEL_WIDTH)
    lefts, floors = groups.select("left", "floor").unique(maintain_order=True).to_numpy().T
    x = (groups["left"] + groups["group"] + 0.5).to_numpy()
    floor, observed, expected, error = groups.select("floor", "observed", "expected", "error").to_numpy().T
    rows, firsts = -(-part.height // across), np.flatnonzero(groups["group"] == 0)
    caption = f"{part['Item'][0]} to {part['Item'][-1]}. Panels: {', '.join(checks)}. Orange names need a look."
    with draw(caption, height=rows + 0.1) as plot:
        (axes,) = plot.axes
        frames = _strokes(
            [lefts, lefts + GROUPS, lefts + GROUPS, lefts, lefts], [floors] * 2 + [floors + 1] * 2 + [floors]
        )
        axes.plot(*frames, color="#d5dae1", linewidth=0.6)
        ends = [floor + np.clip(observed + side * error, 0, 1) for side in (-2, 2)]
        axes.plot(*_strokes([x, x], ends), color=GREY, linewidth=0.6)
        axes.plot(np.insert(x, firsts, np.nan), np.insert(floor + expected, firsts, np.nan), color=COLOURS[0])
        axes.plot(x, floor + observed, "o", color=COLOURS[-1], markersize=2)
        for name, finding, left, bottom in cards.select("Item", "Finding", "left", "floor").iter_rows():
            label = name if len(name) <= 12 * len(checks) else f"…{name[1 - 12 * len(checks) :]}"
            axes.text(left, bottom + 1.07, label, color=COLOURS[1 if finding else -1], fontsize=8, in_layout=False)
        axes.set(xlim=(-0.1, across * width - 1), ylim=((1 - rows) * _ROW_HEIGHT - 0.05, 1.3))
        axes.set_axis_off()
    return plot


def _strokes(xs: Sequence[Floats], ys: Sequence[Floats]) -> list[Floats]:
    """Many short lines as one with gaps. `xs` and `ys` have an array for each corner."""
    return [np.pad(np.array(each), ((0, 1), (0, 0)), constant_values=np.nan).T.ravel() for each in (xs, ys)]
