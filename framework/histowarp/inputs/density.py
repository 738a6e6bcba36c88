"""A table of cells or spots as an image: the density of its points.

It is a kernel density estimate, with a Gaussian about as wide as the points lie apart. That closes
the gaps between cells or spots, and keeps the shapes that they form. One pixel is one unit of the
table's coordinates, so points need only a shift, but pixels are made only when they are read.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from histowarp import numerics
from histowarp.composition.choosing import reader_for
from histowarp.composition.registry import Registry
from histowarp.files.text import unpacked_head
from histowarp.interfaces.component import blaming
from histowarp.interfaces.mark_formats import MarkFormat, PointFormat
from histowarp.values.arrays import Array, Points, box_of, placed
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window
from histowarp.values.marks import PointFile
from histowarp.values.source import Channel, ImageInfo, ImageSource, check_size

_FEWEST_POINTS = 100
_MOST_POINTS = 2_000_000
"""A longer table is thinned at random to this many, so that memory does not grow with it."""
_SMALLEST_EXTENT = 64
_MARGIN = 0.08
"""The empty border, as a share of the points' extent. It shows registration the background."""
_BINS = 2048
_NEIGHBOURS = 6
_WIDTH = 0.7
"""The Gaussian's sigma in spacings of the points. From 0.6 on, a lattice of spots looks flat."""


class _Cloud(NamedTuple):
    """Each of the `points` stands for so many `rows`. `box` holds all rows, on tissue or not."""

    points: Points
    rows: float
    box: Points
    in_micrometres: bool


def open_density(path: Path, registry: Registry) -> ImageSource:
    reader = reader_for(MarkFormat, path, unpacked_head(path), registry)
    if not isinstance(reader, PointFormat):
        raise InputError("it is neither an image nor a table of points")
    with blaming(reader):
        cloud = _gathered(reader.read(path, "moving"))
    if len(cloud.points) < _FEWEST_POINTS:
        raise InputError(
            f"as an image, a table needs {_FEWEST_POINTS} cells or spots, and it has "
            f"{len(cloud.points)}: give a few paired points as --fixed-guides and --moving-guides"
        )
    if (extent := np.ptp(cloud.box, axis=0).max()) < _SMALLEST_EXTENT:
        raise InputError(f"its points span only {extent:.3g} units: convert them to µm or pixels")
    return _Density(cloud)


class _Density(ImageSource):
    """Its values are points for each pixel."""

    def __init__(self, cloud: _Cloud) -> None:
        margin = _MARGIN * np.ptp(cloud.box, axis=0).max()
        origin = np.floor(cloud.box[0] - margin)
        columns, rows = (math.ceil(side) for side in cloud.box[1] + margin - origin)
        check_size((rows, columns))
        full = Grid((rows, columns))
        halvings = max(math.ceil(math.log2(max(rows, columns) / _BINS)), 0)
        levels = tuple(full.reduced(2**n) for n in range(halvings + 1))
        bins = levels[-1]
        pixels = bins.to_pixels(cloud.points - origin)
        sigma = np.clip(_WIDTH * _spacing(pixels), 1, margin / bins.pixel / 2)
        counts = numerics.gaussian(_histogram(pixels, bins), float(sigma))
        self._estimate = numerics.Scan.of(counts * np.float32(cloud.rows / bins.pixel**2), bins)
        self.info = ImageInfo(
            levels=levels,
            dtype=np.dtype(np.float32),
            channels=(Channel("density"),),
            pixel_size=(1.0, 1.0) if cloud.in_micrometres else None,
            pixel_size_source="the table's unit",
            table_origin=(float(origin[0]), float(origin[1])),
        )

    def read(self, level: int, window: Window) -> Array:
        return self._estimate.on(self.info.levels[level].crop(window))


def _gathered(blocks: Iterable[PointFile]) -> _Cloud:
    random, share = np.random.default_rng(0), 1.0
    kept: list[Points] = [np.empty((0, 2))]
    boxes: list[Points] = []
    in_micrometres = False
    for block in blocks:
        if np.isinf(block.points).any():
            raise InputError("it holds an infinite coordinate")
        if not (known := placed(block.points)).any():
            continue
        in_micrometres = block.counting.unit == "um"
        boxes.append(box_of(block.points[known]))
        points = block.points[known if block.on_tissue is None else known & block.on_tissue]
        kept.append(points[random.random(len(points)) < share])
        while sum(map(len, kept)) > _MOST_POINTS:
            kept, share = [some[random.random(len(some)) < 0.5] for some in kept], share / 2
    box = box_of(np.vstack(boxes)) if boxes else np.zeros((2, 2))
    return _Cloud(np.vstack(kept), 1 / share, box, in_micrometres)


def _spacing(points: Points) -> float:
    """Return the side of the square that a point typically has to itself."""
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False)
    distances, _ = tree.query(points[:: len(points) // 2000 + 1], [_NEIGHBOURS + 1])
    return float(np.median(distances) * math.sqrt(math.pi / _NEIGHBOURS))


def _histogram(pixels: Points, grid: Grid) -> Array:
    columns, rows = np.rint(pixels).astype(int).T
    return np.bincount(rows * grid.shape[1] + columns, minlength=grid.size).reshape(grid.shape)
