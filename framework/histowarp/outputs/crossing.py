"""Takes one file's coordinates across a run, and keeps count of what to tell the user."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.inputs.counting import to_pixels
from histowarp.inputs.images import ImageLike
from histowarp.inputs.marks import point_blocks
from histowarp.inputs.points import check_inside
from histowarp.inputs.record import ImageRecord
from histowarp.interfaces.mark_formats import PointFormat
from histowarp.outputs.canvas import onto_record, scale_of
from histowarp.outputs.regions import Regions
from histowarp.runs.opened import OpenRun, PointCarrier
from histowarp.values.arrays import Array, Points, placed
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame, other_frame
from histowarp.values.marks import Annotations, ColumnPair, Counting, PointFile
from histowarp.values.progress import log
from histowarp.values.transform import Affine, Transform

_SAMPLED_IN_A_BLOCK = 1000
_SAME_PLACE = 0.02
"""Two pairs of columns agree if their median distance is below this share of the image's side."""
_SAME_SIZE = 1e-3
"""An area or a length that changes by less than this share still holds."""


@attrs.define(slots=False)
class Crossing:
    """The input counts in the pixels of `source`, and the output in those of `target`."""

    run: OpenRun
    to: Frame
    source: ImageRecord
    target: ImageRecord
    units: str | None
    file: Path
    _carrier: PointCarrier = attrs.Factory(PointCarrier)
    _sample: list[Points] = attrs.Factory(list)
    _left: tuple[str, ...] = ()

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

    def read_rows(self, reader: PointFormat) -> Iterator[PointFile]:
        """Yield the file's rows, unless its pairs of coordinates contradict each other."""
        for block in point_blocks(reader, self.file, self.origin):
            for pair in block.more if block.guessed else ():
                self._check_same_places(block, pair)
            yield block

    def rows(
        self, block: PointFile, *, uncertainty: bool, scan: bool, regions: Regions | None
    ) -> PointFile:
        pixels = self._from_file(block.counting)(block.points)
        self._note(pixels)
        self._left = block.left
        to_file, added = self._to_file(block.rewritten or block.counting, self.units), {}
        carried = self._carry_rows(block, pixels)
        if uncertainty:
            points = getattr(self.run, self.origin).to_points(pixels)
            added["uncertainty"] = self.run.uncertainty(points, self.to) * to_file.scale
        on_fixed = carried if self.to == "fixed" else pixels
        if regions:
            added |= regions.columns(on_fixed)
        if scan and self.run.location:
            places = self.run.location.plane(on_fixed)
            added |= {f"scan_{axis}_mm": places[:, n] for n, axis in enumerate("xyz")}
        more = tuple(map(self._carry_pair, block.more))
        return attrs.evolve(block, points=to_file(carried), added=added, more=more)

    def shapes(
        self, block: Annotations, read: Counting, written: Counting
    ) -> tuple[Annotations, Annotations]:
        """Return the shapes that are carried, and those without a place in their own image."""
        from histowarp.numerics.shapes import carried

        from_file = self._from_file(read)
        self._note(pixels := from_file(block.points))
        if self.to == "fixed" and self._folds:
            self._carrier.folded += PointCarrier.of(self.run, pixels, self.to).folded
            self._carrier.total += len(pixels)
        block = attrs.evolve(block, pixel_size=_pixel_size(self.source) or block.pixel_size)
        to_file = self._to_file(written, None)
        moved, left = carried(block, from_file.then(self._across).then(to_file))
        size = _pixel_size(self.target) or (block.pixel_size and block.pixel_size * self._shrinking)
        moved = attrs.evolve(moved, pixel_size=size)
        own = self._from_file(written).inverse()
        return (
            attrs.evolve(moved, resized=_resized(block, moved)),
            left if read == written else left.moved(from_file.then(own)),
        )

    def on_fixed(self, block: Annotations, read: Counting) -> Annotations:
        """Return the shapes in the fixed image's own pixels."""
        from histowarp.numerics.shapes import carried

        from_file = self._from_file(read)
        return carried(block, from_file.then(self._across) if self.to == "fixed" else from_file)[0]

    def finish(self) -> None:
        """Refuse a file that belongs to another image, and warn of what went amiss."""
        sample = np.vstack([np.empty((0, 2)), *self._sample])
        if not self._overhangs(sample):
            check_inside(sample, getattr(self.run, self.origin).grid, str(self.file))
        self._carrier.warn(stacklevel=4)
        if self._left:
            log.warning(
                f"The columns {', '.join(self._left)} look like coordinates, and were not carried. "
                "If they count on the same image, name every pair, as in --columns X,Y,XM,YM."
            )

    def _check_same_places(self, block: PointFile, pair: ColumnPair) -> None:
        """Pairs that disagree count in other units or frames than their names suggest."""
        ambiguous = f"{self.file} has {' and '.join(pair.names)} beside other coordinates"
        advice = "name the columns to carry with --columns, and their unit with --point-units"
        first = self._from_file(block.counting)(block.points)
        try:
            gaps = first - self._from_file(pair.counting)(pair.points)
        except InputError as error:
            raise InputError(f"{ambiguous}, and {error}; or {advice}") from error
        distances = np.hypot(*gaps[placed(gaps)].T)
        side = max(getattr(self.run, self.origin).grid.shape)
        if len(distances) and np.median(distances) > _SAME_PLACE * side:
            raise InputError(f"{ambiguous}, and they give different places: {advice}")

    def _carry_rows(self, block: PointFile, pixels: Points) -> Points:
        carried = self._carrier.carry(self.run, pixels, self.to)
        if block.outlines:
            from histowarp.numerics.piecewise import around_pieces
            from histowarp.numerics.shapes import carried_whole

            if around_pieces(self._across) and (outlines := block.outline_numbers()) is not None:
                whole = carried_whole(pixels, outlines, self._across)
                self._carrier.lost += int(placed(carried).sum() - placed(whole).sum())
                return whole
        return carried

    def _carry_pair(self, pair: ColumnPair) -> ColumnPair:
        self._note(pixels := self._from_file(pair.counting)(pair.points))
        carried = self._carrier.carry(self.run, pixels, self.to)
        return pair._replace(points=self._to_file(pair.counting, self.units)(carried))

    def _overhangs(self, pixels: Points) -> bool:
        """What was carried here may reach past this image, and yet lie within the other one.

        A wrong level or unit cannot look so, since it makes no coordinate negative.
        """
        if not (pixels < -1).any():
            return False
        carried = PointCarrier().carry(self.run, pixels, self.to)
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
    def _across(self) -> Transform:
        to_moving = self.run.pixel_transform
        return to_moving.inverse() if self.to == "fixed" else to_moving

    @cached_property
    def _shrinking(self) -> float:
        """How many of the source's pixels one of the target's spans."""
        return scale_of(self.run, self.to) * _side(self.target) / _side(self.source)

    @cached_property
    def _folds(self) -> bool:
        return bool(numerics.area_ratios(self.run.transform, self.run.grid.fitted(512)).min() <= 0)


def _side(record: ImageRecord) -> float:
    return float(np.sqrt(np.prod(record.grid.spacing)))


def _pixel_size(record: ImageRecord) -> float | None:
    """In µm, if it is known."""
    if record.grid.calibrated:
        return _side(record)
    return float(np.sqrt(np.prod(record.file_pixel_size))) if record.file_pixel_size else None


def _resized(before: Annotations, after: Annotations) -> Array:
    """Say which shapes have another area or length, in pixels or in µm."""
    import shapely

    same = np.full(len(before.shapes), True)
    if before.pixel_size and after.pixel_size:
        same &= np.isclose(before.pixel_size, after.pixel_size, _SAME_SIZE)
    for measure in (shapely.area, shapely.length):
        same &= np.isclose(measure(before.shapes), measure(after.shapes), _SAME_SIZE)
    return ~same
