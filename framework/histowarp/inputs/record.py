"""What a run remembers of an image."""

from pathlib import Path
from typing import Any

import attrs

from histowarp.files.identity import change_stamp, content_digest, has_digest
from histowarp.values.grid import Grid
from histowarp.values.source import ImageInfo


@attrs.frozen(kw_only=True)
class ImageRecord:
    """One side of a run. An array has no `path`, and neither has a volume's frame.

    `tissue` is the box (left, top, right, bottom) of the tissue, in world units. `marks` are the
    paths of its landmarks, guides and masks. `file_pixel_size` is the file's own calibration in µm,
    and `fiji_pixel_size` the same in the unit that Fiji shows. `orientation` turns pictures for
    people. A run of format 1 counts its pixels after that turn, and so is `turned`.
    """

    grid: Grid
    path: Path | None = None
    digest: str = ""
    stamp: str = attrs.field(default="", repr=False)
    marks: tuple[str, ...] = ()
    pixel_size_source: str = ""
    channel: str | None = None
    scene: int | None = None
    plane: int | None = None
    viewer_origin: tuple[float, float] = (0.0, 0.0)
    tissue: tuple[float, ...] | None = None
    file_pixel_size: tuple[float, float] | None = None
    fiji_pixel_size: tuple[float, float] | None = None
    orientation: int = 1
    turned: bool = False

    @classmethod
    def of(
        cls, info: ImageInfo, grid: Grid, path: Path | None = None, **others: Any
    ) -> "ImageRecord":
        """Take from an image's `info` how programs count points on it, and its files' digest."""
        if path is not None:
            files = info.files or (path,)
            others["stamp"] = change_stamp(files)
            others["digest"] = content_digest(files, has_pyramid=len(info.levels) > 1)
        return cls(
            grid=grid,
            path=path and path.resolve(),
            orientation=info.orientation,
            viewer_origin=info.viewer_origin,
            file_pixel_size=info.pixel_size,
            fiji_pixel_size=info.fiji_pixel_size or info.pixel_size,
            **others,
        )

    def is_of(self, path: Path, info: ImageInfo) -> bool:
        """Say whether an image that was opened from `path` is the one that was registered."""
        files = info.files or (path,)
        return self.stamp == change_stamp(files) or has_digest(self.digest, path, files)
