"""A located run names no folder, and still finds its files."""

import shutil
from itertools import count

import nibabel
import numpy as np
import pytest
from PIL import Image
from support import texture

import histowarp
from histowarp import InputError, plugin
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder
from histowarp.runs import hidden_folders

OPTIONS = {"pipeline": {"stages": ["contrast", "tissue-mask"], "judge": False}}


@plugin.component("third-plane")
class ThirdPlane(PlaneFinder):
    """Takes the plane at z = 3 mm."""

    def find(self, volume, sections, axis):
        return [Fit((Plane([[1, 0, 0], [0, 1, 0], [0, 0, 3]]),), 0.9)]


def write_case(folder, radius=24):
    inside = np.hypot(*(np.indices((64, 64)) - 32)) < radius
    pixels = np.uint8(np.where(inside, 40 + 100 * (texture((64, 64)) > 0.5), 240))
    folder.mkdir(parents=True)
    Image.fromarray(pixels).save(folder / "a.png")
    for name, plane in (("scan.nii", pixels), ("mask.nii", np.uint8(inside))):
        nibabel.Nifti1Image(np.dstack([plane.T] * 8), np.eye(4)).to_filename(folder / name)
    return folder


@pytest.fixture
def home(tmp_path):
    case, run = write_case(tmp_path / "lab/SMITH_JOHN"), tmp_path / "lab/runs/run"
    files = case / "scan.nii", case / "a.png", run
    histowarp.locate(*files, scan_mask=case / "mask.nii", finder=ThirdPlane(), **OPTIONS)
    return tmp_path / "lab"


def names_the_patient(folder):
    return any(b"SMITH" in file.read_bytes() for file in folder.iterdir())


@pytest.mark.parametrize("moves", ["the run", "everything"])
def test_redo_and_warp_find_the_files_after_a_move(home, tmp_path, moves):
    if moves == "the run":
        run = (home / "runs/run").rename(tmp_path / "elsewhere")
    else:
        run = (home := home.rename(tmp_path / "elsewhere")) / "runs/run"
    histowarp.redo(run, depth="1mm").save(again := tmp_path / "again")
    assert not names_the_patient(run) and not names_the_patient(again)
    assert histowarp.load(again).location.mask == home / "SMITH_JOHN/mask.nii"
    histowarp.warp(again, tmp_path / "warped.png")
    with pytest.raises(InputError, match="is an input"):
        histowarp.warp(again, home / "SMITH_JOHN/a.png", overwrite=True)


def test_another_patients_files_are_never_taken(home, tmp_path):
    tag = hidden_folders._tag
    twin = next(name for n in count() if tag(name := f"ADAMS_{n}") == tag("SMITH_JOHN"))
    write_case(home / twin, radius=20)
    run = home / "runs/run"
    assert histowarp.load(run).moving.path == home / "SMITH_JOHN/a.png"
    mask = (home / "SMITH_JOHN/mask.nii").rename(tmp_path / "mask.nii")
    with pytest.raises(InputError, match="give it with --scan-mask"):
        histowarp.redo(run, depth="1mm")
    assert "fixed_mask" in histowarp.redo(run, depth="1mm", scan_mask=mask).hints
    shutil.rmtree(home / "SMITH_JOHN")
    with pytest.raises(InputError, match="has changed"):
        histowarp.warp(run, tmp_path / "warped.png")
    assert not histowarp.load(run).location.scan.exists()


def test_a_run_that_is_stored_again_without_its_files_finds_them_later(home, tmp_path):
    away = (home / "SMITH_JOHN").rename(tmp_path / "away")
    run = histowarp.load(home / "runs/run")
    with pytest.raises(InputError, match=r"cannot find a\.png"):
        run.source("moving")
    run.save(tmp_path / "again", report=False)
    away.rename(home / "SMITH_JOHN")
    assert histowarp.load(tmp_path / "again").source("moving").info.shape == (64, 64)
    assert histowarp.load(tmp_path / "again").location.scan == home / "SMITH_JOHN/scan.nii"
