"""Operations on masks, against scipy's."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from histowarp import numerics

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=24)
SEEDED = settings(max_examples=60, deadline=None, derandomize=True)


@SEEDED
@given(SHAPES, st.floats(0, 1), st.integers(0, 1000))
def test_labels_equal_scipys(shape, share, seed):
    mask = np.random.default_rng(seed).random(shape) < share
    labels, areas = numerics.label(mask)
    expected, count = ndimage.label(mask)
    assert np.array_equal(labels, expected)
    assert areas.tolist() == [0, *((expected == n + 1).sum() for n in range(count))]


@SEEDED
@given(arrays(np.float32, SHAPES, elements=st.floats(-9, 9, width=32)), st.integers(0, 30))
def test_dilation_and_erosion_equal_scipys_filters(values, radius):
    mask, window = values > 0, {"size": 2 * radius + 1, "mode": "nearest"}
    largest = ndimage.maximum_filter(values, **window)
    assert np.array_equal(numerics.local_maximum(values, radius), largest)
    assert np.array_equal(numerics.dilate(mask.astype("f4"), radius) & True, largest > 0)
    assert np.array_equal(numerics.erode(mask, radius), ndimage.minimum_filter(mask, **window))
