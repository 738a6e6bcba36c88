"""OME-Zarr 0.4, 0.5 and 0.6."""

import math
import re
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.plugin import Array, Grid, InputError, Window, component
from histowarp.plugin.formats import (
    MICROMETRES_PER,
    RGB,
    Channel,
    ImageInfo,
    ImageSource,
    Place,
    Reader,
    Selection,
    level_grids,
    rgb_if_so_named,
    usable_type,
)
from histowarp_plugins._places import PLACE_KEY
from histowarp_plugins.readers._common import NOT_TISSUE, decoding_guard


@component("ome-zarr")
class ZarrReader(Reader):
    """An OME-Zarr image, or a folder of them as bioformats2raw writes it."""

    def accepts(self, path: Path, head: bytes) -> bool:
        return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))

    def open(self, path: Path, selection: Selection) -> ImageSource:
        import zarr

        root: Any = zarr.open(path, mode="r")
        if isinstance(root, zarr.Array):
            raise InputError("it is a bare Zarr array: give the OME-Zarr folder that holds it")
        holder = root["images"] if "spatialdata_attrs" in root.attrs and "images" in root else root
        groups = [root] if "multiscales" in _ome(root) else [g for _, g in holder.groups()]
        scenes = sorted(filter(_is_tissue, groups), key=lambda g: (len(g.path), g.path))
        if not scenes:
            raise InputError("it is a Zarr folder without an OME multiscale image")
        names = f" ({', '.join(scene.basename for scene in scenes[:8])})"
        return _ZarrSource(path, scenes[selection.index("scene", len(scenes), names)], selection)


