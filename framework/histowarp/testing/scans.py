"""An MRI of the phantom's block, which lay askew in the scanner."""

import numpy as np

from histowarp.testing.anatomy import Block
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid
from histowarp.values.volume import Volume

_HALF_SIDES = np.array([38.0, 34.0, 42.0])
_TILT, _SHIFT = (0.2, -0.15, 0.6), (12.0, -30.0, 55.0)


def block_to_scan() -> Array:
    """Return the 4 x 4 matrix from the block's (x, y, z, 1) in mm to the scan's world."""
    from scipy.spatial.transform import Rotation

    matrix = np.eye(4)
    matrix[:3] = np.column_stack([Rotation.from_rotvec(_TILT).as_matrix(), _SHIFT])
    return matrix


def phantom_scan(block: Block, voxel: tuple[float, float, float] = (0.6, 0.6, 0.9)) -> Volume:
    """Return a noisy scan with voxels of so many mm."""
    from scipy import ndimage

    step = min(voxel)
    counts = np.ceil(2 * _HALF_SIDES / step).astype(int)
    face = Grid(counts[1::-1], (1000 * step,) * 2, -1000 * _HALF_SIDES[:2]).points()
    depths = 1000 * (step * np.arange(counts[2]) - _HALF_SIDES[2])
    upright = np.array(
        [block.signal(face, z, 1000 * step).reshape(counts[1::-1]) for z in depths]
    ).T
    to_block = np.diag([step, step, step, 1])
    to_block[:3, 3] = -_HALF_SIDES
    affine = np.diag([*voxel, 1.0])
    affine[:3, 3] = _SHIFT - _HALF_SIDES
    shape = np.ceil(2 * _HALF_SIDES / voxel).astype(int)
    matrix = np.linalg.inv(block_to_scan() @ to_block) @ affine
    voxels = ndimage.affine_transform(upright, matrix, output_shape=shape, order=1, cval=15)
    noise = np.random.default_rng([block.seed, 6]).normal(0, 14, shape)
    return Volume(np.abs(voxels + noise).astype(np.int16), affine)
