"""`tempocat score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tempocat.commands.console import progress_bar
from tempocat.commands.options import Out, Timeouts, bank_options, response_options

if TYPE_CHECKING:
    from tempocat.bank.files import BankFormat, ResponseFormat


@response_options
@bank_options
def score(
    bank: Annotated[Path, typer.Argument(help="A calibrated bank.")],
    responses: Annotated[Path, typer.Argument(help="Responses to its items, long or wide.")],
    estimator: Annotated[
        Literal["eap", "map", "ml", "wle"],
        typer.Option(case_sensitive=False, help="Posterior mean or mode, maximum likelihood, or Warm's estimator."),
    ] = "eap",
    prior_mean: Annotated[float, typer.Option(help="The mean of the normal prior on ability.")] = 0.0,
    prior_sd: Annotated[float, typer.Option(help="The prior's standard deviation.")] = 1.0,
    lower: Annotated[float | None, typer.Option(help="The lowest ability.", show_default="mean − 8 SD")] = None,
    upper: Annotated[float | None, typer.Option(help="The highest ability.", show_default="mean + 8 SD")] = None,
    timeouts: Timeouts = "wrong",
    accuracy_only: Annotated[bool, typer.Option("--accuracy-only", help="Ignore how long answers took.")] = False,
    out: Out = None,
    *,
    response_format: "ResponseFormat",
    bank_format: "BankFormat",
) -> None:
    """Estimate each person's ability from a file of responses."""
    from tempocat.bank import scoring
    from tempocat.bank.files import read_bank
    from tempocat.tables import write_table

    with progress_bar("Scoring") as progress:
        scores = scoring.score(
            read_bank(bank, **bank_format),
            responses,
            estimator,
            prior_mean=prior_mean,
            prior_sd=prior_sd,
            lower=lower,
            upper=upper,
            timeouts=timeouts,
            accuracy_only=accuracy_only,
            progress=progress,
            **response_format,
        )
    write_table(scores, out)
