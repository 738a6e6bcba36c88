"""The annotated classes of a specimen: their labels, and their volumes."""

from pathlib import Path

import attrs
import numpy as np

from histowarp.inputs.marks import read_annotations
from histowarp.runs.opened import OpenRun
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid


@attrs.define
class Classes:
    _sizes: dict[str, float] = attrs.Factory(dict)

    def drawn(self, file: Path | None, run: OpenRun, thickness: float) -> Array:
        """Return a section's labels on its run's fixed image, and count it as so many µm thick.

        Where classes overlap, the smaller is drawn.
        """
        from histowarp.numerics.shapes import carried, rasterize

        frame = run.fixed.grid
        labels = np.zeros((*frame.shape, 1), np.uint16)
        if file is None:
            return labels
        annotations = read_annotations(file, run.moving, run.registry)
        regions = carried(annotations, run.pixel_transform.inverse())[0].regions()
        for name, region in sorted(regions.items(), key=lambda item: -item[1].area):
            self._sizes[name] = self._sizes.get(name, 0) + region.area * frame.pixel**2 * thickness
            labels[rasterize(region, Grid(frame.shape))] = list(self._sizes).index(name) + 1
        return labels

    def volumes(self, *, calibrated: bool) -> list[dict[str, object]]:
        return [
            {"class": name, "label": label, "mm3": float(size / 1e9) if calibrated else None}
            for label, (name, size) in enumerate(self._sizes.items(), 1)
        ]
