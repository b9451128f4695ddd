"""What a response would tell about a right-or-wrong item's own parameters, for routing examinees to pretest items."""

from math import log, sqrt

from tempocat.bank.models.special import logistic, tilted_variance
from tempocat.compiled import inline_kernel, kernel


@kernel
def peak_logit(guessing: float) -> float:
    """The x at which an item with guessing is most informative (Birnbaum, 1968)."""
    return log((1.0 + sqrt(1.0 + 8.0 * guessing)) / 2.0)


@inline_kernel
def logit_information(x: float, guessing: float, time_weight: float) -> float:
    """Fisher information on x. The time follows y = time_weight·x, so a weight of 0 leaves it out."""
    chance = logistic(x)
    information = chance * (1.0 - chance)
    if guessing:
        known = (1.0 - guessing) * chance
        information *= known / (guessing + known)
    if time_weight:
        information += time_weight * time_weight * tilted_variance(time_weight * x)
    return information
