"""What the readers share: limits, colour conversion and the names of a slide's other pictures."""

import numpy as np

from histowarp.plugin import Array

MAX_DECODED_BYTES = 4 * 2**30
"""The most that may have to be decoded in one piece."""
NOT_TISSUE = {
    *("label", "macro", "thumbnail", "overview", "map"),
    *("label image", "macro image", "macro mask image"),
}
"""The names that scanners and Bio-Formats give to a slide's other pictures."""


def is_tiff(head: bytes) -> bool:
    return head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def brightest(pixels: Array) -> float:
    return 1.0 if pixels.dtype.kind == "f" else float(np.iinfo(pixels.dtype).max)


def over_white(pixels: Array, *, premultiplied: bool = False) -> Array:
    """Drop the last channel, which is alpha, and show white glass through it."""
    colours = pixels[..., :-1]
    white = brightest(pixels)
    if (pixels[..., -1] == white).all():
        return colours
    opacity = pixels[..., -1:] / np.float32(white)
    shown = (colours if premultiplied else colours * opacity) + white * (1 - opacity)
    return (shown if white == 1 else np.rint(shown)).clip(0, white).astype(pixels.dtype)


def zero_where_transparent(pixels: Array) -> Array:
    """Drop the last channel, which is alpha, as labels and masks need it dropped."""
    return np.asarray(pixels[..., :-1] * (pixels[..., -1:] >= brightest(pixels) / 4))
