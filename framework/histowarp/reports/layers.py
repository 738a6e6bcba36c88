"""Maps of a run that the viewer draws over the fixed image, in the pixels of a picture's grid."""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp import numerics
from histowarp.runs.pieces import radii_at
from histowarp.runs.record import Run
from histowarp.runs.summaries import length_unit
from histowarp.values.arrays import Array, Points, placed
from histowarp.values.figures import figure
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.landmarks import Landmarks
from histowarp.values.transform import Transform

_LINES = 28
_POINTS_A_CELL = 4
_MAP_SIDE = 256
_MOST_LANDMARKS = 2000
_MOST_FOLDS = 200
_IN_PLACE = 0.5
_MISSED, _ALONE = (255, 150, 0), (40, 110, 255)
_HATCH_PITCH = 10
_STRETCH = (33, 102, 172), (120, 175, 215), (245, 245, 245), (240, 140, 100), (178, 24, 43)
_UNCERTAINTY = (40, 120, 190), (110, 200, 180), (255, 240, 130), (250, 140, 50), (190, 0, 40)


def deformed_lines(transform: Transform, grid: Grid) -> list[Array]:
    """Return where straight lines on each piece end up, once its pose is taken out."""
    nodes = grid.reduced(max(grid.shape) / (_LINES * _POINTS_A_CELL))
    points, lines = nodes.points(), []
    for rows, smooth, _ in numerics.branches(transform, points):
        bent = np.full_like(points, np.nan)
        straight = numerics.fit_affine(points[rows], smooth(points[rows]))(points[rows])
        bent[rows] = grid.to_pixels(smooth.inverse()(straight)).round(1)
        mesh = bent.reshape(*nodes.shape, 2)
        for line in (*mesh[::_POINTS_A_CELL], *mesh.swapaxes(0, 1)[::_POINTS_A_CELL]):
            parts = np.split(line, np.flatnonzero(np.diff(placed(line))) + 1)
            lines += [part for part in parts if len(part) > 1 and placed(part).all()]
    return lines


@attrs.frozen(eq=False)
class Map:
    """RGBA `pixels` over a picture, and its legend's colours with their labels."""

    pixels: Array
    colours: Sequence[tuple[int, int, int]]
    labels: Sequence[str]


def stretch_map(
    transform: Transform, grid: Grid, tissue: Array, *, true_size: bool
) -> tuple[Map, Points]:
    """Return the section's area over its reference's, and the middle of each fold."""
    nodes = map_grid(grid)
    ratios = numerics.area_ratios(transform, nodes, true_size=true_size)
    steps = np.log2(np.maximum(ratios, 1e-3)) * 2 + 2
    colours, folded = _ramp(steps, _STRETCH), tissue & (ratios <= 0)
    colours[folded] = 0
    labels = "50%", "71%", "100%", "141%", "200%"
    return Map(_rgba(colours, 0.7 * tissue), _STRETCH, labels), grid.to_pixels(
        _middles(folded, nodes)
    )


def match_map(confidence: "numerics.Scan", grid: Grid, fixed: Array, moving: Array) -> Map:
    """Mark the tissue that the judge did not find in place, and what only the fixed image has."""
    missed = fixed & moving & (confidence.on(map_grid(grid), fill=1)[..., 0] < _IN_PLACE)
    alone = numerics.dilate(numerics.erode(fixed & ~moving, 2), 2)
    colours = np.where(missed[..., None], _MISSED, _ALONE)
    labels = "does not match", "no section lies here"
    return Map(_rgba(colours, 0.6 * (missed | alone)), (_MISSED, _ALONE), labels)


def hatched(ignored: Array) -> Array:
    """Return RGBA stripes over the ignored pixels, which show on light and dark images alike."""
    stripes = np.add(*np.indices(ignored.shape)) % _HATCH_PITCH < _HATCH_PITCH / 2
    return _rgba(np.where(stripes[..., None], (70, 70, 70), (215, 215, 215)), 0.6 * ignored)


def radii_on(run: Run, grid: Grid) -> Array | None:
    """Return the uncertainty in the fixed world's units, if the run has any; NaN has no place."""
    if run.typical_uncertainty is None:
        return None
    points, radii = grid.points(), np.full(grid.size, np.nan)
    for rows, _, number in numerics.branches(run.transform, points):
        if known := run.pieces[number].uncertainty:
            radii[rows] = radii_at(known, points[rows])
    return radii.reshape(grid.shape)


def uncertainty_map(run: Run, radii: Array, tissue: Array) -> Map:
    """Each step of the scale doubles the radius, from a round figure below the typical one."""
    factor, unit = length_unit(run)
    first = float(f"{(run.typical_uncertainty or 1.0) * factor * 0.7:.1g}")
    steps = np.log2(np.nan_to_num(radii, nan=first) * factor / first + 1e-9)
    labels = [figure(first * 2**n) for n in range(len(_UNCERTAINTY))]
    labels[-1] += f" {unit}"
    return Map(
        _rgba(_ramp(steps, _UNCERTAINTY), 0.7 * (tissue & np.isfinite(radii))), _UNCERTAINTY, labels
    )


def piece_outlines(run: Run, frame: Frame, grid: Grid) -> list[dict[str, object]]:
    """Return the number, verdict and rings of each piece that one image holds."""
    to_world = getattr(run, frame).grid.to_world
    return [
        {
            "number": number,
            "verdict": piece.verdict,
            "rings": [simplified(to_world(ring), grid) for ring in rings],
        }
        for number, piece in enumerate(run.pieces, 1)
        if (rings := getattr(piece, f"{frame}_outline"))
    ]


def arrows(pairs: Landmarks | None, transform: Transform, grid: Grid) -> list[list[float]]:
    """Return (x, y) of each fixed point, then (x, y) of where its partner lands."""
    if pairs is None or len(pairs.fixed) == 0:
        return []
    every = slice(None, None, len(pairs.fixed) // _MOST_LANDMARKS + 1)
    ends = pairs.fixed[every], numerics.best_guess(transform).inverse()(pairs.moving[every])
    found: list[list[float]] = np.hstack([grid.to_pixels(end) for end in ends]).round(2).tolist()
    return found


def simplified(ring: Points, grid: Grid) -> list[float]:
    """Return a ring of the world as x, y, x, y and so on in a grid's pixels, with few corners."""
    import shapely

    line = shapely.simplify(shapely.LineString(grid.to_pixels(ring)), 0.2)
    flat: list[float] = shapely.get_coordinates(line).round(1).ravel().tolist()
    return flat


def map_grid(grid: Grid) -> Grid:
    rows, columns = np.ceil(np.array(grid.shape) * _MAP_SIDE / max(grid.shape)).astype(int)
    return grid.with_shape((rows, columns))


def _middles(regions: Array, grid: Grid) -> Points:
    if not regions.any():
        return np.empty((0, 2))
    from scipy import ndimage

    windows = ndimage.find_objects(ndimage.label(numerics.dilate(regions, 3))[0])
    return np.array([grid.crop(window).centre for window in windows[:_MOST_FOLDS]])


def _ramp(steps: Array, colours: Sequence[tuple[int, int, int]]) -> Array:
    steps = np.rint(steps * 8) / 8  # Few colours make a small PNG.
    return np.dstack(
        [np.interp(steps, range(len(colours)), part) for part in np.transpose(colours)]
    )


def _rgba(colours: Array, opacity: Array) -> Array:
    return np.dstack([colours * (opacity[..., None] > 0), opacity * 255]).astype(np.uint8)
