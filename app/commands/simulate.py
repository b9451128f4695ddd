"""`tempocat simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from tempocat.commands.console import console, progress_bar


def simulate(
    config: Annotated[Path, typer.Argument(help="A test's config, or a study, whose first arm is run once.")],
    examinees: Annotated[int | None, typer.Option(help="How many to generate.", show_default="1,000")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for the tables and the report. Without it, examinees go to standard output."),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For the examinees.", show_default="the config's")] = None,
    truth: Annotated[Path | None, typer.Option(help="A bank that says how items really behave.")] = None,
    store: Annotated[
        str | None, typer.Option(help="Go through the live manager, on an empty Redis, a new SQLite file or memory.")
    ] = None,
) -> None:
    """Give a test to generated examinees, pretest items included."""
    from tempocat.simulations.pilot import simulation
    from tempocat.simulations.pilot.outcome import TABLES
    from tempocat.simulations.results import claim
    from tempocat.tables import write_table

    if out:
        claim(out, TABLES)
    with progress_bar("Testing") as progress:
        outcome = simulation.simulate(config, examinees, seed=seed, truth=truth, store=store, progress=progress)
    if out:
        outcome.write(out)
    else:
        write_table(outcome.examinees)
    console.print(outcome.answer + (f"\nThe report is {out / 'report.html'}" if out else ""))
