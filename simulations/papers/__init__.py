"""The results of the papers that tempocat implements, each from a shipped config. docs/papers.md has the figures."""

from collections.abc import Callable
from pathlib import Path

from tempocat.engine.config import read_toml, validated
from tempocat.errors import ConfigError
from tempocat.simulations.papers import buyske, maris, renewal
from tempocat.simulations.papers.experiment import Reproduction, Workers

_EXPERIMENTS = {"buyske": buyske, "maris": maris, "renewal": renewal}


def reproduce(
    path: str | Path, workers: int | None = None, progress: Callable[[int, int], None] | None = None
) -> Reproduction:
    """Run the experiment that a config's `experiment` key names. The number of workers changes no result."""
    values = read_toml(Path(path))
    experiment = _EXPERIMENTS.get(str(name := values.get("experiment")))
    if experiment is None:
        raise ConfigError(f"{path}: experiment: should be one of {', '.join(_EXPERIMENTS)}, not {name!r:.60}")
    result: Reproduction = experiment.run(validated(experiment.Settings, values, str(path)), Workers(workers, progress))
    return result
