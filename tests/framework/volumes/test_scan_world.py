"""What is drawn on a scan comes onto the section, and what `locate` writes overlays the scan."""

import shutil
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from support import texture

import histowarp
from histowarp import InputError, plugin

STORED = Path(__file__).parents[1] / "runs" / "project-v2"
VOXELS = np.dstack([(texture((48, 48), n) * 200 + 20).astype("u1") for n in range(8)])
BOX = np.zeros(VOXELS.shape, "u1")
BOX[10:30, 20:40] = 1
AS_GIVEN = {"stages": ["contrast"]}


@plugin.component("fourth-plane")
class FourthPlane(plugin.PlaneFinder):
    """Knows the answer."""

    def find(self, volume, sections, axis):
        grid = sections[0].image.grid
        x, y = (1 / 25,) * 2 if grid.calibrated else (1, 1)
        steps = [[0, y, 0], [x, 0, 0], [0, 0, 4], [0, 0, 1]]
        return [plugin.Fit((plugin.Plane(volume.affine[:3] @ steps),), 0.9)]


def located(scan, folder, **options):
    section = VOXELS[..., 4]
    options |= {"finder": FourthPlane(), "pipeline": AS_GIVEN, "report": False}
    histowarp.locate(scan, section, folder, **options)
    return histowarp.load(folder)


def draw_on(scan, path, drawn=BOX):
    contour = SimpleITK.GetImageFromArray(drawn.T)
    contour.CopyInformation(SimpleITK.ReadImage(scan))
    SimpleITK.WriteImage(contour, path)
    return path


@pytest.mark.parametrize(
    ("units", "size"), [({"space units": ["um"] * 3}, None), ({}, "25um")], ids=["stated", "given"]
)
def test_volumes_follow_a_scan_that_counts_micrometres(tmp_path, units, size):
    header = {"space dimension": 3, "space directions": 25 * np.eye(3), "space origin": [99, 0, 7]}
    nrrd.write(str(scan := tmp_path / "scan.nrrd"), VOXELS, header | units)
    run = located(scan, tmp_path / "run", scan_voxel_size=size)
    assert np.allclose(run.to_scan([[0, 40]]), [[-1.099, 0, 0.107]], atol=1e-3)
    in_mm = np.diag([-0.025, -0.025, 0.025, 1])
    in_mm[:3, 3] = -0.099, 0, 0.007
    nibabel.Nifti1Image(BOX, in_mm).to_filename(atlas := tmp_path / "atlas.nii")
    for file in (draw_on(scan, tmp_path / "a.nrrd"), draw_on(scan, tmp_path / "a.nii"), atlas):
        assert np.array_equal(run.warped(file, "moving", labels=True)[:][..., 0], BOX[..., 4])


def test_a_scan_that_names_no_unit_is_checked_against_the_sections_size(tmp_path, caplog):
    """Its voxels are 5 µm, which would be a likely scan in mm too."""
    caplog.set_level("INFO")
    nibabel.Nifti1Image(VOXELS, np.diag([5, 5, 5, 1])).to_filename(scan := tmp_path / "a.nii")
    with pytest.raises(histowarp.InputError, match="one size is wrong: give --scan-voxel-size"):
        located(scan, tmp_path / "run", moving_pixel_size="5um")
    assert "names no unit, so mm is assumed" in caplog.text


def test_slicers_overlapping_segments_come_as_a_channel_for_each_layer(tmp_path):
    header = {"space": "left-posterior-superior", "space directions": np.eye(3)}
    nrrd.write(str(scan := tmp_path / "scan.nhdr"), VOXELS, header)
    layers = np.stack([BOX + 2 * (1 - BOX), np.roll(BOX, 5, 0)])
    header["space directions"] = np.vstack([np.full(3, np.nan), np.eye(3)])
    for n, (name, layer) in enumerate([("gland", 0), ("fat", 0), ("tumour", 1)]):
        header |= {f"Segment{n}_ID": name, f"Segment{n}_Name": name, f"Segment{n}_Layer": layer}
    nrrd.write(str(file := tmp_path / "a.seg.nrrd"), layers, header)
    run = located(scan, tmp_path / "run")
    found = run.warped(file, "moving", labels=True)
    assert [channel.name for channel in found.channels] == ["gland + fat", "tumour"]
    assert np.array_equal(found[:], np.dstack(layers[..., 4]))
    with pytest.raises(InputError, match="Slicer's segments"):
        located(file, tmp_path / "other")
    assert {scan, *tmp_path.glob("scan.raw*")} <= set(run.input_files)


def test_a_run_of_release_0_2_keeps_the_world_that_it_was_located_in(tmp_path):
    """That release took the sform. ITK takes the scanner's qform, which here lies elsewhere."""
    home = shutil.copytree(STORED, tmp_path / "project")
    run, scan = histowarp.load(home / "located"), home / "scan.nii.gz"
    before = run.warped(scan, "moving")[:]
    image = nibabel.load(scan)
    image = nibabel.Nifti1Image(np.asarray(image.dataobj), image.affine)
    image.set_qform(nibabel.affines.from_matvec(np.diag([1.5, 1.5, 2])), 1, update_affine=False)
    image.to_filename(scan)
    assert SimpleITK.ReadImage(scan).GetOrigin() == (0, 0, 0) and before.std() > 5
    assert np.allclose(run.warped(scan, "moving")[:], before, atol=0.01)
