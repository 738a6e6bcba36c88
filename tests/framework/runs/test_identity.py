import json
import os
import shutil

import numpy as np
import pytest
import tifffile
from made_files import COLOUR, DEEP, OME, description, write_dicom_level, write_set, write_zarr
from support import result_with

import histowarp
from histowarp import InputError
from histowarp.files import identity
from histowarp.plugin import IDENTITY, Grid

GRID = Grid(DEEP.shape[:2])


def blacken(path, rows=slice(60, 61)):
    """Change pixels in place, and put the file's date back."""
    before = path.stat()
    with tifffile.TiffFile(path) as file:
        start = file.pages[0].dataoffsets[0]
    np.memmap(path, "u2", "r+", start, GRID.shape)[rows] = 0
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def zarr_case(folder):
    write_zarr(folder / "a.zarr", DEEP)
    return "a.zarr", lambda copy: write_zarr(copy / "a.zarr", DEEP[::-1])


def tiff_case(folder):
    tifffile.imwrite(folder / "a.tif", DEEP[..., 0])
    return "a.tif", lambda copy: blacken(copy / "a.tif")


def set_case(folder):
    write_set(folder)
    return "c0.ome.tif", lambda copy: blacken(copy / "c2.ome.tif")


def companion_case(folder):
    text = description("all", [("a", page) for page in range(3)])
    (folder / "a.companion.ome").write_text(text)
    link = OME.format("a", '<BinaryOnly MetadataFile="a.companion.ome" UUID="urn:uuid:all"/>')
    planes = np.moveaxis(DEEP, 2, 0)
    tifffile.imwrite(
        folder / "a.ome.tif", planes, photometric="minisblack", description=link, metadata=None
    )
    return "a.ome.tif", lambda copy: (copy / "a.companion.ome").write_text(text.replace("M1", "M7"))


def dicom_case(folder):
    (
        write_dicom_level(folder / "1.dcm", COLOUR),
        write_dicom_level(folder / "2.dcm", COLOUR[::2, ::2]),
    )
    return "2.dcm", lambda copy: write_dicom_level(copy / "1.dcm", COLOUR[::-1])


CASES = [zarr_case, tiff_case, set_case, companion_case, dicom_case]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("role", ["registered", "by release 0.2.0", "mask", "warped"])
def test_no_file_of_an_image_is_replaced_even_after_a_move(tmp_path, case, role):
    (home := tmp_path / "home").mkdir()
    name, _ = case(home)
    files = [file.relative_to(home) for file in home.rglob("*") if file.is_file()]
    moving = COLOUR if role in ("mask", "warped") else home / name
    mask = home / name if role == "mask" else None
    result = histowarp.register(COLOUR, moving, moving_mask=mask, pipeline={"stages": ["contrast"]})
    result.save(home / "run", report=False)
    if role == "by release 0.2.0":
        record = json.loads((home / "run/result.json").read_text())
        del record["moving"]["parts"], record["moving"]["companions"], record["relative_paths"]
        (home / "run/result.json").write_text(json.dumps(record))
    home = home.rename(tmp_path / "moved")
    image = {"mask": COLOUR, "warped": home / name}.get(role)
    for file in files:
        (link := tmp_path / "link.png").symlink_to(home / file)  # A name that `warp` writes.
        with pytest.raises(InputError, match="is an input"):
            histowarp.warp(home / "run", link, image, overwrite=True)
        link.unlink()


@pytest.mark.parametrize("case", CASES)
def test_new_pixels_are_a_change_but_a_copy_and_stray_files_are_not(tmp_path, case, monkeypatch):
    monkeypatch.setattr(identity, "_SMALL", 1600)
    (home := tmp_path / "home").mkdir()
    name, change = case(home)
    result_with(IDENTITY, GRID, GRID, home / name).save(home / "run", report=False)
    copy = shutil.copytree(home, tmp_path / "copy", copy_function=shutil.copyfile)
    for folder in [path for path in copy.rglob("*") if path.is_dir()]:
        (folder / ".DS_Store").write_text("x"), (folder / "Thumbs.db").write_text("x")
    assert histowarp.load(copy / "run").source("moving").info.shape == GRID.shape
    for folder in (copy, home):
        change(folder)
        with pytest.raises(InputError, match="has changed"):
            histowarp.load(folder / "run").source("moving")


def test_a_huge_pyramid_is_sampled_evenly(tmp_path, monkeypatch):
    for name, value in {
        "_SMALL": 1600,
        "_READ_WHOLE": 9999,
        "_SAMPLES": 64,
        "_SAMPLE_BYTES": 16,
    }.items():
        monkeypatch.setattr(identity, name, value)
    tiff_case(tmp_path)
    known = identity.content_digest([path := tmp_path / "a.tif"], has_pyramid=True)
    assert known.startswith("sampled") and identity.has_digest(known, path, [path])
    blacken(path, slice(100, 103))
    assert not identity.has_digest(known, path, [path])
