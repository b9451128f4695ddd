"""`tempocat dif`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from tempocat.commands.console import console
from tempocat.commands.live import Store
from tempocat.commands.options import Out, bank_options, response_options
from tempocat.commands.outputs import page_file

if TYPE_CHECKING:
    from tempocat.bank.files import BankFormat, FileFormats, ResponseFormat


@response_options
@bank_options
def dif(
    responses: Annotated[Path, typer.Argument(help="A file of responses, long or wide; or a live test's config.")],
    group: Annotated[str, typer.Option(help="The column, or the live sessions' group, to compare by.")],
    focal: Annotated[str, typer.Option(help="The value of the group that might be treated unfairly.")],
    persons: Annotated[
        Path | None, typer.Option(help="A table with each person's group, unless the responses have it.")
    ] = None,
    reference: Annotated[str | None, typer.Option(help="The value to compare with.", show_default="all others")] = None,
    bank: Annotated[
        Path | None, typer.Option(help="A calibrated bank or a config, to match on ability. Give it for adaptive data.")
    ] = None,
    purify: Annotated[bool, typer.Option(help="Take the items that show DIF out of the match.")] = True,
    store: Store = None,
    report: Annotated[
        Path | None, typer.Option(help="Write an HTML page on the items and the clock.", callback=page_file)
    ] = None,
    out: Out = None,
    *,
    response_format: "ResponseFormat",
    bank_format: "BankFormat",
) -> None:
    """Find the items, and the time limits, that treat equally able groups differently."""
    from tempocat.engine.scoring import dif as analysis
    from tempocat.tables import write_table

    study = analysis.dif(
        responses,
        persons,
        group=group,
        focal=focal,
        reference=reference,
        bank=bank,
        purify=purify,
        store=store,
        **cast("FileFormats", {**response_format, **bank_format}),
    )
    console.print(study.summary)
    write_table(study.table(), out)
    if report:
        study.write_report(report)
        console.print(f"The report is {report}")
