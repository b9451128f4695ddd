"""Items whose key or `reversed` flag is the wrong way round: the abler a person, the lower they score on them.

An item that misfits decisively is one if its mirror image explains the answers, or if they clearly fall with ability
in any other way, as when a wrong option is keyed.
"""

from statistics import NormalDist

import numpy as np

from tempocat.bank.mismatch.sample import NO_ANSWER, Forecasts, Sample
from tempocat.compiled import Flags, Floats, Ints

_DECISIVE = 10.0  # log odds against the bank's item
_RATHER_THAN_FLAT = 3.5  # log odds for its mirror image, since a leaked item is flat and may be as easy as that
_FALSE_ALARMS = 0.001  # the chance that one of the items that misfit only seems to fall
_CLEAR = 0.1  # a correlation
_ROUNDS = 6
_MOST_NAMED = 10


def flipped_items(sample: Sample, forecasts: Forecasts) -> str | None:
    """What is wrong and how to mend it, if items fall with ability while the others on their scale rise."""
    flat = _flat_log_chances(sample)
    as_read, mirrored = _by_item(sample, forecasts)
    if (np.maximum(flat, mirrored) - as_read).max() <= _DECISIVE:
        return None
    # Each item is judged as the file has it, against the other items as they are best read.
    flipped, forecasts = _best_flips(sample, forecasts)
    as_read, mirrored = np.where(flipped, _by_item(sample, forecasts)[::-1], _by_item(sample, forecasts))
    misfits = np.maximum(flat, mirrored) - as_read > _DECISIVE
    tests = max(int(misfits.sum()), 1)
    correlations, counts = _correlations(sample, sample.option, forecasts), np.bincount(sample.item)
    is_mirror_image = (correlations < 0) & (mirrored - flat > _RATHER_THAN_FLAT + np.log(tests))
    z = np.arctanh(correlations) * np.sqrt((counts - 3).clip(0))
    has_wrong_key = (correlations < -_CLEAR) & (z < NormalDist().inv_cdf(_FALSE_ALARMS / tests))
    falls = misfits & (is_mirror_image | has_wrong_key)
    if falls.any():
        falls &= _others_agree(sample, falls | flipped)[sample.scales]
    return _described(sample, np.flatnonzero(falls), correlations) if falls.any() else None


def _others_agree(sample: Sample, suspects: Flags) -> Flags:
    """By scale, whether its other items rise with each other. In a group chosen by its total score, all items fall."""
    forecasts = sample.forecasts(sample.fit(np.where(suspects[sample.item], NO_ANSWER, sample.option)))
    counts = np.bincount(sample.item) * ~suspects
    weighted = np.bincount(sample.scales, counts * _correlations(sample, sample.option, forecasts))
    return np.asarray(weighted > _CLEAR * np.bincount(sample.scales, counts))


def _best_flips(sample: Sample, forecasts: Forecasts) -> tuple[Flags, Forecasts]:
    """The items to flip, with the forecasts once they are. The clearest go first, since they blur the others."""
    flipped = np.zeros(len(sample.items), np.bool_)
    for round_number in range(_ROUNDS):
        gains = np.bincount(sample.item, forecasts.flipped_log_chance - forecasts.log_chance)
        wanted = (gains > 0) & (_correlations(sample, sample.flipped(flipped), forecasts) < 0)
        if not wanted.any():
            break
        for scale in np.unique(sample.scales[wanted]):
            own = np.flatnonzero(wanted & (sample.scales == scale))
            flipped[own[np.argsort(-gains[own])[: 2**round_number]]] ^= True
        forecasts = sample.forecasts(sample.fit(sample.flipped(flipped)))
    return flipped, forecasts


def _by_item(sample: Sample, forecasts: Forecasts) -> Floats:
    """The log chance of each item's answers as they are read, and in a second row as their mirror image."""
    return np.array([np.bincount(sample.item, each) for each in (forecasts.log_chance, forecasts.flipped_log_chance)])


def _flat_log_chances(sample: Sample) -> Floats:
    """Likewise if ability has no bearing on them, less one for each share that is fitted."""
    width = sample.chances.shape[1]
    counts = np.bincount(sample.item * width + sample.option, minlength=len(sample.items) * width).reshape(-1, width)
    shares = counts / counts.sum(axis=1, keepdims=True)
    return np.asarray((counts * np.log(shares.clip(1e-300))).sum(axis=1) - (sample.table["categories"] - 1))


def _correlations(sample: Sample, reading: Ints, forecasts: Forecasts) -> Floats:
    """By item, of its score with the ability from the other items. It is 0 if either does not vary."""
    scores, abilities = sample.centred(sample.categories(reading)), forecasts.ability
    products, *squares = (np.bincount(sample.item, each) for each in (scores * abilities, scores**2, abilities**2))
    return np.asarray(products / np.sqrt(squares[0] * squares[1] + 1e-9))


def _described(sample: Sample, numbers: Ints, correlations: Floats) -> str:
    numbers = numbers[correlations[numbers].argsort()]
    named = ", ".join(f"{sample.items[n].id!r} ({correlations[n]:.2f})" for n in numbers[:_MOST_NAMED])
    named += f" and {len(numbers) - _MOST_NAMED:,} more" * (len(numbers) > _MOST_NAMED)
    return (
        f"the scores of item{'s' * (len(numbers) > 1)} {named} correlate negatively with the other items', so a key or"
        " a `reversed` flag seems to be the wrong way round. Mend the answers or the bank's column `reversed`, or give"
        " such an item the status rejected"
    )
