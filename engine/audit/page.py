"""The audit of one session as an HTML page."""

from collections.abc import Sequence
from itertools import cycle

import polars as pl
from matplotlib.ticker import MaxNLocator

from tempocat.engine.session.views import Result
from tempocat.reports import COLOURS, GREY, Report, Section, draw


def audit_page(result: Result, steps: pl.DataFrame, opening: Sequence[str], ending: Sequence[str]) -> Report:
    """The arguments are the fields of an `Audit`."""
    with draw(
        "The ability after each step, within two standard errors, and the difficulty of each scored item."
    ) as plot:
        axes = plot.axes[0]
        lines = steps.partition_by("scale") if result.scales else [steps]
        for part, colour in zip(lines, cycle(COLOURS)):
            ability, error = part["ability"], part["standard_error"]
            axes.fill_between(part["step"], ability - 2 * error, ability + 2 * error, color=colour, alpha=0.12, lw=0)
            axes.plot(part["step"], ability, color=colour, label=part["scale"][0] if result.scales else "ability")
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
        Section("The result", [list(ending), plot]),
        Section("What each answer did", [answers.rename(lambda name: name.replace("_", " ").capitalize())]),
        Section("Why each item came", whys),
    ]
    return Report(f"The session of {result.person}", " ".join(opening), figures, parts)
