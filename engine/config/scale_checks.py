"""Whether a config's prior, cut scores and reporting scale fit its bank and each other."""

from collections.abc import Iterator, Sequence

from tempocat.bank.ability.estimators import DEFAULT_REACH
from tempocat.bank.ability.metric import metric_error
from tempocat.bank.items import Item, Status
from tempocat.engine.config.schema import Config
from tempocat.engine.config.subscores import subscore_errors

_LARGEST_SCORE = 1e15  # past this, whole numbers are no longer told apart
_WIDEST_BOUNDS = 1e4  # prior SDs from the prior mean


def scale_errors(config: Config, items: Sequence[Item]) -> Iterator[str]:
    """Why the test would give scores that are not finite, mean nothing, or are the same for everyone."""
    yield from subscore_errors(config, items)
    mean, sd, scale = config.prior.mean, config.prior.sd, config.score
    production = [item for item in items if item.status is Status.PRODUCTION]
    if error := metric_error(production, mean, sd, "mean = {mean} and sd = {sd} under [prior]"):
        yield error
        return
    lowest, highest = mean - DEFAULT_REACH * sd, mean + DEFAULT_REACH * sd
    abilities = f"abilities run from about {lowest:g} to {highest:g} under the prior"
    for cut in config.stop.cut_scores:
        if not lowest <= cut <= highest:
            yield f"stop.cut_scores: {cut:g} is out of reach, as {abilities}. Give it as an ability, not as a score"
    if scale.bounds:
        if scale.bounds[0] >= highest or scale.bounds[1] <= lowest:
            yield f"score.bounds hold no ability, as {abilities}. For ends on the reporting scale, give score.range"
        if max(abs(end - mean) for end in scale.bounds) > _WIDEST_BOUNDS * sd:
            yield f"score.bounds are too wide to give a finite score, as {abilities}"
    bottom, top = (scale.slope * ability + scale.intercept for ability in (lowest, highest))
    scores = f"score.slope and score.intercept give scores from {bottom:g} to {top:g}"
    marks = [scale.slope * cut + scale.intercept for cut in config.stop.cut_scores]
    if not max(abs(bottom), abs(top)) <= _LARGEST_SCORE:
        yield f"{scores}, and no score may pass {_LARGEST_SCORE:g}"
    elif scale.range and (scale.range[0] >= top or scale.range[1] <= bottom):
        yield f"{scores}, all outside score.range, so everyone would get one score"
    elif scale.range and (outside := [mark for mark in marks if not scale.range[0] < mark <= scale.range[1]]):
        yield f"stop.cut_scores: a cut falls at the score {outside[0]:g}, and score.range must reach both sides of it"
    elif scale.decimals is not None and round(bottom, scale.decimals) == round(top, scale.decimals):
        yield f"{scores}, which score.decimals rounds to one score for everyone"
