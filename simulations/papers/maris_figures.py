"""Figures 1 to 8 of Maris and van der Maas (2012), drawn from `tempocat.bank.srt`."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from tempocat.bank import srt
from tempocat.bank.items import Item
from tempocat.reports import GREY, Plot, draw

_ABILITIES = np.linspace(-5, 5, 401)
_ACCURACY = "Chance of a right answer"
_MEAN_TIME = "Expected response time"


def paper_item(time_limit: float) -> Item:
    """An item on the paper's scale, where the time limit is the discrimination."""
    return Item("item", time_limit, 0.0, time_limit)


def scoring_rule(limit: float) -> Plot:
    seconds = np.array([0.0, limit])
    with draw(f"Figure 1. The SRT scoring rule for a time limit of {limit:g}.") as plot:
        for answer, label in ((1, "Right answer"), (0, "Wrong answer")):
            plot.axes[0].plot(seconds, limit * srt.item_score(paper_item(limit), answer, seconds), label=label)
        plot.axes[0].axhline(0, color=GREY, linewidth=0.8)
        _label(plot.axes[0], "Response time", "Score")
    return plot


def expected_time(limit: float) -> Plot:
    with draw(f"Figure 2. Expected response time by ability, for a time limit of {limit:g}.") as plot:
        plot.axes[0].plot(_ABILITIES, srt.expected_time(paper_item(limit), _ABILITIES))
        plot.axes[0].set(xlabel="Ability", ylabel=_MEAN_TIME, ylim=(0, None))
    return plot


def trade_off_by_limit(limits: Sequence[float]) -> Plot:
    with draw("Figure 3. The speed-accuracy trade-off for each time limit. Ability rises along each line.") as plot:
        for limit, shade in zip(limits, np.linspace(0, 0.9, len(limits)), strict=True):
            curve = srt.trade_off(paper_item(limit), np.sinh(_ABILITIES) / limit, limit)
            plot.axes[0].plot(*curve, color=colormaps["viridis"](shade), label=f"{limit:g}")
        _label(plot.axes[0], _MEAN_TIME, _ACCURACY, "Time limit")
    return plot


def trade_off_by_ability(abilities: Sequence[float], longest: float) -> Plot:
    caption = f"Figure 4. The trade-off for each ability. The time limit rises to {longest:g} along each line."
    with draw(caption) as plot:
        for ability in sorted(abilities, reverse=True):
            curve = srt.trade_off(paper_item(longest), ability, longest * np.linspace(1e-3, 1, 20))
            plot.axes[0].plot(*curve, color=_colour(ability, abilities), label=_signed(ability))
        _label(plot.axes[0], _MEAN_TIME, _ACCURACY, "Ability")
    return plot


def conditional_accuracy(abilities: Sequence[float], limit: float) -> Plot:
    seconds = np.linspace(0, limit, 201)
    with draw(f"Figure 5. Conditional accuracy for each ability, with a time limit of {limit:g}.") as plot:
        for ability in sorted(abilities, reverse=True):
            accuracy = srt.conditional_accuracy(paper_item(limit), ability, seconds)
            plot.axes[0].plot(seconds, accuracy, color=_colour(ability, abilities), label=_signed(ability))
        _label(plot.axes[0], "Response time", _ACCURACY, "Ability")
    return plot


def information_by_ability(limit: float) -> Plot:
    accuracy, pseudo_time = srt.information(paper_item(limit), _ABILITIES)
    with draw(f"Figure 6. Information with and without time, for a time limit of {limit:g}.") as plot:
        plot.axes[0].plot(_ABILITIES, accuracy + pseudo_time, label="SRT")
        plot.axes[0].plot(_ABILITIES, accuracy, ":", label="Accuracy (2PL)")
        _label(plot.axes[0], "Ability", "Information")
    return plot


def information_by_limit(ability: float, longest: float) -> Plot:
    limits = longest * np.linspace(1e-3, 1, 200)
    accuracy, pseudo_time = np.transpose([srt.information(paper_item(limit), ability) for limit in limits])
    with draw(f"Figure 7. Information by time limit, at an ability of {_signed(ability)}.") as plot:
        plot.axes[0].plot(limits, accuracy + pseudo_time, label="SRT")
        plot.axes[0].plot(limits, accuracy, ":", label="Accuracy (2PL)")
        _label(plot.axes[0], "Time limit", "Information")
    return plot


def information_by_source(limit: float) -> Plot:
    accuracy, pseudo_time = srt.information(paper_item(limit), _ABILITIES)
    with draw(f"Figure 8. Information in accuracy and in pseudo-time, for a time limit of {limit:g}.") as plot:
        plot.axes[0].plot(_ABILITIES, accuracy, label="Accuracy (2PL)")
        plot.axes[0].plot(_ABILITIES, pseudo_time, ":", label="Pseudo-time")
        _label(plot.axes[0], "Ability", "Information")
    return plot


def _label(axes: Axes, x: str, y: str, legend: str | None = None) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.legend(title=legend, loc="center left", bbox_to_anchor=(1, 0.5))


def _signed(ability: float) -> str:
    return f"{ability:g}".replace("-", "−")


def _colour(ability: float, abilities: Sequence[float]) -> tuple[float, float, float, float]:
    """A curve's colour: darker for the less able, by rank, so that close abilities stay apart."""
    return colormaps["viridis"](0.9 * sorted(abilities).index(ability) / max(len(abilities) - 1, 1))
