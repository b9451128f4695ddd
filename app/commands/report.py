"""`tempocat report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tempocat.commands.console import console, progress_bar
from tempocat.commands.live import Config, store_option
from tempocat.commands.operations import Archive
from tempocat.commands.options import response_options
from tempocat.commands.outputs import page_file

if TYPE_CHECKING:
    from tempocat.bank.files import ResponseFormat


@response_options
def report(
    config: Config,
    out: Annotated[Path, typer.Option(help="The .html file to write.", callback=page_file)],
    session: Annotated[
        str | None, typer.Option(help="A session's or a person's id, for that examinee's report.", show_default=False)
    ] = None,
    store: Annotated[str | None, store_option("A live store, a backup or an archive.")] = None,
    archive: Archive = None,
    responses: Annotated[
        Path | None, typer.Option(help="Report on this file, scored under the config, and not on the store.")
    ] = None,
    persons: Annotated[Path | None, typer.Option(help="A table with a row for each person, for --group.")] = None,
    group: Annotated[list[str] | None, typer.Option(help="A column to give pass rates by. May be repeated.")] = None,
    subscores: Annotated[
        str | None, typer.Option(help="An attribute whose subscores to judge.", show_default="the config's")
    ] = None,
    *,
    response_format: "ResponseFormat",
) -> None:
    """Write the board's report on a test, or one examinee's score report, as a page that prints well."""
    from tempocat.engine.reports import sources

    with progress_bar("Sessions") as progress:
        page = sources.report(
            config,
            session,
            out=out,
            store=store,
            archive=archive,
            responses=responses,
            persons=persons,
            group=group or (),
            subscores=subscores,
            progress=progress,
            **response_format,
        )
    console.print(f"{page.lead} The report is in {out}.", markup=False)
