"""What a replay adds to the report of one arm, and the page of an audit."""

from typing import TYPE_CHECKING

import polars as pl
from matplotlib.ticker import MaxNLocator

from tempocat.reports import COLOURS, GREY, Block, Report, Section, draw

if TYPE_CHECKING:
    from tempocat.engine.audit.session import Audit
    from tempocat.simulations.replay.result import Replay

_MOST_GAPS = 20
_GAP_HEADINGS = {
    "item": "Item",
    "unlogged": "Wanted, with no response",
    "replaced": "Next best given",
    "ended": "Test ended",
    "rerouted": "Another pretest item given",
}


def sections(replay: "Replay") -> list[Section]:
    blocks: list[Block] = [list(replay.findings[1:])]
    if len(replay.gaps):
        blocks += ["The items that were missed most:", replay.gaps.head(_MOST_GAPS).rename(_GAP_HEADINGS)]
    return [Section("The replay", blocks), *([_agreement(replay.agreement)] if len(replay.agreement) else [])]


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


def audit_page(audit: "Audit") -> Report:
    result, steps = audit.result, audit.steps
    with draw(
        "The ability after each step, within two standard errors, and the difficulty of each scored item."
    ) as plot:
        axes, ability, error = plot.axes[0], steps["ability"], steps["standard_error"]
        axes.fill_between(steps["step"], ability - 2 * error, ability + 2 * error, alpha=0.12, linewidth=0)
        axes.plot(steps["step"], ability, color=COLOURS[0], label="ability")
        scored, right = steps.filter(pl.col("answer_effect").is_not_null()), pl.col("answer") == "right"
        missed = pl.col("answer").is_in(["wrong", "timeout", "skipped"])
        kinds = (
            ("right", right, COLOURS[2], "^"),
            ("missed", missed, COLOURS[1], "v"),
            ("graded", ~right & ~missed, GREY, "o"),
        )
        for label, chosen, colour, marker in kinds:
            if len(part := scored.filter(chosen)):
                axes.plot(part["step"], part["difficulty"], marker, color=colour, markersize=5, label=label)
        axes.set(xlabel="Step", ylabel="Ability and difficulty")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        plot.figure.legend(loc="outside upper right", ncols=4)
    figures = {"Score": "none" if result.score is None else result.score, "Ability": result.ability}
    figures |= {"Standard error": result.standard_error, "Validity": result.validity.value.replace("_", " ")}
    answers = steps.drop("discrimination", "difficulty", "time_limit", "snapshot", "why")
    whys = [f"{step}. {item}: {why}" for step, item, why in steps.select("step", "item", "why").iter_rows()]
    parts = [
        Section("The result", [list(audit.ending), plot]),
        Section("What each answer did", [answers.rename(lambda name: name.replace("_", " ").capitalize())]),
        Section("Why each item came", whys),
    ]
    return Report(f"The session of {result.person}", " ".join(audit.opening), figures, parts)
