"""BigWarp's landmarks. They hold both images' points, each in the unit that Fiji shows it in."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from histowarp.plugin import Frame, InputError, component
from histowarp.plugin.formats import (
    Counting,
    MemoryBudget,
    PointFile,
    PointFormat,
    find_table,
    new_table,
    new_text,
    open_text,
    read_text,
)
from histowarp_plugins.marks._whole import gathering, json_bytes, refuse_added

_COUNTING = Counting(unit="fiji")
_ROW = re.compile(
    rb"""^[^,;\t\n]*[,;\t] *"?(true|false)"? *([,;\t] *"?([-+\d.,E]+|Infinity)"? *){4}""",
    re.IGNORECASE | re.MULTILINE,
)
_WIDTHS = 6, 8
_UNSET = "Infinity"
_MAX_BYTES = 64 * 2**20


@component("bigwarp")
class BigWarp(PointFormat):
    """BigWarp's CSV. Inactive rows are not landmarks."""

    endings = (".csv",)

    def accepts(self, path: Path, head: bytes) -> bool:
        first = _ROW.search(head := head.replace(b"\0", b""))
        above = head[: first.start()].splitlines() if first else []
        # A title may stand above its rows, but a header may not.
        return bool(first) and all(len(re.findall(rb"[^,;\t]+", line)) < 4 for line in above)

    def read(self, path: Path, frame: Frame) -> Iterator[PointFile]:
        if (table := find_table(path, _is_row, has_header=False)) is None:
            raise InputError(f"{path}: a BigWarp row has 6 cells, or 8 in 3-D")
        for rows in table.blocks():
            fixed = len(rows.columns) // 2 + 1
            both = {"moving": (2, 3), "fixed": (fixed, fixed + 1)}
            points = {side: rows.numbers(columns) for side, columns in both.items()}
            active = np.array([cell.casefold() == "true" for cell in rows.text(1)])
            paired = active & np.isfinite(np.hstack([*points.values()])).all(axis=1)
            yield PointFile(points[frame], (), paired, (rows, both[frame]), _COUNTING)

    @contextmanager
    def create(self, path: Path) -> Iterator[Callable[[PointFile], None]]:
        def add(block: PointFile) -> None:
            refuse_added(block, "a BigWarp file")
            rows, columns = block.original
            append(rows.with_numbers(columns, block.points, {}, missing=_UNSET))

        with new_table(path) as append:
            yield add


def _is_row(cells: list[str]) -> bool:
    return len(cells) in _WIDTHS and cells[1].strip().casefold() in ("true", "false")


@component("bigwarp-json")
class BigWarpJson(PointFormat):
    """BigWarp's landmarks as JSON, by themselves or in a project."""

    priority = 1
    endings = (".json",)

    def accepts(self, path: Path, head: bytes) -> bool:
        if not path.name.lower().endswith((".json", ".json.gz")):
            return False
        with open_text(path) as file:
            return bool(re.search('"(moving|fixed)Points"', file.read(2**20)))

    def read(self, path: Path, frame: Frame) -> Iterator[PointFile]:
        text = read_text(path, _MAX_BYTES)
        # It is parsed to be read and to be written, and its points are copied.
        MemoryBudget(str(path), "export the landmarks as CSV").spend(4 * json_bytes(text))
        try:
            found = _landmarks_in(json.loads(text))
            points = {side: _xy(found[f"{side}Points"]) for side in ("moving", "fixed")}
            paired = np.isfinite(np.hstack([*points.values()])).all(axis=1)
            paired &= np.array(found.get("active", True), bool)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is not BigWarp's JSON: {error}") from error
        yield PointFile(points[frame], (), paired, (text, frame), _COUNTING)

    def create(self, path: Path) -> AbstractContextManager[Callable[[PointFile], None]]:
        def write(blocks: list[PointFile]) -> None:
            refuse_added(blocks[0], "a BigWarp file")
            text, frame = blocks[0].original
            document, points = json.loads(text), np.nan_to_num(blocks[0].points, nan=np.inf)
            for row, new in zip(_landmarks_in(document)[f"{frame}Points"], points, strict=True):
                row[:2] = new.tolist()
            with new_text(path) as file:
                json.dump(document, file, indent=2, ensure_ascii=False)

        return gathering(write)


def _landmarks_in(node: Any) -> Any:
    if not isinstance(node, dict) or "movingPoints" in node:
        return node if isinstance(node, dict) else None
    return next(filter(None, map(_landmarks_in, node.values())), None)


def _xy(rows: list[list[Any]]) -> Any:
    points = np.array([row[:2] for row in rows], float).reshape(len(rows), 2)
    return np.where(np.isfinite(points).all(axis=1, keepdims=True), points, np.nan)
