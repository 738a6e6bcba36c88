import numpy as np
import pytest
from scipy import ndimage
from support import image_of, texture

from histowarp.plugin import Flow
from histowarp_plugins._gradients import orientations
from histowarp_plugins._patches import CELL, match_patches
from histowarp_plugins.matchers.edge_directions import EdgeDirections
from histowarp_plugins.solvers.two_way._agreement import agreed_sums
from histowarp_plugins.solvers.two_way._filling import filled


def bilinear(vectors, x, y):
    return np.dstack(
        [ndimage.map_coordinates(vectors[..., k], [y, x], order=1, mode="nearest") for k in (0, 1)]
    )


def test_patches_equal_plain_numpy():
    whole = texture((60, 70))
    radius = 3
    floor = 0.01 * 0.25 * (3 * CELL) ** 2
    fixed, moving = image_of(whole[4:44, 5:61]), image_of(whole[5:45, 3:59])
    margin = CELL + radius
    first, second = (
        np.pad(orientations(image), [(0, 0), (margin, margin), (margin, margin)])
        for image in (fixed, moving)
    )
    patches = match_patches(EdgeDirections(), fixed, moving, radius)
    assert len(patches.centres) == 5 * 7
    for centre, shift, prominence in zip(
        patches.centres, patches.shifts, patches.prominence, strict=True
    ):
        left, top = (centre // CELL * CELL).astype(int)
        # Products are summed over the fixed image's cells, and energies over the whole patch.
        own = first[:, top + radius :, left + radius :][:, : 3 * CELL, : 3 * CELL]
        surface = np.empty((2 * radius + 1,) * 2)
        for dy, dx in np.ndindex(surface.shape):
            other = second[:, top + dy :, left + dx :][:, : 3 * CELL, : 3 * CELL]
            energies = ((own**2).sum() + floor) * ((other**2).sum() + floor)
            surface[dy, dx] = (own * other).sum() / np.sqrt(energies)
        y, x = np.unravel_index(surface.argmax(), surface.shape)
        lines = (x, surface[y, x - 1 : x + 2]), (y, surface[y - 1 : y + 2, x])
        peaks = [
            at - radius + np.roots(np.polyder(np.polyfit([-1, 0, 1], v, 2)))[0] for at, v in lines
        ]
        assert shift == pytest.approx(peaks, abs=1e-3) and shift == pytest.approx((2, -1), abs=0.3)
        assert prominence == pytest.approx(surface.max() - surface.mean(), abs=1e-4)


@pytest.mark.parametrize("step", [1, 2])
def test_agreement_equals_plain_numpy(step):
    random = np.random.default_rng(0)
    there, back = random.normal(0, 2, (2, -(-21 // step), -(-30 // step), 2)).astype(np.float32)
    own, other = random.random((2, 11, 15), np.float32)  # One for each 2 x 2 pixels.
    found = agreed_sums(Flow(there, step=step), Flow(back, step=step), (own, other), 2, 1.5)
    vectors = there[:: 2 // step, :: 2 // step]
    y, x = np.mgrid[:21:2, :30:2] + np.moveaxis(vectors, 2, 0)[::-1]
    returns = bilinear(back, x / step, y / step)
    arrived = np.pad(other, 20)[*(np.rint([y, x]).astype(int) // 2 + 20)]
    misses = np.linalg.norm(vectors + returns, axis=2) / 1.5
    weights = np.minimum(own, arrived) / (1 + misses**4) ** 2
    expected = np.dstack([(vectors - returns) / 2 * weights[..., None], weights])
    assert np.allclose(found, expected, atol=1e-5)


def test_filling_equals_plain_numpy_and_bridges_a_hole():
    y, x = np.mgrid[:32, :32]
    true = np.dstack([0.05 * x, 1 - 0.03 * y])
    weights = np.hypot(x - 16, y - 16) > 8
    sums = np.dstack([true * weights[..., None], weights]).astype(np.float32)
    fine, coarse = (
        ndimage.gaussian_filter(level, 2.0, mode="nearest", radius=5, axes=(0, 1))
        for level in (sums, sums.reshape(16, 2, 16, 2, 3).mean(axis=(1, 3)))
    )
    prior = bilinear(coarse[..., :2] / (coarse[..., 2:] + 0.01), x / 2 - 0.25, y / 2 - 0.25)
    vectors, support = filled(sums, 2.0)
    assert np.allclose(vectors, (fine[..., :2] + 0.08 * prior) / (fine[..., 2:] + 0.08), atol=1e-5)
    assert filled(sums, 0.1)[0][0, 5] == pytest.approx(true[0, 5], abs=0.01)
    assert support[16, 16] == 0 and vectors[16, 16] == pytest.approx(true[16, 16], abs=0.05)
