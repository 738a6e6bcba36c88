"""A run together with its images, as outputs and reports take it."""

import math
import warnings
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Self, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp import numerics
from histowarp.composition.registry import Registry
from histowarp.files.ledger import written_in
from histowarp.inputs.images import ImageLike, image_files, open_image, with_channel
from histowarp.inputs.record import ImageRecord
from histowarp.inputs.turned import turned
from histowarp.inputs.volume_files import to_former_world, volume_files
from histowarp.inputs.volumes import (
    PlaneImage,
    PlaneLayers,
    VolumeLike,
    is_volume,
    open_in_scan_world,
)
from histowarp.runs.pieces import radii_at
from histowarp.runs.record import Location, Run
from histowarp.runs.storage import RECORD, read_run
from histowarp.values.arrays import Array, Points, as_points, placed
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame, other_frame
from histowarp.values.grid import Grid
from histowarp.values.paths import FilePath
from histowarp.values.source import ArraySource, ImageSource
from histowarp.values.transform import Transform
from histowarp.values.verdict import Verdict

BACKDROP = "reference.jpg"
"""The picture that stands for a fixed image which is a bare grid."""
_PIXELS_A_VOXEL = 4
_RETURN_TOLERANCE = 0.1
"""A point lies in a fold if carrying it back misses it by so many pixels."""
_POINTS_IN_A_BATCH = 8192


class FoldWarning(UserWarning):
    """Points lie where the transform folds, and have no single place in the other image."""


class NoPlaceWarning(UserWarning):
    """Points lie on tissue that has no counterpart in the other image, and became NaN."""


@attrs.define
class PointCarrier:
    """Carries points, and counts those that lie in a fold or have no place."""

    total: int = 0
    folded: int = 0
    lost: int = 0

    @classmethod
    def of(cls, run: "OpenRun", points: Points, to: Frame) -> "PointCarrier":
        (carrier := cls()).carry(run, points, to)
        return carrier

    def carry(self, run: "OpenRun", points: Points, to: Frame) -> Points:
        if to == "moving":
            carried = run.pixel_transform(points)
        else:
            carried = np.full(points.shape, np.nan)
            for rows, smooth, _ in numerics.branches(run.pixel_transform.inverse(), points):
                back = smooth.inverse()
                for first in range(0, len(rows), _POINTS_IN_A_BATCH):
                    some = rows[first : first + _POINTS_IN_A_BATCH]
                    found = as_points(smooth(own := points.take(some, axis=0)))
                    carried.view(complex).put(some, found.view(complex))  # A row as one number.
                    far = np.abs(back(found) - own) > _RETURN_TOLERANCE
                    self.folded += int(np.count_nonzero(far[:, 0] | far[:, 1]))
        self.total += len(points)
        self.lost += int((placed(points) & ~placed(carried)).sum())
        return carried

    def warn(self, stacklevel: int) -> None:
        for count, fate, kind in (
            (self.folded, "in a fold, and are placed only roughly", FoldWarning),
            (self.lost, "on tissue that has no place in the other image", NoPlaceWarning),
        ):
            if count:
                warnings.warn(f"{count} of {self.total} points lie {fate}", kind, stacklevel)


