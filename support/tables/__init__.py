"""Reading and writing tables: the one place where files become data frames and back.

The names load on first use, so that importing `tables.names` or `tables.forks` does not import polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tempocat.tables.reading import SUFFIXES, Source, read_blocks, read_table
    from tempocat.tables.table import Table
    from tempocat.tables.writing import write_blocks, write_table

__all__ = ["SUFFIXES", "Source", "Table", "read_blocks", "read_table", "write_blocks", "write_table"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'writing' if name.startswith('write') else 'reading'}"), name)
