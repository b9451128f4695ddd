"""The `tempocat` command with no fast path for responses, so that `benchmarks.service` can show what that saves."""

from unittest.mock import patch

from tempocat.cli import main

if __name__ == "__main__":
    with patch("tempocat.service.server.worker.FastPath", lambda app, *_: app):
        main()
