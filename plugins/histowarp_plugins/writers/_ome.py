"""What the writers share: OME metadata as tifffile takes it, and the order of the pixels."""

import re
from typing import Any

import numpy as np

from histowarp.plugin import Array, InputError
from histowarp.plugin.formats import Channel, Layout
from histowarp_plugins._places import PLACE_TAG

MAX_TAG_BYTES = 2**31


def fits_ome(layout: Layout) -> bool:
    return layout.dtype.kind == "f" or layout.dtype.itemsize <= 4


def place_tags(layout: Layout) -> list[tuple[Any, ...]]:
    return [(PLACE_TAG, "s", 0, layout.place.to_text(), True)] if layout.place else []


def narrowed(pixels: Array, dtype: np.dtype[Any], holder: str) -> Array:
    """Return whole numbers in a smaller type, provided that they fit it."""
    if (fitted := pixels.astype(dtype, copy=False)) is not pixels and (fitted != pixels).any():
        raise InputError(f"{holder} cannot hold values past {np.iinfo(dtype).max}: write .ome.zarr")
    return fitted


def channels_first(pixels: Array) -> Array:
    """Copy a few rows at a time, which stay in the processor's cache for all the channels."""
    planes = np.empty((pixels.shape[2], *pixels.shape[:2]), pixels.dtype)
    for top in range(0, len(pixels), step := 2**17 // pixels[0].nbytes + 1):
        planes[:, top : top + step] = pixels[top : top + step].transpose(2, 0, 1)
    return planes


def ome_metadata(layout: Layout, *, by_channel: bool = False) -> dict[str, Any]:
    """With `by_channel`, red, green and blue are channels too, and not samples of one."""
    samples = layout.rgb and not by_channel
    metadata: dict[str, Any] = {"axes": "ZYXS" if samples else "ZCYX"}
    x, y = layout.grid.spacing if layout.grid.calibrated else (None, None)
    for axis, size in (("X", x), ("Y", y), ("Z", layout.plane_spacing)):
        if size is not None:
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "µm"}
    if layout.grid.calibrated and any(layout.grid.origin):
        left, top = layout.grid.origin
        corner = {"PositionX": left, "PositionXUnit": "µm", "PositionY": top, "PositionYUnit": "µm"}
        metadata["Plane"] = [corner] * layout.planes * (1 if samples else len(layout.channels))
    if not samples:
        metadata["Channel"] = [_channel(channel) for channel in layout.channels]
    return metadata


def _channel(channel: Channel) -> dict[str, Any]:
    name = re.sub(r"[\x00-\x1f]", " ", channel.name)  # XML cannot hold these at all.
    entry: dict[str, Any] = {"Name": name} if name else {}
    if channel.colour:
        entry["Color"] = int.from_bytes([*channel.colour, 255], signed=True)
    return entry
