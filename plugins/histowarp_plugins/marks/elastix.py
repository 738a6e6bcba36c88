"""elastix's point sets, and what transformix makes of them."""

import re
from collections.abc import Mapping
from pathlib import Path

from histowarp.plugin import Array, Frame, InputError, PointFile, PointFormat, component, read_text

_MAX_BYTES = 2**30
_TRANSFORMIX = re.compile(r"OutputPoint = \[ (\S+) (\S+) \]")


@component("elastix")
class ElastixPoints(PointFormat):
    """elastix's `point` and `index` files, and transformix's output. It writes `point`."""

    def accepts(self, path: Path, head: bytes) -> bool:
        first = head.decode("utf-8-sig", "replace").lstrip().partition("\n")[0]
        return first.strip().casefold() in ("point", "index") or bool(_TRANSFORMIX.search(first))

    def read(self, path: Path, frame: Frame) -> PointFile:
        text = read_text(path, _MAX_BYTES)
        if pairs := _TRANSFORMIX.findall(text):
            return PointFile([_floats(pair, path) for pair in pairs])
        _, *lines = [line.split() for line in text.splitlines() if line.strip()]
        if not lines or lines[0] != [str(len(lines) - 1)]:
            count = max(len(lines) - 1, 0)
            raise InputError(f"{path}: its second line must count its {count} points")
        return PointFile([_floats(line, path) for line in lines[1:]])

    def write(self, path: Path, file: PointFile, columns: Mapping[str, Array]) -> None:
        if columns:
            raise InputError(f"an elastix file has no room for {', '.join(columns)}: use a table")
        # Always `point`, because transformix rounds an `index`.
        rows = "".join(f"{x:.10g} {y:.10g}\n" for x, y in file.points)
        path.write_text(f"point\n{len(file.points)}\n{rows}", "utf-8")


def _floats(words: list[str], path: Path) -> list[float]:
    try:
        x, y = map(float, words)
    except ValueError as error:
        raise InputError(f"{path}: {' '.join(words)!r} is not a point's x and y") from error
    return [x, y]
