"""Machine code from the cache never outlives the source that it was made from."""

import os
import subprocess
import sys

CALLER = """
from callee import doubled
from codes import CODE
from tempocat.compiled import kernel

@kernel
def answer():
    return doubled(CODE)

print(answer())
"""
CALLEE = "from tempocat.compiled import kernel\n@kernel\ndef doubled(x): return {} * x"


def test_an_edit_to_an_imported_constant_or_kernel_takes_effect(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)

    def answer(code, factor):
        (tmp_path / "codes.py").write_text(f"CODE = {code}")
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return int(subprocess.check_output([sys.executable, "-B", tmp_path / "caller.py"], env=environment))

    assert [answer(1, 2), answer(5, 2), answer(5, 3)] == [2, 10, 15]


def test_a_read_only_cache_is_used(tmp_path):
    """Root can write anywhere, so the second run is told that it cannot."""
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "codes.py").write_text("CODE = 4")
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    (temporary := tmp_path / "temporary").mkdir()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "TMPDIR": str(temporary)}
    first, second = (
        subprocess.run([sys.executable, "-Bc", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
        for code in (
            "import caller",
            "import os; os.access = lambda *_: False; import caller; print(caller.answer.stats.cache_path)",
        )
    )
    assert "Compiling" in first.stderr and second.stderr == ""
    assert second.stdout.startswith(f"8\n{temporary}") and not list(temporary.iterdir())


def test_a_named_tuple_may_move_to_another_module(tmp_path):
    """The kernel's own source stays as it is, and its cached signature names the class in its old home."""
    kernel = "from rules import Rules, RULES\nfrom tempocat.compiled import kernel\n"
    (tmp_path / "caller.py").write_text(kernel + "print(kernel(lambda rules: rules.limits.most)(RULES))")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for home in ("first", "second"):
        (tmp_path / f"{home}.py").write_text("from typing import *\nclass Limits(NamedTuple):\n most: int")
        rules = "class Rules(NamedTuple):\n limits: Limits\nRULES = Rules(Limits(7))"
        (tmp_path / "rules.py").write_text(f"from {home} import *\n{rules}")
        assert subprocess.check_output([sys.executable, "-B", tmp_path / "caller.py"], env=environment) == b"7\n"
        (tmp_path / f"{home}.py").unlink()


ALLOCATING = """
import sys
import numpy as np
from tempocat.compiled import compiled

@compiled
def roots(count):
    if count < 0:
        raise ValueError("refused")
    return np.sqrt(np.arange(count))

try:
    roots(-1)
except ValueError as error:
    print(error, roots(5)[-1], "numba.np.arraymath" in sys.modules)
"""


def test_cached_code_runs_without_loading_the_compiler(tmp_path):
    (script := tmp_path / "allocating.py").write_text(ALLOCATING)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (subprocess.check_output([sys.executable, script], env=environment, text=True) for _ in range(2))
    assert (first, second) == ("refused 2.0 True\n", "refused 2.0 False\n")


def test_kernels_are_compiled_even_if_the_host_has_turned_numba_off(tmp_path):
    lowest = "kernel(lambda rows: min(rows[0].item, 5))(np.ones(1, [('item', int)]))"
    (tmp_path / "job.py").write_text(
        f"import numba, numpy as np\nfrom tempocat.compiled import kernel\nprint({lowest}, numba.config.DISABLE_JIT)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "1"}
    assert subprocess.check_output([sys.executable, "-B", tmp_path / "job.py"], env=environment) == b"1 1\n"
