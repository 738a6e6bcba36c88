import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
from support import registered, run_python, small_phantom, whole

import histowarp
from histowarp import InputError

STORED = Path(__file__).parent / "run-v1"


@pytest.fixture
def folder(tmp_path):
    registered().save(tmp_path / "run", report=False)
    return tmp_path / "run"


def test_a_moved_run_gives_exactly_the_same_points(folder):
    loaded = histowarp.load(folder.rename(folder.with_name("é a.b (1)+")))
    points = small_phantom().moving_landmarks
    assert np.array_equal(loaded.to_fixed(points), registered().to_fixed(points))
    assert (loaded.verdict, loaded.reasons, loaded.spec) == (
        "good",
        registered().reasons,
        registered().spec,
    )


def test_a_run_of_format_version_1_opens_whole():
    result = histowarp.load(STORED)
    expected = json.loads((STORED / "expected.json").read_text())
    assert np.allclose(result.to_fixed(expected["moving"]), expected["fixed"], atol=1e-3)
    assert result.verdict == "good" and result.confidence and len(result.landmarks.fixed) == 44
    assert result.metrics["tre"]["fixed_mean_mm"] == pytest.approx(expected["mean_mm"])


@pytest.mark.parametrize("name", ["pair", "volume/02"])
def test_runs_of_format_1_warp_as_they_did(tmp_path, name):
    """Release 0.1.0 made them from the phantom: a photograph with an EXIF turn, and a Zarr."""
    home = shutil.copytree(STORED.with_name("project-v1"), tmp_path / "project")
    (home / "section.ome.zarr" / ".DS_Store").write_text("x")
    result, expected = histowarp.load(home / name), home / "expected" / Path(name).name
    for _ in range(2):
        warped = histowarp.open_image(expected.with_suffix(".png"))
        assert np.abs(result.warped(pixel_size="600um")[:] - whole(warped).astype(int)).max() <= 1
        histowarp.carry_points(
            result, home / "tumour.geojson", home / "out.geojson", overwrite=True
        )
        found, known = (
            shapely.from_geojson(path.read_text())
            for path in (home / "out.geojson", expected.with_suffix(".geojson"))
        )
        assert shapely.hausdorff_distance(found, known) < 0.01
        result.save(home / "again", overwrite=True)
        result = histowarp.load(home / "again")
    if name == "pair":
        back = whole(histowarp.open_image(home / "expected" / "back.png")).astype(int)
        found = result.warped(to="moving", pixel_size="600um")[:]
        assert np.mean(np.abs(found - back)[found.any(axis=2)] > 2) < 0.01


@pytest.mark.filterwarnings("ignore::histowarp.NoPlaceWarning")
@pytest.mark.parametrize("name", ["torn", "located", "volume/02"])
def test_runs_of_format_2_open_as_they_did(tmp_path, name):
    """Release 0.2.0 made them from the phantom, and wrote what is expected of them."""
    home = shutil.copytree(STORED.with_name("project-v2"), tmp_path / "project")
    result, expected = histowarp.load(home / name), home / "expected" / name.partition("/")[0]
    known = json.loads(expected.with_suffix(".json").read_text())
    picture = whole(histowarp.open_image(expected.with_suffix(".png"))).astype(int)
    for _ in range(2):
        assert (result.verdict, list(result.reasons)) == (known["verdict"], known["reasons"])
        assert [piece.placed for piece in result.pieces] == known["pieces"]
        calls = {
            "fixed": result.to_fixed,
            "uncertainty": result.uncertainty,
            "scan": result.to_scan,
        }
        for key in calls.keys() & known.keys():
            np.testing.assert_allclose(calls[key](known["moving"]), known[key], atol=1e-3)
        assert np.abs(result.warped(pixel_size="1mm")[:] - picture).max() <= 1
        result.save(home / "again", overwrite=True, report=False)
        result = histowarp.load(home / "again")


def test_a_run_of_a_preset_whose_options_are_gone_can_be_redone(tmp_path):
    home = shutil.copytree(STORED.with_name("project-v2"), tmp_path / "project")
    result = histowarp.redo(home / "torn")
    assert result.verdict == "good" and result.spec == histowarp.compose().spec
    record = home / "torn/result.json"
    record.write_text(record.read_text().replace('"default"', '"default, changed"'))
    with pytest.raises(histowarp.InputError, match="choose one with --pipeline"):
        histowarp.redo(home / "torn")


def test_a_run_finds_images_that_moved_with_it_and_refuses_changed_ones(cohort, tmp_path):
    home = shutil.copytree(cohort / "01", tmp_path / "a")
    histowarp.register(home / "blockface.png", home / "section.png").save(
        home / "run", report=False
    )
    moved = home.rename(tmp_path / "b")
    assert histowarp.write_report(moved / "run").is_file()
    shutil.copy(cohort / "02" / "section.png", moved)
    with pytest.raises(InputError, match="has changed"):
        histowarp.load(moved / "run").source("moving")


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "result.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="upgrade"):
        histowarp.load(folder)


@pytest.mark.parametrize("pattern", ["result.json", "field-*.npy"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_run_is_called_damaged(folder, pattern, kept):
    file = next(folder.glob(pattern))
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(InputError, match="damaged"):
        histowarp.load(folder)


@pytest.mark.parametrize("name", ["torn", "located"])
def test_one_changed_bit_in_any_array_is_damage(tmp_path, name):
    histowarp.load(STORED.with_name("project-v2") / name).save(tmp_path / "run", report=False)
    for file in (files := list((tmp_path / "run").glob("*.npy"))):
        data = file.read_bytes()
        file.write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])
        with pytest.raises(InputError, match=f"damaged.*{file.name}"):
            histowarp.load(tmp_path / "run")
        file.write_bytes(data)
    assert len(files) > 3


@pytest.mark.parametrize("stored_again", [False, True])
def test_the_landmarks_and_scan_that_moved_with_a_run_are_spared(tmp_path, stored_again):
    home = shutil.copytree(STORED.with_name("project-v2"), tmp_path / "a")
    for name in ("torn", "located") if stored_again else ():
        histowarp.load(home / name).save(home / name, overwrite=True, report=False)
    home = home.rename(tmp_path / "b")
    with pytest.raises(InputError, match="is an input"):
        histowarp.export(home / "torn", home / "block.csv", overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        histowarp.warp(home / "located", home / "scan.nii.gz", overwrite=True)


def test_a_runs_start_is_spared(tmp_path):
    (start := tmp_path / "start.csv").write_text("1,0,2\n0,1,3\n")
    image = small_phantom().blockface
    result = histowarp.register(image, image, start=start, pipeline={"stages": ["contrast"]})
    with pytest.raises(InputError, match="is an input"):
        histowarp.export(result, start, overwrite=True)


def test_a_run_opens_after_a_kill_in_the_middle_of_its_replacement(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    code = (
        "import histowarp, os, sys; run = histowarp.load(sys.argv[1])\n"
        "moves_array = lambda event, paths: event == 'os.rename' and '.npy' in str(paths[1])\n"
        "sys.addaudithook(lambda *call: moves_array(*call) and os._exit(0))\n"
        "run.save(sys.argv[1], overwrite=True, report=False)"
    )
    run_python(code, folder)
    assert not (folder / "result.json").exists()
    assert histowarp.load(folder).verdict == "good" and not (folder / ".partial").exists()
