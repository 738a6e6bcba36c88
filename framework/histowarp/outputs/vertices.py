"""The vertices of a located section's annotations, as rows with their places in the scan."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from histowarp.files.tables.writing import write_rows
from histowarp.files.text import new_text
from histowarp.values.marks import Annotations
from histowarp.values.volume import Plane

_COLUMNS = "shape", "class", "name", "part", "ring", "scan_x_mm", "scan_y_mm", "scan_z_mm"
_DECIMALS = 4


def write_vertices(path: Path, blocks: Iterable[Annotations], plane: Plane) -> None:
    first = 1
    with new_text(path) as file:
        write_rows(file, [_COLUMNS], ",")
        for block in blocks:
            write_rows(file, _rows(block, first, plane), ",")
            first += len(block.shapes)


def _rows(block: Annotations, first: int, plane: Plane) -> Iterator[list[str]]:
    """The shapes are in the `plane`'s pixels, and are numbered from `first`.

    Parts count from 1. A polygon's ring 1 is its outline, and the others are its holes.
    """
    import shapely

    names = block.names or ("",) * len(block.shapes)
    for number, (shape, kind, name) in enumerate(
        zip(block.shapes, block.classes, names, strict=True), first
    ):
        for part, geometry in enumerate(shapely.get_parts(shapely.get_parts(shape)), 1):
            for ring, line in enumerate([*shapely.get_rings(geometry)] or [geometry], 1):
                for place in np.round(plane(shapely.get_coordinates(line)), _DECIMALS).tolist():
                    yield [*map(str, (number, kind or "", name, part, ring, *place))]
