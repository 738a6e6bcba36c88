"""How the images lie in their files must not matter to the search."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import small_phantom, torn_phantom

import histowarp
from histowarp.plugin import rotation

SEEDED = settings(
    max_examples=6, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def laid_out(image, points, degrees, mirrored, padding):
    """Return an image mirrored, turned and padded with its glass, and its points there."""
    linear = rotation(np.radians(degrees)) * (-1 if mirrored else 1, 1)
    size = np.array(image.shape[1::-1])
    left, top, right, bottom = padding
    turned = np.ceil(np.abs(linear) @ size)
    shift = (turned - 1) / 2 + (left, top) - linear @ ((size - 1) / 2)
    shape = np.add(turned, (left + right, top + bottom)).astype(int)[::-1]
    back = np.linalg.inv(linear)
    channels = [
        ndimage.affine_transform(
            plane, back[::-1, ::-1], (-back @ shift)[::-1], shape, order=1, cval=np.median(plane[0])
        )
        for plane in image.transpose(2, 0, 1)
    ]
    return np.dstack(channels), points @ linear.T + shift


@pytest.mark.parametrize(("cut", "pieces"), [(small_phantom, 1), (torn_phantom, 2)])
@SEEDED
@given(
    degrees=st.floats(-180, 180),
    mirrored=st.booleans(),
    padding=st.tuples(*[st.integers(0, 150)] * 4),
    swapped=st.booleans(),
)
def test_a_turn_a_mirroring_padding_or_a_swap_changes_nothing(
    cut, pieces, degrees, mirrored, padding, swapped
):
    pair = cut()
    section, points = laid_out(pair.section, pair.moving_landmarks[4:], degrees, mirrored, padding)
    order = -1 if swapped else 1
    sizes = dict(zip(pair.pixel_sizes, list(pair.pixel_sizes.values())[::order], strict=True))
    result = histowarp.register(*(pair.blockface, section)[::order], **sizes)
    found = result.to_moving(points) if swapped else result.to_fixed(points)
    misses = np.hypot(*(found - pair.fixed_landmarks[4:]).T)
    assert result.verdict == "good" and sum(piece.placed for piece in result.pieces) == pieces
    assert np.median(misses) < 0.5 and np.mean(misses < 3) > 0.95
