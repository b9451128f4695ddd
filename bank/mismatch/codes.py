"""A code such as 6 for "not applicable" that passes for an end option, as in a bank that was calibrated with it.

Those who choose a real end option lie further out than those who choose the one beside it. Those who give a code are
much like everyone else.
"""

import numpy as np

from tempocat.bank.mismatch.sample import NO_ANSWER, Forecasts, Sample
from tempocat.compiled import Flags, Floats

_DECISIVE = 4.0  # standard errors
_MOST_CODES = 0.35  # the share of the ratings
_FEWEST_PERSONS = 10
_FEWEST_ITEMS = 4
_CLEAR = 0.15  # a correlation


def stray_code(sample: Sample, forecasts: Forecasts, lowest: int, calibrating: bool = False) -> str | None:
    """What is wrong and how to mend it, if the ratings' first or last option is not chosen as an end would be.

    One who is `calibrating` from these answers has no earlier bank to mend.
    """
    if len(sample.items) < _FEWEST_ITEMS:
        return None
    last = sample.last_option
    ends = [(0, 1, last > 1), *((int(end), int(end) - 1, last == end) for end in np.unique(last[last > 1]))]
    # Someone who chooses nothing but end options would, without one end, seem to lie at the other.
    uses_the_middle = np.isin(sample.person, sample.person[(sample.option > 0) & (sample.option < last)])
    for end, beside, ratings in ends:
        outwards = end - beside
        chosen, next_to_it = (ratings & uses_the_middle & (sample.option == option) for option in (end, beside))
        persons = min(len(np.unique(sample.person[rows])) for rows in (chosen, next_to_it))
        if persons < _FEWEST_PERSONS or chosen.sum() > _MOST_CODES * ratings.sum():
            continue
        if not _rise(sample, _leanings(sample, forecasts), ratings & ~chosen):
            continue
        # Someone who gives a code often would seem extreme by that alone, so it is left out of their ability.
        without_it = sample.forecasts(sample.fit(np.where(chosen, NO_ANSWER, sample.option)))
        if _falls_back(sample, outwards * _leanings(sample, without_it), chosen, next_to_it):
            number = end + lowest
            example = sample.items[int(np.bincount(sample.item[chosen]).argmax())].id
            again = "" if calibrating else ", and if the bank was calibrated without that, calibrate it again"
            return (
                f"those who answer {number}, as on item {example!r}, are less extreme on the other items than those who"
                f' answer {beside + lowest}, so {number} seems to be a code such as "not applicable". Give --missing'
                f" {number}{f' --lowest {number + 1}' * (end == 0)}{again}"
            )
    return None


def _leanings(sample: Sample, forecasts: Forecasts) -> Floats:
    """For each answer, how far the person's other answers point to its item's later options."""
    return np.where(sample.table["reversed"][sample.item], -forecasts.ability, forecasts.ability)


def _falls_back(sample: Sample, leanings: Floats, chosen: Flags, beside: Flags) -> bool:
    """Whether those beside the end lean outwards, and those who chose it under half as far and decisively less."""
    means = leanings[chosen].mean(), leanings[beside].mean()
    shares = chosen * (leanings - means[0]) / chosen.sum() - beside * (leanings - means[1]) / beside.sum()
    error = np.sqrt((np.bincount(sample.person, shares) ** 2).sum())  # a person's answers are not independent
    return bool(means[1] > error and means[0] < means[1] / 2 and means[1] - means[0] > _DECISIVE * error)


def _rise(sample: Sample, leanings: Floats, rows: Flags) -> bool:
    """Whether these answers go with the other items. They do not in a group that was chosen by its total score."""
    item, options, leanings = sample.item[rows], sample.option[rows], leanings[rows]
    options = options - (np.bincount(item, options) / np.bincount(item).clip(1))[item]
    return bool(options @ leanings > _CLEAR * np.sqrt((options @ options) * (leanings @ leanings)))
