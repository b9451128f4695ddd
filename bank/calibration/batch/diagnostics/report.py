"""A calibration as one HTML page: the items that need a look, the choice of model, precision, and every item's fit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from tempocat.bank.calibration.batch.diagnostics.item_fit import (
    ENOUGH_RESPONSES,
    GROUPS,
    ItemFit,
    check_fit,
    form_information,
)
from tempocat.bank.calibration.batch.estimates import rows_of, with_curve
from tempocat.bank.calibration.batch.families import Family
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.batch.screening.verdicts import MISKEYED, WRONG_WAY
from tempocat.bank.items import Item, Status
from tempocat.reports import Block, Card, Gallery, Panel, Point, Report, Section, draw

_MOST_DRAWN, _MOST_PEOPLE_DRAWN = 1000, 5000
_PANELS = {
    "accuracy": ("Accuracy", "Ability, lowest to highest fifth", "Share right"),
    "mean score": ("Mean score", "Ability, lowest to highest fifth", "Share of the top"),
    "time": ("Time", "Ability, lowest to highest fifth", "Share of the limit"),
    "conditional accuracy": ("Conditional accuracy", "Time, fastest to slowest fifth", "Share right"),
}
"""For each check: the title, and the labels of the x and y axes."""
_HEADINGS = {
    "model": "Model",
    "time_weight": "Weight on time",
    "log_likelihood": "Log-likelihood",
    "parameters": "Effective parameters",
    "aic": "AIC",
    "forecast_gain": "Forecast gain",
    "gain_se": "Its SE",
}


def report(scales: Mapping[str, FittedBank], correlations: pl.DataFrame) -> Report:
    """The report of the one scale, or else the correlations and then each scale's sections under its name."""
    reports = {name: _scale_report(fit) for name, fit in scales.items()}
    if len(reports) == 1:
        return next(iter(reports.values()))
    overview = pl.DataFrame([{"Scale": name, **each.key_figures} for name, each in reports.items()])
    between = "These correlations are between the true abilities: errors of measurement do not lower them."
    sections = [
        Section("The scales", [[f"{name}: {each.lead}" for name, each in reports.items()], overview]),
        Section("Correlations", [between, correlations.rename({"scale": ""})]),
    ]
    for name, each in reports.items():
        sections += [replace(section, title=f"{name}: {section.title}") for section in each.sections]
    return Report("Calibration", f"The bank has {len(scales)} scales, each fitted on its own items.", {}, sections)


def _scale_report(found: FittedBank) -> Report:
    item_fit = _item_fit(found)
    table = _item_table(found, item_fit)
    flagged = table.filter(pl.col("Finding") != "")
    statuses = [item.status for item in found.items]
    return Report(
        "Calibration",
        f"{found.description} "
        f"Of {table.height:,} items, {flagged.height or 'none'} need{'s' * (flagged.height == 1)} a look."
        + (" The estimates did not fully converge." if not found.converged else ""),
        {
            "People": found.inputs.sample.persons,
            "Responses": len(found.inputs.sample),
            "Items": table.height,
            "Rejected": statuses.count(Status.REJECTED),
            "Left for pretesting": statuses.count(Status.PRETEST),
            "Reliability": item_fit.reliability,
        },
        [
            Section("Items to look at", _findings(flagged) + _pairs(found)),
            Section("Model comparison", _comparison(found)),
            Section("Reliability and test information", _precision(found, item_fit)),
            Section("Observed against expected", _fits(table, item_fit)),
            Section("All items", [*_table_notes(found, table), table.drop("item", "Finding")]),
        ],
    )


def _item_fit(found: FittedBank) -> ItemFit:
    """Check each item's fit. Times are judged only if the bank uses them."""
    sample = found.solution.inputs.sample
    if not found.time_weight:
        sample = replace(sample, residual=np.full(len(sample), np.nan))
    return check_fit(sample, _as_fitted(found), *found.population)


def _as_fitted(found: FittedBank) -> list[Item]:
    """The answered items with their status in the bank. One that the bank leaves blank has its fitted parameters."""
    statuses = {item.id: item.status for item in found.items}
    items = []
    for item, row in zip(found.estimates.items, rows_of(found.solution), strict=True):
        if item.discrimination is None:
            items.append(with_curve(item, row))
        else:
            items.append(replace(item, status=statuses[item.id]))
    return items


