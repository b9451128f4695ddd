"""`tempocat calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from tempocat.commands.console import console, progress_bar
from tempocat.commands.options import Out, Timeouts, bank_options, response_options
from tempocat.commands.outputs import page_file, table_file
from tempocat.errors import DataError

if TYPE_CHECKING:
    from tempocat.bank.files import BankFormat, FileFormats, ResponseFormat

_NEEDS_SCALES = "--correlations needs scales: give a --bank with a scale column"


@response_options
@bank_options
def calibrate(
    responses: Annotated[Path, typer.Argument(help="Many people's responses, long or wide.")],
    model: Annotated[
        Literal[
            "auto", "srt", "srt-common", "srt-time", "cisrt", "wsrt", "rasch", "1pl", "2pl", "3pl", "grm", "gpcm", "pcm"
        ],
        typer.Option(case_sensitive=False, help="With auto, the data decide on guessing, partial credit and time."),
    ] = "auto",
    anchors: Annotated[Path | None, typer.Option(help="A bank whose items are held fixed, and set the scale.")] = None,
    bank: Annotated[
        Path | None,
        typer.Option(help="The items' scales, reversals, limits, credits and attributes. All are estimated anew."),
    ] = None,
    attribute: Annotated[
        list[str] | None,
        typer.Option(help="Copy this column of a long file into the bank. NAME=COLUMN renames it. May be repeated."),
    ] = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(help="Learn each item's prior from this attribute, such as its family. May be repeated."),
    ] = None,
    categories: Annotated[
        int | None, typer.Option(help="For grm, gpcm and pcm: how many answers each item has, used or not.")
    ] = None,
    credits: Annotated[
        str | None, typer.Option(help="For wsrt: the credit of each score from 0 up, such as '-0.5,1'.")
    ] = None,
    non_decision_time: Annotated[
        str | None, typer.Option(help="Seconds that pass before anyone can answer, or 'estimate'.")
    ] = None,
    timeouts: Timeouts = "wrong",
    stakes: Annotated[
        Literal["high", "low"], typer.Option(help="With low, learn how far times may enter a low-stakes score.")
    ] = "high",
    keep_rapid_guesses: Annotated[
        bool, typer.Option("--keep-rapid-guesses", help="Fit every answer, however soon it came.")
    ] = False,
    priors: Annotated[bool, typer.Option(help="Draw each item a little towards the rest of the bank.")] = True,
    report: Annotated[
        Path | None, typer.Option(help="Write an HTML page on the model and each item's fit.", callback=page_file)
    ] = None,
    correlations: Annotated[
        Path | None,
        typer.Option(help="Write the correlations of the bank's scales to this table.", callback=table_file),
    ] = None,
    out: Out = None,
    *,
    response_format: "ResponseFormat",
    bank_format: "BankFormat",
) -> None:
    """Estimate a bank, with standard errors, from a file of responses."""
    from tempocat.bank.calibration.batch import calibrate as calibration
    from tempocat.tables import write_table

    if correlations and not _may_have_scales([bank, anchors], [*(attribute or ()), *(feature or ())], bank_format):
        raise DataError(_NEEDS_SCALES)
    with progress_bar("Calibrating") as progress:
        found = calibration.calibrate(
            responses,
            model,
            bank=bank,
            anchors=anchors,
            attributes=attribute or (),
            features=feature or (),
            categories=categories,
            credits=[_number(each, "--credits") for each in credits.replace(",", " ").split()] if credits else (),
            non_decision_time=_delay(non_decision_time),
            priors=priors,
            timeouts=timeouts,
            stakes=stakes,
            keep_rapid_guesses=keep_rapid_guesses,
            progress=progress,
            **cast("FileFormats", {**response_format, **bank_format}),
        )
    if correlations and "" in found.scales:
        raise DataError(_NEEDS_SCALES)
    console.print(f"Model: {found.model}, with a weight on time of {found.time_weight:.2f}. {found.reason}")
    write_table(found.table(), out)
    if correlations:
        write_table(found.correlations, correlations)
    if report:
        found.write_report(report)
        console.print(f"The report is {report}")


def _may_have_scales(banks: list[Path | None], attributes: list[str], bank_format: "BankFormat") -> bool:
    """Whether a scale is named anywhere, which can be told before the responses are read and fitted."""
    from tempocat.bank.files.banks.reader import read_item_list
    from tempocat.tables.table import name_key

    if any(name_key(attribute.partition("=")[0]) == "scale" for attribute in attributes):
        return True
    if any(bank and bank.is_fifo() for bank in banks):  # a pipe can be read only once
        return True
    return any(item.scale for bank in banks if bank for item in read_item_list(bank, **bank_format).items)


def _delay(text: str | None) -> float | Literal["estimate"]:
    return "estimate" if text == "estimate" else _number(text or "0", "--non-decision-time")


def _number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a number", param_hint=option) from None
