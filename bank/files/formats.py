"""The options that say how a file is laid out. Each may be left out; docs/file-formats.md has the defaults."""

from collections.abc import Mapping, Sequence
from math import inf
from numbers import Real
from typing import Any, Literal, TypedDict, get_args

from tempocat.errors import DataError

Layout = Literal["long", "wide"]
TimeUnit = Literal["s", "ms"]
Repeats = Literal["refuse", "first", "last", "all"]
Dialect = Literal["catr", "mirt"]


class ResponseFormat(TypedDict, total=False):
    layout: Layout
    """One row a response, or one row a person."""
    person: str
    item: str
    correct: str
    """The column of scores; in a wide table a pattern such as `Y*`, where the star stands for the item."""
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
    sheet: str


def check_options(options: Mapping[str, object], format: type) -> None:
    """Refuse a name that the format does not have, and a value that is not among an option's choices."""
    for name, value in options.items():
        if name not in format.__annotations__:
            raise DataError(f"there is no option {name!r}; the options are {', '.join(format.__annotations__)}")
        kind = format.__annotations__[name]
        if kind in (Layout, TimeUnit, Repeats, Dialect) and value not in (None, *get_args(kind)):
            raise DataError(f"{name} is {value!r}; it must be one of {', '.join(get_args(kind))}")
        if kind is float and value is not None and not (isinstance(value, Real) and 0 < float(value) < inf):
            raise DataError(f"{name} is {value!r}; it must be a number above 0")
