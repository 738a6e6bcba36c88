"""What `default` takes for the specimen, what it believes, and how guides bind it."""

import numpy as np
import pytest
from scipy import ndimage
from support import registered, small_phantom, spread_landmarks, texture

import histowarp
from histowarp.inputs.pair import Pair, open_pair

PAIR = small_phantom()


def register(pair=PAIR, section=None, **options):
    section = pair.section if section is None else section
    return histowarp.register(pair.blockface, section, **pair.pixel_sizes | options)


def misses(result, fixed, moving):
    return np.hypot(*(result.to_fixed(moving) - fixed).T)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_cassette_and_a_label_are_neither_matched_nor_called_missing(seed):
    pair = small_phantom(seed, uncropped=True)
    result = register(pair)
    assert result.verdict == "good" and len(result.pieces) == 1
    assert np.median(misses(result, pair.fixed_landmarks, pair.moving_landmarks)[4:]) < 1
    assert "not in the other image" not in " ".join(result.reasons)


def test_black_tiles_that_leave_little_glass_are_not_the_specimen():
    y, x = np.indices((600, 600)) - 300
    tissue = np.hypot(x, y * 1.3) < 240
    tiles = ndimage.binary_dilation(tissue, iterations=6).reshape(20, 30, 20, 30).any(axis=(1, 3))
    slide = np.where(tissue, 220 - 180 * texture((600, 600), 4, 3), 244) * tiles.repeat(
        30, 0
    ).repeat(30, 1)
    pipeline = histowarp.compose()
    state = open_pair(Pair.of(slide.astype("u1"), slide.astype("u1"), {}), pipeline.registry).state
    for name in ("contrast", "tissue"):
        state = pipeline.stages[name].apply(state)
    assert np.mean(state.fixed.tissue_on(state.fixed.grid) != tissue) < 0.03


def test_a_solvers_options_do_not_change_the_verdict_of_a_right_result():
    result = register(overrides={"flow.solver.alpha": 20, "coarse.solver.alpha": 20})
    assert result.verdict == "good"
    assert result.evidence["lead"] == pytest.approx(registered().evidence["lead"], rel=0.25)


def test_a_pixel_size_that_the_match_contradicts_is_named():
    doubled = f"{2 * PAIR.section_grid.pixel}um"
    assert "pixel size" in " ".join(register(moving_pixel_size=doubled).reasons)
    assert "pixel size" not in " ".join(registered().reasons)


def test_tissue_beyond_the_other_images_edge_is_named_as_that():
    result = register(section=PAIR.section[:, : PAIR.section.shape[1] * 6 // 10])
    assert result.verdict == "good" and "which ends before it" in " ".join(result.reasons)


def test_an_ignored_region_is_not_called_missing():
    ignored = np.zeros(PAIR.blockface.shape[:2], "u1")
    ignored[:, : ignored.shape[1] * 4 // 10] = 1
    said = " ".join(register(fixed_exclude=ignored).reasons)
    assert "ignored" in said and "not in the other image" not in said


def test_guides_bind_two_images_that_share_nothing():
    fixed = np.array([[40.0, 50], [160, 40], [150, 160], [50, 150], [100, 100]])
    moving = fixed[:, ::-1] * 0.9 + [[12, 8], [9, 11], [11, 12], [8, 9], [10, 10]]
    images = texture((200, 200), 1), texture((200, 200), 2)
    result = histowarp.register(*images, fixed_guides=fixed, moving_guides=moving)
    assert result.verdict == "doubtful" and "rests on the guides" in result.reasons[0]
    assert misses(result, fixed, moving).max() < 3 and len(result.pieces) == 1
    assert np.isfinite(result.uncertainty(moving)).all()
    assert histowarp.register(*images).verdict == "failed"


def test_rough_guides_are_refined_where_the_images_show_their_partners():
    fixed, moving = PAIR.fixed_landmarks[4:], PAIR.moving_landmarks[4:]
    rough = fixed[:5] + np.random.default_rng(0).normal(0, 2, (5, 2))
    result = register(fixed_guides=rough, moving_guides=moving[:5])
    assert result.verdict == "good" and np.median(misses(result, fixed, moving)) < 0.7


def guided(numbers, errors):
    """Register with guides of which some are off, by shares of the tissue's length."""
    fixed, length = PAIR.fixed_landmarks[numbers], np.ptp(PAIR.fixed_landmarks[4:], axis=0).max()
    for number, error in errors.items():
        fixed[number] += np.multiply(error, length)
    return register(fixed_guides=fixed, moving_guides=PAIR.moving_landmarks[numbers])


EIGHT = np.linspace(4, len(PAIR.fixed_landmarks) - 1, 8).astype(int)


@pytest.mark.parametrize("error", [0.1, 0.3])
def test_two_wrong_guides_do_not_hide_each_other(error):
    result = guided(EIGHT, {3: (error, 0), 5: (0, error)})
    assert result.verdict == "doubtful" and "number 4, 6" in result.reasons[0]


def test_one_wrong_guide_of_four_is_named_and_tears_nothing():
    result = guided(spread_landmarks(PAIR, fiducials=False), {1: (0, 0.12)})
    assert len(result.pieces) == 1 and "number 2" in result.reasons[0]


def test_a_result_that_is_off_everywhere_is_not_good():
    result = guided(EIGHT, dict.fromkeys(range(8), (0.06, 0)))
    assert result.verdict == "doubtful" and "of its width away" in result.reasons[0]


def test_a_few_specks_on_tissue_that_matches_are_no_doubt():
    y, x = np.indices((300, 300))
    pixels = np.where(np.hypot(x - 150, (y - 150) * 1.4) < 130, 205 + 25 * texture((300, 300)), 240)
    for left, top in (100, 130), (170, 110), (190, 185):
        pixels[np.hypot(x - left, y - top) < 7] = 0
    assert histowarp.register(pixels, np.rot90(pixels)).verdict == "good"


def test_the_radius_of_a_symmetric_specimen_is_infinite():
    half = 30 + 170 * texture((220, 110), 3)
    inside = np.hypot(*np.meshgrid(np.linspace(-2, 2, 220), np.linspace(-1.5, 1.5, 220))) < 1
    specimen = np.where(inside, np.hstack([half, half[:, ::-1]]), 240)
    noise = np.random.default_rng(0).normal(0, 4, (2, 220, 220))
    result = histowarp.register(*(specimen + noise).clip(0, 255).astype("u1"))
    assert result.verdict == "doubtful" and np.isinf(result.uncertainty([[70, 110]])[0])
