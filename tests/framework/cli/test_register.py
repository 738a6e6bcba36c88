import json
import os
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import read_csv, run_python

import histowarp


def test_the_demo_lowers_the_error_and_points_to_its_report(cli, tmp_path):
    printed = cli("demo", tmp_path / "demo").out
    assert printed.strip().endswith("report.html") and "Mean landmark error" in printed
    run = histowarp.load(tmp_path / "demo" / "run")
    assert (
        run.steps[0].metrics["tre"]["fixed_median_mm"]
        > 5
        > 0.1
        > run.metrics["tre"]["fixed_median_mm"]
    )
    assert Image.open(tmp_path / "demo" / "before-and-after.png").width > 1000
    assert "--overwrite" in cli("demo", tmp_path / "demo", status=2).err
    cli("demo", tmp_path / "demo", "--overwrite")


def test_register_then_points_recovers_the_landmarks(cli, pair, rows, tmp_path):
    printed = cli(
        "register", *pair, "-o", tmp_path / "run", "--pipeline", "paper", "--set", "flow.alpha=2"
    ).out
    assert "195um (given)" in printed
    record = json.loads((tmp_path / "run" / "result.json").read_text())
    assert record["spec"]["stages"][-1]["alpha"] == 2 and "numba" in record["versions"]
    cli("points", tmp_path / "run", rows[0]["moving_landmarks"], "-o", tmp_path / "out.csv")
    found, true = (
        np.array([[row["X"], row["Y"]] for row in read_csv(path)], float)
        for path in (tmp_path / "out.csv", rows[0]["fixed_landmarks"])
    )
    distances = np.hypot(*(found - true).T)
    assert np.median(distances) < 1
    assert record["metrics"]["tre"]["fixed_mean_px"] == pytest.approx(distances.mean(), abs=1e-3)


def test_overwrite_spares_a_runs_inputs_and_its_own_files(cli, pair, rows, tmp_path):
    truth = shutil.copy(rows[0]["fixed_landmarks"], tmp_path)
    cli("register", *pair[:2], *pair[4:6], "--fixed-landmarks", truth, "-o", tmp_path / "run")
    for given, target in (
        ("moving_landmarks", truth),
        ("annotations", tmp_path / "run" / "result.json"),
    ):
        words = "points", tmp_path / "run", rows[0][given], "-o", target, "--overwrite"
        assert "is an input" in cli(*words, status=2).err


def test_landmarks_never_change_the_result(cli, pair, tmp_path):
    cli("register", *pair[:2], "-o", tmp_path / "without", "--no-report")
    cli("register", *pair[:6], "-o", tmp_path / "with", "--no-report")
    first, second = (histowarp.load(tmp_path / name) for name in ("without", "with"))
    assert np.array_equal(first.to_moving([[90, 80]]), second.to_moving([[90, 80]]))
    assert "tre" in second.metrics and not (tmp_path / "with" / "report.html").exists()


def test_a_failed_verdict_is_stored_and_exits_with_3(cli, rows, tmp_path):
    printed = cli(
        "register", rows[0]["fixed"], rows[1]["moving"], "-o", tmp_path / "run", status=3
    ).out
    assert (
        "no better than it does in other poses" in printed
        and histowarp.load(tmp_path / "run").verdict == "failed"
    )


def truncated(path, good):
    path.write_bytes(good.read_bytes()[:3000])


def truncated_tiff(path, good):
    tifffile.imwrite(path, np.array(Image.open(good)), compression="zlib")
    path.write_bytes(path.read_bytes()[:9000])


BAD_IMAGES = {
    "No such file": lambda path, good: None,
    "empty": lambda path, good: path.touch(),
    "damaged or truncated": truncated,
    "truncated": truncated_tiff,
    "not an image": lambda path, good: path.write_text("<html>"),
    "blank": lambda path, good: Image.new("RGB", (99, 99), "white").save(path),
    "no pixel differs": lambda path, good: tifffile.imwrite(path, np.full((50, 50), np.nan, "f4")),
    "needs 16": lambda path, good: Image.open(good).resize((1, 300)).save(path),
}


@pytest.mark.parametrize("cause", BAD_IMAGES)
def test_a_bad_image_is_named_and_leaves_no_run(cli, pair, tmp_path, cause):
    BAD_IMAGES[cause](tmp_path / "bad.png", pair[1])
    said = cli(
        "register", pair[0], tmp_path / "bad.png", "-o", tmp_path / "out" / "run", status=2
    ).err
    assert cause in said and "bad.png" in said and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--pipeline", "papr"], "did you mean 'paper'"),
        (["--set", "flow.alpha=1"], "write flow.solver.alpha"),
        (["--set", "flow=nothing"], "unknown stage 'nothing'"),
        (["--set", "alpha"], "PATH=VALUE"),
        (["--fixed-pixel-size", "25"], "--fixed-pixel-size"),
        (["--fixed-channel", "DAPI"], "1 red, 2 green, 3 blue"),
        (["--colour"], "--colour"),
    ],
)
def test_a_bad_option_is_named(cli, pair, tmp_path, words, cause):
    assert cause in cli("register", *pair[:2], *words, "-o", tmp_path / "run", status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([[99, 99]] * 3, "counts must be equal"),
        ([[9000, 9000]] * 44, "far outside"),
        ([[2, 3]] * 44, "huddled"),
    ],
)
def test_landmarks_that_cannot_belong_are_refused(cli, pair, tmp_path, points, cause):
    np.savetxt(tmp_path / "a.csv", points, delimiter=",", header="X,Y", comments="")
    words = *pair[:4], "--moving-landmarks", tmp_path / "a.csv", "-o", tmp_path / "run"
    assert cause in cli("register", *words, status=2).err


def test_a_mislabelled_file_with_an_odd_name_is_read_by_its_content(cli, pair, tmp_path):
    odd = shutil.copy(pair[1], tmp_path / "é a.b (1)+[x].ome.tif")
    assert "Verdict: good" in cli("register", pair[0], odd, "-o", tmp_path / "é [run]").out


def test_an_output_that_cannot_be_written_is_named(cli, pair, tmp_path):
    (tmp_path / "file").touch()
    assert "cannot write" in cli("register", *pair, "-o", tmp_path / "file" / "run", status=2).err


def test_plugins_shows_components_options_and_presets(cli):
    assert "dense solver" in cli("plugins").out
    assert "The paper's α" in cli("plugins", "siftflow").out
    assert "[[stages]]" in cli("plugins", "default").out
    assert "did you mean" in cli("plugins", "siftflo", status=2).err


@pytest.mark.parametrize("words", [["--help"], ["register", "--help"], ["plugins"]])
def test_help_loads_nothing_heavy(words):
    code = "import sys, histowarp.cli.main as m; m.main(sys.argv[1:]); print(*sys.modules)"
    assert not {"numba", "scipy", "matplotlib"} & set(run_python(code, *words).split())


def test_kernels_run_where_no_cache_can_be_written():
    code = "import numpy, histowarp; print(histowarp.numerics.block_mean(numpy.eye(2), 2))"
    locators = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": os.devnull + "/x",
    }
    assert run_python(code, **locators).strip() == "[[0.5]]"
