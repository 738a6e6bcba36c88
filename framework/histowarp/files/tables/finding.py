"""Opens a table by its content: text, a workbook or Parquet."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import attrs

from histowarp.files.tables.delimited import find_in_text
from histowarp.files.tables.parquet import open_parquet
from histowarp.files.tables.table import Table
from histowarp.files.tables.workbooks import sheets_of
from histowarp.files.tables.writing import TABLE_ENDINGS
from histowarp.files.text import open_text, unpacked_head
from histowarp.values.errors import InputError

_ENDINGS = *TABLE_ENDINGS, ".xlsx", ".xlsm", ".xls", ".ods"
_WORKBOOK_HEADS = b"PK\3\4", b"\xd0\xcf\x11\xe0"


def is_named_as_table(path: Path) -> bool:
    return path.name.lower().endswith(_ENDINGS) and path.is_file()


def find_table(
    path: Path, is_first: Callable[[list[str]], bool], *, has_header: bool = True
) -> Table | None:
    """Open the table that starts at the first row whose cells `is_first` accepts, if any does.

    That row is the header, unless the table has none.
    """
    head = unpacked_head(path)
    if head.startswith(b"PAR1"):
        whole = open_parquet(path)
        return whole if has_header and is_first(whole.header) else None
    find = partial(find_in_text, path, is_first=is_first, has_header=has_header)
    if not head.startswith(_WORKBOOK_HEADS):
        return find(partial(open_text, path))
    sheets = sheets_of(path)
    found = {name: table for name, text in sheets if (table := find(partial(io.StringIO, text)))}
    if len(found) > 1:
        raise InputError(
            f"{path} has such a table on several sheets ({', '.join(found)}): keep one"
        )
    return next((attrs.evolve(table, separator="") for table in found.values()), None)
