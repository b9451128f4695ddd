"""The options that say how a file is laid out. Each may be left out; docs/file-formats.md has the defaults."""

from collections.abc import Mapping, Sequence
from math import inf
from numbers import Integral, Real
from os import PathLike
from typing import Any, Literal, TypedDict, cast, get_args

from tempocat.errors import DataError

Layout = Literal["long", "wide"]
TimeUnit = Literal["s", "ms"]
Repeats = Literal["refuse", "first", "last", "all"]
Match = Literal["id", "position"]
OtherItems = Literal["refuse", "ignore"]
Mismatch = Literal["refuse", "ignore"]
Endings = Literal["rule", "clock"]
Blanks = Literal["missing", "wrong"]
PartialMarks = Literal["wrong", "points"]
Dialect = Literal["catr", "mirt"]
Steps = Literal["added", "subtracted", "absolute"]
Latent = Literal["standardise", "keep"]
_CHOICES = (
    Layout,
    TimeUnit,
    Repeats,
    Match,
    OtherItems,
    Mismatch,
    Endings,
    Blanks,
    PartialMarks,
    Dialect,
    Steps,
    Latent,
)


class ResponseFormat(TypedDict, total=False):
    layout: Layout
    """One row a response, or one row a person."""
    header: bool
    """False if the first row is data: the columns are then named 1, 2, 3, … True if it only looks like data."""
    person: str
    item: str
    correct: str
    """The column of scores; in a wide table a pattern such as `Y*`, where the star stands for the item."""
    key: str
    """A long table's column of answer keys; `correct` then names the options that were chosen."""
    lowest: int
    """The number of the lowest category, such as 1 for a scale from 1 to 5."""
    partial_marks: PartialMarks
    """Whether less than full marks is wrong, or whole marks are categories."""
    blanks: Blanks
    """Whether a blank in a wide table or a matrix is an item that was not given, or a skip."""
    endings: Endings
    """Under cut scores, whether a short session was ended by the test's own rule, or may have run out of time."""
    match: Match
    """How a wide table's columns are matched with the bank's items."""
    other_items: OtherItems
    """What to do with responses to items that the bank does not have."""
    mismatch: Mismatch
    """What to do with answers that seem to be coded otherwise than the bank expects, as when a key is flipped."""
    seconds: Any
    """The column or pattern of times; beside a matrix of scores, a matrix of times."""
    order: str
    """A column of numbers or ISO 8601 timestamps to sort the responses by."""
    ignore: Sequence[str]
    """Columns to leave out."""
    missing: Sequence[str | float]
    """Codes among the scores for an item that was not given."""
    missing_time: Sequence[str | float]
    """Codes among the times for a time that was not recorded."""
    time_unit: TimeUnit
    time_limit: float
    """Seconds, wherever the table gives no limit."""
    repeats: Repeats
    """Which to keep of several responses by one person to one item."""
    sheet: str


class BankFormat(TypedDict, total=False):
    scaling: float
    """The constant D that the discriminations were meant to be multiplied by: 1.702 on the normal metric."""
    dialect: Dialect
    """Whose column `d` is meant: catR's upper asymptote or mirt's intercept."""
    steps: Steps
    """Whether steps beside a location are added to it, subtracted from it, or on the ability scale already."""
    latent: Latent
    """For a fit whose abilities are not N(0, 1): bring the items to that scale, or keep their own."""
    item_model: str
    """The model of the items that name none."""
    bank_column: Sequence[str]
    """Columns to read under another name, each as `NAME=COLUMN`."""
    as_attribute: Sequence[str]
    """Columns that are attributes, although they look like parameters."""
    attributes_file: str | PathLike[str]
    """A table with more columns for the same item ids."""
    subset: str
    """`COLUMN=VALUE`: read only the items that have it."""
    sheet: str


class FileFormats(ResponseFormat, BankFormat, total=False):
    """The options of a function that reads both a bank and responses."""


def split_formats(options: FileFormats) -> tuple[BankFormat, ResponseFormat]:
    """The bank's options, and the responses'. `sheet` is the responses' sheet, as in the commands."""
    check_options(options, FileFormats)
    responses = {name: value for name, value in options.items() if name in ResponseFormat.__annotations__}
    bank = {name: value for name, value in options.items() if name not in responses and value is not None}
    return cast(BankFormat, bank), cast(ResponseFormat, responses)


def check_options(options: Mapping[str, object], format: type) -> None:
    """Refuse a name that the format does not have, and a value that is not among an option's choices."""
    for name, value in options.items():
        if name not in format.__annotations__:
            if name in BankFormat.__annotations__:
                raise DataError(f"{name} says how to read a bank: pass read_bank(path, {name}=…) as the bank")
            raise DataError(f"there is no option {name!r}; the options are {', '.join(format.__annotations__)}")
        kind = format.__annotations__[name]
        if kind in _CHOICES and value not in (None, *get_args(kind)):
            raise DataError(f"{name} is {value!r}; it must be one of {', '.join(get_args(kind))}")
        if kind is bool and not isinstance(value, bool | None):
            raise DataError(f"{name} is {value!r}; it must be True or False")
        if kind is int and not isinstance(value, Integral | None):
            raise DataError(f"{name} is {value!r}; it must be a whole number")
        if kind is float and value is not None and not (isinstance(value, Real) and 0 < float(value) < inf):
            raise DataError(f"{name} is {value!r}; it must be a number above 0")
