"""Lengths as people type them: `25um`, `0.186 mm`, `193x186um`. All results are in µm."""

import math
import re
from typing import NewType

from histowarp.values.errors import InputError

Length = NewType("Length", str)
"""The type of an option that holds a length with its unit, such as "2um"."""

MICROMETRES_PER = {
    "nm": 1e-3,
    "nanometer": 1e-3,
    "um": 1.0,
    "µm": 1.0,
    "μm": 1.0,
    "micron": 1.0,
    "microns": 1.0,
    "micrometer": 1.0,
    "micrometers": 1.0,
    "mm": 1e3,
    "millimeter": 1e3,
    "cm": 1e4,
    "centimeter": 1e4,
    "m": 1e6,
    "meter": 1e6,
}
"""Each unit's size, by its names."""

_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
_UNIT = "|".join(sorted(MICROMETRES_PER, key=len, reverse=True))
_LENGTH = re.compile(rf"({_NUMBER})\s*({_UNIT})")
_PIXEL_SIZE = re.compile(
    rf"({_NUMBER})\s*(?:({_UNIT})?\s*[x×]\s*({_NUMBER})\s*)?({_UNIT})(?:/px|/pixel)?"
)


def parse_length(text: str) -> float:
    """Return the µm in a text such as "25um" or "0.2 mm"."""
    match = _LENGTH.fullmatch(str(text).strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a length with a unit, such as 25um or 4mm")
    return _micrometres(*match.groups())


def parse_pixel_size(text: str) -> tuple[float, float]:
    """Return a pixel's width and height."""
    match = _PIXEL_SIZE.fullmatch(str(text).strip().lower())
    if not match:
        raise InputError(
            f"{text!r} is not a pixel size with a unit, such as 25um, 0.186mm or 193x186um"
        )
    x, x_unit, y, unit = match.groups()
    size = _micrometres(x, x_unit or unit), _micrometres(y or x, unit)
    if min(size) <= 0:
        raise InputError(f"a pixel size must be above zero, not {text!r}")
    return size


def format_pixel_size(size: tuple[float, float]) -> str:
    """Return text that `parse_pixel_size` reads."""
    x, y = (f"{side:.6g}" for side in size)
    return f"{x}um" if x == y else f"{x}x{y}um"


def _micrometres(number: str, unit: str) -> float:
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", number):
        raise InputError(f"the comma in {number} could mark thousands or decimals: use a point")
    length = float(number.replace(",", ".")) * MICROMETRES_PER[unit]
    if not math.isfinite(length):
        raise InputError(f"{number}{unit} is too large a length")
    return length
