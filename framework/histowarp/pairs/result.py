"""A registration's result, as users hold it."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from histowarp.composition.registry import Registry
from histowarp.inputs.images import ImageLike
from histowarp.outputs.canvas import Crop
from histowarp.outputs.lazy import LazyImage
from histowarp.outputs.warp import source_to_warp, warped, with_channels
from histowarp.reports.pictures import Pictures
from histowarp.reports.run_folder import store
from histowarp.reports.run_page import notebook_view
from histowarp.runs.opened import OpenRun
from histowarp.values.frames import Frame
from histowarp.values.paths import FilePath


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Result(OpenRun):
    """A registration: its `verdict`, `reasons`, `metrics` and `steps`, and maps of points."""

    def save(self, folder: FilePath, *, overwrite: bool = False, report: bool = True) -> None:
        """Store the run, whole or not at all."""
        run, index = self, self.context.index
        if index and not Path(folder).resolve().joinpath(index).resolve().exists():
            run = attrs.evolve(self, context=attrs.evolve(self.context, row="", index=""))
        store(run, Path(folder), overwrite=overwrite, report=report)

    def warped(
        self,
        image: ImageLike | None = None,
        to: Frame = "fixed",
        *,
        onto: ImageLike | None = None,
        pixel_size: str | None = None,
        crop: Crop | None = None,
        labels: bool = False,
        channels: str | Sequence[str | int] | None = None,
        scene: int | None = None,
        plane: int | None = None,
    ) -> LazyImage:
        """Return the pixels that `warp` would write, as a lazy (rows, columns, channels) array."""
        source = source_to_warp(self, image, to, scene, plane)
        found = warped(self, source, image, to, labels, onto=onto, pixel_size=pixel_size, crop=crop)
        return LazyImage(with_channels(found, channels), found.canvas.grid)

    def _repr_html_(self) -> str:
        return notebook_view(self, Pictures.of(self))

    def __repr__(self) -> str:
        return f"<Result {self.verdict}: {'; '.join(self.reasons)}>"


def load(folder: FilePath, *, registry: Registry | None = None) -> Result:
    """Open a stored run. It needs neither the images nor the plugins that made it."""
    return Result.load(folder, registry)
