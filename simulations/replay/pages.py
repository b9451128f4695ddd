"""The sections that a replay adds to a simulation's report."""

from collections.abc import Sequence

import polars as pl
from matplotlib.ticker import MaxNLocator

from tempocat.reports import COLOURS, Block, Section, draw

_MOST_GAPS = 20
_GAP_HEADINGS = {
    "item": "Item",
    "unlogged": "Wanted, with no response",
    "replaced": "Next best given",
    "ended": "Test ended",
    "rerouted": "Another pretest item given",
}


def sections(findings: Sequence[str], gaps: pl.DataFrame, agreement: pl.DataFrame) -> list[Section]:
    blocks: list[Block] = [list(findings[1:])]
    if len(gaps):
        blocks += ["The items that were missed most:", gaps.head(_MOST_GAPS).rename(_GAP_HEADINGS)]
    return [Section("The replay", blocks), *([_agreement(agreement)] if len(agreement) else [])]


def _agreement(table: pl.DataFrame) -> Section:
    name, longest = table["criterion"][0], table["items"][-1]
    caption = f"Correlation of ability with {name} for {table['persons'][0]:,} people, with 95% intervals."
    with draw(caption) as plot:
        axes = plot.axes[0]
        for colour, arm in zip(COLOURS, table.partition_by("scoring"), strict=False):
            ends = arm["ci_low"].to_numpy(), arm["ci_high"].to_numpy()
            axes.fill_between(arm["items"], *ends, color=colour, alpha=0.12, linewidth=0)
            axes.plot(arm["items"], arm["correlation"].to_numpy(), color=colour, marker=".", label=arm["scoring"][0])
        axes.set(xlabel="Scored items", ylabel=f"Correlation with {name}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="lower right")
    shown = table.filter(pl.col("items").is_in([1, 5, 10, 20, 30, 50, 100, longest]))
    figures = shown.pivot("scoring", index="items", values="correlation").rename(str.capitalize)
    words = (
        "Without time, the log is replayed again with the same bank, and items are both chosen and scored on accuracy."
        " A timeout is then a wrong answer. Someone whose test ended sooner keeps their last ability."
    )
    return Section(f"Agreement with {name}", [plot, figures, words])
