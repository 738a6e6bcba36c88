"""The default pipeline on each kind of trouble that labs bring."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import DATA, needs_data, registered, small_phantom, texture

import histowarp
from histowarp import InputError, numerics
from histowarp.cohorts.manifest import read_manifest
from histowarp.plugin import Grid
from histowarp.testing import phantom

PAIR = small_phantom()


def register(section=PAIR.section, blockface=PAIR.blockface, **options):
    return histowarp.register(blockface, section, **PAIR.pixel_sizes | options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sizes", [("fixed", "moving"), ("moving",), ()])
def test_any_pose_is_found_without_a_fold_with_or_without_pixel_sizes(seed, sizes):
    pair = small_phantom(seed, mirrored=seed % 2 == 1)
    known = {key: size for key, size in pair.pixel_sizes.items() if key.startswith(sizes)}
    result = histowarp.register(pair.blockface, pair.section, **known)
    assert result.verdict == "good" and pair.error(result.to_fixed) < 0.4
    assert result.evidence["mirrored"] == seed % 2
    assert numerics.area_ratios(result.transform, result.grid.reduced(0.5)).min() > 0
    points = Grid(pair.blockface.shape[:2]).reduced(1.7).points()
    assert np.abs(result.to_fixed(result.to_moving(points)) - points).max() < 0.1


def marked(section):
    picture = Image.fromarray(section)
    pen = ImageDraw.Draw(picture)
    pen.rectangle([3, 3, picture.width - 4, picture.height - 4], outline=(60, 60, 60), width=5)
    pen.arc([40, 50, 370, 380], 200, 340, fill=(20, 90, 40), width=7)
    picture.paste(Image.fromarray(small_phantom(5).section[150:230, 150:230]), (15, 315))
    return np.array(picture)


def fluorescent(section):
    stains = 244 - section.astype(np.float32)
    return (
        np.dstack([stains[..., 1] * 9 + 300, stains[..., 0] * 200 + 900]).clip(0).astype(np.uint16)
    )


TROUBLE = {
    "faint": lambda section: (235 + section // 16).astype(np.uint8),
    "inverted": lambda section: 255 - section,
    "twelve bits of sixteen": lambda section: section[..., 1].astype(np.uint16) * 16,
    "fluorescence": fluorescent,
    "missing values": lambda section: np.where(
        texture(section.shape[:2]) > 0.85, np.nan, section[..., 1]
    ),
    "glass edges, pen and control tissue": marked,
}


@pytest.mark.parametrize("kind", TROUBLE)
def test_appearance_needs_no_option(kind):
    result = register(TROUBLE[kind](PAIR.section))
    assert result.verdict != "failed" and PAIR.error(result.to_fixed) < 0.5


@pytest.mark.parametrize("factor", [0.8, 1.25])
def test_the_tissue_may_have_grown_or_shrunk_by_a_quarter(factor):
    pair = small_phantom(shrinkage=(1, 1))
    result = register(pair.section, moving_pixel_size=f"{200 * factor}um")
    assert result.verdict == "good" and pair.error(result.to_fixed) < 0.4


def test_a_needle_core_is_found():
    pair = phantom(2, blockface_pixel=90, section_pixel=90, angle=80, tear=0, fold=0)

    def core(image, places):
        inside = np.abs(places[:, 1] - 1200 * np.sin(places[:, 0] / 9000)) < 1800
        return np.where(inside.reshape(*image.shape[:2], 1), image, image[0, 0])

    fixed = core(pair.blockface, pair.blockface_grid.points())
    moving = core(pair.section, pair.cut.to_block(pair.section_grid.points())[0])
    middle = [np.array(fixed.shape[1::-1]) / 2]
    assert (
        np.abs(
            pair.to_blockface(histowarp.register(fixed, moving).to_moving(middle)) - middle
        ).max()
        < 2
    )


def test_a_missing_third_does_not_mislead_the_pose():
    section = PAIR.section.copy()
    points = PAIR.moving_landmarks
    section[:, :170] = 244
    kept = points[:, 0] > 180
    assert (
        np.median(np.hypot(*(register(section).to_fixed(points) - PAIR.fixed_landmarks)[kept].T))
        < 0.5
    )


def test_tissue_in_a_tenth_of_the_photograph_keeps_its_resolution():
    canvas = np.pad(PAIR.blockface, ((150, 450), (500, 100), (0, 0)), "median")
    result = register(blockface=canvas, fixed_pixel_size=None)
    assert PAIR.error(lambda points: result.to_fixed(points) - (500, 150)) < 0.4


def test_tissue_that_fills_both_frames_is_aligned():
    fine = phantom(1, blockface_pixel=90, section_pixel=80)
    result = histowarp.register(fine.blockface[200:500, 250:550], fine.section[350:680, 350:680])
    points = Grid((5, 5), (25, 25), (115, 115)).points()
    assert (
        np.abs(
            result.to_fixed(points) + np.array([250, 200]) - fine.to_blockface(points + 350)
        ).mean()
        < 0.5
    )


def test_no_tissue_is_copied_into_the_wax(tmp_path):
    grid = histowarp.warp(registered(), tmp_path / "a.png")
    stained = np.ptp(np.array(Image.open(tmp_path / "a.png")), axis=2).ravel() > 20
    places = grid.points() + PAIR.blockface_grid.origin
    assert stained.sum() > 10_000 and PAIR.block.specimen(places[stained], 0).min() > -700


def test_a_symmetric_section_is_not_mirrored_and_not_called_good():
    half = PAIR.blockface[:, :141]
    symmetric = np.hstack([half, half[:, ::-1]])
    result = histowarp.register(symmetric, np.rot90(symmetric))
    assert not result.evidence["mirrored"] and result.verdict == "doubtful"


def test_forbidding_a_needed_mirroring_fails_openly():
    pair = small_phantom(mirrored=True)
    result = histowarp.register(pair.blockface, pair.section, overrides={"pose.mirror": False})
    assert not result.evidence["mirrored"] and result.verdict == "failed"


@pytest.mark.parametrize("pipeline", ["default", "fast", "paper", "edge"])
def test_another_specimen_is_never_good(pipeline):
    assert register(small_phantom(2).section, pipeline=pipeline).verdict != "good"


def test_what_was_not_checked_is_not_good():
    assert register(overrides={"judge": False}).verdict == "doubtful"
    disc = np.hypot(*np.ogrid[-20:20, -20:20]) < 9
    assert histowarp.register(disc, disc).verdict != "good"


@pytest.mark.parametrize("model", ["affine", "thin-plate-spline"])
def test_guide_points_rescue_a_pair_whose_pose_cannot_be_found(model):
    pair = small_phantom(mirrored=True)
    wrong = {"pose.mirror": False, "guides.transform": model}
    rough = pair.moving_landmarks[:6] + np.random.default_rng(0).normal(0, 2, (6, 2))
    result = register(
        pair.section, overrides=wrong, fixed_guides=pair.fixed_landmarks[:6], moving_guides=rough
    )
    assert result.verdict == "good" and pair.error(result.to_fixed) < 0.4


def test_an_excluded_region_or_one_outside_the_mask_does_not_pull():
    moving = texture((200, 200))
    fixed = moving.copy()
    region = np.zeros((200, 200), bool)
    fixed[70:130, 70:130] = moving[70:130, 75:135]
    region[62:138, 62:138] = True

    def pull(**options):
        return np.abs(
            histowarp.register(fixed, moving, **options).to_moving([[100, 100]]) - 100
        ).max()

    assert pull() > 4 and pull(fixed_exclude=region) < 0.5 and pull(fixed_mask=~region) < 0.5


def test_the_working_size_can_be_set_in_micrometres_within_a_limit():
    assert register(overrides={"grid.pixel_size": "0.4mm"}).grid.spacing == (400, 400)
    with pytest.raises(InputError, match="past the limit"):
        register(overrides={"grid.pixel_size": "2um"})


@pytest.mark.parametrize("pipeline", ["default", "paper", "accurate"])
@pytest.mark.parametrize("shape", [(16, 16), (17, 301), (2000, 16), (33, 65)])
def test_odd_images_align_with_themselves(shape, pipeline):
    pixels = texture(shape)
    middle = [np.array(shape[::-1]) / 2]
    assert (
        np.abs(
            histowarp.register(pixels, pixels, pipeline=pipeline).to_fixed(middle) - middle
        ).max()
        < 0.5
    )


def test_several_threads_get_identical_results():
    def with_threads(count):
        with numerics.thread_limit(count):
            return register().to_fixed(PAIR.moving_landmarks)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(with_threads, range(1, 5)))
    assert all(np.array_equal(each, registered().to_fixed(PAIR.moving_landmarks)) for each in found)


def test_finer_levels_lower_the_error_under_fine_distortions():
    pair = phantom(3, blockface_pixel=45, section_pixel=45, ripple=110)
    fast, default, accurate = (
        pair.error(
            histowarp.register(
                pair.blockface, pair.section, pipeline=name, **pair.pixel_sizes
            ).to_fixed
        )
        for name in ("fast", "default", "accurate")
    )
    assert 2 * accurate < default < fast


@needs_data
def test_the_real_blockface_is_registered():
    (row,) = read_manifest(DATA / "blockface" / "pairs.csv")
    result = histowarp.register(row.fixed, row.moving, **row.options)
    assert result.verdict != "failed" and result.metrics["tre"]["fixed_mean_mm"] < 0.08
