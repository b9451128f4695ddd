"""Tables go to standard output in UTF-8, whatever the locale."""

import sys


def print_utf8(text: str) -> None:
    """Write to standard output as UTF-8, or as text where it takes no bytes, as in a notebook."""
    if not hasattr(sys.stdout, "buffer"):
        sys.stdout.write(text)
        return
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
