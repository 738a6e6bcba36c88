"""What is on a slide or in a file besides the tissue, and how fine a pair is matched."""

from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from support import registered, small_phantom, texture

import histowarp
from histowarp import numerics
from histowarp.plugin import Grid
from histowarp.plugin.formats import ArraySource, Channel

PAIR = small_phantom()


def register(section, **options):
    return histowarp.register(PAIR.blockface, section, **PAIR.pixel_sizes | options)


def faint(pair):
    return np.uint8(244 - 0.4 * (244.0 - pair.section))


def drawn(section, draw):
    picture = Image.fromarray(section)
    draw(ImageDraw.Draw(picture))
    return np.array(picture)


def unscanned(section):
    tissue = ndimage.maximum_filter(np.ptp(section, axis=2) > 6, 15)
    kept = np.kron(numerics.block_mean(tissue.astype("f4"), 30) > 0, np.ones((30, 30), bool))
    return section * kept[: len(section), : len(section), None]


def dots(pen):
    for along in range(14, 400, 9):
        for across in (14, 23, 383, 392):
            for x, y in ((along, across), (across, along)):
                pen.ellipse([x - 2, y - 2, x + 2, y + 2], fill=(90, 90, 90))


def shaded(section):
    y, x = np.indices(section.shape[:2]) / 50 % 1 - 0.5
    return np.uint8(section * (1 - 0.3 * (x**2 + y**2))[..., None])


CLUTTER = {
    "black padding": unscanned,
    "ink": lambda s: drawn(s, lambda pen: pen.arc([25, 25, 385, 385], 0, 320, (20, 70, 40), 9)),
    "a frame of dots": lambda section: drawn(section, dots),
    "tile shading": shaded,
}


@pytest.mark.parametrize("kind", CLUTTER)
def test_clutter_is_no_evidence(kind):
    turned, other = small_phantom(angle=100), small_phantom(2)
    fixed, moving, unrelated = (CLUTTER[kind](faint(pair)) for pair in (PAIR, turned, other))
    result = histowarp.register(fixed, moving)
    assert result.verdict == "good" and len(result.pieces) == 1
    assert "not in the other image" not in " ".join(result.reasons)
    assert turned.error(lambda points: PAIR.to_blockface(result.to_fixed(points))) < 0.5
    assert histowarp.register(fixed, unrelated, pipeline="fast").verdict != "good"


def test_a_clean_pair_has_no_clutter():
    assert "did not count" not in " ".join(registered().reasons)


SIGNAL = np.clip(244 - PAIR.section[..., 1].astype("f4"), 0, None)
RANDOM = np.random.default_rng(0).random(SIGNAL.shape)
ROWS = np.indices(SIGNAL.shape)[0]
DEFECTS = {
    "a speck": np.where(np.hypot(*np.ogrid[-40:370, -40:370]) < 9, 65535, SIGNAL + 100).astype(
        "u2"
    ),
    "hot pixels": np.where(RANDOM < 0.003, 65535, SIGNAL + 100).astype("u2"),
    "scattered NaN": np.where(RANDOM < 0.05, np.nan, SIGNAL),
    "NaN for glass": np.where(SIGNAL < 8, np.nan, SIGNAL),
    "no data": np.where(ROWS < 40, -9999, SIGNAL),
}


@pytest.mark.parametrize("kind", DEFECTS)
def test_values_that_no_tissue_gave_change_nothing(kind):
    result = register(DEFECTS[kind])
    assert result.verdict == "good" and PAIR.error(result.to_fixed) < 0.4


@pytest.mark.parametrize(
    ("first", "said"),
    [("Actin", "channels Actin, SMA, since the others"), ("DAPI", "channel DAPI, since")],
)
def test_channels_are_chosen_by_what_they_hold(first, said):
    noise = np.random.default_rng(0).poisson(100, (*SIGNAL.shape, 8))
    pixels = np.dstack([SIGNAL * 9 + 100, noise, (SIGNAL > 90) * 300 + noise[..., 0]]).astype("u2")
    names = [first, *(f"blank {n}" for n in range(8)), "SMA"]
    result = register(ArraySource(pixels, channels=tuple(map(Channel, names))))
    assert result.verdict == "good" and said in " ".join(result.reasons)


def test_glass_is_bright_where_brightfield_tissue_fills_the_frame():
    pixels = np.uint8(250 - 400 * np.maximum(texture((300, 300), 1, 4) - 0.35, 0) * 0.6)
    assert numerics.Scan.of(pixels, Grid((300, 300))).background()[0] >= 248


