"""How the time grows with a microarray's cores."""

import time

import measuring
import numpy as np
from scipy import ndimage

import histowarp
from histowarp.plugin import rotation

_PITCH, _RADIUS, _GLASS = 84, 30, 244


def _slide(side, degrees, seed):
    """Return a slide on which each core has slipped a little, and the cores' centres."""
    size, slips = int(1.2 * _PITCH * side) + _PITCH, np.random.default_rng(seed)
    places = (np.indices((side, side)).reshape(2, -1).T - (side - 1) / 2) * _PITCH
    centres = (
        places @ rotation(np.radians(degrees)).T + size / 2 + slips.uniform(-4, 4, places.shape)
    ).astype(int)
    slide, disc = (
        np.full((size, size), _GLASS, np.uint8),
        np.hypot(*np.ogrid[-32:33, -32:33]) < _RADIUS,
    )
    for number, (x, y) in enumerate(centres):
        noise = ndimage.gaussian_filter(np.random.default_rng(number).normal(size=disc.shape), 1.8)
        core = ndimage.rotate(noise / noise.std(), -degrees, reshape=False, mode="reflect")
        slide[y - 32 : y + 33, x - 32 : x + 33][disc] = np.clip(110 + 35 * core, 0, 210)[disc]
    return slide, centres


def registered(side):
    """Return the warm seconds, the share of the cores within 2 px, and the verdict."""
    for cores in (3, int(side)):
        (fixed, there), (moving, here) = _slide(cores, 0, 1), _slide(cores, 5, 2)
        began = time.perf_counter()
        result = histowarp.register(
            fixed, moving, fixed_pixel_size="16um", moving_pixel_size="16um"
        )
        seconds = time.perf_counter() - began
    return seconds, np.mean(np.hypot(*(result.to_fixed(here) - there).T) < 2), result.verdict


def compare(_):
    times = []
    for side in (10, 20):
        (seconds, right, verdict), megabytes = measuring.called("microarrays", "registered", side)
        print(f"  {side**2} cores: {right:.1%} in place, {verdict}")
        times.append((seconds, megabytes))
    measuring.report("400 cores", times[1], "100 cores", times[0])
