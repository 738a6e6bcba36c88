import numpy as np
import pytest
from scipy import ndimage
from support import texture, wavy

from histowarp import numerics
from histowarp.numerics.interpolation import interpolate
from histowarp.numerics.rounding import rounded
from histowarp.plugin import Affine, Grid, rotation


def test_resampling_equals_scipy():
    pixels, grid = texture((61, 83)), Grid((61, 83))
    turn = Affine.about(rotation(0.4), grid.centre, grid.centre + 1.3)
    x, y = turn(grid.points()).T
    expected = ndimage.map_coordinates(pixels, [y, x], order=1, cval=np.nan).reshape(grid.shape)
    found = numerics.Scan.of(pixels, grid).on(grid, turn)[..., 0]
    inside = np.isfinite(expected)
    assert np.abs(found - expected)[inside].max() < 1e-4


def test_the_short_cuts_for_rgb_equal_the_general_kernels():
    pixels = np.random.default_rng(0).integers(0, 256, (150, 130, 3), np.uint8)
    grid = Grid((150, 130))
    lattice = numerics.map_grid(wavy(grid, grid), Grid((40, 40), (4, 4))).reshape(40, 40, 2)
    for method in (
        lambda a: interpolate(a, (0, 0), lattice, 4, grid.shape, np.array(0), nearest=False)[0],
        lambda a: numerics.block_mean(a, 2),
    ):
        assert np.array_equal(
            method(pixels), np.dstack([method(pixels[..., [c]]) for c in range(3)])
        )


@pytest.mark.parametrize("sigma", [0.7, 3.0])
def test_smoothing_equals_scipy(sigma):
    pixels = np.random.default_rng(0).random((23, 37, 2))
    radius = int(np.ceil(2.5 * sigma))
    expected = ndimage.gaussian_filter(pixels, sigma, mode="nearest", radius=radius, axes=(0, 1))
    assert np.allclose(numerics.gaussian(pixels, sigma), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (8, 6), (7, 11)])
def test_halving_equals_plain_numpy(shape):
    pixels = np.random.default_rng(0).random(shape, np.float32)
    padded = np.pad(pixels, [(0, side % 2) for side in shape], constant_values=np.nan)
    expected = np.nanmean(padded.reshape(len(padded) // 2, 2, -1, 2), axis=(1, 3))
    assert np.allclose(numerics.block_mean(pixels, 2), expected)


@pytest.mark.parametrize("radius", [0, 1, 4, 40])
@pytest.mark.parametrize("shape", [(1, 30), (30, 1), (23, 37)])
def test_dilation_equals_scipy(shape, radius):
    mask = np.random.default_rng(0).random(shape) < 0.04
    expected = ndimage.maximum_filter(mask, 2 * radius + 1, mode="constant")
    assert expected.any() and np.array_equal(numerics.dilate(mask, radius), expected)


def test_a_field_equals_scipy_across_its_tiles_and_beyond_its_edge():
    random = np.random.default_rng(0)
    grid = Grid((70, 131), (2, 3), (-5, 7))
    vectors, points = random.normal(0, 4, (70, 131, 2)), random.uniform(-40, 300, (3000, 2))
    x, y = grid.to_pixels(points).T
    moves = [ndimage.map_coordinates(v, [x, y], order=1, mode="nearest") for v in vectors.T]
    found = numerics.Field.from_vectors(grid, vectors)(points)
    assert np.allclose(found, points + np.transpose(moves), atol=1e-5)


def test_reducing_does_not_alias():
    stripes = np.tile(np.float32([0, 1]), (400, 200))
    reduced = numerics.Scan.of(stripes, Grid(stripes.shape)).on(Grid((400, 400)).reduced(6.3))
    assert np.abs(reduced[2:-2, 2:-2] - 0.5).max() < 0.05


def test_interpolation_never_overshoots():
    pixels = np.random.default_rng(0).choice(np.uint8([10, 240]), (50, 50))
    grid = Grid((50, 50))
    found = numerics.Scan.of(pixels, grid).on(grid.reduced(0.3), wavy(grid, grid), fill=10)
    assert found.min() == 10 and 200 < found.max() <= 240


def test_a_robust_fit_ignores_outliers():
    random = np.random.default_rng(0)
    source = random.uniform(0, 100, (100, 2))
    true = Affine([[1.1, 0.2, 3], [-0.1, 0.9, 5]])
    target = true(source)
    target[:25] += random.normal(0, 30, (25, 2))
    fit = numerics.fit_robustly(numerics.fit_affine, source, target, np.ones(100), 1.0)
    assert np.abs(fit(source) - true(source)).max() < 0.2


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16"])
@pytest.mark.parametrize("channels", [1, 4, 7])
def test_halving_counts_in_whole_numbers_equals_rounding_their_means(dtype, channels):
    limits = np.iinfo(dtype)
    pixels = np.random.default_rng(0).integers(limits.min, limits.max + 1, (38, 50, channels))
    pixels[:2], pixels[2:4] = limits.min, limits.max
    means = pixels.reshape(19, 2, 25, 2, channels).mean(axis=(1, 3))
    expected = rounded(means, np.dtype(dtype), (5, 9), seed=0)
    assert np.array_equal(numerics.shrunk(pixels.astype(dtype), 2, (5, 9)), expected)


@pytest.mark.parametrize("shape", [(7, 10), (8, 9), (1, 5)])
def test_a_photograph_with_an_odd_side_is_halved_to_its_blocks_means(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    halved = numerics.shrunk(pixels, 2, rgb=True)
    assert halved.shape[:2] == ((shape[0] + 1) // 2, (shape[1] + 1) // 2)
    for y, x in np.ndindex(halved.shape[:2]):
        mean = pixels[2 * y : 2 * y + 2, 2 * x : 2 * x + 2].mean(axis=(0, 1))
        assert np.array_equal(halved[y, x], np.floor(mean + 0.5))
