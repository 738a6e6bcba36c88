import os
import shutil

import numpy as np
import pytest
import tifffile
from made_files import DEEP, write_set, write_zarr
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


@pytest.mark.parametrize("case", [zarr_case, tiff_case, set_case])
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
