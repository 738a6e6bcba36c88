"""What a run remembers of an image."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.files.identity import change_stamp, content_digest, has_digest
from histowarp.inputs.itk_space import ItkSpace, itk_space_of
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid
from histowarp.values.progress import log
from histowarp.values.source import ImageInfo
from histowarp.values.transform import Affine


@attrs.frozen(kw_only=True)
class ImageRecord:
    """One side of a run. An array has no `path`, and neither has a volume's frame.

    `tissue` is the box (left, top, right, bottom) of the tissue, in world units. `marks` are the
    paths of its landmarks, guides, masks and other inputs, and `annotations` is the one that a
    stack measures. `file_pixel_size` is the file's own calibration in µm, and `fiji_pixel_size`
    the same in the unit that Fiji shows. `orientation` turns pictures for people. A run of format 1
    counts its pixels after that turn, and so is `turned`.

    `parts` are the files besides `path` that the image consists of. `companions` is the digest and
    the stamp of any that `digest` leaves out. `itk` is the space that ITK gives its file, and is
    empty if ITK opens no such file. In a run of release 0.2.0, `parts` and `itk` are None.

    If the image is the density of a table, its first pixel is at the table's `table_origin`.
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
    annotations: Path | None = None
    parts: tuple[Path, ...] | None = ()
    companions: tuple[str, ...] = attrs.field(default=(), repr=False)
    itk: ItkSpace | None = ()
    table_origin: tuple[float, float] | None = None

    @classmethod
    def of(
        cls, info: ImageInfo, grid: Grid, path: Path | None = None, **others: Any
    ) -> "ImageRecord":
        """Take from an image's `info` how programs count points on it, and its files' digest."""
        if path is not None:
            files = info.files or (path,)
            others["stamp"] = change_stamp(files)
            others["digest"] = content_digest(files, has_pyramid=len(info.levels) > 1)
            parts = dict.fromkeys(file.resolve() for file in (*files, *info.companions))
            others["parts"] = tuple(part for part in parts if part != path.resolve())
            if info.companions:
                digest = content_digest(info.companions, has_pyramid=True)
                others["companions"] = digest, change_stamp(info.companions)
            others["itk"] = itk_space_of(path)
        return cls(
            grid=grid,
            path=path and path.resolve(),
            orientation=info.orientation,
            viewer_origin=info.viewer_origin,
            table_origin=info.table_origin,
            file_pixel_size=info.pixel_size,
            fiji_pixel_size=info.fiji_pixel_size or info.pixel_size,
            **others,
        )

    def is_of(self, path: Path, info: ImageInfo) -> bool:
        """Say whether an image that was opened from `path` is the one that was registered."""
        files = info.files or (path,)
        if self.stamp != change_stamp(files) and not has_digest(self.digest, path, files):
            return False
        if not self.companions:
            return True
        digest, stamp = self.companions
        others = info.companions
        return stamp == change_stamp(others) or digest == content_digest(others, has_pyramid=True)

    def with_marks(self, files: Iterable[Path]) -> "ImageRecord":
        """Return it with more files that its run was made from."""
        added = (str(file.resolve()) for file in files if file.resolve() != self.path)
        return attrs.evolve(self, marks=tuple(dict.fromkeys([*self.marks, *added])))

    @property
    def pixel_size_option(self) -> str | None:
        """The `pixel_size` with which `register` would give the image exactly this grid."""
        return "{!r}x{!r}um".format(*self.grid.spacing) if self.grid.calibrated else None

    @property
    def to_points(self) -> Affine:
        """From its pixels to users' points: the same, but for a table its own coordinates."""
        x, y = self.table_origin or (0.0, 0.0)
        return Affine([[1, 0, x], [0, 1, y]])

    @property
    def world_to_itk(self) -> Affine:
        """From its world to the space of the transforms that ITK writes and reads for it."""
        size = self.grid.spacing if self.grid.calibrated else None
        return self.grid.to_pixels.then(self.to_itk(size))

    def to_itk(self, pixel_size: tuple[float, float] | None) -> Affine:
        """Map its pixels to the space in which ITK, and so elastix, counts on its file.

        Without a file that ITK opens, that is mm at this `pixel_size` in µm, or else pixels.
        """
        space = self.itk
        if space is None and self.path and self.path.exists():
            space = itk_space_of(self.path)
        elif space is None and self.path:
            log.warning(f"{self.path} is missing, so ITK may count otherwise on it than we do")
        if space:
            return Affine(space)
        x, y = (1.0, 1.0) if pixel_size is None else (pixel_size[0] / 1000, pixel_size[1] / 1000)
        return Affine(np.diag([x, y, 1]) @ self.to_points.matrix)


def between_points(affine: Affine, source: ImageRecord, target: ImageRecord) -> Array:
    """Return the matrix that does to users' points what `affine` does to two images' pixels."""
    return np.asarray(target.to_points.matrix @ affine.matrix @ source.to_points.inverse().matrix)
