"""What the readers share: limits, colour conversion and the names of a slide's other pictures."""

import threading
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from histowarp.plugin import Array, InputError

MAX_DECODED_BYTES = 4 * 2**30
"""The most that may have to be decoded in one piece."""
_LARGE_PIECE = 64 * 2**20
NOT_TISSUE = {
    *("label", "macro", "thumbnail", "overview", "map"),
    *("label image", "macro image", "macro mask image"),
}
"""The names that scanners and Bio-Formats give to a slide's other pictures."""


def decoding_guard(unpacked_bytes: int, piece: str) -> AbstractContextManager[object]:
    """Refuse an image whose smallest piece unpacks past the limit, and return what a read holds.

    Threads take turns at large pieces, so that the limit holds for all of them together.
    """
    if unpacked_bytes > MAX_DECODED_BYTES:
        raise InputError(
            f"{piece} with all its channels unpacks to {unpacked_bytes / 2**30:.1f} GB, past the "
            f"limit of {MAX_DECODED_BYTES >> 30} GB: convert it to a tiled TIFF"
        )
    return threading.Lock() if unpacked_bytes > _LARGE_PIECE else nullcontext()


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
