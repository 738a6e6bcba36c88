"""What a run remembers of an image."""

from pathlib import Path
from typing import Any

import attrs

from histowarp.values.grid import Grid
from histowarp.values.source import ImageInfo


@attrs.frozen(kw_only=True)
class ImageRecord:
    """One side of a run. An array has no `path`, and neither has a volume's frame.

    `tissue` is the box (left, top, right, bottom) of the tissue, in world units. `marks` are the
    paths of its landmarks, guides and masks. `file_pixel_size` is the file's own calibration in µm,
    and `fiji_pixel_size` the same in the unit that Fiji shows.
    """

    grid: Grid
    path: Path | None = None
    digest: str = ""
    marks: tuple[str, ...] = ()
    pixel_size_source: str = ""
    channel: str | None = None
    scene: int | None = None
    plane: int | None = None
    viewer_origin: tuple[float, float] = (0.0, 0.0)
    tissue: tuple[float, ...] | None = None
    file_pixel_size: tuple[float, float] | None = None
    fiji_pixel_size: tuple[float, float] | None = None

    @classmethod
    def of(cls, info: ImageInfo, grid: Grid, **others: Any) -> "ImageRecord":
        """Take from an image's `info` what says how programs count points on it."""
        return cls(
            grid=grid,
            viewer_origin=info.viewer_origin,
            file_pixel_size=info.pixel_size,
            fiji_pixel_size=info.fiji_pixel_size or info.pixel_size,
            **others,
        )
