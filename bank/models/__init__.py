"""The response models, as kernels on one row of a `PARAMETERS` array.

A response is a `category` from 0 and a `residual`, the share of the time limit left, which is NaN when the time says
nothing. Every model factors the same way (Maris and van der Maas, eq. 27 and section 4):

    density = P(category | x) · tilted(u | z),    x = a(θ − b),    y = time_slope·θ + time_intercept

Under SRT, z = y, and u is the residual of a right answer and one minus the residual of a wrong one. Under weighted
SRT, z = credit·y and u is the residual. Plain and weighted SRT have y = x. The other models have no second factor.

Only this package knows a model's equations or compares model codes, and an unknown code is an error. To add a model:

1. Name it in `items.Model`, and give `Item` its checks. Teach the bank reader any other spellings.
2. Give it a code in `rows.py`, and add it to the predicates there that hold for it.
3. Write its probabilities in `accuracy.py`. Information, tabulation and draws follow from them.
4. If it is to be calibrated, give its parameters' derivatives in `coefficients.py`.
"""

from tempocat.bank.models.accuracy import log_probability, probability, probability_and_slope
from tempocat.bank.models.credits import SKIP, best_category, category_credit, category_slope, evidence, turned
from tempocat.bank.models.response import (
    ability_score,
    draw,
    expected_seconds,
    information,
    information_parts,
    is_log_concave,
    log_likelihood,
    warm_term,
)
from tempocat.bank.models.rows import (
    GPCM,
    GRM,
    LOGISTIC,
    PARAMETERS,
    SRT,
    WEIGHTED,
    allows_guessing,
    drop_time,
    has_credits,
    has_ordered_steps,
    has_time_slope,
    is_partial_credit,
    is_right_or_wrong,
    parameters,
    scored_on_time,
)
from tempocat.bank.models.tabulation import curve_count, normaliser_curve, steepness, tabulate
from tempocat.bank.models.times import (
    expected_pseudo_time,
    pseudo_time,
    time_density,
    time_density_ramp,
    time_factor,
    time_log_density,
    time_score,
)

__all__ = [
    "GPCM",
    "GRM",
    "LOGISTIC",
    "PARAMETERS",
    "SKIP",
    "SRT",
    "WEIGHTED",
    "ability_score",
    "allows_guessing",
    "best_category",
    "category_credit",
    "category_slope",
    "curve_count",
    "draw",
    "drop_time",
    "evidence",
    "expected_pseudo_time",
    "expected_seconds",
    "has_credits",
    "has_ordered_steps",
    "has_time_slope",
    "information",
    "information_parts",
    "is_log_concave",
    "is_partial_credit",
    "is_right_or_wrong",
    "log_likelihood",
    "log_probability",
    "normaliser_curve",
    "parameters",
    "probability",
    "probability_and_slope",
    "pseudo_time",
    "scored_on_time",
    "steepness",
    "tabulate",
    "time_density",
    "time_density_ramp",
    "time_factor",
    "time_log_density",
    "time_score",
    "turned",
    "warm_term",
]
