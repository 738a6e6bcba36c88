"""Finds padding, ink and printed dots in brightfield images, from an overview."""

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array, Side

_OVERVIEW, _DOTS_OVERVIEW = 384, 900
_MARGIN = 2
"""What is ignored is widened by this many pixels, for its blurred edge."""
_BLACK = 0.05
_STRAIGHT = 0.5
"""Padding's edges run along two axes: the mean of four times their angle is at least this long."""
_LIT, _FLAT = 0.4, 0.012
"""As shares of white: what borders padding is brighter than the first, and glass varies by less."""
_COLOURED = 0.04
_INK_LIGHT, _INK_EVENNESS = 0.62, 0.035
"""Ink lets less than this share of the light through, and varies by less than the second."""
_STROKE_LENGTH, _STROKE_HALF_WIDTH = 0.08, 0.045
"""As shares of the image's longer side."""
_STROKE_ASPECT, _INK_CONTRAST = 4.5, 0.3
"""Unlike a clump of nuclei, a stroke is so many widths long, and so far from the colour around."""
_ON_GLASS, _EVEN_CORE = 0.8, 0.75
"""Ink of a stain's hue must be bordered by glass, and even inside, to these shares."""
_FEWEST_DOTS, _DOT_LIGHT, _DOT_AREAS = 60, 0.88, (4, 400)
_NEAR_HULL, _ON_HULL = 0.1, 0.8
"""The second share of a frame's dots lie within the first share of its width from its outside."""


