import numpy as np
import pytest
from support import read_csv, write_csv

import histowarp
from histowarp import InputError


def guides_of(row):
    return {f"{frame}_guides": row[f"{frame}_landmarks"] for frame in ("fixed", "moving")}


def test_a_corrected_row_outlasts_the_next_batch(rows, tmp_path):
    manifest, runs = write_csv(tmp_path / "a.csv", rows[:1]), tmp_path / "runs"
    run = runs / histowarp.batch(manifest, runs, report=False)[0].name
    corrected = histowarp.redo(run, **guides_of(rows[0]))
    corrected.save(run, overwrite=True, report=False)
    assert histowarp.batch(manifest, runs, report=False)[0].kept
    assert read_csv(runs / "summary.csv")[0]["verdict"] == "good"
    assert "fixed_guides" in histowarp.load(run).hints
    corrected.save(tmp_path / "elsewhere", report=False)
    assert not histowarp.load(tmp_path / "elsewhere").context.index
    with pytest.raises(InputError, match="it holds runs, such as"):
        histowarp.load(runs)


def test_redo_drops_what_it_is_told_to_and_refuses_what_is_no_correction(rows, tmp_path, cli):
    row, run, corner = rows[0], tmp_path / "run", np.zeros((40, 40), bool)
    corner[:5, :5] = True
    given = {"pipeline": "linear", "moving_exclude": corner, **guides_of(row)}
    histowarp.register(row["fixed"], row["moving"], **given).save(run, report=False)
    cli("redo", run, "--drop", "moving-exclude", "--no-report")
    assert set(histowarp.load(tmp_path / "run-corrected").hints) == set(guides_of(row))
    assert set(histowarp.redo(run, drop=["guides"]).hints) == {"moving_exclude"}
    for option, value, cause in (
        ("--drop", "regions", "fixed-exclude"),
        ("--correction", row["annotations"], "is not a correction"),
        ("--correction", row["fixed_landmarks"], "is not a correction"),
        ("--correction", "base64:eyJydW4iOi", "cut short"),
        ("--correction", tmp_path / "unsaved.json", "No such file"),
    ):
        assert cause in cli("redo", run, option, value, status=2).err


def test_guides_do_not_hide_a_wrong_pixel_size(rows):
    row, sizes = rows[0], {"fixed_pixel_size": "300um", "moving_pixel_size": "30um"}
    result = histowarp.register(row["fixed"], row["moving"], **sizes, **guides_of(row))
    assert result.verdict != "good" and "check the pixel sizes" in " ".join(result.reasons)


def test_points_drawn_on_a_merged_crop_go_back_to_their_slide(rows, tmp_path):
    row, merged = rows[0], tmp_path / "merged.ome.tif"
    sizes = {key: row[key] for key in row if key.endswith("pixel_size")}
    result = histowarp.register(row["fixed"], row["moving"], **sizes)
    histowarp.merge(result, merged, crop="tissue", pixel_size="500um")
    given, there, back = row["moving_landmarks"], tmp_path / "there.csv", tmp_path / "back.csv"
    histowarp.carry_points(result, given, there, onto=merged)
    with pytest.raises(InputError, match=r"lies on the fixed image.*--drawn-on"):
        histowarp.carry_points(result, there, back, to="moving", onto=merged)
    histowarp.carry_points(result, there, back, to="moving", drawn_on=merged)
    before, after = ([(float(r["X"]), float(r["Y"])) for r in read_csv(f)] for f in (given, back))
    assert np.allclose(before, after, atol=0.01)
