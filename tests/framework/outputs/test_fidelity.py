"""What an image holds beside its shapes survives a warp: low counts, and its colour profile."""

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms
from support import result_with, wavy, whole

from histowarp import merge, open_image, warp
from histowarp.plugin import IDENTITY, Affine, Grid

GRID = Grid((1200, 1200), unit="um")
SMALL = Grid((300, 300))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
COLOURS = np.random.default_rng(0).integers(0, 255, (*SMALL.shape, 3), "u1")


@pytest.mark.parametrize(
    ("dtype", "channels", "offset"), [("u1", 1, 0), ("u2", 3, 100), ("i4", 2, -5)]
)
def test_low_counts_keep_their_mean_in_any_warp_and_level(tmp_path, dtype, channels, offset):
    events = np.random.default_rng(0).random((*GRID.shape, channels)) < 0.06
    counts = (events + offset).astype(dtype)
    run = result_with(Affine([[1, 0, 0.5], [0, 1, 0.5]]), GRID, GRID)
    warp(run, tmp_path / "a.ome.tif", counts)
    written = open_image(tmp_path / "a.ome.tif")
    shrunk = run.warped(counts, pixel_size="3.4um")
    for pixels in (whole(written), whole(written, 2), shrunk[:], run.warped(counts).levels[2][:]):
        assert pixels.dtype == dtype
        assert pixels[:-2, :-2].mean() - offset == pytest.approx(0.06, rel=0.06)


def test_three_markers_of_8_bits_are_not_taken_for_a_photograph(tmp_path):
    counts = (np.random.default_rng(0).random((3, *GRID.shape)) < 0.06).astype("u1")
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "CD3", "CD8"]}}
    file = tmp_path / "in.ome.tif"
    tifffile.imwrite(file, counts, photometric="minisblack", metadata=metadata)
    run = result_with(Affine([[1, 0, 0.5], [0, 1, 0.5]]), GRID, GRID)
    warp(run, tmp_path / "a.ome.tif", file)
    written = open_image(tmp_path / "a.ome.tif")
    shrunk = run.warped(file, pixel_size="3.4um")
    means = [
        pixels[:-2, :-2].mean()
        for pixels in (whole(written), whole(written, 2), shrunk[:], run.warped(file).levels[2][:])
    ]
    assert means == pytest.approx([0.06] * 4, rel=0.06)


def test_a_constant_stays_constant_at_the_top_of_its_type():
    run = result_with(wavy(GRID, GRID), GRID, GRID)
    shrunk = run.warped(np.full(GRID.shape, 65535, "u2"), pixel_size="1.7um")
    assert (shrunk[200:500, 200:500] == 65535).all()


@pytest.mark.parametrize(
    ("given", "written"), [("tif", "png"), ("png", "ome.tif"), ("jpg", "ome.tif"), ("jpg", "tif")]
)
def test_a_colour_profile_goes_along(tmp_path, given, written):
    Image.fromarray(COLOURS).save(file := tmp_path / f"in.{given}", icc_profile=PROFILE)
    warp(result_with(IDENTITY, SMALL, SMALL, file), out := tmp_path / f"out.{written}")
    assert pyvips.Image.new_from_file(str(out)).get("icc-profile-data") == PROFILE


def test_a_profile_goes_only_with_the_pixels_that_it_describes(tmp_path, caplog):
    tifffile.imwrite(file := tmp_path / "in.tif", COLOURS, photometric="rgb", iccprofile=PROFILE)
    inks = PROFILE[:16] + b"CMYK" + PROFILE[20:]
    Image.fromarray(COLOURS).convert("CMYK").save(tmp_path / "inks.jpg", icc_profile=inks)
    run = result_with(IDENTITY, SMALL, SMALL, file, file)
    warp(run, tmp_path / "a.ome.tif", channels="green")
    warp(run, tmp_path / "b.ome.tif", tmp_path / "inks.jpg")
    merge(run, tmp_path / "c.ome.tif")
    assert not any(open_image(tmp_path / f"{name}.ome.tif").info.icc_profile for name in "abc")
    warp(run, tmp_path / "a.ome.zarr")
    assert "colour profile" in caplog.text
