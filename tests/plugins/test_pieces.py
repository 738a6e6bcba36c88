"""Slides with more than one piece of tissue, made from the phantom and from random textures."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from support import small_phantom, texture, torn, torn_phantom

import histowarp
from histowarp.plugin import rotation

PAIR = small_phantom()
GLASS = 244


def mount(slide, image, centre, degrees=0.0, mirrored=False, inside=None):
    """Draw an image on a slide, and return the map of its (x, y) points."""
    linear = rotation(np.radians(degrees)) * (-1 if mirrored else 1, 1)
    middle = (np.array(image.shape[::-1]) - 1) / 2
    back = np.linalg.inv(linear)
    matrix, offset = back[::-1, ::-1], (middle - back @ centre)[::-1]
    shown = np.where(True if inside is None else inside, image, GLASS).astype(float)
    np.minimum(
        slide,
        ndimage.affine_transform(shown, matrix, offset, slide.shape, order=1, cval=GLASS),
        out=slide,
    )
    return lambda points: (np.asarray(points) - middle) @ linear.T + centre


def glass(rows, columns):
    return np.full((rows, columns), float(GLASS))


@cache
def section(seed=1):
    """A section without fiducials, cut close, and points on its tissue."""
    pair = small_phantom(seed, angle=0, mirrored=False, tear=0, fold=0)
    places = pair.cut.to_block(pair.section_grid.points())[0]
    depth = pair.block.specimen(places, 0).reshape(pair.section_grid.shape)[60:350, 30:380]
    pixels = np.where(depth > 0, pair.section[60:350, 30:380, 1], GLASS).astype(float)
    return pixels, np.argwhere(depth > 1500)[::97, ::-1].astype(float)


def register(fixed, moving, **options):
    return histowarp.register(
        fixed, moving, fixed_pixel_size="20um", moving_pixel_size="20um", **options
    )


def misplaced(found, true, pixels=3):
    return np.mean(~(np.hypot(*(found - true).T) < pixels))


def test_a_piece_that_floated_off_is_placed_and_its_uncertainty_holds():
    pair, result = torn_phantom(), torn()
    assert result.verdict == "good" and [piece.placed for piece in result.pieces] == [True, True]
    misses = np.hypot(*(result.to_fixed(pair.moving_landmarks) - pair.fixed_landmarks).T)[4:]
    radii = result.uncertainty(pair.moving_landmarks[4:])
    assert np.median(misses) < 0.4 and misses.max() < 3
    assert (misses <= radii).mean() >= 0.85 and np.median(radii) < 4
    assert sum(piece.share for piece in result.pieces) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("broken", ["fixed", "moving"])
@pytest.mark.parametrize("sizes", [True, False])
def test_scattered_pieces_are_placed_although_one_is_mirrored(broken, sizes):
    pixels, points = section()
    slide, true = glass(560, 700), np.empty_like(points)
    columns = np.indices(pixels.shape)[1]
    for (left, right), pose in (
        ((0, 135), ((250, 140), 40, False)),
        ((135, 215), ((520, 300), -100, False)),
        ((215, 350), ((300, 420), 10, True)),
    ):
        own = (points[:, 0] >= left) & (points[:, 0] < right)
        true[own] = mount(slide, pixels, *pose, inside=(columns >= left) & (columns < right))(
            points[own]
        )
    images = (slide, pixels) if broken == "fixed" else (pixels, slide)
    result = (register if sizes else histowarp.register)(*images)
    back = result.to_moving if broken == "fixed" else result.to_fixed
    assert result.verdict == "good" and len(result.pieces) == 3
    assert misplaced(back(true), points) < 0.03


def test_a_tear_that_gapes_from_a_hinge_is_closed():
    pixels, points = section(2)
    upper = np.indices(pixels.shape)[0] < 140
    hinge, slide = np.array([70.0, 140]), glass(480, 480)
    lower_map = mount(slide, pixels, (240, 280), inside=~upper)
    centre = lower_map([hinge])[0] - rotation(np.radians(-22)) @ (hinge - (174.5, 144.5))
    upper_map = mount(slide, pixels, centre, -22, inside=upper)
    true = np.where(points[:, 1:] < 140, upper_map(points), lower_map(points))
    result = register(pixels, slide)
    assert sum(piece.placed for piece in result.pieces) == 2
    assert misplaced(result.to_fixed(true), points) < 0.04


def test_a_point_under_a_folded_flap_is_within_its_radius():
    pixels, points = section()
    columns, slide = np.indices(pixels.shape)[1], glass(400, 500)
    below = mount(slide, pixels, (250, 200), inside=columns < 240)
    flap = glass(400, 500)
    mount(flap, pixels, (250 + 2 * (239.5 - 174.5), 200), mirrored=True, inside=columns >= 240)
    result = register(pixels, np.where(flap < GLASS, flap, slide))
    hidden = points[(points[:, 0] > 190) & (points[:, 0] < 230)]
    misses = np.hypot(*(result.to_fixed(below(hidden)) - hidden).T)
    assert result.verdict == "doubtful" and "flap" in " ".join(result.reasons)
    wrong = misses > 10
    assert wrong.any() and (misses <= result.uncertainty(below(hidden)))[wrong].mean() > 0.9


def test_without_the_stage_a_piece_that_is_left_behind_is_not_good():
    pair = torn_phantom()
    spec = {"extends": "default", "stages": [{"name": "pieces", "drop": True}]}
    result = histowarp.register(pair.blockface, pair.section, pipeline=spec, **pair.pixel_sizes)
    assert result.verdict == "doubtful" and "is not placed" in " ".join(result.reasons)


def test_both_copies_of_a_section_mounted_twice_find_their_partner():
    pixels, points = section()
    slide = glass(380, 760)
    copies = [
        mount(slide, pixels, (190 + 380 * n, 190), turn)(points) for n, turn in enumerate((5, -30))
    ]
    result = register(pixels, slide)
    assert result.verdict == "good"
    assert all(misplaced(result.to_fixed(copy), points) < 0.02 for copy in copies)
    assert min(misplaced(result.to_moving(points), copy) for copy in copies) < 0.02


def test_control_tissue_has_no_place_and_is_named():
    pixels, points = section()
    slide = glass(380, 620)
    true = mount(slide, pixels, (190, 190), 20)(points)
    mount(
        slide,
        240 - 200 * texture((120, 120), 5),
        (520, 190),
        inside=np.hypot(*np.ogrid[-60:60, -60:60]) < 55,
    )
    result = register(pixels, slide)
    assert result.verdict == "good" and "at its right, is not in the other" in " ".join(
        result.reasons
    )
    with pytest.warns(histowarp.NoPlaceWarning, match="1 of"):
        found = result.to_fixed([(520, 190), *true])
    assert np.isnan(found[0]).all() and misplaced(found[1:], points) < 0.02
    assert result.uncertainty([(520, 190)])[0] == np.inf
    assert [piece.placed for piece in result.pieces] == [True, False]


def microarray(seed, degrees=0, lost=(), swapped=False):
    slide, centres = glass(460, 460), {}
    disc = np.hypot(*np.ogrid[-32:32, -32:32]) < 30
    for number in sorted(set(range(12)) - set(lost)):
        place = {0: 5, 5: 0}.get(number, number) if swapped else number
        centres[number] = (
            rotation(np.radians(degrees)) @ ((place % 4 - 1.5) * 84, (place // 4 - 1) * 84) + 230
        )
        core = 200 - 190 * texture((64, 64), 100 * seed + number, 1.8)
        mount(slide, core, centres[number], degrees, inside=disc)
    return slide, centres


def test_each_core_finds_itself_despite_a_half_turn_lost_cores_and_a_swap():
    (fixed, there), (moving, here) = microarray(1, lost=[3]), microarray(1, 183, [7], swapped=True)
    result = register(fixed, moving, pipeline="fast")
    both = sorted(there.keys() & here.keys())
    assert (
        misplaced(result.to_fixed([here[n] for n in both]), np.array([there[n] for n in both]), 1.5)
        == 0
    )
    assert sum(not piece.placed for piece in result.pieces) == 2
    with pytest.warns(histowarp.NoPlaceWarning):
        assert np.isnan(result.to_fixed([here[3]])).all()


def test_swapped_cores_are_still_paired_when_others_have_guides():
    (fixed, there), (moving, here) = microarray(1), microarray(1, swapped=True)
    fixed_guides, moving_guides = ([each[n] for n in (2, 3, 10, 11)] for each in (there, here))
    result = register(
        fixed, moving, pipeline="fast", fixed_guides=fixed_guides, moving_guides=moving_guides
    )
    found = result.to_fixed([here[n] for n in there])
    assert misplaced(found, np.array(list(there.values())), 1.5) == 0


def test_a_microarray_that_moved_as_one_stays_whole():
    disc, centres = np.hypot(*np.ogrid[-24:24, -24:24]) < 22, np.argwhere(np.ones((6, 6))) * 56 + 60
    fixed = glass(420, 1400)
    for number, (x, y) in enumerate(centres):
        core = 200 - 190 * texture((48, 48), number, 1.8)
        fixed[y - 24 : y + 24, x - 24 : x + 24][disc] = core[disc]
    result = register(fixed, fixed[::-1, ::-1], pipeline="fast")
    assert len(result.pieces) == 1 and result.verdict == "good"
    assert np.allclose(result.to_moving(centres), (1399, 419) - centres, atol=0.5)


@pytest.mark.parametrize("drop", [False, True])
def test_another_microarray_of_the_same_layout_is_not_good(drop):
    spec = {"extends": "fast", "stages": [{"name": "pieces", "drop": True}] * drop}
    fixed, moving = (microarray(seed, 3 * seed, lost=[0, 1, 4])[0] for seed in (1, 2))
    assert register(fixed, moving, pipeline=spec).verdict != "good"


def test_guides_steer_their_own_pieces_and_a_missed_one_is_reported():
    pair = torn_phantom()
    fixed, moving = pair.fixed_landmarks[4:24], pair.moving_landmarks[4:24].copy()
    options = {"fixed_guides": fixed, "moving_guides": moving, "overrides": {"pieces.attempts": 0}}
    result = histowarp.register(pair.blockface, pair.section, **options, **pair.pixel_sizes)
    assert result.verdict == "good" and misplaced(result.to_fixed(moving), fixed) == 0
    moving[2] += 60
    result = histowarp.register(pair.blockface, pair.section, **options, **pair.pixel_sizes)
    assert (
        result.verdict == "doubtful"
        and "misses 1 of the 20 guide points: number 3" in result.reasons[0]
    )


def test_a_field_of_a_hundredth_of_the_tissue_is_found():
    whole = 230 - 200 * (texture((700, 700), 3, 1.5) + texture((700, 700), 4, 5)) / 2
    slide = np.pad(whole, 30, constant_values=GLASS)
    field = ndimage.zoom(np.rot90(whole[400:470, 150:220]), 3, order=1)
    result = histowarp.register(slide, field, fixed_pixel_size="6um", moving_pixel_size="2um")
    assert np.abs(result.to_fixed([[104.5, 104.5]]) - (214.5, 464.5)).max() < 1


def test_two_crops_that_fill_their_frames_are_good():
    tissue = texture((400, 400), 7, 2.5)
    result = histowarp.register(tissue[:300, :300], 1 - tissue[60:360, 40:340])
    assert result.verdict == "good" and len(result.pieces) == 1
    assert np.abs(result.to_fixed([[100, 100]]) - (140, 160)).max() < 0.3
