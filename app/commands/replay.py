"""`tempocat replay` and `tempocat audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tempocat.commands.console import console, progress_bar
from tempocat.commands.live import Config, store_option
from tempocat.commands.operations import Archive
from tempocat.commands.options import response_options

if TYPE_CHECKING:
    from tempocat.bank.files import ResponseFormat


@response_options
def replay(
    config: Config,
    responses: Annotated[Path, typer.Argument(help="Any log of responses, or the engine's own export or backup.")],
    store: Annotated[
        str | None, typer.Option(help="Keep the sessions in this Redis or SQLite file, which must hold no live test.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for the report and its tables, or a .csv, .tsv, .xlsx or .parquet for the scores."),
    ] = None,
    criterion: Annotated[
        Path | None, typer.Option(help="A table with a row a person, and a number to compare abilities with.")
    ] = None,
    criterion_column: Annotated[str | None, typer.Option(help="That number's column, if there are several.")] = None,
    archive: Archive = None,
    *,
    response_format: "ResponseFormat",
) -> None:
    """Run logged responses through the engine. Its own log must give the same items and scores again."""
    from tempocat.simulations import replay as replaying
    from tempocat.simulations.replay.result import TABLES
    from tempocat.simulations.results import claim
    from tempocat.tables import SUFFIXES, write_table

    folder = claim(out, TABLES) if out and out.suffix.lower() not in SUFFIXES else None
    with progress_bar("Replaying") as progress:
        result = replaying.replay(
            config,
            responses,
            store,
            criterion=criterion,
            criterion_column=criterion_column,
            archive=archive,
            progress=progress,
            **response_format,
        )
    console.print("\n".join(result.findings))
    if folder is None:
        write_table(result.scores, out)
    else:
        result.write(folder)
        console.print(f"The report is {folder / 'report.html'}")


def audit(
    config: Config,
    who: Annotated[str, typer.Argument(help="A person's id, or a session's.")],
    attempt: Annotated[int, typer.Option(help="Which of the person's attempts.")] = 1,
    store: Annotated[str | None, store_option("A live store or a backup.")] = None,
    archive: Archive = None,
    out: Annotated[
        Path | None, typer.Option(help="Write a page (.html), the text (.txt) or the table of steps (.csv, .xlsx).")
    ] = None,
) -> None:
    """Explain one session step by step, and check that it comes out as logged."""
    from tempocat.engine.audit import session

    explained = session.audit(config, who, store, attempt=attempt, archive=archive)
    if out is None:
        print(explained)
    else:
        explained.write(out)
