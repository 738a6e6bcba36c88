"""The shape that ImageJ draws for a ROI, of which a file may hold only the control points."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from histowarp.plugin import Array, Points
from histowarp_plugins.marks import _curves, _outlines

MOVE_TO, LINE_TO, QUAD_TO, CUBIC_TO, CLOSE = range(5)
"""The steps of a composite's path, as Java numbers them."""
_POINTS_AFTER = {MOVE_TO: 1, LINE_TO: 1, QUAD_TO: 2, CUBIC_TO: 3, CLOSE: 0}
CENTRE = 0.5
"""ImageJ counts areas from a pixel's corner, but lines and points from its centre."""


def shape_of_roi(roi: Any) -> Any:
    import shapely
    from roifile import ROI_OPTIONS, ROI_TYPE

    if roi.multi_coordinates is not None:
        return _even_odd(list(_rings(roi.multi_coordinates)))
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        box = np.array([[roi.left, roi.top], [roi.right, roi.bottom]], float)
        if roi.widthd:
            box = np.cumsum([[roi.xd, roi.yd], [roi.widthd, roi.heightd]], axis=0)
        if roi.roitype == ROI_TYPE.OVAL:
            return shapely.Polygon(_curves.ellipse(box))
        if roi.rounded_rect_arc_size > 0:
            return shapely.Polygon(_curves.rounded_box(box, roi.rounded_rect_arc_size))
        return shapely.box(*box.ravel())
    vertices = np.asarray(roi.coordinates(), float)
    if roi.roitype == ROI_TYPE.POINT and len(vertices) > 1:
        return shapely.MultiPoint(vertices + CENTRE)
    closed = roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
    if roi.options & ROI_OPTIONS.SPLINE_FIT and len(vertices) > 2:
        vertices = _curves.centripetal_spline(vertices, closed=closed)
    return _outlines.shape_of(vertices + (0 if closed else CENTRE), closed=closed)


def _rings(path: Array) -> Iterator[Points]:
    numbers, at = path.tolist(), 0
    ring: list[list[float]] = []
    while at < len(numbers):
        step, count = numbers[at], _POINTS_AFTER.get(numbers[at], -1)
        if count < 0 or at + 2 * count >= len(numbers) or (step != MOVE_TO and not ring):
            raise ValueError("a composite's path is damaged")
        controls = [numbers[at + 1 + 2 * n : at + 3 + 2 * n] for n in range(count)]
        if step in (MOVE_TO, CLOSE):
            yield np.array(ring)
            ring = controls or ring[:1]
        else:
            ring += controls if step == LINE_TO else _curves.bezier([ring[-1], *controls]).tolist()
        at += 1 + 2 * count
    yield np.array(ring)


def _even_odd(rings: list[Points]) -> Any:
    """Where outlines overlap, they leave a hole. Joining them in pairs keeps thousands quick."""
    import shapely

    if not all(np.isfinite(ring).all() for ring in rings):
        raise ValueError("a coordinate is not a number")
    outlines = [shapely.Polygon(ring) for ring in rings if len(ring) > 2] or [shapely.Polygon()]
    areas = list(shapely.make_valid(outlines, method="structure", keep_collapsed=False))
    while len(areas) > 1:
        odd = areas[-1:] * (len(areas) % 2)
        areas = [*shapely.symmetric_difference(areas[:-1:2], areas[1::2]), *odd]
    return areas[0]
