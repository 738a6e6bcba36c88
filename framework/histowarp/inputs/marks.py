"""Opens files of points and annotations through the format plugins."""

from collections.abc import Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np

from histowarp.composition.choosing import reader_for
from histowarp.composition.registry import Registry
from histowarp.files.budget import MemoryBudget
from histowarp.files.text import unpacked_head
from histowarp.inputs.counting import to_pixels
from histowarp.inputs.record import ImageRecord
from histowarp.interfaces.component import blaming
from histowarp.interfaces.mark_formats import AnnotationFormat, MarkFormat, PointFormat
from histowarp.values.errors import InputError, PluginError
from histowarp.values.frames import Frame
from histowarp.values.marks import Annotations, PointFile

B = TypeVar("B", PointFile, Annotations)

_BYTES_PER_ROW, _BYTES_PER_SHAPE, _BYTES_PER_VERTEX = 256, 1000, 48
"""What each takes in memory, with the copies that converting it makes."""


def format_of(path: Path, registry: Registry) -> MarkFormat:
    found = reader_for(MarkFormat, path, unpacked_head(path), registry)
    if found is None:
        raise InputError(f"no point or annotation format knows {path}")
    return found


def point_blocks(reader: PointFormat, path: Path, frame: Frame) -> Iterator[PointFile]:
    count = 0
    with blaming(reader):
        for block in reader.read(path, frame):
            rows = len(block.points) if isinstance(block, PointFile) else None
            if rows is None or len(block.paired) != rows or len(block.groups) not in (0, rows):
                raise PluginError(f"point format {reader.name!r} gave no PointFile of one length")
            if np.isinf(block.points).any():
                raise InputError(f"{path} holds an infinite coordinate")
            count += rows
            yield block
    if count == 0:
        raise InputError(f"{path} holds no points")


def annotation_blocks(reader: AnnotationFormat, path: Path) -> Iterator[Annotations]:
    with blaming(reader):
        for block in reader.read(path):
            if not isinstance(block, Annotations) or len(block.shapes) != len(block.classes):
                raise PluginError(f"annotation format {reader.name!r} gave no class for each shape")
            yield block


def read_points(path: Path, frame: Frame, registry: Registry) -> PointFile:
    """Read a whole point file, or the vertices of annotations, as the file counts them."""
    reader = format_of(path, registry)
    if isinstance(reader, AnnotationFormat):
        return PointFile(_whole(reader, path).points, counting=reader.counting)
    assert isinstance(reader, PointFormat)
    blocks = _held(point_blocks(reader, path, frame), path)
    return PointFile(
        np.vstack([block.points for block in blocks]),
        tuple(chain.from_iterable(block.groups for block in blocks)),
        np.concatenate([block.paired for block in blocks]),
        counting=blocks[0].counting,
    )


def read_annotations(path: Path, record: ImageRecord | None, registry: Registry) -> Annotations:
    """Read a whole file of annotations into an image's pixels or, without one, as they are."""
    reader = format_of(path, registry)
    if not isinstance(reader, AnnotationFormat):
        names = ", ".join(sorted(cls.name for cls in registry.all_of(AnnotationFormat)))
        raise InputError(f"{path} is in none of the annotation formats: {names}")
    found = _whole(reader, path)
    return found if record is None else found.moved(to_pixels(reader.counting, record, "moving"))


def holds_annotations(given: object, registry: Registry) -> bool:
    if not isinstance(given, str | PathLike) or Path(given).is_dir():
        return False
    return isinstance(format_of(Path(given), registry), AnnotationFormat)


def _whole(reader: AnnotationFormat, path: Path) -> Annotations:
    blocks = _held(annotation_blocks(reader, path), path)
    return Annotations(
        np.concatenate([np.empty(0, object), *(block.shapes for block in blocks)]),
        tuple(chain.from_iterable(block.classes for block in blocks)),
    )


def _held(blocks: Iterator[B], path: Path) -> list[B]:
    """Landmarks and masks are held whole, unlike what `points` carries."""
    held: list[B] = []
    budget = MemoryBudget(f"{path}, as landmarks or a mask,", "keep fewer points or shapes")
    for block in blocks:
        if isinstance(block, PointFile):
            unneeded: dict[str, Any] = {"labels": None, "parts": (), "more": ()}
            texts, size = sum(map(len, block.groups)), _BYTES_PER_ROW * len(block.points)
        else:
            unneeded = {"names": (), "colours": ()}
            texts = sum(len(name or "") for name in block.classes)
            size = _BYTES_PER_SHAPE * len(block.shapes) + _BYTES_PER_VERTEX * len(block.points)
        budget.spend(size + texts)
        held.append(attrs.evolve(block, original=None, **unneeded))
    return held
