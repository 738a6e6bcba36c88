"""A picture that is stored as NIfTI."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from histowarp.plugin import InputError, component
from histowarp.plugin.formats import ArraySource, ImageSource, Place, Reader, Selection
from histowarp_plugins.readers._common import MAX_DECODED_BYTES

_MICROMETRES = {"micron": 1.0, "mm": 1e3, "meter": 1e6}
_COMMENT = 6
_UNSET = 1000.0
"""ITK writes 1 mm for an image without a pixel size."""


@component("nifti")
class NiftiReader(Reader):
    """2-D NIfTI, or one plane of a volume. Its first axis is x, as in ITK and Fiji."""

    def accepts(self, path: Path, head: bytes) -> bool:
        return path.name.lower().endswith((".nii", ".nii.gz"))

    def open(self, path: Path, selection: Selection) -> ImageSource:
        import nibabel

        selection.index("scene", 1)
        image: Any = nibabel.load(path)
        shape = (*image.shape, 1, 1, 1)[:5]
        axes = [axis for axis in range(3) if shape[axis] > 1] if min(shape[:2]) == 1 else [0, 1]
        if len(axes) < 2:
            raise InputError("it holds a line, not a picture")
        others = [1 if axis in axes else size for axis, size in enumerate(shape[:4])]
        if math.prod(shape) // math.prod(others) * 8 > MAX_DECODED_BYTES:
            raise InputError("a plane is past the limit for NIfTI: convert it to a tiled TIFF")
        at = np.unravel_index(selection.index("plane", math.prod(others)), others, order="F")
        key = [slice(None) if axis in axes else int(n) for axis, n in enumerate(at)]
        pixels = np.swapaxes(image.dataobj[tuple(key[: image.ndim])], 0, 1)
        if pixels.dtype.names:
            pixels = np.dstack([pixels[name] for name in pixels.dtype.names[:3]])
        unit = _MICROMETRES.get(image.header.get_xyzt_units()[0], 0)
        x, y = (float(f"{image.header.get_zooms()[axis] * unit:.7g}") for axis in axes)
        texts = (
            part.get_content() for part in image.header.extensions if part.get_code() == _COMMENT
        )
        places = (Place.from_text(text.decode("latin-1"), pixels.shape[:2]) for text in texts)
        return ArraySource(
            np.ascontiguousarray(pixels),
            pixel_size=(x, y) if min(x, y) > 0 and not x == y == _UNSET else None,
            pixel_size_source="NIfTI header",
            place=next(filter(None, places), None),
            planes=math.prod(others),
        )
