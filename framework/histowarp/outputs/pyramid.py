"""Streams an image of any size to a writer plugin, building its pyramid on the way."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

import attrs
import numpy as np

from histowarp import numerics
from histowarp.interfaces.component import blamed_sink
from histowarp.interfaces.formats import Layout, Tile, TileSink, Writer
from histowarp.values.arrays import Array
from histowarp.values.grid import Window
from histowarp.values.progress import Progress

Painter: TypeAlias = Callable[[Window], Array]

_HIGHEST_PARALLEL_LEVEL = 4
"""Threads share out the tiles under one tile of this level, and so stay near each other."""


def write_planes(
    path: Path,
    layout: Layout,
    painter_of: Callable[[int], Painter],
    writer: Writer,
    progress: Progress,
) -> None:
    """`painter_of(plane)` gives the function that paints that plane's windows."""
    total = layout.planes * sum(1 for _ in layout.grid.tiles(layout.tile))
    done = itertools.count(1)
    with blamed_sink(writer, partial(writer.create, path, layout)) as sink:

        def counted(tile: Tile) -> None:
            sink(tile)
            if tile.level == 0:
                progress("Writing", next(done), total)

        for plane in range(layout.planes):
            _Pyramid(layout, plane, painter_of(plane), counted).tile(len(layout.levels) - 1, 0, 0)


@attrs.frozen
class _Pyramid:
    """A tile is the reduction of the four below it, so only a few of each level are ever held."""

    layout: Layout
    plane: int
    painter: Painter
    sink: TileSink

    def tile(self, level: int, top: int, left: int) -> Array:
        side = self.layout.tile
        rows, columns = self.layout.levels[max(level - 1, 0)].shape
        if level == 0:
            pixels = self.painter(
                (slice(top, min(top + side, rows)), slice(left, min(left + side, columns)))
            )
        else:
            tops = range(2 * top, min(2 * (top + side), rows), side)
            lefts = range(2 * left, min(2 * (left + side), columns), side)
            each = numerics.parallel_map if level <= _HIGHEST_PARALLEL_LEVEL else map
            corners = list(itertools.product(tops, lefts))
            quarters = list(each(lambda at: self._halved(level - 1, *at), corners))
            bands = [quarters[i : i + len(lefts)] for i in range(0, len(quarters), len(lefts))]
            pixels = np.concatenate([np.concatenate(band, axis=1) for band in bands])
        self.sink(Tile(self.plane, level, top, left, pixels))
        return pixels

    def _halved(self, level: int, top: int, left: int) -> Array:
        pixels = self.tile(level, top, left)
        if self.layout.labels:
            return pixels[::2, ::2]
        return numerics.shrunk(pixels, 2, (left // 2, top // 2), rgb=self.layout.rgb)
