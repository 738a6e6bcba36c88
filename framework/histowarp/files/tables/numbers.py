"""Turns a table's cells into numbers and back, with either decimal mark."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from pyarrow import compute

from histowarp.values.arrays import Array
from histowarp.values.errors import InputError

_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_NO_NUMBER = r"(?i)^(|nan|na|null|infinity)$"


class _Rows(Protocol):
    @property
    def table(self) -> Any: ...
    @property
    def columns(self) -> list[Any]: ...
    @property
    def lines(self) -> Array: ...


def numbers_in(rows: _Rows, columns: Sequence[int]) -> Array:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        numbers = np.column_stack([_floats(rows.columns[column]) for column in columns])
        if np.isfinite(numbers).all():
            return numbers
    decimal_mark(rows, columns)
    cells = [compute.replace_substring(_tidied(rows, column), ",", ".") for column in columns]
    numbers = np.column_stack(
        [_floats(compute.if_else(_match(own, _NUMBER), own, "nan")) for own in cells]
    )
    unset = np.all([_match(own, _NO_NUMBER) for own in cells], axis=0)
    for row, place in np.argwhere(~np.isfinite(numbers) & ~unset[:, None])[:1].tolist():
        cell = _tidied(rows, columns[place])[row].as_py()
        found = f"{cell!r} is not a plain number" if cell else "a number is missing"
        raise InputError(
            f"{rows.table.path}, line {rows.lines[row]}, column {columns[place] + 1}: {found}"
        )
    return numbers


def decimal_mark(rows: _Rows, columns: Sequence[int]) -> str:
    """Tell "." from "," by all the numbers in some columns, or say why that is ambiguous."""
    if not any(holds_any(rows.columns[column], ",") for column in columns):
        whole = not any(holds_any(rows.columns[column], ".") for column in columns)
        others = (cells for cells in rows.columns if whole and rows.table.separator == ";")
        return "," if any(_match(cells, r"^-?\d+,\d+$").any() for cells in others) else "."
    cells = pa.concat_arrays([_tidied(rows, column) for column in columns])
    numbers = _match(cells, _NUMBER)
    if not (commas := numbers & _match(cells, ",")).any():
        return "."
    grouped = rows.table.separator != ";" and _match(cells, _THOUSANDS)[commas].all()
    if grouped or (numbers & _match(cells, r"\.")).any():
        first = int(commas.argmax())
        raise InputError(
            f"{rows.table.path}, line {rows.lines[first % len(rows.lines)]}: the comma in "
            f"{cells[first]} could mark thousands or decimals; save the numbers with one decimal "
            "mark and no thousands separator"
        )
    return ","


def as_cells(values: Array, kind: Any, mark: str, missing: str) -> Any:
    """Return numbers for a column that held cells of this Arrow type."""
    numbers = pa.array(values, mask=~np.isfinite(values))
    if kind != pa.string():
        return numbers.cast(kind) if kind == pa.float32() else numbers
    text = numbers.cast(kind).fill_null(missing)
    return text if mark == "." else compute.replace_substring(text, ".", mark)


def holds_any(cells: Any, characters: str) -> bool:
    """Search a column's bytes as one text, which is many times quicker than cell by cell."""
    data = cells.buffers()[-1] if cells.type == pa.string() else None
    text = data.to_pybytes() if data else b""
    return any(character in text for character in characters.encode())


def _tidied(rows: _Rows, column: int) -> Any:
    try:
        text = rows.columns[column].cast(pa.string()).fill_null("")
    except pa.ArrowException as error:
        raise InputError(f"{rows.table.path}: column {column + 1} holds no numbers") from error
    return compute.replace_substring(compute.utf8_trim_whitespace(text), "−", "-")


def _floats(cells: Any) -> Array:
    return np.asarray(cells.cast(pa.float64()))


def _match(cells: Any, pattern: str) -> Array:
    return np.asarray(compute.match_substring_regex(cells, pattern))
