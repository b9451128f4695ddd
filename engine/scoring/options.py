"""The options of `score`, which override the rules of a config or of the test that exported a file."""

from math import isfinite
from typing import Any, NamedTuple

from tempocat.bank.ability.estimators import DEFAULT_REACH, Estimator
from tempocat.bank.responses import Stakes, Timeouts, check_stakes, check_timeouts
from tempocat.bank.scales import Correlations
from tempocat.engine.config.schema import Config
from tempocat.errors import DataError


class ScoreOptions(NamedTuple):
    """What the caller has set. None leaves a setting to the config or the export."""

    estimator: str | None = None
    prior_mean: float | None = None
    prior_sd: float | None = None
    lower: float | None = None
    upper: float | None = None
    timeouts: Timeouts | None = None
    stakes: Stakes | None = None
    correlations: Correlations | None = None
    accuracy_only: bool = False

    @property
    def choose_estimator(self) -> bool:
        """Whether `ability` is to be by the estimator and bounds, in place of the posterior mean."""
        return (self.estimator, self.lower, self.upper) != (None, None, None)

    @property
    def are_set(self) -> bool:
        return self.accuracy_only or any(value is not None for value in self[:-1])

    def applied(self, config: Config) -> Config:
        """Raises `DataError`."""
        if self.estimator not in (None, *Estimator):
            raise DataError(f"estimator is {self.estimator!r}; it must be one of {', '.join(Estimator)}")
        check_timeouts(self.timeouts or "wrong")
        check_stakes(self.stakes or "high")
        mean = config.prior.mean if self.prior_mean is None else float(self.prior_mean)
        sd = config.prior.sd if self.prior_sd is None else float(self.prior_sd)
        bounds = config.score.bounds
        if (self.lower, self.upper) != (None, None):
            lower, upper = bounds or (mean - DEFAULT_REACH * sd, mean + DEFAULT_REACH * sd)
            lower = lower if self.lower is None else float(self.lower)
            upper = upper if self.upper is None else float(self.upper)
            if not (isfinite(upper - lower) and lower < upper):
                raise DataError(
                    f"the bounds are {lower} and {upper}; they must be finite, with the lower below the upper"
                )
            bounds = lower, upper
        changes: dict[str, dict[str, Any]] = {
            "prior": {"mean": mean, "sd": sd},
            "score": {"estimator": self.estimator or config.score.estimator, "bounds": bounds},
            "time": {"timeouts": self.timeouts or config.time.timeouts, "stakes": self.stakes or config.time.stakes},
            "scales": {"correlations": self.correlations or config.scales.correlations},
        }
        return config.model_copy(
            update={name: getattr(config, name).model_copy(update=values) for name, values in changes.items()}
        )
