"""A run whose fixed image is a plane of a scan: what `locate` and `redo` share."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.pipeline import Pipeline
from histowarp.inputs.pair import OpenPair
from histowarp.inputs.scans import OpenScan, outlined
from histowarp.inputs.volumes import VolumeLike
from histowarp.interfaces.judgement import Judgement
from histowarp.interfaces.stages import Preprocessor
from histowarp.numerics.scan import whole
from histowarp.pairs.register import register_opened
from histowarp.pairs.result import Result
from histowarp.reports.scan_cuts import draw_cuts
from histowarp.runs.opened import OpenRun
from histowarp.runs.pieces import Piece
from histowarp.runs.places import tissue_in_scan
from histowarp.runs.record import Location
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.length import parse_length
from histowarp.values.source import ArraySource
from histowarp.values.volume import Plane

CORRECTED = "plane_corrected_mm"
"""In the `evidence` of a located run that `redo` made: how far it has moved the plane in all."""


def cut(scan: OpenScan, plane: Plane, shape: tuple[int, int]) -> tuple[Location, Array | None]:
    """Return the scan's image on a plane, and its mask there."""
    pixels, inside = scan.cut(plane, shape)
    if not (known := np.isfinite(pixels)).any() or np.ptp(pixels[known]) == 0:
        raise InputError(
            "the scan is blank wherever the section would fit: check their pixel sizes"
        )
    background = numerics.Scan.of(pixels, Grid(shape)).background()[0]
    location = Location(
        plane=plane,
        pixels=np.where(known, pixels, background),
        scan=scan.path,
        mask=scan.mask_path,
        masked=scan.mask is not None,
        correction=scan.correction,
    )
    return location, inside


def is_cut_from(location: Location, scan: OpenScan) -> bool:
    """Say whether this scan shows the stored pixels on the stored plane."""
    pixels = scan.cut(location.plane, (location.pixels.shape[0], location.pixels.shape[1]))[0]
    known = np.isfinite(pixels)
    tolerance = 1e-3 * np.ptp(location.pixels)
    return bool(known.any()) and np.allclose(pixels[known], location.pixels[known], 0, tolerance)


def image_to_match(location: Location, inside: Array | None) -> ArraySource:
    """Return the image that the section is registered to. With a mask, it shows only the organ."""
    pixels = location.pixels
    if inside is not None:
        pixels = outlined(pixels, numerics.gaussian(inside.astype(np.float32), 1.0))
    size = float(np.linalg.norm(location.plane.matrix[:, 0]) * 1000)
    return ArraySource(pixels, pixel_size=(size, size), pixel_size_source="the scan")


def preprocessing_of(pipeline: Pipeline) -> Pipeline:
    """Return the pipeline up to its first solver."""
    stages = takewhile(lambda named: isinstance(named[1], Preprocessor), pipeline.stages.items())
    return attrs.evolve(pipeline, stages=dict(stages))


def register_at_start(opened: OpenPair, pipeline: Pipeline) -> Result:
    """Judge the start as it is. The run keeps the whole pipeline, for `redo` with guides."""
    return attrs.evolve(register_opened(opened, preprocessing_of(pipeline)), spec=pipeline.spec)


def on_plane(result: Result, location: Location, scan: OpenScan | None) -> Result:
    """Make a pair's result a located one. Without the `scan`, its slice and picture are kept."""
    error = 1000 * (location.depth_error or 0)
    located = attrs.evolve(
        result,
        location=location,
        pieces=tuple(_with_depth(piece, error) for piece in result.pieces),
        sources={"moving": result.source("moving")},
        views={"moving": view} if (view := result.view("moving")) else {},
    )
    located = doubted(located, location.doubts)
    if scan is None:
        return located
    rings = tissue_in_scan(located)
    centre = np.vstack(rings).mean(axis=0)
    location = attrs.evolve(
        location,
        nearest_slice=scan.nearest_slice(centre, location.plane.normal),
        cuts=draw_cuts(scan.volume, {"": rings}, location.plane.normal),
    )
    return attrs.evolve(located, location=location)


