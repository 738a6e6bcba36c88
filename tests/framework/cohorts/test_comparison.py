"""What a comparison claims, and other tools' results, labels and tables in it."""

import tomllib
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from support import read_csv, small_phantom, texture, write_csv

import histowarp
from histowarp import Comparison, Outcome, Verdict
from histowarp.plugin import Affine, Solver, component, option

STILL = {"stages": ["contrast"], "judge": False}
SHIFT = np.array([6, -4])
LANDMARKS = np.random.default_rng(0).uniform(15, 60, (7, 2))


def compared(specimens=None, **errors):
    def outcome(number, error):
        if error is None:
            return Outcome(name=str(number), reasons=("no outline",))
        return Outcome(name=str(number), verdict=Verdict.GOOD, errors={("px", ""): error})

    outcomes = {name: [outcome(*pair) for pair in enumerate(own)] for name, own in errors.items()}
    return Comparison(outcomes, **({"specimens": specimens} if specimens else {}))


def test_what_was_not_measured_is_shown_nowhere_and_gains_nothing(tmp_path):
    found = compared(steady=[2.0, 3.0, 40.0], quitter=[1.0, 2.0, None], broken=[None] * 3)
    found.write(tmp_path)
    assert found.ranking() == ["steady", "quitter"]
    assert "2.5 px against 1.5 px" in found.conclusion
    assert "quitter has no figure for 1 of 3 pairs" in found.conclusion
    summary = [(r["pairs"], r["mean"], r["rank"]) for r in read_csv(tmp_path / "summary.csv")]
    assert summary == [("3", "15", "1"), ("2", "1.5", "2"), ("0", "", "")]
    assert read_csv(tmp_path / "pairs.csv")[2]["quitter all (px)"] == ""
    tests = [(r["pairs"], r["mean_difference"]) for r in read_csv(tmp_path / "tests.csv")]
    assert tests == [("2", "1"), ("0", ""), ("0", "")]
    plotted = [row["value"] for row in read_csv(tmp_path / "errors.csv") if row["mark"] == "pair"]
    assert plotted == ["2", "3", "40", "1", "2"]
    assert "n = 2" in "".join(ElementTree.parse(tmp_path / "errors.svg").getroot().itertext())


def test_a_figure_that_one_pipeline_lacks_is_not_borrowed():
    ran = {"name": "a", "verdict": Verdict.GOOD}
    outcomes = {"one": [Outcome(**ran, figures={"m.f": 0.9})], "two": [Outcome(**ran)]}
    found = Comparison(outcomes, "m.f", True)
    assert np.isnan(found.errors()[1, 0]) and "Only one has" in found.conclusion


def test_a_conclusion_counts_specimens_and_pipelines():
    low = np.linspace(1, 2, 12)
    high = low + np.linspace(0.5, 1, 12)
    assert "is unlikely to be chance (p = 0.00049)" in compared(a=low, b=high).conclusion
    assert "too few specimens" in compared([*"xy"] * 6, a=low, b=high).conclusion
    assert "is unlikely" in compared([*"uvwxyz"] * 2, a=low, b=high).conclusion
    assert "it takes 7" in compared([*"uvwxyz"] * 2, a=low, b=high, c=2 * high).conclusion
    three = compared(a=low, b=high, c=high[::-1]).tests()
    assert three[0]["p_holm"] == pytest.approx(3 * 2 / 2**12)
    assert three[2]["reading"] == "may be chance" and three[2]["ci_low"] < 0 < three[2]["ci_high"]


def test_rounding_is_a_tie():
    errors = np.linspace(1, 2, 12)
    found = compared(a=errors, b=errors + 1e-5, c=errors + 1)
    assert "a and b are a tie" in found.conclusion and np.isnan(found.tests()[0]["p"])
    assert [row["rank"] for row in found.summary()] == [1, 1, 3]


