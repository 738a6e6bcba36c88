"""Reads Parquet in batches of a bounded size, however tightly it is packed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from histowarp.files.budget import MemoryBudget
from histowarp.files.tables.table import Table
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError

_BATCH_BYTES = 16 * 2**20
_BYTES_PER_VALUE = 16
_TIGHTLY_PACKED = 50
"""Measurements and names never shrink by this factor, once repeats are in a dictionary."""
_COPIES = 4
"""A page is unpacked, decoded, converted and written."""


def open_parquet(path: Path) -> Table:
    def read() -> Iterator[tuple[list[Any], Array]]:
        size, line = _BATCH_BYTES // _row_bytes(path) + 1, 1
        with _opened(path) as file:
            for batch in file.iter_batches(size, use_threads=False):
                yield batch.columns, line + np.arange(len(batch))
                line += len(batch)

    with _opened(path) as file:
        schema = file.schema_arrow
    return Table(path=path, header=schema.names, schema=schema, read=read)


def _row_bytes(path: Path) -> int:
    """Estimate the memory of a row, in the group of rows that needs the most."""
    with _opened(path) as file:
        groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
        texts = [
            c.path for c in file.schema if c.physical_type == "BYTE_ARRAY" and c.path == c.name
        ]
    most = _BYTES_PER_VALUE
    with _opened(path, read_dictionary=texts) as file:
        for number, group in enumerate(groups):
            if group.num_rows:
                mean = _unpacked_bytes(path, group) // group.num_rows
                most = max(most, mean + _longest_texts(file, number, texts))
    return most


def _unpacked_bytes(path: Path, group: Any) -> int:
    """Refuse a group whose pages, which are unpacked whole, may not fit in memory."""
    budget, total = MemoryBudget(f"a group of rows of {path}", "write it in smaller groups"), 0
    for chunk in map(group.column, range(group.num_columns)):
        listed = max(chunk.num_values - group.num_rows, 0)  # One cell may hold a long list.
        size = chunk.total_uncompressed_size + _BYTES_PER_VALUE * listed
        if size > _TIGHTLY_PACKED * chunk.total_compressed_size:
            budget.spend(_COPIES * size)
        total += size + _BYTES_PER_VALUE * group.num_rows
    return total


def _longest_texts(file: Any, group: int, names: list[str]) -> int:
    """Sum each text column's longest value, of which every row may get a copy.

    Reading one row loads the group's whole dictionary.
    """
    from pyarrow import compute

    first = next(file.iter_batches(1, [group], names, use_threads=False)) if names else ()
    coded = [
        cells.dictionary for cells in getattr(first, "columns", ()) if hasattr(cells, "indices")
    ]
    return sum(compute.max(compute.binary_length(texts)).as_py() or 0 for texts in coded)


@contextmanager
def _opened(path: Path, **options: Any) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20, **options) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged or truncated: {error}") from error
