"""The page: an answer first, then key figures, then the evidence. It is one file and requests nothing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import jinja2
import polars as pl

from tempocat.outputs import write_text
from tempocat.reports.panels import Gallery
from tempocat.reports.plots import Plot

Block = str | list[str] | pl.DataFrame | Plot | Gallery
"""A paragraph, a list, a table, a plot or many small ones. Text is always shown as written, never read as HTML."""

_MOST_ROWS, _MOST_UNSCROLLED = 2000, 40


@dataclass(frozen=True)
class Section:
    """A heading and the blocks under it. A table's column names are its headings."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Report:
    """`lead` answers the reader's question in a sentence or two. `key_figures` maps labels to values."""

    title: str
    lead: str
    key_figures: Mapping[str, str | float] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    subtitle: str = ""

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["cell"] = _cell
        environment.filters["is_numeric"] = _is_numeric
        environment.tests["plot"] = lambda block: isinstance(block, Plot)
        environment.tests["gallery"] = lambda block: isinstance(block, Gallery)
        environment.tests["table"] = lambda block: isinstance(block, pl.DataFrame)
        return environment.get_template("page.html").render(
            report=self, most_rows=_MOST_ROWS, most_unscrolled=_MOST_UNSCROLLED, version=version("tempocat")
        )

    def write(self, path: str | Path, private: bool = False) -> None:
        """Write the page, and any folders that lead to it. Only its owner can read a `private` one."""
        write_text(path, self.html(), private)


def numerals(texts: Sequence[str]) -> pl.Series:
    """A table's column of numbers that are written out already. It is aligned as numbers are."""
    return pl.Series(texts, dtype=pl.Enum(list(dict.fromkeys(texts))))


def _is_numeric(column: pl.Series) -> bool:
    """Whether it holds numbers, or is an enum of `numerals`: each has a digit, or is the dash of a missing one."""
    if isinstance(column.dtype, pl.Enum):
        return bool(column.dtype.categories.str.contains(r"^[−-]?\d|^–$").all())
    return column.dtype.is_numeric()


def _cell(value: object) -> str:
    match value:
        case None:
            return "–"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}".replace("-", "−")
        case float() if math.isnan(value):
            return "–"
        case float():
            size = abs(value)
            pattern = ".1e" if 0 < size < 0.001 else ",.1f" if size >= 100 else ".3f"
            return format(value, pattern).replace("-", "−").replace("inf", "∞")
        case _:
            return str(value)
