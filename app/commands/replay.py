"""`tempocat replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tempocat.commands.console import progress_bar
from tempocat.commands.options import Out, response_options

if TYPE_CHECKING:
    from tempocat.bank.files import ResponseFormat


@response_options
def replay(
    config: Annotated[Path, typer.Argument(help="A test's config.")],
    responses: Annotated[Path, typer.Argument(help="A log of responses.")],
    store: Annotated[
        str | None, typer.Option(help="Keep the sessions in this Redis or SQLite file, which must hold no live test.")
    ] = None,
    out: Out = None,
    *,
    response_format: "ResponseFormat",
) -> None:
    """Run logged responses through the engine, in their order of arrival."""
    from tempocat.simulations import replay as replaying
    from tempocat.tables import write_table

    with progress_bar("Replaying") as progress:
        result = replaying.replay(config, responses, store, progress=progress, **response_format)
    write_table(result.scores, out)
