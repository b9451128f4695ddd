"""What scoring an IRAP study gives: the scores, the exclusions, and the settings that led to them."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from tempocat.latency.irap.analyses import Analyses, analyse
from tempocat.latency.irap.criteria import Criteria
from tempocat.latency.irap.effects import Scoring
from tempocat.latency.irap.trials import Trials


@dataclass(frozen=True, eq=False)
class IrapResults:
    """A scored study. People keep the order in which they first appear."""

    scores: pl.DataFrame
    """`person, trial_type, pi, ci_low, ci_high, p_value, d, pairs, trials`.

    `pi` over ½ and `d` over 0 mean that consistent trials were faster. `pairs` and `trials` count what was compared.
    """
    exclusions: pl.DataFrame
    """`person, block_pair, reason`. Where `block_pair` is null the person has no scores."""
    trials: Trials
    """The trials that were scored."""
    scoring: Scoring
    criteria: Criteria

    @cached_property
    def analyses(self) -> Analyses:
        """The figures behind the report, as tables."""
        return analyse(self.trials, self.scoring)
