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
