"""Tables of points, cells and spots."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from histowarp.plugin import Frame, InputError, component, option
from histowarp.plugin.formats import (
    TABLE_ENDINGS,
    ColumnPair,
    Counting,
    PointFile,
    PointFormat,
    Rows,
    Table,
    column_name,
    find_table,
    new_table,
    unpacked_head,
)
from histowarp_plugins.marks import _programs

_CLASSES = "class", "classification", "group", "type", "cell_type", "feature_name", "gene"
_NAMES = "name", "cell_id", "cellid", "barcode", "label", "id", "label_id"
_FALSE = "0", "0.0", "false", "False", "FALSE"


class _Coordinates(NamedTuple):
    names: tuple[str, str]
    columns: tuple[int, int]
    counting: Counting


@component("table")
class PointTable(PointFormat):
    """The tables of ImageJ, QuPath, Xenium, Visium, MERSCOPE, MCMICRO and napari.

    It reads any other with X and Y too, as text, workbooks and Parquet, and is tried last.
    """

    priority = -1
    endings = TABLE_ENDINGS

    columns: list[str] | None = option(
        None, "The names of the x column and the y column, or of several such pairs."
    )

    def accepts(self, path: Path, head: bytes) -> bool:
        return True

    def read(self, path: Path, frame: Frame) -> Iterator[PointFile]:
        table, (first, *others) = self._open(path, frame)
        columns = [column for pair in (first, *others) for column in pair.columns]
        left = _programs.other_coordinates(table, set(columns))
        if not self.columns:
            _programs.refuse_local(table, [pair.names for pair in (first, *others)], left)
        outlines = column_name(first.names[0]) == "vertex_x"
        name, part = _column(table, *_NAMES), _column(table, "label_id")
        group = table.index("group") if "group" in table.names else None
        flag = _column(table, "in_tissue") if table.header else [_programs.VISIUM_IN_TISSUE]
        blocks = table.blocks([*name, *part] if outlines and name else (), summary=False)
        for rows in _of_one_image(table, blocks) if first.counting.bounds else blocks:
            groups = () if group is None else tuple(cell.casefold() for cell in rows.text(group))
            yield PointFile(
                rows.numbers(first.columns),
                groups,
                original=(rows, columns),
                counting=first.counting,
                labels=cache(partial(_labels, rows)),
                outlines=outlines,
                parts=_cells(rows, part) if outlines else (),
                more=tuple(
                    ColumnPair(p.names, rows.numbers(p.columns), p.counting) for p in others
                ),
                guessed=not self.columns,
                left=left,
                on_tissue=~np.isin(rows.text(flag[0]), _FALSE) if flag else None,
            )

    @contextmanager
    def create(self, path: Path) -> Iterator[Callable[[PointFile], None]]:
        def add(block: PointFile) -> None:
            rows, columns = block.original
            if block.added and not rows.header:
                raise InputError(f"{rows.table.path} needs a header to gain a column")
            points = np.hstack([block.points, *(pair.points for pair in block.more)])
            append(rows.with_numbers(columns, points, block.added))

        with new_table(path) as append:
            yield add

    def _open(self, path: Path, frame: Frame) -> tuple[Table, list[_Coordinates]]:
        if kind := _programs.unsupported_kind(path, unpacked_head(path)):
            raise InputError(f"histowarp cannot read {path}, which is {kind}")
        if table := find_table(path, lambda cells: bool(self._pairs_in(cells, frame))):
            return table, [
                _Coordinates(
                    (x, y),
                    (table.index(x), table.index(y)),
                    _programs.counting_of(table, (x, y), named=bool(self.columns)),
                )
                for x, y in self._pairs_in(table.header, frame)
            ]
        if self.columns:
            wanted = " and ".join(map(repr, self.columns))
            raise InputError(f"{path} has no header with the columns {wanted}")
        if table := find_table(path, _programs.is_visium_row, has_header=False):
            counting = _programs.visium_counting(table)
            return table, [_Coordinates(("x", "y"), _programs.VISIUM_COLUMNS, counting)]
        raise InputError(
            f"{path} has no header with the columns 'x' and 'y', or with those of a program that "
            "histowarp knows: for `points`, name them with --columns"
        )

    def _pairs_in(self, header: list[str], frame: Frame) -> list[tuple[str, str]]:
        if not self.columns:
            return _programs.known_pairs(header, frame)
        present = set(map(column_name, self.columns)) <= set(map(column_name, header))
        return list(zip(self.columns[::2], self.columns[1::2], strict=False)) if present else []


def _of_one_image(table: Table, blocks: Iterator[Rows]) -> Iterator[Rows]:
    """QuPath exports the measurements of a whole project as one table."""
    images: set[str] = set()
    for rows in blocks:
        if len(images := images | set(_cells(rows, _column(table, "image")))) > 1:
            raise InputError(
                f"{table.path} holds the objects of several images, such as "
                f"{' and '.join(sorted(images)[:2])}: export each image's by itself"
            )
        yield rows


def _labels(rows: Rows) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return _cells(rows, _column(rows.table, *_CLASSES)), _cells(rows, _column(rows.table, *_NAMES))


def _column(table: Table, *wanted: str) -> list[int]:
    """Return the number of the first of these columns that the table has, or nothing."""
    names = table.names
    return [names.index(name) for name in wanted if name in names][:1]


def _cells(rows: Rows, column: list[int]) -> tuple[str, ...]:
    return tuple(rows.text(column[0])) if column else ()
