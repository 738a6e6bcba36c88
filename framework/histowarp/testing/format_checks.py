"""The conformance checks of readers, writers, and point and annotation formats."""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.registry import Registry
from histowarp.files.text import unpacked_head
from histowarp.interfaces.formats import Layout, Reader, Selection, Tile, Writer, head_of
from histowarp.interfaces.mark_formats import AnnotationFormat, MarkFormat, PointFormat
from histowarp.numerics.scan import whole
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.source import RGB

Expect = Callable[[object, str], None]
"""Raises, with the words, unless the first argument is true."""

_GRID = Grid((70, 90))
_MOVE = 12.0, 7.0


def check_reader(reader: Reader, expect: Expect, sample: Path | None) -> None:
    expect(sample, "can be checked only with a sample file")
    assert sample is not None
    expect(reader.accepts(sample, head_of(sample)), "refuses its sample")
    expect(not reader.accepts(Path(__file__), b"not an image"), "accepts a file that is no image")
    source = reader.open(sample, Selection())
    for level, grid in enumerate(source.info.levels):
        rows, columns = (min(side, 300) for side in grid.shape)
        pixels = source.read(level, (slice(0, rows), slice(0, columns)))
        found = (pixels.shape, pixels.dtype)
        stated = ((rows, columns, len(source.info.channels)), source.info.dtype)
        expect(found == stated, f"reads {found}, not {stated}")
        part = slice(rows // 3, rows), slice(columns // 2, columns)
        expect(
            np.array_equal(source.read(level, part), pixels[part], True),
            "reads a window from the wrong place",
        )
    with suppress(InputError):
        reader.open(sample, Selection(plane=10**6))
        expect(False, "opens a plane that is not there: call `selection.index`")


def check_writer(writer: Writer, expect: Expect, registry: Registry) -> None:
    endings = writer.endings
    expect(
        isinstance(endings, tuple) and all(e.startswith(".") for e in endings),
        'needs `endings` such as (".npy",)',
    )
    volume = np.random.default_rng(0).integers(0, 256, (2, *_GRID.shape, 3), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        for planes in (volume[:1], volume):
            path = Path(folder) / f"{len(planes)}{endings[0]}"
            try:
                _write(writer, path, planes)
            except InputError:
                if len(planes) == 1:  # A format may refuse a volume.
                    raise
                continue
            expect(path.exists(), "writes nothing at the path that it is given")
            for reader in (
                cls() for cls in registry.all_of(Reader) if cls().accepts(path, head_of(path))
            ):
                for number, pixels in enumerate(planes, 1):
                    found = reader.open(path, Selection(plane=number)).read(0, whole(_GRID))
                    expect(
                        np.array_equal(found, pixels),
                        "mixes up tiles, levels or planes that come in any order",
                    )


def check_marks(format: MarkFormat, expect: Expect, sample: Path | None) -> None:
    """Move the sample's points, write them, and read them again."""
    expect(sample, "can be checked only with a sample file")
    assert sample is not None
    expect(format.accepts(sample, unpacked_head(sample)), "refuses its sample")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / sample.name
        if isinstance(format, PointFormat):
            rows = [attrs.evolve(b, points=b.points + _MOVE) for b in format.read(sample, "moving")]
            _write_marks(format, path, rows)
            wanted, found = _points_of(rows), _points_of(format.read(path, "moving"))
        else:
            assert isinstance(format, AnnotationFormat)
            shapes = [block.moved(lambda points: points + _MOVE) for block in format.read(sample)]
            foreign = [attrs.evolve(block, original=None) for block in shapes]
            _write_marks(format, path.with_stem("foreign"), foreign)
            _write_marks(format, path, shapes)
            wanted, found = _points_of(shapes), _points_of(format.read(path))
    expect(len(wanted), "finds no point in its sample")
    same = found.shape == wanted.shape and np.allclose(found, wanted, 0, 0.01, equal_nan=True)
    expect(same, "does not read back the points that it wrote")


def _write_marks(format: Any, path: Path, blocks: Iterable[Any]) -> None:
    with format.create(path) as add:
        for block in blocks:
            add(block)


def _points_of(blocks: Iterable[Any]) -> Array:
    return np.vstack([np.empty((0, 2)), *(block.points for block in blocks)])


def _write(writer: Writer, path: Path, planes: Array) -> None:
    spacing = 5.0 if len(planes) > 1 else None
    layout = Layout(
        grid=_GRID,
        dtype=planes.dtype,
        channels=RGB,
        planes=len(planes),
        plane_spacing=spacing,
        tile=64,
    )
    with writer.create(path, layout) as sink:
        for level, grid in enumerate(layout.levels):
            for plane, pixels in reversed(list(enumerate(planes))):
                for window in reversed(list(grid.tiles(layout.tile))):
                    part = numerics.block_mean(pixels, 2**level)[window]
                    sink(Tile(plane, level, window[0].start, window[1].start, part))
