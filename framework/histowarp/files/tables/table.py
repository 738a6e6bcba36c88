"""A table's header, and its rows in blocks."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.files.budget import MemoryBudget
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.progress import log

_DECIMALS = 6
_BYTES_PER_ROW = 500
"""What a row takes beside its cells, once its labels and points are read."""
_SUMMARY_START = re.compile(r"((grand )?totals?|sum|mean|average|summe|gesamt|somme|suma):?")
_SUMMARY_REST = re.compile(r"(median|sd|sem|std|st\.? ?dev|min(imum)?|max(imum)?|count|n):?")
"""These may also name a point, as the gene MAX does, so none of them starts a summary."""
_LABEL_COLUMNS, _SUMMARY_ROWS = 3, 12


def column_name(cell: str) -> str:
    """`Fixed Pixel-Size` is `fixed_pixel_size`."""
    return re.sub(r"[\s_-]+", "_", cell.strip().casefold())


@attrs.frozen(kw_only=True, eq=False)
class Table:
    """A text table, a workbook's sheet or a Parquet file. Get one from `find_table`.

    `title` has the rows above the `header`, which is empty if the table has none. `separator` is
    that of a text table, and `schema` the Arrow schema of a Parquet file.
    """

    path: Path
    header: list[str]
    title: list[list[str]] = attrs.Factory(list)
    separator: str = ""
    schema: Any = None
    _read: Callable[[], Iterator[tuple[list[Any], Array]]]

    @property
    def names(self) -> list[str]:
        """The header in lower case, with `_` for spaces and hyphens."""
        return [column_name(cell) for cell in self.header]

    def index(self, name: str) -> int:
        """Return the number of the one column that is called this, in any spelling."""
        if self.header.count(name) == 1 and name != column_name(name):
            return self.header.index(name)
        if self.names.count(column_name(name)) > 1:
            raise InputError(f"{self.path} has more than one column called {name!r}")
        return self.names.index(column_name(name))

    def blocks(self, together: Sequence[int] = (), *, summary: bool = True) -> Iterator["Rows"]:
        """Read the rows, a few megabytes at a time. Empty rows and remarks are left out.

        Successive rows that agree in the columns `together` stay in one block. Without `summary`,
        a spreadsheet's closing rows, such as Total or Mean, are left out too.
        """
        found: Iterator[Rows]
        found = (Rows(self, self.header, *block) for block in self._read() if len(block[1]))
        if not summary and self.schema is None:
            found = _without_summary(found)
        return _kept_together(found, together) if together else found


@attrs.frozen(eq=False)
class Rows:
    """Some rows of a `table`: an Arrow array for each column, and each row's line in the file.

    The cells of a text table are all text. `changed` numbers the columns that got new numbers.
    """

    table: Table
    header: list[str]
    columns: list[Any]
    lines: Array
    changed: tuple[int, ...] = ()

    def text(self, column: int) -> list[str]:
        """Return a column's cells, without the spaces around them."""
        return [cell.strip() for cell in self.columns[column].cast("str").fill_null("").to_pylist()]

    def numbers(self, columns: Sequence[int]) -> Array:
        """Return (rows, columns) of floats, with NaN for a row that has no number in any."""
        from histowarp.files.tables.numbers import numbers_in

        return numbers_in(self, columns)

    def with_numbers(
        self, columns: Sequence[int], values: Array, more: Mapping[str, Array], missing: str = ""
    ) -> "Rows":
        """Return a copy with (rows, columns) `values` there, and `more` columns (rows,) by name.

        What is not finite becomes empty or, in a text table, `missing`. A further column may also
        hold whole numbers, which may be masked, or text.
        """
        import pyarrow as pa

        from histowarp.files.tables.numbers import as_cells, decimal_mark

        names = list(self.table.names)
        for name in more:  # The user's own column of that name stays.
            names.append(next(n for n in (name + "_new" * k for k in count()) if n not in names))
        header = self.header + names[len(self.header) :]
        cells = self.columns + [self.columns[columns[0]]] * (len(header) - len(self.header))
        mark, places = decimal_mark(self, columns), [*columns, *range(len(self.header), len(names))]
        changed = []
        for place, new in zip(places, [*values.T, *more.values()], strict=True):
            if new.dtype.kind == "f":
                cells[place] = as_cells(np.round(new, _DECIMALS), cells[place].type, mark, missing)
                changed.append(place)
            else:
                cells[place] = pa.array(new, pa.string() if new.dtype == object else pa.int64())
        return attrs.evolve(self, header=header, columns=cells, changed=tuple(changed))


def _without_summary(blocks: Iterator[Rows]) -> Iterator[Rows]:
    held: Rows | None = None
    for block in blocks:
        if held is None or len(block.lines) > _SUMMARY_ROWS:
            yield from [held] if held else []
            held = block
        else:  # The summary may have begun in the block before.
            yield from [_sliced(held, slice(-_SUMMARY_ROWS))] * (len(held.lines) > _SUMMARY_ROWS)
            held = _joined(_sliced(held, slice(-_SUMMARY_ROWS, None)), block)
    if held is None:
        return
    if count := _summary_rows(_sliced(held, slice(-_SUMMARY_ROWS - 1, None))):
        log.warning(f"{held.table.path}: the summary from line {held.lines[-count]} is left out")
        held = _sliced(held, slice(-count))
    yield held


def _summary_rows(last: Rows) -> int:
    """Count the rows at the end whose labels say that they sum up the others."""
    for column in range(min(len(last.columns), _LABEL_COLUMNS)):
        labels = [cell.casefold() for cell in last.text(column)]
        points = [
            number
            for number, label in enumerate(labels)
            if not (_SUMMARY_START.fullmatch(label) or _SUMMARY_REST.fullmatch(label))
        ]
        closing = labels[points[-1] + 1 :] if points else []
        starts = [number for number, label in enumerate(closing) if _SUMMARY_START.fullmatch(label)]
        # A label that several rows share is their class.
        if starts and all(labels.count(label) == 1 for label in closing[starts[0] :]):
            return len(closing) - starts[0]
    return 0


def _kept_together(blocks: Iterator[Rows], key: Sequence[int]) -> Iterator[Rows]:
    """Hold back each block's last rows, which the next block may continue."""
    held = None
    for block in blocks:
        rows = block if held is None else _joined(held, block)
        cells = np.array([rows.text(column) for column in key], object)
        others = np.flatnonzero((cells != cells[:, -1:]).any(axis=0))
        cut = int(others.max(initial=-1)) + 1
        if cut:
            yield _sliced(rows, slice(cut))
        held = _sliced(rows, slice(cut, None))
        size = _BYTES_PER_ROW * len(held.lines) + 4 * sum(cells.nbytes for cells in held.columns)
        what = f"{rows.table.path}: the outline from line {held.lines[0]}"
        MemoryBudget(what, "give each outline a name of its own").spend(size)
    if held is not None:
        yield held


def _sliced(rows: Rows, part: slice) -> Rows:
    columns = [cells[part] for cells in rows.columns]
    return attrs.evolve(rows, columns=columns, lines=rows.lines[part])


def _joined(first: Rows, second: Rows) -> Rows:
    import pyarrow as pa

    columns = [pa.concat_arrays(pair) for pair in zip(first.columns, second.columns, strict=True)]
    return attrs.evolve(first, columns=columns, lines=np.append(first.lines, second.lines))
