"""Tables of points, cells and spots."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from histowarp.plugin import (
    TABLE_ENDINGS,
    Counting,
    Frame,
    InputError,
    PointFile,
    PointFormat,
    Rows,
    Table,
    column_name,
    component,
    find_table,
    new_table,
    option,
    unpacked_head,
)
from histowarp_plugins.marks import _programs


@component("table")
class PointTable(PointFormat):
    """The tables of ImageJ, QuPath, Xenium, Visium, MCMICRO and napari, or any with X and Y.

    It reads text, workbooks and Parquet, and is tried last.
    """

    priority = -1
    endings = TABLE_ENDINGS

    columns: list[str] | None = option(None, "The names of the x column and the y column.")

    def accepts(self, path: Path, head: bytes) -> bool:
        return True

    def read(self, path: Path, frame: Frame) -> Iterator[PointFile]:
        table, columns, counting = self._open(path)
        group = table.index("group") if "group" in table.names else None
        image = table.index("image") if counting.bounds and "image" in table.names else None
        images: set[str] = set()
        for rows in table.blocks():
            if image is not None and len(images := images | set(rows.text(image))) > 1:
                raise InputError(
                    f"{path} holds the objects of several images, such as "
                    f"{' and '.join(sorted(images)[:2])}: export each image's by itself"
                )
            groups = () if group is None else tuple(cell.casefold() for cell in rows.text(group))
            yield PointFile(
                rows.numbers(columns),
                groups,
                original=(rows, columns),
                counting=counting,
                labels=partial(_labels, rows),
                outlines=bool(table.header) and table.names[columns[0]] == "vertex_x",
            )

    @contextmanager
    def create(self, path: Path) -> Iterator[Callable[[PointFile], None]]:
        def add(block: PointFile) -> None:
            rows, columns = block.original
            if block.added and not rows.header:
                raise InputError(f"{rows.table.path} needs a header to gain a column")
            append(rows.with_numbers(columns, block.points, block.added))

        with new_table(path) as append:
            yield add

    def _open(self, path: Path) -> tuple[Table, tuple[int, int], Counting]:
        if kind := _programs.other_kind(path, unpacked_head(path)):
            raise InputError(f"histowarp cannot read {path}, which is {kind}")
        if table := find_table(path, lambda cells: bool(self._named_in(cells))):
            names = self._named_in(table.header)
            assert names is not None
            columns = table.index(names[0]), table.index(names[1])
            return table, columns, _programs.counting_of(table, names, named=bool(self.columns))
        if self.columns:
            wanted = " and ".join(map(repr, self.columns))
            raise InputError(f"{path} has no header with the columns {wanted}")
        if table := find_table(path, _programs.is_visium_row, has_header=False):
            return table, _programs.VISIUM_COLUMNS, Counting(stated=True)
        raise InputError(
            f"{path} has no header with the columns 'x' and 'y', or with those of a program that "
            "histowarp knows: for `points`, name them with --columns"
        )

    def _named_in(self, header: list[str]) -> tuple[str, str] | None:
        if not self.columns:
            return _programs.known_columns(header)
        present = set(map(column_name, self.columns)) <= set(map(column_name, header))
        return (self.columns[0], self.columns[-1]) if present else None


def _labels(rows: Rows) -> tuple[tuple[str, ...], tuple[str, ...]]:
    def first_of(*wanted: str) -> tuple[str, ...]:
        present = [name for name in wanted if name in rows.table.names]
        return tuple(rows.text(rows.table.names.index(present[0]))) if present else ()

    classes = first_of("class", "classification", "group", "type", "cell_type", "feature_name")
    return classes, first_of("name", "cell_id", "cellid", "barcode", "label", "id")
