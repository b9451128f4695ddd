"""An item's likelihood, tabulated on an even grid of abilities.

An item fills `curve_count` rows of a table, which are its *curves*: each category's probability, and then the
reciprocals of the time density's normalisers. A timed response's likelihood is the product of its category's curve,
its `normaliser_curve`, and the geometric sequence that `time_density_ramp` describes.
"""

from math import exp

from tempocat.bank.models.accuracy import probability
from tempocat.bank.models.rows import has_credits, scored_on_time
from tempocat.bank.models.special import tilted_log_normaliser
from tempocat.bank.models.times import tilt
from tempocat.compiled import Floats, Record, inline_kernel, kernel


@inline_kernel
def steepness(item: Record) -> float:
    """The fastest that the log odds of any two responses change with ability."""
    reach = item.categories - 1.0
    if has_credits(item):
        for category in range(item.categories):
            reach = max(reach, abs(item.levels[category]))
    return float(max(item.discrimination * reach, abs(item.time_slope)))


@kernel
def curve_count(item: Record) -> int:
    """The number of rows that `tabulate` fills."""
    return int(item.categories + (item.categories if has_credits(item) else int(scored_on_time(item))))


@inline_kernel
def normaliser_curve(item: Record, category: int) -> int:
    """Which of the item's curves normalises the time density of this category."""
    return int(item.categories + (category if has_credits(item) else 0))


@kernel
def tabulate(item: Record, start: float, spacing: float, curves: Floats, first: int) -> None:
    """Fill the rows of `curves` from `first` on. Column n is for the ability `start + n·spacing`."""
    for node in range(curves.shape[1]):
        ability = start + spacing * node
        for category in range(item.categories):
            curves[first + category, node] = probability(item, category, ability)
        for category in range(curve_count(item) - item.categories):
            log_normaliser = tilted_log_normaliser(tilt(item, category, ability))
            curves[first + normaliser_curve(item, category), node] = exp(-log_normaliser)
