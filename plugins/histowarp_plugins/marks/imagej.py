"""ImageJ's ROIs."""

import dataclasses
import re
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from histowarp.plugin import InputError, component
from histowarp.plugin.formats import AnnotationFormat, Annotations, Counting, MemoryBudget
from histowarp_plugins.marks import _outlines
from histowarp_plugins.marks._outlines import Annotation
from histowarp_plugins.marks._roi_shapes import CENTRE, CLOSE, LINE_TO, MOVE_TO, shape_of_roi
from histowarp_plugins.marks._whole import BYTES_PER_SHAPE, BYTES_PER_VERTEX, gathering

_BYTES_PER_STORED_BYTE, _BYTES_PER_POINT, _BYTES_PER_PATH_NUMBER = 8, 400, 100
"""What each takes in memory while it becomes a shape."""
_DAMAGE = ValueError, TypeError, RuntimeError, struct.error, zipfile.BadZipFile, zlib.error
_KEPT = (
    *("props", "group", "stroke_color", "fill_color", "stroke_width", "float_stroke_width"),
    *("position", "c_position", "z_position", "t_position"),
)
_OF_EACH_POINT = "counters", "counter_positions"
_CLASS = re.compile(r"^class: (.*)$", re.MULTILINE)


@component("imagej")
class ImageJRois(AnnotationFormat):
    """The ROI Manager's .zip, or one .roi. A class is kept as the property `class`."""

    endings = ".zip", ".roi"
    counting = Counting(corner=True)

    def accepts(self, path: Path, head: bytes) -> bool:
        return head.startswith(b"Iout") or (head.startswith(b"PK") and b".roi" in head)

    def read(self, path: Path) -> Iterator[Annotations]:
        budget = MemoryBudget(str(path), "split it, or convert it to GeoJSON")
        try:
            annotations = [_annotation(data, name, budget) for name, data in _stored(path, budget)]
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"cannot read the ROIs of {path}: {error}") from error
        yield _outlines.as_block(annotations)

    def create(self, path: Path) -> AbstractContextManager[Callable[[Annotations], None]]:
        return gathering(partial(_write, path))


def _stored(path: Path, budget: MemoryBudget) -> Iterator[tuple[str, bytes]]:
    if not zipfile.is_zipfile(path):
        budget.spend(_BYTES_PER_STORED_BYTE * path.stat().st_size)
        yield path.stem, path.read_bytes()
        return
    with zipfile.ZipFile(path) as archive:
        rois = [
            at for at in archive.infolist() if re.fullmatch(r"(?!__MACOSX).*\.roi", at.filename)
        ]
        budget.spend(sum(BYTES_PER_SHAPE + _BYTES_PER_STORED_BYTE * at.file_size for at in rois))
        for member in rois:
            with archive.open(member) as file:
                yield Path(member.filename).stem, file.read(member.file_size)


def _annotation(data: bytes, name: str, budget: MemoryBudget) -> Annotation:
    import shapely
    from roifile import ROI_TYPE, ImagejRoi

    roi = ImagejRoi.frombytes(data)
    if roi.roitype == ROI_TYPE.POINT:
        budget.spend(_BYTES_PER_POINT * roi.n_coordinates)
    budget.spend(_BYTES_PER_PATH_NUMBER * max(roi.shape_roi_size, 0))
    shape = shape_of_roi(roi)
    budget.spend(BYTES_PER_VERTEX * int(shapely.get_num_coordinates(shape)))
    _, red, green, blue = roi.stroke_color
    colour = (red, green, blue) if any(roi.stroke_color) else None
    stated = _CLASS.search(roi.props)
    kind = stated[1] if stated else f"Group {roi.group}" if roi.group else "Unclassified"
    return Annotation(shape, kind, roi.name or name, colour, roi)


def _write(path: Path, blocks: list[Annotations]) -> None:
    rois = [_described(roi, e) for e in _outlines.annotations_in(blocks) for roi in _drawn(e.shape)]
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
        roi = ImagejRoi.frompoints(_outlines.vertices_of(part) - CENTRE)
        yield dataclasses.replace(roi, roitype=kind)


def _composite(rings: list[Any]) -> Any:
    from roifile import ROI_TYPE, ImagejRoi

    def steps(ring: Any) -> Any:
        kinds = [MOVE_TO] + [LINE_TO] * (len(ring) - 1)
        return np.append(np.column_stack([kinds, ring]), CLOSE)

    path = np.concatenate([steps(ring) for ring in rings]).astype(np.float32)
    box = ImagejRoi.frompoints(np.vstack(rings))
    sides = {side: getattr(box, side) for side in ("left", "top", "right", "bottom")}
    return ImagejRoi(
        roitype=ROI_TYPE.RECT, shape_roi_size=len(path), multi_coordinates=path, **sides
    )


def _described(roi: Any, annotation: Annotation) -> Any:
    from roifile import ROI_TYPE

    facts: dict[str, Any] = {"name": annotation.name or annotation.kind or "ROI"}
    if annotation.original:
        facts |= {key: getattr(annotation.original, key) for key in _KEPT}
        if roi.roitype == ROI_TYPE.POINT and annotation.original.counters is not None:
            kept = slice(None) if annotation.kept is None else annotation.kept
            facts |= {key: getattr(annotation.original, key)[kept] for key in _OF_EACH_POINT}
    else:
        facts["props"] = f"class: {' '.join(annotation.kind.split())}\n" if annotation.kind else ""
        if annotation.colour:
            facts["stroke_color"] = bytes([255, *(part % 256 for part in annotation.colour)])
    for key in ("name", "props"):
        facts[key] = _JavaText(facts[key].encode(errors="replace").decode())
    return dataclasses.replace(roi, **facts)


class _JavaText(str):
    """roifile stores `len` as a text's length, where ImageJ counts an emoji as two characters."""

    __slots__ = ()

    def __len__(self) -> int:
        return len(self.encode("utf-16-le")) // 2
