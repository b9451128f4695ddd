"""Many stored records at once, as a table of numbers, without making an object of each.

A record is a msgpack array. Its numbers and flags go into a row of the table, and whatever else it holds can be read
from its bytes by whoever needs it.
"""

from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tempocat.compiled import Floats, Ints, inline_kernel, kernel

_Bytes = NDArray[np.uint8]
_NIL, _FALSE, _TRUE, _FLOAT32, _FLOAT64, _UINT8, _INT8, _INT64 = 0xC0, 0xC2, 0xC3, 0xCA, 0xCB, 0xCC, 0xD0, 0xD3


def _shapes() -> Ints:
    """For each first byte of a msgpack value, a row of four.

    They are the width of the number that follows it, the length that the first byte itself gives, and how many more
    bytes and values each unit of a length stands for. The number is the length, if either of those two is not 0.
    """
    shapes = np.zeros((256, 4), np.int64)
    for first, count, unit in ((0x80, 16, (0, 2)), (0x90, 16, (0, 1)), (0xA0, 32, (1, 0))):  # maps, arrays and text
        shapes[first : first + count] = [(0, length, *unit) for length in range(count)]
    shapes[[0xC4, 0xC5, 0xC6]] = shapes[[0xD9, 0xDA, 0xDB]] = [(width, 0, 1, 0) for width in (1, 2, 4)]
    shapes[[0xDC, 0xDD, 0xDE, 0xDF]] = [(width, 0, 0, values) for values in (1, 2) for width in (2, 4)]
    shapes[_FLOAT32 : _INT64 + 1, 0] = 4, 8, 1, 2, 4, 8, 1, 2, 4, 8
    return shapes


_SHAPES = _shapes()


class RecordTable(NamedTuple):
    """A row for each record of some stored strings of bytes. A record that is cut short has none."""

    data: bytes
    """The strings, one after another."""
    values: Floats
    """(records, fields): NaN for None and for a field that the record lacks, and infinite for text or a list."""
    places: Ints
    """(records, 4): the string that it is in, its number of fields, and where in `data` it begins and ends."""

    @classmethod
    def of(cls, stored: Sequence[bytes], fields: int, usual_size: int) -> Self:
        """The first so many `fields` of each record. `usual_size` is a low guess at a record's bytes."""
        data = b"".join(stored)
        ends = np.cumsum(np.fromiter(map(len, stored), np.int64, len(stored)))
        count = len(data) // usual_size
        while True:
            values, places = np.empty((count, fields)), np.empty((count, 4), np.int64)
            count = _read_records(np.frombuffer(data, np.uint8), ends, values, places)
            if count <= len(values):
                return cls(data, values[:count], places[:count])

    @property
    def owners(self) -> Ints:
        return self.places[:, 0]

    @property
    def lengths(self) -> Ints:
        return self.places[:, 1]

    def records(self, rows: Ints) -> bytes:
        """The records of these rows, one after another."""
        return b"".join([self.data[start:end] for start, end in self.places[rows, 2:].tolist()])


@kernel
def _read_records(data: _Bytes, ends: Ints, values: Floats, places: Ints) -> int:
    """Fill as many rows as there is room for, and return the number of records."""
    count = at = 0
    for owner in range(len(ends)):
        while at < ends[owner]:
            start = at
            at, _, fields = _read_value(data, at, ends[owner])
            field = inner = 0  # `inner` counts the values that remain of a field that is a list
            while (field < fields or inner) and at < ends[owner]:
                at, value, more = _read_value(data, at, ends[owner])
                if inner:
                    inner -= 1
                else:
                    if count < len(values) and field < values.shape[1]:
                        values[count, field] = value
                    field += 1
                inner += more
            if field < fields or inner or at > ends[owner]:
                break
            if count < len(values):
                for lacking in range(fields, values.shape[1]):
                    values[count, lacking] = nan
                places[count, 0] = owner
                places[count, 1] = fields
                places[count, 2] = start
                places[count, 3] = at
            count += 1
        at = ends[owner]
    return count


@inline_kernel
def _read_value(data: _Bytes, at: int, end: int) -> tuple[int, float, int]:
    """Where the next value begins, this one as a number, and how many of the values that follow belong to it."""
    first = int(data[at])
    if first < 0x80 or first >= 0xE0:
        return at + 1, float(first - 256 * (first >= 0xE0)), 0
    width = _SHAPES[first, 0]
    after = at + 1 + width
    if after > end:
        return after, nan, 0
    bits = _SHAPES[first, 1]
    for place in range(at + 1, after):
        bits = bits << 8 | np.int64(data[place])
    if first == _FLOAT64:
        return after, float(np.int64(bits).view(np.float64)), 0
    if first == _NIL:
        return after, nan, 0
    if _FALSE <= first <= _TRUE:
        return after, float(first - _FALSE), 0
    if _UINT8 <= first <= _INT64:
        spare = (64 - 8 * width) * (first >= _INT8)  # shifting there and back spreads the sign
        return after, float(bits << spare >> spare), 0
    return after + bits * _SHAPES[first, 2], inf, bits * _SHAPES[first, 3]
