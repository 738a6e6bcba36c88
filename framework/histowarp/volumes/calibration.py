"""The unequal pixel size of an oblique photograph, from its fiducials (the paper's section 2.1).

The squared distance between two fiducials is linear in the squares of the pixel's width and height,
so least squares over all pairs gives both, however the two pictures are turned.
"""

from os import PathLike
from pathlib import Path

import numpy as np

from histowarp.composition.registry import Registry
from histowarp.inputs.marks import read_points
from histowarp.inputs.points import PointsLike
from histowarp.values.arrays import Points, as_points
from histowarp.values.errors import InputError
from histowarp.values.length import format_pixel_size, parse_pixel_size

_MOST_MISFIT = 0.03
"""The distances must fit to within this share."""


def oblique_pixel_size(oblique: PointsLike, upright: PointsLike, upright_pixel_size: str) -> str:
    """Return the oblique photograph's pixel size, as in "193x186um".

    The same fiducials are given in its pixels, and in those of an upright photograph or a drawing.
    """
    seen = _points(oblique)
    true = _points(upright) * parse_pixel_size(upright_pixel_size)
    if len(seen) != len(true) or not 3 <= len(seen) <= 1000:
        raise InputError(
            f"give the same 3 to 1000 fiducials in both, not {len(seen)} and {len(true)}"
        )
    if not np.isfinite([seen, true]).all():
        raise InputError("every fiducial needs a place in both lists")
    first, second = np.triu_indices(len(seen), 1)
    steps = (seen[first] - seen[second]) ** 2
    wanted = ((true[first] - true[second]) ** 2).sum(axis=1)
    squares, _, _, spreads = np.linalg.lstsq(steps, wanted)
    if spreads[1] < 0.02 * spreads[0]:
        raise InputError("the fiducials cannot tell width from height: they lie on one line")
    misfit = np.abs(steps @ squares - wanted).sum() / wanted.sum() / 2
    if squares.min() <= 0 or not misfit <= _MOST_MISFIT:
        raise InputError("no pixel size fits these fiducials: check that both lists have one order")
    x, y = (float(f"{side:.5g}") for side in np.sqrt(squares))
    return format_pixel_size((x, y))


def _points(given: PointsLike) -> Points:
    return (
        read_points(Path(given), "fixed", Registry.installed()).points
        if isinstance(given, str | PathLike)
        else as_points(given)
    )
