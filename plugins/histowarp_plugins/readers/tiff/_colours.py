"""What a TIFF's samples stand for: channels as they are, or colours in some coding."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import attrs
import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TIFF

from histowarp.plugin import Array
from histowarp_plugins.readers._common import brightest, over_white


class Coding(Enum):
    CHANNELS = auto()
    INVERTED = auto()
    RGB = auto()
    PALETTE = auto()
    CMYK = auto()
    YCBCR = auto()


@attrs.frozen(eq=False)
class Samples:
    """With `alpha`, the last sample is opacity. `page` is the image's first."""

    page: Any
    coding: Coding
    alpha: bool

    @classmethod
    def of(cls, page: Any, pages: int, probe: Callable[[], Array]) -> "Samples":
        """A plane is stacked from so many `pages`. `probe` reads some of its pixels."""
        coding = _coding(page) if pages == 1 else Coding.CHANNELS
        if page.photometric == PHOTOMETRIC.MINISWHITE and page.dtype.kind in "ub":
            coding = Coding.INVERTED
        alpha = pages == 1 and len(page.extrasamples) == 1 and bool(page.extrasamples[0])
        if coding == Coding.RGB and page.samplesperpixel > 3:
            # tifffile, and so scikit-image, tags any four channels as RGB and alpha.
            meant = alpha and not page.software.startswith("tifffile")
            if page.samplesperpixel > 4 or not (meant or _ends_in_opacity(probe())):
                return cls(page, Coding.CHANNELS, alpha=False)
        return cls(page, coding, alpha)

    @property
    def coloured(self) -> bool:
        return self.coding not in (Coding.CHANNELS, Coding.INVERTED)

    def shown(self, pixels: Array) -> Array:
        """Return the samples as a viewer shows them; any spare ones come last."""
        match self.coding:
            case Coding.PALETTE:
                return np.asarray(eight_bit_table(self.page)[pixels[..., 0]])
            case Coding.CMYK:
                paper = brightest(pixels) - pixels[..., :4].astype(np.float32)
                return np.asarray(np.rint(paper[..., :3] * paper[..., 3:] / brightest(pixels)))
            case Coding.YCBCR:
                luma, blue, red = np.moveaxis(pixels - np.array([0, 128, 128], "f4"), -1, 0)
                mixed = luma + 1.402 * red, luma - 0.344 * blue - 0.714 * red, luma + 1.772 * blue
                return np.asarray(np.rint(np.stack(mixed, -1)).clip(0, 255))
            case Coding.INVERTED:
                return ~pixels
        if not self.alpha:
            return pixels
        return over_white(pixels, premultiplied=self.page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA)


def eight_bit_table(page: Any) -> Array:
    """Return a palette as [index, colour]. Some writers leave its values below 256."""
    colours = page.colormap.T
    return np.asarray(colours >> 8 if colours.max() > 255 else colours, np.uint8)


def _coding(page: Any) -> Coding:
    match page.photometric:
        case PHOTOMETRIC.RGB:
            return Coding.RGB
        case PHOTOMETRIC.YCBCR:  # Image codecs convert to RGB themselves.
            return Coding.RGB if page.compression in TIFF.IMAGE_COMPRESSIONS else Coding.YCBCR
        case PHOTOMETRIC.SEPARATED:
            return Coding.CMYK
        case PHOTOMETRIC.PALETTE if not _only_tints(page):
            return Coding.PALETTE
    return Coding.CHANNELS


def _only_tints(page: Any) -> bool:
    """ImageJ and Bio-Formats store a channel's display colour as a palette."""
    ramp = (np.diff(page.colormap.astype(int)) >= 0).all()
    return bool(page.parent.is_ome or page.parent.is_imagej) and (ramp or page.bitspersample > 8)


def _ends_in_opacity(pixels: Array) -> bool:
    """Opacity is mostly one value wherever it is not zero, unlike a stain's intensities."""
    last = pixels[..., -1]
    if not last.any():  # A transparent stretch is of one colour; stains beside an empty one vary.
        return bool((pixels == pixels[0, 0]).all())
    values, counts = np.unique(last[last != 0], return_counts=True)
    usual = values[counts.argmax()]
    return bool(counts.max() > counts.sum() / 2 and (usual == brightest(last) or not last.all()))
