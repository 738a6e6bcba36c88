import attrs
import numpy as np
import ome_types
import pytest
import tifffile
from PIL import Image
from support import read_csv, write_csv

import histowarp
from histowarp import InputError, numerics
from histowarp.plugin import Grid
from histowarp.testing import phantom
from histowarp.testing.samples import slices, write_phantom


def block(folder, count, step, pixel, *dropped):
    pairs = (phantom(n, blockface_pixel=pixel, section_pixel=0.8 * pixel) for n in range(count))
    pairs = list(slices(pairs, 0, step, count))
    rows = [write_phantom(pair, folder, f"s{n}") for n, pair in enumerate(pairs)]
    return pairs, [{k: v for k, v in row.items() if not k.startswith(dropped)} for row in rows]


def mean_error(folder, pairs, frame, skipped=None):
    """In µm, after one rigid fit, which may mirror, of the whole volume to the block."""
    kept = [(n, pair) for n, pair in enumerate(pairs) if n != skipped]
    found = np.vstack(
        [
            frame.to_world(histowarp.load(folder / f"s{n}").to_fixed(p.moving_landmarks[4:]))
            for n, p in kept
        ]
    )
    true = np.vstack([pair.to_block(pair.moving_landmarks[4:]) for _, pair in kept])
    found *= (-1 if numerics.fit_affine(found, true).mirrored else 1, 1)
    return np.hypot(*(numerics.fit_similarity(found, true, scale=1.0)(found) - true).T).mean()


def test_slices_with_photographs_and_fiducials_give_true_places_and_volumes(tmp_path):
    pairs, rows = block(tmp_path, 10, 4000, 186)
    built = histowarp.stack(
        write_csv(tmp_path / "a.csv", rows[::-1]), tmp_path / "out", report=False
    )
    assert {outcome.verdict for outcome in built.outcomes} == {"good"}
    assert mean_error(tmp_path / "out", pairs, built.frame) < 1.5 * 186
    places = Grid((500, 500), (100, 100), (-25_000, -25_000)).points()
    true = sum((pair.block.tumour(places, pair.z) > 0).sum() for pair in pairs) * 0.1**2 * 4
    assert built.volumes == [{"class": "Tumor", "label": 1, "mm3": pytest.approx(true, rel=0.05)}]
    assert tifffile.imread(
        tmp_path / "out" / "labels.ome.tif"
    ).sum() * 0.186**2 * 4 == pytest.approx(true, rel=0.05)
    stated = ome_types.from_tiff(built.path, validate=True).images[0].pixels
    assert (stated.size_z, stated.physical_size_z, stated.physical_size_x) == (10, 4000, 186)
    histowarp.warp(histowarp.load(tmp_path / "out" / "s3"), tmp_path / "s3.png", pixel_size="186um")
    assert (
        np.abs(
            tifffile.imread(built.path)[3] - np.array(Image.open(tmp_path / "s3.png"), int)
        ).max()
        <= 1
    )


def test_close_sections_stack_alone_and_a_foreign_one_disturbs_nothing(tmp_path):
    pairs, rows = block(tmp_path, 20, 100, 350, "fixed", "moving_landmarks", "annotations")
    manifest = write_csv(tmp_path / "a.csv", rows)
    options = {"report": False, "pipeline": "fast", "reach": 2}
    built = histowarp.stack(manifest, tmp_path / "out", **options)
    whole = mean_error(tmp_path / "out", pairs, built.frame)
    true = np.vstack([pair.to_block(pair.moving_landmarks[4:]) for pair in pairs])
    shrinkage = 0.04 * np.hypot(*(true - true.mean(axis=0)).T).mean()  # No neighbour can reveal it.
    assert whole < min(3 * built.frame.pixel, 1.2 * shrinkage)
    first_link = tmp_path / "out" / "_links" / "s0" / "s1" / "result.json"
    made = first_link.stat().st_mtime_ns
    Image.fromarray(phantom(77, section_pixel=280).section).save(tmp_path / rows[9]["moving"])
    built = histowarp.stack(manifest, tmp_path / "out", **options)
    assert [outcome.name for outcome in built.outcomes if outcome.verdict != "good"] == ["s9"]
    assert mean_error(tmp_path / "out", pairs, built.frame, skipped=9) < 1.2 * whole
    assert (
        np.ptp(tifffile.imread(built.path)[9, ..., 0]) == 0
        and first_link.stat().st_mtime_ns == made
    )


