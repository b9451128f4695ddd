"""Tables go to standard output in UTF-8, whatever the locale."""

import sys


def print_utf8(text: str) -> None:
    """A notebook's output takes text, and has no encoding of its own."""
    if not hasattr(sys.stdout, "buffer"):
        sys.stdout.write(text)
        return
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
