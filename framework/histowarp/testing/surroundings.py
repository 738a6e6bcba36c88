"""What an uncropped picture shows besides the specimen: a cassette, a table, a slide and its label.

Each function paints over the (n, 3) colours of (n, 2) places, which are in µm from the middle of
the block's face or of the mounted section. Edges are one `pixel` soft.
"""

import numpy as np
from numpy.typing import ArrayLike

from histowarp.testing.anatomy import BLOCK_EXTENT
from histowarp.values.arrays import Array, Points

PHOTOGRAPH_BOX = np.array([[-70_000.0, -45_000.0], [56_000.0, 53_000.0]])
"""The top left and bottom right corners of the block's photograph."""

_PLASTICS = (40, 110, 200), (60, 170, 110), (235, 120, 160), (235, 200, 60)
_TABLE, _FLOOR, _LIGHT_BOX = (176, 170, 160), (22, 20, 20), (226, 228, 226)
_PAPER, _INK = (238, 226, 170), (28, 28, 34)
_SLOT_PITCH = 4200.0
_LABEL_WIDTH, _AROUND_SLIDE = 26_000.0, 5000.0
_DIGITS = 0x7B6F, 0x2C97, 0x73E7, 0x73CF, 0x5BC9, 0x79CF, 0x79EF, 0x7249, 0x7BEF, 0x7BCF
"""The numerals 0 to 9 as five rows of three dots, with the top left dot in the highest bit."""


def in_cassette(colours: Array, points: Points, pixel: float, seed: int) -> Array:
    """Put the block's face in a coloured, slotted cassette, near the edge of a table."""
    x, y = points.T
    plastic = np.array(_PLASTICS[seed % len(_PLASTICS)])
    wax = np.divide(BLOCK_EXTENT, 2) - 2000
    floor_of_cassette = _box(points, -wax - 6500, wax + 6500, pixel)
    along_rim = np.where(np.abs(x) > wax[0], y, x)
    slots = floor_of_cassette * (1 - _box(points, -wax - 1500, wax + 1500, pixel))
    slots *= _share(_SLOT_PITCH / 4 - np.abs(along_rim % _SLOT_PITCH - _SLOT_PITCH / 2), pixel)
    table = np.multiply.outer(1 - (x / 160_000) ** 2 + y / 600_000, _TABLE)
    return _painted(
        table,
        (_share(y - 47_000 - 0.02 * x, pixel), _FLOOR),
        (_box(points, -wax - (23_000, 8500), wax + 8500, pixel), plastic),
        (_box(points, -wax - (22_000, 7500), wax * (-1, 1) + (-8500, 7500), pixel), 0.8 * plastic),
        (_number(points[:, ::-1] * (-1, 1) + (20_000, 54_500), 1400, seed), _INK),
        (slots, 0.25 * plastic),
        (_box(points, -wax, wax, pixel), colours),
    )


def slide_box(side: float) -> Points:
    """Return the corners of the picture of a slide whose square for the section has this side."""
    half = side / 2 + _AROUND_SLIDE
    return np.array([[-half - _LABEL_WIDTH, -half], [half, half]])


def on_slide(colours: Array, points: Points, pixel: float, seed: int, side: float) -> Array:
    """Put the section under a coverslip, on a slide with a printed label, on a light box."""
    half = np.full(2, side / 2)
    corner = -half - (_LABEL_WIDTH, 0)
    on_label = (points - corner - (3500, side / 2 - 24_000))[:, ::-1]
    bars = np.random.default_rng([seed, 6]).random(64) < 0.5
    barcode = _box(on_label, (0, 0), (48_000, 7000), pixel)
    barcode *= bars[(on_label[:, 0] // 750).astype(int) % len(bars)]
    return _painted(
        np.tile(np.array(_LIGHT_BOX, float), (len(points), 1)),
        (_box(points, corner - 350, half + 350, pixel), (150, 156, 156)),
        (_box(points, corner, half, pixel), colours),
        (_box(points, -half + 1200, half - 1200, pixel), (186, 186, 184)),
        (_box(points, -half + 1500, half - 1500, pixel), colours),
        (_box(points, corner + 1200, half * (-1, 1) - (2000, 1200), pixel), _PAPER),
        (barcode, _INK),
        (_number(on_label * (-1, 1) + (46_000, -10_000), 1500, seed), _INK),
    )


def _painted(ground: Array, *layers: tuple[Array, ArrayLike]) -> Array:
    """Each layer is the share of each point that it covers, and its colour."""
    for share, colour in layers:
        ground = ground + share[:, None] * (np.asarray(colour) - ground)
    return ground


def _share(depth: Array, pixel: float) -> Array:
    return np.asarray(np.clip(0.5 + depth / pixel, 0, 1))


def _box(points: Points, low: ArrayLike, high: ArrayLike, pixel: float) -> Array:
    return _share(np.minimum(np.subtract(points, low), np.subtract(high, points)).min(1), pixel)


def _number(points: Points, dot: float, seed: int) -> Array:
    """Return where seven digits are printed in square dots, rightwards and down from the origin."""
    digits = np.random.default_rng([seed, 7]).choice(_DIGITS, 7)
    column, row = (points // dot).astype(int).T
    place, column = np.divmod(column, 4)
    inside = (place >= 0) & (place < len(digits)) & (column < 3) & (row >= 0) & (row < 5)
    bit = np.where(inside, 14 - 3 * row - column, 0)
    return np.asarray(inside * ((digits[place % len(digits)] >> bit) & 1))
