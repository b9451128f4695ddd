"""Why a file's responses count for nothing."""

from collections import Counter
from collections.abc import Sequence

from tempocat.bank.items import Item, Status
from tempocat.errors import DataError

_REMEDIES = {
    Status.CALIBRATED: "To approve a calibrated item, set its status in the bank to production",
    Status.PRETEST: "Pretest items must first be calibrated, on enough responses: see `tempocat calibrate`",
    Status.REJECTED: "The bank's notes say why items were rejected",
    Status.RETIRED: "A retired item counts only if it has a discrimination above 0",
}


def none_in_production(answered: Sequence[Item], verb: str) -> DataError:
    """The error for responses to these items, of which none is scored. `verb` is what was to be done with them."""
    counts = Counter(item.status for item in answered)
    found = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    problem = f"none of the responses is to a production item, so there is nothing to {verb} (their items: {found})"
    return DataError(". ".join([problem, *(remedy for status, remedy in _REMEDIES.items() if status in counts)]))
