"""Point files: ImageJ and other X, Y tables, BigWarp and elastix."""

import re
from collections.abc import Callable
from pathlib import Path

import attrs
import numpy as np

from histowarp.files.tables import (
    SEPARATORS,
    Line,
    Table,
    as_text,
    join_rows,
    parse_table,
    split_rows,
)
from histowarp.files.text import read_text
from histowarp.values.arrays import Array, Points, as_points
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame

_MAX_BYTES = 2**30
_BIGWARP = re.compile(r"""[^\n]*?[,;\t]\s*"?(true|false)"?\s*[,;\t]""", re.IGNORECASE)
_TRANSFORMIX = re.compile(r"OutputPoint = \[ (\S+) (\S+) \]")


@attrs.frozen(eq=False)
class PointFile:
    """`render` gives the file's text with other coordinates, and all else as it was.

    `paired` marks the points that count as landmarks; BigWarp's inactive ones do not.
    """

    points: Points
    groups: tuple[str, ...]
    paired: Array
    render: Callable[[Points], str]


def read_points(path: Path, frame: Frame) -> PointFile:
    """`frame` says which columns to take from a BigWarp file, which holds both images' points."""
    text = read_text(path, _MAX_BYTES)
    first = text.lstrip().partition("\n")[0]
    if first.strip().casefold() in ("point", "index"):
        found = _elastix(text, path)
    elif _TRANSFORMIX.search(first):
        found = _elastix_points([_floats(pair, path) for pair in _TRANSFORMIX.findall(text)])
    elif _BIGWARP.match(first):
        found = _bigwarp(text, path, frame)
    else:
        table = parse_table(text, path, ("x", "y"))
        found = _from_table(table, (table.index("x"), table.index("y")), table.rows)
    if len(found.points) == 0:
        raise InputError(f"{path} holds no points")
    return found


def _from_table(table: Table, columns: tuple[int, int], rows: list[Line]) -> PointFile:
    mark = table.decimal_mark(columns)
    points = as_points([[table.number(row, column) for column in columns] for row in rows])
    group = table.index("group") if "group" in table.names else None
    groups = tuple("" if group is None else row.cells[group].strip().casefold() for row in rows)

    def render(moved: Points) -> str:
        changed = {row.number: row.cells.copy() for row in table.rows}
        for row, point in zip(rows, moved.tolist(), strict=True):
            for column, value in zip(columns, point, strict=True):
                changed[row.number][column] = f"{value:.10g}".replace(".", mark)
        lines = [*(row.cells for row in table.title), table.header, *changed.values()]
        safe = (list(map(as_text, cells)) for cells in lines if cells)
        return join_rows(safe, table.separator, quoted=not table.header)

    return PointFile(points, groups, np.ones(len(rows), bool), render)


def _bigwarp(text: str, path: Path, frame: Frame) -> PointFile:
    splits = [(split_rows(text, separator, path), separator) for separator in SEPARATORS]
    rows, separator = next((s for s in splits if len(s[0][0].cells) in (6, 8)), splits[0])
    for row in rows:
        if len(row.cells) not in (6, 8) or len(row.cells) != len(rows[0].cells):
            raise InputError(f"{path}, line {row.number}: a BigWarp row has 6 cells, or 8 in 3-D")
    first = 2 if frame == "moving" else len(rows[0].cells) // 2 + 1

    def is_set(cells: list[str]) -> bool:
        return not any("infinity" in cell.casefold() for cell in cells)

    placed = [row for row in rows if is_set(row.cells[first : first + 2])]
    found = _from_table(Table(path, separator, [], [], rows), (first, first + 1), placed)
    paired = [row.cells[1].strip().casefold() == "true" and is_set(row.cells[2:]) for row in placed]
    return attrs.evolve(found, paired=np.array(paired, bool))


def _elastix(text: str, path: Path) -> PointFile:
    _, *lines = [line.split() for line in text.splitlines() if line.strip()]
    if not lines or lines[0] != [str(len(lines) - 1)]:
        raise InputError(f"{path}: its second line must count its {max(len(lines) - 1, 0)} points")
    return _elastix_points([_floats(line, path) for line in lines[1:]])


def _floats(words: list[str], path: Path) -> list[float]:
    try:
        x, y = map(float, words)
    except ValueError as error:
        raise InputError(f"{path}: {' '.join(words)!r} is not a point's x and y") from error
    return [x, y]


def _elastix_points(pairs: list[list[float]]) -> PointFile:
    def render(moved: Points) -> str:
        # Always `point`, because transformix rounds an `index`.
        return f"point\n{len(moved)}\n" + "".join(f"{x:.10g} {y:.10g}\n" for x, y in moved)

    return PointFile(as_points(pairs), ("",) * len(pairs), np.ones(len(pairs), bool), render)
