"""On the volume that release 0.2.0 stored, which spares building one."""

import json
import shutil
from pathlib import Path

import attrs
import numpy as np
import pytest
import shapely
from support import read_csv, result_with

import histowarp
from histowarp import InputError, numerics, plugin
from histowarp.plugin import IDENTITY, Grid
from histowarp.testing import block_to_scan
from histowarp.volumes.classes import Classes

STORED = Path(__file__).parents[1] / "runs" / "project-v2"
AS_GIVEN = {"stages": ["contrast"]}


@plugin.component("true-planes")
class TruePlanes(plugin.PlaneFinder):
    """Knows how the block lies, nearly."""

    def find(self, volume, sections, axis):
        steps = (
            [[1e-3, 0, -38], [0, 1e-3, -34], [0, 0, s.depth - 30], [0, 0, 1]] for s in sections
        )
        return [plugin.Fit(tuple(plugin.Plane(block_to_scan()[:3] @ step) for step in steps), 0.9)]


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(STORED, tmp_path / "SMITH_JOHN")


def locate(home, folder, stack="volume", **options):
    options |= {"finder": TruePlanes(), "pipeline": AS_GIVEN, "report": False}
    return histowarp.locate(home / "scan.nii.gz", home / stack, folder, **options)


def test_no_command_removes_anothers_output_without_overwrite(home, cli):
    volume, images = home / "volume", (home / "block.jpg", home / "torn.jpg")
    before = sorted(volume.rglob("*"))
    for words in (
        ("register", *images, "-o"),
        ("redo", home / "torn", "-o"),
        ("locate", home / "scan.nii.gz", images[1], "-o"),
        ("batch", home / "sections.csv", "-o"),
        ("phantoms",),
        ("demo",),
    ):
        assert "--overwrite" in cli(*words, volume, status=2).err
    (home / "m.csv").write_text("name,fixed,moving\nvolume,block.jpg,torn.jpg\n")
    for run in ("torn", "located", "volume/01", "volume/02"):
        shutil.rmtree(home / run)
    (outcome,) = histowarp.batch(home / "m.csv", home, jobs=1)
    assert "--overwrite" in outcome.reasons[0]
    assert [path for path in before if path.parent == volume and not path.exists()] == [
        volume / "01",
        volume / "02",
    ]


def test_an_interrupted_locate_runs_again_but_spares_other_runs(home):
    def interrupt(label, done, total):
        if label == "Sections":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        locate(home, home / "out", progress=interrupt)
    assert (home / "out/01/result.json").exists()
    found = locate(home, home / "out")
    assert len(found.outcomes) == 2 and found.volumes[0]["class"] == "Tumor"
    with pytest.raises(InputError, match="--overwrite"):
        locate(home, home / "out")
    shutil.copytree(home / "torn", home / "other/02")
    with pytest.raises(InputError, match="--overwrite"):
        locate(home, home / "other")


def test_a_volume_names_no_folder_and_its_inputs_are_found_and_spared(home, tmp_path):
    options = {"fixed_camera": True, "pipeline": AS_GIVEN, "jobs": 1, "report": False}
    histowarp.stack(home / "sections.csv", tmp_path / "volume", **options)
    shared = [*(tmp_path / "volume").glob("*.csv"), tmp_path / "volume/index.html"]
    assert not any("SMITH" in file.read_text() for file in shared)
    assert read_csv(tmp_path / "volume/volumes.csv")[0]["class"] == "Tumor"
    assert locate(home, tmp_path / "out", tmp_path / "volume").volumes[0]["class"] == "Tumor"
    assert home / "block-02.jpg" in histowarp.load(tmp_path / "volume/02").input_files


def test_annotations_without_a_place_are_counted_apart_and_named(tmp_path, caplog):
    """The section's right half has no counterpart, and a box of 4 mm² lies a quarter in it."""
    grid = Grid((100, 100), (100, 100), unit="um")
    halves = numerics.Territories(grid, 1 + (np.indices(grid.shape)[1] >= 50))
    transform = numerics.Piecewise(halves, halves, (numerics.Route((1,), (1,), IDENTITY),))
    run = result_with(transform, grid, grid)
    run = attrs.evolve(run, context=attrs.evolve(run.context, row="s1"))
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(box),
            "properties": {"classification": {"name": name}},
        }
        for name, box in (("a", shapely.box(35, 10, 55, 30)), ("b", shapely.box(70, 10, 80, 20)))
    ]
    (file := tmp_path / "a.geojson").write_text(json.dumps(features))
    (classes := Classes()).drawn([(file, run)], 1000)
    found = [(row["mm3"], row["unplaced_mm3"]) for row in classes.volumes(calibrated=True)]
    assert np.allclose(found, [(3, 1), (0, 1)], atol=0.05)
    assert "s1: annotations of a, b lie on tissue that has no place" in caplog.text
