"""Learning how learners grow, from the attempts of those who came back.

Each such attempt holds its learner's past, so nothing here is kept by person. Refits fall due at counts that grow
geometrically, and each is published as a bank version. Recent attempts weigh more, since a class changes pace.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from tempocat.bank.ability.growth import PATH, Growth, fit_correlations, fit_growth
from tempocat.compiled import Ints, Records
from tempocat.engine.session.events import History
from tempocat.engine.session.learners import paths_through
from tempocat.engine.versions.history import Version, VersionHistory

_KEPT = 2000  # the latest attempts, which a fit reads
_FEWEST_BETWEEN, _MOST_BETWEEN = 20, 5000  # attempts between two fits
_SHARE_BETWEEN = 0.1  # of those so far
_HALF_LIFE_SHARE = 1.5 * _SHARE_BETWEEN  # a fit must look back further than it will be used ahead
_SHORTEST_HALF_LIFE = 100  # attempts


class GrowthFit:
    """The latest paths on each scale, and when they are next fitted."""

    def __init__(self) -> None:
        self.paths: Records = np.zeros(0, PATH)
        self.scales: Ints = np.zeros(0, np.int64)
        """For each path, its scale's place in `names`. These rise through the paths of one attempt."""
        self.names: list[str] = []
        self.attempts = 0
        """How many have been taken in."""
        self.next_at = _FEWEST_BETWEEN

    def update(self, news: Sequence[Version], returns: Sequence[History], version_history: VersionHistory) -> None:
        """Take in the bank versions that are new, and then the closed attempts of returning learners."""
        if any(version.growth for version in news):
            between = int(_SHARE_BETWEEN * self.attempts)
            self.next_at = self.attempts + min(max(between, _FEWEST_BETWEEN), _MOST_BETWEEN)
        found = [paths for history in returns if (paths := paths_through(history, version_history))]
        if found:
            self._add(found)

    def proposal(self) -> Version | None:
        """A version with the growth on each scale, if a fit is due."""
        if self.attempts < self.next_at:
            return None
        growth = {self.names[scale]: fit for scale, fit in self._fits().items()}
        return Version(f"Growth and drift were fitted after {self.attempts:,} later attempts.", growth=growth)

    def _fits(self) -> dict[int, Growth]:
        """By the place in `names` of each scale that an attempt has measured."""
        measured = self.paths["precision"][np.arange(len(self.paths)), self.paths["length"] - 1] > 0
        paths, scales = self.paths[measured], self.scales[measured]
        attempts = np.cumsum(np.diff(self.scales, prepend=self.scales[0]) <= 0)[measured]
        half_life = max(_HALF_LIFE_SHARE * self.attempts, _SHORTEST_HALF_LIFE)
        weights = 0.5 ** ((attempts[-1] - attempts) / half_life)
        fits = {each: fit_growth(paths[scales == each], weights[scales == each]) for each in np.unique(scales).tolist()}
        if len(fits) == 1:
            return fits
        first, later = fit_correlations(paths, attempts, [fits[scale] for scale in scales.tolist()])
        return {scale: fit._replace(first_correlation=first, growth_correlation=later) for scale, fit in fits.items()}

    def _add(self, attempts: Sequence[Mapping[str, Records]]) -> None:
        self.attempts += len(attempts)
        self.names += sorted({name for paths in attempts for name in paths} - {*self.names})
        found = [(scale, paths[name]) for paths in attempts for scale, name in enumerate(self.names) if name in paths]
        scales = [scale for scale, _ in found]
        rows = [self.paths, *(path for _, path in found)]
        kept = _KEPT * len(self.names)
        self.paths = np.frombuffer(bytearray().join(part.data for part in rows), PATH)[-kept:]
        self.scales = np.append(self.scales, scales)[-kept:]
