"""`tempocat score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from tempocat.commands.console import progress_bar
from tempocat.commands.options import TIMEOUTS_HELP, Out, bank_options, response_options

if TYPE_CHECKING:
    from tempocat.bank.files import BankFormat, FileFormats, ResponseFormat


@response_options
@bank_options
def score(
    bank: Annotated[
        Path, typer.Argument(help="A calibrated bank, or a test's config, whose rules and scale then apply.")
    ],
    responses: Annotated[Path, typer.Argument(help="Responses to its items, long or wide.")],
    estimator: Annotated[
        Literal["eap", "map", "ml", "wle"] | None,
        typer.Option(
            case_sensitive=False,
            help="Posterior mean or mode, maximum likelihood, or Warm's estimator.",
            show_default="eap",
        ),
    ] = None,
    prior_mean: Annotated[
        float | None, typer.Option(help="The mean of the normal prior on ability.", show_default="0")
    ] = None,
    prior_sd: Annotated[float | None, typer.Option(help="The prior's standard deviation.", show_default="1")] = None,
    lower: Annotated[float | None, typer.Option(help="The lowest ability.", show_default="mean − 8 SD")] = None,
    upper: Annotated[float | None, typer.Option(help="The highest ability.", show_default="mean + 8 SD")] = None,
    timeouts: Annotated[Literal["wrong", "zero"] | None, typer.Option(help=TIMEOUTS_HELP, show_default="wrong")] = None,
    stakes: Annotated[
        Literal["high", "low"] | None,
        typer.Option(help="With low, rapid guesses are left out and log-normal times may count.", show_default="high"),
    ] = None,
    correlations: Annotated[
        Path | None, typer.Option(help="A square table of the correlations of the bank's scales, if it has several.")
    ] = None,
    accuracy_only: Annotated[bool, typer.Option("--accuracy-only", help="Ignore how long answers took.")] = False,
    out: Out = None,
    *,
    response_format: "ResponseFormat",
    bank_format: "BankFormat",
) -> None:
    """Give each person in a file of responses an ability, a score and a validity verdict, as a live test does."""
    from tempocat.engine.scoring import files
    from tempocat.tables import write_table

    with progress_bar("Scoring") as progress:
        scores = files.score(
            bank,
            responses,
            estimator,
            prior_mean=prior_mean,
            prior_sd=prior_sd,
            lower=lower,
            upper=upper,
            timeouts=timeouts,
            stakes=stakes,
            correlations=correlations,
            accuracy_only=accuracy_only,
            progress=progress,
            **cast("FileFormats", {**response_format, **bank_format}),
        )
    write_table(scores, out)
