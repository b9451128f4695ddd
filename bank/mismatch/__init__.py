"""Whether a file of responses means by its answers what the bank means.

Every answer may be one that its item can have, and the scores still be wrong: reversed items were recoded already, a
key is flipped, or a code stands among the options. Each such slip is a rival *reading* of the file, which is refused
if a rival explains it decisively better than the bank's own reading does.

No check rests on how able the people are, or on an item having kept its difficulty. An odd group is no slip, and nor
is an item that has drifted, leaked or shows DIF: finding those is the job of the commands that call this.
"""

import logging
from collections.abc import Sequence

from tempocat.bank.items import Item
from tempocat.bank.mismatch.codes import stray_code
from tempocat.bank.mismatch.flipped_items import flipped_items
from tempocat.bank.mismatch.sample import Sample
from tempocat.bank.mismatch.whole_file import misread_file
from tempocat.bank.responses import Responses
from tempocat.errors import DataError


def refuse_mismatch(responses: Responses, items: Sequence[Item], name: str, lowest: int, keys: bool) -> None:
    """Raise `DataError` if the file called `name` seems to be coded otherwise than its bank expects.

    `items` are those of `responses.items`, and the file numbers its options from `lowest`. Without `keys`, single
    flipped items only draw a warning.
    """
    sample = Sample.of(responses, items)
    if sample is None:
        return
    as_read = sample.fit(sample.option)
    forecasts = sample.forecasts(as_read)
    fault = misread_file(sample, as_read, lowest)
    if not fault and (fault := flipped_items(sample, forecasts)) and not keys:
        logging.getLogger("tempocat").warning("%s: %s", name, fault)
        fault = None
    if fault := fault or stray_code(sample, forecasts, lowest):
        raise DataError(f"{name}: {fault}. If the file and the bank are both right, give --mismatch ignore")
