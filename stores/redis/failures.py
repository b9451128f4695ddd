"""Telling the errors of Redis that will pass from those that will not."""

import re

import redis
from redis import exceptions
from redis.connection import DefaultParser

from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.stores.redis.address import Address

REDIRECTED = (exceptions.AskError, exceptions.TryAgainError, exceptions.ReadOnlyError)
"""The command did not run, and may on another server or in a moment. To redis-py, MOVED is a kind of ASK."""

_LASTING = (exceptions.AuthenticationError, exceptions.InvalidResponse)
_PASSING = (
    *REDIRECTED,
    redis.ConnectionError,
    redis.TimeoutError,
    exceptions.ClusterDownError,
    redis.OutOfMemoryError,
    OSError,
)
_PASSING_REPLIES = ("BUSY", "MISCONF", "NOREPLICAS")
_WRAPPED = re.compile(r"Error running script \(call to \w+\): (?:@user_script: ?\d+: ?)+-?(.*)", re.DOTALL)


class RefusedCommandError(StoreError):
    """Redis will not take a command, however often it is asked."""


class UnconfirmedError(redis.ConnectionError):
    """A command ran, but a failover could still take back what it wrote or read."""


def unwrapped(error: redis.ResponseError) -> Exception:
    """The error as Redis 7 gives it. Redis 6.2 buries that of a command in a script in a generic one."""
    found = _WRAPPED.match(str(error))
    inner: Exception = DefaultParser.parse_error(found[1]) if found else error  # type: ignore[no-untyped-call]
    return inner


def translated(error: Exception, address: Address) -> StoreError:
    cause = address.redact(str(error))
    if isinstance(error, exceptions.AskError):
        cause = f"slot {error.slot_id} is moving, or has moved, to {error.host}:{error.port}"
    if not isinstance(error, _LASTING) and (isinstance(error, _PASSING) or cause.startswith(_PASSING_REPLIES)):
        return StoreUnavailableError(f"The store {address} is unavailable: {cause}")
    return RefusedCommandError(f"Cannot use {address} as a store: {cause}")