def without_marks(side: Side, *, padding: bool, ink: bool, dots: bool) -> tuple[Side, list[str]]:
    info = side.scan.source.info
    if info.dtype != np.uint8 or not (info.rgb or len(info.channels) == 1):
        return side, []
    grid = side.grid.fitted(_OVERVIEW if info.rgb else _OVERVIEW // 3)
    pixels = side.scan.on(grid, fill=round(side.appearance.background)) * np.float32(1 / 255)
    grey = sum(pixels.transpose(2, 0, 1)) / pixels.shape[2]
    found = {"black padding": _padding(pixels, grey) if padding else np.zeros(grid.shape, bool)}
    if not (info.rgb or found["black padding"].any()):
        return side, []
    known = ~numerics.dilate(found["black padding"], _MARGIN)
    if not known.any():
        return side, []
    glass = float(np.percentile(grey[known][::3], 90))
    look = side.appearance
    if found["black padding"].any():
        look = attrs.evolve(look, background=255 * glass)
    if info.rgb and look.background > 255 * _LIT:
        if ink:
            found["ink"] = _ink(pixels, grey / glass, known)
        if dots and (frame := _dots(side, glass)):
            found["a frame of dots"] = frame.on(grid)[..., 0] > 0
    if not (names := [name for name, inside in found.items() if inside.any()]):
        return side, []
    ignored = numerics.dilate(np.any(list(found.values()), axis=0), _MARGIN)
    return attrs.evolve(side, appearance=look, clutter=numerics.Scan.of(ignored, grid)), names


def _padding(pixels: Array, grey: Array) -> Array:
    """Black is padding if its edges are straight and border brightfield, and else a background."""
    black = grey < _BLACK
    black = numerics.dilate(numerics.erode(black, 1), 1)
    ring = numerics.dilate(black, 4) & ~numerics.dilate(black, 2)
    nothing = np.zeros_like(black)
    if not ring.any() or np.median(pixels[ring].min(axis=1)) < _LIT:
        return nothing
    down, across = np.gradient(numerics.gaussian(black, 1.5))
    edges = (across + 1j * down)[numerics.dilate(black, 1) & ~black]
    straight = abs((edges**4).sum()) > _STRAIGHT * (abs(edges) ** 4).sum()
    flat = np.median(_unevenness(grey)[ring]) < _FLAT / 3
    coloured = np.ptp(pixels[~black][::5], axis=1).mean() > _COLOURED
    inner = grey[~numerics.dilate(black, 2)]
    has_tissue = (np.abs(inner - np.median(grey[ring])) > 0.05).mean() > 0.02
    return (
        black
        if has_tissue and ((flat and straight) or (coloured and (flat or straight)))
        else nothing
    )


def _unevenness(values: Array) -> Array:
    return np.asarray(np.abs(values - numerics.gaussian(values, 0.8)))


def _ink(pixels: Array, light: Array, known: Array) -> Array:
    """Return long, narrow, even strokes that have no stain's hue or lie alone on the glass."""
    red, green, _ = pixels.transpose(2, 0, 1)
    dark, ink = known & (light < _INK_LIGHT), np.zeros(light.shape, bool)
    even = _unevenness(light) < _INK_EVENNESS * (1 - light)
    for candidates, any_hue in ((dark & (red < green + 0.02), False), (dark, True)):
        cores = numerics.erode(candidates, 1)
        strokes, _ = ndimage.label(numerics.dilate(cores, 1))
        for number, box in enumerate(ndimage.find_objects(strokes), 1):
            if max(side.stop - side.start for side in box) > _STROKE_LENGTH * max(light.shape):
                window = tuple(slice(max(side.start - 5, 0), side.stop + 5) for side in box)
                own = strokes[window] == number
                around = numerics.dilate(own, 4) & ~numerics.dilate(own, 2)
                if not (around.any() and _is_stroke(own, max(light.shape))):
                    continue
                inside, outside = (np.median(pixels[window][at], axis=0) for at in (own, around))
                if (
                    np.linalg.norm(inside - outside) > _INK_CONTRAST
                    and even[window][own & cores[window]].mean() > _EVEN_CORE
                    and (not any_hue or (light[window][around] > 0.93).mean() > _ON_GLASS)
                ):
                    ink[window] |= own
    rest = known & ~numerics.dilate(ink, 3) & (light < 0.93)
    return ink if rest.sum() > ink.sum() / 3 else np.zeros_like(ink)


def _is_stroke(inside: Array, side: int) -> bool:
    half_width = ndimage.distance_transform_edt(inside).max()
    narrow = half_width <= _STROKE_HALF_WIDTH * side
    return bool(narrow and inside.sum() > _STROKE_ASPECT * (2 * half_width) ** 2)


def _dots(side: Side, glass: float) -> "numerics.Scan | None":
    """Return many alike specks that lie evenly around the outside of all the others."""
    from scipy.spatial import ConvexHull, KDTree, QhullError

    grid = side.grid.fitted(_DOTS_OVERVIEW)
    dark = side.appearance.grey.on(grid, fill=255)[..., 0] < 255 * glass * _DOT_LIGHT
    labels, count = ndimage.label(dark, np.ones((3, 3)))
    if count < _FEWEST_DOTS:
        return None
    y, x = np.nonzero(labels)
    areas = np.bincount(own := labels[y, x])[1:]
    small = (areas >= _DOT_AREAS[0]) & (areas <= _DOT_AREAS[1])
    if small.sum() < _FEWEST_DOTS:
        return None
    alike = small & (
        np.abs(np.log(areas / np.median(np.repeat(areas[small], areas[small])))) < 0.45
    )
    centres = np.column_stack([np.bincount(own, at)[1:] / areas for at in (x, y)])[alike]
    if len(centres) < _FEWEST_DOTS:
        return None
    gaps = KDTree(centres).query(centres, 3)[0][:, 1:]
    pitch = np.median(gaps[:, 0])
    regular = np.abs(gaps[:, 0] / pitch - 1) < 0.15
    if regular.sum() < _FEWEST_DOTS or regular.mean() < _ON_HULL / 1.5:
        return None
    try:
        sides = ConvexHull(centres[regular]).equations
    except QhullError:  # They lie on one line.
        return None
    depths = -(centres[regular] @ sides[:, :2].T + sides[:, 2]).max(axis=1)
    if (depths < _NEAR_HULL * np.ptp(centres[regular], axis=0).max()).mean() < _ON_HULL:
        return None
    # The band takes in the dots that touch tissue, and the shapes in the frame's corners.
    inwards = -(grid.to_pixels(grid.every(2).points()) @ sides[:, :2].T + sides[:, 2]).max(axis=1)
    band = (inwards > -pitch) & (inwards < np.percentile(depths, 90) + pitch)
    return numerics.Scan.of(band.reshape(grid.every(2).shape), grid.every(2))
