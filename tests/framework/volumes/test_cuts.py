import numpy as np
import pytest
from scipy import ndimage

from histowarp.plugin.volumes import Volume
from histowarp_plugins.planes._pyramid import cut


@pytest.mark.parametrize("shape", [(9, 12, 7), (9, 1, 7)])
def test_a_cut_and_the_one_beside_it_are_trilinear_also_past_the_edges(shape):
    random = np.random.default_rng(0)
    voxels = random.random(shape, np.float32)
    basis = np.vstack([np.ones(500), random.uniform(-5, 5, (2, 500))]).astype(np.float32)
    poses = random.normal(0, 0.7, (4, 3, 3)) + np.array([[4], [0], [0]])
    steps = random.normal(0, 1e-3, (4, 3))
    places = np.einsum("ntj,tp->jnp", poses, basis)
    here, beside = (
        ndimage.map_coordinates(voxels, at, float, order=1, mode="nearest")
        for at in (places, places + steps.T[..., None])
    )
    cuts = cut(Volume(voxels, np.eye(4)), poses, basis, steps)
    assert np.allclose(cuts[0], here, atol=1e-5)
    assert np.percentile(np.abs(cuts[1] - beside), 99) < 1e-5  # A few steps leave their cell.
