"""`tempocat pi`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tempocat.commands.console import console
from tempocat.commands.options import Out


def pi(
    table: Annotated[Path, typer.Argument(help="A table with one row an observation.")],
    response: Annotated[str, typer.Option(help="The column to compare, such as response times.")],
    group: Annotated[str, typer.Option(help="The column of groups. Each is compared with the one that sorts first.")],
    within: Annotated[
        list[str] | None, typer.Option(help="Compare only rows that agree in this column. May be repeated.")
    ] = None,
    covariate: Annotated[
        list[str] | None, typer.Option(help="A column of numbers or labels to adjust for. May be repeated.")
    ] = None,
    factor: Annotated[
        list[str] | None, typer.Option(help="A covariate whose numbers are labels. May be repeated.")
    ] = None,
    link: Annotated[
        Literal["logit", "probit"], typer.Option(case_sensitive=False, help="The scale of the coefficients.")
    ] = "logit",
    method: Annotated[
        Literal["sandwich", "small-sample"],
        typer.Option(help="The interval and test: as in R's pim, or ones that hold for groups under about 20."),
    ] = "sandwich",
    level: Annotated[float, typer.Option(help="The confidence level of the intervals.")] = 0.95,
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet, if not the first.")] = None,
    out: Out = None,
) -> None:
    """Estimate the chance that one group's response exceeds another's: the probabilistic index."""
    from tempocat.latency import fit_model
    from tempocat.tables import write_table

    model = fit_model(
        table,
        response,
        group,
        within=within or (),
        covariates=covariate or (),
        factors=factor or (),
        link=link,
        method=method,
        level=level,
        sheet=sheet,
    )
    for term in model.terms:
        rows = "{1!r} than for {0!r}".format(*term.levels) if term.levels else "a row with one unit more"
        console.print(f"{term.name}: pi is the chance that {response} is larger for {rows}")
    write_table(model.table, out)
