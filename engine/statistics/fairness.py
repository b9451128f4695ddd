"""DIF of the items being pretested, so that one with large DIF waits for a person instead of being promoted.

It keeps counts, and nothing about any one examinee: for each pretest item, its scores by group and stratum of ability.
A group is known by a hash until it is large enough to be compared, so the value of someone who is erased is not left
behind in a checkpoint. A cold start has no abilities yet, so its strata are of the share of full marks.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from tempocat.bank.calibration.online.trials import stands_for
from tempocat.bank.fairness.group_priors import ability_in_group, unknown_groups
from tempocat.bank.fairness.mantel import ItemDif, item_dif
from tempocat.bank.items import Item, Status
from tempocat.bank.marks import mark_table, score_table
from tempocat.bank.notes import Cause, Note
from tempocat.bank.pool import Pool
from tempocat.compiled import Ints, Records
from tempocat.engine.cat.state import PRETEST, SCORED, UNANSWERED, SessionBatch
from tempocat.engine.cat.validity import PROVISIONAL, VALID
from tempocat.engine.config.schema import PriorSettings
from tempocat.engine.session.events import Groups

_STRATA = 32
_STRATUM_WIDTH = 0.25  # in SDs of the test's prior
_FEWEST_IN_A_GROUP = 20  # responses to an item, for the group to be compared
_MOST_VALUES = 32  # of one name; further values are passed over
_MOST_GROUPS = 256
_FALSE_ALARM_RATE = 0.01  # for one item, over all its comparisons


class _Finding(NamedTuple):
    focal: int
    reference: int
    """Both are groups' numbers."""
    dif: ItemDif