@pytest.fixture
def shifted(tmp_path, monkeypatch):
    """Two rows whose moving image, labels and landmarks are the fixed ones, moved by `SHIFT`."""
    monkeypatch.chdir(tmp_path)
    labels = np.zeros((80, 80), np.uint8)
    labels[20:40, 20:50], labels[50:60, 20:40] = 1, 7
    rows = []
    for name in "ab":
        rows.append(row := {"name": name})
        for frame, shift in (("fixed", 0 * SHIFT), ("moving", SHIFT)):
            pixels = np.uint8(255 * texture((80, 80), ord(name)))
            for column, image in ((frame, pixels), (f"{frame}_labels", labels)):
                row[column] = f"{name}-{column}.png"
                PIL.Image.fromarray(np.roll(image, shift[::-1], (0, 1))).save(row[column])
            row[f"{frame}_landmarks"] = f"{name}-{frame}.csv"
            write_points(row[f"{frame}_landmarks"], LANDMARKS + shift)
    sitk.WriteTransform(sitk.TranslationTransform(2, SHIFT.tolist()), "true.tfm")
    return rows


def write_points(path, points):
    write_csv(path, [{" ": n, "X": x, "Y": y} for n, (x, y) in enumerate(points.tolist(), 1)])


def test_another_tools_transforms_rank_beside_a_pipeline(cli, shifted, tmp_path):
    shifted[0]["My Tool"] = "true.tfm"
    write_csv("m.csv", shifted)
    (tmp_path / "still.toml").write_text('stages = [{ name = "look", use = "contrast" }]')
    words = "compare", "m.csv", "-o", "out", "--no-report", "--jobs", 1, "--pipeline", "still.toml"
    done = cli(*words, "--given", "My Tool", "--set", "judge=false", status=3)
    assert "`My Tool` is empty" in done.err
    still, theirs = read_csv("out/summary.csv")
    assert float(still["mean"]) == pytest.approx(np.hypot(*SHIFT), abs=1e-4)
    assert float(theirs["mean"]) < 1e-6 and (theirs["pairs"], theirs["seconds"]) == ("1", "")
    paragraph, *specs = (tmp_path / "out" / "methods.txt").read_text().split("\n# ---- ")
    assert f"histowarp {histowarp.load('out/still/a').versions['histowarp']}" in paragraph
    assert "My_Tool (made by another tool" in paragraph and "2 specimens" in paragraph
    assert tomllib.loads(f"#{specs[0]}") == histowarp.load("out/still/a").spec
    assert "my_tool" in cli(*words, "--given", "theirs", status=2).err


def test_each_rows_labels_reach_the_metric_and_count_in_resuming(shifted):
    write_csv("m.csv", [row | {"tool": "true.tfm"} for row in shifted])

    def compare():
        options = {"given": "tool", "by": "label-dice.mean", "report": False, "jobs": 1}
        return histowarp.compare("m.csv", {"still": STILL}, "out", **options)

    found = compare()
    unmoved = np.mean([16 * 24 / 600, 6 * 14 / 200])
    assert found.errors() == pytest.approx(np.array([[unmoved] * 2, [1, 1]]))
    assert found.ranking() == ["tool", "still"]
    assert histowarp.redo("out/tool/a").metrics["label-dice"]["overlap:7"] == 1
    PIL.Image.open("b-fixed_labels.png").save("b-moving_labels.png")
    again = compare()
    assert [outcome.kept for outcome in again.outcomes["still"]] == [True, False]
    assert again.errors()[0, 1] == 1


def test_a_stage_gets_its_rows_file_while_it_is_tuned(shifted):
    @component("from-file")
    class FromFile(Solver):
        file: Path | None = option(None, "A shift.", column="moving_shift")
        share: float = option(0.0, "How much of it to take.", tune=(0, 2))

        def apply(self, state):
            shift = self.share * np.loadtxt(self.file)
            return state.refined(Affine.about(np.eye(2), (0, 0), shift))

    np.savetxt("shift.txt", SHIFT)
    write_csv("m.csv", [row | {"moving_shift": "shift.txt"} for row in shifted])
    spec = {"stages": [FromFile()], "judge": False}
    tuning = histowarp.tune("m.csv", "out", pipeline=spec, evaluations=5, report=False, jobs=1)
    assert tuning.values == {"from-file.share": 1} and "too few specimens" in tuning.conclusion
    folds = read_csv("out/validation.csv")
    assert [(row["from-file.share"], round(float(row["held_out"]), 6)) for row in folds] == [
        ("1", 0)
    ] * 2
    assert read_csv("out/tests.csv")[0]["reading"] == "tuned on these pairs"