@attrs.frozen(kw_only=True, eq=False, repr=False)
class OpenRun(Run):
    """A run, and the way to its images. `folder` is where it was loaded from."""

    registry: Registry
    _sources: Mapping[Frame, ImageSource] = attrs.Factory(dict)
    _stored: Collection[Path] = ()
    folder: Path | None = None
    _views: Mapping[Frame, "numerics.Scan"] = attrs.Factory(dict)

    @classmethod
    def of(
        cls,
        run: Run,
        registry: Registry,
        *,
        sources: Mapping[Frame, ImageSource] | None = None,
        views: Mapping[Frame, "numerics.Scan"] | None = None,
        stored: Collection[Path] = (),
    ) -> Self:
        """`sources` and `views` are the images that are open already; `stored` the run's files."""
        values = {field.name: getattr(run, field.name) for field in attrs.fields(Run)}
        return cls(
            **values, registry=registry, sources=sources or {}, views=views or {}, stored=stored
        )

    @classmethod
    def load(cls, folder: FilePath, registry: Registry | None = None) -> Self:
        """Open a stored run. It needs neither the images nor the plugins that made it."""
        read = read_run(Path(folder))
        stored = [Path(folder).absolute() / name for name in (RECORD, *written_in(Path(folder)))]
        run = cls.of(read, registry or Registry.installed(), stored=stored)
        return attrs.evolve(run, folder=Path(folder))

    def to_moving(self, points: ArrayLike) -> Points:
        """Carry (n, 2) points from the fixed image to the moving one, in full-resolution pixels.

        A point on a piece without a counterpart becomes NaN, with a `NoPlaceWarning`. Where
        a table was registered, points count in its own coordinates.
        """
        return self._carried(points, "moving")

    def to_fixed(self, points: ArrayLike) -> Points:
        """Carry (n, 2) points from the moving image to the fixed one, likewise."""
        return self._carried(points, "fixed")

    def to_scan(self, points: ArrayLike) -> Array:
        """Carry (n, 2) points of a located section to (n, 3) millimetres in its scan's world."""
        if self.location is None:
            raise InputError("this run has no scan: only `locate` gives scan coordinates")
        return self.location.plane(self._carried(points, "fixed"))

    def _carried(self, points: ArrayLike, to: Frame) -> Points:
        pixels = getattr(self, other_frame(to)).to_points.inverse()(points)
        carried = (carrier := PointCarrier()).carry(self, pixels, to)
        carrier.warn(stacklevel=4)
        return as_points(getattr(self, to).to_points(carried))

    def uncertainty(self, points: ArrayLike, to: Frame = "fixed") -> Array:
        """Return (n,) radii, in the pixels of `to`, that hold the true places 9 times in 10.

        `points` are (n, 2) in the other image's pixels. The radius is infinite for a point without
        a place, for one that may lie anywhere on the specimen, and for all those of a `failed` run.
        """
        origin: ImageRecord = getattr(self, other_frame(to))
        given = origin.to_points.inverse().then(origin.grid.to_world)(points)
        radii = np.full(len(given), np.inf)
        if self.verdict == Verdict.FAILED:
            return radii
        transform = self.transform.inverse() if to == "fixed" else self.transform
        box = self.fixed.tissue or self.fixed.grid.corners[[0, 2]].ravel()
        anywhere = 0.99 * math.dist(box[:2], box[2:])
        for rows, smooth, number in numerics.branches(transform, given):
            if (known := self.pieces[number].uncertainty) is None:
                raise InputError(
                    "this run holds no uncertainty: its judge gave none, it is a volume's section "
                    "without a photograph, or histowarp 0.1 made it and it must be registered again"
                )
            found = radii_at(known, smooth(given[rows]) if to == "fixed" else given[rows])
            scale = 1.0 if to == "fixed" else numerics.nearest_affine(smooth, known.grid).scale
            pixels = found * scale / getattr(self, to).grid.pixel
            radii[rows] = np.where(found < anywhere, pixels, np.inf)
        return np.where(np.isnan(radii), np.inf, radii)

    @property
    def pixel_transform(self) -> Transform:
        """From fixed to moving full-resolution pixels."""
        return self.fixed.grid.to_world.then(self.transform).then(self.moving.grid.to_pixels)

    @property
    def input_files(self) -> list[Path]:
        """Every file of the images, marks and scan that it was made from."""
        volumes = (self.location.scan, self.location.mask) if self.location else ()
        files = [file for volume in volumes if volume for file in volume_files(volume)]
        for side in (self.fixed, self.moving):
            files += [*map(Path, side.marks), *filter(None, [side.path, side.annotations])]
            if side.path and side.parts is None:
                files += image_files(side.path, self.registry, side.scene)
            files += side.parts or ()
        return files

    @property
    def own_files(self) -> list[Path]:
        """The `input_files` and the run's stored ones, none of which an output may replace."""
        return self.input_files + list(self._stored)

    def files_of(self, *images: object) -> list[Path]:
        """Return every file of those of some further images or volumes that are given as paths."""
        paths = [Path(image) for image in images if isinstance(image, str | PathLike)]
        return [
            file for path in paths for file in volume_files(path) + image_files(path, self.registry)
        ]

    def open_other(
        self, frame: Frame, image: ImageLike, *, scene: int | None, plane: int | None
    ) -> ImageSource:
        """Open an image that shows what one of the two shows, as that one was opened.

        Of a volume in the scan's world, that is the plane which was found.
        """
        if self.location and frame == "fixed" and is_volume(image):
            return _cut(image, self.location)  # type: ignore[arg-type]
        source = open_image(image, scene=scene, plane=plane, registry=self.registry)
        return turned(source) if getattr(self, frame).turned else source

    def source(self, frame: Frame, *, plane: int | None = None) -> ImageSource:
        """Open one of the two images, provided that it is still the one that was registered.

        `plane` chooses another of its file's planes.
        """
        record: ImageRecord = getattr(self, frame)
        if frame in self._sources and plane in (None, record.plane or 1):
            return self._sources[frame]
        if self.location and frame == "fixed":
            return ArraySource(self.location.pixels, pixel_size=record.grid.spacing)
        if record.path is None:
            raise InputError(f"the run names no file for its {frame} image: give the image itself")
        if self.location and not record.path.exists():
            raise InputError(
                f"cannot find {record.path.name}: put it back where it was when it was located, "
                "in folders of the same names"
            )
        source = self.open_other(
            frame, record.path, scene=record.scene, plane=plane or record.plane
        )
        if not record.is_of(record.path, source.info):
            raise InputError(f"{record.path} has changed since it was registered")
        return source

    def view(self, frame: Frame) -> "numerics.Scan | None":
        """Return an image for pictures, or None for a side that was an array or a bare grid."""
        if frame in self._views:
            return self._views[frame]
        record: ImageRecord = getattr(self, frame)
        if record.path is None and not (self.location and frame == "fixed"):
            stored = self.folder / BACKDROP if self.folder and frame == "fixed" else None
            if stored is None or not stored.is_file():
                return None
            source = open_image(stored, registry=self.registry)
            return numerics.Scan(source, record.grid.fitted(max(source.info.shape))).with_overview()
        return with_channel(numerics.Scan(self.source(frame), record.grid), record.channel)


