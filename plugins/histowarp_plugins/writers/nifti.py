"""NIfTI, for Slicer and ITK-SNAP."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from histowarp.plugin import component
from histowarp.plugin.formats import Layout, Tile, TileSink, Writer, write_nifti


@component("nifti")
class NiftiWriter(Writer):
    """One volume without a pyramid, in mm. ITK shows its x to the right and its y downwards."""

    endings = ".nii", ".nii.gz"

    @contextmanager
    def create(self, path: Path, layout: Layout) -> Iterator[TileSink]:
        shape = layout.planes, *layout.grid.shape, len(layout.channels)
        lock = threading.Lock()

        def add(tile: Tile) -> None:
            if tile.level == 0:
                rows, columns, _ = tile.pixels.shape
                with lock:  # Mapped anew each time, so that the pages do not add up in memory.
                    voxels = np.memmap(file, layout.dtype, "r+", shape=shape)
                voxels[tile.plane, tile.top :, tile.left :][:rows, :columns] = tile.pixels

        with tempfile.TemporaryFile(dir=path.parent) as file:
            for _ in range(layout.planes * shape[1]):  # A map of a sparse file dies on a full disk.
                file.write(bytes(shape[2] * shape[3] * layout.dtype.itemsize))
            file.flush()
            yield add
            grid, scale = layout.grid, 1e-3 if layout.grid.calibrated else 1.0
            affine = np.diag(
                [*np.multiply(grid.spacing, -scale), (layout.plane_spacing or 1 / scale) * scale, 1]
            )
            affine[:2, 3] = np.multiply(grid.origin, -scale)
            voxels = np.memmap(file, layout.dtype, "r", shape=shape)
            write_nifti(
                path,
                voxels,
                affine,
                rgb=layout.rgb,
                unit="mm" if grid.calibrated else "unknown",
                comment=layout.place.to_text() if layout.place else "",
            )