def test_birls_table_gives_anhirs_submission(shifted, tmp_path):
    write_points("a-fixed.csv", LANDMARKS[:5])
    (tmp_path / "b-fixed.csv").unlink()
    table = [
        {
            "": number,
            "Image size [pixels]": "(80, 80)",
            "Source image": row["moving"],
            "Source landmarks": row["moving_landmarks"],
            "Target image": row["fixed"],
            "Target landmarks": row["fixed_landmarks"],
            "status": status,
            "Warped source landmarks": "",
            "start": "true.tfm",
        }
        for number, row, status in zip((4, 9), shifted, ("training", "evaluation"), strict=True)
    ]
    write_csv("dataset.csv", table)
    spec = STILL | {"metrics": ["anhir"]}
    training, held_back = histowarp.batch("dataset.csv", "out", pipeline=spec, report=False, jobs=1)
    assert (training.name, training.figures["anhir.robustness"]) == ("4", 1)
    assert held_back.verdict and held_back.error is None
    zipfile.ZipFile("out/submission.zip").extractall("sent")
    for sent, asked in zip(read_csv("sent/registration-results.csv"), table, strict=True):
        assert all(sent[key] == asked[key] for key in asked if key.startswith(("Source", "Target")))
        path = f"sent/{sent['Warped source landmarks']}"
        assert np.allclose(np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:], LANDMARKS, atol=1e-3)


def test_our_own_manifest_may_give_only_moving_landmarks(shifted):
    del shifted[0]["fixed_landmarks"]
    histowarp.batch(write_csv("m.csv", shifted[:1]), "out", pipeline=STILL, report=False, jobs=1)
    assert "landmarks/a.csv" in zipfile.ZipFile("out/submission.zip").namelist()
    del shifted[1]["moving_landmarks"]
    with pytest.raises(histowarp.InputError, match="give both"):
        histowarp.batch(write_csv("m.csv", shifted), "out")


def test_stacks_are_scored_between_neighbours(tmp_path):
    pair = small_phantom()
    rows = []
    for number in range(3):
        pixels = np.rot90(pair.section, number)
        PIL.Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        points = np.rint(pair.moving_landmarks).astype(int)
        marks = np.zeros(pair.section.shape[:2], int)
        marks[points[:, 1], points[:, 0]] = np.arange(len(points)) + 1
        places = [np.argwhere(np.rot90(marks, number) == n)[0, ::-1] for n in range(1, 7)]
        write_points(tmp_path / f"{number}.csv", np.add(places, (3 * (number == 2), 0)))
        rows.append({"moving": f"{number}.png", "moving_landmarks": f"{number}.csv"})
    unturned = {"extends": "fast", "stages": [{"name": "pose", "rotation": 0, "mirror": False}]}
    methods = {
        name: {"pipeline": pipeline, "spacing": "1mm", "reach": 1}
        for name, pipeline in (("free", "fast"), ("unturned", unturned))
    }
    manifest = write_csv(tmp_path / "m.csv", rows)
    found = histowarp.compare_stacks(manifest, methods, tmp_path / "out", report=False, jobs=1)
    assert found.errors()[0] == pytest.approx([np.nan, 0, 3], abs=0.5, nan_ok=True)
    assert found.ranking()[0] == "free" and (tmp_path / "out/free/volume.ome.tif").exists()
    assert "2 pairs of images from 1 specimen" in found.methods
    assert found.methods.endswith("No difference was tested (too few specimens).")
