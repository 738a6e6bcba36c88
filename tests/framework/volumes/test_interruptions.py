"""Kills and full disks during `locate`, and during the mosaic of its parts.

A kill leaves the disk as it is at that moment. So a copy of the output, made just before a file is
renamed, is what a kill there would leave.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import texture, write_csv

import histowarp
from histowarp import InputError, plugin
from histowarp.plugin.volumes import Fit, Plane, PlaneFinder, Volume

resource = pytest.importorskip("resource")

OPTIONS = {"pipeline": {"stages": ["contrast", "tissue-mask"], "judge": False}, "report": False}
DISC = np.hypot(*(np.indices((64, 64)) - 32)) < 24
PIXELS = np.uint8(np.where(DISC, 40 + 100 * (texture((64, 64)) > 0.5), 240))
SCAN = Volume(np.dstack([np.float32(PIXELS.T)] * 8), np.eye(4))


@plugin.component("as-it-lies")
class AsItLies(PlaneFinder):
    """Puts every part on the plane at z = 3 mm."""

    def find(self, volume, sections, axis):
        return [Fit((Plane([[1e-3, 0, 0], [0, 1e-3, 0], [0, 0, 3]]),) * len(sections), 0.9)]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Two halves of a section, which have been located in `done`."""
    folder = tmp_path_factory.mktemp("halves")
    for name, half in (("a", np.arange(64) < 32), ("b", np.arange(64) >= 32)):
        Image.fromarray(np.where(half, PIXELS, np.uint8(240))).save(folder / f"{name}.png")
    rows = [{"moving": f"{name}.png", "moving_pixel_size": "1mm", "z": "0mm"} for name in "ab"]
    write_csv(folder / "halves.csv", rows)
    locate(folder, folder / "done")
    return folder


def locate(case, output, **options):
    histowarp.locate(SCAN, case / "halves.csv", output, finder=AsItLies(), **OPTIONS, **options)


def mosaic(case, output, **options):
    runs = [case / "done" / name for name in "ab"]
    histowarp.merge(runs, output / "whole.ome.tif", mosaic=True, **options)


def names(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def after_kills(command, case, output, monkeypatch, **options):
    """Run a command, and return the folders that kills on its way would have left."""
    copies = []

    def copying(move):
        def moved(source, target):
            if Path(target).name in ("a", "result.json", "summary.csv", "whole.ome.tif"):
                copies.append(shutil.copytree(output, output.with_name(f"killed-{len(copies)}")))
            return move(source, target)

        return moved

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copying(Path.rename))
        patch.setattr(Path, "replace", copying(Path.replace))
        command(case, output, **options)
    return copies


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("command", [locate, mosaic])
def test_after_a_kill_the_same_command_finishes(case, tmp_path, monkeypatch, command, overwrite):
    output = tmp_path / "out"
    if overwrite:
        command(case, output)
    killed = after_kills(command, case, output, monkeypatch, overwrite=overwrite)
    for folder in killed:
        is_finished = (folder / ".partial/plan").exists()  # The next command completes the move.
        if is_finished and not overwrite:
            with pytest.raises(InputError, match="finished output"):
                command(case, folder)
        else:
            command(case, folder, overwrite=overwrite)
        assert names(folder) == names(output)
    assert killed


@pytest.mark.parametrize(("command", "room"), [(locate, 0), (locate, 20_000), (mosaic, 1500)])
def test_a_full_disk_is_an_error_and_keeps_the_old_output(case, tmp_path, command, room):
    command(case, output := tmp_path / "out")
    old = {path: path.read_bytes() for path in output.rglob("*") if path.is_file()}
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        with pytest.raises(InputError, match="cannot write"):
            command(case, output, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert {path: path.read_bytes() for path in output.rglob("*") if path.is_file()} == old


def test_a_section_that_can_no_longer_be_read_keeps_no_old_run(case, tmp_path):
    copy = shutil.copytree(case, tmp_path / "copy")
    (copy / "b.png").write_bytes(b"")
    locate(copy, copy / "done", overwrite=True)
    assert (copy / "done/a").exists() and not (copy / "done/b").exists()