def _cut(given: VolumeLike, location: Location) -> ImageSource:
    """Return a volume on a run's plane. Small pixels keep the borders of labels in place."""
    grid, correction = Grid(location.pixels.shape), location.correction
    if correction is None:
        known = location.scan and location.scan.exists()
        correction = to_former_world(location.scan) if location.scan and known else np.eye(4)
    pixel = float(np.linalg.norm(location.plane.matrix[:, 0]))
    file = open_in_scan_world(given, correction, pixel)
    volume = file.layers[0]
    voxels = volume.to_voxels(location.plane(grid.fitted(128).points()))
    if not ((voxels > -1) & (voxels < volume.voxels.shape)).all(axis=1).any():
        raise InputError("this volume does not reach the section: it must lie in the scan's world")
    side = pixel / volume.spacing.min()
    finer = grid.reduced(1 / math.ceil(_PIXELS_A_VOXEL * side))
    plane = location.plane.after(finer.to_world)
    images = [PlaneImage(layer, plane, finer.shape, outside=0) for layer in file.layers]
    return PlaneLayers(images, file.names)


RunLike: TypeAlias = OpenRun | FilePath
"""A `Result`, or the folder of a stored run."""


def open_run(run: RunLike) -> OpenRun:
    return run if isinstance(run, OpenRun) else OpenRun.load(run)
