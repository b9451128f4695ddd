"""What keeps a run of the whole suite short: the order of its tests, and less work for the garbage collector."""

import gc

import pytest

COMPILES_EVERY_KERNEL = "tests/app/test_compile.py"
NEED_FEW_KERNELS = ("tests/stores/", "tests/support/", "tests/bank/files/")


def pytest_configure():
    """With numba's and the libraries' millions of objects, Python's own thresholds cost up to a tenth of the time."""
    gc.set_threshold(50_000, 10, 10)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Have one worker compile, while the second runs tests that mostly wait for servers.

    On an empty cache, each would otherwise compile the same kernels. xdist deals each worker an equal run of the list.
    """
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    if workers == 1:
        return
    meanwhile = [item for folder in NEED_FEW_KERNELS for item in items if item.nodeid.startswith(folder)]
    others = [item for item in items if not item.nodeid.startswith(NEED_FEW_KERNELS)]
    others.sort(key=lambda item: not item.nodeid.startswith(COMPILES_EVERY_KERNEL))
    second = len(items) // workers
    items[:] = others[:second] + meanwhile + others[second:]


def pytest_collection_finish():
    gc.freeze()
