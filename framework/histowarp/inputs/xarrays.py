"""xarray's images, and the pyramids of them that SpatialData holds. They are read lazily."""

import math
from typing import Any

import numpy as np

from histowarp.interfaces.formats import Selection
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Window, level_grids
from histowarp.values.source import (
    RGB,
    Channel,
    ImageInfo,
    ImageSource,
    rgb_if_so_named,
    usable_type,
)

_AXES = {
    "y": ("y", "row", "rows"),
    "x": ("x", "col", "column", "columns"),
    "c": ("c", "channel", "channels", "band", "s", "rgb"),
}


def is_xarray(image: object) -> bool:
    return hasattr(image, "dims") and hasattr(image, "coords")


class XarraySource(ImageSource):
    def __init__(self, image: Any, selection: Selection) -> None:
        selection.index("scene", 1)
        arrays = [_only_array(node) for node in getattr(image, "children", {}).values() or [image]]
        axes = _axes_of(arrays[0])
        arrays.sort(key=lambda array: -array.size)
        others = {name: size for name, size in arrays[0].sizes.items() if name not in axes.values()}
        count = math.prod(others.values())
        at = np.unravel_index(selection.index("plane", count), tuple(others.values()) or (1,))
        plane = dict(zip(others, at, strict=False))
        self._levels = [array.isel(plane).transpose(*axes.values()) for array in arrays]
        first = self._levels[0]
        names = [""] * (first.shape[2] if "c" in axes else 1)
        if axes.get("c") in first.coords:
            names = [
                name if isinstance(name, str) else "" for name in first[axes["c"]].values.tolist()
            ]
        channels = rgb_if_so_named(tuple(map(Channel, names)))
        self.info = ImageInfo(
            levels=level_grids([level.shape[:2] for level in self._levels]),
            dtype=usable_type(first.dtype),
            channels=RGB if names == [""] * 3 and first.dtype == np.uint8 else channels,
            planes=count,
        )

    def read(self, level: int, window: Window) -> Array:
        return np.atleast_3d(np.asarray(self._levels[level][window], self.info.dtype))


def _only_array(node: Any) -> Any:
    arrays = list(node.data_vars.values()) if hasattr(node, "data_vars") else [node]
    if len(arrays) != 1:
        raise InputError(f"an xarray image must be one array, and this holds {len(arrays)}")
    return arrays[0]


def _axes_of(array: Any) -> dict[str, Any]:
    """Return the array's own names for y, x and c. Of two channel axes, the longer counts."""
    by_size = sorted(array.dims, key=array.sizes.get)
    axes = {a: own for a, names in _AXES.items() for own in by_size if str(own).lower() in names}
    if not {"y", "x"} <= axes.keys():
        raise InputError(f"an xarray image needs the dimensions y and x, and has {array.dims}")
    return axes
