"""OME metadata, in the form that tifffile takes."""

import re
from typing import Any

from histowarp.plugin import Channel, Layout


def fits_ome(layout: Layout) -> bool:
    return layout.dtype.kind == "f" or layout.dtype.itemsize <= 4


def ome_metadata(layout: Layout) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": "ZYXS" if layout.rgb else "ZCYX"}
    x, y = layout.grid.spacing if layout.grid.calibrated else (None, None)
    for axis, size in (("X", x), ("Y", y), ("Z", layout.plane_spacing)):
        if size is not None:
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "µm"}
    if not layout.rgb:
        metadata["Channel"] = [_channel(channel) for channel in layout.channels]
    return metadata


def _channel(channel: Channel) -> dict[str, Any]:
    name = re.sub(r"[\x00-\x1f]", " ", channel.name)  # XML cannot hold these at all.
    entry: dict[str, Any] = {"Name": name} if name else {}
    if channel.colour:
        entry["Color"] = int.from_bytes([*channel.colour, 255], signed=True)
    return entry
