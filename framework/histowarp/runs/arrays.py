"""A run's transforms and maps as entries of its record, with their arrays in files beside it."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import numpy as np

from histowarp import numerics
from histowarp.numerics.piecewise import chain_of
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine, Transform

JsonObject: TypeAlias = dict[str, Any]

_MAPPED_FROM_BYTES = 16 * 2**20


@attrs.define
class PartWriter:
    """Writes each part once, however many steps share it. A part follows those that it uses."""

    folder: Path
    entries: list[JsonObject] = attrs.Factory(list)
    _numbers: dict[Transform, int] = attrs.Factory(dict)
    _territories: dict["numerics.Territories", JsonObject] = attrs.Factory(dict)

    def numbers(self, transform: Transform) -> list[int]:
        for part in transform.parts:
            if part not in self._numbers:
                self.entries.append(self._entry(part))
                self._numbers[part] = len(self.entries) - 1
        return [self._numbers[part] for part in transform.parts]

    def _entry(self, part: Transform) -> JsonObject:
        if isinstance(part, Affine):
            return {"matrix": part.matrix}
        if isinstance(part, numerics.Field):
            # Windows cannot replace a file that is mapped, so a large field never reuses a name.
            unique = f"-{uuid.uuid4().hex[:8]}" * (part.tiles.nbytes > _MAPPED_FROM_BYTES // 2)
            np.save(self.folder / (name := f"field-{len(self.entries)}{unique}.npy"), part.tiles)
            return {"field": name, "grid": attrs.asdict(part.grid)}
        assert isinstance(part, numerics.Piecewise)
        routes = [
            {"source": r.source, "target": r.target, "transform": self.numbers(r.transform)}
            for r in part.routes
        ]
        source, target = self._labels(part.source), self._labels(part.target)
        return {"routes": routes, "source": source, "target": target, "guessing": part.guessing}

    def _labels(self, territories: "numerics.Territories") -> JsonObject:
        if territories not in self._territories:
            name, labels = f"territories-{len(self._territories)}.npy", territories.labels
            np.save(self.folder / name, labels.astype(np.min_scalar_type(labels.max())))
            self._territories[territories] = {"file": name, "grid": attrs.asdict(territories.grid)}
        return self._territories[territories]


def read_parts(entries: list[JsonObject], folder: Path) -> list[Transform]:
    parts: list[Transform] = []
    known: dict[str, numerics.Territories] = {}

    def territories(entry: JsonObject) -> "numerics.Territories":
        if (name := entry["file"]) not in known:
            known[name] = numerics.Territories(Grid(**entry["grid"]), _array(folder, name))
        return known[name]

    for entry in entries:
        if "matrix" in entry:
            parts.append(Affine(entry["matrix"]))
        elif "field" in entry:
            parts.append(numerics.Field(Grid(**entry["grid"]), _array(folder, entry["field"])))
        else:
            routes = tuple(
                numerics.Route(r["source"], r["target"], chained(r["transform"], parts))
                for r in entry["routes"]
            )
            sides = territories(entry["source"]), territories(entry["target"])
            parts.append(numerics.Piecewise(*sides, routes, entry["guessing"]))
    return parts


def chained(numbers: list[int], parts: list[Transform]) -> Transform:
    return chain_of(tuple(parts[number] for number in numbers))


def write_map(
    values: "numerics.Scan | None", folder: Path, name: str, dtype: str
) -> JsonObject | None:
    if values is None:
        return None
    np.save(folder / name, values.on(values.grid)[..., 0].astype(dtype))
    return {"file": name, "grid": attrs.asdict(values.grid)}


def read_map(entry: JsonObject | None, folder: Path) -> "numerics.Scan | None":
    if entry is None:
        return None
    pixels, grid = _array(folder, entry["file"]).astype("f4"), Grid(**entry["grid"])
    if pixels.shape != grid.shape:
        raise ValueError(f"{entry['file']} does not fit its grid")
    return numerics.Scan.of(pixels, grid)


def checksums_in(folder: Path) -> dict[str, int]:
    return {path.name: _checksum(path) for path in sorted(folder.glob("*.np[yz]"))}


def check_arrays(checksums: Mapping[str, int], folder: Path) -> None:
    """A copy that was cut short, or a power cut, may leave a file of the right size with zeros."""
    for name, known in checksums.items():
        if _checksum(folder / Path(name).name) != known:
            raise ValueError(f"{name} is not as it was written")


def _checksum(path: Path) -> int:
    from isal import isal_zlib

    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = isal_zlib.crc32(block, checksum)
    return checksum


def _array(folder: Path, name: str) -> Array:
    path = folder / Path(name).name
    if name.startswith("field") and path.stat().st_size > _MAPPED_FROM_BYTES:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    array = np.ascontiguousarray(np.load(path, allow_pickle=False))
    if not np.isfinite(array).all():
        raise ValueError(f"{path.name} holds NaN or infinity")
    return array
