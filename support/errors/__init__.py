"""Every error that tempocat raises on purpose. Each names its cause, and nothing has changed when one is raised."""


class TempocatError(Exception):
    """The base of all the others."""


class ConfigError(TempocatError):
    """A config cannot be used. The message names the file and the key."""


class DataError(TempocatError):
    """A bank, a table or an argument cannot be used. The message names the file, the row and the value."""


class InvalidResponseError(DataError):
    """An answer or its time is impossible for the item."""


class UnknownItemError(TempocatError):
    """The bank has no such item."""


class UnknownSessionError(TempocatError):
    """The store has no such session."""


class ConflictError(TempocatError):
    """The request contradicts what is on record: another answer to the same item, or an item that was not served."""


class MismatchError(TempocatError):
    """The engine's own log does not replay to the items and scores that it records."""

    def __init__(self, message: str, mismatches: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.mismatches = mismatches
        """Every mismatch. The message has the first few."""


class ArchivedError(ConflictError):
    """The session is over, and has left the store for its archive."""


class StoreError(TempocatError):
    """The store cannot be used as it is set up."""


class StoreUnavailableError(StoreError):
    """The store did not answer. A write may or may not have landed, and making the same call again is safe."""


class LostWritesError(StoreUnavailableError):
    """The store has lost its latest writes. The manager has reloaded what it has, so make the same call again."""
