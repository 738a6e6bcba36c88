"""Takes one file's coordinates across a run, and keeps count of what to tell the user."""

from functools import cached_property
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.inputs.counting import to_pixels
from histowarp.inputs.images import ImageLike
from histowarp.inputs.points import check_inside
from histowarp.inputs.record import ImageRecord
from histowarp.outputs.canvas import onto_record, scale_of
from histowarp.runs.opened import Mishaps, OpenRun
from histowarp.values.arrays import Points, placed
from histowarp.values.frames import Frame, other_frame
from histowarp.values.marks import Annotations, Counting, PointFile
from histowarp.values.progress import log
from histowarp.values.transform import Affine

_SAMPLED_IN_A_BLOCK = 1000


@attrs.define(slots=False)
class Crossing:
    """The input counts in the pixels of `source`, and the output in those of `target`."""

    run: OpenRun
    to: Frame
    source: ImageRecord
    target: ImageRecord
    units: str | None
    file: Path
    _mishaps: Mishaps = attrs.Factory(Mishaps)
    _sample: list[Points] = attrs.Factory(list)

    @classmethod
    def of(
        cls,
        run: OpenRun,
        to: Frame,
        images: tuple[ImageLike | None, ImageLike | None],
        units: str | None,
        file: Path,
    ) -> "Crossing":
        """`images` are those of --drawn-on and --onto."""
        source, target = (
            getattr(run, frame) if image is None else onto_record(run, frame, image, option)
            for frame, image, option in zip(
                (other_frame(to), to), images, ("--drawn-on", "--onto"), strict=True
            )
        )
        return cls(run, to, source, target, units, file)

    @property
    def origin(self) -> Frame:
        return other_frame(self.to)

    def rows(self, block: PointFile, *, uncertainty: bool, scan: bool) -> PointFile:
        pixels = self._from_file(block.counting)(block.points)
        self._note(pixels)
        to_file, added = self._to_file(block.rewritten or block.counting, self.units), {}
        carried = self._mishaps.carry(self.run, pixels, self.to)
        if uncertainty:
            added["uncertainty"] = self.run.uncertainty(pixels, self.to) * to_file.scale
        if scan and self.run.location:
            places = self.run.location.plane(carried if self.to == "fixed" else pixels)
            added |= {f"scan_{axis}_mm": places[:, n] for n, axis in enumerate("xyz")}
        return attrs.evolve(block, points=to_file(carried), added=added)

    def shapes(
        self, block: Annotations, read: Counting, written: Counting
    ) -> tuple[Annotations, Annotations]:
        """Return the shapes that are carried, and those without a place in their own image."""
        from histowarp.numerics.shapes import carried

        from_file, across = self._from_file(read), self.run.pixel_transform
        self._note(pixels := from_file(block.points))
        if self.to == "fixed" and self._folds:
            self._mishaps.folded += Mishaps.of(self.run, pixels, self.to).folded
            self._mishaps.total += len(pixels)
        across = across.inverse() if self.to == "fixed" else across
        moved, left = carried(block, from_file.then(across).then(self._to_file(written, None)))
        own = self._from_file(written).inverse()
        return moved, left if read == written else left.moved(from_file.then(own))

    def finish(self) -> None:
        """Refuse a file that belongs to another image, and warn of what went amiss."""
        sample = np.vstack([np.empty((0, 2)), *self._sample])
        if not self._overhangs(sample):
            check_inside(sample, getattr(self.run, self.origin).grid, str(self.file))
        self._mishaps.warn(stacklevel=4)

    def _overhangs(self, pixels: Points) -> bool:
        """What was carried here may reach past this image, and yet lie within the other one.

        A wrong level or unit cannot look so, since it makes no coordinate negative.
        """
        if not (pixels < -1).any():
            return False
        carried = Mishaps().carry(self.run, pixels, self.to)
        shares = carried[placed(carried)] / getattr(self.run, self.to).grid.shape[::-1]
        return bool(len(shares) and np.abs(shares - 0.5).max() <= 0.6)

    def _note(self, pixels: Points) -> None:
        """A sorted table may have a whole block outside its image, so the end judges a sample."""
        if len(known := pixels[placed(pixels)]):
            extremes = known[[*known.argmin(axis=0), *known.argmax(axis=0)]]
            step = len(known) // _SAMPLED_IN_A_BLOCK + 1
            self._sample += [known[::step].copy(), extremes] if step > 1 else [known]

    def _from_file(self, counting: Counting) -> Affine:
        counted, registered = (
            to_pixels(counting, self.source, self.origin, self.units),
            getattr(self.run, self.origin),
        )
        if self.source is registered:
            return counted
        there: Affine = counted.then(self.source.grid.to_world).then(registered.grid.to_pixels)
        return there

    def _to_file(self, counting: Counting, units: str | None) -> Affine:
        target = self.target
        if counting.unit == "um" and not (target.grid.calibrated or target.file_pixel_size):
            target = self._measured_target
        onto = getattr(self.run, self.to).grid.to_world.then(target.grid.to_pixels)
        back: Affine = onto.then(to_pixels(counting, target, self.to, units).inverse())
        return back

    @cached_property
    def _measured_target(self) -> ImageRecord:
        """Give a target without a pixel size the one that `warp` states for it."""
        if not getattr(self.run, self.origin).grid.calibrated:
            return self.target
        x, y = np.multiply(self.target.grid.spacing, scale_of(self.run, self.to)).tolist()
        log.info(
            f"The {self.to} image has no pixel size, so µm count its pixels as {x:.6g}um each."
        )
        return attrs.evolve(self.target, file_pixel_size=(x, y))

    @cached_property
    def _folds(self) -> bool:
        return bool(numerics.area_ratios(self.run.transform, self.run.grid.fitted(512)).min() <= 0)
