"""From a file or a data frame of any kind to a `Table`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from tempocat.errors import DataError
from tempocat.errors.paths import cause_of, check_not_a_store
from tempocat.tables.delimited import read_delimited
from tempocat.tables.forks import claim_polars
from tempocat.tables.header import column_names, tidied
from tempocat.tables.table import Table

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".pq")
"""Of the files that are both read and written."""
_BLOCK_CELLS = 2_000_000
_NOT_READ = {
    **dict.fromkeys((".sav", ".zsav", ".por"), "an SPSS file. In SPSS, export it as CSV, with values and not labels"),
    ".dta": "a Stata file. In Stata, save it with `export delimited, nolabel`",
    **dict.fromkeys((".sas7bdat", ".xpt"), "a SAS file. In SAS, save it as CSV with PROC EXPORT"),
    **dict.fromkeys((".rds", ".rda", ".rdata"), "an R file. In R, load it and save the table with write.csv"),
    ".mat": "a MATLAB file. In MATLAB, save the table as CSV with writetable",
    **dict.fromkeys((".zip", ".gz", ".bz2", ".xz", ".7z", ".zst"), "a compressed file. Unpack it first"),
    **dict.fromkeys((".numbers", ".xlsb"), "a workbook of another kind. Export it as .xlsx or CSV"),
    **dict.fromkeys((".pdf", ".doc", ".docx"), "a document. Copy its table to a spreadsheet, and save that as .xlsx"),
    **dict.fromkeys((".feather", ".arrow", ".pkl", ".npy", ".npz"), "a binary file. Save it as CSV or Parquet"),
}


class PandasFrame(Protocol):
    """What is used of a pandas data frame, which spares users without pandas from installing it."""

    @property
    def index(self) -> Any: ...

    def items(self) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | pl.DataFrame | PandasFrame | Mapping[str, Any] | Table


def read_table(
    source: Source, sheet: str | None = None, header: bool | None = None, indented: Sequence[str] = ()
) -> Table:
    """Read a CSV, TSV, Excel or Parquet file, a polars or pandas frame, or a dict of columns.

    `sheet` names a workbook's sheet; the default is the first that holds a table. With `header` False a file's
    columns are named 1, 2, 3, …, and with True its header is accepted even if it looks like data.
    Spaces around a cell are dropped, except that the columns with the `indented` names keep their indentation.
    Raises `DataError` if the source is no table.
    """
    blocks = list(read_blocks(source, sheet, header, indented=indented))
    frame = pl.concat([block.frame for block in blocks])
    return replace(blocks[-1], frame=frame, lines=np.concatenate([block.lines for block in blocks]))


def read_blocks(
    source: Source,
    sheet: str | None = None,
    header: bool | None = None,
    keep_empty: bool = False,
    indented: Sequence[str] = (),
) -> Iterator[Table]:
    """As `read_table`, in one or more blocks of rows, for sources too large to hold as text.

    Rows whose cells are all blank are left out, unless `keep_empty`.
    """
    claim_polars()
    if isinstance(source, Table):
        yield source
        return
    if isinstance(source, str | os.PathLike):
        blocks = _file_blocks(Path(source), sheet, header)
    else:
        blocks = _frame_blocks("the table", _as_polars(source).lazy())
    for block in (tidied(block, indented) for block in blocks):
        yield block if keep_empty else block.without_empty_rows()


def _file_blocks(path: Path, sheet: str | None, header: bool | None) -> Iterator[Table]:
    try:
        check_not_a_store(path)
        match path.suffix.lower():
            case ".xlsx" | ".xlsm" | ".xls" | ".ods":
                from tempocat.tables.workbook import read_sheet  # only workbooks pay for importing their reader

                yield read_sheet(path, sheet, header)
            case ".toml" | ".sqlite" | ".html" | ".json" as suffix:
                raise DataError(
                    f"{path}: a table belongs in this place, not a {suffix} file. Give CSV, xlsx or Parquet"
                )
            case suffix if suffix in _NOT_READ:
                raise DataError(f"cannot read {path}: it is {_NOT_READ[suffix]}")
            case ".parquet" | ".pq":
                with path.open("rb") as file:
                    yield from _frame_blocks(str(path), pl.scan_parquet(file))
            case _:
                yield from read_delimited(path, header)
    except OSError as error:
        raise DataError(f"cannot read {path}: {cause_of(error, path)}") from None
    except pl.exceptions.PolarsError as error:
        raise DataError(f"cannot read {path}: {str(error).splitlines()[0]}") from None


def _frame_blocks(name: str, frame: pl.LazyFrame) -> Iterator[Table]:
    columns = column_names(name, frame.collect_schema().names())
    if not columns:
        raise DataError(f"{name} is empty")
    size = max(_BLOCK_CELLS // len(columns), 1)
    for start in range(0, frame.select(pl.len()).collect().item() or 1, size):
        block = frame.slice(start, size).collect()
        block.columns = columns
        yield Table(name, block, np.arange(start + 1, start + 1 + block.height, dtype=np.int32))


def _as_polars(source: pl.DataFrame | PandasFrame | Mapping[str, Any]) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if not hasattr(source, "items"):
        raise DataError(f"a table is a path, a data frame or a dict of columns, not a {type(source).__name__}")
    columns = [(str(name), values) for name, values in source.items()]
    if not isinstance(source, Mapping):
        index = source.index
        if any(index.names) or not np.array_equal(index, np.arange(len(index))):
            labels = [(str(name or ""), index.get_level_values(level)) for level, name in enumerate(index.names)]
            columns = [label for label in labels if label[0] not in dict(columns)] + columns
    names = column_names("the table", [name for name, _ in columns])
    try:
        return pl.DataFrame([_as_series(name, values) for name, (_, values) in zip(names, columns, strict=True)])
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise DataError(f"the table's columns must be sequences of one length: {error}") from None


def _as_series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "isna"):  # polars needs pyarrow for pandas' own types, so they go through numpy
        plain = isinstance(values.dtype, np.dtype) and values.dtype.kind != "O"
        values = values.to_numpy() if plain else values.to_numpy(dtype=object, na_value=None)
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return pl.Series(name, values)
    return pl.Series(name, [None if value != value else value for value in values], strict=False)
