"""`tempocat replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tempocat.commands.console import console, progress_bar
from tempocat.commands.options import response_options

if TYPE_CHECKING:
    from tempocat.bank.files import ResponseFormat

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")


@response_options
def replay(
    config: Annotated[Path, typer.Argument(help="A test's config.")],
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
    *,
    response_format: "ResponseFormat",
) -> None:
    """Run logged responses through the engine. Its own log must give the same items and scores again."""
    from tempocat.simulations import replay as replaying
    from tempocat.tables import write_table

    with progress_bar("Replaying") as progress:
        result = replaying.replay(
            config,
            responses,
            store,
            criterion=criterion,
            criterion_column=criterion_column,
            progress=progress,
            **response_format,
        )
    console.print("\n".join(result.findings))
    if out is None or out.suffix.lower() in _TABLES:
        write_table(result.scores, out)
    else:
        result.write(out)
        console.print(f"The report is {out / 'report.html'}")