def _item_table(found: FittedBank, item_fit: ItemFit) -> pl.DataFrame:
    """A row an item: likely miskeys, other rejected items, pretest items, and then misfits from the worst down."""
    inputs = found.inputs
    unanswered = {item.id: item for item in found.items}
    items = [unanswered.pop(item.id) for item in inputs.items] + list(unanswered.values())
    findings = [[item.note] * bool(item.note and item.status is not Status.RETIRED) for item in items]
    for place, item in enumerate(items):
        if place >= len(inputs.items):
            findings[place] = ["it has no responses"] * (item.status is Status.PRETEST)
        elif inputs.anchored[place]:
            findings[place] = []  # its note is from another calibration
    severity = np.array([{Status.REJECTED: 5.0, Status.PRETEST: 3.0}.get(item.status, 0.0) for item in items])
    # An anchor, or an item that shares its slope, has no estimate to show that its answers fall.
    for check, finding in (("accuracy", MISKEYED), ("mean score", WRONG_WAY)):
        for place in item_fit.checks.filter("fall", "misfits", check=check)["item"]:
            findings[place] = [finding]
    misfits = item_fit.checks.filter("misfits").select("item", "check", "gap", pl.col("observed") - pl.col("expected"))
    for place, check, gap, excess in misfits.iter_rows():
        finding = f"{check} is off by {gap:.0%}" + " of the limit" * (check == "time")
        if check == "time" and abs(excess) > gap / 2:
            finding += f": {'slower' if excess > 0 else 'faster'} than expected"
        findings[place].append(finding)
        severity[place] += gap
    severity += [10 * (MISKEYED in each or WRONG_WAY in each) for each in findings]
    table = pl.DataFrame(
        {
            "Item": [item.id for item in items],
            "Status": [item.status.value for item in items],
            "Finding": ["; ".join(each) for each in findings],
            "Responses": np.pad(inputs.sample.counts, (0, len(unanswered))),
            "Discrimination": pl.Series([item.discrimination for item in items], dtype=pl.Float64),
            "SE of a": pl.Series([item.discrimination_se for item in items], dtype=pl.Float64),
            "Difficulty": pl.Series([item.difficulty for item in items], dtype=pl.Float64),
            "SE of b": pl.Series([item.difficulty_se for item in items], dtype=pl.Float64),
        }
    ).with_row_index("item")
    if any(item.guessing for item in items):
        table = table.with_columns(Guessing=pl.Series([item.guessing for item in items], dtype=pl.Float64))
    limits = pl.Series([item.time_limit for item in items], dtype=pl.Float64)
    highest = pl.Series([item.categories - 1 for item in items])
    if any(item.steps for item in items):
        steps = [" ".join(f"{step:.2f}".replace("-", "−") for step in item.steps) for item in items]
        table = table.with_columns(Steps=pl.Series(steps))
    for check, heading, unit in (
        ("accuracy", "Right", 1.0),
        ("mean score", "Score", highest),
        ("time", "Seconds", limits),
    ):
        means = table.join(item_fit.checks.filter(check=check), "item", "left", maintain_order="left")
        if means["observed"].count():
            table = table.with_columns(
                (means["observed"] * unit).alias(heading), (means["expected"] * unit).alias(f"{heading}, expected")
            )
    return table.sort(pl.Series(-severity), pl.col("Finding") == "", maintain_order=True)


def _table_notes(found: FittedBank, table: pl.DataFrame) -> list[Block]:
    sample = found.inputs.sample
    notes = "Right is the share of right answers, with timeouts and skips as wrong." * ("Right" in table.columns)
    if "Score" in table.columns:
        notes += " Score is the mean category, counted from 0 and after any reversal."
    if "Seconds" in table.columns and (sample.residual == 0).any():
        notes += " Seconds is the mean time, with timeouts and skips counted at the limit."
    elif "Seconds" in table.columns:
        notes += " Seconds is the mean time of the answers given within the limit: timeouts and skips are left out."
    if sample.counts.max() > ENOUGH_RESPONSES:
        notes += f" Such figures, and the plots, rest on about {ENOUGH_RESPONSES:,} of an item's responses at most."
    return [notes.strip()]


