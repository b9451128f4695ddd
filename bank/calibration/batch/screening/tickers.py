"""Random tickers: respondents who tick any option of a rating item, each as readily as the next.

Where most honest people choose the first options, tickers seem to lie high on the scale, and they answer high on a flat
item too. So the flat item seems to measure the trait, and the sound ones lose some of their slope.

A real questionnaire always has a few honest people whom chance explains somewhat better than the model does, such as
those who favour both extremes. Losing them would steepen every item. So nobody is taken for a ticker unless the sample
has a fair number of plain cases, or else a crowd of likely ones, which can bend a short scale until few are plain.
As a group, they must also choose the end options about as often as chance would.
"""

from math import log

import numpy as np

from tempocat.bank.calibration.batch.estimates import rows_of
from tempocat.bank.calibration.batch.filtering import Quadrature, answer_forecasts
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.calibration.engagement import disengaged_persons
from tempocat.compiled import Flags

_QUADRATURE = Quadrature.of(points=5, least_chance=1e-9)
_PLAIN = log(100.0)  # the log likelihood ratio of a plain case
_LEAST_SHARE = 0.02  # of plain cases; real questionnaires have up to about 1%
_FEWEST = 8  # plain cases, however small the sample
_CROWD = 0.08  # the share of likely cases; real questionnaires have up to about 5%
_EXTRA_ENDS = 0.12  # the share of end options, over chance's; those who favour the extremes have 0.2 or more
_SURE = 200.0  # a log likelihood ratio beyond which more would only overflow


def random_tickers(fitted: FittedBank, sample: ResponseSample, explained: Flags) -> Flags:
    """The persons of `sample` whose ratings are far likelier as ticks at random than under the `fitted` bank.

    Those whose answers are `explained` already, as straight-liners' are, count as no evidence either way.
    """
    items = rows_of(fitted.solution)
    options = items["categories"][sample.item]
    is_rating = (items["categories"] > 2) & ~fitted.inputs.has_credits
    counted = is_rating[sample.item] & ~sample.skipped & ~sample.by_response(explained)
    forecasts = answer_forecasts(sample, items, *fitted.population, _QUADRATURE, timed=False)
    each = np.where(counted, -np.log(forecasts * options), 0.0)
    log_odds = np.add.reduceat(each, sample.starts[:-1])
    likely = disengaged_persons(np.exp(np.minimum(log_odds, _SURE)))
    enough_are_plain = (log_odds > _PLAIN).sum() >= max(_LEAST_SHARE * sample.persons, _FEWEST)
    if not likely.any() or not (enough_are_plain or likely.mean() >= _CROWD):
        return np.zeros(sample.persons, bool)
    theirs = counted & sample.by_response(likely)
    at_an_end = (sample.category == 0) | (sample.category == options - 1)
    return np.asarray(likely & ((at_an_end - 2 / options)[theirs].mean() < _EXTRA_ENDS))
