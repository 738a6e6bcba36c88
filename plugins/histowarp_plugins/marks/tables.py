"""Tables of points: any with the columns X and Y, and BigWarp's."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from histowarp.plugin import Array, Frame, InputError, PointFile, PointFormat, Table, component

_MAX_BYTES = 2**30
_BIGWARP = re.compile(rb"""[^\n]*?[,;\t]\s*"?(true|false)"?\s*[,;\t]""", re.IGNORECASE)
_BIGWARP_WIDTHS = 6, 8
_UNSET = "Infinity"


@component("table")
class XyTable(PointFormat):
    """ImageJ's CSV, or any table with columns called X and Y. It is tried last."""

    priority = -1

    def accepts(self, path: Path, head: bytes) -> bool:
        return True

    def read(self, path: Path, frame: Frame) -> PointFile:
        table = Table.read(path, _MAX_BYTES, ("x", "y"))
        file = PointFile(table.numbers((table.index("x"), table.index("y"))), original=table)
        if "group" not in table.names:
            return file
        column = table.index("group")
        groups = tuple(row.cells[column].strip().casefold() for row in table.rows)
        return attrs.evolve(file, groups=groups)

    def write(self, path: Path, file: PointFile, columns: Mapping[str, Array]) -> None:
        table: Table = file.original
        table.with_numbers((table.index("x"), table.index("y")), file.points, columns).write(path)


@component("bigwarp")
class BigWarp(PointFormat):
    """BigWarp's landmarks, which hold both images' points. Inactive ones are not landmarks."""

    def accepts(self, path: Path, head: bytes) -> bool:
        return bool(_BIGWARP.match(head.lstrip()))

    def read(self, path: Path, frame: Frame) -> PointFile:
        table = Table.read_without_header(path, _MAX_BYTES, _BIGWARP_WIDTHS)
        for row in table.rows:
            if len(row.cells) not in _BIGWARP_WIDTHS or len(row.cells) != len(table.rows[0].cells):
                raise InputError(
                    f"{path}, line {row.number}: a BigWarp row has 6 cells, or 8 in 3-D"
                )
        first = 2 if frame == "moving" else len(table.rows[0].cells) // 2 + 1
        own = first, first + 1
        paired = [
            row.cells[1].strip().casefold() == "true" and _is_set(row.cells[2:])
            for row in table.rows
        ]
        points = table.numbers(own, missing=_UNSET)
        return PointFile(points, paired=np.array(paired, bool), original=(table, own))

    def write(self, path: Path, file: PointFile, columns: Mapping[str, Array]) -> None:
        if columns:
            raise InputError(f"a BigWarp file has no room for {', '.join(columns)}: use a table")
        table, own = file.original
        table.with_numbers(own, file.points, {}, missing=_UNSET).write(path)


def _is_set(cells: Sequence[str]) -> bool:
    return not any(_UNSET.casefold() in cell.casefold() for cell in cells)