class PretestFairness:
    """A group is one value of one name, such as language = other.

    Groups are numbered as they first appear. A test of several scales numbers them anew on each.
    """

    def __init__(self) -> None:
        self.keys = np.zeros((0, 2), np.int64)
        """For each group, the hashes of its scale and name, and of its value."""
        self.labels: list[str] = []
        """For each group, its name and value in words; empty while it is too small to be compared."""
        self.sessions = np.zeros(0, np.int64)
        self.priors = unknown_groups(0)
        """For each group, a `GROUP_PRIOR` row: how its abilities depart from its sessions' priors."""
        self.counts: dict[str, Ints] = {}
        """By item id: groups × strata × categories. It has no rows for groups that came after its last response."""

    def keep_pretested(self, pool: Pool, version: int, withdrawn: Collection[str] = ()) -> None:
        """Forget the items that are not being pretested in this bank version, or have been `withdrawn` on the way."""
        if self.counts:
            pretested = {pool.revisions[revision].id for revision in pool.having("pretest", version)} - {*withdrawn}
            self.counts = {item: counts for item, counts in self.counts.items() if item in pretested}

    def update(
        self,
        finished: SessionBatch,
        groups: Sequence[Groups],
        pool: Pool,
        prior: PriorSettings,
        pretest: Ints,
        cold: bool = False,
    ) -> None:
        """Count valid sessions' responses to the items whose `pretest` revisions these are.

        `groups` has an entry for each session. A response from before an item's pretest began again is passed over.
        In a `cold` start, the responses are those to its random forms.
        """
        role, validity = (SCORED, PROVISIONAL) if cold else (PRETEST, VALID)
        entries, items = pool.tables.entries, pool.tables.items
        in_force = np.full(pool.tables.item_count, -1)
        in_force[entries["item"][pretest]] = pretest
        scales = max(len(pool.scales), 1)
        by_scale = finished.by_scale(pool.tables.entries)
        sessions = by_scale.sessions
        usable = (sessions["validity"] == validity) & np.isfinite(sessions["accuracy_ability"])
        for row in np.flatnonzero(usable).tolist():
            session = sessions[row]
            steps = by_scale.steps[session["first"] : session["first"] + session["length"]]
            steps = steps[(steps["role"] == role) & (steps["answer"] != UNANSWERED) & (steps["category"] >= 0)]
            served = steps["revision"]
            tried = in_force[entries["item"][served]]
            steps = steps[(tried >= 0) & stands_for(items[served], entries[served], items[tried], entries[tried])]
            stratum = _stratum_by_marks(steps, pool) if cold else 0
            for name, value in groups[row // scales]:
                if (group := self._number(name, value, row % scales)) is None:
                    continue
                if not cold:
                    stratum = _stratum(ability_in_group(self.priors[group], session, prior.mean, prior.sd))
                for revision, category in steps[["revision", "category"]].tolist():
                    self._count(pool.revisions[revision], group, stratum, category)

    def screened(self, item: Item) -> Item:
        """A finished pretest item as it is, or if it has large DIF, as calibrated with a note that asks for review."""
        if item.status in (Status.REJECTED, Status.PRETEST) or not self._has_counts(item):
            return item
        findings = list(self._comparisons(_by_score(self.counts[item.id], item)))
        large = [each for each in findings if _is_large(each.dif, len(findings))]
        if not large:
            return item
        focal, reference, dif = min(large, key=lambda each: each.dif.p_value)
        size = f"effect size {dif.effect_size:+.2f}" if dif.partial_credit else f"delta {dif.delta:+.1f}"
        earlier = item.note.removeprefix("needs review: ")
        text = (
            f"needs review: large DIF, {'harder' if dif.delta < 0 else 'easier'} for {self.labels[focal]} than for "
            f"{self.labels[reference]} at equal ability ({size}); {earlier}"
        )
        return replace(item, status=Status.CALIBRATED, note=Note.of(Cause.LARGE_DIF, text.removesuffix("; ")))

    def _number(self, name: str, value: str, scale: int) -> int | None:
        """The group's number, with one more session counted in it. None if there are too many groups."""
        key = _hash(f"{scale} {name}"), _hash(value.casefold())
        same_name = self.keys[:, 0] == key[0]
        found = np.flatnonzero(same_name & (self.keys[:, 1] == key[1]))
        group = int(found[0]) if len(found) else len(self.keys)
        if not len(found):
            if group >= _MOST_GROUPS or same_name.sum() >= _MOST_VALUES:
                return None
            self.keys = np.append(self.keys, [key], axis=0)
            self.sessions = np.append(self.sessions, 0)
            self.priors = np.append(self.priors, unknown_groups(1))
            self.labels.append("")
        self.sessions[group] += 1
        if self.sessions[group] == _FEWEST_IN_A_GROUP:
            self.labels[group] = f"{name} = {value}"
        return group

    def _has_counts(self, item: Item) -> bool:
        return item.id in self.counts and self.counts[item.id].shape[2] == item.categories

    def _count(self, item: Item, group: int, stratum: int, category: int) -> None:
        """An item whose number of categories has changed is another question, and its counts begin again."""
        if not self._has_counts(item):
            self.counts[item.id] = np.zeros((0, _STRATA, item.categories), np.int64)
        counts = self.counts[item.id]
        if group >= len(counts):
            counts = self.counts[item.id] = np.pad(counts, ((0, group + 1 - len(counts)), (0, 0), (0, 0)))
        counts[group, stratum, category] += 1

    def _comparisons(self, counts: Ints) -> Iterator[_Finding]:
        """Each group that is large enough, against the largest of its name."""
        sizes = counts.sum(axis=(1, 2))
        names = self.keys[: len(counts), 0]
        for focal in np.flatnonzero(sizes >= _FEWEST_IN_A_GROUP).tolist():
            reference = int(np.where(names == names[focal], sizes, 0).argmax())
            if reference != focal:
                pair = np.stack([counts[reference], counts[focal]], axis=1)
                yield _Finding(focal, reference, item_dif(pair))


def _stratum(ability: float) -> int:
    return min(max(int(ability / _STRATUM_WIDTH + _STRATA / 2), 0), _STRATA - 1)


def _stratum_by_marks(steps: Records, pool: Pool) -> int:
    """The studied item is part of the match, as in Mantel and Haenszel's own, so a weaker group shows no false DIF."""
    marks = mark_table([pool.revisions[revision] for revision in steps["revision"]])
    return round((_STRATA - 1) * float(marks[np.arange(len(steps)), steps["category"]].sum()) / max(len(steps), 1))


def _by_score(counts: Ints, item: Item) -> Ints:
    """The counts of an item's categories, as those of its ordered scores."""
    scores = score_table([item])[0, : counts.shape[2]]
    return np.asarray(counts @ np.eye(scores.max() + 1, dtype=np.int64)[scores])


def _is_large(dif: ItemDif, comparisons: int) -> bool:
    """A pretest has a few hundred responses, too few to show that a delta exceeds 1 as category C asks.

    So it is enough that the estimate is large, and that the test against no DIF is clear.
    """
    return dif.size >= 1 and dif.p_value * comparisons < _FALSE_ALARM_RATE


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)
