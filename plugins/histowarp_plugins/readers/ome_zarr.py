"""OME-Zarr 0.4 and 0.5."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from histowarp.plugin import (
    MICROMETRES_PER,
    RGB,
    Array,
    Channel,
    ImageInfo,
    ImageSource,
    InputError,
    Reader,
    Selection,
    Window,
    component,
)
from histowarp_plugins.readers._common import level_grids


@component("ome-zarr")
class ZarrReader(Reader):
    """An OME-Zarr image, or a folder of them as bioformats2raw writes it."""

    def accepts(self, path: Path, head: bytes) -> bool:
        return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))

    def open(self, path: Path, selection: Selection) -> ImageSource:
        import zarr

        root = zarr.open_group(path, mode="r")
        groups = [root] if "multiscales" in _ome(root) else [g for _, g in root.groups()]
        scenes = sorted(filter(_is_tissue, groups), key=lambda g: (len(g.path), g.path))
        if not scenes:
            raise InputError("it is a Zarr folder without an OME multiscale image")
        return _ZarrSource(scenes[selection.index("scene", len(scenes))], selection)


def _ome(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _is_tissue(group: Any) -> bool:
    images = _ome(group).get("multiscales")
    return bool(images) and images[0].get("name") not in ("label image", "macro image")


class _ZarrSource(ImageSource):
    def __init__(self, group: Any, selection: Selection) -> None:
        image = _ome(group)["multiscales"][0]
        self._arrays = [group[dataset["path"]] for dataset in image["datasets"]]
        self._axes = [axis["name"].lower() for axis in image["axes"]]
        sizes = [dict(zip(self._axes, array.shape, strict=True)) for array in self._arrays]
        others = {axis: n for axis, n in sizes[0].items() if axis not in ("c", "y", "x")}
        plane = selection.index("plane", math.prod(others.values()))
        position = np.unravel_index(plane, tuple(others.values()) or (1,))
        self._plane = dict(zip(others, map(int, position), strict=False))
        # Levels that are thinned along z as well hold other planes.
        kept = [size for size in sizes if others.items() <= size.items()]
        self.info = ImageInfo(
            levels=level_grids([(size["y"], size["x"]) for size in kept]),
            dtype=np.dtype(self._arrays[0].dtype).newbyteorder("="),
            channels=_channels(_ome(group), sizes[0].get("c", 1)),
            pixel_size=_pixel_size(image, self._axes),
            pixel_size_source="OME-Zarr metadata",
        )

    def read(self, level: int, window: Window) -> Array:
        where = {"c": slice(None), "y": window[0], "x": window[1]}
        pixels = self._arrays[level][tuple({**where, **self._plane}[axis] for axis in self._axes)]
        left = [axis for axis in self._axes if axis in where]
        ordered = pixels.transpose([left.index(axis) for axis in "yxc" if axis in left])
        return np.ascontiguousarray(np.atleast_3d(ordered), self.info.dtype)


def _pixel_size(image: Any, axes: list[str]) -> tuple[float, float] | None:
    steps = [*image["datasets"][0]["coordinateTransformations"]]
    steps += image.get("coordinateTransformations", [])
    scale = np.prod([step["scale"] for step in steps if step["type"] == "scale"], axis=0)
    x, y = (
        float(scale[i]) * MICROMETRES_PER.get(image["axes"][i].get("unit"), 0)
        for i in map(axes.index, "xy")
    )
    return (x, y) if min(x, y) > 0 else None


def _channels(metadata: Any, count: int) -> tuple[Channel, ...]:
    found = []
    for entry in metadata.get("omero", {}).get("channels", []):
        colour = bytes.fromhex(entry.get("color", "").lstrip("#"))
        triple = (colour[0], colour[1], colour[2]) if len(colour) >= 3 else None
        found.append(Channel(entry.get("label", ""), triple))
    if [channel.name[:1].lower() for channel in found] == ["r", "g", "b"]:
        return RGB
    return tuple(found) if len(found) == count else (Channel(),) * count
