"""`tempocat demo`."""

from math import sqrt
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from tempocat.commands.console import console, progress_bar

if TYPE_CHECKING:
    from rich.table import Table

    from tempocat.simulations.demo import Demo


def demo(
    store: Annotated[
        str | None, typer.Option(help="A Redis URL or a SQLite file.", show_default="a temporary SQLite file")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Of the generated items and examinees.")] = 1,
    serve: Annotated[bool, typer.Option("--serve", help="Take an arithmetic test yourself, in a browser.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="With --serve: the port on this machine.")] = 8000,
) -> None:
    """Run a live test on generated examinees, and watch new items calibrate."""
    if serve:
        from tempocat.service.demo import serve_demo

        if store:
            raise typer.BadParameter("the served demo keeps its own store", param_hint="--store")
        serve_demo(port, seed, console.print)
    else:
        _show(store, seed)


def _show(store: str | None, seed: int) -> None:
    from rich.console import Console

    from tempocat.simulations.demo import KNOWN_ITEMS, LENGTH, NEW_ITEMS, run_demo

    console.print(
        f"A {LENGTH}-item adaptive test on a bank of {KNOWN_ITEMS}, with {NEW_ITEMS} new items of unknown parameters."
        " One of them is miskeyed."
    )
    with TemporaryDirectory(prefix="tempocat-") as folder, progress_bar("Calibrating while testing") as progress:
        run = run_demo(store or Path(folder, "demo.sqlite"), seed, progress)
    errors = [result.ability - ability for result, ability in zip(run.results, run.abilities, strict=True)]
    covered = [abs(error) < 1.96 * result.standard_error for error, result in zip(errors, run.results, strict=True)]
    Console(highlight=False).print(
        "",
        _path_table(run),
        _item_table(run),
        f"{len(errors)} examinees were scored with an RMSE of {sqrt(sum(e * e for e in errors) / len(errors)):.2f},"
        f" and {sum(covered) / len(covered):.0%} of their 95% intervals hold the true ability.",
    )


def _path_table(run: "Demo") -> "Table":
    title = f"The first examinee, whose true ability is {run.abilities[0]:+.2f}"
    table = _table(title, "Item", "Difficulty", "Answer", "Seconds", "Ability", "SE", "")
    for response, step in zip(run.results[0].responses, run.path, strict=True):
        table.add_row(
            response.item,
            f"{run.items[response.item].difficulty:+.2f}",
            "[green]right[/]" if response.correct else "[red]wrong[/]",
            f"{response.seconds:.1f}",
            f"{step.ability:+.2f}",
            f"{step.standard_error:.2f}",
            "pretest, not scored" if response.pretest else "",
            style="dim" if response.pretest else None,
        )
    return table


def _item_table(run: "Demo") -> "Table":
    title = "The new items: estimates, with true values in brackets"
    table = _table(title, "Item", "Examinees", "Responses", "Discrimination", "Difficulty", "Verdict")
    for examinees, item in run.verdicts:
        true = run.items[item.id]
        promoted = item.status == "production"
        table.add_row(
            item.id,
            str(examinees),
            str(item.calibration_responses),
            f"{item.discrimination:.2f} " * promoted + f"({true.discrimination:.2f})",
            f"{item.difficulty:+.2f} " * promoted + f"({true.difficulty:+.2f})",
            "[green]promoted[/]" if promoted else f"[red]rejected[/]: {item.note.partition(':')[0]}",
        )
    return table


def _table(title: str, first: str, *middle_and_last: str) -> "Table":
    from rich import box
    from rich.table import Column, Table

    middle = [Column(header, justify="right") for header in middle_and_last[:-1]]
    return Table(
        first,
        *middle,
        middle_and_last[-1],
        title=title,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
    )
