"""elastix's point sets, and what transformix makes of them."""

import re
import string
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from histowarp.plugin import Frame, InputError, component
from histowarp.plugin.formats import (
    Counting,
    MemoryBudget,
    PointFile,
    PointFormat,
    new_text,
    read_text,
)
from histowarp_plugins.marks._whole import gathering, refuse_added

_MAX_BYTES = 64 * 2**20
_BYTES_PER_WORD = 300
_POINT = Counting(unit="itk")
_HEAD = re.compile(rb"\W*((point|index)[ \t]*[\r\n]|Point\t[^\n]*OutputPoint)", re.IGNORECASE)
_TRANSFORMIX = re.compile(r"OutputPoint = \[ (\S+) (\S+) \]")


@component("elastix")
class ElastixPoints(PointFormat):
    """elastix's `point` and `index` files, and transformix's output. It writes `point`.

    An `index` counts pixels. A `point` is in the physical space that ITK gives its image's file.
    """

    endings = ".txt", ".pts"

    def accepts(self, path: Path, head: bytes) -> bool:
        return bool(_HEAD.match(head.replace(b"\0", b"")))

    def read(self, path: Path, frame: Frame) -> Iterator[PointFile]:
        text = read_text(path, _MAX_BYTES)
        if pairs := _TRANSFORMIX.findall(text):
            yield PointFile([_floats(pair, path) for pair in pairs], counting=_POINT)
            return
        words = sum(map(text.count, string.whitespace))
        MemoryBudget(str(path), "save the points as CSV").spend(_BYTES_PER_WORD * words)
        (kind,), *lines = [line.split() for line in text.splitlines() if line.strip()]
        if not lines or lines[0] != [str(len(lines) - 1)]:
            count = max(len(lines) - 1, 0)
            raise InputError(f"{path}: its second line must count its {count} points")
        counting = Counting(stated=True) if kind.casefold() == "index" else _POINT
        points = [_floats(line, path) for line in lines[1:]]
        # Always `point`, because transformix rounds an `index`.
        yield PointFile(points, counting=counting, rewritten=_POINT)

    def create(self, path: Path) -> AbstractContextManager[Callable[[PointFile], None]]:
        def write(blocks: list[PointFile]) -> None:
            refuse_added(blocks[0], "an elastix file")
            rows = "".join(f"{x:.10g} {y:.10g}\n" for x, y in blocks[0].points)
            with new_text(path) as file:
                file.write(f"point\n{len(blocks[0].points)}\n{rows}")

        return gathering(write)


def _floats(words: list[str], path: Path) -> list[float]:
    try:
        x, y = map(float, words)
    except ValueError as error:
        raise InputError(f"{path}: {' '.join(words)!r} is not a point's x and y") from error
    return [x, y]
