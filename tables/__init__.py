"""Reading and writing tables: the one place where files become data frames and back."""

from tempocat.tables.reading import SUFFIXES, Source, read_blocks, read_table
from tempocat.tables.table import Table
from tempocat.tables.writing import write_blocks, write_table

__all__ = ["SUFFIXES", "Source", "Table", "read_blocks", "read_table", "write_blocks", "write_table"]
