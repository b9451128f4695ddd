"""Whether the items that people were given depended on anything but their answers on the same scale.

A scale may be fitted alone, under one prior for everyone, only if they did not (Mislevy and Wu, 1996). Otherwise those
who got hard items were abler than their own answers show, and such a fit takes that for a flat or miskeyed item.
"""

from collections.abc import Sequence

import numpy as np

from tempocat.bank.calibration.batch.joint.examinees import Examinees
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.compiled import Floats

_ENOUGH_RESPONSES = 50_000
_SLIGHT = 0.002  # of a trait's variance; people's own omissions explain about this much
_SHUFFLES = 30
_BEYOND_CHANCE = 6.0  # SDs over the shuffles; two booklets that are dealt at random pass it once in 500 times


def chosen_on_outside_evidence(samples: Sequence[ResponseSample], examinees: Examinees) -> bool:
    """Whether on some scale, a person's items go with their prior mean there or with their scores on another scale."""
    scores = np.zeros_like(examinees.prior_means)
    for scale, sample in enumerate(samples):
        scores[examinees.on_scale[scale], scale] = _mean_gaps(sample)
    for scale, whole in enumerate(samples):
        sample = whole.latest(_ENOUGH_RESPONSES)
        persons = examinees.on_scale[scale][-sample.persons :]
        traits = scores[persons]
        traits[:, scale] = examinees.prior_means[persons, scale]
        if any(_goes_with_items(sample, trait) for trait in traits.T if np.ptp(trait)):
            return True
    return False


def _mean_gaps(sample: ResponseSample) -> Floats:
    """How far each person's scores lie above their items' means, on average."""
    gaps = sample.centred(sample.category.astype(float))
    return np.asarray(np.add.reduceat(gaps, sample.starts[:-1]) / np.diff(sample.starts))


def _goes_with_items(sample: ResponseSample, trait: Floats) -> bool:
    """A permutation test of whether items differ in the mean `trait` of those who were given them."""

    def explained(values: Floats) -> float:
        totals = sample.by_item(sample.by_response(values))
        return float((totals**2 / np.maximum(sample.counts, 1)).sum() / len(sample))

    trait = (trait - trait.mean()) / trait.std()
    if (found := explained(trait)) < _SLIGHT:
        return False
    generator = np.random.default_rng(0)
    by_chance = np.array([explained(generator.permutation(trait)) for _ in range(_SHUFFLES)])
    return bool(found > by_chance.mean() + max(_BEYOND_CHANCE * by_chance.std(), _SLIGHT))
