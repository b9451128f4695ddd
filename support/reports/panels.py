"""Many small plots of observed against expected shares, which wrap to the width of a screen or a printed page.

They are written as SVG directly, since matplotlib takes a twentieth of a second for each pair of axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from tempocat.reports.plots import COLOURS, GREY

_LEFT, _TOP, _WIDTH, _HEIGHT = 46, 24, 186, 100  # the frame, within a picture of 240 × 162


@dataclass(frozen=True, slots=True)
class Point:
    """One dot of a panel. `place` runs from 0 to 1 along the x axis, and its bar reaches `margin` each way."""

    place: float
    observed: float
    margin: float
    expected: float


@dataclass(frozen=True, slots=True)
class Panel:
    """Observed shares as dots with bars, and expected ones as a line. The y axis runs from 0 to 1."""

    title: str
    x_label: str
    y_label: str
    points: Sequence[Point]

    def svg(self) -> str:
        """An `<svg>` element to put inside a page."""
        line = " ".join(f"{_x(point.place)},{_y(point.expected)}" for point in self.points)
        bars = "".join(
            f"M{_x(point.place)} {_y(point.observed - point.margin)}V{_y(point.observed + point.margin)}"
            for point in self.points
        )
        dots = "".join(f'<circle cx="{_x(point.place)}" cy="{_y(point.observed)}" r="3"/>' for point in self.points)
        ticks = "".join(f'<text x="{_LEFT - 12}" y="{_y(share) + 4}">{share:g}</text>' for share in (0, 0.5, 1))
        return (
            '<svg viewBox="0 0 240 162" font-size="12" text-anchor="middle">'
            f'<text x="{_x(0.5)}" y="14" font-weight="600">{escape(self.title)}</text>{ticks}'
            f'<text x="{_x(0.5)}" y="{_y(0) + 18}">{escape(self.x_label)}</text>'
            f'<text transform="translate(12 {_y(0.5)}) rotate(-90)">{escape(self.y_label)}</text>'
            f'<g fill="none"><path d="M{_LEFT} {_TOP}v{_HEIGHT}h{_WIDTH}{bars}" stroke="{GREY}"/>'
            f'<polyline points="{line}" stroke="{COLOURS[0]}" stroke-width="2"/>'
            f'</g><g fill="{COLOURS[-1]}">{dots}</g></svg>'
        )


@dataclass(frozen=True, slots=True)
class Card:
    """Panels that stay together under one title. A `warning` stands out beside it."""

    title: str
    warning: str
    panels: Sequence[Panel]


@dataclass(frozen=True, slots=True)
class Gallery:
    cards: Sequence[Card]


def _x(place: float) -> int:
    return round(_LEFT + _WIDTH * place)


def _y(share: float) -> int:
    return round(_TOP + _HEIGHT * (1 - min(max(share, 0.0), 1.0)))
