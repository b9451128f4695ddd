"""Options that several commands share, declared once. Nothing heavy is imported, so `--help` stays quick.

Typer reads a command's options from its signature. `response_options` and `bank_options` each put a group of options
in the place of one keyword parameter, which receives those that the user gave, ready for the reader.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tempocat.commands.outputs import table_file

Command = Callable[..., None]

Out = Annotated[
    Path | None,
    typer.Option(
        help="Write the table to this .csv, .tsv, .xlsx or .parquet file, not to standard output.", callback=table_file
    ),
]
TIMEOUTS_HELP = "A timeout or skip is a wrong answer without a time, or a score of zero as in the paper."
Timeouts = Annotated[Literal["wrong", "zero"], typer.Option(help=TIMEOUTS_HELP)]


def _option_group(parameter: str, title: str, **options: tuple[Any, str]) -> Callable[[Command], Command]:
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(help=text, rich_help_panel=title)],
        )
        for name, (kind, text) in options.items()
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_group(*arguments: Any, **given: Any) -> None:
            group = {name: value for name in options if (value := given.pop(name, None)) is not None}
            command(*arguments, **given, **{parameter: group})

        kept = [other for name, other in inspect.signature(command).parameters.items() if name != parameter]
        with_group.__signature__ = inspect.Signature([*kept, *added])  # type: ignore[attr-defined]
        with_group.__annotations__ = {each.name: each.annotation for each in [*kept, *added]}
        return with_group

    return decorate


response_options = _option_group(
    "response_format",
    "Reading the responses",
    layout=(Literal["long", "wide"], "A row is a response, or a person. Usually clear from the header."),
    header=(bool, "With --no-header the first row is data, and the columns are named 1, 2, 3, …"),
    person=(str, "The column of person ids."),
    item=(str, "The column of item ids."),
    correct=(str, "The column of scores; in a wide file a pattern such as 'Y*'."),
    key=(str, "A long file's column of answer keys; --correct then names the options chosen."),
    lowest=(int, "The lowest category: 1 for a scale from 1 to 5. The default is 0."),
    partial_marks=(Literal["wrong", "points"], "Less than full marks is wrong, or whole marks are categories."),
    blanks=(Literal["missing", "wrong"], "A blank in a wide file is an item that was not given, or one left out."),
    endings=(Literal["rule", "clock"], "Under cut scores: short tests were ended by a stopping rule, or cut short."),
    match=(Literal["id", "position"], "How a wide file's columns are matched with the bank's items."),
    other_items=(Literal["refuse", "ignore"], "What to do with responses to items that the bank does not have."),
    mismatch=(Literal["refuse", "ignore"], "What to do if the answers contradict the bank, as with a flipped key."),
    seconds=(str, "The column of response times; in a wide file a pattern such as 'RT*'."),
    order=(str, "A column of numbers or timestamps to sort the responses by."),
    ignore=(list[str], "A column to leave out. May be repeated."),
    missing=(list[str], "A code among the scores for an item that was not given. May be repeated."),
    missing_time=(list[str], "A code among the times for one that was not recorded. May be repeated."),
    time_unit=(Literal["s", "ms"], "The unit of the times. Seconds, unless the column's name says ms."),
    time_limit=(float, "The limit in seconds, wherever the file gives none."),
    repeats=(Literal["refuse", "first", "last", "all"], "Which to keep when a person answers an item twice."),
    sheet=(str, "The workbook's sheet, if not the first that holds a table."),
)

bank_options = _option_group(
    "bank_format",
    "Reading the bank",
    scaling=(float, "The bank's constant D: 1.702 for discriminations on the normal metric."),
    dialect=(Literal["catr", "mirt"], "Whether column d is catR's upper asymptote or mirt's intercept."),
    steps=(Literal["added", "subtracted", "absolute"], "How steps relate to a location that stands beside them."),
    latent=(Literal["standardise", "keep"], "Bring a fit with its own latent variance to N(0, 1), or keep its scale."),
    item_model=(str, "The model of the bank's items that name none, such as rasch or grm."),
    bank_column=(list[str], "Read a column under another name, as in difficulty=xsi. May be repeated."),
    as_attribute=(list[str], "A column that only looks like a parameter. May be repeated."),
    attributes_file=(Path, "A table with more columns for the same items."),
    subset=(str, "Read only some of the bank's items, as in subtest=algebra."),
)
