"""The names of a test's blobs, and the layout of the small ones."""

from collections.abc import Mapping, Sequence
from hashlib import sha256

import msgpack

from tempocat.engine.formats.records import pack, unknown

CHECKPOINT = "ledger"
"""The statistics, as maintenance last saved them."""
ARCHIVE_CHECKPOINT = "floor"
"""The checkpoint before which the log may be archived or erased. A slow save cannot put an older one over it."""
NORMS = "norms"
"""The items' response times, as maintenance last shared them."""
NORMS_SESSIONS = "norms-stamp"
"""How many sessions those norms hold, so that a worker reads them only when they have grown."""
UPTIME = "uptime"
"""The workers' last heartbeat, and the outages."""
SPELLINGS = "spellings"
"""Which sessions of format 1 lie under another spelling of their person's id."""
ARCHIVE_PATH = "archive"
"""Where the test's archive is."""
ARCHIVE_IN_USE = "archive-in-use"
"""The path of the archive that an operation last began to write to."""
BACKUP_DIGESTS = "digests"
"""In a backup: the digest of its contents, followed by that of any archive."""
SANDBOX = "rehearsal"
"""How many commits the store had when its last sandbox ended."""
ROLE = "role"
"""Marks a SQLite file as one of these two, on which no test may run."""
BACKUP_ROLE = b"backup"
ARCHIVE_ROLE = b"archive"


def token_blob(role: str) -> str:
    """The blob with the digest of the service's token for a role."""
    return f"token-{role}"


def link_key_blob(token_digest: bytes) -> str:
    """The blob with the public key that checks the links made with a delivery token."""
    return f"link-key-{sha256(token_digest).hexdigest()[:16]}"


def used_link_blob(token: str) -> str:
    """The blob which records that an examinee's link has had a session."""
    return f"used-{sha256(token.rstrip('=').encode()).hexdigest()[:24]}"


def pack_count(count: int) -> bytes:
    return b"%d" % count


def parse_count(stored: bytes | None) -> int:
    return int(stored or 0)


def pack_uptime(heartbeat: float, outages: Sequence[tuple[float, float]]) -> bytes:
    """The last heartbeat, and each outage's start and end, in Unix seconds."""
    return pack((heartbeat, outages))


def parse_uptime(stored: bytes | None) -> tuple[float, list[tuple[float, float]]]:
    heartbeat, outages, *later = msgpack.unpackb(stored, use_list=False) if stored else (0.0, ())
    if later:
        raise unknown("a heartbeat with a field")
    return heartbeat, list(outages)


def pack_spellings(spellings: Mapping[str, Sequence[str]]) -> bytes:
    """By the hash of a person's id, the hashes of its other spellings that sessions are stored under."""
    return pack(spellings)


def parse_spellings(stored: bytes | None) -> dict[str, list[str]]:
    return dict(msgpack.unpackb(stored)) if stored else {}
