"""Opens a table by its content: text, a workbook or Parquet."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.files.tables.delimited import find_in_text
from histowarp.files.tables.table import Table
from histowarp.files.text import open_text, unpacked_head
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError

_WORKBOOK_HEADS = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_MAX_WORKBOOK_BYTES = 64 * 2**20
_PARQUET_CELLS = 1_000_000


def find_table(
    path: Path, is_first: Callable[[list[str]], bool], *, has_header: bool = True
) -> Table | None:
    """Open the table that starts at the first row whose cells `is_first` accepts, if any does.

    That row is the header, unless the table has none.
    """
    head = unpacked_head(path)
    if head.startswith(b"PAR1"):
        whole = _parquet(path)
        return whole if has_header and is_first(whole.header) else None
    find = partial(find_in_text, path, is_first=is_first, has_header=has_header)
    if not head.startswith(_WORKBOOK_HEADS):
        return find(partial(open_text, path))
    sheets = _sheets(path)
    found = {name: table for name, text in sheets if (table := find(partial(io.StringIO, text)))}
    if len(found) > 1:
        raise InputError(
            f"{path} has such a table on several sheets ({', '.join(found)}): keep one"
        )
    return next((attrs.evolve(table, separator="") for table in found.values()), None)


def _sheets(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the name of each sheet that is not blank, and its cells as CSV."""
    from python_calamine import CalamineError, CalamineWorkbook

    if path.stat().st_size > _MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{path} is past the limit of {_MAX_WORKBOOK_BYTES >> 20} MB for a workbook: "
            "save it as CSV"
        )
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for name in book.sheet_names:
                text = io.StringIO()
                csv.writer(text, lineterminator="\n").writerows(
                    [int(c) if isinstance(c, float) and c.is_integer() else c for c in row]
                    for row in book.get_sheet_by_name(name, load_merged_cells=False).iter_rows()
                )
                if text.getvalue().strip():
                    yield name, text.getvalue()
    except CalamineError as error:
        raise InputError(f"{path} is an archive, but no workbook that opens: {error}") from error


def _parquet(path: Path) -> Table:
    def read() -> Iterator[tuple[list[Any], Array]]:
        with _open_parquet(path) as file:
            line = 1
            for batch in file.iter_batches(_PARQUET_CELLS // len(schema) + 1, use_threads=False):
                yield batch.columns, line + np.arange(len(batch))
                line += len(batch)

    with _open_parquet(path) as file:
        schema = file.schema_arrow
    return Table(path=path, header=schema.names, schema=schema, read=read)


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged or truncated: {error}") from error
