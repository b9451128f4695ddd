"""Speed and accuracy figures. Every library is held to one thread, here and in the processes started from here."""

import os

os.environ.update(
    dict.fromkeys(["OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"], "1")
)
