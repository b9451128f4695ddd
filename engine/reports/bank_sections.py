"""The sections of the board's report that are about items: exposure, the blueprint, and item statistics."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import polars as pl

from tempocat.bank.items import Status
from tempocat.engine.content.rules import CountRule
from tempocat.engine.reports.blueprint import Compliance
from tempocat.engine.reports.cohort import Cohort
from tempocat.engine.reports.item_analysis import FEWEST_FOR_FIGURES
from tempocat.engine.reports.score_sections import two_places, written
from tempocat.engine.reports.wording import Scale, counted, number, percent
from tempocat.reports import COLOURS, Block, Section, draw, numerals

_whole_percent = partial(percent, places=0)
_LONGEST_OPTION = 24  # characters


def exposure_figures(items: pl.DataFrame) -> dict[str, float]:
    """`overlap` is the expected share of one examinee's scored items that another has too."""
    rates = _scorable(items)["exposure"].to_numpy()
    overlap = rates @ rates / rates.sum() if rates.any() else np.nan
    return {"max_exposure": float(rates.max(initial=0)), "unused": float(np.sum(rates == 0)), "overlap": float(overlap)}


def sections(
    cohort: Cohort, figures: Mapping[str, float], tables: Mapping[str, pl.DataFrame], doubted: Mapping[str, str]
) -> Iterator[Section]:
    yield Section("Item exposure", _exposure(tables["items"], figures, cohort.config.exposure.max_rate))
    yield Section("Blueprint compliance", _blueprint(cohort.compliance))
    yield Section("Item statistics", _items(tables["items"], doubted))
    is_exam = Scale(cohort.config).is_exam
    yield Section("Distractor analysis" if is_exam else "Answers", _distractors(tables["options"], is_exam))


def _scorable(items: pl.DataFrame) -> pl.DataFrame:
    return items.filter((pl.col("status") == Status.PRODUCTION.value) | (pl.col("exposure") > 0))


def _exposure(items: pl.DataFrame, figures: Mapping[str, float], cap: float) -> list[Block]:
    rates = np.sort(_scorable(items)["exposure"].to_numpy())[::-1]
    if rates.min() == 1:
        return [f"Everyone was given the same {counted(len(rates), 'scored item')}."]
    text = (
        f"The most exposed item was scored for {percent(figures['max_exposure'])} of examinees"
        + f", against a cap of {cap:.0%}" * (cap < 1)
        + f". Of {counted(len(rates), 'item')}, {int(figures['unused']):,} went unused. "
        f"Two examinees share {percent(figures['overlap'], 0)} of their items, on average."
    )
    with draw("The share of examinees for whom each item was scored.", height=2.2) as plot:
        axes = plot.axes[0]
        axes.stairs(100 * rates, fill=True)
        axes.set(xlabel="Items, from the most exposed to the least", ylabel="Examinees, %", xlim=(0, len(rates)))
        if cap < 1:
            axes.axhline(100 * cap, color=COLOURS[1], linestyle="--")
    return [text, plot]


def _blueprint(compliance: Compliance) -> list[Block]:
    if not compliance.tests:
        return ["The test has no content rules, or no test under them has run to its end."]
    kept = compliance.tests - compliance.faulty
    text = f"{kept:,} of {counted(compliance.tests, 'whole test')} kept every content rule."
    # A rule that only forbids what no test held tells the reader nothing.
    shown = {name: each for name, each in compliance.delivered.items() if each.most or each.rule.max != 0}
    names = list(dict.fromkeys([*shown, *compliance.broken]))
    if not names:
        return [text]
    found = [shown.get(name) for name in names]
    table = {
        "Rule": [name.removeprefix("content.") for name in names],
        "Asks for": [_asked(each.rule) if each else "" for each in found],
        "Mean items": numerals([number(each.total / each.tests, 1) if each else "–" for each in found]),
        "Range": numerals([f"{each.least:g} to {each.most:g}" if each else "–" for each in found]),
        "Tests that broke it": [compliance.broken[name] for name in names],
    }
    return [text, pl.DataFrame(table)]


def _asked(rule: CountRule) -> str:
    counts = {"exactly": rule.exactly, "at least": rule.min, "at most": rule.max}
    shares = {"about": rule.share, "at least": rule.min_share, "at most": rule.max_share}
    limits = [f"{words} {count:g}" for words, count in counts.items() if count is not None]
    limits += [f"{words} {share:.0%}" for words, share in shares.items() if share is not None]
    named_by_value = rule.name.startswith("content.shares.")
    return ", ".join(limits) + f" where {rule.where}" * bool(rule.where and not named_by_value)


def _items(items: pl.DataFrame, doubted: Mapping[str, str]) -> list[Block]:
    items = items.filter((pl.col("responses") > 0) | (pl.col("omitted") > 0))
    items = items.sort(~pl.col("item").is_in(list(doubted)), maintain_order=True)
    notes = [
        doubted.get(item, "" if status == "production" else status)
        for item, status in items.select("item", "status").iter_rows()
    ]
    items = items.with_columns(
        pl.when(pl.col("status") != Status.REJECTED.value).then("difficulty")
    )  # if flat, it is wild
    table = {
        "Item": items["item"],
        "Responses": items["responses"],
        "Exposure": written(items["exposure"], _whole_percent),
        "Mean score": written(items["mean_score"], _whole_percent),
        "Omitted": written(items["omitted"], _whole_percent),
        "Point-biserial": written(items["point_biserial"], two_places),
        "Slope": written(items["discrimination"], two_places),
        "Difficulty": written(items["difficulty"], two_places),
        "Note": notes,
    }
    text = (
        "The mean score is the share right, or of full marks. The point-biserial is the item's correlation with "
        f"ability from the other items, given {FEWEST_FOR_FIGURES} responses. An adaptive test gives each item to "
        "examinees of much the same ability, so there both say less than the slope and the difficulty do. "
        "Doubtful items come first."
    )
    return [text, pl.DataFrame(table)]


def _distractors(options: pl.DataFrame, is_exam: bool) -> list[Block]:
    if not len(options):
        return ["The options that examinees picked are not on record, only whether they were right."]
    cells: dict[str, list[str]] = {}
    for row in options.iter_rows(named=True):
        name = row["option"] if len(row["option"]) <= _LONGEST_OPTION else f"{row['option'][:_LONGEST_OPTION]}…"
        mark = " ✓" if row["right"] else " (!)" if row["attracts_abler"] else ""
        figures = f"{_whole_percent(row['share'])}, {two_places(row['point_biserial'])}"
        cells.setdefault(row["item"], []).append(f"{name}{mark}: {figures}")
    width = max(map(len, cells.values()))
    table = {f"Option {place + 1}": [(row + [""] * width)[place] for row in cells.values()] for place in range(width)}
    text = (
        "Each option has the share who picked it, and its point-biserial, which should be negative for a wrong one. "
        "✓ marks full marks, and (!) a wrong option whose choosers are clearly abler than those who earned them."
    )
    if not is_exam:
        text = (
            "Each answer, as it was ticked, has the share who gave it and its point-biserial, which should rise "
            "towards the answer that scores highest. ✓ marks that answer, and (!) one whose choosers stand higher."
        )
    return [text, pl.DataFrame({"Item": list(cells)} | table)]