def _ome(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _is_tissue(group: Any) -> bool:
    images = _ome(group).get("multiscales")
    return bool(images) and str(images[0].get("name")).casefold() not in NOT_TISSUE


class _ZarrSource(ImageSource):
    def __init__(self, path: Path, group: Any, selection: Selection) -> None:
        image = _ome(group)["multiscales"][0]
        image = _without_systems(image) if "coordinateSystems" in image else image
        self._arrays = [group[dataset["path"]] for dataset in image["datasets"]]
        if not all(isinstance(axis, dict) for axis in image.get("axes", [None])):
            raise InputError("it is OME-Zarr from before 0.4: convert it to a later version")
        self._axes = [
            "c" if axis.get("type") == "channel" else axis["name"].lower() for axis in image["axes"]
        ]
        sizes = [dict(zip(self._axes, array.shape, strict=True)) for array in self._arrays]
        others = {axis: n for axis, n in sizes[0].items() if axis not in ("c", "y", "x")}
        plane = selection.index("plane", math.prod(others.values()))
        position = np.unravel_index(plane, tuple(others.values()) or (1,))
        self._plane = dict(zip(others, map(int, position), strict=False))
        # Levels that are thinned along z as well hold other planes.
        kept = [size for size in sizes if others.items() <= size.items()]
        self._guard = decoding_guard(max(map(self._held_bytes, self._arrays)), "one chunk")
        scales = [_scale(image, level, self._axes) for level in range(len(kept))]
        dtype = usable_type(np.dtype(self._arrays[0].dtype))
        shapes = [(size["y"], size["x"]) for size in kept]
        levels = level_grids(shapes, [scale / scales[0] for scale in scales])
        self.info = ImageInfo(
            levels=_translated(levels, image, self._axes),
            files=tuple(path / array.path for array in self._arrays),
            dtype=dtype,
            channels=_channels(_ome(group), sizes[0].get("c", 1), dtype),
            pixel_size=_pixel_size(image, self._axes),
            pixel_size_source="OME-Zarr metadata",
            place=Place.from_text(group.attrs.get(PLACE_KEY), (kept[0]["y"], kept[0]["x"])),
            planes=math.prod(others.values()),
            plane_spacing=_step(image, self._axes, "z") if others.get("t", 1) == 1 else None,
        )

    def read(self, level: int, window: Window) -> Array:
        where = {"c": slice(None), "y": window[0], "x": window[1]}
        key = tuple({**where, **self._plane}[axis] for axis in self._axes)
        with self._guard:
            pixels = self._arrays[level][key]
        left = [axis for axis in self._axes if axis in where]
        ordered = pixels.transpose([left.index(axis) for axis in "yxc" if axis in left])
        return np.ascontiguousarray(np.atleast_3d(ordered), self.info.dtype)

    def _held_bytes(self, array: Any) -> int:
        """Return what a read of one pixel decodes: a whole chunk of each channel."""
        sides = zip(self._axes, array.shape, array.chunks, strict=True)
        values = math.prod(
            max(size, chunk) if axis == "c" else chunk for axis, size, chunk in sides
        )
        return int(values * array.dtype.itemsize)


def _without_systems(image: Any) -> dict[str, Any]:
    """Restate an image of version 0.6 as 0.5 has it: axes, and each level's scale and translation.

    The levels lead to one coordinate system, the image's own. Transformations from there to other
    systems place it in a scene, and do not change its pixels.
    """
    systems = {system["name"]: system["axes"] for system in image["coordinateSystems"]}
    output = image["datasets"][0]["coordinateTransformations"][-1].get("output")
    name = output.get("name") if isinstance(output, dict) else output
    axes = systems[name or next(iter(systems))]

    def restated(dataset: Any) -> dict[str, Any]:
        scale, shift = np.ones(len(axes)), np.zeros(len(axes))
        steps = _in_sequence(dataset["coordinateTransformations"])
        for step in steps:
            if step["type"] == "scale":
                scale, shift = scale * step["scale"], shift * step["scale"]
            elif step["type"] == "translation":
                shift = shift + step["translation"]
            elif step["type"] != "identity":
                raise InputError(
                    f"its levels are placed by a transformation of the type {step['type']!r}, "
                    "where OME-Zarr allows only a scale and a translation"
                )
        translated = any(step["type"] == "translation" for step in steps)
        plain = [{"scale": scale}, *[{"translation": shift}] * translated]
        return {"path": dataset["path"], "coordinateTransformations": plain}

    return {"axes": axes, "datasets": list(map(restated, image["datasets"]))}


def _in_sequence(steps: list[Any]) -> list[Any]:
    return [
        inner
        for step in steps
        for inner in (
            _in_sequence(step["transformations"]) if step["type"] == "sequence" else [step]
        )
    ]


def _scale(image: Any, level: int, axes: list[str], along: str = "yx") -> Array:
    """Return a level's steps along some axes, in their units."""
    holders = image["datasets"][level], image
    steps = [step for holder in holders for step in holder.get("coordinateTransformations", [])]
    scales = [step["scale"] for step in steps if len(step.get("scale", ())) == len(axes)]
    scales = scales or [[1] * len(axes)]
    return np.asarray(np.prod(scales, axis=0, dtype=float)[list(map(axes.index, along))])


def _translated(levels: tuple[Grid, ...], image: Any, axes: list[str]) -> tuple[Grid, ...]:
    """Levels that state no translation are taken for averages of blocks, as most are."""
    steps = [
        {key: step[key] for step in level.get("coordinateTransformations", []) for key in step}
        for level in image["datasets"][: len(levels)]
    ]
    if not any("translation" in step for step in steps[1:]) or "scale" not in steps[0]:
        return levels
    xy = [axes.index("x"), axes.index("y")]
    shifts = np.array([step.get("translation", [0] * len(axes)) for step in steps], float)[:, xy]
    origins = (shifts - shifts[0]) / np.array(steps[0]["scale"])[xy]
    return tuple(attrs.evolve(grid, origin=at) for grid, at in zip(levels, origins, strict=True))


def _step(image: Any, axes: list[str], axis: str) -> float | None:
    """Return the full resolution's step along an axis in µm, if it is known."""
    unit = (
        MICROMETRES_PER.get(image["axes"][axes.index(axis)].get("unit"), 0) if axis in axes else 0
    )
    return (unit and float(_scale(image, 0, axes, axis)[0]) * unit) or None


def _pixel_size(image: Any, axes: list[str]) -> tuple[float, float] | None:
    x, y = (_step(image, axes, axis) for axis in "xy")
    return (x, y) if x and y and min(x, y) > 0 else None


def _channels(metadata: Any, count: int, dtype: "np.dtype[np.generic]") -> tuple[Channel, ...]:
    found = []
    for entry in metadata.get("omero", {}).get("channels", []):
        colour = bytes.fromhex((entry.get("color") or "").lstrip("#"))
        triple = (colour[0], colour[1], colour[2]) if len(colour) >= 3 else None
        found.append(Channel(str(entry.get("label", "")), triple))
    channels = tuple(found) if len(found) == count else (Channel(),) * count
    # Zarr has no word for RGB, and bioformats2raw calls a brightfield slide's channels by number.
    if count == 3 and dtype == np.uint8 and all(map(_stands_for, channels, RGB)):
        return RGB
    return rgb_if_so_named(channels)


def _stands_for(channel: Channel, primary: Channel) -> bool:
    unnamed = re.fullmatch(r"(channel)?[ :\d]*", channel.name, re.IGNORECASE)
    return bool(unnamed) and channel.colour in (None, primary.colour)