def doubted(result: Result, doubts: Sequence[str]) -> Result:
    judgement = Judgement(result.verdict, result.reasons).doubted(doubts)
    return attrs.evolve(result, verdict=judgement.verdict, reasons=judgement.reasons)


@attrs.frozen(eq=False)
class RedoPlane:
    """The plane on which `redo` registers a located run: its own, or one `distance` mm from that.

    Both have the same pixels, so guide points and regions to ignore hold on either.
    """

    run: OpenRun
    location: Location
    inside: Array | None
    distance: float = 0.0
    scan: OpenScan | None = None

    @classmethod
    def of(
        cls, run: OpenRun, depth: str | None, scan: VolumeLike | None, mask: VolumeLike | None
    ) -> "RedoPlane | None":
        if run.location is None:
            if any(option is not None for option in (depth, scan, mask)):
                raise InputError("--depth, --scan and --scan-mask are for a run of `locate`")
            return None
        if depth is None:
            return cls(run, run.location, run.hints.get("fixed_mask"))
        distance, opened = parse_length(depth) / 1000, _scan_of(run.location, scan, mask)
        mirrored = numerics.nearest_affine(run.transform, run.grid).mirrored
        plane = run.location.plane.shifted(-distance if mirrored else distance)
        location, inside = cut(opened, plane, run.fixed.grid.shape)
        # A move in depth settles neither left and right, nor what the scan does not show.
        location = attrs.evolve(
            location, doubts=run.location.doubts, depth_error=run.location.depth_error
        )
        return cls(run, location, inside, distance, opened)

    @property
    def image(self) -> ArraySource:
        return image_to_match(self.location, self.inside)

    def keeps_pose(self, hints: dict[str, Any]) -> bool:
        """Say whether the run kept the finder's pose, which a move in depth then keeps too."""
        kept_start = not any(step.transform for step in self.run.steps[1:])
        return kept_start and self.scan is not None and hints.get("start") is not None

    def hints(self, given: dict[str, Any]) -> dict[str, Any]:
        """A new plane has its own part of the organ's mask."""
        moved = self.scan is not None and "fixed_mask" in given
        return given | {"fixed_mask": self.inside} if moved else given

    def applied(self, result: Result) -> Result:
        earlier = {k: v for k, v in self.run.evidence.items() if k.startswith("plane_")}
        earlier[CORRECTED] = earlier.get(CORRECTED, 0.0) + self.distance
        result = attrs.evolve(
            result,
            evidence={**result.evidence, **earlier},
            context=attrs.evolve(result.context, reference=self.run.context.reference),
        )
        return on_plane(result, self.location, self.scan)


def _scan_of(location: Location, given: VolumeLike | None, mask: VolumeLike | None) -> OpenScan:
    def recorded(path: Path | None, what: str, option: str) -> Path:
        if path is None or not path.exists():
            raise InputError(f"the run does not lead to {what}: give it with {option}")
        return path

    if given is None:
        given = recorded(location.scan, "its scan", "--scan")
    if mask is None and location.masked:
        mask = recorded(location.mask, "the mask that its scan had", "--scan-mask")
    scan = OpenScan.of(given, mask=mask, correction=location.correction)
    if not is_cut_from(location, scan):
        raise InputError(f"{scan.name} is not the scan that the section was located in")
    return scan


def _with_depth(piece: Piece, error: float) -> Piece:
    """Widen the uncertainty by the `error` in depth, in µm."""
    if (known := piece.uncertainty) is None or piece.typical_uncertainty is None:
        return piece
    radii = np.hypot(known.source.read(0, whole(known.grid)), error).astype(np.float32)
    return attrs.evolve(
        piece,
        uncertainty=numerics.Scan.of(radii, known.grid),
        typical_uncertainty=float(np.hypot(piece.typical_uncertainty, error)),
    )
