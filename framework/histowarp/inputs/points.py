"""Brings users' points into an image's world, and refuses those that cannot belong."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from histowarp.composition.registry import Registry
from histowarp.inputs.counting import to_pixels
from histowarp.inputs.marks import read_points
from histowarp.inputs.record import ImageRecord
from histowarp.interfaces.side import Side
from histowarp.values.arrays import Points, placed
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.marks import PointFile
from histowarp.values.paths import FilePath

PointsLike: TypeAlias = FilePath | ArrayLike

_CORNER = 0.08
"""The corner in which a wrong unit puts all points, as a share of the image's sides."""
_BLANK = 0.05
"""A corner shows no tissue if nearly all of it is within this share of the image's range."""
_HINT = "they may belong to another image, pyramid level or unit (see --point-units)"


def check_inside(pixels: Points, grid: Grid, name: str) -> None:
    if not np.isfinite(pixels).all():
        raise InputError(f"{name} holds NaN or infinity")
    # As a share of the image. A few points may lie just outside it, but none a whole image away.
    beyond = (np.abs(pixels / grid.shape[::-1] - 0.5) - 0.5).max(axis=1, initial=0)
    if len(beyond) and (beyond.max() > 1 or (beyond > 0.1).mean() > 0.25):
        x, y = pixels[beyond.argmax()]
        raise InputError(
            f"the points of {name} lie far outside their image of {grid.shape[1]} x "
            f"{grid.shape[0]} pixels, as ({x:.0f}, {y:.0f}) does: {_HINT}"
        )


def load_points(
    given: PointsLike,
    record: ImageRecord,
    frame: Frame,
    units: str | None,
    what: str,
    registry: Registry,
) -> tuple[Points, tuple[str, ...]]:
    """Return world points and their groups. A file's row without a place is NaN."""
    if isinstance(given, str | PathLike):
        name, file = str(given), read_points(Path(given), frame, registry)
    else:
        name, file = f"the {frame} {what}", PointFile(given)
    pixels = to_pixels(file.counting, record, frame, units)(file.points[file.paired])
    groups = tuple(np.array(file.groups or [""] * len(file.paired), object)[file.paired].tolist())
    if not isinstance(given, str | PathLike):
        check_inside(pixels, record.grid, name)
    if len(known := pixels[placed(pixels)]) == 0:
        raise InputError(f"{name} holds no points")
    check_inside(known, record.grid, name)
    return record.grid.to_world(pixels), groups


def check_spread(points: Points, side: Side, name: str) -> None:
    """Refuse points that all lie in a blank corner at the origin, as a wrong unit puts them."""
    corner = side.grid.crop(
        side.grid.window(side.grid.corners[0] + np.outer((0, _CORNER), side.grid.extent))
    )
    if len(points) >= 3 and (points <= corner.corners[2]).all():
        pixels = side.image(corner.fitted(64)).pixels
        if np.percentile(np.abs(pixels - np.median(pixels)), 90) < _BLANK:
            raise InputError(f"the points of {name} are huddled at their image's origin: {_HINT}")


def load_point_pairs(
    what: str,
    given: tuple[PointsLike | None, PointsLike | None],
    records: tuple[ImageRecord, ImageRecord],
    units: str | None,
    registry: Registry,
    *,
    cut: bool = False,
) -> Landmarks | None:
    """With `cut`, the rows that only one side has are left out."""
    if given[0] is None and given[1] is None:
        return None
    if given[0] is None or given[1] is None:
        raise InputError(f"--fixed-{what} and --moving-{what} are paired: give both")
    fixed, groups = load_points(given[0], records[0], "fixed", units, what, registry)
    moving, others = load_points(given[1], records[1], "moving", units, what, registry)
    if cut:
        count = min(len(fixed), len(moving))
        fixed, moving = fixed[:count], moving[:count]
        groups, others = groups[:count], others[:count]
    if len(fixed) != len(moving):
        names = [f" ({g})" if isinstance(g, str | PathLike) else "" for g in given]
        raise InputError(
            f"there are {len(fixed)} fixed {what}{names[0]} but {len(moving)} moving {what}"
            f"{names[1]}; they are paired by row, so the counts must be equal"
        )
    if not (both := placed(fixed) & placed(moving)).any():
        raise InputError(f"no row of the {what} has a place in both images")
    names = np.array(groups if any(groups) else others, object)[both].tolist()
    return Landmarks(fixed[both], moving[both], tuple(names))
