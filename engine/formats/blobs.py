"""The names under which a test's blobs are stored."""

CHECKPOINT = "ledger"
"""The statistics, as maintenance last saved them."""
ARCHIVE_CHECKPOINT = "floor"
"""The checkpoint before which the log may be archived or erased. A slow save cannot put an older one over it."""
ROLE = "role"
"""Marks a SQLite file as a backup or an archive, on which no test may run."""
