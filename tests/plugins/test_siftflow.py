import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import ndimage
from support import ROOT, image_of, run_python, texture

from histowarp import create, numerics
from histowarp.plugin import DenseSolver, FeatureExtractor, Grid, Image
from histowarp_plugins._simd import LANES
from histowarp_plugins.solvers.siftflow._beliefs import Weights, best_labels
from histowarp_plugins.solvers.siftflow._costs import MAX_COST, Level, match_costs

seeds = st.integers(0, 10**6)


def in_strips(costs):
    """From [row, column, v, u] to the kernels' layout."""
    padded = np.pad(costs, [(0, -side % LANES) for side in costs.shape[:2]] + [(0, 0)] * 2)
    strips = padded.reshape(len(padded), -1, LANES, *costs.shape[2:])
    return np.ascontiguousarray(strips.transpose(1, 0, 3, 4, 2), np.uint16)


def plain_sift(pixels, size, floor, kept=range(16)):
    down, across = np.zeros((2, *pixels.shape))
    down[1:-1, 1:-1], across[1:-1, 1:-1] = (slope[1:-1, 1:-1] for slope in np.gradient(pixels))
    cosines = np.cos(np.arctan2(down, across)[..., None] - np.arange(8) * np.pi / 4)
    bands = np.hypot(down, across)[..., None] * np.maximum(cosines, 0) ** 9
    for axis in (0, 1):
        bands = ndimage.convolve1d(
            bands, 1 - np.abs(np.arange(1 - size, size)) / size, axis, mode="nearest"
        )
    offsets = [int(np.sign(k) * np.ceil(abs(k) * size)) for k in (-1.5, -0.5, 0.5, 1.5)]
    cells = [
        ndimage.shift(bands, (-y, -x, 0), order=0, mode="nearest") for y in offsets for x in offsets
    ]
    values = np.concatenate([cells[n] for n in kept], axis=2)
    return 255 * values / (np.linalg.norm(values, axis=2, keepdims=True) + floor)


