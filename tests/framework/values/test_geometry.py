import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histowarp import InputError, numerics
from histowarp.plugin import Affine, Grid, rotation
from histowarp.values.length import format_pixel_size, parse_pixel_size

sizes = st.floats(0.2, 300)
grids = st.builds(
    Grid,
    st.tuples(st.integers(1, 60), st.integers(1, 60)),
    st.tuples(sizes, sizes),
    st.tuples(st.floats(-1e4, 1e4), st.floats(-1e4, 1e4)),
)
seeds = st.integers(0, 10**6)


def random_transform(seed):
    random = np.random.default_rng(seed)
    linear = rotation(random.uniform(0, 7)) * random.uniform(0.3, 3, 2) * random.choice([-1, 1], 2)
    vectors = numerics.unfold(random.normal(0, 2, (12, 9, 2))) * 10
    field = numerics.Field.from_vectors(Grid((12, 9), (10, 10)), vectors)
    return field.then(Affine.about(linear, (0, 0), random.normal(0, 30, 2)))


@given(grids, st.floats(0.3, 9))
def test_a_reduced_grid_keeps_the_corner_and_covers_the_original(grid, factor):
    reduced = grid.reduced(factor)
    assert np.allclose(reduced.corners[0], grid.corners[0])
    spare = np.subtract(reduced.extent, grid.extent) / reduced.spacing
    assert (spare > -1e-5).all() and (spare < 1).all()


@given(grids, st.integers(1, 40))
def test_tiles_hold_every_pixel_once_and_in_its_place(grid, side):
    points = np.full((*grid.shape, 2), np.nan)
    for window in grid.tiles(side):
        assert np.isnan(points[window]).all()
        points[window] = grid.crop(window).points().reshape(points[window].shape)
    assert np.allclose(grid.to_pixels(points.reshape(-1, 2)), Grid(grid.shape).points(), atol=1e-6)


@given(seeds, seeds)
def test_a_chain_equals_its_links_and_has_an_inverse(one, other):
    first, second = random_transform(one), random_transform(other)
    points = np.random.default_rng(one).uniform(-40, 160, (200, 2))
    chain = first.then(second)
    assert np.allclose(chain(points), second(first(points)))
    assert np.abs(chain.inverse()(chain(points)) - points).max() < 0.01


@given(seeds, grids)
def test_mapping_a_grid_equals_mapping_its_points(seed, grid):
    transform = random_transform(seed)
    assert np.allclose(numerics.map_grid(transform, grid), transform(grid.points()))


@given(seeds)
def test_an_unfolded_field_has_a_positive_jacobian_between_its_nodes(seed):
    field = random_transform(seed).parts[0]
    assert numerics.area_ratios(field, field.grid.reduced(0.2)).min() > 0


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("25um", (25, 25)),
        ("0.186 mm", (186, 186)),
        ("193x186µm", (193, 186)),
        ("0,5UM", (0.5, 0.5)),
    ],
)
def test_pixel_sizes_are_read_as_typed(text, size):
    assert parse_pixel_size(text) == pytest.approx(size)
    assert parse_pixel_size(format_pixel_size(size)) == size


@pytest.mark.parametrize("text", ["25", "0um", "-3um", "1,000um", "nanum", "1e999mm"])
def test_a_doubtful_pixel_size_is_refused(text):
    with pytest.raises(InputError):
        parse_pixel_size(text)
