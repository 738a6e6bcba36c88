"""Converts between a file's coordinates and its image's pixels."""

import numpy as np

from histowarp.inputs.record import ImageRecord
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame
from histowarp.values.length import MICROMETRES_PER
from histowarp.values.marks import Counting
from histowarp.values.transform import Affine


def to_pixels(
    counting: Counting, record: ImageRecord, frame: Frame, units: str | None = None
) -> Affine:
    """Map a file's coordinates to an image's pixels. `units` are the user's --point-units."""
    if units is not None and units.lower() not in ("px", *MICROMETRES_PER):
        raise InputError(f"--point-units must be px, um or mm, not {units!r}")
    if counting.bounds is None and any(record.viewer_origin):
        raise InputError(
            f"a table of just x and y with tabs may be QuPath's, which counts from the {frame} "
            "slide's bounds: add a column `class` if it is, and else write X and Y"
        )
    image = record.path if record.table_origin is None else None
    in_own_unit = not units or units.lower() == counting.unit == "um"
    own = counting.on_image(image) if counting.on_image and image and in_own_unit else None
    if own is not None:
        return own
    unit = counting.unit if counting.stated or units is None else units.lower()
    if unit == "itk":
        return record.to_itk(record.file_pixel_size).inverse()
    shift = np.multiply(record.viewer_origin, bool(counting.bounds)) - 0.5 * counting.corner
    shift -= record.table_origin or (0, 0)
    return Affine.about(np.diag(1 / np.array(_pixel_in(unit, record, frame))), (0, 0), shift)


def _pixel_in(unit: str, record: ImageRecord, frame: Frame) -> tuple[float, float]:
    if unit == "fiji":
        return record.fiji_pixel_size or (1.0, 1.0)
    if unit == "px":
        return 1.0, 1.0
    # A table that counts in µm keeps doing so, whatever size the user gave its pixels.
    stated = record.file_pixel_size if record.table_origin else None
    size = stated or (record.grid.spacing if record.grid.calibrated else None)
    if (size := size or record.file_pixel_size) is None:
        raise InputError(
            f"points in {unit} need the {frame} image's pixel size, which is unknown: "
            f"register with --{frame}-pixel-size"
        )
    per_unit = MICROMETRES_PER[unit]
    return size[0] / per_unit, size[1] / per_unit
