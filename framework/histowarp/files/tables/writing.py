"""Writes tables in the format that their name gives, so that no spreadsheet runs a cell."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from histowarp.files.tables.table import Rows, Table
from histowarp.files.text import new_text
from histowarp.values.errors import InputError

TABLE_ENDINGS = (
    *(text + packed for text in (".csv", ".tsv", ".txt") for packed in ("", ".gz")),
    ".parquet",
)
"""The endings of the names that `new_table` writes."""

_CALL, _LINK, _SUM = r'\w\(|\w\s+\(\s*"', r"!\S|\\\\|://", r"[-+*/^&]\s*\d"
_FORMULA = rf"(?s)^\s*(?:=.|[-+@](?:.*(?:{_CALL}|{_LINK})|[\d.\s]+{_SUM}))"
"""A spreadsheet shows `+/-` or `-ve` as text or as an error, but never runs them."""


@contextmanager
def new_table(path: Path) -> Iterator[Callable[[Rows], None]]:
    """Yield a function that appends rows to a text table or a Parquet file."""
    with ExitStack() as opened:
        append: Callable[[Rows], None] | None = None

        def add(rows: Rows) -> None:
            nonlocal append
            start = _start_parquet if path.suffix.lower() == ".parquet" else _start_text
            append = append or start(path, rows, opened)
            append(rows)

        yield add


def write_table(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write one row a record, with every key as a column."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.6g}" if math.isfinite(value) else ""
        return "" if value is None else str(value)

    columns = list(dict.fromkeys(key for record in records for key in record))
    with new_text(path) as file:
        write_rows(file, [columns, *([cell(row.get(k)) for k in columns] for row in records)], ",")


def write_rows(file: TextIO, rows: Iterable[Sequence[str]], separator: str) -> None:
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows(
        ["'" * bool(re.match(_FORMULA, cell)) + cell for cell in row] for row in rows if row
    )


def _start_text(path: Path, first: Rows, opened: ExitStack) -> Callable[[Rows], None]:
    separator = _separator(path, first.table)
    file = opened.enter_context(new_text(path))
    write_rows(file, [*first.table.title, first.header], separator)
    file.flush()
    return partial(_append_text, file, separator)


def _separator(path: Path, table: Table) -> str:
    ending, before = (Path(p.name.lower().removesuffix(".gz")).suffix for p in (path, table.path))
    if table.separator and (ending == before or (ending == ".csv" and table.separator == ";")):
        return table.separator
    if ending not in TABLE_ENDINGS:
        raise InputError(f"cannot write {path.name}: name it .csv, .tsv or .parquet")
    return "," if ending == ".csv" else "\t"


def _append_text(file: TextIO, separator: str, rows: Rows) -> None:
    from pyarrow import compute

    join = compute.binary_join_element_wise
    # BigWarp quotes every cell of its table, which has no header.
    quoted = not rows.header and "true" in {cell.lower() for cell in rows.text(1)[:100]}
    columns = (_text_cells(rows, n, separator, quoted) for n in range(len(rows.columns)))
    lines, gaps = join(*columns, separator), separator * (len(rows.columns) - 1)
    # In quotes, a row without a place is not taken for an empty line or a remark when it is read.
    kept = compute.if_else(compute.equal(lines, gaps), '""'.join(["", *gaps, ""]), lines)
    if compute.any(compute.starts_with(kept, "#")).as_py():
        remark = f"^(#[^{separator}]*)([{separator}]+)$"
        kept = compute.replace_substring_regex(kept, remark, r'"\1"\2')
    ended = join(kept, "", "\n")
    file.buffer.write(ended.buffers()[2][: compute.sum(compute.binary_length(ended)).as_py()])


def _text_cells(rows: Rows, column: int, separator: str, quoted: bool) -> Any:
    import pyarrow as pa
    from pyarrow import compute

    from histowarp.files.tables.numbers import holds_any

    join, match = compute.binary_join_element_wise, compute.match_substring_regex
    try:
        cells = rows.columns[column].cast(pa.string()).fill_null("")
    except pa.ArrowException as error:
        name = rows.header[column]
        raise InputError(f"a text table cannot hold the column {name!r}: write .parquet") from error
    if holds_any(cells, "=+-@") and compute.any(risky := match(cells, _FORMULA)).as_py():
        cells = compute.if_else(risky, join("'", cells, ""), cells)
    if not (quoted or holds_any(cells, f'{separator}"\n\r')):
        return cells
    in_quotes = join('"', compute.replace_substring(cells, '"', '""'), '"', "")
    return compute.if_else(quoted or match(cells, f'[{separator}"\n\r]'), in_quotes, cells)


def _start_parquet(path: Path, first: Rows, opened: ExitStack) -> Callable[[Rows], None]:
    import pyarrow as pa
    from pyarrow import compute, parquet

    from histowarp.files.tables.schemas import schema_for

    if not first.table.header:
        raise InputError(f"{first.table.path} has no header, which Parquet needs: write .csv")
    schema = schema_for(first)
    writer = opened.enter_context(parquet.ParquetWriter(path, schema))

    def typed(cells: Any, kind: Any) -> Any:
        if cells.type == kind:
            return cells
        numbers = compute.replace_substring(cells, ",", ".")
        return compute.if_else(compute.equal(cells, ""), None, numbers).cast(kind)

    return lambda rows: writer.write(
        pa.record_batch([*map(typed, rows.columns, schema.types)], schema)
    )
