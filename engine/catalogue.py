"""Every version of a test's bank and config. A version is written as its difference from the one before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from tempocat.bank.items import Item
from tempocat.bank.pool import Pool
from tempocat.engine.config import Config
from tempocat.engine.guide import Guide

_GUIDES_KEPT = 64
Rule = Literal["key", "reverse", "drop", "undo"]


@dataclass(frozen=True, slots=True)
class Filing:
    """How the config and bank *files* differed from the last ones that were published."""

    digest: str
    rows: Sequence[Item]
    removed: Sequence[str] = ()


class Correction(NamedTuple):
    """How the answers that an item has had so far are to count. It replaces any earlier one."""

    item: str
    rule: Rule
    keys: tuple[str, ...]
    """Under "key", the choices that are right."""
    reason: str
    version: int
    """The one that publishes it."""


@dataclass(frozen=True, slots=True)
class Version:
    reason: str
    items: Sequence[Item] = ()
    """New items, and new revisions of old ones."""
    withdrawn: Sequence[str] = ()
    """Items that running sessions must stop using too."""
    config: Config | None = None
    filing: Filing | None = None
    at: float = 0.0
    """Unix seconds."""
    corrections: Sequence[Correction] = ()


class Catalogue:
    """One thread may `apply` while others read the versions before."""

    def __init__(self, first: Version) -> None:
        assert first.config is not None
        self.pool = Pool(first.config.prior.mean, first.config.prior.sd)
        self.versions: list[Version] = []
        self.configs: list[Config] = []
        """By version."""
        self.corrections: dict[str, list[Correction]] = {}
        """By item, oldest first."""
        self._last_withdrawals: list[int] = []
        self._guide = lru_cache(_GUIDES_KEPT)(self._make_guide)
        self.apply(first)

    def apply(self, version: Version) -> None:
        number = len(self.versions)
        self.pool.apply(version.items, version.withdrawn)
        self.configs.append(version.config or self.configs[-1])
        self._last_withdrawals.append(number if version.withdrawn or not number else self._last_withdrawals[-1])
        for correction in version.corrections:
            self.corrections.setdefault(correction.item, []).append(correction)
        self.versions.append(version)

    def items(self) -> list[Item]:
        """The bank as it stands."""
        return [self.pool.revisions[revision] for revision in self.pool.latest]

    def guide(self, version: int, versions: int) -> Guide:
        """For sessions that started on `version`, given the withdrawals in the first `versions`."""
        return self._guide(version, max(version, self._last_withdrawals[versions - 1]) + 1)

    def _make_guide(self, version: int, versions: int) -> Guide:
        config = self.configs[version]
        first = next(number for number in range(version + 1) if self.configs[number] is config)
        return Guide(config, self.pool, version, versions, self._guide(first, first + 1) if first < version else None)
