"""Writes the placed sections as a volume, a plane at a time."""

from collections.abc import Callable, Mapping
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.registry import Registry
from histowarp.inputs.images import with_channel
from histowarp.interfaces.formats import Layout, Writer
from histowarp.outputs.pyramid import Painter, write_planes
from histowarp.outputs.sources import fill_of, glass_of
from histowarp.pairs.result import Result, load
from histowarp.reports.pictures import Display
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid, Window
from histowarp.values.progress import Progress
from histowarp.values.source import Channel
from histowarp.volumes.channels import shared_channels
from histowarp.volumes.classes import Classes
from histowarp.volumes.joining import section_on
from histowarp.volumes.planes import StackPlanes, slab_borders
from histowarp.volumes.staining import Staining, median_nearby

_CUT_LENGTH = 480


@attrs.frozen(kw_only=True)
class Assembly:
    """`runs` holds the folders of the rows that are shown. Every other plane is background."""

    planes: StackPlanes
    frame: Grid
    runs: Mapping[int, Path]
    registry: Registry
    writer: Writer
    progress: Progress
    even_staining: bool = False

    def write_image(self, path: Path) -> None:
        """Every section keeps its values, and has 0 in a channel that only others have."""
        names = {row: self.planes.rows[row].name for row in self.runs}
        shared = shared_channels(
            {name: self._result(row).source("moving").info for row, name in names.items()}
        )

        rows = sorted(self.runs)
        stainings = [self._staining(row) for row in rows] if self.even_staining else []

        def spread(row: int, pixels: Array) -> Array:
            every = np.zeros((*pixels.shape[:-1], len(shared.channels)), shared.dtype)
            every[..., shared.places[names[row]]] = pixels
            return every

        def painter(parts: list[int]) -> Painter:
            image, row = section_on(self.frame, [*map(self._result, parts)]), parts[0]
            if not stainings:
                return lambda window: spread(row, image.read(0, window))
            own, like = stainings[number := rows.index(row)], median_nearby(stainings, number)
            return lambda window: spread(row, own.matched(image.read(0, window), like))

        first = min(self.runs)
        background = spread(first, fill_of(_section(self._result(first))))
        layout = Layout(grid=self.frame, dtype=shared.dtype, channels=shared.channels)
        self._write(path, layout, painter, background)

    def write_labels(self, path: Path) -> list[dict[str, object]]:
        """Return each class's label and volume."""
        classes, rows = Classes(), self.planes.rows
        firsts = [parts[0] for parts in self.planes.sections(self.runs)]
        borders = slab_borders(self.planes.z[firsts], self.planes.step)
        thickness = dict(zip(firsts, np.diff(borders).tolist(), strict=True))

        def painter(parts: list[int]) -> Painter:
            own = [(rows[part].annotations, self._result(part)) for part in parts]
            return classes.drawn(own, thickness[parts[0]]).__getitem__

        layout = Layout(
            grid=self.frame, dtype=np.dtype(np.uint16), channels=(Channel("class"),), labels=True
        )
        self._write(path, layout, painter, np.zeros(1, np.uint16))
        for row in (row for number, row in enumerate(rows) if number not in self.runs):
            classes.name_missing(row.name, row.annotations, self.registry)
        return classes.volumes(calibrated=self.frame.calibrated)

    def cuts(self) -> tuple[dict[str, Array], float]:
        """Return two cuts through the middle, before and after, and a plane's height in pixels."""
        grid = self.frame.fitted(_CUT_LENGTH)
        rows, columns = grid.shape
        shown = {
            f"Along {axis}, {when}": np.full((self.planes.count, length, 3), 255, np.uint8)
            for axis, length in (("x", columns), ("y", rows))
            for when in ("before", "after")
        }
        for parts in self.planes.sections(self.runs):
            results, plane = [*map(self._result, parts)], self.planes.indices[parts[0]]
            after = numerics.Scan(section_on(grid, results), grid)
            pictures = {
                "before": Display(results[0].view("moving")).on(
                    grid, results[0].steps[0].transform or results[0].transform
                ),
                "after": Display(with_channel(after, results[0].moving.channel)).on(grid),
            }
            for when, picture in pictures.items():
                shown[f"Along x, {when}"][plane] = picture[rows // 2]
                shown[f"Along y, {when}"][plane] = picture[:, columns // 2]
        return shown, self.planes.step / grid.pixel

    def _write(
        self, path: Path, layout: Layout, painter: Callable[[list[int]], Painter], background: Array
    ) -> None:
        rows = {self.planes.indices[own[0]]: own for own in self.planes.sections(self.runs)}

        def empty(window: Window) -> Array:
            return np.tile(background, (*self.frame.crop(window).shape, 1))

        grid = attrs.evolve(self.frame, origin=(0, 0))
        layout = attrs.evolve(
            layout, grid=grid, planes=self.planes.count, plane_spacing=self.planes.step
        )
        write_planes(
            path,
            layout,
            lambda p: painter(rows[p]) if p in rows else empty,
            self.writer,
            self.progress,
        )

    def _staining(self, row: int) -> Staining:
        image = _section(self._result(row))
        return Staining.of(image.on(image.grid.fitted(256), fill=fill_of(image)), glass_of(image))

    def _result(self, row: int) -> Result:
        return load(self.runs[row], registry=self.registry)


def _section(result: Result) -> "numerics.Scan":
    return numerics.Scan(result.source("moving"), result.moving.grid).with_overview()
