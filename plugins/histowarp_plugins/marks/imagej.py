"""ImageJ's ROIs."""

import dataclasses
import re
import struct
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from histowarp.plugin import AnnotationFormat, Annotations, Counting, InputError, component
from histowarp_plugins.marks import _outlines
from histowarp_plugins.marks._outlines import Entry
from histowarp_plugins.marks._whole import gathering

_MAX_BYTES = 256 * 2**20
_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4
_CENTRE = 0.5
"""ImageJ counts areas from a pixel's corner, but lines and points from its centre."""
_KEPT = (
    *("props", "group", "stroke_color", "fill_color", "stroke_width", "float_stroke_width"),
    *("position", "c_position", "z_position", "t_position"),
)
_CLASS = re.compile(r"^class: (.*)$", re.MULTILINE)


@component("imagej")
class ImageJRois(AnnotationFormat):
    """The ROI Manager's .zip, or one .roi. A class is kept as the property `class`."""

    endings = ".zip", ".roi"
    counting = Counting(corner=True)

    def accepts(self, path: Path, head: bytes) -> bool:
        return head.startswith(b"Iout") or (head.startswith(b"PK") and b".roi" in head)

    def read(self, path: Path) -> Iterator[Annotations]:
        from roifile import ImagejRoi

        try:
            entries = [_entry(ImagejRoi.frombytes(data), name) for name, data in _stored(path)]
        except (ValueError, RuntimeError, struct.error, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read the ROIs of {path}: {error}") from error
        yield _outlines.as_block(entries)

    def create(self, path: Path) -> AbstractContextManager[Callable[[Annotations], None]]:
        return gathering(partial(_write, path))


def _stored(path: Path) -> list[tuple[str, bytes]]:
    if not zipfile.is_zipfile(path):
        return [(path.stem, path.read_bytes())]
    with zipfile.ZipFile(path) as archive:
        rois = [
            at for at in archive.infolist() if re.fullmatch(r"(?!__MACOSX).*\.roi", at.filename)
        ]
        if sum(at.file_size for at in rois) > _MAX_BYTES:
            raise ValueError(f"they are past the limit of {_MAX_BYTES >> 20} MB")
        return [(Path(at.filename).stem, archive.read(at)) for at in rois]


def _entry(roi: Any, name: str) -> Entry:
    colour = tuple(roi.stroke_color[1:]) if any(roi.stroke_color or b"") else None
    stated = _CLASS.search(roi.props)
    kind = stated[1] if stated else f"Group {roi.group}" if roi.group else "Unclassified"
    return Entry(_shape(roi), kind, roi.name or name, colour, roi)


def _shape(roi: Any) -> Any:
    import shapely
    from roifile import ROI_TYPE

    parts = [np.asarray(part, float) for part in roi.coordinates(multi=True)]
    if roi.composite:  # Where outlines overlap, they leave a hole.
        areas = (
            shapely.make_valid(shapely.Polygon(p), method="structure") for p in parts if len(p) > 3
        )
        return reduce(shapely.symmetric_difference, areas, shapely.Polygon())
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        box = np.array([[roi.left, roi.top], [roi.right, roi.bottom]], float)
        if roi.widthd:
            box = np.cumsum([[roi.xd, roi.yd], [roi.widthd, roi.heightd]], axis=0)
        oval = roi.roitype == ROI_TYPE.OVAL
        return shapely.Polygon(_outlines.ellipse(box)) if oval else shapely.box(*box.ravel())
    if roi.roitype == ROI_TYPE.POINT and len(parts[0]) > 1:
        return shapely.MultiPoint(parts[0] + _CENTRE)
    closed = roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
    return _outlines.shape_of(parts[0] + (0 if closed else _CENTRE), closed=closed)


def _write(path: Path, blocks: list[Annotations]) -> None:
    rois = [_described(roi, e) for e in _outlines.entries_of(blocks) for roi in _drawn(e.shape)]
    if path.suffix.lower() == ".roi":
        if len(rois) != 1:
            raise InputError(f"{path.name} can hold one ROI, not {len(rois)}: write .zip")
        path.write_bytes(rois[0].tobytes())
        return
    used: Counter[str] = Counter()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for roi in rois:
            name = re.sub(r'[/\\:*?"<>|\x00-\x1f]', "_", roi.name)[:100]
            used[name.casefold()] += 1
            again = f" ({used[name.casefold()]})" * (used[name.casefold()] > 1)
            archive.writestr(f"{name}{again}.roi", roi.tobytes())


def _drawn(shape: Any) -> Iterator[Any]:
    from roifile import ROI_TYPE, ImagejRoi

    parts = list(_outlines.simple_parts(shape))
    areas = [part for part in parts if part.geom_type == "Polygon"]
    rings = [_outlines.vertices_of(r) for area in areas for r in (area.exterior, *area.interiors)]
    if len(rings) == 1:
        yield dataclasses.replace(ImagejRoi.frompoints(rings[0]), roitype=ROI_TYPE.POLYGON)
    elif rings:
        yield _composite(rings)
    for part in (part for part in parts if part.geom_type != "Polygon"):
        kind = ROI_TYPE.POLYLINE if part.geom_type == "LineString" else ROI_TYPE.POINT
        roi = ImagejRoi.frompoints(_outlines.vertices_of(part) - _CENTRE)
        yield dataclasses.replace(roi, roitype=kind)


def _composite(rings: list[Any]) -> Any:
    from roifile import ROI_TYPE, ImagejRoi

    def steps(ring: Any) -> Any:
        kinds = [_MOVE_TO] + [_LINE_TO] * (len(ring) - 1)
        return np.append(np.column_stack([kinds, ring]), _CLOSE)

    path = np.concatenate([steps(ring) for ring in rings]).astype(np.float32)
    box = ImagejRoi.frompoints(np.vstack(rings))
    sides = {side: getattr(box, side) for side in ("left", "top", "right", "bottom")}
    return ImagejRoi(
        roitype=ROI_TYPE.RECT, shape_roi_size=len(path), multi_coordinates=path, **sides
    )


def _described(roi: Any, entry: Entry) -> Any:
    facts: dict[str, Any] = {"name": entry.name or entry.kind or "ROI"}
    if entry.original:
        facts |= {key: getattr(entry.original, key) for key in _KEPT}
        if entry.original.n_coordinates == roi.n_coordinates:
            facts |= {
                key: getattr(entry.original, key) for key in ("counters", "counter_positions")
            }
    else:
        facts["props"] = f"class: {' '.join(entry.kind.split())}\n" if entry.kind else ""
        if entry.colour:
            facts["stroke_color"] = bytes([255, *(part % 256 for part in entry.colour)])
    return dataclasses.replace(roi, **facts)
