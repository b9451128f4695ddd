"""The format number, and the field lists through which records are packed and parsed.

A record is stored as a msgpack array. To add a field, give it a default at the end of the record's type, and append
its name to the type's `Layout`. Records that were stored without it then get the default.
"""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import msgpack

from tempocat.errors import StoreError

RELEASES = ("0.1.0", "0.2.0", "0.3.0", "0.4.0")
"""The first release of each format, from 1 on. A format also tells an audit whose rules made a log, so a release that
changes a rule or a layout needs a new one, and a patch that changes neither does not."""
FORMAT = len(RELEASES)
"""What this release writes. It reads every earlier format too."""

Record = TypeVar("Record", bound=tuple[Any, ...])
_spare_packers: list[msgpack.Packer] = []  # making one takes longer than packing an event


def pack(value: object) -> bytes:
    """The msgpack bytes of a record or a plain value."""
    packed: bytes = msgpack.packb(value)
    return packed


def pack_small(value: object) -> bytes:
    """As `pack` but quicker, for what every answer writes. The room that the largest value took is never given back."""
    try:
        packer = _spare_packers.pop()
    except IndexError:
        packer = msgpack.Packer()
    packed: bytes = packer.pack(value)
    _spare_packers.append(packer)
    return packed


def check_format(found: int) -> None:
    """Raise `StoreError` if a record's format number is newer than this release's."""
    if found > FORMAT:
        raise StoreError(
            f"the store was written by a newer tempocat (format {found}, and this reads {FORMAT}): upgrade"
        )


def unknown(what: str) -> StoreError:
    """The error for something stored that this release has no name for. To skip it could change a score."""
    return StoreError(f"the store has {what} that this release does not know, written by a newer tempocat: upgrade")


class Layout(Generic[Record]):
    """The stored order of a named tuple's fields.

    It must be the type's own order, so that records are packed as they are. The check makes a change to the type
    fail on import, where it would otherwise change the format unnoticed. Renaming a field changes no stored byte.
    """

    def __init__(self, kind: type[Record], what: str, fields: Sequence[str]) -> None:
        named_tuple: Any = kind
        self.kind = kind
        self._what = what
        self._length = len(fields)
        self._shortest = len(fields) - len(named_tuple._field_defaults)
        if tuple(fields) != named_tuple._fields:
            raise TypeError(f"{kind.__name__} differs from its stored layout: append new fields to both")

    def parse(self, row: Sequence[Any]) -> Record:
        """The record, with defaults for the fields added since it was stored. Raises `StoreError` if it has more."""
        if len(row) == self._length:
            return tuple.__new__(self.kind, row)  # twice as fast as the constructor
        if len(row) > self._length:
            raise unknown(f"{self._what} with a field")
        if len(row) < self._shortest:
            raise StoreError(f"the store is damaged: {self._what} has {len(row)} of its {self._shortest} fields")
        return self.kind(*row)
