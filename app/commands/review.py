"""`tempocat review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from tempocat.commands.console import console
from tempocat.commands.live import Store
from tempocat.commands.options import Out, bank_options, response_options

if TYPE_CHECKING:
    from tempocat.bank.files import BankFormat, FileFormats, ResponseFormat


@response_options
@bank_options
def review(
    context: typer.Context,
    test: Annotated[Path, typer.Argument(help="A live test's config; a bank, before responses; or responses alone.")],
    responses: Annotated[Path | None, typer.Argument(help="Review the people in this file, not a live test.")] = None,
    store: Store = None,
    top: Annotated[int | None, typer.Option(min=1, help="List only so many.", show_default="all")] = None,
    prior_mean: Annotated[
        float | None, typer.Option(help="The mean of ability on the bank's scale.", show_default="0")
    ] = None,
    prior_sd: Annotated[float | None, typer.Option(help="Its standard deviation.", show_default="1")] = None,
    out: Out = None,
    *,
    response_format: "ResponseFormat",
    bank_format: "BankFormat",
) -> None:
    """List sessions to look at, with reasons: speed, fast right answers, person fit and effort. No score changes."""
    from tempocat.engine.scoring import files
    from tempocat.engine.scoring import review as reviewing
    from tempocat.tables import write_table

    source = context.get_parameter_source("store")
    if (responses or not files.is_config(test)) and source and source.name == "ENVIRONMENT":
        store = None  # it is set for other commands
    table = reviewing.review(
        test,
        responses,
        store=store,
        top=top,
        prior_mean=prior_mean,
        prior_sd=prior_sd,
        **cast("FileFormats", {**response_format, **bank_format}),
    )
    notable = (table["reasons"] != "").sum()
    console.print(f"{notable:,} of the {len(table):,} listed have a reason for a look. None is proof of misconduct.")
    write_table(table, out)
