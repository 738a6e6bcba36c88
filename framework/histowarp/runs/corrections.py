"""What a user changes in a run's guides and regions, in its report or in napari.

A correction names the run that it was made on by a key, so it is never applied to another.
Its points are in their own image's world.
"""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.files.text import read_text
from histowarp.inputs.record import ImageRecord
from histowarp.runs.record import Run
from histowarp.values.arrays import Array, Points, as_points
from histowarp.values.digests import digest
from histowarp.values.errors import InputError
from histowarp.values.frames import FRAMES, Frame
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.paths import FilePath
from histowarp.values.transform import Transform

REGION_HINTS: dict[str, Frame] = {
    f"{frame}_{kind}": frame for kind in ("exclude", "mask") for frame in FRAMES
}
"""The hints that are regions, each with its image."""

_MOST_REGIONS = 200
"""A mask has at most so many regions to edit; the last holds all the smallest ones."""
_MASK_SIDE = 2048
_MAX_BYTES = 16 * 2**20
_INLINE = "base64:"


@attrs.frozen(eq=False)
class Edit:
    """The numbers of a run's regions that are `removed`, and the polygons that are `added`."""

    removed: Sequence[int] = ()
    added: Sequence[Points] = ()


@attrs.frozen(eq=False)
class Correction:
    """`guides` replace the run's own, unless they are None. `regions` are by the hint's name."""

    key: str
    guides: Landmarks | None = None
    regions: Mapping[str, Edit] = attrs.Factory(dict)

    def applied_to(self, run: Run) -> dict[str, Array]:
        """Return the run's hints as corrected."""
        hints = dict(run.hints)
        if self.guides is not None:
            for frame in FRAMES:
                hints.pop(f"{frame}_guides", None)
                if len(points := getattr(self.guides, frame)):
                    hints[f"{frame}_guides"] = _to_hints(run, frame)(points)
                    hints.pop("start", None)
        for name, edit in self.regions.items():
            hints.pop(name, None)
            if (inside := _edited(run, name, edit)).any():
                hints[name] = inside
        return hints


def key_of(run: Run) -> str:
    """Return a short digest of all that a run was made from, which is the same wherever it lies."""
    images = [
        (side.digest, side.grid, side.channel, side.scene, side.plane)
        for side in (run.fixed, run.moving)
    ]
    hints = [(name, digest(hint.tobytes())) for name, hint in sorted(run.hints.items())]
    return digest(images, hints, json.dumps(run.spec, sort_keys=True, default=str))[:12]


def guides_of(run: Run) -> Landmarks:
    """Return the guides that a run was given, which may be none."""
    fixed, moving = (
        _to_hints(run, frame).inverse()(run.hints.get(f"{frame}_guides", np.empty((0, 2))))
        for frame in FRAMES
    )
    return Landmarks(fixed, moving, ("",) * len(fixed))


def outlined_regions(run: Run, name: str) -> list[list[Points]]:
    """Return the rings of each region of a hint, the longest first. Regions count from 1."""
    if name not in run.hints:
        return []
    from contourpy import contour_generator
    from scipy import ndimage

    numbers, grid = _numbered(run, name)
    regions = []
    for number, window in enumerate(ndimage.find_objects(numbers), 1):
        rings = contour_generator(z=np.pad(numbers[window] == number, 1)).lines(0.5)
        longest = sorted((np.asarray(ring) for ring in rings), key=len, reverse=True)[
            :_MOST_REGIONS
        ]
        regions.append([grid.crop(window).to_world(ring - 1) for ring in longest])
    return regions


def read_correction(given: FilePath) -> Correction:
    """Read a file that a report saved, or the text that stands for one in a report's command."""
    inline = str(given).startswith(_INLINE)
    try:
        if inline:
            return _parsed(json.loads(base64.b64decode(str(given).removeprefix(_INLINE))))
        return _parsed(json.loads(read_text(Path(given), _MAX_BYTES)))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            "the correction in this command is cut short or damaged: copy the command again"
            if inline
            else f"{given} is not a correction that a report saved"
        ) from error


def file_of(given: Correction | FilePath | None) -> Path | None:
    """Return the file that a correction is read from, if there is one."""
    if given is None or isinstance(given, Correction) or str(given).startswith(_INLINE):
        return None
    return Path(given)


def _to_hints(run: Run, frame: Frame) -> Transform:
    """From an image's world to the coordinates in which `register` takes its guides."""
    record: ImageRecord = getattr(run, frame)
    return record.grid.to_pixels.then(record.to_points)


def _parsed(record: Mapping[str, Any]) -> Correction:
    def points(flat: Sequence[float]) -> Points:
        if not np.isfinite(found := np.array(flat, float)).all():
            raise ValueError("a point is not finite")
        return as_points(found.reshape(-1, 2))

    guides = None
    if "guides" in record:
        fixed, moving = (points(record["guides"][frame]) for frame in FRAMES)
        guides = Landmarks(fixed, moving, ("",) * len(fixed))
    regions = {
        name: Edit(
            list(map(int, record[name]["removed"])), list(map(points, record[name]["added"]))
        )
        for name in REGION_HINTS
        if name in record
    }
    if any(len(polygon) < 3 for edit in regions.values() for polygon in edit.added):
        raise ValueError("a region needs three corners")
    return Correction(str(record["run"]), guides, regions)


def _numbered(run: Run, name: str) -> tuple[Array, Grid]:
    """Number the connected regions of a hint, and return them with their grid."""
    from scipy import ndimage

    grid: Grid = getattr(run, REGION_HINTS[name]).grid
    grid = grid.reduced(max(max(grid.shape) / _MASK_SIDE, 1))
    if name not in run.hints:
        return np.zeros(grid.shape, int), grid
    numbers, _ = ndimage.label(run.hints[name], np.ones((3, 3)))
    sizes = np.bincount(numbers.ravel())[1:]
    ranks = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    return np.append(0, np.minimum(ranks, _MOST_REGIONS))[numbers], grid.with_shape(numbers.shape)


def _edited(run: Run, name: str, edit: Edit) -> Array:
    import shapely

    from histowarp.numerics.shapes import rasterize

    numbers, grid = _numbered(run, name)
    inside = (numbers > 0) & ~np.isin(numbers, edit.removed)
    for corners in edit.added:
        # Half a pixel more, so that a region which holds no pixel's centre is not lost.
        inside |= rasterize(
            shapely.make_valid(shapely.Polygon(corners)).buffer(grid.pixel / 2), grid
        )
        inside[grid.window(corners[:1])] = True
    return np.asarray(inside)