@cache
def slide(detail_seed):
    """Tissue of 2.4 mm at 1.5 µm. All slides share their shapes, and a seed gives the cells."""
    shape = 1600, 1600
    shapes = sum(ndimage.zoom(texture((1600 // n,) * 2, n, 1.5), n, order=1) for n in (8, 20))
    return np.float32(0.35 * shapes + 0.5 * texture(shape, detail_seed, 1.3))


def bend(points):
    return points + 4 * np.sin(points[:, ::-1] / 250) + 1.2 * np.sin(points[:, ::-1] / 22)


def two_scans(detail_seed, **options):
    places = bend(Grid((1600, 1600)).points())[:, ::-1].T
    moving = ndimage.map_coordinates(slide(detail_seed), places, order=1, mode="nearest")
    sizes = {"fixed_pixel_size": "1.5um", "moving_pixel_size": "1.5um"}
    return histowarp.register(slide(1), moving.reshape(1600, 1600), **sizes, **options)


def stretch(result, points):
    there = result.to_moving(points)
    local = np.stack([(result.to_moving(points + step) - there) for step in np.eye(2)], -1)
    most, least = np.linalg.svd(local, compute_uv=False).T
    return np.maximum(most, 1 / least)


POINTS = np.random.default_rng(0).uniform(100, 1500, (3000, 2))


def test_a_restain_is_matched_down_to_its_cells():
    result = two_scans(1)
    misses = np.hypot(*(result.to_fixed(POINTS) - bend(POINTS)).T)
    assert result.verdict == "good" and "down to 2 µm" in " ".join(result.reasons)
    assert np.median(misses) < 0.2 and (misses <= result.uncertainty(POINTS)).mean() > 0.85
    assert result.typical_uncertainty < 1


@pytest.mark.parametrize("pipeline", ["default", "accurate"])
def test_sections_that_share_no_cells_are_not_bent_until_they_seem_to(pipeline):
    result = two_scans(2, pipeline=pipeline)
    assert "share no finer detail" in " ".join(result.reasons)
    assert np.percentile(stretch(result, POINTS), 95) < 1.06
    assert np.median(np.hypot(*(result.to_fixed(POINTS) - bend(POINTS)).T)) < 2


def test_stiff_never_stretches_by_much_more_than_a_tenth():
    pair = small_phantom(stretch=1500, shrinkage=(1, 1))
    points = pair.blockface_grid.to_pixels(
        np.random.default_rng(0).uniform(-18_000, 18_000, (3000, 2))
    )

    def most(pipeline):
        result = histowarp.register(
            pair.blockface, pair.section, pipeline=pipeline, **pair.pixel_sizes
        )
        world = result.fixed.grid.to_world(points)
        local = np.stack(
            [result.transform(world + step) - result.transform(world) for step in np.eye(2)], -1
        )
        return np.abs(np.log(np.linalg.svd(local, compute_uv=False))).max()

    assert most("stiff") < np.log(1.14) and most("default") > np.log(1.2)


def test_the_jacobian_is_the_true_change_of_size():
    result = register(small_phantom(shrinkage=(0.9, 0.9), stretch=0).section)
    assert result.metrics["jacobian"]["median"] == pytest.approx(0.81, abs=0.01)


def test_a_cap_on_the_rotation_settles_a_half_turn():
    half = PAIR.blockface[:121]
    symmetric = np.vstack([half, half[::-1, ::-1]])
    for moving in (symmetric, symmetric[::-1, ::-1]):
        result = histowarp.register(symmetric, moving, overrides={"pose.rotation": 30})
        assert (
            result.verdict == "good"
            and np.abs(result.to_fixed([[100, 80]]) - (100, 80)).max() < 0.5
        )


def test_an_exported_affine_serves_as_a_start(tmp_path):
    pair = small_phantom(mirrored=True)
    histowarp.export(register(pair.section), tmp_path / "a.csv")
    matrix = np.loadtxt(tmp_path / "a.csv", delimiter=",")
    assert pair.error(lambda points: points @ matrix[:2, :2].T + matrix[:2, 2]) < 2.5
    (tmp_path / "b.csv").write_text(
        "my start\n\n" + (tmp_path / "a.csv").read_text().replace(",", ";")
    )
    result = register(pair.section, start=tmp_path / "b.csv", overrides={"pose.mirror": False})
    assert result.verdict == "good" and pair.error(result.to_fixed) < 0.4
    with pytest.raises(histowarp.InputError, match="transposed"):
        register(pair.section, start=matrix.T)


def test_clumps_of_blue_nuclei_are_not_ink():
    def clumps(pen):
        for x, y in np.random.default_rng(0).uniform(30, 370, (14, 2)):
            for step in (0, 16):
                pen.ellipse([x + step, y, x + step + 20, y + 20], fill=(70, 80, 150))

    cells = drawn(np.uint8((150, 160, 200) + 50 * texture((400, 400), 1, 3)[..., None]), clumps)
    assert "ink" not in " ".join(histowarp.register(cells, cells, pipeline="fast").reasons)
