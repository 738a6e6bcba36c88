"""Chooses the types of a Parquet file's columns, so that numbers are numbers and labels survive."""

import json
import re
from typing import Any

import attrs
import pyarrow as pa
from pyarrow import compute

from histowarp.files.tables.table import Rows, column_name

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_DECIMAL = r"-?(0|[1-9]\d{0,14})(MARK\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|NaN|nan"
"""Programs write 1000 as 1e+03 or 1.0E3. A bare 1E3 is a well or a clone."""
_LABEL = re.compile(
    r"(^|_)(id|name|label|code|barcode|class|cluster|group|core|well|spot|roi|region|position|"
    r"sample|case|patient|block|slide|section|version)$"
)


def schema_for(first: Rows) -> Any:
    """Return the Arrow schema for a table whose `first` rows are about to be written."""
    before = first.table.schema
    if before is None:
        return pa.schema(zip(first.header, _types_of_text(first), strict=True))
    schema = pa.schema(zip(first.header, (cells.type for cells in first.columns), strict=True))
    metadata = dict(before.metadata or {})
    if pandas := before.pandas_metadata:
        # pandas would cast the new coordinates back to the type that it noted, such as Int64.
        retyped = {a.name for a, b in zip(before, schema, strict=False) if a.type != b.type}
        for column in pandas["columns"]:
            if column.get("field_name", column["name"]) in retyped:
                column.update(pandas_type="float64", numpy_type="float64", metadata=None)
        metadata[b"pandas"] = json.dumps(pandas).encode()
    return schema.with_metadata(metadata)


def _types_of_text(first: Rows) -> list[Any]:
    mark = "[.,]" if first.table.separator == ";" else r"\."
    columns = [_ColumnType(name, mark) for name in first.header]
    for rows in first.table.blocks():
        for number, cells in enumerate(rows.columns):
            if number not in first.changed:
                columns[number].read(cells)
    types = [own.type for own in columns[: len(first.table.header)]]
    types += [cells.type for cells in first.columns[len(types) :]]
    return [pa.float64() if n in first.changed else own for n, own in enumerate(types)]


@attrs.define
class _ColumnType:
    """Infers a text column's type from its cells, and tells measurements from labels like 1.10.

    A program pads all of a measurement's cells with zeros to one width, or none of them.
    """

    name: str
    mark: str
    _whole: bool = True
    _decimal: bool = True
    _padded: bool = False
    _widths: set[int] = attrs.Factory(set)

    def read(self, cells: Any) -> None:
        self._whole = self._whole and _all(cells, _WHOLE)
        if self._whole or not self._decimal:
            return
        self._decimal = _all(cells, _DECIMAL.replace("MARK", self.mark))
        decimals = compute.extract_regex(cells, rf"{self.mark}(?P<digits>\d+)$").drop_null()
        digits = decimals.field("digits")
        self._widths.update(compute.unique(compute.binary_length(digits)).to_pylist())
        zero = "0$" if self._is_label else r"\d0$"  # Python and Java write 3 as 3.0.
        self._padded |= bool(compute.any(compute.match_substring_regex(digits, zero)).as_py())

    @property
    def type(self) -> Any:
        if self._whole:
            return pa.int64()
        zeros_matter = self._padded and (self._is_label or len(self._widths) > 1)
        return pa.float64() if self._decimal and not zeros_matter else pa.string()

    @property
    def _is_label(self) -> bool:
        return bool(_LABEL.search(column_name(self.name)))


def _all(cells: Any, pattern: str) -> bool:
    return bool(compute.all(compute.match_substring_regex(cells, f"^({pattern})?$")).as_py())