def test_photographs_are_aligned_by_content_and_a_missing_section_is_a_gap(cli, tmp_path):
    pairs, rows = block(tmp_path, 4, 200, 300, "fixed_guides", "annotations")
    del rows[2]
    cli("stack", write_csv(tmp_path / "a.csv", rows), "-o", tmp_path / "out", "--zarr")
    frame = histowarp.load(tmp_path / "out" / "s0").fixed.grid
    assert mean_error(tmp_path / "out", pairs, frame, skipped=2) < 300
    assert [row["plane"] for row in read_csv(tmp_path / "out" / "summary.csv")] == ["1", "2", "4"]
    gap = histowarp.open_image(tmp_path / "out" / "volume.ome.zarr", plane=3)
    assert np.ptp(gap.read(0, (slice(0, 200), slice(0, 200)))[..., 0]) == 0


def test_a_finished_volume_survives_a_lost_file_and_a_dropped_section_keeps_no_run(cli, tmp_path):
    _, rows = block(tmp_path, 3, 4000, 400)
    words = (
        "stack",
        write_csv(tmp_path / "a.csv", rows),
        "-o",
        tmp_path / "out",
        "--no-report",
        "--jobs",
        "1",
    )
    cli(*words)
    whole = (tmp_path / "out" / "volume.ome.tif").read_bytes()
    (tmp_path / rows[0]["moving"]).unlink()
    assert "s0 is in the finished volume" in cli(*words, status=2).err
    assert (tmp_path / "out" / "volume.ome.tif").read_bytes() == whole
    cli(*words, "--overwrite", status=3)
    assert not (tmp_path / "out" / "s0").exists()


def test_photographs_that_share_nothing_are_flagged_unless_the_camera_was_fixed(
    cli, rows, tmp_path
):
    manifest = write_csv(tmp_path / "a.csv", [row | {"specimen": "", "z": ""} for row in rows[:2]])
    words = "stack", manifest, "-o", tmp_path / "out", "--spacing", "4mm", "--no-report"
    assert "fixed_guides" in cli(*words, status=3).err
    assert "2 good" in cli(*words, "--fixed-camera").out


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"z": "1mm"}, "lie in one plane"),
        ({"z": ""}, "has no `z`"),
        ({"z": "7"}, "with a unit"),
        ({"specimen": "other"}, "mixes"),
        ({"fixed": ""}, "no `fixed` photograph"),
        ({"fixed_pixel_size": ""}, "pixel size is known for"),
    ],
)
def test_a_manifest_that_is_no_volume_is_refused(rows, tmp_path, changes, cause):
    rows = [row | {"specimen": "one", "z": f"{n}mm"} for n, row in enumerate(rows)]
    with pytest.raises(InputError, match=cause):
        histowarp.stack(
            write_csv(tmp_path / "a.csv", [*rows[:3], rows[3] | changes]), tmp_path / "out"
        )


def test_the_oblique_pixel_size_follows_from_the_fiducials():
    pair = attrs.evolve(phantom(0), camera=next(iter(slices([phantom(0)], 0, 1, 1))).camera)
    true = pair.to_block(pair.moving_landmarks[:4]) / 1000
    assert histowarp.oblique_pixel_size(pair.fixed_landmarks[:4], true, "1mm") == "192.56x186um"
    with pytest.raises(InputError, match="one order"):
        histowarp.oblique_pixel_size(pair.fixed_landmarks[[0, 2, 1, 3]], true, "1mm")
