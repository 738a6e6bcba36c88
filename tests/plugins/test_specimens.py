"""What is taken for the specimen, and for its parts, on images with a known answer."""

import attrs
import numpy as np
import pytest
from scipy import ndimage
from support import image_of, texture

import histowarp
from histowarp.plugin import Grid
from histowarp_plugins._knife_cuts import distances_to, knife_cuts
from histowarp_plugins.segmenters.grounds import Grounds

SIZES = {"fixed_pixel_size": "10um", "moving_pixel_size": "10um"}


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def test_stain_that_has_bled_into_the_glass_is_not_tissue():
    y, x = np.indices((300, 300))
    tissue = np.hypot(x - 130, (y - 150) * 1.3) < 80
    bled = 0.95 - 0.3 * np.exp(-np.square(np.hypot(x - 210, y - 150) / 60))
    pixels = np.where(tissue, 0.1 + 0.7 * texture((300, 300), 1, 1.0), bled)
    image = attrs.evolve(image_of(pixels), background=0.95)
    assert overlap(Grounds().candidates(image)[0], tissue) > 0.85


def array_of_cores(rows, columns, pitch, radius, jitter=0, degrees=0):
    """Return a slide, and its cores' centres. Each core is shifted and turned its own way."""
    slide = np.full((rows * pitch + 80, columns * pitch + 80), 240, "u1")
    disc, rng = (
        np.hypot(*np.ogrid[-radius:radius, -radius:radius]) < radius,
        np.random.default_rng(0),
    )
    centres = []
    for number, corner in enumerate(40 + pitch * np.argwhere(np.ones((rows, columns)))):
        top, left = corner + rng.integers(-jitter, jitter + 1, 2)
        core = 30 + 170 * texture(disc.shape, number)
        core = ndimage.rotate(core, rng.uniform(-degrees, degrees), reshape=False, mode="nearest")
        slide[top:, left:][: 2 * radius, : 2 * radius][disc] = core[disc]
        centres.append((left + radius - 0.5, top + radius - 0.5))
    return slide, np.array(centres)


def test_cores_that_nearly_touch_are_each_placed():
    fixed, true = array_of_cores(5, 5, 100, 42)
    moving, centres = array_of_cores(5, 5, 100, 42, jitter=6, degrees=25)
    result = histowarp.register(fixed, moving, **SIZES)
    assert result.verdict == "good" and np.hypot(*(result.to_fixed(centres) - true).T).max() < 2


def test_a_long_array_does_not_slip_by_a_row():
    slide, centres = array_of_cores(4, 18, 44, 15)
    wide = np.pad(slide, ((150,), (500,)), constant_values=240)
    found = histowarp.register(wide, wide[::-1, ::-1].copy()).to_moving(np.add(centres, (500, 150)))
    assert found == pytest.approx(np.array(wide.shape[::-1]) - 1 - centres - (500, 150), abs=2)


def test_a_lobe_that_lies_in_place_is_not_mirrored_to_fit_better():
    y, x = np.indices((260, 260))
    lobes = (np.hypot(x - 95, (y - 90) * 1.5) < 75) | (np.hypot((x - 150) / 2, y - 185) < 34)
    plain = np.hypot((x - 150) / 2, y - 185) < 34
    for seed in range(3):
        fixed, moving = (
            np.where(
                lobes, 60 + 120 * np.where(plain, texture(x.shape, own), texture(x.shape)), 240
            )
            for own in (10 + seed, 20 + seed)
        )
        ends = np.array([[105.0, 175], [195, 195]])
        found = histowarp.register(fixed, moving, **SIZES).to_fixed(ends)
        assert found == pytest.approx(ends, abs=10)


def test_a_quadrant_has_two_knife_cuts_and_a_round_section_none():
    y, x = np.indices((200, 200)) - 100
    whole, grid = np.hypot(x, y * 1.2) < 90, Grid((200, 200))
    assert len(knife_cuts(whole, grid)) == 0
    cuts = knife_cuts(whole & (x >= 0) & (y >= 0), grid)
    apart = distances_to(cuts, np.array([[140.0, 100], [100, 140], [150, 150]]))
    assert apart == pytest.approx([0, 0, 50], abs=2)
