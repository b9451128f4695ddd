"""Self-contained HTML reports: one page layout and one look for plots, shared by every command that writes one.

This package loads matplotlib, so import it where a report is wanted and no sooner.
"""

from tempocat.reports.page import Block, Report, Section, numerals
from tempocat.reports.panels import Card, Gallery, Panel, Point
from tempocat.reports.plots import COLOURS, GREY, Plot, draw

__all__ = [
    "COLOURS",
    "GREY",
    "Block",
    "Card",
    "Gallery",
    "Panel",
    "Plot",
    "Point",
    "Report",
    "Section",
    "draw",
    "numerals",
]
