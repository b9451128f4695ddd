"""`tempocat pilot`."""

from pathlib import Path
from typing import Annotated

import typer

from tempocat.commands.console import console, progress_bar
from tempocat.errors import ConfigError

_STUDYS = "the study's"


def pilot(
    study: Annotated[Path, typer.Argument(help="A study, a test's config, or one of the papers' configs.")],
    out: Annotated[
        Path | None,
        typer.Option(
            help="A folder for the tables and the report. Name it again to resume an interrupted study."
            " Without it, the measures go to standard output."
        ),
    ] = None,
    examinees: Annotated[int | None, typer.Option(help="In each run.", show_default=_STUDYS)] = None,
    replications: Annotated[int | None, typer.Option(help="Of each arm.", show_default=_STUDYS)] = None,
    seed: Annotated[int | None, typer.Option(help="For banks and examinees.", show_default=_STUDYS)] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes.", show_default="every core")] = None,
    dask: Annotated[str | None, typer.Option(help="Run on the Dask scheduler at this address, or 'local'.")] = None,
) -> None:
    """Will this test work, and how many examinees does it need? Compare the arms of a simulated study."""
    from tempocat.engine.config.toml import read_toml
    from tempocat.simulations.pilot import findings
    from tempocat.tables import write_table

    if "experiment" in read_toml(study):
        if not out or (examinees, replications, seed, dask) != (None,) * 4:
            raise ConfigError(f"{study}: a paper's experiment needs --out, and takes no other option than --workers")
        _reproduce(study, out, workers)
        return
    with progress_bar("Testing") as progress:
        found = findings.pilot(
            study,
            out,
            examinees=examinees,
            replications=replications,
            seed=seed,
            workers=workers,
            dask=dask,
            progress=progress,
        )
    if not out:
        write_table(found.measures)
    console.print(found.answer + (f"\nThe report is {out / 'report.html'}" if out else ""))


def _reproduce(study: Path, out: Path, workers: int | None) -> None:
    from tempocat.simulations.papers import reproduce

    with progress_bar("Reproducing") as progress:
        result = reproduce(study, workers, progress, out)
    console.print(f"{result.report.lead}\nThe report is {out / 'report.html'}")
