"""How likely each item is to be flat, judged by its own slope and by the rest of its bank (Efron's two-groups model).

In a small sample many sound items have slopes within three standard errors of 0. Where the bank shows no flat items
they deserve the benefit of the doubt, and where it shows some they do not.
"""

import numpy as np
from scipy.special import expit, logit

from tempocat.compiled import Floats, Ints

_FEWEST_FLAT, _MOST_FLAT = 0.002, 0.9  # shares of the bank
_UNSEEN_FLAT = 2.0  # items added to the count, since a small bank cannot show that it has next to none
_LEAST_MEAN, _LEAST_SPREAD = 0.5, 0.3  # of the sound items' slopes
_EM_STEPS = 20
_MOST_FEEDBACK = 1.3


def flat_chances(slopes: Floats, errors: Floats) -> Floats:
    """From unshrunk slopes, in logits for one SD of ability. A slope that items share has an infinite error.

    True slopes are 0 for a share of the items and normal for the rest. That share and distribution are fitted by EM.
    """
    own = np.isfinite(errors)
    chances = (slopes <= 0).astype(float)
    if not own.any():
        return chances
    slopes, variances = slopes[own], errors[own] ** 2
    flat = np.full(len(slopes), 0.1)
    spread = _LEAST_SPREAD**2
    for _ in range(_EM_STEPS):
        weights = (1.0 - flat) / (variances + spread) + 1e-12
        mean = max(np.average(slopes, weights=weights), _LEAST_MEAN)
        spread = max(np.average((slopes - mean) ** 2 - variances, weights=weights**2), _LEAST_SPREAD**2)
        log_ratio = _log_normal(slopes, variances) - _log_normal(slopes - mean, variances + spread)
        share = (flat.sum() + _UNSEEN_FLAT) / (len(flat) + _UNSEEN_FLAT)
        flat = expit(logit(np.clip(share, _FEWEST_FLAT, _MOST_FLAT)) + log_ratio)
    chances[own] = np.maximum(chances[own], flat)
    return chances


def feedback(evidence: Floats, responses: Ints) -> float:
    """How many times as widely flat items' slopes scatter as the errors of the score test say.

    `evidence` has how many errors each item's slope lies above 0. Where that is few, the other items' slopes have leant
    towards a flat item's chance agreements with them, so the ability that they show is not independent of its answers.
    In simulation, this adds to the test's variance about the inverse square of the evidence of the median response.
    """
    order = np.argsort(evidence)
    usual = evidence[order[np.searchsorted(np.cumsum(responses[order]), responses.sum() / 2)]]
    return float(min(np.hypot(1.0, 1.0 / max(usual, 1e-9)), _MOST_FEEDBACK))


def _log_normal(gaps: Floats, variances: Floats) -> Floats:
    return np.asarray(-(gaps**2 / variances + np.log(variances)) / 2)
