"""Renames the measurements that describe a shape as it was before it was carried.

They are not recomputed, since most depend on a program's own definitions, and not dropped, since
a cell's size on its own slide is still of use. Whether a shape changes is known only when it is
written, so reading tags such names, and writing resolves the tags.
"""

import re
import uuid
from functools import lru_cache
from typing import Any

from histowarp.plugin import Array

_SUFFIX = " (before warp)"
_TAG = uuid.uuid4().hex
_TAGS = re.compile(f"{_TAG}(\\d*);")
_SIZES = "area|perimeter|length|diameter|caliper|circularity|solidity|eccentricity|per [mµμu]m"
_OF_SIZE = re.compile(f"(?<![a-z])({_SIZES})(?![a-z])", re.IGNORECASE)
_OF_PLACE = re.compile("(?<![a-z])centroid(?![a-z])", re.IGNORECASE)


def tag_measurements(properties: dict[str, Any], number: int) -> None:
    """Tag what was measured on the shape of this `number`. Older QuPath writes a list."""
    measurements = properties.get("measurements")
    if isinstance(measurements, list):
        named = [own for own in measurements if isinstance(own, dict) and "name" in own]
        taken = {str(own["name"]): None for own in named}
        for own in named:
            if _goes_stale(str(own["name"])):
                own["name"] = _tagged(own["name"], number, taken)
    for holder in (properties, measurements):
        if isinstance(holder, dict) and any(map(_goes_stale, holder)):
            renamed = {
                _tagged(k, number, holder) if type(value) in (int, float) else k: value
                for k, value in holder.items()
            }
            holder.clear()
            holder.update(renamed)


def resolve_tags(text: str, resized: Array | None) -> str:
    """`resized` is None for shapes that were not carried."""

    def suffix(tag: re.Match[str]) -> str:
        stale = resized is not None and (not tag[1] or resized[int(tag[1])])
        return _SUFFIX if stale else ""

    return _TAGS.sub(suffix, text)


@lru_cache(4096)
def _goes_stale(name: str) -> bool:
    renamed = name.endswith(_SUFFIX) or _TAG in name
    return not renamed and bool(_OF_SIZE.search(name) or _OF_PLACE.search(name))


def _tagged(name: str, number: int, taken: dict[str, Any]) -> str:
    if not _goes_stale(name):
        return name
    tag, times = f"{_TAG}{'' if _OF_PLACE.search(name) else number};", 1
    while name + _SUFFIX * times in taken:  # It was measured again after an earlier warp.
        times += 1
    return name + tag * times
