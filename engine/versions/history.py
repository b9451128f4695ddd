"""Every version of a test's bank and config. A version is written as its difference from the one before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from tempocat.bank.ability.growth import Growth
from tempocat.bank.items import Item
from tempocat.bank.pool import Pool
from tempocat.engine.cat.policy import Policy
from tempocat.engine.config.schema import Config

_POLICIES_KEPT = 64
Rule = Literal["key", "reverse", "drop", "undo"]


@dataclass(frozen=True, slots=True)
class FileDiff:
    """How the config and bank *files* differed from the last ones that were published."""

    digest: str
    rows: Sequence[Item]
    removed: Sequence[str] = ()


class ItemCorrection(NamedTuple):
    """How the answers that an item has had so far are to count. It replaces any earlier one."""

    item: str
    rule: Rule
    keys: tuple[str, ...]
    """Under "key", the choices that are right."""
    reason: str
    version: int
    """The number of the version that publishes it."""


@dataclass(frozen=True, slots=True)
class Version:
    """One published change to the bank or config. Its `reason` is for people, and no logic reads it."""

    reason: str
    items: Sequence[Item] = ()
    """New items, and new revisions of old ones."""
    withdrawn: Sequence[str] = ()
    """Items that running sessions must stop using too."""
    config: Config | None = None
    file_diff: FileDiff | None = None
    at: float = 0.0
    """Unix seconds."""
    corrections: Sequence[ItemCorrection] = ()
    time_declared: bool | None = None
    """Whether the bank file says that time counts. None leaves that as it was."""
    time_borne_out: bool = False
    """The log has shown how far times can be trusted, and the items' parameters agree with it."""
    dismisses_alarms: bool = False
    """An operator has cleared the drift alarms of its `items`, which are otherwise unchanged."""
    growth: Mapping[str, Growth] | None = None
    """How learners grow on each scale, as newly fitted to the log."""
    forced: bool = False
    """Its files were published with `force`, so what they leave out was meant."""


class VersionHistory:
    """Every version so far, numbered from 0. One thread may `apply` while others read the earlier ones."""

    def __init__(self, first: Version) -> None:
        assert first.config is not None
        # In format 1, which has no `time_declared`, `scale` was an attribute like any other.
        scales = () if first.time_declared is None else first.config.scales.names(first.items)
        self.pool = Pool(first.config.prior.mean, first.config.prior.sd, scales)
        self.versions: list[Version] = []
        self.configs: list[Config] = []
        """The config in force, by version."""
        self.corrections: dict[str, list[ItemCorrection]] = {}
        """Each corrected item's corrections, oldest first."""
        self.growth: list[Mapping[str, Growth]] = []
        """By version and scale. A scale that has not been fitted yet is absent."""
        self.time_counts: list[bool] = []
        """By version: whether a valid session's score uses its times."""
        self._time_declared = True  # format 1 did not record it, and time counted
        self._time_borne_out = False
        self.has_withdrawals = False
        """Whether any version has withdrawn an item."""
        self._last_withdrawals: list[int] = []
        self._policy = lru_cache(_POLICIES_KEPT)(self._make_policy)
        self.apply(first)

    def apply(self, version: Version) -> None:
        """Add the next version."""
        number = len(self.versions)
        self.has_withdrawals |= bool(version.withdrawn)
        self.pool.apply(version.items, version.withdrawn)
        self.configs.append(version.config or self.configs[-1])
        self._last_withdrawals.append(number if version.withdrawn or not number else self._last_withdrawals[-1])
        for correction in version.corrections:
            self.corrections.setdefault(correction.item, []).append(correction)
        self.time_counts.append(self._follow_time(version))
        self.growth.append(version.growth or (self.growth[-1] if number else {}))
        self.versions.append(version)

    def items(self) -> list[Item]:
        """The bank as it stands."""
        return [self.pool.revisions[revision] for revision in self.pool.latest]

    def redeclaration(self, declared: bool) -> Version | None:
        """The version for files that differ from the last published ones only in whether they say that time counts.

        None if that was said since those were published, so that a worker with the earlier files undoes nothing.
        """
        for version in reversed(self.versions):
            if declared in (version.time_declared, self._time_declared):
                return None
            if version.file_diff:
                break
        return Version(f"The bank file {'says' if declared else 'does not say'} model = srt.", time_declared=declared)

    def policy(self, version: int, versions: int) -> Policy:
        """The policy of sessions that started on `version`, given the withdrawals in the first `versions`."""
        return self._policy(version, max(version, self._last_withdrawals[versions - 1]) + 1)

    def _follow_time(self, version: Version) -> bool:
        """Whether time counts in this new version. What a log bore out lapses when a file replaces most of the bank."""
        if version.time_declared is not None:
            self._time_declared = version.time_declared
        if version.file_diff and 2 * len(version.items) > len(self.pool.latest):
            self._time_borne_out = False
        self._time_borne_out |= version.time_borne_out
        return self._time_declared or self._time_borne_out or self.configs[-1].time.weight == "fixed"

    def _make_policy(self, version: int, versions: int) -> Policy:
        config = self.configs[version]
        first = next(number for number in range(version + 1) if self.configs[number] is config)
        earlier = self._policy(first, first + 1) if first < version else None
        return Policy(config, self.pool, version, versions, self.time_counts[version], earlier)
