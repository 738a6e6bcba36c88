"""The names of a pair's two images, and so of their frames of reference."""

from typing import Literal, TypeAlias

from histowarp.values.errors import InputError

Frame: TypeAlias = Literal["fixed", "moving"]
"""Which image is meant: the reference, or the section that is registered to it."""

FRAMES: tuple[Frame, Frame] = "fixed", "moving"


def other_frame(frame: Frame) -> Frame:
    if frame not in FRAMES:
        raise InputError(f"a frame is 'fixed' or 'moving', not {frame!r}")
    return "moving" if frame == "fixed" else "fixed"
