"""Components that read and write files of points and of annotations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from histowarp.interfaces.component import Component
from histowarp.values.arrays import Array
from histowarp.values.frames import Frame
from histowarp.values.marks import Annotations, PointFile


class MarkFormat(Component, ABC):
    """Base of the two kinds below. Of those that accept a file, the highest `priority` reads it."""

    kind: ClassVar[str] = "point or annotation format"
    priority: ClassVar[int] = 0

    @abstractmethod
    def accepts(self, path: Path, head: bytes) -> bool:
        """Decide quickly. `head` holds the file's first 512 bytes."""


class PointFormat(MarkFormat):
    """Rows of points: landmarks, guides or cells. `points` writes the format that it read."""

    kind = "point format"

    @abstractmethod
    def read(self, path: Path, frame: Frame) -> PointFile:
        """`frame` says which image's points are wanted, for a file that holds both."""

    @abstractmethod
    def write(self, path: Path, file: PointFile, columns: Mapping[str, Array]) -> None:
        """Write what `read` returned, with other `points`; NaN marks a row without a place.

        `columns` are more numbers (n,) to add by name. Raise `InputError` if there is no room.
        """


class AnnotationFormat(MarkFormat):
    """Shapes with classes: annotations, masks and cell outlines.

    An output is written by the format with the longest of the `endings` that match its name.
    """

    kind = "annotation format"
    endings: ClassVar[tuple[str, ...]]

    @abstractmethod
    def read(self, path: Path, viewer_origin: tuple[float, float]) -> Annotations:
        """`viewer_origin` is the pixel (x, y) from which a slide viewer counts; mostly (0, 0)."""

    @abstractmethod
    def write(
        self, path: Path, annotations: Annotations, viewer_origin: tuple[float, float]
    ) -> None:
        """Write shapes that this or another format read. It may be called twice for one read."""
