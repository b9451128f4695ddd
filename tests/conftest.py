import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tempocat.forking import Layer, _guards

pytest_plugins = ["scheduling", "store_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference values beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return SHARED


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process. The result has `returncode`, `stdout` and `stderr`."""
    from tempocat.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tempocat", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code or 0
        return subprocess.CompletedProcess(
            arguments, *((1, out, err + code) if isinstance(code, str) else (code, out, err))
        )

    return run


@pytest.fixture(scope="module", autouse=True)
def _no_maintenance_outlives_its_module():
    """A manager that was left open would wait for its stopped Redis, and so would every later fork."""
    yield
    for owner in list(_guards[Layer.MANAGER]):
        if type(owner).__name__ == "BackgroundWorker":
            owner.stop()
