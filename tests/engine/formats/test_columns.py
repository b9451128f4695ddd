"""Stored records read as a table agree with msgpack's own reading of them."""

import msgpack
import numpy as np
import pytest

from tempocat.engine.formats.columns import RecordTable
from tempocat.engine.formats.event_tables import EventTable
from tempocat.engine.formats.events import pack_events
from tempocat.engine.formats.records import FORMAT
from tempocat.engine.session.events import AnswerRecorded, ItemServed, SessionStarted
from tempocat.errors import StoreError

NUMBERS = [sign * 2**bits + step for bits in (0, 5, 7, 8, 15, 16, 31, 32, 50) for sign in (1, -1) for step in (-1, 0)]
NUMBERS += [True, False, 0.1, -1e300]
OTHERS = [kind * length for kind in ("é", b"\xcb", [None], [[1.5, "x"]]) for length in (0, 15, 16, 32, 300, 70_000)]
OTHERS += [{}, {"a": [1]}, dict.fromkeys(range(20), "b")]
OPENING = SessionStarted(FORMAT, "ann", 1, 0, 0.0, 0.0, 1.0, 1.0, False, (), None)


def test_every_kind_of_value_is_read_or_passed_over():
    stored = [msgpack.packb([value, None, 7]) for value in NUMBERS + OTHERS]
    table = RecordTable.of([b"".join(stored[:5]), b"", b"".join(stored[5:])], fields=4, usual_size=10**6)
    expected = [[value, np.nan, 7, np.nan] for value in NUMBERS + [np.inf] * len(OTHERS)]
    np.testing.assert_array_equal(table.values, expected)
    assert table.owners.tolist() == [0] * 5 + [2] * (len(stored) - 5)
    assert table.records(np.array([3, -1])) == stored[3] + stored[-1]


def test_a_record_that_is_cut_short_spoils_no_other():
    record = msgpack.packb([1, 2.5, "text", [300, [4]]])
    for length in range(len(record)):
        table = RecordTable.of([record + record[:length], record], fields=2, usual_size=1)
        assert (table.values.tolist(), table.owners.tolist()) == ([[1, 2.5]] * 2, [0, 1])


def test_an_answer_of_an_earlier_format_gets_the_defaults_of_the_fields_that_it_lacks():
    events = EventTable({"s": pack_events([OPENING, ItemServed(3, 0, 0, 0.0, 1.0)]) + msgpack.packb([2, 9.0, 1, None])})
    found = [events.column(events.rows(AnswerRecorded), AnswerRecorded, name)[0] for name in AnswerRecorded._fields]
    np.testing.assert_array_equal(found, np.array(AnswerRecorded(9.0, 1, None), float))


@pytest.mark.parametrize("newer", [[99, 1], [2, *AnswerRecorded(9.0, 1, None), 0], [0, FORMAT + 1, *OPENING[1:]]])
def test_what_a_newer_release_wrote_is_refused(newer):
    with pytest.raises(StoreError, match="upgrade"):
        EventTable({"s": pack_events([OPENING]) + msgpack.packb(newer)})