def _findings(flagged: pl.DataFrame) -> list[Block]:
    if flagged.is_empty():
        return ["No item looks miskeyed or lacks evidence, and none departs clearly from the model."]
    return [
        "Likely miskeys come first. A rejected item is not served or scored. A pretest item is served to gather "
        "evidence, and is not scored. An item that only misfits stays in production, and its plots show the gap.",
        flagged.select("Item", "Status", "Discrimination", "Responses", "Finding"),
    ]


def _pairs(found: FittedBank) -> list[Block]:
    if not found.dependent_pairs:
        return []
    return [
        "These pairs are locally dependent: their answers agree more than ability explains. Where both items stay in "
        "production, make them enemies, so that no test has both.",
        pl.DataFrame(found.dependent_pairs, ["Item", "Other item", "Residual correlation"], orient="row"),
    ]


def _comparison(found: FittedBank) -> list[Block]:
    blocks: list[Block] = [found.reason, found.comparison.rename(_HEADINGS, strict=False)]
    if "forecast_gain" not in found.comparison.columns and found.comparison.height > 1:
        blocks.append("A lower AIC describes the responses better.")
    elif found.comparison.height > 1:
        timed = " Rows with no weight on time give times a distribution that ignores ability."
        blocks.append(
            f"A lower AIC describes the responses better.{timed if found.inputs.timed.any() else ''} The forecast gain "
            "is how much better than the 2PL a model foretells whether each person's next answer is right, in log "
            "score a person."
        )
    if found.time_weight and found.solution.family is Family.TWO_PL:
        blocks.append(
            "Times that break the model bend a joint fit, so the bank takes its discriminations and difficulties from "
            f"the 2pl row. Its time parameters were fitted afterwards, with a weight of {found.time_weight:.2f}."
        )
    return blocks


def _precision(found: FittedBank, item_fit: ItemFit) -> list[Block]:
    if not len(item_fit.abilities):
        return ["No item is fit to be scored yet, so there is no reliability to give."]
    (mean, sd) = found.population
    sample = found.solution.inputs.sample
    items = _as_fitted(found)
    abilities = mean + sd * np.linspace(-3.5, 3.5, 71)
    step = 1 + len(item_fit.abilities) // _MOST_PEOPLE_DRAWN
    caption = f"Reliability is {item_fit.reliability:.3f}. Information is that of the average person's scored items."
    with draw(caption + f" One person in {step} is drawn." * (step > 1), columns=2) as plot:
        left, right = plot.axes
        for timed, label in [(False, "accuracy alone"), (True, "accuracy and time")][: 1 + bool(found.time_weight)]:
            left.plot(abilities, form_information(sample, items, abilities, timed), label=label)
        left.set(title="Test information", xlabel="Ability", ylabel="Information", ylim=0)
        left.legend()
        right.plot(item_fit.abilities[::step], item_fit.standard_errors[::step], ".", alpha=0.3, rasterized=True)
        right.set(title="Each person's standard error", xlabel="Ability", ylabel="Standard error", ylim=0)
    return [plot]


def _fits(table: pl.DataFrame, item_fit: ItemFit) -> list[Block]:
    points: dict[int, dict[str, list[Point]]] = {}
    groups = pl.concat([item_fit.groups, item_fit.categories]).select(
        "item", "check", "group", "observed", "error", "expected"
    )
    for place, check, group, observed, error, expected in groups.iter_rows():
        point = Point((group + 0.5) / GROUPS, observed, 2 * error, expected)
        points.setdefault(place, {}).setdefault(check, []).append(point)
    cards = [
        Card(name, finding, [Panel(*_labels(check), each) for check, each in points[place].items()])
        for place, name, finding in table.select("item", "Item", "Finding").iter_rows()
        if place in points
    ]
    text = "Dots are observed, with two standard errors either way, and lines are expected."
    if "Score" in table.columns:
        text += " Categories are counted from 0, after any reversal."
    if "Seconds" in table.columns:
        text += " The panels of time and of conditional accuracy have only the answers whose time counts."
    if len(cards) > _MOST_DRAWN:
        text += f" The first {_MOST_DRAWN:,} items are drawn."
    return [text, Gallery(cards[:_MOST_DRAWN])]


def _labels(check: str) -> tuple[str, str, str]:
    """A panel's title and the labels of its axes. Any check without its own is the number of a category."""
    return _PANELS.get(check) or (f"Category {check}", "Ability, lowest to highest fifth", "Share choosing it")
