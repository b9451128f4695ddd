"""What people decided about a bank's items outlasts new estimates of them."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from tempocat.bank.ability.patterns import is_scored
from tempocat.bank.calibration.batch.estimates import without_estimates
from tempocat.bank.calibration.batch.screening.verdicts import MISKEYED, WRONG_WAY
from tempocat.bank.items import Item, Status

log = logging.getLogger(__name__)

_UNAPPROVED = "needs review: it has not been approved"
_SLOPE = r"(; its own slope is -?[\d.]+ ± [\d.]+)?"
# A bank's file keeps no `Cause`, so these go by their whole wording. Any other rejection is taken for a person's.
_OWN_REJECTIONS = (
    re.escape(MISKEYED),
    re.escape(WRONG_WAY),
    r"flat: (its scores|right answers) do not rise with ability",
    r"its discrimination is too high to be used",
    r"locally dependent on .+: nearly the same question, which would count twice",
    r"likely miskeyed( or reversed)?: abler examinees did worse, in \d+ responses" + _SLOPE,
    r"flat: it hardly told abilities apart, in \d+ responses" + _SLOPE,
)


def is_rejected_by_hand(item: Item) -> bool:
    return item.status is Status.REJECTED and not any(re.fullmatch(own, item.note) for own in _OWN_REJECTIONS)


def with_decisions_kept(
    found: Sequence[Item], listed: Sequence[Item], anchors: Sequence[Item], field_tested: Collection[str]
) -> list[Item]:
    """The `found` items, of which none counts against the statuses in the `listed` bank or in the `anchors`' bank.

    Where a listed bank has items that wait for approval, its other new items wait too.
    """
    before = [*anchors, *listed]
    needs_approval = any(item.status is Status.CALIBRATED for item in listed)
    approved = {item.id for item in before if is_scored(item)}
    rejected = {item.id: item.note for item in before if is_rejected_by_hand(item)}
    held = (item for item in before if not is_scored(item))
    waiting = {item.id: item.note for item in held if item.status is Status.CALIBRATED or _needs_review(item.note)}
    for item in filter(is_scored, listed):  # its word overrules that of the anchors' bank
        rejected.pop(item.id, None)
        waiting.pop(item.id, None)
    items = []
    for item in found:
        unapproved = item.id in field_tested or item.id in waiting or (needs_approval and item.id not in approved)
        if item.id in rejected and item.status is not Status.RETIRED:
            items.append(replace(item, status=Status.REJECTED, note=rejected[item.id]))
        elif unapproved and item.status is Status.PRODUCTION:
            items.append(replace(item, status=Status.CALIBRATED, note=_with_doubt(item.note, waiting.get(item.id, ""))))
        elif item.id in waiting and item.status is Status.PRETEST:  # too few new responses approve nothing
            reason = waiting[item.id] if _needs_review(waiting[item.id]) else _UNAPPROVED
            items.append(replace(item, note=_with_doubt(item.note, reason)))
        elif unapproved and is_scored(item):  # a retired item counts in a file's scores if it has parameters
            items.append(without_estimates(item))
        else:
            items.append(item)
    _say_what_was_kept(items, waiting, rejected, field_tested)
    return items


def some_ids(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + ", …" * (len(names) > 10)


def _needs_review(note: str) -> bool:
    return note.startswith("needs review")


def _with_doubt(note: str, earlier: str) -> str:
    """Whoever approves an item must still see why it was held for review."""
    if not _needs_review(earlier):
        return note
    return earlier if note in earlier else f"{earlier}; {note}"


def _say_what_was_kept(
    items: Sequence[Item], waiting: Collection[str], rejected: Collection[str], field_tested: Collection[str]
) -> None:
    held = [item.id for item in items if item.status is Status.CALIBRATED and item.id not in field_tested]
    approve = "They count only once you set their status to production"
    if names := [name for name in held if name in waiting]:
        log.warning("items that stay calibrated (%d): %s. %s", len(names), some_ids(names), approve)
    if names := [name for name in held if name not in waiting]:
        log.warning("sound items that become calibrated (%d): %s. %s", len(names), some_ids(names), approve)
    if names := [item.id for item in items if item.status is Status.REJECTED and item.id in rejected]:
        message = "items that were rejected by hand, and stay so (%d): %s. To have one judged again, make it pretest"
        log.warning(message, len(names), some_ids(names))
