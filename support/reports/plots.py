"""One look for plots, without pyplot or a display. The same data always give the same bytes."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tempocat.outputs import write_text

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2430")
"""Okabe and Ito's palette, which colour-blind readers can tell apart. Series take these in turn."""
GREY = "#8a93a0"
"""For reference lines."""

_WIDTH = 8.4  # inches: the width of the page's text
_LOOK: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": "#e9ecf0",
    "legend.frameon": False,
    "lines.markersize": 4,
    "savefig.dpi": 160,
    "svg.fonttype": "none",  # text stays text, and the reader's fonts supply any script
    "svg.hashsalt": "tempocat",
    "text.parse_math": False,  # an item may be called "$5 or $6"
    "xtick.color": GREY,
    "xtick.labelcolor": "black",
    "ytick.color": GREY,
    "ytick.labelcolor": "black",
}


@dataclass(frozen=True)
class Plot:
    """A figure and its caption. `axes` holds the panels, row by row."""

    caption: str
    figure: Figure
    axes: list[Axes]

    def svg(self) -> str:
        """An `<svg>` element to put inside a page."""
        text = io.StringIO()
        with _look():
            self.figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        # Every figure numbers its groups from 1, and ids must be unique in a page.
        return re.sub(r'<g id="[^"]*"', "<g", text.getvalue()[text.getvalue().index("<svg") :])

    def save(self, path: str | Path) -> None:
        """Write the figure alone, in the format that the suffix names."""
        if Path(path).suffix == ".svg":
            write_text(path, self.svg())
            return
        with _look():
            self.figure.savefig(path)


@contextmanager
def draw(caption: str, *, rows: int = 1, columns: int = 1, height: float = 3.2) -> Iterator[Plot]:
    """Yield an empty plot, each row `height` inches tall. Draw inside the block, where the look is in force.

    Pass `rasterized=True` with more than a few thousand points, to keep the page small.
    """
    with _look():
        figure = Figure(figsize=(_WIDTH, height * rows), layout="constrained")
        plot = Plot(caption, figure, list(figure.subplots(rows, columns, squeeze=False).flat))
        yield plot
        for axes in figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if isinstance(axis.get_major_formatter(), ticker.LogFormatter):  # it writes mathtext
                    axis.set_major_formatter("{x:,g}")
                    axis.set_minor_formatter(ticker.LogFormatter())
        # Each run of the layout moves things a little, so it runs once.
        figure.draw_without_rendering()
        figure.set_layout_engine("none")


@contextmanager
def _look() -> Iterator[None]:
    with style.context(_LOOK, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
