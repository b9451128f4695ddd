"""Loading a kernel's machine code from the disk cache, without the parts of numba that only compiling needs."""

from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba's own first imports all that it can compile, with scipy's BLAS. Machine code needs only the runtime."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            if loaded := self._load_overload(sig, target_context):
                loaded.library._shared_module = None  # its LLVM code, which no other kernel will be linked with
            return loaded
        return None
