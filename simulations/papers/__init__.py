"""The results of the papers that tempocat implements, each from a shipped config. docs/papers.md has the figures."""

from pathlib import Path

from tempocat.bank.progress import Progress
from tempocat.engine.config.toml import read_toml, validated
from tempocat.errors import ConfigError
from tempocat.simulations.papers import buyske, maris, renewal
from tempocat.simulations.papers.experiment import Reproduction, Workers
from tempocat.simulations.results import claim

_EXPERIMENTS = {"buyske": buyske, "maris": maris, "renewal": renewal}


def reproduce(
    path: str | Path,
    workers: int | None = None,
    progress: Progress | None = None,
    out: str | Path | None = None,
) -> Reproduction:
    """Run the experiment that a config's `experiment` key names. The number of workers changes no result.

    With `out`, the results are written to that folder.
    """
    values = read_toml(Path(path))
    experiment = _EXPERIMENTS.get(str(name := values.get("experiment")))
    if experiment is None:
        raise ConfigError(f"{path}: experiment: should be one of {', '.join(_EXPERIMENTS)}, not {name!r:.60}")
    settings = validated(experiment.Settings, values, str(path))
    if out is not None:
        claim(out)  # now, and not after minutes of work
    result: Reproduction = experiment.run(settings, Workers(workers, progress))
    if out is not None:
        result.write(out)
    return result
