"""`tempocat irap`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tempocat.commands.console import console
from tempocat.commands.options import Out
from tempocat.commands.outputs import page_file, table_file
from tempocat.errors import DataError


def _criterion(*names: str, **options: Any) -> Any:
    return typer.Option(*names, **options, rich_help_panel="Exclusions")


def _reading(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Reading the trials")


def irap(
    trials: Annotated[
        list[Path], typer.Argument(help="Files or folders: tidy, for the PI-IRAP app, or from the Open Source IRAP.")
    ],
    pool_pairs: Annotated[
        bool, typer.Option("--pool-pairs", help="Compare trials across block pairs, not only within them.")
    ] = False,
    method: Annotated[
        Literal["small-sample", "sandwich"], typer.Option(help="The interval and test. The paper's is the sandwich.")
    ] = "small-sample",
    level: Annotated[float, typer.Option(help="The confidence level of the intervals.")] = 0.95,
    report: Annotated[
        Path | None, typer.Option(help="Also write an HTML report to this file.", callback=page_file)
    ] = None,
    out: Out = None,
    keep_fast: Annotated[
        bool, _criterion("--keep-fast", help="Also score people with 10% or more of their latencies under 300 ms.")
    ] = False,
    keep_short: Annotated[
        bool, _criterion("--keep-short", help="Also score block pairs with a block that was cut short.")
    ] = False,
    min_accuracy: Annotated[float | None, _criterion(help="The least share correct, such as 0.8.")] = None,
    max_latency: Annotated[float | None, _criterion(help="The greatest median latency in seconds, such as 2.")] = None,
    criteria_by: Annotated[
        Literal["person", "block", "pair"],
        _criterion(help="Judge all of a person's trials; each block; or each block, and drop only its pair."),
    ] = "person",
    exclusions: Annotated[
        Path | None, _criterion(help="List exclusions in this file, not on standard error.", callback=table_file)
    ] = None,
    column: Annotated[
        list[str] | None, _reading("A column with an unusual name, as in rt=Time. May be repeated.", "PART=NAME")
    ] = None,
    ignore: Annotated[list[str] | None, _reading("A column to leave out. May be repeated.", "NAME")] = None,
    header: Annotated[bool | None, _reading("With --no-header the columns are named 1, 2, 3, …")] = None,
    consistent: Annotated[str | None, _reading("The label of the consistent blocks.")] = None,
    time_unit: Annotated[Literal["s", "ms"] | None, _reading("Usually clear from the latencies.")] = None,
    sheet: Annotated[str | None, _reading("The workbook's sheet, if not the first.")] = None,
) -> None:
    """Score an IRAP study: PI and D for each person and trial type."""
    from tempocat.latency import score_irap
    from tempocat.tables import write_table

    study = score_irap(
        trials,
        pool_pairs=pool_pairs,
        method=method,
        level=level,
        keep_fast=keep_fast,
        keep_short=keep_short,
        min_accuracy=min_accuracy,
        max_latency=max_latency,
        criteria_by=criteria_by,
        columns=dict(map(_part_and_name, column or ())),
        ignore=ignore or (),
        header=header,
        consistent=consistent,
        time_unit=time_unit,
        sheet=sheet,
    )
    if report:
        study.report().write(report)
    if exclusions:
        write_table(study.exclusions, exclusions)
    else:
        for person, pair, reason in study.exclusions.iter_rows():
            console.print(f"Excluded {person!r}{f', block pair {pair}' if pair else ''}: {reason}")
    write_table(study.scores, out)
    console.print(f"Scored {study.scores['person'].n_unique():,} of {len(study.trials.persons):,} people.")
    if report:
        console.print(f"The report is {report}")


def _part_and_name(given: str) -> tuple[str, str]:
    part, equals, name = given.partition("=")
    if not equals:
        raise DataError(f"--column takes a part and a column's name, as in rt=Time, not {given!r}")
    return part.strip(), name.strip()
