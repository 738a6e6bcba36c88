import attrs
import numpy as np
import pytest
from support import result_with, texture, whole, write_channels

from histowarp import InputError, merge, open_image, warp
from histowarp.plugin import Affine, Grid

PHOTOGRAPH = Grid((150, 200), (4, 4), (1.5, 1.5), "um")
GLASS = 240
SECTION = np.full((600, 800, 3), GLASS, "u1")
SECTION[100:500, 100:700] = np.dstack([texture((400, 600), n) * 150 + 30 for n in range(3)])


def half(folder, name, left, right, turns=0):
    """Return the run of a slide that holds some columns of the section, and glass around them."""
    pixels = np.full_like(SECTION, GLASS)
    pixels[:, left:right] = SECTION[:, left:right]
    turn = np.array([[0, 1, 0], [-1, 0, 799]] if turns else [[1, 0, 0], [0, 1, 0]])
    transform, pixels = Affine(turn), np.rot90(pixels, turns)
    if not (photograph := folder / "whole.ome.tif").exists():
        write_channels(photograph, SECTION[::4, ::4], size=4)
    file = write_channels(folder / f"{name}.ome.tif", pixels)
    run = result_with(transform, PHOTOGRAPH, Grid(pixels.shape[:2], unit="um"), file, photograph)
    ring = np.array([[left, 100], [right, 100], [right, 500], [left, 500], [left, 100]]) - 0.5
    return attrs.evolve(
        run, pieces=(attrs.evolve(run.pieces[0], moving_outline=(transform(ring),)),)
    )


def test_overlapping_parts_give_back_the_section_at_its_own_pixel_size(tmp_path, caplog):
    runs = [half(tmp_path, "left", 100, 420), half(tmp_path, "right", 380, 700, turns=1)]
    merge(runs, tmp_path / "a.ome.tif", mosaic=True, coverage=tmp_path / "parts.ome.tif")
    mosaic, parts = (open_image(tmp_path / name) for name in ("a.ome.tif", "parts.ome.tif"))
    assert mosaic.info.rgb and mosaic.info.pixel_size == (1, 1)
    assert np.array_equal(whole(mosaic), SECTION)
    shown = whole(parts) > 0
    assert (shown.sum(axis=2) == 1).all() and abs(shown[300, :, 0].sum() - 400) <= 2
    assert "under other parts" not in caplog.text


def test_tissue_beyond_the_fixed_image_is_named_or_kept(tmp_path, caplog):
    run = half(tmp_path, "left", 100, 420)
    shifted = attrs.evolve(run.steps[0], transform=Affine([[1, 0, 260], [0, 1, 0]]))
    run = attrs.evolve(run, steps=(shifted,))
    (path,) = merge(run, tmp_path / "all.ome.tif", mosaic=True, crop="all")
    assert np.array_equal(
        whole(open_image(path))[:, :420], SECTION[:, :420]
    ) and not caplog.text.count("beyond the")
    merge(run, tmp_path / "a.ome.tif", mosaic=True)
    assert "50% of the tissue of left lies beyond" in caplog.text


def test_a_part_shows_nothing_outside_its_mask(tmp_path):
    mask = np.zeros((150, 200), bool)
    mask[:, :100] = True
    run = attrs.evolve(half(tmp_path, "both", 100, 700), hints={"moving_mask": mask})
    pixels = whole(open_image(merge(run, tmp_path / "a.ome.tif", mosaic=True)[0]))
    assert np.array_equal(pixels[:, :400], SECTION[:, :400]) and (pixels[:, 405:] == GLASS).all()


def test_a_hidden_part_is_named_and_unlike_parts_are_refused(tmp_path, caplog):
    runs = [half(tmp_path, "left", 100, 500), half(tmp_path, "again", 100, 400)]
    merge(runs, tmp_path / "a.ome.tif", mosaic=True)
    assert "tissue of again lies under other parts" in caplog.text
    file = write_channels(tmp_path / "dapi.ome.tif", SECTION[..., :1], ["DAPI"])
    other = result_with(
        runs[0].transform, PHOTOGRAPH, runs[0].moving.grid, file, runs[0].fixed.path
    )
    with pytest.raises(InputError, match="same channels"):
        merge([runs[0], other], tmp_path / "b.ome.tif", mosaic=True)


def test_the_crop_all_holds_every_image_whole(tmp_path):
    grid, scene = Grid((200, 300), unit="um"), np.uint16(texture((260, 500))[..., None] * 999 + 1)
    corners = {"middle": (100, 30), "left": (0, 60), "right": (200, 0)}
    files = {
        name: write_channels(tmp_path / f"{name}.ome.tif", scene[y : y + 200, x : x + 300], ["a"])
        for name, (x, y) in corners.items()
    }
    runs = [
        result_with(
            Affine([[1, 0, 100 - x], [0, 1, 30 - y]]), grid, grid, files[name], files["middle"]
        )
        for name, (x, y) in list(corners.items())[1:]
    ]
    found = warp(runs[0], tmp_path / "one.png", crop="all")
    assert (found.shape, found.origin) == ((230, 400), (-100, 0))
    back = runs[0].warped(tmp_path / "one.png", "moving")
    assert np.array_equal(back, scene[60:, :300])
    merged = whole(open_image(merge(runs, tmp_path / "all.ome.tif", crop="all")[0]))
    assert (np.count_nonzero(merged, axis=(0, 1)) == grid.size).all()
    assert ((merged == scene) | (merged == 0)).all() and merged.shape[:2] == scene.shape[:2]
