"""Writes NIfTI, as Slicer and ITK-SNAP open it."""

from pathlib import Path
from typing import Any

import numpy as np

from histowarp.values.arrays import Array
from histowarp.values.errors import InputError

_LONGEST_SIDE = 32767


def write_nifti(
    path: Path, voxels: Array, affine: Array, *, rgb: bool, unit: str = "mm", comment: str = ""
) -> None:
    """`voxels` is [k, j, i, channel], and the 4 x 4 `affine` maps (i, j, k, 1) to the world.

    Colour of 8 bits is written as such, and other channels as a vector in each voxel. A
    `comment` goes in an extension of the header.
    """
    import nibabel

    if max(voxels.shape) > _LONGEST_SIDE:
        raise InputError(f"NIfTI holds at most {_LONGEST_SIDE:,} voxels a side: write .ome.tif")
    if rgb and voxels.dtype == np.uint8:
        voxels = voxels.view([(part, "u1") for part in "RGB"])
    data = voxels.transpose(2, 1, 0, 3)
    data = data[..., 0] if data.shape[3] == 1 else data[:, :, :, None]
    image: Any = nibabel.Nifti1Image(data, affine, dtype=data.dtype)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units(unit)
    image.header.set_intent("vector" if data.ndim == 5 else "none")
    if comment:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", comment.encode()))
    image.to_filename(path)
