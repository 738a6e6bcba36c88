"""What still holds after `redo` has moved a located section in depth."""

import attrs
import numpy as np
import pytest
from PIL import Image
from support import texture, write_csv

import histowarp
from histowarp import InputError, plugin
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder, Volume

OPTIONS = {"pipeline": {"stages": ["contrast", "tissue-mask"], "judge": False}, "report": False}


@plugin.component("two-planes")
class TwoPlanes(PlaneFinder):
    """Finds the planes at z = 3 and 6 mm equally good, which are mirror images in the scan."""

    def find(self, volume, sections, axis):
        planes = (Plane(np.array([[1e-3, 0, 0], [0, 1e-3, 0], [0, 0, z]])) for z in (3, 6))
        return [Fit((plane,), 0.9) for plane in planes]


@pytest.fixture
def scan(tmp_path):
    """`out/a` is a section that was located in it, and then corrected."""
    inside = np.hypot(*(np.indices((64, 64)) - 32)) < 24
    pixels = np.uint8(np.where(inside, 40 + 100 * (texture((64, 64)) > 0.5), 240))
    Image.fromarray(pixels).save(tmp_path / "a.png")
    write_csv(tmp_path / "a.csv", [{"moving": "a.png", "moving_pixel_size": "1mm", "z": "0mm"}])
    scan = Volume(np.repeat(np.float32(pixels.T)[..., None], 10, axis=2), np.eye(4))
    histowarp.locate(scan, tmp_path / "a.csv", tmp_path / "out", finder=TwoPlanes(), **OPTIONS)
    run = tmp_path / "out/a"
    histowarp.redo(run, depth="0.1mm", scan=scan).save(run, overwrite=True, report=False)
    return scan


def test_the_searchs_doubts_outlast_a_move_in_depth(scan, tmp_path):
    run = histowarp.load(tmp_path / "out/a")
    assert "left and right are undecided" in " ".join(run.reasons)


def test_a_correction_is_kept_only_for_the_scan_that_it_was_made_on(scan, tmp_path):
    def located(volume):
        manifest, out = tmp_path / "a.csv", tmp_path / "out"
        return histowarp.locate(volume, manifest, out, finder=TwoPlanes(), **OPTIONS)

    with pytest.raises(InputError, match="--overwrite"):
        located(attrs.evolve(scan, voxels=scan.voxels[::-1]))
    assert located(scan).outcomes[0].kept
