"""Components that read and write files of points and of annotations, a block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar

from histowarp.interfaces.component import Component
from histowarp.values.frames import Frame
from histowarp.values.marks import Annotations, Counting, PointFile


class MarkFormat(Component, ABC):
    """Base of the two kinds below. Of those that accept a file, the highest `priority` reads it.

    It writes names that have one of its `endings`, or the ending of the file that it read.
    """

    kind: ClassVar[str] = "point or annotation format"
    priority: ClassVar[int] = 0
    endings: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def accepts(self, path: Path, head: bytes) -> bool:
        """Decide quickly. `head` holds the first 512 bytes, unpacked if the file is compressed."""


class PointFormat(MarkFormat):
    """Rows of points: landmarks, guides or cells. It writes only rows that it read itself."""

    kind = "point format"

    @abstractmethod
    def read(self, path: Path, frame: Frame) -> Iterator[PointFile]:
        """Yield the rows, at once or in blocks. A file may hold each `frame`'s points."""

    @abstractmethod
    def create(self, path: Path) -> AbstractContextManager[Callable[[PointFile], None]]:
        """Yield a function that writes each block that `read` gave, with its new `points`.

        Raise `InputError` if there is no room for its `added` columns.
        """


class AnnotationFormat(MarkFormat):
    """Shapes with classes: annotations, masks and cell outlines, in the file's own `counting`."""

    kind = "annotation format"
    counting: ClassVar[Counting] = Counting()

    @abstractmethod
    def read(self, path: Path) -> Iterator[Annotations]:
        """Yield the shapes, at once or in blocks."""

    @abstractmethod
    def create(self, path: Path) -> AbstractContextManager[Callable[[Annotations], None]]:
        """Yield a function that writes each block, which this or another format read.

        One block may be written to two files, so leave its `original` as it is.
        """