def plain_beliefs(costs, centres, weights, rounds):
    """The same schedule of messages, in integers that cannot overflow."""
    radius = costs.shape[2] // 2
    shifts = centres[..., None] + np.arange(-radius, radius + 1)
    pull = np.minimum(np.rint(weights.eta * np.abs(shifts)), 65535 // 8).astype(int)
    own = pull.copy()
    vertical = 0 * pull
    horizontal = 0 * pull

    def gather(axis):
        other = (pull + vertical + horizontal)[1 - axis]
        message = (
            (costs + other[..., None]).min(axis=2)
            if axis == 0
            else (costs + other[:, :, None]).min(axis=3)
        )
        own[axis] = pull[axis] + message - message.min(axis=2, keepdims=True)

    def sweep(known, values):
        total = 0 * known
        for order in (range(len(known)), range(len(known))[::-1]):
            heard = 0
            for here, there in itertools.pairwise(order):
                jumps = np.abs(values[here][:, :, None] - values[there][:, None, :])
                heard = (
                    (known[here] + heard)[:, :, None]
                    + np.minimum(weights.alpha * jumps, weights.limit)
                ).min(axis=1)
                heard -= heard.min(axis=1, keepdims=True)
                total[there] += heard
        return total

    for axis in (0, 1) * rounds:
        gather(axis)
        vertical[axis] = sweep(own[axis] + horizontal[axis], shifts[axis])
        horizontal[axis] = sweep(
            (own[axis] + vertical[axis]).swapaxes(0, 1), shifts[axis].swapaxes(0, 1)
        ).swapaxes(0, 1)
    gather(0)
    labels = np.arange(2 * radius + 1)
    return ((own + vertical + horizontal) * 2048 + np.abs(labels - radius) * 64 + labels).argmin(
        axis=3
    )


@pytest.mark.parametrize("size", [3, 4])
def test_descriptors_equal_plain_numpy(size):
    pixels = texture((131, 45))
    found = create(FeatureExtractor, "dense-sift", cell_size=size).describe(image_of(pixels))
    assert (
        found.shape == (131, 45, 128)
        and np.abs(found - plain_sift(pixels, size, 0.01)).max() < 1.01
    )
    fewer = create(FeatureExtractor, "dense-sift", cell_size=size, channels=10).describe(
        image_of(pixels)
    )
    assert np.array_equal(fewer, found[..., :10])


@pytest.mark.parametrize("shape", [(131, 45), (3, 4)])
def test_checkered_descriptors_equal_plain_numpy_on_several_threads(shape):
    pixels = texture((131, 45))[: shape[0], : shape[1]].copy()
    extractor = create(FeatureExtractor, "dense-sift", cell_size=3, checkered=True)
    with numerics.thread_limit(2):
        found = extractor.describe(image_of(pixels))
    expected = plain_sift(pixels, 3, 0.01, kept=[0, 2, 5, 7, 8, 10, 13, 15])
    assert found.shape == (*shape, 64) and np.abs(found - expected).max() < 1.01


@given(seeds, st.sampled_from([16, 64, 80, 128, 4096]), st.floats(0.01, 300))
def test_costs_equal_plain_numpy_at_any_length_and_weight(seed, length, weight):
    random = np.random.default_rng(seed)
    fixed, moving = random.choice(np.uint8([0, 7, 255]), (2, 9, 11, length))
    valid = random.random((9, 11)) > 0.05
    centres = random.integers(-1, 2, (2, 9, 11), np.int32)
    found = match_costs(Level(fixed, valid | True), Level(moving, valid), centres, 1, 1, weight)
    usable = np.pad(valid, 2)
    others = np.pad(moving, [(2, 2), (2, 2), (0, 0)]).astype(int)
    for y, x in np.ndindex(9, 11):
        left, top = centres[:, y, x] + (x + 1, y + 1)
        window = slice(top, top + 3), slice(left, left + 3)
        distances = np.abs(others[window] - fixed[y, x]).sum(axis=2)
        expected = np.minimum(distances * round(weight * 65536) >> 16, MAX_COST)
        known = usable[window]
        expected[~known] = expected[known].sum() // max(known.sum(), 1)
        assert np.array_equal(found[0, y, :, :, x], expected)


@given(
    seeds,
    st.sampled_from([0, 1, 300, 12_000]),
    st.floats(0, 1),
    st.sampled_from([0, 1.3, 255_000]),
    st.sampled_from([500, MAX_COST]),
)
def test_beliefs_equal_plain_numpy_at_the_extremes_of_every_weight(seed, limit, share, eta, most):
    random = np.random.default_rng(seed)
    costs = random.integers(0, most + 1, (7, LANES + 3, 5, 5))
    centres = random.integers(-40, 40, (2, *costs.shape[:2]), np.int32)
    weights = Weights(round(share * limit), limit, eta)
    assert np.array_equal(
        best_labels(in_strips(costs), centres, weights, 2),
        plain_beliefs(costs, centres, weights, 2),
    )


@given(seeds, st.booleans())
def test_belief_propagation_finds_the_brute_force_minimum_on_a_chain(seed, upright):
    random = np.random.default_rng(seed)
    weights = Weights(130, 300, 7.0)
    # Costs that are a sum over the two layers leave no loop, so the result must be exact.
    own = random.integers(0, 600, (2, 5, 3))
    costs = own[1][:, :, None] + own[0][:, None, :]
    centres = random.integers(-2, 3, (2, 5), np.int32)
    shape = (5, 1) if upright else (1, 5)
    found = best_labels(
        in_strips(costs.reshape(*shape, 3, 3)), centres.reshape(2, *shape), weights, 2
    ).reshape(2, 5)

    def energy(axis, labels):
        shifts = centres[axis] + labels - 1
        smoothness = np.minimum(weights.alpha * np.abs(np.diff(shifts)), weights.limit).sum()
        return own[axis, range(5), labels].sum() + weights.eta * np.abs(shifts).sum() + smoothness

    for axis in (0, 1):
        choices = map(np.array, itertools.product(range(3), repeat=5))
        least, second, *_ = sorted(energy(axis, labels) for labels in choices)
        assume(least < second)  # Of two equal minima, each node may pick another.
        assert energy(axis, found[axis]) == least


@pytest.mark.parametrize("use", ["siftflow", "two-way", {"use": "siftflow", "subpixel": True}])
def test_identical_images_give_exactly_no_motion(use):
    pixels = texture((97, 123))
    assert not create(DenseSolver, use).flow(image_of(pixels), image_of(pixels)).vectors.any()


@pytest.mark.parametrize("fine_step", [1, 2, 3])
def test_a_known_warp_is_recovered_alike_at_any_thread_count(fine_step):
    moving, grid = texture((201, 233)), Grid((201, 233))
    true = (6 * np.sin(grid.points()[:, ::-1] / 40) + (9, -4)).reshape(201, 233, 2)
    x, y = (grid.points() + true.reshape(-1, 2)).T
    fixed = ndimage.map_coordinates(moving, [y, x], mode="nearest").reshape(grid.shape)
    flows = []
    for threads in (1, 3):
        with numerics.thread_limit(threads):
            solver = create(DenseSolver, "siftflow", fine_step=fine_step)
            flows.append(solver.flow(image_of(fixed), image_of(moving)).vectors)
    assert np.array_equal(*flows) and np.abs(flows[0] - true)[20:-20, 20:-20].mean() < 0.4


def test_masked_pixels_do_not_pull_the_flow():
    moving = texture((140, 140))
    fixed = moving.copy()
    valid = np.ones(moving.shape, bool)
    fixed[30:110, 30:110] = moving[30:110, 34:114]
    valid[30:110, 30:110] = False
    solver = create(DenseSolver, "siftflow", subpixel=False, fine_step=1)
    assert solver.flow(image_of(fixed), image_of(moving)).vectors[70, 70, 0] == 4
    assert not solver.flow(Image(fixed, valid, Grid(fixed.shape)), image_of(moving)).vectors.any()


def test_the_kernels_stay_in_bounds_and_are_right_on_a_generic_processor(tmp_path):
    settings = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    names = "test_siftflow.py", "test_matching.py", "test_default.py"
    files = [ROOT / "tests" / "plugins" / name for name in names]
    files.append(ROOT / "tests" / "framework" / "numerics" / "test_resampling.py")
    code = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    printed = run_python(
        code,
        *files,
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        "plain_numpy or odd_images or rgb",
        **settings,
    )
    assert "passed" in printed
