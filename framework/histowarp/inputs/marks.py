"""Opens files of points and annotations through the format plugins."""

from os import PathLike
from pathlib import Path

import numpy as np

from histowarp.composition.choosing import reader_for
from histowarp.composition.registry import Registry
from histowarp.interfaces.component import blaming
from histowarp.interfaces.formats import head_of
from histowarp.interfaces.mark_formats import AnnotationFormat, MarkFormat, PointFormat
from histowarp.values.errors import InputError, PluginError
from histowarp.values.frames import Frame
from histowarp.values.marks import Annotations, PointFile


def format_of(path: Path, registry: Registry) -> MarkFormat:
    try:
        found = reader_for(MarkFormat, path, head_of(path), registry)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if found is None:
        raise InputError(f"no point or annotation format knows {path}")
    return found


def read_points(path: Path, frame: Frame, registry: Registry) -> PointFile:
    """Read a point file, or the vertices of annotations."""
    reader = format_of(path, registry)
    if not isinstance(reader, PointFormat):
        return PointFile(read_annotations(path, (0, 0), registry).points)
    with blaming(reader):
        file = reader.read(path, frame)
    if not isinstance(file, PointFile) or not len(file.points) == len(file.groups) == len(
        file.paired
    ):
        raise PluginError(f"point format {reader.name!r} returned no PointFile of one length")
    if len(file.points) == 0:
        raise InputError(f"{path} holds no points")
    if np.isinf(file.points).any():
        raise InputError(f"{path} holds an infinite coordinate")
    return file


def read_annotations(
    path: Path, viewer_origin: tuple[float, float], registry: Registry
) -> Annotations:
    reader = format_of(path, registry)
    if not isinstance(reader, AnnotationFormat):
        names = ", ".join(sorted(cls.name for cls in registry.all_of(AnnotationFormat)))
        raise InputError(f"{path} is in none of the annotation formats: {names}")
    with blaming(reader):
        found = reader.read(path, viewer_origin)
    if not isinstance(found, Annotations) or len(found.shapes) != len(found.classes):
        raise PluginError(f"annotation format {reader.name!r} returned no class for each shape")
    return found


def holds_annotations(given: object, registry: Registry) -> bool:
    if not isinstance(given, str | PathLike):
        return False
    return isinstance(format_of(Path(given), registry), AnnotationFormat)
