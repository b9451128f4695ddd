"""Whether the tests that were given kept to the content rules, by a check that shares no code with selection."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Self

import numpy as np

from tempocat.engine.cat.state import COMPLETE, ENDED, EXPIRED
from tempocat.engine.content.audit import ContentAudit
from tempocat.engine.content.rules import Content, CountRule
from tempocat.engine.session.events import History
from tempocat.engine.versions.history import VersionHistory

_AUDITS_KEPT = 16


@dataclass(slots=True)
class Delivered:
    """How much of what one rule counts the tests held."""

    rule: CountRule
    tests: int = 0
    total: float = 0.0
    least: float = inf
    most: float = -inf


class Compliance:
    """A tally over whole tests. One that was abandoned or cut short could not keep its rules, and is not counted."""

    def __init__(self) -> None:
        self.tests = 0
        self.faulty = 0
        self.broken = Counter[str]()
        """For each rule, how many tests broke it."""
        self.delivered: dict[str, Delivered] = {}
        """For each rule that counts items."""
        self._audits: dict[int, ContentAudit] = {}

    def add(self, audit: ContentAudit, test: Sequence[str]) -> None:
        """Count one test, given as the ids of its scored items in their order."""
        broken = set(audit.violations(test))
        self.tests += 1
        self.faulty += bool(broken)
        self.broken.update(sorted(broken))
        for name, rule, count in audit.counts(test):
            found = self.delivered.get(name) or self.delivered.setdefault(name, Delivered(rule))
            found.tests += 1
            found.total += count
            found.least = min(found.least, count)
            found.most = max(found.most, count)

    def add_logged(self, history: History, version_history: VersionHistory) -> None:
        """Count a closed session as it was delivered, under the rules and bank that it started with."""
        closing, version, pool = history.closing, history.opening.version, version_history.pool
        content = version_history.configs[version].content
        if not closing or closing.stop in (EXPIRED, ENDED) or closing.shortfall != COMPLETE or content == _NO_RULES:
            return
        if version not in self._audits:
            if len(self._audits) >= _AUDITS_KEPT:
                del self._audits[next(iter(self._audits))]
            entries = pool.tables.entries
            current = np.flatnonzero((entries["born"] <= version) & (version < entries["died"]))
            self._audits[version] = ContentAudit(content, [pool.revisions[number] for number in current])
        given = zip(history.servings, history.answers, strict=False)
        test = [pool.revisions[serving.revision].id for serving, answer in given if not (serving.side or answer.void)]
        self.add(self._audits[version], test)

    def finished(self) -> Self:
        """Itself, without its working state."""
        self._audits.clear()
        return self


_NO_RULES = Content()
